"""What the types and functions of CuTe C++, the CuTe DSL and Python tools mean."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from labkit.arithmetic import ceil_div, round_up
from labkit.errors import LabkitError
from labkit.layout.algebra import coalesce as simplify
from labkit.layout.algebra import divide, inverse, product, recast
from labkit.layout.algebra.complement import complement
from labkit.layout.algebra.composition import composition
from labkit.layout.kinds import AnyLayout, AnySwizzle
from labkit.layout.layout import Layout, make_layout
from labkit.layout.pasted import Pasted
from labkit.layout.swizzle import Swizzle, XorMap
from labkit.layout.swizzled import SwizzledLayout
from labkit.layout.text import pointers
from labkit.layout.text.syntax import ParseError
from labkit.layout.text.values import (
    Group,
    Number,
    Pointer,
    Reading,
    Word,
    as_number,
    build_layout,
    known,
    map_numbers,
    unknown_name,
)

COORDINATE_LAYOUT = (
    "This is a coordinate layout: its strides, such as _1@0, step through coordinates and not "
    "through memory, so it has no offsets. Paste the layout of the tensor that it indexes."
)
_DSL_POINTERS = ("ptr", "raw_ptr")


@dataclass(frozen=True)
class Use:
    """A name with its arguments: `name<template>(arguments, keywords)`."""

    reading: Reading
    name: str
    position: int
    template: list[Any]
    arguments: list[Any]
    keywords: dict[str, Any]

    def take(self, *names: str, optional: int = 0) -> list[Any]:
        """The arguments called `names`, whether given in <>, in () or by keyword."""
        given = self.template or self.arguments
        found = dict(zip(names, given, strict=False)) | self.keywords
        required = names[: len(names) - optional]
        if len(found) != len(given) + len(self.keywords) or not {*required} <= {*found} <= {*names}:
            raise ParseError(f"{self.name} takes ({', '.join(names)}).", self.position)
        return [found.get(name) for name in names]


def compose_chain(reading: Reading, parts: list[Any], position: int) -> AnyLayout:
    """The meaning of `pointer o swizzle o offset o layout`, and of any part of that."""
    parts = [_ungrouped(part) for part in parts]
    layout = as_layout(parts.pop(), position)
    while parts:
        part = parts.pop()
        follows_swizzle = bool(parts) and isinstance(parts[-1], AnySwizzle)
        if isinstance(part, Pointer):
            part = replace(part, swizzle=parts.pop()) if follows_swizzle else part
            layout = pointers.point_at(reading, part, layout)
        elif follows_swizzle and isinstance(part, Number | Word) and isinstance(layout, Layout):
            layout = SwizzledLayout(
                parts.pop(), layout, known(part, position), pasted=layout.pasted
            )
        elif isinstance(part, AnySwizzle):
            layout = composition(part, layout).with_pasted(layout.pasted)
        elif isinstance(part, AnyLayout):
            layout = _apply(reading, composition, [part, layout], {})
        elif not (isinstance(part, Number) and part.value == 0):
            raise ParseError(
                "Before ' o ' stands a pointer, a swizzle, a swizzle's offset or a layout.",
                getattr(part, "position", position),
            )
    return layout


def as_layout(value: Any, position: int) -> AnyLayout:
    """`value` where a layout has to stand."""
    if isinstance(value, AnyLayout):
        return value
    if isinstance(value, Word):
        raise unknown_name(value)
    message = "A layout, such as (4,8):(8,1), has to stand here."
    raise ParseError(message, getattr(value, "position", position))


def as_argument(value: Any, position: int) -> Any:
    """`value` as the algebra takes it: tuples, integers, layouts, and None for CuTe's `_`."""
    if isinstance(value, Group):
        return tuple(as_argument(item, position) for item in value.items)
    if isinstance(value, Word) and value.name in ("_", "None", "Underscore", "X"):
        return None
    return known(value, position) if isinstance(value, Number | Word) else value


def _ungrouped(value: Any) -> Any:
    while isinstance(value, Group) and len(value.items) == 1:
        value = value.items[0]
    return value


