"""The two layouts of a copy, cut into modes that step through both at once."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from labkit.errors import LabkitError
from labkit.layout import AnyLayout, Layout, SwizzledLayout
from labkit.layout.algebra.coalesce import Leaf, flat_layout, merge_leaves
from labkit.layout.swizzle import NO_SWIZZLE

MAX_INTERLEAVED_ELEMENTS = 2**22


@dataclass(frozen=True)
class Mode:
    """A digit of the 1-D index, with the leaves that it runs through on each side.

    That is one leaf a side, unless the shapes have no common factor there, like (2,3) and (3,2).
    """

    src: tuple[Leaf, ...]
    dst: tuple[Leaf, ...]

    @classmethod
    def of(cls, extent: int, src_stride: int, dst_stride: int) -> "Mode":
        return cls(((extent, src_stride),), ((extent, dst_stride),))

    @property
    def extent(self) -> int:
        return math.prod(extent for extent, _ in self.src)

    @property
    def strides(self) -> tuple[int, int] | None:
        """(source, destination), if one stride describes each side."""
        return (self.src[0][1], self.dst[0][1]) if len(self.src) == len(self.dst) == 1 else None


@dataclass(frozen=True)
class Pairing:
    """A copy as runs of `run` elements, contiguous on both sides, placed by the other modes.

    `src` and `dst` give the swizzle and the first offset of each side. `lanes` holds the modes that
    count threads, if a thread layout fixes those.
    """

    src: SwizzledLayout
    dst: SwizzledLayout
    run: int
    others: tuple[Mode, ...]
    lanes: tuple[Mode, ...] = ()

    def side(self, name: str) -> SwizzledLayout:
        return self.src if name == "source" else self.dst

    def strides(self, name: str) -> list[int]:
        """What a step from one run to another adds to that side's offset."""
        modes = (*self.lanes, *self.others)
        return [step for mode in modes for _, step in (mode.src if name == "source" else mode.dst)]


def pair_up(src: AnyLayout, dst: AnyLayout) -> Pairing:
    """The longest common run, and the other modes in the order of the destination's memory.

    >>> pair_up(Layout((4, 8), (1, 4)), Layout((4, 8), (1, 5))).run
    4
    """
    source, target = as_swizzled(src), as_swizzled(dst)
    modes = []
    for mode in common_modes(source.layout, target.layout):
        if mode.strides and mode.strides[1] < 0:
            # The order of a copy is free, so a mode that runs backwards can start at its far end.
            src_stride, dst_stride = mode.strides
            source = replace(source, offset=source.offset + (mode.extent - 1) * src_stride)
            target = replace(target, offset=target.offset + (mode.extent - 1) * dst_stride)
            mode = Mode.of(mode.extent, -src_stride, -dst_stride)
        modes.append(mode)
    _check_written_once(modes, dst)
    run, others = take_run(modes)
    others.sort(key=lambda mode: min(abs(stride) for _, stride in mode.dst))
    return _without_common_swizzle(Pairing(source, target, run, tuple(others)))


def as_swizzled(layout: AnyLayout) -> SwizzledLayout:
    """Any layout as a swizzle, an offset and a plain part."""
    if isinstance(layout, SwizzledLayout):
        return layout
    return SwizzledLayout(NO_SWIZZLE, layout.plain)


def swizzle_block(layout: AnyLayout) -> int:
    """The elements after which the layout's swizzle repeats; 1 if it has none."""
    swizzle = as_swizzled(layout).swizzle
    return 1 << (swizzle.source_mask | swizzle.target_mask).bit_length()


def common_modes(src: Layout, dst: Layout) -> list[Mode]:
    """Both layouts, which are equally large, cut at the same places. Repeats are left out."""
    sides = [merge_leaves(layout.leaves)[::-1] for layout in (src, dst)]  # stacks
    modes = []
    while sides[0]:
        shared = math.gcd(sides[0][-1][0], sides[1][-1][0])
        if shared > 1:
            modes.append(Mode.of(shared, *(_peel(side, shared) for side in sides)))
            continue
        # No common factor: take whole leaves until both sides have come equally far.
        taken = [[side.pop()] for side in sides]
        while len(set(sizes := [math.prod(n for n, _ in leaves) for leaves in taken])) > 1:
            behind = sizes.index(min(sizes))
            taken[behind].append(sides[behind].pop())
        modes.append(Mode(tuple(taken[0]), tuple(taken[1])))
    return [mode for mode in modes if mode.strides != (0, 0)]


def take_run(modes: Iterable[Mode]) -> tuple[int, list[Mode]]:
    """How many elements the modes lay side by side in both layouts, and the modes left over."""
    run, others = 1, list(modes)
    while following := [mode for mode in others if mode.strides == (run, run)]:
        others.remove(following[0])
        run *= following[0].extent
    return run, others


def joined(modes: Sequence[Mode]) -> tuple[Layout, Layout]:
    """The source's and the destination's layout over these modes, in this order."""
    src = flat_layout(merge_leaves(leaf for mode in modes for leaf in mode.src))
    dst = flat_layout(merge_leaves(leaf for mode in modes for leaf in mode.dst))
    return src, dst


def _peel(stack: list[Leaf], extent: int) -> int:
    """Take the first `extent` steps off the top leaf, and return their stride."""
    whole, stride = stack.pop()
    if whole > extent:
        stack.append((whole // extent, stride * extent))
    return stride


def _without_common_swizzle(pairing: Pairing) -> Pairing:
    """A swizzle that both sides apply to whole blocks changes nothing about what goes where."""
    src, dst = pairing.src, pairing.dst
    steps = [*pairing.strides("source"), *pairing.strides("destination")]
    whole_blocks = math.gcd(pairing.run, src.offset, dst.offset, *steps) % swizzle_block(src) == 0
    if src.swizzle.images != dst.swizzle.images or not whole_blocks:
        return pairing
    return replace(
        pairing, src=replace(src, swizzle=NO_SWIZZLE), dst=replace(dst, swizzle=NO_SWIZZLE)
    )


def _check_written_once(modes: Sequence[Mode], dst: AnyLayout) -> None:
    rising = sorted((abs(stride), extent) for mode in modes for extent, stride in mode.dst)
    # A leaf that steps over everything before it cannot collide with it.
    reach, interleaved = 0, 0
    for number, (stride, extent) in enumerate(rising):
        if stride <= reach:
            interleaved = number + 1
        reach += (extent - 1) * stride
    suspect = flat_layout([(extent, stride) for stride, extent in rising[:interleaved]])
    if suspect.size <= suspect.cosize:
        if suspect.size > MAX_INTERLEAVED_ELEMENTS:
            raise LabkitError(
                f"The modes of the destination {dst} interleave over {suspect.size:,} elements, "
                f"but at most {MAX_INTERLEAVED_ELEMENTS:,} can be checked for overlap. "
                "Plan the copy of one tile."
            )
        if np.unique(suspect.offsets()).size == suspect.size:
            return
    raise LabkitError(
        f"The destination {dst} gives several elements the same offset, so the result would depend "
        "on which is written last. Give it strides that keep them apart; a source may repeat."
    )
