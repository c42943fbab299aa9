"""What a whole grid asks of one array, inferred from what a sample of its blocks did."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from labkit.analysis.coalescing import SECTOR_BYTES
from labkit.analysis.timing.touches import (
    BURST_BYTES,
    LINE_BYTES,
    LINE_SECTORS,
    Touches,
    changes,
    keyed,
)
from labkit.analysis.timing.work import INACTIVE, Requests, Sample
from labkit.hardware import WARP_LANES

_BURST_SECTORS = BURST_BYTES // SECTOR_BYTES
_FEWEST_TO_JUDGE = 32  # requests, to tell a scattered access from a regular one
_SCATTERED_SHARE = 0.7  # of its requests, that lie at a distance of their own from the one before


@dataclass(frozen=True)
class Stream:
    """The reads, or the writes, of one array."""

    home: int  # the array's number, or 0 for local memory
    touches: Touches
    is_write: bool
    is_own: ndarray  # among `with_stores`
    with_stores: Touches  # what a store has just put in L2 need not be read from DRAM
    is_scattered: bool

    @property
    def span(self) -> int:
        """In sectors."""
        return int(np.ptp(self.touches.sector)) + 1

    def reach(self) -> int:
        """The sectors that are live at once: a block's own range, and how far blocks step back."""
        order = np.argsort(self.touches.block, kind="stable")
        starts = np.flatnonzero(changes(self.touches.block[order]))
        lows = np.minimum.reduceat(self.touches.sector[order], starts)
        highs = np.maximum.reduceat(self.touches.sector[order], starts)
        back = (np.maximum.accumulate(lows) - lows).max()
        return min(int(np.median(highs - lows) + back) + 1, self.span)


class Asked:
    """What the whole grid would ask of DRAM for a stream, if only its patches shared anything."""

    def __init__(self, stream: Stream, sample: Sample, kept_for: float, waves: float) -> None:
        self.stream, self._sample, self._waves = stream, sample, waves
        touches, mixed = stream.touches, stream.with_stores
        self.unit = unit = 1 if stream.is_write else _BURST_SECTORS
        weights = touches.weight * sample.weights[touches.block]
        gaps, line_gaps = (
            mixed.gaps(sample.patches[mixed.block], sectors)[stream.is_own]
            for sectors in (unit, LINE_SECTORS)
        )
        is_new, is_lost = gaps == np.inf, gaps > kept_for
        self.firsts, self.weights = touches.only(is_lost), weights[is_lost]
        self.sectors = unit * weights[is_lost].sum()
        self._new = unit * weights[is_new].sum()
        self._line_share = weights[line_gaps > kept_for].sum() / (self.sectors or 1)
        # What turns up in several patches is probably wanted by all, so it comes only once.
        # Scattered accesses also meet by chance.
        units = touches.sector[is_new] // unit
        _, which, counts = np.unique(units, return_inverse=True, return_counts=True)
        by_chance = 1 + 4 * unit * len(units) / stream.span if stream.is_scattered else 0
        is_common = counts[which] > 1 + by_chance
        once = touches.weight[is_new] / counts[which]
        self._needed = unit * np.where(is_common, once, weights[is_new]).sum()
        self.is_reused = self._new > stream.span

    def scattered(self, hits: float) -> tuple[float, float]:
        """Sectors, and the lines that they come from, if L2 holds that share of the array."""
        sectors = hits * min(self._needed, self.stream.span) + (1 - hits) * self._needed
        return sectors, sectors * self._line_share

    def regular(self, by_waves: float) -> tuple[float, float]:
        """Likewise, for a regular stream. `by_waves` is 0 if L2 keeps it from wave to wave."""
        span = self.stream.span
        needed = min(self._needed, span)
        if self.stream.home == 0:  # the next wave has the same local memory
            needed /= self._waves
        again = max(min(self._new, by_waves) - needed, 0)
        lines = min(needed * self._line_share, span / LINE_SECTORS + 1) + again * self._line_share
        # A block that comes back to its own data too late fetches it once more.
        unshared = min((needed + again) / self._new, 1) if self.is_reused else 1
        lost = (self.sectors - self._new) * unshared
        return needed + again + lost, lines + lost * self._line_share

    def partial_share(self) -> float:
        """The share of the sectors that are not written whole."""
        touches, sample = self.stream.touches, self._sample
        keys = keyed(sample.patches[touches.block], touches.sector)
        _, which = np.unique(keys, return_inverse=True)
        missing = np.maximum(SECTOR_BYTES - np.bincount(which, touches.nbytes), 0)
        if self.stream.is_scattered or not missing.any():
            return float((missing > 0).mean())
        # Other blocks fill in the rest, unless the whole grid leaves holes too.
        written = np.dot(touches.nbytes * touches.weight, sample.weights[touches.block])
        holes = max(SECTOR_BYTES - written / self.stream.span, 0)
        return float((missing > 0).mean() * min(holes / missing.mean(), 1))


def is_scattered(site: Requests) -> bool:
    """Whether its requests follow no pattern, or each one's lanes jump to and fro."""
    rows = site.addresses
    steps_back = ((np.diff(rows) < -LINE_BYTES) & (rows[:, 1:] != INACTIVE)).sum(axis=1).mean()
    if steps_back > WARP_LANES / 8 and site.lines > WARP_LANES / 2:
        return True
    steps = np.diff(rows.max(axis=1))
    return len(steps) >= _FEWEST_TO_JUDGE and len(np.unique(steps)) > _SCATTERED_SHARE * len(steps)
