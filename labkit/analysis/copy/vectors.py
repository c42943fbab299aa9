"""The vectors of a copy, in the order that threads take them, and the sectors that they touch."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from labkit.analysis.coalescing import count_sectors, ideal_sectors
from labkit.analysis.copy.modes import Mode, Pairing, as_swizzled, joined, swizzle_block
from labkit.arithmetic import ceil_div, round_up
from labkit.hardware import WARP_LANES
from labkit.layout import AnyLayout, SwizzledLayout
from labkit.layout.limits import check_listable
from labkit.layout.swizzled import unswizzled_extremes

MAX_COUNTED_VECTORS = 2**15


@dataclass(frozen=True)
class Traffic:
    """The mean sectors of a warp's request on one side, and the fewest that could hold it."""

    sectors: float
    ideal: float

    @property
    def coalesced(self) -> bool:
        return self.sectors == self.ideal

    def __str__(self) -> str:
        noun = "sector" if self.sectors == 1 else "sectors"
        return f"{self.sectors:.3g} {noun} a request (ideal {self.ideal:.3g})"


@dataclass(frozen=True)
class Vectors:
    """Equally wide vectors. `src` and `dst` map a *group's* number to its first element's offset.

    A group is the fewest whole elements that fill whole vectors. It is one vector, unless elements
    are wider than that or no power of two: 64 elements of 6 bits fill three vectors of 128.
    `threads` take a group each, and come back for more; None is a thread for every vector.
    """

    bits: int
    element_bits: int
    src: SwizzledLayout
    dst: SwizzledLayout
    threads: int | None = None

    @classmethod
    def covering(cls, pairing: Pairing, part: range, bits: int, element_bits: int) -> "Vectors":
        """Vectors of `bits` over the elements `part` of every run."""
        group = group_elements(bits, element_bits)
        along_run = Mode.of((part.stop - part.start) // group, group, group)
        layouts = joined([*pairing.lanes, along_run, *pairing.others])
        src, dst = (
            SwizzledLayout(side.swizzle, layout, side.offset + part.start)
            for side, layout in zip((pairing.src, pairing.dst), layouts, strict=True)
        )
        threads = math.prod(mode.extent for mode in pairing.lanes) if pairing.lanes else None
        return cls(bits, element_bits, src, dst, threads)

    @property
    def per_group(self) -> int:
        return self.element_bits // math.gcd(self.bits, self.element_bits)

    @property
    def count(self) -> int:
        return self.src.size * self.per_group

    def first_bits(self, count: int | None = None) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Where the first `count` vectors, or all, start: in bits from each side's pointer."""
        count = self.count if count is None else min(count, self.count)
        check_listable(count, "The copy")
        threads = self.threads or 1
        turn, thread = np.divmod(np.arange(count), threads)
        round_number, piece = np.divmod(turn, self.per_group)
        group = round_number * threads + thread
        src, dst = (side(group) * self.element_bits for side in (self.src, self.dst))
        return src + piece * self.bits, dst + piece * self.bits

    def traffic(self, src_skew_bytes: int, dst_skew_bytes: int) -> tuple[Traffic, Traffic]:
        """Of the reads and of the writes, if the pointers lie so far into a sector."""
        src_bits, dst_bits = self.first_bits(MAX_COUNTED_VECTORS)
        return (
            self._traffic(src_bits // 8 + src_skew_bytes),
            self._traffic(dst_bits // 8 + dst_skew_bytes),
        )

    def repeated(self, times: int, src_pitch: int, dst_pitch: int) -> "Vectors":
        """The same vectors in `times` tiles, which lie so many elements apart."""
        tile = Mode(self.src.layout.leaves, self.dst.layout.leaves)
        src, dst = joined([tile, Mode.of(times, src_pitch, dst_pitch)])
        return replace(self, src=replace(self.src, layout=src), dst=replace(self.dst, layout=dst))

    def _traffic(self, addresses: NDArray[np.int64]) -> Traffic:
        threads = min(self.threads or len(addresses), len(addresses))
        turns = addresses[: len(addresses) // threads * threads].reshape(-1, threads)
        # Idle lanes of a last warp repeat its last address, which costs nothing.
        warps = np.pad(turns, ((0, 0), (0, -threads % WARP_LANES)), "edge").reshape(-1, WARP_LANES)
        ideal = ideal_sectors(warps, max(1, self.bits // 8))
        return Traffic(float(count_sectors(warps).mean()), float(ideal.mean()))


def group_elements(vector_bits: int, element_bits: int) -> int:
    """The fewest elements that fill whole vectors.

    >>> group_elements(128, 16), group_elements(128, 6), group_elements(16, 32)
    (8, 64, 1)
    """
    return vector_bits // math.gcd(vector_bits, element_bits)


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
