"""Runs the slice of a kernel on some blocks, and logs what each warp does.

As in executor.py, the threads that are furthest behind run next. Nothing waits: that order alone
brings a block to its barriers together, and every mbarrier counts as ready.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy import ndarray

from labkit.analysis.coalescing import SECTOR_BYTES
from labkit.hardware import WARP_LANES
from labkit.sim.memory.access import MemoryAccess
from labkit.sim.ptx.program import STORAGE, Instruction, as_tuple
from labkit.sim.run import Loaded
from labkit.sim.sampling.accesses import (
    Part,
    Rows,
    accesses_of,
    bulk_sectors,
    count_up,
    load,
    parts_of,
    store,
)
from labkit.sim.sampling.jumps import Jumper, Log
from labkit.sim.sampling.loops import Loop, find_loops
from labkit.sim.sampling.slices import (
    BRANCHES,
    UNSEEN,
    Slice,
    find_slice,
    moves_memory,
    stretch_starts,
)
from labkit.sim.threads import Threads

SiteKey = tuple[Instruction, str, str, int]  # with its space, its kind and its width
# What these cost to trace, counted in plain instructions.
_ACCESS_STEPS, _BULK_COPY_STEPS = 6, 20
_FEWEST_KEPT = 8  # runs of each access
_MAX_KEPT = 3_000_000  # addresses. Later requests are only counted


@dataclass(frozen=True)
class Stretch:
    """Instructions that are always run together. Only the last may branch."""

    ops: tuple[Instruction, ...]
    traced: tuple[int, ...]  # the positions of those that must run
    end: int


@dataclass(frozen=True)
class Outline:
    kernel: Loaded
    slice: Slice
    loops: dict[int, Loop]  # by their bottoms
    stretches: dict[int, Stretch]  # by their starts


@lru_cache(maxsize=64)
def outline_of(kernel: Loaded) -> Outline:
    code = [op for op, _ in kernel.code]
    sliced = find_slice(code)
    stretches = {}
    for start, end in pairwise(stretch_starts(code)):
        traced = [at for at in range(start, end) if code[at] in sliced.needed or _counts(code[at])]
        stretches[start] = Stretch(tuple(code[start:end]), tuple(traced), end)
    loops = {loop.bottom: loop for loop in find_loops(code, sliced.needed)}
    return Outline(kernel, sliced, loops, stretches)


def _counts(op: Instruction) -> bool:
    return moves_memory(op) and "param" not in op.words


@dataclass
class SiteLog:
    """One memory instruction's requests, in a piece for each time that it ran."""

    entries: list[int] = field(default_factory=list)  # of the log
    times: list[float] = field(default_factory=list)
    warps: list[ndarray] = field(default_factory=list)
    rows: list[ndarray] = field(default_factory=list)  # of the first pieces, or of all
    weights: list[ndarray] = field(default_factory=list)


