"""The candidates for a conflict-free tile: swizzles, general XOR maps and padding."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from labkit.analysis.banks.lane_table import Integers
from labkit.analysis.swizzle.problem import SwizzleProblem
from labkit.layout import Layout, Swizzle, XorMap
from labkit.layout.gf2 import bit_mask
from labkit.layout.swizzle import NO_SWIZZLE
from labkit.layout.tuples import nest_like

# Whether an XOR map exists is NP-hard in general, so the search may have to give up.
XOR_SEARCH_STEPS = 4000
_DIFFERENCES_PER_STEP = 4096
_IMPROVEMENT_ROUNDS = 3


@dataclass(frozen=True)
class Padding:
    """`layout` is the tile with `elements` unused ones after every `pitch`."""

    layout: Layout
    pitch: int
    elements: int


def swizzles_of(problem: SwizzleProblem, bits: int) -> Iterator[Swizzle]:
    """Each `bits`-wide swizzle that keeps vectors whole and has no useless bit, simplest first."""
    top = problem.offset_bits
    # Changing a bit outside the bank bits moves no lane to another bank.
    for base in range(problem.bank_bits.start, problem.bank_bits.stop - bits + 1):
        for shift in range(bits, top - base - bits + 1):
            yield Swizzle(bits, base, shift)
    # XORing upwards helps only from below the word: lanes in one bank agree on the bank bits.
    for base in range(problem.vector_bits, problem.word_bits - bits + 1):
        for shift in range(bits, top - base - bits + 1):
            yield Swizzle(bits, base, -shift)


def all_swizzles(problem: SwizzleProblem) -> Iterator[Swizzle]:
    for bits in range(1, problem.bank_bits.stop + 1):
        yield from swizzles_of(problem, bits)


def fewest_bits(problem: SwizzleProblem) -> int:
    """A lower bound on B: B bits spread the lanes of one bank over at most 2**B banks."""
    ways = max(int(each.wavefronts_by_pattern(NO_SWIZZLE).max()) for each in problem.demands)
    return (ways - 1).bit_length()


def simplest_swizzle(problem: SwizzleProblem) -> Swizzle | None:
    """The least B that clears the tile; then one that stays inside it, the least M, the least S."""
    for bits in range(fewest_bits(problem), problem.bank_bits.stop + 1):
        if found := list(filter(problem.is_cleared_by, swizzles_of(problem, bits))):
            return min(found, key=lambda each: problem.extra_bytes(problem.with_swizzle(each)))
    return None


class XorSearch:
    """Looks for a linear map from offsets to banks that sends no difference to bank 0.

    It picks the matrix column by column: for each offset bit, the bank bits that it flips. Bits
    inside a word or vector stay out of it, so both stay whole.
    """

    def __init__(self, problem: SwizzleProblem) -> None:
        self._low = problem.bank_bits.start
        self._rank = len(problem.bank_bits)
        self._bits = problem.offset_bits - self._low
        self._columns: list[int] = []
        self._steps_left = XOR_SEARCH_STEPS

        at_risk = []
        for demand in problem.demands:
            # A narrow access has bank bits below the movable ones, and those already tell some
            # of its lanes apart.
            fixed_bank_bits = bit_mask(range(demand.bank_bits.start, self._low))
            differences = demand.differences
            at_risk.append(differences[differences & fixed_bank_bits == 0] >> self._low)
        self._differences = np.setdiff1d(np.concatenate(at_risk), [0])
        # Sorted, so those whose highest bit is i lie between starts[i] and starts[i + 1].
        self._starts = np.searchsorted(self._differences, 1 << np.arange(self._bits + 1))

    @property
    def gave_up(self) -> bool:
        return self._steps_left <= 0

    def run(self) -> XorMap | None:
        blame = self._choose_column(0, 0, np.zeros_like(self._differences))
        return self._as_permutation() if blame is None else None

    def _choose_column(self, bit: int, rank: int, banks: Integers) -> int | None:
        """None on success; else the mask of the earlier bits whose columns share the blame.

        `banks` is where the columns so far send each difference; they span `rank` bank bits.
        """
        if bit == self._bits:
            return None
        self._steps_left -= 1 + len(banks) // _DIFFERENCES_PER_STEP
        if self.gave_up:
            return 0

        # A difference that ends at this bit forbids the one column that would cancel it.
        ending_here = slice(self._starts[bit], self._starts[bit + 1])
        forbidden = set(banks[ending_here].tolist())
        blame = int(np.bitwise_or.reduce(self._differences[ending_here]))
        has_bit = self._differences >> bit & 1

        # Unused bank bits are interchangeable, so only the next one is tried. Trying it first
        # leaves the offset's own bank bits in place whenever that is possible.
        unused = [1 << rank] if rank < self._rank else []
        for column in unused + sorted(set(range(1 << rank)) - forbidden, key=int.bit_count):
            self._columns[bit:] = [column]
            new_rank = max(rank, column.bit_length())
            deeper = self._choose_column(bit + 1, new_rank, banks ^ has_bit * column)
            if deeper is None or not deeper >> bit & 1:
                return deeper  # solved; or this bit is blameless, and no other column will help
            blame |= deeper
        return blame & ~(1 << bit)

    def _as_permutation(self) -> XorMap:
        """Complete the bank bits to an invertible map: every other bit keeps a line bit."""
        pivots = [self._columns.index(1 << bank_bit) for bank_bit in range(self._rank)]
        vacated = (bit for bit in pivots if bit >= self._rank)
        images = [1 << bit for bit in range(self._low)]
        for bit, column in enumerate(self._columns):
            if bit not in pivots:
                column |= 1 << (bit if bit >= self._rank else next(vacated))
            images.append(column << self._low)
        return XorMap(images)


def improved(problem: SwizzleProblem, start: Swizzle) -> XorMap:
    """`start` after adding or removing single XORs, line bit into bank bit, while that helps."""
    images = [start(1 << bit) for bit in range(problem.offset_bits)]
    if start.shift < 0:
        return XorMap(images)  # it feeds line bits, so more XORs might leave no permutation
    least = problem.wavefronts_with(start)
    for _ in range(_IMPROVEMENT_ROUNDS):
        at_first = least
        for source in range(problem.bank_bits.stop, problem.offset_bits):
            for target in problem.bank_bits:
                trial = images.copy()
                trial[source] ^= 1 << target
                if (wavefronts := problem.wavefronts_with(XorMap(trial))) < least:
                    images, least = trial, wavefronts
        if least == at_first:
            break
    return XorMap(images)


def paddings(problem: SwizzleProblem) -> list[Padding]:
    """Each way to widen one pitch by under a line, in whole vectors; the least memory first."""
    plain, vector = problem.plain, 1 << problem.vector_bits
    found = []
    for pitch in {stride for extent, stride in plain.leaves if extent > 1 and stride > 1}:
        if pitch % vector or problem.offset % vector:
            continue
        for elements in range(vector, 1 << problem.bank_bits.stop, vector):
            strides = [stride + max(stride, 0) // pitch * elements for _, stride in plain.leaves]
            padded = Layout(plain.shape, nest_like(plain.shape, strides))
            if _leaves_are_disjoint(padded) and _leaves_are_disjoint(plain):
                found.append(Padding(padded, pitch, elements))
    return sorted(found, key=lambda padding: (padding.layout.cosize, padding.pitch))


def _leaves_are_disjoint(layout: Layout) -> bool:
    """Whether each stride steps over all that the smaller ones reach."""
    reach = 0
    for stride, extent in sorted((abs(stride), extent) for extent, stride in layout.leaves):
        if extent > 1 and 0 < stride <= reach:
            return False
        reach += (extent - 1) * stride
    return True
