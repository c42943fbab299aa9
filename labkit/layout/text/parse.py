"""`parse_layout`: the layout in a piece of pasted text."""

import re
import reprlib
from dataclasses import replace
from typing import Any, Literal

from lark import Tree

from labkit.errors import LabkitError
from labkit.layout.layout import Layout
from labkit.layout.limits import MAX_TEXT_CHARACTERS
from labkit.layout.swizzle import Swizzle, XorMap
from labkit.layout.swizzled import AnyLayout, SwizzledLayout
from labkit.layout.text import c_arrays, find
from labkit.layout.text.evaluate import Evaluator
from labkit.layout.text.pointers import swizzle_in_elements
from labkit.layout.text.syntax import ParseError, limited_reading, parse_from, unexpected
from labkit.layout.text.values import Group, Number, Reading, build_layout, known, map_numbers
from labkit.layout.text.vocabulary import as_argument, as_layout
from labkit.layout.tuples import as_integer, congruent, leaves, spell

# Only C++ prints underscores and such pointers, and it prints run-time values as bare digits.
_PRINTED_BY_CPP = re.compile(r"(?<![\w>])_-?\d+(?!\d*\s*[{>])\s*[,):]|:\s*_-?\d|ptr\[\d+b\]")
_WANTS_LEAF = re.compile(r"\b(shape|stride)\d")
_LISTED_CHOICES = 8


def parse_layout(
    text: str,
    /,
    *,
    element_bits: int | None = None,
    swizzle_units: Literal["elements", "bytes"] = "elements",
    pick: int | None = None,
    **values: int,
) -> AnyLayout:
    """The layout in `text`, in element offsets. What else the text says is in its `.pasted`.

    Reads what CuTe prints, C++ source and compiler errors, the CuTe DSL, Python tools, and
    the declaration of a C array.

    >>> tile = parse_layout("Sw<3,4,3> o smem_ptr[16b](unset) o (_8,_64):(_64,_1)")
    >>> print(tile, tile.element_bits)
    Sw<3,3,3> o 0 o (8,64):(64,1) 16

    Names, and each `?` by its place among the leaves, take their values by keyword:

    >>> print(parse_layout("(?,8):(1,ld)", shape0=100, ld=104))
    (100,8):(1,104)

    element_bits: the element's width, if the text does not state it.
    swizzle_units: "bytes" reads a swizzle that no pointer explains as acting on byte addresses.
    pick: which layout to take, from 0, if the text holds several.
    """
    _check_text(text)
    if swizzle_units not in ("elements", "bytes"):
        raise LabkitError(f'swizzle_units is "elements" or "bytes", not {swizzle_units!r}.')
    if element_bits is not None and (element_bits := as_integer(element_bits, "element_bits")) < 1:
        raise LabkitError(f"element_bits must be at least 1, but it is {element_bits}.")
    given = {name: as_integer(value, name) for name, value in values.items()}

    try:
        with limited_reading():
            layout, reading = _choose(find.cleaned(text), given, element_bits, pick)
    except ParseError as error:
        raise error.pointing_into(text) from error.__cause__
    if unused := sorted(given.keys() - reading.used):
        raise LabkitError(f"The layout has no value called {unused[0]}. Leave that keyword out.")
    return _finished(layout, reading, swizzle_units)


def parse_tiler(text: str) -> Any:
    """The second argument of an operation: a layout, an integer, or a tuple of those.

    >>> parse_tiler("(4:2, 8)")
    (Layout(4, 2), 8)
    """
    _check_text(text)
    plain = find.cleaned(text)
    if plain.strip().startswith("<") and plain.strip().endswith(">"):  # as CuTe's docs write one
        plain = ")".join(plain.replace("<", "(", 1).rsplit(">", 1))
    try:
        with limited_reading():
            tree, start = _parse_whole(plain)
            return as_argument(Evaluator(plain, {}, Reading({})).evaluate(tree, start), start)
    except ParseError as error:
        raise error.pointing_into(text) from error.__cause__


def _check_text(text: str) -> None:
    if not isinstance(text, str):
        raise LabkitError(f"A layout is parsed from text, but got {reprlib.repr(text)}.")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise LabkitError(
            f"The text has {len(text):,} characters, but the limit is {MAX_TEXT_CHARACTERS:,}. "
            "Paste only the lines that hold the layout."
        )


