"""Finds races in a trace. Here threads run in lockstep, so a race seldom spoils the result.

Two accesses race if they come from different threads, touch the same byte, at least one writes,
and nothing orders them. A barrier orders a block, and __syncwarp() the lanes in its mask.
Atomics do not race with others in their scope, and nor do stores of the same value.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from labkit.layout.atoms import WARP_LANES
from labkit.sim.launch import Launch
from labkit.sim.memory import Memory
from labkit.sim.problems import Problem
from labkit.sim.spaces import Space
from labkit.sim.trace import Recorder, verb


class _Touches(NamedTuple):
    """Columns with a row for each time that a thread touched a cell, sorted by cell, then time."""

    cell: ndarray
    time: ndarray  # the event's number
    thread: ndarray
    warp_clock: ndarray
    value: ndarray


def find_races(recorder: Recorder, launch: Launch, memory: Memory) -> list[Problem]:
    """One example for each pair of lines that race."""
    if not recorder.events:
        return []
    # Shared memory belongs to one block, so each stretch between barriers stands alone.
    stretches = defaultdict(list)
    for time, event in enumerate(recorder.events):
        stretches[event.space, event.phase if event.space == "shared" else 0].append(time)

    finder = _Finder(recorder, launch)
    races: dict[tuple[str, frozenset[int]], Problem] = {}
    for (space, _), times in stretches.items():
        for race in finder.races_among(times, memory.spaces[space]):
            lines = frozenset(place.line for place in (race.place, race.other) if place)
            races.setdefault((space, lines), race)
    return list(races.values())


class _Finder:
    def __init__(self, recorder: Recorder, launch: Launch) -> None:
        events = recorder.events
        self._events, self._launch = events, launch
        self._warp_clocks = recorder.warp_clocks.table()
        self._phase = np.array([event.phase for event in events])
        self._line = np.array([event.instruction.place.line for event in events])
        self._stores = np.array([event.op == "store" for event in events])
        self._atomic = np.array([e.op == "atomic" or e.instruction.is_strong for e in events])
        self._block_scoped = np.array(["cta" in event.instruction.words for event in events])
        # A compare-and-swap loop starts with a plain read, and survives a stale one.
        updates = [e.op == "atomic" and "cas" not in e.instruction.words for e in events]
        self._updates = np.array(updates) | (self._stores & self._atomic)
        # Fences with atomics make locks and flags, which are taken on trust. Alone they do nothing.
        self._fences = np.array([event.fences for event in events]) * self._atomic.any()
        self._grid_fences = np.array([event.grid_fences for event in events]) * self._atomic.any()

    def races_among(self, times: list[int], space: Space) -> Iterator[Problem]:
        writes = [time for time in times if self._stores[time] or self._updates[time]]
        if not writes:
            return
        cell_bytes = min(8, *(self._events[time].width for time in writes))
        cells_of = partial(self._cells, space, cell_bytes)
        written_cells = np.concatenate([cells_of(time).ravel() for time in writes])
        written = np.zeros(written_cells.max() + 2, bool)  # the last stands for all beyond
        written[written_cells] = True

        others = set(times).difference(writes)
        reads = [time for time in others if written.take(cells_of(time), mode="clip").any()]
        if not reads and np.count_nonzero(written) == len(written_cells):
            return  # the usual case: each cell is written once, and not read
        pieces = [
            self._touches(time, cells_of(time), written, cell_bytes)
            for time in sorted(writes + reads)
        ]
        columns = [np.concatenate(column) for column in zip(*pieces, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        touches = _Touches(*(column[order] for column in columns))

        for writers in (self._stores & ~self._atomic, self._updates):
            for earlier, later in _pairs(touches.cell, writers[touches.time]):
                racing = self._unordered(touches, earlier, later)
                earlier, later = earlier[racing], later[racing]
                lines = self._line[touches.time[earlier]] << 32 | self._line[touches.time[later]]
                for first in np.unique(lines, return_index=True)[1]:
                    yield self._describe(touches, earlier[first], later[first], space, cell_bytes)

    def _cells(self, space: Space, cell_bytes: int, time: int) -> ndarray:
        """(threads, cells of each) for one event. No write is narrower than a cell."""
        event = self._events[time]
        offsets = event.offsets
        if space.name == "shared":  # each block of the batch has its own
            blocks = (event.threads - event.batch_start) // self._launch.block_lanes
            offsets = offsets + blocks * space.size_bytes
        steps = np.arange(max(1, event.width // cell_bytes), dtype=np.int32)
        return (offsets // cell_bytes)[:, None] + steps

    def _touches(self, time: int, cells: ndarray, written: ndarray, cell_bytes: int) -> _Touches:
        """One event's touches of written cells."""
        event = self._events[time]
        lanes, parts = np.nonzero(written.take(cells, mode="clip"))
        zeros, value_type = np.zeros(len(lanes), np.int32), f"u{cell_bytes}"
        clocks = zeros if event.warp_clocks is None else event.warp_clocks[lanes]
        values = (
            zeros.astype(value_type)
            if event.data is None
            else event.data.view(value_type)[lanes, parts]
        )
        return _Touches(cells[lanes, parts], zeros + time, event.threads[lanes], clocks, values)

    def _unordered(self, touches: _Touches, earlier: ndarray, later: ndarray) -> ndarray:
        one, other = touches.thread[earlier], touches.thread[later]
        then, now = touches.time[earlier], touches.time[later]
        same_block = one // self._launch.block_lanes == other // self._launch.block_lanes
        same_warp = one // WARP_LANES == other // WARP_LANES
        same_value = touches.value[earlier] == touches.value[later]
        synced_at = self._warp_clocks[touches.warp_clock[later], one % WARP_LANES]
        in_scope = same_block | ~(self._block_scoped[then] | self._block_scoped[now])
        return ~(
            (one == other)
            | (same_block & (self._phase[then] != self._phase[now]))
            | (same_warp & (synced_at > then))
            | (same_block & (self._fences[then] != self._fences[now]))
            | (self._grid_fences[then] != self._grid_fences[now])
            | (self._atomic[then] & self._atomic[now] & in_scope)
            | (self._stores[then] & self._stores[now] & same_value)
        )

    def _describe(
        self, touches: _Touches, earlier: int, later: int, space: Space, cell_bytes: int
    ) -> Problem:
        first, second = (self._events[touches.time[row]] for row in (earlier, later))
        one, other = (int(touches.thread[row]) for row in (earlier, later))
        where = space.describe_offset(int(touches.cell[later]) * cell_bytes % space.size_bytes)
        if first.op == second.op == "atomic":
            advice = "An atomic that ends in _block is atomic only within one. Use the plain form."
        elif one // self._launch.block_lanes != other // self._launch.block_lanes:
            advice = "Blocks run in any order: use an atomic, or give each its own element."
        elif first.instruction is second.instruction:
            advice = "Use an atomic, or give each thread its own element."
        else:
            advice = "Nothing orders the two: put a __syncthreads() between them, or use an atomic."
        detail = (
            f"{self._launch.describe(other)} {verb(second.op)} {where}, which "
            f"{self._launch.describe(one)} {verb(first.op)} at {first.instruction.place}. {advice}"
        )
        return Problem("race", second.instruction.place, detail, first.instruction.place)


def _pairs(cells: ndarray, writes: ndarray) -> Iterator[tuple[ndarray, ndarray]]:
    """Rows (earlier, later): each touch with its cell's previous write, next write and first write.

    If those are all ordered, so are the rest, one after another.
    """
    writers = np.flatnonzero(writes)
    is_repeat = cells[1:] == cells[:-1]
    rows = np.flatnonzero(np.append(is_repeat, False) | np.append(False, is_repeat))
    if not (len(writers) and len(rows)):
        return
    previous = np.searchsorted(writers, rows) - 1
    following = np.searchsorted(writers, rows, side="right")
    first = np.searchsorted(cells[writers], cells[rows])
    for numbers in (previous, following, first):
        partners = writers.take(numbers, mode="clip")
        same_cell = cells[partners] == cells[rows]
        yield np.minimum(rows, partners)[same_cell], np.maximum(rows, partners)[same_cell]
