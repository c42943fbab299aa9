"""A tile and its accesses, restated in the bits of an element offset.

    offset:   | line | bank | place in the word or vector |

Two lanes of a group collide when their offsets agree in the bank bits and differ in the line
bits. A swizzle is linear over GF(2): T(x) ^ T(y) = T(x ^ y). So all that matters about an access
is its *differences*, the XORs of the offsets of two lanes that are served together.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from labkit.analysis.banks.access import Access
from labkit.analysis.banks.conflicts import WORD_BYTES
from labkit.analysis.banks.lane_table import Integers, LaneTable, offsets_at
from labkit.errors import LabkitError
from labkit.formats import bytes_needed
from labkit.layout import AnyLayout, AnySwizzle, Layout, SwizzledLayout
from labkit.layout.gf2 import bit_mask
from labkit.layout.swizzle import NO_SWIZZLE


class Demand:
    """What one access asks of the swizzle."""

    def __init__(self, placement: LaneTable, layout: AnyLayout) -> None:
        if placement.width > placement.banks * WORD_BYTES:
            raise LabkitError(
                f"A {placement.width}-byte access is wider than all {placement.banks} banks "
                "together, so no layout serves it in one wavefront. Use more banks."
            )
        self.placement = placement
        self._extents = [extent for extent, _ in layout.plain.leaves if extent > 1]
        lane_bytes = max(placement.width, WORD_BYTES)
        # A wide lane covers neighbouring banks, so fewer bits are left to choose among them.
        self.bank_bits = range(
            log2(8 * lane_bytes // placement.element_bits),
            log2(8 * WORD_BYTES * placement.banks // placement.element_bits),
        )

        # Groups that differ by a constant XOR cost the same under every swizzle. A regular
        # access has thousands of groups but one such pattern.
        offsets = offsets_at(layout, placement.groups)
        self.patterns, self.repeats = _count_rows(offsets ^ offsets[:, :1])
        lanes = self.patterns.shape[1]
        by_distance = [
            _distinct(self.patterns ^ np.roll(self.patterns, distance, axis=1))
            for distance in range(lanes // 2 + 1)
        ]
        self.differences: Integers = _distinct(np.concatenate(by_distance))

    def is_cleared_by(self, swizzle: AnySwizzle) -> bool:
        moved = swizzle(self.differences)
        same_bank = moved & bit_mask(self.bank_bits) == 0
        return not (moved[same_bank] >> self.bank_bits.stop).any()

    def wavefronts_by_pattern(self, swizzle: AnySwizzle) -> Integers:
        return self.placement.wavefronts(swizzle(self.patterns))

    def wavefronts_with_strides(self, plain: Layout, offset: int) -> int:
        """The cost on an unswizzled layout of the same shape."""
        coordinates, repeats = self._coordinate_patterns
        strides = [stride for extent, stride in plain.leaves if extent > 1]
        return int(self.placement.wavefronts(coordinates @ strides + offset) @ repeats)

    @cached_property
    def _coordinate_patterns(self) -> tuple[Integers, Integers]:
        """The distinct groups as (patterns, lanes, leaves), and how often each occurs.

        Moving a group by whole words only rotates its banks. A step of a word's worth of elements
        along any leaf is such a move, whatever the strides.
        """
        by_leaf = np.unravel_index(self.placement.groups, self._extents, order="F")
        coordinates = np.stack(by_leaf, axis=-1)
        per_word = max(1, 8 * WORD_BYTES // self.placement.element_bits)
        coordinates -= coordinates[:, :1] // per_word * per_word
        return _count_rows(coordinates)


class SwizzleProblem:
    """The unswizzled tile, each access's demand, and the bits that a solution may use."""

    def __init__(
        self, layout: AnyLayout, accesses: Sequence[Access], element_bits: int, banks: int
    ) -> None:
        self.plain = layout.plain
        self.offset = layout.offset if isinstance(layout, SwizzledLayout) else 0
        self.element_bits = element_bits
        self.unswizzled: AnyLayout = self.with_swizzle(NO_SWIZZLE) if self.offset else self.plain
        self.demands = [
            Demand(access.place(self.unswizzled, element_bits, banks), self.unswizzled)
            for access in accesses
        ]

        self.vector_bits = max(log2(demand.placement.vector) for demand in self.demands)
        self.word_bits = log2(8 * WORD_BYTES // element_bits)
        # The bank bits that can change without splitting any access's vectors.
        self.bank_bits = range(
            max(self.vector_bits, self.word_bits), self.demands[0].bank_bits.stop
        )
        self.offset_bits = (self.offset + self.plain.cosize - 1).bit_length()

    def with_swizzle(self, swizzle: AnySwizzle) -> SwizzledLayout:
        return SwizzledLayout(swizzle, self.plain, self.offset)

    def is_cleared_by(self, swizzle: AnySwizzle) -> bool:
        return all(demand.is_cleared_by(swizzle) for demand in self.demands)

    def wavefronts_with(self, swizzle: AnySwizzle) -> int:
        costs = (demand.wavefronts_by_pattern(swizzle) @ demand.repeats for demand in self.demands)
        return int(sum(costs))

    def wavefronts_with_strides(self, plain: Layout) -> int:
        return sum(demand.wavefronts_with_strides(plain, self.offset) for demand in self.demands)

    @property
    def ideal(self) -> int:
        return sum(len(demand.placement.groups) for demand in self.demands)

    def extra_bytes(self, layout: AnyLayout) -> int:
        """How much more memory `layout` needs than the unswizzled tile."""
        sizes = [bytes_needed(each.cosize, self.element_bits) for each in (layout, self.unswizzled)]
        return max(0, sizes[0] - sizes[1])


def _count_rows(table: Integers) -> tuple[Integers, Integers]:
    """The distinct rows and how often each occurs. `np.unique` is slow where most are equal."""
    counts = Counter(map(bytes, np.ascontiguousarray(table, np.int64)))
    rows = np.frombuffer(b"".join(counts), np.int64).reshape(-1, *table.shape[1:])
    ordered, first = np.unique(rows, axis=0, return_index=True)
    return ordered, np.array(list(counts.values()))[first]


def _distinct(values: Integers) -> Integers:
    """`np.unique` by sorting, which here is several times faster than its hash table."""
    ordered = np.sort(values, axis=None)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]


def log2(power_of_two: int) -> int:
    """The exponent; 0 for 0, since an element wider than a word has no bits below the word."""
    return max(power_of_two, 1).bit_length() - 1