def _static(use: Use) -> Number:
    number = as_number((use.template or [None])[-1], use.position)
    return replace(number, position=use.position, runtime=False)


def _tuple(use: Use) -> Group:
    return Group(tuple(use.template or use.arguments), use.position)


def _cpp_tuple(use: Use) -> Group:
    """In `make_shape(4, _8{})` the bare 4 is an `int`, known only at run time."""
    items = [
        replace(item, runtime=True) if isinstance(item, Number) and item.runtime is None else item
        for item in use.arguments
    ]
    return Group(tuple(items), use.position)


def _layout(use: Use) -> AnyLayout:
    if use.arguments and all(isinstance(mode, Layout) for mode in use.arguments):
        return _apply(use.reading, make_layout, use.arguments, {})
    as_cute = bool(use.template) or use.name == "make_layout"
    if use.template and use.arguments:  # Layout<Shape<int,int>>(shape): the values come last
        use = replace(use, template=[])
    shape, stride = use.take("shape", "stride", optional=1)
    return build_layout(use.reading, use.position, shape, stride, as_cute)


def _swizzle(use: Use) -> Swizzle:
    if use.name in ("S", "make_swizzle"):
        use.reading.open_swizzle = use.name
    bits, base, shift = use.take("bits", "base", "shift", optional=1)
    numbers = (bits, base, bits if shift is None else shift)  # as in C++, S defaults to B
    return Swizzle(*(known(number, use.position) for number in numbers))


def _xor_map(use: Use) -> XorMap:
    images = use.template if use.name == "Xor" else getattr(use.take("images")[0], "items", [None])
    return XorMap(known(image, use.position) for image in images)


def _composed(use: Use) -> AnyLayout:
    return compose_chain(use.reading, use.take("inner", "offset", "outer"), use.position)


def _swizzled(use: Use) -> AnyLayout:
    swizzle, layout, offset = use.take("swizzle", "layout", "offset", optional=1)
    return compose_chain(
        use.reading, [swizzle, offset or Number(0, use.position), layout], use.position
    )


def _composition(use: Use) -> Any:
    if len(use.arguments) == 3:
        return _composed(use)
    if len(use.arguments) == 2 and isinstance(use.arguments[1], AnyLayout):
        return compose_chain(use.reading, use.arguments, use.position)
    return _algebra(composition)(use)


def _pointer(use: Use) -> Pointer:
    memory = Pointer(memory=pointers.memory_in(use.name))
    if use.name == "ArrayEngine":
        memory = Pointer(memory="rmem")
    # The type of a cast, in <>, replaces that of its argument.
    pointer = pointers.gather_pointer([*use.arguments, *use.template, memory])
    _note_arithmetic(use, use.arguments)
    return pointers.as_in_the_dsl(use.reading, pointer) if use.name in _DSL_POINTERS else pointer


def _note_arithmetic(use: Use, parts: list[Any]) -> None:
    if any(isinstance(part, Number) for part in parts):
        use.reading.notes.append(
            "Arithmetic on the pointer is not followed. If it leaves the pointer aligned to less "
            "than 16 bytes, give the alignment."
        )


def _cast(use: Use) -> Any:
    if use.name == "static_cast" and use.arguments and isinstance(use.arguments[0], Number):
        return use.arguments[0]
    return _pointer(use)


def _integer(use: Use) -> Number:
    """`np.int64(4)` and the like. The DSL's `Int32(4)` is known only at run time."""
    number = as_number(use.take("value")[0], use.position)
    return replace(number, runtime=True) if use.name[0].isupper() else number


def _sizeof(use: Use) -> Number:
    (element,) = use.take("type")
    bits = pointers.gather_pointer([element]).element_bits or use.reading.element_bits
    if bits is None:
        message = "The width of this type is needed. Pass element_bits, or write the number in."
        raise ParseError(message, use.position)
    return Number(bits if "bits" in use.name else ceil_div(bits, 8), use.position)


