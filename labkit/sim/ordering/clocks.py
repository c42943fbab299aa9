"""Happens-before order, kept as a clock for each thread.

Time counts the steps of the simulator. A thread's clock says, for every other thread, up to what
time that one's accesses are known to be over. Written out, that is a number for each pair of
threads, so a clock is kept in three short parts, one for each way in which threads meet:

- the time of its block's last barrier, which covers the whole block;
- its clock for the lanes of its own warp (warp_clocks.py);
- how far it has followed each flag (flags.py).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from labkit.hardware import WARP_LANES
from labkit.sim.ordering.flags import Flags
from labkit.sim.ordering.warp_clocks import WarpClocks


class Clocks(NamedTuple):
    """Columns, with a row for each of some threads."""

    barrier: ndarray  # a time
    warp: ndarray  # a number in `WarpClocks`
    seen: ndarray  # a number in `Flags`: what the flags that the thread has read have told it
    acquired: ndarray  # the part of that which a fence of its own has followed


@dataclass(frozen=True, slots=True)
class Stamp:
    """When an instruction ran, and its threads' clocks. A part that is all zeros is None."""

    time: int
    barriers: ndarray  # by block of the batch
    others: tuple[ndarray | None, ...]  # the other parts of `Clocks`, by thread

    def clocks(self, rows: ndarray, blocks: ndarray) -> Clocks:
        """Of some of its threads, which are in these blocks of the batch."""
        zeros = np.zeros(len(rows), np.int32)
        others = (zeros if part is None else part[rows] for part in self.others)
        return Clocks(self.barriers[blocks], *others)


class Order:
    """The clocks of a launch. Methods take `ids`, which number the threads of the present batch."""

    def __init__(self, block_lanes: int) -> None:
        self.warp_clocks = WarpClocks()
        self.flags = Flags(block_lanes, self.warp_clocks)
        # How often all running blocks have met at once. Shared memory has no race across that.
        self.phase = 0
        self._block_lanes = block_lanes
        self._time = 0

    def start_batch(self, first: int, count: int) -> None:
        self.phase += 1
        self._first, self._count = first, count
        self._barriers = np.zeros(count // self._block_lanes, np.int32)
        self._warp: ndarray | None = None
        self._seen: ndarray | None = None
        self._acquired: ndarray | None = None

    def stamp(self, ids: ndarray) -> Stamp:
        parts = (self._warp, self._seen, self._acquired)
        others = tuple(None if part is None else part[ids] for part in parts)
        return Stamp(self._tick(), self._barriers, others)

    def barrier(self, ids: ndarray, is_everyone: bool) -> None:
        """The blocks of these threads have each passed a barrier."""
        blocks = ids // self._block_lanes
        self.phase += is_everyone
        self._barriers = self._barriers.copy()  # earlier stamps share the old one
        self._barriers[blocks] = self._tick()
        self._pool_flags(ids, blocks)

    def sync_warps(self, ids: ndarray, masks: ndarray) -> None:
        if self._warp is None:
            self._warp = np.zeros(self._count, np.int32)
        warps = ids // WARP_LANES
        self._warp[ids] = self.warp_clocks.meet(warps, masks, self._warp[ids], self._tick())
        self._pool_flags(ids, warps << 32 | masks)

    def fence(self, ids: ndarray, is_grid_wide: bool) -> None:
        """What these threads know of may now be published, by a later write to a flag."""
        time, clocks = self._now(ids)
        self.flags.note_fences(
            ids + self._first, time, clocks.barrier, clocks.warp, clocks.seen, is_grid_wide
        )

    def acquire(self, ids: ndarray) -> None:
        """These threads drop whatever their cache held from before the flags that they read."""
        if self._seen is not None and self._acquired is not None:
            self._acquired[ids] = self._seen[ids]

    def use_flags(
        self, ids: ndarray, flags: Sequence[object], reads: bool, writes: ndarray, is_update: bool
    ) -> None:
        """One after another, each thread reads its flag, or writes it, or updates it atomically."""
        if self._seen is None or self._acquired is None:
            self._seen, self._acquired = np.zeros((2, self._count), np.int32)
        time, clocks = self._now(ids)
        columns = (ids + self._first, writes, clocks.barrier, clocks.warp, clocks.seen)
        learnt = []
        for flag, *row in zip(flags, *(column.tolist() for column in columns), strict=True):
            thread, is_written, barrier, warp, seen = row
            if reads:
                seen = self.flags.read(flag, seen)
            if is_written:
                self.flags.write(flag, seen, (thread, time, barrier, warp), is_update)
            learnt.append(seen)
        self._seen[ids] = learnt

    def _now(self, ids: ndarray) -> tuple[int, Clocks]:
        stamp = self.stamp(ids)
        return stamp.time, stamp.clocks(np.arange(len(ids)), ids // self._block_lanes)

    def _pool_flags(self, ids: ndarray, meetings: ndarray) -> None:
        """Threads that meet tell each other what they have read from flags."""
        for part in (self._seen, self._acquired):
            if part is not None and part[ids].any():
                part[ids] = self.flags.pool(meetings, part[ids])

    def _tick(self) -> int:
        self._time += 1
        return self._time
