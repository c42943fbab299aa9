"""Follows global accesses through L1 and L2, and prices what reaches DRAM.

Reuse within a block, and between the neighbours of a patch, is seen in the sample itself. Reuse
beyond that is inferred: when the whole grid asks for more of an array than there is, the excess is
reuse, and it hits if the array's live part fits in the cache.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from labkit.analysis.coalescing import SECTOR_BYTES
from labkit.analysis.timing.card import Card
from labkit.analysis.timing.occupancy import Occupancy
from labkit.analysis.timing.touches import LINE_SECTORS, Touches, changes, keyed, lifetime
from labkit.analysis.timing.work import Requests, Sample, Work

_BURST_SECTORS = 2  # DRAM reads 64 bytes at least
_FEWEST_TO_JUDGE = 32  # requests, to tell a scattered access from a regular one
_SCATTERED_SHARE = 0.7  # of its requests, that lie at a distance of their own from the one before


@dataclass(frozen=True)
class SiteTraffic:
    """What one access sends on. Counts are for each block of the sample."""

    l2_sectors: ndarray
    l2_lines: ndarray
    dram_seconds: float  # for the whole grid
    dram_bytes: float
    l1_miss: float  # the chance that a block has to wait for L2 or DRAM here
    l2_miss: float  # and for DRAM
    dram_lines: float  # that a request waits for, if it does


@dataclass(frozen=True)
class _Stream:
    """The reads, or the writes, of one array."""

    touches: Touches
    is_write: bool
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


def find_traffic(
    sites: Sequence[Requests], work: Work, occupancy: Occupancy, card: Card
) -> list[SiteTraffic]:
    """For each of these accesses to global or local memory."""
    if not sites:
        return []
    return _Hierarchy(sites, work, occupancy, card).traffic()


class _Hierarchy:
    def __init__(
        self, sites: Sequence[Requests], work: Work, occupancy: Occupancy, card: Card
    ) -> None:
        self._sites, self._work, self._occupancy, self._card = sites, work, occupancy, card
        self._sample, self._all = work.sample, Touches.of(sites)
        self._duration = float(self._all.time[-1]) + 1
        self._waves = max(occupancy.waves, 1)
        starts = [array.start for array in work.arrays]
        homes = np.searchsorted(starts, [site.addresses.max() for site in sites], side="right")
        self._homes = np.where([site.space == "local" for site in sites], 0, homes)
        self._is_scattered = np.array([_is_scattered(site) for site in sites])
        self._reads = np.array([site.op != "store" for site in sites])
        self._writes = np.array([site.op != "load" for site in sites])

    def traffic(self) -> list[SiteTraffic]:
        sent = self._all.only(self._misses_l1())
        kept = self._kept_by_other_blocks(sent)
        seconds, nbytes, l2_misses, dram_lines = self._past_l2(sent)
        l1_misses = self._chances(sent, np.arange(len(self._sample.numbers)))
        sectors = self._by_site_and_block(sent, sent.weight)
        lines = self._by_site_and_block(sent, sent.weight * sent.starts_line())
        return [
            SiteTraffic(
                sectors[at] * (1 - kept[at]),
                lines[at] * (1 - kept[at]),
                seconds[at],
                nbytes[at],
                max(l1_misses[at] * (1 - kept[at]), l2_misses[at]),
                l2_misses[at],
                dram_lines[at],
            )
            for at in range(len(self._sites))
        ]

    def _misses_l1(self) -> ndarray:
        """The blocks on a multiprocessor share L1 evenly. It keeps lines, and fills sectors."""
        passes_on = np.array([site.skips_l1 for site in self._sites])[self._all.site]
        is_local = np.array([site.space == "local" for site in self._sites])[self._all.site]
        cached = self._all.only(is_cached := ~passes_on | is_local)
        share = self._occupancy.l1_bytes / SECTOR_BYTES / LINE_SECTORS / self._occupancy.blocks
        line_gaps, blocks = cached.gaps(cached.block, LINE_SECTORS), len(self._sample.numbers)
        kept_for = lifetime(line_gaps, cached.weight / blocks, self._duration, share)
        passes_on[is_cached] |= cached.gaps(cached.block) > kept_for
        return passes_on

    def _kept_by_other_blocks(self, sent: Touches) -> ndarray:
        """For each site, the share of its misses that find what an earlier block left in L1."""
        kept = np.zeros(len(self._sites))
        is_cached = np.array([not site.skips_l1 for site in self._sites]) & (self._homes > 0)
        l1_sectors = self._occupancy.l1_bytes / SECTOR_BYTES
        for stream in self._streams(sent, is_cached, is_write=False):
            asked = np.dot(stream.touches.weight, self._sample.weights[stream.touches.block])
            needed = stream.span * min(self._card.multiprocessors, self._work.blocks)
            hits = (
                min(l1_sectors / stream.span, 1)
                if stream.is_scattered
                else stream.span < l1_sectors
            )
            kept[np.unique(stream.touches.site)] = max(1 - needed / asked, 0) * hits
        return kept

    def _past_l2(self, sent: Touches) -> ndarray:
        """For each site: DRAM's seconds and bytes, the chance of a wait, and the lines awaited."""
        card, count = self._card, len(self._sites)
        streams = self._streams(sent, self._reads, False) + self._streams(sent, self._writes, True)
        kept_for = self._l2_lifetime(sent, streams)
        asked = [_Asked(each, self._sample, kept_for) for each in streams]
        reused = {self._home(each.stream): each.stream.reach() for each in asked if each.is_reused}
        live_bytes = SECTOR_BYTES * sum(reused.values())
        read_homes = {self._home(each) for each in streams if not each.is_write}

        seconds, nbytes = np.zeros((2, 2, count))  # of reads, and of writes
        chances, awaited = np.zeros(count), np.ones(count)
        for each in asked:
            stream = each.stream
            hits = float(live_bytes <= card.l2_sweep_bytes)
            if stream.is_scattered:
                hits = min(card.l2_scatter_bytes / max(live_bytes, 1), 1)
            sectors, lines = each.moved(hits, self._waves)
            is_near = not stream.is_scattered and 2 * lines * LINE_SECTORS >= stream.span
            visits = lines * (card.dram_next_line if is_near else card.dram_far_line)
            shares = np.bincount(each.firsts.site, each.weights, count) / each.weights.sum()
            # A sector that is only partly written has to be read first.
            filled = 0 if self._home(stream) in read_homes else each.partial_share()
            for way, part in ((1, 1), (0, filled)) if stream.is_write else ((0, 1),):
                rate = card.dram_write_sector if way else card.dram_read_sector
                seconds[way] += shares * part * max(sectors * rate, visits)
                nbytes[way] += shares * part * sectors * SECTOR_BYTES
            if not stream.is_write:
                self._note_waits(each, sectors / each.sectors, chances, awaited)

        # Turning round between reads and writes costs DRAM a little more than either alone.
        turning = max(card.dram_copy_sector - card.dram_read_sector - card.dram_write_sector, 0)
        extra = nbytes.sum(axis=1).min() / SECTOR_BYTES * turning
        totals = seconds.sum(axis=0) * (1 + extra / (seconds.sum() or 1))
        return np.array([totals, nbytes.sum(axis=0), chances, awaited])

    def _note_waits(self, asked: "_Asked", missed: float, chances: ndarray, lines: ndarray) -> None:
        """Blocks that run together all wait for whichever of them asks first."""
        stream, firsts = asked.stream, asked.firsts
        in_patch = self._chances(firsts, self._sample.patches)
        for site in np.unique(firsts.site):
            own = stream.touches.only(stream.touches.site == site)
            each = own.starts_line().sum() / changes(own.request).sum()
            chance = 1 - (1 - min(missed, 1)) ** each if stream.is_scattered else missed
            chances[site] = in_patch[site] * min(
                max(chance, 0 if stream.is_scattered else 1 / self._waves), 1
            )
            lines[site] = max(each * min(missed, 1), 1)

    def _l2_lifetime(self, sent: Touches, streams: Sequence[_Stream]) -> float:
        """The blocks that run together share L2 evenly, but for what they have in common."""
        gaps = sent.gaps(self._sample.patches[sent.block])
        weights = sent.weight * self._sample.weights[sent.block]
        different = min(sum(each.span for each in streams) / weights[gaps == np.inf].sum(), 1)
        capacity = self._card.l2_sweep_bytes / SECTOR_BYTES
        return lifetime(gaps, weights * different / self._waves, self._duration, capacity)

    def _streams(self, touches: Touches, is_wanted: ndarray, is_write: bool) -> list[_Stream]:
        streams = []
        for home in np.unique(self._homes[is_wanted]):
            is_own = is_wanted & (self._homes == home)
            if len((own := touches.only(is_own[touches.site])).site):
                is_scattered = self._is_scattered[own.site].mean() > 0.5 and home > 0
                streams.append(_Stream(own, is_write, is_scattered))
        return streams

    def _home(self, stream: _Stream) -> int:
        return self._homes[stream.touches.site[0]]

    def _by_site_and_block(self, touches: Touches, amounts: ndarray) -> ndarray:
        shape = len(self._sites), len(self._sample.numbers)
        cells = touches.site * shape[1] + touches.block
        return np.bincount(cells, amounts, shape[0] * shape[1]).reshape(shape)

    def _chances(self, touches: Touches, owners: ndarray) -> ndarray:
        """For each site, the share of its runs in which any warp of an owner has such a touch."""

        def runs(table: Touches) -> ndarray:
            is_first = changes(table.time) | changes(owners[table.block])
            return np.bincount(table.site[is_first], table.weight[is_first], len(self._sites))

        return np.minimum(runs(touches) / runs(self._all), 1)


