"""A CUDA array's declaration, such as `__shared__ float tile[32][33];`, as a layout."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from labkit.arithmetic import round_up
from labkit.layout.layout import Layout
from labkit.layout.limits import MAX_EXPRESSIONS_IN_TEXT
from labkit.layout.text.element_types import element_bits_of
from labkit.layout.text.evaluate import Evaluator
from labkit.layout.text.source import blanked
from labkit.layout.text.syntax import ParseError, too_many
from labkit.layout.text.values import Group, Word, build_layout

_ARGUMENTS = r"\((?:[^();]|\((?:[^();]|\([^();]*+\))*+\))*+\)"  # nested up to three deep
_ATTRIBUTE = (
    rf"\b(?:__align__|alignas|__attribute__|__builtin_align__) *{_ARGUMENTS}"
    r"|\b(?:__shared__|__device__|__constant__|__restrict__|extern|static|const|volatile|typename"
    r"|struct|constexpr)\b"
)
_DECLARATOR = r"(?!operator\b)(?P<name>[A-Za-z_]\w*+)(?P<extents>(?:\s*+\[[^][;]{0,400}+\])++)"
_DECLARATION = re.compile(
    r"(?<![\w:])(?P<type>(?:(?:unsigned|signed|long|short) +){0,3}(?:\w++::){0,3}[A-Za-z_]\w*+"
    rf"(?:<[^;<>]{{0,80}}>)?)(?:\s*+(?P<pointer>\*)\s*+|\s++){_DECLARATOR}"
)
_FURTHER_DECLARATOR = re.compile(rf"\s*,\s*{_DECLARATOR}")
_EXTENT = re.compile(r"\[([^]]*)\]")
_ALIGNMENT = re.compile(r"(?:__align__|alignas|aligned) *\( *([1-9]\d{0,5}) *\)")
_SUM = re.compile(r"[\s(]*+(?P<base>[\w\s*/:()]+?)\+[\w\s*/:()]+")
_SWIZZLES = re.compile(r"\^(?!=?\s*1\b)|(?i:swizzle\w*)\s*[(<]")  # `^ 1` only swaps two buffers
_POINTER_BITS = 64
_WIDEST_PAD_BITS = 128


@dataclass(frozen=True)
class Array:
    """One declared array. `statement` is the text from its statement's start to its end."""

    name: str
    type: Word
    is_of_pointers: bool
    extents: tuple[range, ...]
    statement: range
    is_shared: bool


def find_arrays(text: str) -> list[Array]:
    """The shared arrays of `text`. If it has none, the arrays whose element type is known."""
    arrays = list(_declarations(text))
    shared = [array for array in arrays if array.is_shared]
    sized = [
        array for array in shared if all(text[at.start : at.stop].strip() for at in array.extents)
    ]
    if "__shared__" in text and not sized:  # a struct is shared, and the others are registers
        arrays = [array for array in arrays if not array.is_shared and _is_a_member(array, text)]
    return sized or [array for array in arrays if _is_declared(array, text)] or shared


def read_array(evaluator: Evaluator, array: Array) -> Layout:
    """C stores an array row by row."""
    text, start = evaluator.text, array.type.position
    for extent in array.extents:
        if not text[extent.start : extent.stop].strip():
            raise ParseError(
                f"{array.name} has no size here, so it says nothing about the tile in it. Write "
                "the tile as an array, such as half tile[64][72], or as a layout.",
                extent.start,
            )
    shape = Group(tuple(evaluator.constant(extent) for extent in array.extents), start)
    layout = build_layout(evaluator.reading, start, shape, Word("LayoutRight", start))
    element_bits = _element_bits(evaluator, array)
    alignment = _ALIGNMENT.search(text, array.statement.start, array.statement.stop)
    bits = element_bits or evaluator.reading.element_bits or 32
    excess = _excess(evaluator, array.extents[-1], layout.shape[-1], bits) if layout.rank > 1 else 0
    # A pad lengthens only the rows. A halo, as in [18][34], adds as many rows as columns.
    has_halo = excess > 0 and excess == _excess(
        evaluator, array.extents[-2], layout.shape[-2], bits
    )
    # An array's extents are constants, even those whose value the user had to give.
    pasted = replace(
        layout.pasted,
        element_bits=element_bits,
        memory="smem" if array.is_shared else None,
        align_bytes=int(alignment[1]) if alignment else None,
        runtime_extents=(),
        runtime_strides=(),
        extent_divisors=(),
        stride_divisors=(),
        array_padding=0 if has_halo else excess,
        has_halo=has_halo and excess % 2 == 0,
        is_swizzled_by_hand=_is_swizzled_by_hand(evaluator, array),
    )
    return layout.with_pasted(pasted)


