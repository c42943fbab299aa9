"""Text to a syntax tree, and errors that point at a character."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken
from lark.lark import PostLex

from labkit.errors import LabkitError
from labkit.layout.limits import (
    MAX_DEPTH,
    MAX_EXPRESSIONS_IN_TEXT,
    MAX_TOKENS_IN_EXPRESSION,
    MAX_TOKENS_READ,
)

TERMINAL_COLOUR = r"\x1b\[[0-9;]*[mK]"

_EXCERPT_SIDE = 48
_BRACKETS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_EXAMPLE = "A layout looks like (4,8):(8,1) or Layout<Shape<_4,_8>,Stride<_8,_1>>."

_TOKENS_READ: ContextVar[Iterator[int]] = ContextVar("tokens read")


class ParseError(LabkitError):
    """Text that cannot be read as a layout. `position` counts characters from 0.

    `missing` names the run-time values that the text needs, if that is the cause.
    """

    def __init__(self, message: str, position: int = 0, missing: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.position = position
        self.missing = missing

    def pointing_into(self, text: str) -> "ParseError":
        """The same error, followed by its line of `text` and a caret under the character."""
        text = plain_lines(text)
        start = text.rfind("\n", 0, self.position) + 1
        before = re.sub(TERMINAL_COLOUR, "", text[start : self.position])
        line = before + re.sub(TERMINAL_COLOUR, "", text[self.position :].partition("\n")[0])
        column = len(before)
        first = max(column - _EXCERPT_SIDE, 0)
        shown = line[first : column + _EXCERPT_SIDE]
        excerpt = "".join(letter if letter.isprintable() else " " for letter in shown).rstrip()
        line_number = text.count("\n", 0, start) + 1
        place = f"line {line_number}, column {column + 1}"
        indent = "".join(map(_blank_as_wide_as, line[first:column]))
        message = f"{self} At {place}:\n  {excerpt}\n  {indent}^"
        return ParseError(message, self.position, self.missing)


def _blank_as_wide_as(letter: str) -> str:
    is_wide = letter.isprintable() and unicodedata.east_asian_width(letter) in "WF"
    return "\N{IDEOGRAPHIC SPACE}" if is_wide else " "


def plain_lines(text: str) -> str:
    """`text` with a line feed at the end of each line. Every character keeps its position."""
    return re.sub("[\r\v\f\x1c-\x1e\x85\u2028\u2029]", "\n", text.replace("\r\n", " \n"))


@contextmanager
def limited_reading() -> Iterator[None]:
    """Bound all the parsing of one text.

    Each stretch and each definition is parsed on its own, so even a short text can have the same
    characters read thousands of times.
    """
    tokens_read = itertools.count()
    outside = _TOKENS_READ.set(tokens_read)
    try:
        yield
    finally:
        _TOKENS_READ.reset(outside)
        # Again, since the block may have passed over the refusal as one unreadable stretch.
        _check_tokens_read(next(tokens_read))


def parse_from(text: str, start: int) -> tuple[Tree, int]:
    """The longest expression that begins at `start`, and its end. Needs `limited_reading`.

    Positions in the tree count from `start`.
    """
    rest = text[start:]
    try:
        return _parser().parse(rest), len(text.rstrip())
    except UnexpectedInput as error:
        at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        stop = len(rest.rstrip()) if at_end else error.pos_in_stream or 0
        stopped_parser = error.interactive_parser

    read = rest[:stop].rstrip().removesuffix("const").rstrip("&* ")
    opened = open_brackets(read)
    if not opened:
        try:
            # The parser has read just this much already, unless the end of a C++ type was cut off.
            is_read = read == rest[:stop].rstrip()
            tree = stopped_parser.feed_eof() if is_read else _parser().parse(read)
            return tree, start + len(read)
        except UnexpectedInput:
            pass
    if not at_end:
        raise unexpected(text, start + stop)
    if opened:
        bracket = read[opened[-1]]
        message = f"This {bracket!r} is never closed. Add its {_BRACKETS[bracket]!r}."
        raise ParseError(message, start + opened[-1])
    raise ParseError(f"The text ends too early. {_EXAMPLE}", start + stop)


def start_of(tree: Tree) -> int:
    """The position of its first token. To have Lark note it on every tree doubles the time."""
    first = tree.children[0]
    while not isinstance(first, Token):
        first = first.children[0]
    return first.start_pos or 0


def unexpected(text: str, position: int) -> ParseError:
    """The error for a character that cannot stand where it does."""
    word = re.match(r"\w{1,24}|.|", text[position : position + 24], re.DOTALL)
    return ParseError(f"Did not expect {word and word[0]!r} here. {_EXAMPLE}", position)


def too_many(position: int) -> ParseError:
    return ParseError(
        f"The text holds more than {MAX_EXPRESSIONS_IN_TEXT:,} layouts and tuples. "
        "Paste only the lines that you need.",
        position,
    )


def check_nesting(text: str) -> None:
    """Refuse at once brackets that nest far deeper than any layout and the calls around it."""
    depth = 0
    for bracket in re.finditer(r"[][()]", text):
        depth = depth + 1 if bracket[0] in _BRACKETS else max(depth - 1, 0)
        if depth > 3 * MAX_DEPTH:
            raise ParseError(
                f"The text nests more than {MAX_DEPTH} deep. Flatten it.", bracket.start()
            )


def open_brackets(text: str) -> list[int]:
    """The positions of the brackets in `text` that are not closed, outermost first."""
    opened: list[int] = []
    for bracket in re.finditer(r"[][(){}<>]", text):
        if bracket[0] in _BRACKETS:
            opened.append(bracket.start())
        elif opened and _BRACKETS[text[opened[-1]]] == bracket[0]:
            opened.pop()
    return opened


def end_of_brackets(text: str, start: int) -> int:
    """The position after the bracket that closes the one at `start`, or the end of the text."""
    opening, depth = text[start], 0
    for bracket in re.compile(f"[{re.escape(opening + _BRACKETS[opening])}]").finditer(text, start):
        depth += 1 if bracket[0] == opening else -1
        if depth == 0:
            return bracket.end()
    return len(text)


class _TokenLimit(PostLex):
    """Ends the reading of a whole text, not only of one stretch: junk may hold many such."""

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        tokens_read = _TOKENS_READ.get()
        for count, token in enumerate(stream):
            _check_tokens_read(next(tokens_read))
            if count == MAX_TOKENS_IN_EXPRESSION:
                raise LabkitError(
                    f"An expression in the text runs on for more than {count:,} numbers, names "
                    "and signs, which no layout needs. Paste only the lines that hold the layout."
                )
            yield token


def _check_tokens_read(count: int) -> None:
    if count > MAX_TOKENS_READ:
        raise LabkitError(
            f"Following the text's layouts takes more than {MAX_TOKENS_READ:,} numbers, names and "
            "signs. Paste only the lines that you need."
        )


@functools.cache
def _parser() -> Lark:
    return Lark.open(
        "grammar.lark",
        rel_to=__file__,
        parser="lalr",
        lexer="basic",
        postlex=_TokenLimit(),
    )