def _choose(
    text: str, given: dict[str, int], element_bits: int | None, pick: int | None
) -> tuple[AnyLayout, Reading]:
    """Read each layout in the text, and return the one that is meant."""
    definitions = find.definitions(text)
    ingredients: list[range] = []
    readable: dict[tuple[AnyLayout, int | None], tuple[AnyLayout, Reading]] = {}
    errors = []

    # From the end, so that a layout which only defines part of a later one is known as such.
    stretches = list(find.find_layouts(text)) or list(c_arrays.find_arrays(text)) or [_whole(text)]
    for found in reversed(stretches):
        if any(found.start in span for span in ingredients):
            continue
        is_cpp_print = _PRINTED_BY_CPP.search(text, found.start, found.end) is not None
        evaluator = Evaluator(text, definitions, Reading(given, element_bits, is_cpp_print))
        try:
            layout = _read(evaluator, found)
        except ParseError as error:
            errors.append(error)
        else:
            readable.pop((layout, layout.element_bits), None)
            readable[layout, layout.element_bits] = (layout, evaluator.reading)
        ingredients += evaluator.definitions_read

    choices = list(readable.values())[::-1]
    if find.is_diagnostic(text):
        # A compiler also quotes templates, such as Layout<Shape, Stride>, which hold no layout.
        wanting_values = [error for error in errors if _WANTS_LEAF.search(" ".join(error.missing))]
        errors = wanting_values or ([] if choices else errors)
    if errors and (pick is None or not choices):
        raise errors[-1]
    if pick is None and len(choices) == 1:
        pick = 0
    if pick is None or not 0 <= as_integer(pick, "pick") < len(choices):
        listed = [f"\n  pick={number}: {layout}" for number, (layout, _) in enumerate(choices)]
        raise LabkitError(
            f"The text holds {len(choices)} layout{'s' * (len(choices) > 1)}. Paste one alone, or "
            f"choose:{''.join(listed[:_LISTED_CHOICES])}{' ...' * (len(listed) > _LISTED_CHOICES)}"
        )
    if errors:
        choices[pick][1].notes.append(f"Other text was skipped as unreadable: {errors[-1]}")
    return choices[pick]


def _whole(text: str) -> find.Found:
    """Text in which nothing looks like a layout may be a shape, or has an error to point at."""
    tree, start = _parse_whole(text)
    return find.Found(start, len(text), tree)


def _parse_whole(text: str) -> tuple[Tree, int]:
    start = len(text) - len(text.lstrip())
    if start == len(text):
        raise ParseError("There is no layout here. Paste one, such as (4,8):(8,1).")
    tree, end = parse_from(text, start)
    if text[end:].strip(" \t\n;,."):
        raise unexpected(text, len(text) - len(text[end:].lstrip()))
    return tree, start


def _read(evaluator: Evaluator, found: find.Found) -> AnyLayout:
    if isinstance(found.tree, ParseError):
        raise found.tree
    if isinstance(found.tree, re.Match):
        return c_arrays.read_array(evaluator, found.tree)
    value = evaluator.evaluate(found.tree, found.start)
    if isinstance(value, Swizzle | XorMap):
        message = f"{value} is only a swizzle. Add its layout: {value} o 0 o (8,64):(64,1)."
        raise ParseError(message, found.start)
    if isinstance(value, Group) and len(value.items) == 1 and isinstance(value.items[0], Layout):
        return value.items[0]
    if isinstance(value, Group | Number):
        return _from_shape(evaluator.reading, value)
    return as_layout(value, found.start)


def _from_shape(reading: Reading, shape: Group | Number) -> Layout:
    def value_of(number: Number) -> Any:
        return "?" if number.value is None else known(number, shape.position)

    nested = map_numbers(shape, shape.position, value_of)
    is_pair = isinstance(nested, tuple) and len(nested) == 2 and isinstance(nested[0], tuple)
    if is_pair and "?" not in str(nested) and congruent(*nested):
        as_shape = (
            f", or {Layout(nested)} for the second" if min(leaves(nested), default=0) > 0 else ""
        )
        raise ParseError(
            f"{spell(nested)} is ambiguous: it could be a shape with its stride, or one nested "
            f"shape. Write {spell(nested[0])}:{spell(nested[1])} for the first{as_shape}.",
            shape.position,
        )
    reading.notes.append("The text has a shape but no stride, so it is read as column-major.")
    return build_layout(reading, shape.position, shape)


def _finished(layout: AnyLayout, reading: Reading, swizzle_units: str) -> AnyLayout:
    """`layout` with the options applied and the notes attached."""
    pasted = layout.pasted
    element_bits = pasted.element_bits or reading.element_bits
    if reading.element_bits not in (None, element_bits):
        raise LabkitError(
            f"The text says that an element has {element_bits} bits, but element_bits is "
            f"{reading.element_bits}. Leave element_bits out."
        )
    if isinstance(layout, SwizzledLayout) and not reading.converted_from_bytes:
        if swizzle_units == "bytes":
            swizzle = swizzle_in_elements(reading, layout.swizzle, element_bits)
            layout = replace(layout, swizzle=swizzle)
        elif reading.swizzle_could_be_bytes and element_bits != 8:
            reading.notes.append(
                f"{layout.swizzle} is read as written, on element offsets. The CuTe DSL prints a "
                'swizzle on byte addresses the same way: for that, pass swizzle_units="bytes".'
            )
    if pasted.runtime_strides:
        plain = layout.layout if isinstance(layout, SwizzledLayout) else layout
        strides = ", ".join(str(plain.leaves[leaf][1]) for leaf in pasted.runtime_strides)
        reading.notes.append(
            f"Strides known only at run time: {strides}. They give the same offsets, but a "
            "compiler cannot vectorize along a run-time stride."
        )
    notes = tuple(dict.fromkeys(reading.notes))
    return layout.with_pasted(replace(pasted, element_bits=element_bits, notes=notes))