def _declarations(text: str) -> Iterator[Array]:
    bare = blanked(_ATTRIBUTE, text)
    count = 0
    for first in _DECLARATION.finditer(bare):
        nearby = max(first.start() - 300, 0)
        statement_start = max(
            nearby, *(text.rfind(mark, nearby, first.start()) + 1 for mark in ";{}")
        )
        is_shared = "__shared__" in text[statement_start : first.start("name")]
        element = Word(first["type"], first.start())
        match: re.Match[str] | None = first
        while match:
            count += 1
            if count > MAX_EXPRESSIONS_IN_TEXT:
                raise too_many(match.start())
            extents = _EXTENT.finditer(bare, *match.span("extents"))
            spans = tuple(range(*extent.span(1)) for extent in extents)
            statement = range(statement_start, match.end())
            is_of_pointers = match is first and bool(first["pointer"])
            yield Array(match["name"], element, is_of_pointers, spans, statement, is_shared)
            match = _FURTHER_DECLARATOR.match(bare, match.end())


def _is_a_member(array: Array, text: str) -> bool:
    start = array.type.position
    return text.rfind("struct", 0, start) > text.rfind("}", 0, start)


def _is_declared(array: Array, text: str) -> bool:
    """Whether the first word is a type, and not `return` or a word of prose."""
    name = array.type.name.rpartition("::")[2]
    is_alias = f"using {name} " in text or ("typedef" in text and f" {name};" in text)
    return not array.is_of_pointers and (is_alias or element_bits_of(name) is not None)


def _element_bits(evaluator: Evaluator, array: Array) -> int | None:
    bits = _POINTER_BITS if array.is_of_pointers else evaluator.type_bits(array.type)
    if bits is None and evaluator.reading.element_bits is None:
        if _is_compound(array.type.name, evaluator.text):
            raise ParseError(
                f"The elements of {array.name} are of type {array.type.name}, whose width labkit "
                "does not work out. Pass element_bits, which is 8 times its sizeof, or paste only "
                "the array inside it.",
                array.type.position,
            )
        evaluator.reading.notes.append(f"The text does not say how wide {array.type.name} is.")
    # Each element of an array has its own address, so a 4-bit one takes a byte.
    return bits and round_up(bits, 8)


def _is_compound(type_name: str, text: str) -> bool:
    """Whether it is a template's instance or a struct of the text, which is seldom 32 bits."""
    name = re.escape(type_name)
    definition = rf"\b(?:struct|class|union)\b[^;{{}}<>,]{{0,80}}\b{name}\s*[{{:]|\}}\s*{name}\s*;"
    return "<" in type_name or re.search(definition, text) is not None


def _is_swizzled_by_hand(evaluator: Evaluator, array: Array) -> bool:
    """Whether the code that subscripts the array may permute it. Notes that it is not followed."""
    code = evaluator.text[array.statement.stop :]
    if not re.search(rf"\b{array.name}\s*\[", code):
        return False
    evaluator.reading.notes.append(
        f"Only the declaration of {array.name} is read, not its subscripts. To count the conflicts "
        "of the kernel's own accesses, run it with lk.Kernel(...).simulate."
    )
    return _SWIZZLES.search(code) is not None


def _excess(evaluator: Evaluator, extent: range, length: int, element_bits: int) -> int:
    """What the extent adds to a round number: the 8 of [BK + 8], or the 1 of [33]."""
    written = _SUM.fullmatch(evaluator.text, extent.start, extent.stop)
    if written and written["base"].count("(") == written["base"].count(")"):
        base = evaluator.constant(range(*written.span("base"))).value or 0
        if 0 <= length - base <= base // 2:
            return length - base

    # Where the text has only the total, a pad is up to one vector.
    base = length - length % 32 if length >= 32 else 1 << (length.bit_length() - 1)
    excess = length - base
    is_small = excess == 1 or (
        excess.bit_count() == 1 and excess * element_bits <= _WIDEST_PAD_BITS
    )
    return excess if base >= 8 and is_small and excess <= base // 2 else 0
