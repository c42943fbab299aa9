"""The bytes that one side of a copy reaches, and where to put it in an array."""

from labkit.analysis.copy_modes import as_swizzled, swizzle_block
from labkit.arithmetic import ceil_div, round_up
from labkit.layout import AnyLayout
from labkit.layout.swizzled import unswizzled_extremes

LINE_BYTES = 128


def byte_span(layout: AnyLayout, element_bits: int) -> range:
    """The bytes that a layout may touch, counted from offset 0."""
    side = as_swizzled(layout)
    lowest, highest = unswizzled_extremes(side)
    block = swizzle_block(side)
    end = side.cosize if lowest >= 0 else round_up(highest + 1, block)
    lowest = min(0, lowest - lowest % block)
    return range(lowest * element_bits // 8, ceil_div(end * element_bits, 8))


def origin_on_a_line(span: range, skew_bytes: int) -> int:
    """Where offset 0 goes in an array: `skew_bytes` past a cache line, with room for `span`.

    >>> origin_on_a_line(range(0, 64), 4), origin_on_a_line(range(-200, 8), 0)
    (4, 256)
    """
    return -span.start + span.start % LINE_BYTES + skew_bytes
