"""Order that passes through memory: a fence, a write to a flag, and a read of that flag.

The writes to one flag form a *chain*, and a *flag clock* says how many writes of each chain a
thread has heard of. So its size depends on the number of flags, not of threads. Which accesses
those writes publish is worked out only when a race is suspected.

A flag is any hashable key. An mbarrier fits too: an arrival writes it, and a wait reads it.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy import ndarray

from labkit.hardware import WARP_LANES
from labkit.sim.ordering.warp_clocks import WarpClocks

# A thread, a time, and the thread's barrier time and warp clock then. Tables of fences and of
# writes start with these columns.
Moment = tuple[int, int, int, int]
_THREAD, _TIME, _BARRIER, _WARP = range(4)
_SEEN, _IS_GRID_WIDE = 4, 5  # of a fence
_CHAIN, _POSITION = 4, 5  # of a write


@dataclass
class _Chain:
    number: int
    length: int = 0
    clock: int = 0  # what a thread learns by reading the flag now


class Flags:
    def __init__(self, block_lanes: int, warp_clocks: WarpClocks) -> None:
        self._block_lanes, self._warp_clocks = block_lanes, warp_clocks
        self._clocks: list[dict[int, int]] = [{}]  # 0 has heard of nothing
        self._joined: dict[tuple[int, int], int] = {}
        self._chains: dict[object, _Chain] = {}
        self._writes: dict[int, list[tuple[int, ...]]] = defaultdict(list)  # by block
        self._fences: list[ndarray] = []
        self._fenced_blocks: set[int] = set()

    @property
    def are_in_use(self) -> bool:
        """Until the first fence, no flag has anything to publish."""
        return bool(self._fences)

    def note_fences(
        self,
        threads: ndarray,
        time: int,
        barriers: ndarray,
        warp_clocks: ndarray,
        seen: ndarray,
        is_grid_wide: bool,
    ) -> None:
        columns = np.broadcast_arrays(threads, time, barriers, warp_clocks, seen, is_grid_wide)
        self._fences.append(np.stack(columns, axis=1, dtype=np.int32))
        self._fenced_blocks.update(np.unique(threads // self._block_lanes).tolist())

    def read(self, flag: object, clock: int) -> int:
        """The reader's clock afterwards."""
        chain = self._chains.get(flag)
        return clock if chain is None else self._join(clock, chain.clock)

    def write(self, flag: object, clock: int, moment: Moment, is_update: bool) -> None:
        """An atomic update adds to what the flag tells. A store replaces it."""
        chain, block = self._chains.get(flag), moment[_THREAD] // self._block_lanes
        if chain and not is_update and self._clocks[clock].get(chain.number, 0) < chain.length:
            del self._chains[flag]
        if not clock and block not in self._fenced_blocks:
            return
        chain = self._chains.setdefault(flag, _Chain(number=len(self._clocks)))
        self._writes[block].append((*moment, chain.number, chain.length))
        chain.length += 1
        heard = self._clocks[self._join(clock, chain.clock)]
        self._clocks.append(heard | {chain.number: chain.length})
        chain.clock = len(self._clocks) - 1

    def pool(self, meetings: ndarray, clocks: ndarray) -> ndarray:
        """For each thread, the join of the clocks of all those at the same meeting."""
        _, meeting = np.unique(meetings, return_inverse=True)
        pooled = np.zeros(meeting.max() + 1, np.int32)
        for pair in np.unique(meeting << 32 | clocks).tolist():
            pooled[pair >> 32] = self._join(int(pooled[pair >> 32]), pair & 0xFFFFFFFF)
        return pooled[meeting]

    def published(self, threads: ndarray, clocks: ndarray, across_blocks: ndarray) -> ndarray:
        """For each of these threads, the time up to which one of these clocks covers its accesses.

        Call it only once the launch is over.
        """
        times = np.zeros(len(threads), np.int32)
        blocks, lanes = np.divmod(threads.astype(np.int64), self._block_lanes)
        questions = (blocks << 32 | clocks) << 1 | across_blocks
        order = np.argsort(questions)
        for rows in np.split(order, np.flatnonzero(np.diff(questions[order])) + 1):
            if len(rows) and clocks[first := rows[0]]:
                answer = self._published(blocks[first], clocks[first], across_blocks[first])
                times[rows] = answer[lanes[rows]]
        return times

    def _published(self, block: int, clock: int, across_blocks: bool) -> ndarray:
        """A write publishes each fence that its thread knew of, and what that fence knew of."""
        writes, heard = self._write_tables.get(block), self._clocks[clock]
        if writes is None:
            return np.zeros(self._block_lanes, np.int32)
        chains, chain = np.unique(writes[:, _CHAIN], return_inverse=True)
        lengths = np.array([heard.get(number, 0) for number in chains.tolist()])
        known_to_writers = self._known_at(writes[writes[:, _POSITION] < lengths[chain]])

        start, end = np.searchsorted(self._fence_blocks, [block, block + 1])
        fences = self._fence_table[start:end]
        is_known = fences[:, _TIME] < known_to_writers[fences[:, _THREAD] % self._block_lanes]
        counted = fences[is_known & (fences[:, _IS_GRID_WIDE] >= across_blocks)]
        times = self._known_at(counted)
        if across_blocks and not fences[:, _IS_GRID_WIDE].all():
            # A wide fence passes on what narrow ones had published to its thread.
            seen = reduce(self._join, np.unique(counted[:, _SEEN]).tolist(), 0)
            times = np.maximum(times, self._published(block, seen, across_blocks=False))
        return times

    def _known_at(self, moments: ndarray) -> ndarray:
        """For each thread of a block, the latest time that any of these moments in it knew of."""
        times = np.full(self._block_lanes, moments[:, _BARRIER].max(initial=0), np.int32)
        lanes = moments[:, _THREAD] % self._block_lanes
        np.maximum.at(times, lanes, moments[:, _TIME])
        synced = moments[:, _WARP] != 0
        warp_times = self._warp_clocks.table[moments[synced, _WARP]]
        np.maximum.at(times.reshape(-1, WARP_LANES), lanes[synced] // WARP_LANES, warp_times)
        return times

    @cached_property
    def _write_tables(self) -> dict[int, ndarray]:
        return {block: np.array(rows, np.int32) for block, rows in self._writes.items()}

    @cached_property
    def _fence_table(self) -> ndarray:
        table = np.concatenate(self._fences)
        return table[np.argsort(table[:, _THREAD])]

    @cached_property
    def _fence_blocks(self) -> ndarray:
        return self._fence_table[:, _THREAD].astype(np.int64) // self._block_lanes

    def _join(self, one: int, other: int) -> int:
        """The clock that has heard of all that either has."""
        if one == other or not (one and other):
            return one or other
        older, newer = sorted((one, other))
        if (older, newer) not in self._joined:
            heard = self._clocks[newer]
            news = {n: at for n, at in self._clocks[older].items() if at > heard.get(n, 0)}
            if news:
                self._clocks.append(heard | news)
            self._joined[older, newer] = len(self._clocks) - 1 if news else newer
        return self._joined[older, newer]