class Tracer:
    def __init__(self, outline: Outline, threads: Threads) -> None:
        self.outline, self.threads = outline, threads
        self.log = Log()
        self.jumper = Jumper(threads, self.log)
        self.sites: dict[SiteKey, SiteLog] = defaultdict(SiteLog)
        self.addresses = 0  # how many of them `sites` holds
        self.strays: set[Instruction] = set()  # went out of bounds, perhaps only on a guess
        self._ready = {0: threads.alive.copy()}
        for name in ("shared", "local"):
            threads.memory.spaces[name].data[:] = 0

    @np.errstate(all="ignore")  # a GPU overflows and divides by zero in silence
    def run(self, most_steps: float = math.inf, most_addresses: float = math.inf) -> bool:
        """Says whether the kernel ended within those limits."""
        tops = {loop.top: loop for loop in self.outline.loops.values()}
        last = None
        while self._ready and self.log.steps < most_steps and self.addresses < most_addresses:
            start = min(self._ready)
            mask, stretch = self._ready.pop(start), self.outline.stretches[start]
            self.threads.select(mask)
            self.log.add(start, mask.reshape(-1, WARP_LANES).max(axis=1), len(stretch.traced))
            if start in tops and last is not tops[start]:
                self.jumper.enter(tops[start])
            for position in stretch.traced:
                self._execute(position, mask)
            last = self.outline.loops.get(stretch.end - 1)
            if last is not None and not self.jumper.turn(last):
                self._join(self._way_out(last), mask)
            else:
                self._leave(stretch, mask)
        return not self._ready

    def _leave(self, stretch: Stretch, mask: ndarray) -> None:
        op = stretch.ops[-1]
        if op.name not in BRANCHES:
            self._join(stretch.end, mask)
            return
        taking = self._guarded(op, mask)
        if taking is not mask:
            self._join(stretch.end, mask & ~taking)
        if op.name == "bra":
            self._join(op.targets[0], taking)
        elif op.name == "trap" and taking.any():
            self._run_or_doubt(stretch.end - 1, taking)

    def _way_out(self, loop: Loop) -> int | None:
        return min((to for op in loop.body for to in op.targets if to > loop.bottom), default=None)

    def _join(self, position: int | None, mask: ndarray) -> None:
        if position is not None and mask.any():
            waiting = self._ready.get(position)
            self._ready[position] = mask if waiting is None else waiting | mask

    def _guarded(self, op: Instruction, mask: ndarray) -> ndarray:
        if op.guard is None:
            return mask
        return self.threads.by_warp(self.threads.read(op.guard, "pred")).ravel()

    def _execute(self, position: int, mask: ndarray) -> None:
        op, threads = self.outline.kernel.code[position][0], self.threads
        if op.guard is None:
            self._run(position)
        elif (taking := self._guarded(op, mask)).any():
            threads.select(taking)
            self._run(position)
            threads.select(mask)

    def _run(self, position: int) -> None:
        (op, definition), threads = self.outline.kernel.code[position], self.threads
        if "bulk" in op.words:
            self._copy_in_bulk(op)
        elif moves_memory(op):
            self._access(position)
        elif op.name == "mbarrier":
            threads.write(op.operands[0], True)
        elif op.name in ("bar", "barrier"):
            self._vote(op)
        elif op.name not in UNSEEN:
            definition.run(threads, op)

    def _vote(self, op: Instruction) -> None:
        threads = self.threads
        blocks = threads.block[threads.active]
        ayes = np.bincount(blocks, threads.read(op.operands[-1], "pred"))[blocks].astype(np.uint32)
        results = {"popc": ayes, "or": ayes > 0, "and": ayes == np.bincount(blocks)[blocks]}
        threads.write(op.operands[0], results[op.choice(*results)])

    def _copy_in_bulk(self, op: Instruction) -> None:
        self.jumper.is_exact &= op not in self.outline.slice.needed
        if "global" in op.words:
            kind = "store" if "bulk_group" in op.words else "load"
            for rows in bulk_sectors(self.threads, op):
                self.log.effort += _BULK_COPY_STEPS
                self._note((op, "global", kind, SECTOR_BYTES), rows)
            self.log.clock += 1

    def _access(self, position: int) -> None:
        op, threads = self.outline.kernel.code[position][0], self.threads
        is_needed = op in self.outline.slice.needed
        self.log.effort += _ACCESS_STEPS * (1 + is_needed)
        moved: list[tuple[MemoryAccess, list[Part]]] = []
        for access in accesses_of(threads, op):
            parts, is_sound = parts_of(access)
            if not is_sound and self.jumper.is_exact:
                list(access.parts())  # which raises the fault
            elif not is_sound:
                self.strays.add(op)
            for part in parts if _counts(op) else ():
                self._note((op, part.space.name, access.op, access.width), part.rows())
                self.log.clock += part.space.name != "shared"
            moved.append((access, parts))
        if is_needed:
            self._move(position, moved)

    def _move(self, position: int, moved: list[tuple[MemoryAccess, list[Part]]]) -> None:
        op, threads = self.outline.kernel.code[position][0], self.threads
        access, parts = moved[0]
        if op.name in UNSEEN:
            self.jumper.is_exact = False
        elif op.name == "cp":
            data = np.zeros((threads.count, access.width), np.uint8)
            data[access.ids] = load(access, parts)
            store(moved[1][1], data[threads.ids])
        elif op.name == "st":
            values = [threads.read(each, op.type) for each in as_tuple(op.operands[1])]
            store(parts, np.stack(values, axis=1).view(np.uint8))
        elif access.op == "atomic":
            self._update(op, access, parts)
        else:
            values = list(load(access, parts).view(STORAGE[op.type]).T)
            for register, column in zip(as_tuple(op.operands[0]), values, strict=True):
                threads.write(register, column)
            self.jumper.is_exact &= not op.may_poll or op.space == "shared"

    def _update(self, op: Instruction, access: MemoryAccess, parts: list[Part]) -> None:
        """Counters count, for the blocks outside the sample too. Others find memory as it was."""
        threads, launch = self.threads, self.threads.launch
        found = load(access, parts).view(STORAGE[op.type])
        if op.name == "red" and "async" in op.words:
            return
        if op.choice("add", "inc") and op.type[0] in "su":
            amounts = threads.read(
                op.operands[1 + (op.name == "atom")] if "add" in op.words else 1, op.type
            )
            for part in parts:
                stand_for = round(launch.grid_blocks / launch.blocks) ** (
                    part.space.name == "global"
                )
                found[part.chosen, 0] += count_up(part, amounts[part.chosen], stand_for)
                self.jumper.is_exact &= stand_for == 1
        else:
            self.jumper.is_exact = False
        for register, column in zip(as_tuple(op.operands[0]), found.T, strict=False):
            threads.write(register, column)

    def _run_or_doubt(self, position: int, mask: ndarray) -> None:
        op, definition = self.outline.kernel.code[position]
        if self.jumper.is_exact:
            self.threads.select(mask)
            definition.run(self.threads, op)
        self.strays.add(op)

    def _note(self, key: SiteKey, requests: Rows) -> None:
        site, (warps, rows, weights) = self.sites[key], requests
        if not len(warps):
            return
        site.weights.append(np.broadcast_to(weights, len(warps)))
        site.entries.append(len(self.log.starts) - 1)
        site.times.append(self.log.clock)
        site.warps.append(warps)
        if self.addresses < _MAX_KEPT or len(site.entries) == len(site.rows) + 1 < _FEWEST_KEPT:
            site.rows.append(rows.astype(np.int32) if key[1] == "shared" else rows)
            self.addresses += rows.size // (4 if key[1] == "shared" else 1)
