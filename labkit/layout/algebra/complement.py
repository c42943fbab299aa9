"""The complement: where copies of a layout must start to fill memory."""

from dataclasses import dataclass
from typing import Any

from labkit.arithmetic import ceil_div
from labkit.errors import LabkitError
from labkit.layout.algebra.coalesce import Leaf, flat_layout, merge_leaves
from labkit.layout.algebra.refusal import NoLayoutError
from labkit.layout.layout import Layout, size
from labkit.layout.swizzled import SwizzledLayout, plain_part


@dataclass(frozen=True)
class Gap:
    """The room below one leaf of a layout, given that the smaller strides span `span` offsets."""

    leaf: Leaf
    span: int

    @property
    def copies(self) -> int:
        """How many whole spans fit below the leaf's stride."""
        return self.leaf[1] // self.span

    @property
    def is_exact(self) -> bool:
        """Whether they leave nothing over."""
        return self.leaf[1] % self.span == 0


def gaps(layout: Layout) -> tuple[list[Gap], int]:
    """The gap below each leaf, by rising stride, and the span of the whole."""
    found = []
    span = 1
    moving = merge_leaves(leaf for leaf in layout.leaves if leaf[1] != 0)
    for extent, stride in sorted(moving, key=lambda leaf: leaf[1]):
        if stride < 0:
            raise LabkitError(
                f"A complement fills the offsets from 0 up, but {layout} has the stride {stride}. "
                f"Use {-stride}, which has the same gaps."
            )
        if stride < span:
            raise NoLayoutError(
                f"{layout} has no complement: its mode {extent}:{stride} lands on offset {stride}, "
                f"inside the {span} offsets that the smaller strides and their gaps already take. "
                "Modes must not overlap or interleave.",
                stride,
            )
        found.append(Gap((extent, stride), span))
        span = extent * stride
    return found, span


def complement(layout: Layout, cotarget: Any = None, *, allow_holes: bool = False) -> Layout:
    """The rising layout R such that (layout, R) reaches each offset below `cotarget` exactly once.

    `cotarget` is a size or a shape, by default the cosize, and is rounded up to whole copies.
    Stride-0 modes are ignored. Padding that no copy fits into is refused; `allow_holes` leaves it
    uncovered, as CuTe does.

    >>> print(complement(Layout(4, 2), 24))
    (2,3):(1,8)
    """
    if isinstance(layout, SwizzledLayout):
        raise LabkitError(f"{layout} is swizzled. Take the complement of its plain part, .layout.")
    found, span = gaps(plain_part(layout))
    target = layout.cosize if cotarget is None else size(cotarget)
    for gap in found:
        hole = gap.copies * gap.span
        if not gap.is_exact and hole < target and not allow_holes:
            raise NoLayoutError(
                f"{layout} has no complement in {target}: nothing can cover offset {hole}. A copy "
                f"that started there would take {gap.span} offsets and run into offset "
                f"{gap.leaf[1]}, which is taken. Pad to a multiple of {gap.span}, or call "
                "complement with allow_holes=True to leave such offsets out.",
                hole,
            )
    fillers = [(gap.copies, gap.span) for gap in found]
    return flat_layout(merge_leaves([*fillers, (ceil_div(target, span), span)]))


def endless_complement(layout: Layout) -> Layout:
    """Where copy number i of `layout` starts, for every i: its last leaf is there to count on."""
    found, span = gaps(layout)
    return flat_layout([*merge_leaves((gap.copies, gap.span) for gap in found), (1, span)])
