"""Whether a swizzle that came without its pointer acts on elements or on bytes."""

from dataclasses import replace

from labkit.analysis.explain.tiles import find_tile, modes_by_stride, smallest_step
from labkit.errors import LabkitError
from labkit.layout import AnyLayout, Swizzle, SwizzledLayout
from labkit.layout.text.pointers import swizzle_in_elements
from labkit.layout.text.values import Reading

# The byte swizzles of TMA and the tensor cores, each with the bytes in a row of its atom.
_ROW_BYTES = {
    Swizzle(0, 4, 3): 16,
    Swizzle(1, 4, 3): 32,
    Swizzle(2, 4, 3): 64,
    Swizzle(3, 4, 3): 128,
    Swizzle(2, 5, 2): 128,
}


def bits_of_hardware_atom(layout: AnyLayout) -> int | None:
    """The element width at which the DSL's print is one of the hardware's swizzled tiles.

    The DSL's helpers make such tiles with the swizzle in bytes, and print them like any other.
    """
    if not isinstance(layout, SwizzledLayout) or layout.pasted.open_swizzle != "S":
        return None
    tile = find_tile(layout).layout.plain
    if tile.rank < 2 or not isinstance(layout.swizzle, Swizzle):
        return None
    pitch = smallest_step(tile[modes_by_stride(tile)[1]])
    bits = 8 * _ROW_BYTES.get(layout.swizzle, 0) / pitch
    return int(bits) if bits in (4, 8, 16, 32, 64) else None


def in_bytes(layout: AnyLayout, element_bits: int) -> AnyLayout | None:
    """`layout` with its open swizzle taken to act on bytes; None if that cannot be, or is moot."""
    if not isinstance(layout, SwizzledLayout) or not layout.pasted.open_swizzle:
        return None
    try:
        swizzle = swizzle_in_elements(Reading({}), layout.swizzle, element_bits)
    except LabkitError:
        return None
    return None if swizzle == layout.swizzle else replace(layout, swizzle=swizzle)