def _of_two_numbers(function: Callable[[int, int], int]) -> Callable[[Use], Number]:
    def meaning(use: Use) -> Number:
        first, second = (
            known(each, use.position) for each in replace(use, template=[]).take("a", "b")
        )
        if second < 1 and function in (ceil_div, round_up):
            raise ParseError(f"Cannot divide {first} by {second} here.", use.position)
        return Number(function(first, second), use.position)

    return meaning


def _sized_pointer(use: Use) -> Pointer:
    """`smem_ptr_flag_bits<16>` and `integer_subbyte<4, true>` both open with a width."""
    return Pointer(_positive(use, "element width"), pointers.memory_in(use.name))


def _positive(use: Use, role: str) -> int:
    number = known((use.template or [None])[0], use.position)
    if number < 1:
        raise ParseError(f"The {role} must be at least 1, but it is {number}.", use.position)
    return number


def _tensor(use: Use) -> AnyLayout:
    """A pointer's description and then a layout; or just a layout, in a wrapper."""
    *description, last = use.arguments or use.template or [None]
    if use.name == "make_tensor" and len(description) == 2:  # a pointer, a shape and a stride
        last = build_layout(use.reading, use.position, description.pop(), last, as_cute=True)
    elif use.name == "make_tensor" and isinstance(last, Group):
        last = build_layout(use.reading, use.position, last, as_cute=True)
    if use.arguments and use.template:  # make_tensor<float>(layout) owns its registers
        description += [*use.template, Pointer(memory=None if description else "rmem")]
    layout = as_layout(last, use.position)
    if not description:
        return layout
    _note_arithmetic(use, description)
    pointer = pointers.gather_pointer(description)
    if use.name == "memref":
        pointer = pointers.as_in_the_dsl(use.reading, pointer)
    return pointers.point_at(use.reading, pointer, layout)


