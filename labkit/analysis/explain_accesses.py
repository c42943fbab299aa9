"""The write and the read that `explain` tries on a tile: those named, or a common pair."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

from labkit.analysis.access import Access
from labkit.analysis.access_patterns import checked_element_bits
from labkit.analysis.copy_limits import WIDEST_BITS
from labkit.errors import LabkitError
from labkit.layout import AnyLayout, Layout, partition, plain_part

AUTO, NONE = "auto", "none"
PATTERNS = (AUTO, NONE, "rows", "columns", "ldmatrix", "stmatrix")

# One of PATTERNS, a matrix instruction with its suffixes, or a thread-value layout.
Pattern: TypeAlias = str | Layout


@dataclass(frozen=True)
class Wish:
    """One access as the user describes it. A `vector` of None is chosen for them."""

    pattern: Pattern
    vector: int | None


def choose_accesses(
    layout: AnyLayout, element_bits: int, write: Wish, read: Wish, tile: Any
) -> list[Access]:
    """Left to itself, a tile is filled along its contiguous mode and read across it.

    Elements of 16 bits or fewer are read by ldmatrix, if the layout allows that.
    """
    checked_element_bits(element_bits)
    fastest = modes_by_stride(layout)[0]
    along, across = ("columns", "rows") if fastest == 0 else ("rows", "columns")
    reading = read.pattern
    if reading == AUTO:
        may_use_matrices = element_bits <= 16 and read.vector is None
        fits = may_use_matrices and _fits(layout, element_bits, "ldmatrix", 1, "load", None)
        reading = "ldmatrix" if fits else across
    writing = along if write.pattern == AUTO else write.pattern

    accesses = []
    for pattern, vector, op in ((writing, write.vector, "store"), (reading, read.vector, "load")):
        if pattern == NONE:
            continue
        if vector is None:
            # No swizzle can serve both wide writes and single elements across them.
            wide = isinstance(pattern, Layout) or (op == "store" and _is_matrix(reading))
            vector = _widest(layout, element_bits, pattern, op, tile) if wide else 1
        accesses.append(_access(layout, element_bits, pattern, vector, op, tile))
    return accesses


def modes_by_stride(layout: AnyLayout) -> list[int]:
    """The numbers of the top-level modes, from that with the smallest step in memory."""

    def smallest_step(mode: Layout) -> float:
        steps = (abs(stride) for extent, stride in mode.leaves if extent > 1 and stride)
        return min(steps, default=math.inf)

    modes = list(plain_part(layout))
    return sorted(range(len(modes)), key=lambda number: smallest_step(modes[number]))


def _is_matrix(pattern: Pattern) -> bool:
    return isinstance(pattern, str) and pattern.startswith(("ldmatrix", "stmatrix"))


def _widest(layout: AnyLayout, element_bits: int, pattern: Pattern, op: str, tile: Any) -> int:
    vector = WIDEST_BITS // element_bits
    while vector > 1 and not _fits(layout, element_bits, pattern, vector, op, tile):
        vector //= 2
    return vector


def _fits(
    layout: AnyLayout, element_bits: int, pattern: Pattern, vector: int, op: str, tile: Any
) -> bool:
    try:
        _access(layout, element_bits, pattern, vector, op, tile).place(layout, element_bits, 32)
    except LabkitError:
        return False
    return True


def _access(
    layout: AnyLayout, element_bits: int, pattern: Pattern, vector: int, op: str, tile: Any
) -> Access:
    if isinstance(pattern, Layout):
        return Access.from_thread_value(_over_layout(pattern, layout, tile), layout, vector, op)
    if _is_matrix(pattern):
        return Access.ldmatrix(layout, element_bits, pattern)
    return (Access.rows if pattern == "rows" else Access.columns)(layout, vector, op)


def _over_layout(thread_value: Layout, layout: AnyLayout, tile: Any) -> Layout:
    """The thread-value layout as indices into the whole of `layout`."""
    sizes = [mode.size for mode in layout]
    if tile is None and thread_value.cosize not in (layout.size, math.prod(sizes[:2])):
        raise LabkitError(
            f"The thread-value layout {thread_value} covers {thread_value.cosize:,} elements, but "
            f"the layout has {layout.size:,}. Give the shape that it covers as the tile, "
            "such as 16,64: CuTe prints it as Tiler_MN."
        )
    return partition(Layout(sizes), thread_value, tile)