class _Asked:
    """What the whole grid would ask of DRAM for a stream, if only its patches shared anything."""

    def __init__(self, stream: _Stream, sample: Sample, kept_for: float) -> None:
        self.stream, self._sample = stream, sample
        touches = stream.touches
        self._unit = 1 if stream.is_write else _BURST_SECTORS
        patches = sample.patches[touches.block]
        weights = touches.weight * sample.weights[touches.block]
        gaps = touches.gaps(patches, self._unit)
        is_new, is_lost = gaps == np.inf, gaps > kept_for
        self.firsts, self.weights = touches.only(is_lost), weights[is_lost]
        self.sectors = self._unit * weights[is_lost].sum()
        self._passes = weights[is_lost].sum() / weights[is_new].sum()
        self._line_share = (
            weights[touches.gaps(patches, LINE_SECTORS) > kept_for].sum() / self.sectors
        )
        # What turns up in several patches is probably wanted by all, so it comes only once.
        _, which, counts = np.unique(
            touches.sector[is_new] // self._unit, return_inverse=True, return_counts=True
        )
        once = touches.weight[is_new] / counts[which]
        self._needed = self._unit * np.where(counts[which] > 1, once, weights[is_new]).sum()
        self.is_reused = self.sectors / self._passes > stream.span

    def moved(self, hits: float, waves: float) -> tuple[float, float]:
        """Sectors, and the lines that they come from. `hits` is the share of the reuse."""
        span, asked = self.stream.span, self.sectors / self._passes
        needed = min(self._needed, span)
        if not self.stream.is_scattered:  # the blocks of a wave want the same things together
            asked = min(asked, waves * span)
        again = max(asked - needed, 0) * (1 - hits)
        lines = min(needed * self._line_share, span / LINE_SECTORS + 1) + again * self._line_share
        return (needed + again) * self._passes, lines * self._passes

    def partial_share(self) -> float:
        """The share of the sectors that are not written whole."""
        touches, sample = self.stream.touches, self._sample
        _, which = np.unique(
            keyed(sample.patches[touches.block], touches.sector), return_inverse=True
        )
        missing = np.maximum(SECTOR_BYTES - np.bincount(which, touches.nbytes), 0)
        if self.stream.is_scattered or not missing.any():
            return float((missing > 0).mean())
        # Other blocks fill in the rest, unless the whole grid leaves holes too.
        written = np.dot(touches.nbytes * touches.weight, sample.weights[touches.block])
        holes = max(SECTOR_BYTES - written / self.stream.span, 0)
        return float((missing > 0).mean() * min(holes / missing.mean(), 1))


def _is_scattered(site: Requests) -> bool:
    steps = np.diff(site.addresses.max(axis=1))
    return len(steps) >= _FEWEST_TO_JUDGE and len(np.unique(steps)) > _SCATTERED_SHARE * len(steps)