def _gmma_atom(use: Use) -> AnyLayout:
    """Hopper's shared-memory atoms: 8 rows of 16, 32, 64 or 128 bytes."""
    _, major, mode, _ = use.name.split("_")
    row_bytes = 16 if mode == "INTER" else int(mode.removeprefix("SW"))
    element_bits = (
        pointers.gather_pointer(use.take("type")).element_bits or use.reading.element_bits
    )
    if element_bits is None:
        raise LabkitError(f"{use.name} needs the width of its element type. Pass element_bits.")
    row = max(row_bytes * 8 // element_bits, 1)
    layout = Layout((8, row), (row, 1)) if major == "K" else Layout((row, 8))
    swizzle = Swizzle((row_bytes // 16).bit_length() - 1, 4, 3)
    return pointers.point_at(use.reading, Pointer(element_bits, "smem", swizzle=swizzle), layout)


def _coordinates(use: Use) -> None:
    raise ParseError(COORDINATE_LAYOUT, use.position)


def _algebra(operation: Callable[..., Any]) -> Callable[[Use], Any]:
    def meaning(use: Use) -> Any:
        if use.arguments and isinstance(use.arguments[0], Word):
            as_layout(use.arguments[0], use.position)
        arguments = [as_argument(value, use.position) for value in use.arguments + use.template]
        keywords = {name: as_argument(value, use.position) for name, value in use.keywords.items()}
        try:
            return _apply(use.reading, operation, arguments, keywords)
        except TypeError:
            raise ParseError(f"{use.name} does not take these arguments.", use.position) from None

    return meaning


def _ordered(operation: Callable[..., Any], order_at: int) -> Callable[[Use], Any]:
    """An operation whose order of modes may be a tag such as `LayoutRight`."""

    def meaning(use: Use) -> Any:
        arguments = list(use.arguments)
        if len(arguments) > order_at and isinstance(tag := arguments[order_at], Word):
            signs = {"LayoutLeft": 1, "GenColMajor": 1, "LayoutRight": -1, "GenRowMajor": -1}
            shape = map_numbers(arguments[order_at - 1], use.position, lambda _: 1)
            if tag.name in signs:
                ranks = [
                    Number(signs[tag.name] * mode, tag.position)
                    for mode in range(Layout(shape).rank)
                ]
                arguments[order_at] = Group(tuple(ranks), tag.position)
        return _algebra(operation)(replace(use, arguments=arguments))

    return meaning


def _apply(
    reading: Reading, operation: Callable[..., Any], arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    """Run an operation of the algebra, and pass on what is known about the elements."""
    result = operation(*arguments, **keywords)
    sources = [value.pasted for value in arguments if isinstance(value, AnyLayout)]
    if not sources or not isinstance(result, AnyLayout):
        return result
    if any(source.runtime_extents or source.runtime_strides for source in sources):
        reading.notes.append(
            f"Run-time values went into {operation.__name__}, and its result is treated as static. "
            "Paste what it prints to keep them apart."
        )
    element_bits = sources[0].element_bits
    if element_bits and operation is recast.upcast:
        element_bits *= arguments[-1] if len(arguments) > 1 else keywords["factor"]
    if element_bits and operation is recast.downcast:
        element_bits //= arguments[-1] if len(arguments) > 1 else keywords["factor"]
    return result.with_pasted(Pasted(element_bits=element_bits or None, memory=sources[0].memory))


_ALGEBRA: tuple[Callable[..., Any], ...] = (
    *(simplify.coalesce, simplify.filter, simplify.flatten, complement),
    *(divide.logical_divide, divide.zipped_divide, divide.tiled_divide, divide.flat_divide),
    *(product.logical_product, product.zipped_product, product.tiled_product),
    *(product.flat_product, product.blocked_product, product.raked_product),
    *(inverse.left_inverse, inverse.right_inverse, recast.upcast, recast.downcast),
)

# Patterns for the names that give a layout. Finding one of them in text starts a layout.
LAYOUT_NAMES: dict[str, Callable[[Use], Any]] = {
    "Layout|make_layout": _layout,
    "ComposedLayout|make_composed_layout": _composed,
    "SwizzledLayout": _swizzled,
    "composition|compose": _composition,
    "Tensor|tensor|make_tensor|memref|composed_layout": _tensor,
    "Layout_(?:K|MN)_(?:INTER|SW32|SW64|SW128)_Atom": _gmma_atom,
    "tile_to_shape": _ordered(product.tile_to_shape, order_at=2),
    "make_ordered_layout": _ordered(product.make_ordered_layout, order_at=1),
    **{operation.__name__: _algebra(operation) for operation in _ALGEBRA},
}

_OTHER_NAMES: dict[str, Callable[[Use], Any]] = {
    "Int|C|constant|integral_constant": _static,
    "tuple|Shape|Stride|Step|Tile|Coord": _tuple,
    "make_(?:shape|stride|step|tile|coord|tuple)": _cpp_tuple,
    "Sw|S|Swizzle|make_swizzle": _swizzle,
    "Xor|XorMap": _xor_map,
    "decltype": lambda use: use.take("expression")[0],
    "layout": _tensor,
    "smem_ptr_flag_bits|integer_subbyte": _sized_pointer,
    r"\w*ptr|(?:Const)?ViewEngine|ArrayEngine|subbyte_iterator|counting_iter": _pointer,
    "(?:reinterpret|static|const)_cast": _cast,
    r"u?int(?:8|16|32|64|p|32_t|64_t)?|size_t|(?:Int|Uint)(?:32|64)": _integer,
    "sizeof|sizeof_bits_v": _sizeof,
    "min": _of_two_numbers(min),
    "max": _of_two_numbers(max),
    "ceil_div": _of_two_numbers(ceil_div),
    "round_up": _of_two_numbers(round_up),
    "align": lambda use: Pointer(align_bytes=_positive(use, "alignment")),
    r"ArithTuple|ArithmeticTuple\w*|ScaledBasis|E|make_identity_\w+": _coordinates,
}


def meaning_of(name: str) -> Callable[[Use], Any] | None:
    """The function that evaluates a use of `name`, if labkit knows the name."""
    for pattern, meaning in (LAYOUT_NAMES | _OTHER_NAMES).items():
        if re.fullmatch(pattern, name):
            return meaning
    return None
