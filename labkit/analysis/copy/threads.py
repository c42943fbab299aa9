"""A copy shared out among threads: a vector must then lie within one thread's values."""

import math
from collections.abc import Sequence
from typing import Any

from labkit.analysis.banks.patterns import contiguous_leaf
from labkit.analysis.copy.limits import SIDES, WIDEST_BITS, Limit, widest_dividing
from labkit.analysis.copy.modes import Mode, Pairing, as_swizzled, common_modes, take_run
from labkit.analysis.copy.vectors import group_elements
from labkit.errors import LabkitError
from labkit.layout import (
    AnyLayout,
    Layout,
    composition,
    make_layout,
    make_layout_tv,
    partition,
    right_inverse,
)
from labkit.layout.thread_value import check_thread_value
from labkit.layout.tuples import spell
from labkit.phrases import counted


def thread_value_of(threads: Any, src: AnyLayout, group: int) -> tuple[tuple[int, ...], Layout]:
    """The tile and the thread-value layout in which each of `threads` takes up to `group` elements.

    `threads` maps a place in a grid to a thread, like the second argument of `make_tiled_copy`.
    """
    grid = threads if isinstance(threads, Layout) else Layout(threads)
    sizes = [mode.size for mode in src]
    if grid.rank > len(sizes):
        raise LabkitError(
            f"The thread layout {grid} has {grid.rank} modes, but {src} has {len(sizes)}. If it "
            "maps (thread, value) to an index, pass it as thread_value."
        )
    grid = make_layout(*grid, *[Layout(1)] * (len(sizes) - grid.rank))
    _check_divides([mode.size for mode in grid], src, f"The thread layout {grid}")
    values = [1] * len(sizes)
    if group > 1 and any(leaf[0] > 1 and leaf[1] == 1 for leaf in src.plain.leaves):
        along, _ = contiguous_leaf(src.plain)
        values[along] = math.gcd(group, sizes[along] // grid[along].size)
    return make_layout_tv(grid, Layout(values))


def share_out(src: AnyLayout, dst: AnyLayout, thread_value: Layout, tile: Any) -> Pairing:
    """The copy with threads as its fastest modes, and the run that one thread's values make."""
    indices = Layout([mode.size for mode in src])
    if tile is not None:
        tile = tuple(mode.size for mode in Layout(tile))
        _check_divides(tile, src, f"The tile {spell(tile)}")
    tile_size = src.size if tile is None else math.prod(tile)
    check_thread_value(thread_value, tile_size)
    if not right_inverse(thread_value).size == thread_value.size == tile_size:
        raise LabkitError(
            f"The thread-value layout {thread_value} must give each of the tile's {tile_size:,} "
            f"elements to one thread, once, and it has {thread_value.size:,} values. If it covers "
            "a smaller tile, give that shape as `tile`."
        )
    threads, *values = partition(indices, thread_value, tile)

    def modes(shares: Layout) -> list[Mode]:
        return common_modes(composition(src.plain, shares), composition(dst.plain, shares))

    run, others = take_run(modes(make_layout(*values)))
    lanes = tuple(modes(threads)) or (Mode.of(1, 0, 0),)
    return Pairing(as_swizzled(src), as_swizzled(dst), run, tuple(others), lanes)


def thread_limit(shared: Pairing, element_bits: int) -> Limit:
    steps = [step for side in SIDES for step in (*shared.strides(side), shared.side(side).offset)]
    together = math.gcd(shared.run, *steps)
    wanted = group_elements(WIDEST_BITS, element_bits)
    return Limit(
        "thread layout",
        widest_dividing(together * element_bits),
        f"A thread's own values lie side by side only {counted(together, 'element')} at a time.",
        f"Give each thread {wanted} neighbouring values along the stride-1 mode.",
    )


def _check_divides(tile: Sequence[int], src: AnyLayout, name: str) -> None:
    sizes = tuple(mode.size for mode in src)
    if len(tile) > len(sizes) or any(size % part for size, part in zip(sizes, tile, strict=False)):
        raise LabkitError(
            f"{name} does not divide the shape {spell(sizes)}, mode by mode. Choose one that does, "
            "or plan the whole tiles and the ragged edge apart."
        )
