"""Comments, macros and conditionals of pasted C, and C's integer arithmetic, by pcpp.

Importing pcpp takes a while, so this module is imported only when a text needs it.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pcpp

from labkit.errors import LabkitError
from labkit.layout.limits import MAX_MACRO_CHARACTERS, MAX_MACRO_DEPTH
from labkit.layout.text.syntax import ParseError

# What nvcc defines in device code for Hopper, the card that labkit's models describe.
_PREDEFINED = {"__CUDACC__": 1, "__NVCC__": 1, "__cplusplus": 201703, "__CUDA_ARCH__": 900}
# A paste is often cut out of a longer file.
_HARMLESS_ERRORS = ("Unterminated", "Misplaced #endif")
# pcpp copies the rest of the text at each use of a macro, however short that is.
_CHARACTERS_CHARGED_A_USE = 16
_LONGEST_SHIFT = 63


@dataclass(frozen=True)
class Preprocessed:
    """The text that a compiler would see, without its strings.

    origins: for each character, its position in the pasted text.
    given_used: the user's values that stood in for a macro.
    assumed: what the conditionals took each name to be that nobody defined; None is undefined.
    """

    text: str
    origins: list[int]
    given_used: set[str]
    assumed: dict[str, int | None]


def preprocess(text: str, given: Mapping[str, int]) -> Preprocessed:
    """Expand `text`. A name in `given` counts as defined, and its `#define` is passed over.

    >>> preprocess("#define T 32 // 16\\nfloat t[T];", {}).text.strip()
    'float t[32];'
    """
    # pcpp takes quadratic time on quotes and comments that never close, so none is left open.
    lines = re.sub(r"\\[\\\"']", "  ", text).split("\n")
    trimmed = "\n".join(line.rstrip() for line in lines)
    starts = list(itertools.accumulate((len(line) + 1 for line in lines), initial=0))
    places = [
        start + column
        for start, line in zip(starts, lines, strict=False)
        for column in range(len(line.rstrip()) + 1)
    ]
    preprocessor = _Preprocessor(given, places, starts)
    pieces, origins, position = [], [], 0
    for token in preprocessor.tokens_of(f"{trimmed}\n/**/"):
        piece = " " if token.type == "CPP_STRING" else token.value
        if token.expanded_from:  # it stands where the macro's name stood
            origins += [position] * len(piece)
        else:
            start = preprocessor.place_of(token)
            origins += range(start, start + len(piece))
            position = start + len(piece)
        pieces.append(piece)
    return Preprocessed("".join(pieces), origins, preprocessor.given_used, preprocessor.assumed)


def integer_value(expression: str) -> int | None:
    """The value of a C expression of literals, or None if it has none.

    >>> integer_value("96 % 64 == 0 ? 64 : 1 << 5"), integer_value("1 / 0")
    (32, None)
    """
    try:
        return int(_shared_evaluator()(re.sub("(?i)ll", "l", expression)).value())
    except (SyntaxError, ArithmeticError, ValueError):
        return None


@functools.cache
def _shared_evaluator() -> Any:
    return _guarded(pcpp.Evaluator())


def _guarded(evaluator: Any) -> Any:
    """pcpp works in Python's integers, so refuse what those do differently from C's."""
    rules = {
        "CPP_LSHIFT": lambda _, bits: 0 <= bits <= _LONGEST_SHIFT,  # or it could take gigabytes
        "CPP_PERCENT": lambda dividend, divisor: dividend >= 0 and divisor >= 0,
    }
    for rule in evaluator.parser.productions:
        for sign in rules.keys() & rule.str.split():
            rule.callable = functools.partial(_if_allowed, rules[sign], rule.callable)
    return evaluator


def _if_allowed(is_allowed: Any, operation: Any, parts: Any) -> None:
    if not is_allowed(int(parts[1]), int(parts[3])):
        raise OverflowError(f"{int(parts[1])} {parts[2]} {int(parts[3])} is out of range")
    operation(parts)


class _Preprocessor(pcpp.Preprocessor):
    """Opens no file, prints nothing, and stops expanding at labkit's limits."""

    def __init__(self, given: Mapping[str, int], places: list[int], line_starts: list[int]) -> None:
        super().__init__()
        _guarded(self.evaluator)
        self.given_used: set[str] = set()
        self.assumed: dict[str, int | None] = {}
        self._given = given
        self._places = places
        self._line_starts = line_starts
        self._characters = 0
        self._depth = 0
        self._copies = 1  # how often the macro being filled in repeats an argument

    def tokens_of(self, text: str) -> Iterator[Any]:
        try:
            yield from self.parsegen(text)
        except (LookupError, AttributeError, TypeError) as error:  # pcpp, on half a directive
            position = self.place_of(self.lastdirective) if self.lastdirective else 0
            raise ParseError("This directive is incomplete. Paste all of it.", position) from error

    def place_of(self, token: Any) -> int:
        return self._places[min(token.lexpos, len(self._places) - 1)]

    def expand_macros(self, tokens: list[Any], expanding_from: Sequence[str] = ()) -> list[Any]:
        if self._depth > MAX_MACRO_DEPTH:
            raise LabkitError(f"The text's macros nest more than {MAX_MACRO_DEPTH} deep.")
        copies, self._copies = self._copies, 1
        self._depth += 1
        expanded = super().expand_macros(tokens, list(expanding_from))
        self._depth -= 1
        self._copies = copies
        if self._depth:
            self._charge(_CHARACTERS_CHARGED_A_USE + copies * _length(expanded))
        return expanded

    def macro_expand_args(self, macro: Any, args: list[list[Any]]) -> list[Any]:
        self._copies = len(macro.patch) + len(macro.str_patch)
        self._charge(_length(macro.value) + self._copies * max(map(_length, args), default=0))
        filled = super().macro_expand_args(macro, args)
        self._copies = 1
        return filled

    def _charge(self, characters: int) -> None:
        self._characters += characters
        if self._characters > MAX_MACRO_CHARACTERS:
            raise LabkitError(
                f"Expanding the text's macros takes more than {MAX_MACRO_CHARACTERS:,} "
                "characters. Paste only the lines that you need."
            )

    # pcpp's hooks.

    def on_comment(self, token: Any) -> None:
        if token.lexpos < len(self._places) < token.lexpos + len(token.value):
            raise ParseError("This comment is never closed. Add its '*/'.", self.place_of(token))

    def on_directive_handle(self, directive: Any, words: list[Any], *_: Any) -> bool:
        self.lastdirective = directive
        is_overridden = directive.value == "define" and words[0].value in self._given
        if directive.value in ("include", "pragma") or is_overridden:
            raise pcpp.OutputDirective(pcpp.Action.IgnoreAndRemove)
        if directive.value in ("elifdef", "elifndef"):
            raise ParseError("Write this as #elif defined(...).", self.place_of(directive))
        return True

    def on_directive_unknown(self, directive: Any, *_: Any) -> bool:
        if directive.value == "error":
            message = "A compiler would stop at this #error. Give the values that it asks for."
            raise ParseError(message, self.place_of(directive))
        return True

    def on_unknown_macro_in_defined_expr(self, token: Any) -> bool:
        return self._from_outside(token.value) is not None

    def on_unknown_macro_in_expr(self, name: str) -> int:
        return int(name == "true") if name in ("true", "false") else self._from_outside(name) or 0

    def on_unknown_macro_function_in_expr(self, name: str) -> None:
        raise LookupError(f"{name} is not defined")  # pcpp hands this to on_error

    def on_error(self, _: str, line: int, message: str) -> None:
        if not message.startswith(_HARMLESS_ERRORS):
            position = self._line_starts[min(max(line - 1, 0), len(self._line_starts) - 2)]
            cause = message.partition(" (passed to")[0][:200]
            raise ParseError(f"The C preprocessor stops here: {cause}.", position)

    def _from_outside(self, name: str) -> int | None:
        if name in self._given:
            self.given_used.add(name)
            return self._given[name]
        return self.assumed.setdefault(name, _PREDEFINED.get(name))


def _length(tokens: list[Any]) -> int:
    return sum(len(token.value) or 1 for token in tokens)
