"""Finds the layouts among the labels, tables, code and prose that get pasted with them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from lark import Tree

from labkit.layout.limits import MAX_EXPRESSIONS_IN_TEXT
from labkit.layout.text.syntax import (
    TERMINAL_COLOUR,
    ParseError,
    check_nesting,
    open_brackets,
    parse_from,
    unexpected,
)
from labkit.layout.text.vocabulary import LAYOUT_NAMES

# What editors, chat tools and keyboards put in place of the plain characters.
_LOOKALIKES = {
    **{code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)},  # full-width ASCII
    **dict.fromkeys([0x2010, 0x2011, 0x2012, 0x2013, 0x2212], "-"),
    **dict.fromkeys([0x2218, 0x25CB, 0x25E6], "o"),
    **dict.fromkeys([*b"\"'`\\\r", 0x2018, 0x2019, 0x201C, 0x201D], " "),
    **dict.fromkeys([0xA0, 0x2007, 0x2009, 0x200B, 0x200E, 0x202F, 0x2060, 0x3000, 0xFEFF], " "),
    0x2236: ":",
    0xD7: "*",
}
_LABELLED_PAIR = re.compile(r"(?i)\A(\s*shape *[:=])([-\d\s(),_?]*[\d)?])([\s,;]+strides? *[:=])")
_MARKDOWN_BOLD = r"\*\*"
_BLOCK_COMMENT = r"/\*[^*]*+\*/"
# Python's floor division also has two slashes, but it stands between operands, inside brackets.
_LINE_COMMENT = r"(?:#|(?<![\w)])(?<![\w)] )//|//(?! ?[\w.]+ ?(?:[,)]|$)))[^\n]*"

_NAMES = "|".join(LAYOUT_NAMES)
_SCALAR = r"(?:_?-?\d++|\?(?:\{[\w =]*\})?)"
_LAYOUT_START = re.compile(
    rf"""
    # A type, a call, a pointer or a swizzle, with any namespace.
      (?<![\w.])(?:\w+(?:::|\.)){{0,8}}+(?:
          (?:{_NAMES}|layout|Sw|S|Xor)\s*<
        | (?P<call>(?!tensor\b)(?:{_NAMES}|make_identity_\w+)\()
        | (?:ArithTuple|raw_ptr|counting_iter)\(
        | (?:\w*ptr|tmem_)(?:\[\d+b\]|_\d+b)\(
        | SW_\d
        | Swizzle[<(][-\d, ]*[>)](?:\{{\}})?\s*o\b
      )
    | \(Swizzle\([-\d, ]*\)\)\s*o\b
    # A tuple, which `_next_start` takes only with a colon after it.
    | (?<![\w>])(?P<tuple>\((?=[\s(]{{0,80}}+(?:[-\d?)]|_[-\d]|\w+\s*[,)*]))|\[(?=[][\d\s,]))
    # A bare mode, at the end of a phrase: 12:3, but neither file.cu:12:3 nor 12:30:01.
    | (?<![\w.,?@-])(?<!\d:){_SCALAR}[ ]*:[ ]*{_SCALAR}(?=[ ]*(?:[:;,.)]?[ ]*$|o\b))
    """,
    re.VERBOSE | re.MULTILINE,
)
_LONGEST_SHAPE = 4000  # characters
_LIST_PAIR = re.compile(r"[][\d\s,]++:\s*\[")
_INTEGER_MACRO = re.compile(r"(?m)^[ \t]*#define[ \t]+(\w+)[ \t](?=[ \t]*\d+\s*(?:$|/[/*]))")
_JOINED_ON = re.compile(
    r"(?:\b[oO]|(?<=[\w)>] )[+*]|(?<=\d)[+*])\s*\Z|(?i:\bsw\w*) ?[<(] ?\d[^\n=]*\Z"
)
_DEFINITION = re.compile(r"\b([A-Za-z_]\w*+)\s*+=(?!=)\s*+")
_DIAGNOSTIC = re.compile(
    r"\b(?:error|warning|note)\b[^\n:]{0,12}:|\[with |instantiation of|argument types"
)


@dataclass(frozen=True)
class Found:
    """A stretch of text that looks like a layout: its tree, or why it does not parse.

    A C array has the match of its declaration for a tree.
    """

    start: int
    end: int
    tree: Tree | re.Match[str] | ParseError


def cleaned(text: str) -> str:
    """`text` in plain characters and without comments. Every character keeps its position."""

    def blanked(pattern: str, text: str) -> str:
        return re.sub(pattern, lambda match: " " * len(match[0]), text, flags=re.MULTILINE)

    def as_pair(labels: re.Match[str]) -> str:
        return " " * len(labels[1]) + labels[2] + ":".ljust(len(labels[3]))

    plain = text.translate(_LOOKALIKES).replace("&lt;", "<   ").replace("&gt;", "   >")
    plain = blanked(f"{TERMINAL_COLOUR}|{_MARKDOWN_BOLD}|^>+ ", plain)
    plain = _LABELLED_PAIR.sub(as_pair, plain)
    plain = _INTEGER_MACRO.sub(lambda macro: f"{macro[1]}=".rjust(len(macro[0])), plain)
    check_nesting(plain)
    if is_diagnostic(plain):
        return plain
    code = blanked(f"{_BLOCK_COMMENT}|{_LINE_COMMENT}", plain)
    has_layout = _next_start(code) or "__shared__" in code
    return code if has_layout else blanked(r"//|/\*|\*/|#", plain)


def is_diagnostic(text: str) -> bool:
    """Whether a compiler wrote `text`, in which case anything may surround a type."""
    return _DIAGNOSTIC.search(text) is not None


def definitions(text: str) -> dict[str, list[int]]:
    """For each name that `text` sets with "=", where its values start."""
    starts: dict[str, list[int]] = {}
    for match in _DEFINITION.finditer(text):
        starts.setdefault(match[1], []).append(match.end())
    return starts


def find_layouts(text: str) -> Iterator[Found]:
    """The outermost stretches of cleaned `text` that look like layouts, in order."""
    strict = not is_diagnostic(text)
    position = 0
    # Counting lines and statements takes a hundredth of the time of parsing them.
    if sum(1 for part in re.split("[\n;]", text) if _next_start(part)) > MAX_EXPRESSIONS_IN_TEXT:
        raise too_many(position)
    for _ in range(MAX_EXPRESSIONS_IN_TEXT):
        match = _next_start(text, position)
        if match is None:
            return
        start = match.start()
        if not strict and match["call"]:  # a function's signature: its types are found next
            position = match.end()
            continue
        try:
            tree, end = parse_from(text, start)
            if strict:
                _check_surroundings(text, start, end, is_shape=tree.data == "group")
            found = Found(start, end, tree)
        except ParseError as error:
            end = max(error.position, _end_of_line(text, start) if strict else match.end())
            found = Found(start, end, error)

        # Parentheses also hold shapes, coordinates and prose. A layout has a colon after them.
        if not match["tuple"] or re.search(r"[)\]\d]\s*:\s*[-(\[\w?]", text[start:end]):
            yield found
        position = end
    raise too_many(position)


def _next_start(text: str, position: int = 0) -> re.Match[str] | None:
    """The pattern could look ahead for the colon itself, but `find` is a hundred times faster."""
    for match in _LAYOUT_START.finditer(text, position):
        if not match["tuple"]:
            return match
        colon = text.find(":", match.end(), match.end() + _LONGEST_SHAPE)
        is_pair = colon >= 0 and text.find(";", match.end(), colon) < 0
        if is_pair and (match["tuple"] == "(" or _LIST_PAIR.match(text, match.start())):
            return match
    return None


def too_many(position: int) -> ParseError:
    return ParseError(
        f"The text holds more than {MAX_EXPRESSIONS_IN_TEXT:,} layouts and tuples. "
        "Paste only the lines that you need.",
        position,
    )


def _check_surroundings(text: str, start: int, end: int, is_shape: bool) -> None:
    """Refuse to drop neighbouring text that would change the layout's meaning."""
    if is_shape:
        return
    statement_start = max(text.rfind(";", 0, start) + 1, start - 2000)
    before, after = text[statement_start:start], text[end : _end_of_line(text, end)]
    if joined := _JOINED_ON.search(before):
        raise ParseError(
            f"labkit does not know how {joined[0].split()[0]!r} joins the layout after it. "
            "A swizzled layout looks like Sw<3,3,3> o 0 o (8,64):(64,1).",
            statement_start + joined.start(),
        )
    opened = open_brackets(before)
    for bracket in opened:
        caller = re.search(r"\b(\w++)(?:<[\w, ]*>)?\($", before[: bracket + 1])
        if caller and not re.search("print|decltype|show|parse|tensor", caller[1]):
            raise ParseError(
                f"labkit does not know {caller[1]}. Paste its argument alone, or what it prints.",
                statement_start + caller.start(),
            )

    # What may follow: the brackets that were open, punctuation, then words or nothing.
    allowed = re.match(rf"(?:\s*(?:[)\]>]|\{{\}})){{0,{2 * len(opened)}}}\s*[:;,.&]?\s*", after)
    rest = end + (allowed.end() if allowed else 0)
    starts_word = text[rest : rest + 1].isalpha() and (rest > end or text[end - 1] in ")>}")
    if after[rest - end :] and not starts_word and ";" not in text[end:rest]:
        raise unexpected(text, rest)


def _end_of_line(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end
