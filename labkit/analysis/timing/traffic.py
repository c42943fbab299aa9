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
from labkit.analysis.timing.streams import Asked, Stream, is_scattered
from labkit.analysis.timing.touches import (
    LINE_BYTES,
    LINE_SECTORS,
    Touches,
    changes,
    lifetime,
)
from labkit.analysis.timing.work import Requests, Work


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
        self._is_scattered = np.array([is_scattered(site) for site in sites])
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
        room = self._occupancy.l1_bytes / SECTOR_BYTES / 2  # the rest holds what passes through
        for stream in self._streams(sent, is_cached, is_write=False):
            asked = np.dot(stream.touches.weight, self._sample.weights[stream.touches.block])
            needed = stream.span * min(self._card.multiprocessors, self._work.blocks)
            hits = min(room / stream.span, 1) if stream.is_scattered else stream.span < room
            kept[np.unique(stream.touches.site)] = max(1 - needed / asked, 0) * hits
        return kept

    def _past_l2(self, sent: Touches) -> ndarray:
        """For each site: DRAM's seconds and bytes, the chance of a wait, and the lines awaited."""
        card, count = self._card, len(self._sites)
        streams = self._streams(sent, self._reads, False) + self._streams(sent, self._writes, True)
        kept_for = self._l2_lifetime(sent, streams)
        asked = [Asked(each, self._sample, kept_for, self._waves) for each in streams]
        asked = [each for each in asked if each.sectors]
        reused = {each.stream.home: each.stream.reach() for each in asked if each.is_reused}
        live_bytes = SECTOR_BYTES * sum(reused.values())
        passing_bytes = SECTOR_BYTES * sum(
            min(each.sectors, each.stream.span) for each in asked if not each.is_reused
        )
        read_homes = {each.stream.home for each in asked if not each.stream.is_write}

        seconds, nbytes = np.zeros((2, 2, count))  # of reads, and of writes
        chances, awaited = np.zeros(count), np.ones(count)
        for each in asked:
            stream = each.stream
            # What every wave reads again must also outlast all that a wave passes through L2.
            is_read_again = reused.get(stream.home, 0) > stream.span / 2
            needed_bytes = live_bytes + is_read_again * passing_bytes / self._waves
            fits = needed_bytes <= card.l2_scatter_bytes
            if stream.is_scattered:
                spread_bytes = max(live_bytes, SECTOR_BYTES * stream.span)
                sectors, lines = each.scattered(min(card.l2_scatter_bytes / spread_bytes, 1))
            else:
                sectors, lines = each.regular(0 if fits else self._by_waves(each))
            is_near = not stream.is_scattered and 2 * lines * LINE_SECTORS >= stream.span
            visits = lines * (card.dram_next_line if is_near else card.dram_far_line)
            shares = np.bincount(each.firsts.site, each.weights, count) / each.weights.sum()
            # A sector that is only partly written has to be read first.
            filled = 0 if stream.home in read_homes else each.partial_share()
            for way, part in ((1, 1), (0, filled)) if stream.is_write else ((0, 1),):
                rate = card.dram_write_sector if way else card.dram_read_sector
                seconds[way] += shares * part * max(sectors * rate, visits)
                nbytes[way] += shares * part * sectors * SECTOR_BYTES
            if not stream.is_write:
                self._note_waits(each, sectors / each.sectors, fits, chances, awaited)

        # Turning round between reads and writes costs DRAM a little more than either alone.
        turning = max(card.dram_copy_sector - card.dram_read_sector - card.dram_write_sector, 0)
        extra = nbytes.sum(axis=1).min() / SECTOR_BYTES * turning
        totals = seconds.sum(axis=0) * (1 + extra / (seconds.sum() or 1))
        return np.array([totals, nbytes.sum(axis=0), chances, awaited])

    def _by_waves(self, asked: Asked) -> float:
        """The sectors if each wave had to fetch its own, once for all its blocks."""
        stream, touches = asked.stream, asked.stream.touches
        if not asked.is_reused or stream.home == 0:
            return 0
        is_first = touches.gaps(touches.block, asked.unit) == np.inf
        sharing = np.array([self._work.sharing().get(site.ptx_line, 1) for site in self._sites])
        weights = touches.weight * self._sample.weights[touches.block] * sharing[touches.site]
        return min(asked.unit * weights[is_first].sum(), self._waves * stream.span)

    def _note_waits(
        self, asked: Asked, missed: float, fits: bool, chances: ndarray, lines: ndarray
    ) -> None:
        """Blocks that run together all wait for whichever of them asks first."""
        stream, missed = asked.stream, min(missed, 1)
        in_patch = self._chances(asked.firsts, self._sample.patches)
        in_wave = max(missed, 1 / self._waves) if fits else 1
        sites, size = stream.touches.site, len(self._sites)
        line_counts = np.bincount(sites, stream.touches.starts_line(), size)
        requests = np.bincount(sites, changes(stream.touches.request), size)
        for site in np.unique(asked.firsts.site):
            each = line_counts[site] / requests[site]
            chance = 1 - (1 - missed) ** each if stream.is_scattered else in_wave
            chances[site] = in_patch[site] * chance
            lines[site] = max(each * (missed if fits or stream.is_scattered else 1), 1)

    def _l2_lifetime(self, sent: Touches, streams: Sequence[Stream]) -> float:
        """The blocks that run together share L2's lines, but for what they have in common."""
        gaps = sent.gaps(self._sample.patches[sent.block], LINE_SECTORS)
        weights = sent.weight * self._sample.weights[sent.block]
        lines = sum({each.home: each.span for each in streams}.values()) / LINE_SECTORS
        different = min(lines * self._waves / weights[gaps == np.inf].sum(), 1)
        capacity = self._card.l2_sweep_bytes / LINE_BYTES
        return lifetime(gaps, weights * different / self._waves, self._duration, capacity)

    def _streams(self, touches: Touches, is_wanted: ndarray, is_write: bool) -> list[Stream]:
        streams = []
        for home in np.unique(self._homes[is_wanted]):
            is_there = self._homes == home
            if len((own := touches.only((is_wanted & is_there)[touches.site])).site):
                scatters = self._is_scattered[own.site].mean() > 0.5 and home > 0
                mixed = touches.only((is_there & (is_wanted | ~self._reads))[touches.site])
                streams.append(Stream(home, own, is_write, is_wanted[mixed.site], mixed, scatters))
        return streams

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
