"""Jumps over most turns of a long loop.

A *counter* is a register that each turn raises by the same amount. A *window* of a few turns shows
those amounts, and so when a comparison of counters will next change its answer. Each warp jumps to
shortly before that turn. The windows on both sides of a jump then stand for half of it each, which
is exact even if the turns grow steadily longer.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray

from labkit.hardware import WARP_LANES
from labkit.sim.ptx.program import Instruction, Register, registers_in
from labkit.sim.sampling.slices import LOADS
from labkit.sim.threads import Threads

NEVER = 2**62
_LINEAR = ("add", "sub", "mov", "cvt", "cvta", "mul", "mad", "shl", "neg", "not", "setp")
_LOGICAL = ("and", "or", "xor", "not", "mov")


@dataclass(frozen=True, eq=False)
class Loop:
    """From its first position to the branch that goes back there. See ptx/flow.py."""

    top: int
    bottom: int
    body: Sequence[Instruction]
    own: Sequence[Instruction]  # without the loops inside it
    needed: Collection[Instruction]
    exits: Sequence[Instruction]

    @cached_property
    def irregular(self) -> frozenset[Register]:
        """The registers that change from turn to turn in some other way than counters do."""
        ops = [op for op in self.body if op in self.needed and op.results]
        varying = self._varying(ops)
        found: set[Register] = set()
        for _ in ops:
            before = len(found)
            for op in ops:
                changes = op.may_poll or not varying.isdisjoint(op.sources)
                if changes and (not _is_linear(op) or not found.isdisjoint(op.sources)):
                    found.update(op.results)
            if len(found) == before:
                break
        return frozenset(found)

    @cached_property
    def counters(self) -> tuple[Register, ...]:
        return tuple(
            each for each in self._handed_on if each not in self.irregular and each.dtype != bool
        )

    @cached_property
    def comparisons(self) -> tuple[Instruction, ...]:
        """Those of counters, and those of whatever else may end it. Only steady ones will count."""
        return tuple(
            op
            for op in self.own
            if op.name == "setp" and op in self.needed and _is_linear(op)
            if self.irregular.isdisjoint(op.results) or not self.deciding.isdisjoint(op.results)
        )

    @cached_property
    def deciding(self) -> frozenset[Register]:
        """The registers that its end depends on."""
        found = {register for op in self.exits for register in registers_in(op.guard)}
        for op in [*reversed(self.body)] * 2:
            found.update(() if found.isdisjoint(op.results) else op.sources)
        return frozenset(found)

    @cached_property
    def may_end_early(self) -> bool:
        """Whether something that no counter foretells can end it."""
        return any(not self.irregular.isdisjoint(registers_in(op.guard)) for op in self.exits)

    @cached_property
    def feeds_memory(self) -> bool:
        """Whether it stores something that a branch or an address may need."""
        return any(op in self.needed and op.name in ("st", "cp") for op in self.body)

    @cached_property
    def carried(self) -> frozenset[Register]:
        """The irregular registers that a turn leaves to the next. A jump leaves them behind."""
        return self.irregular.intersection(self._handed_on)

    @cached_property
    def _handed_on(self) -> list[Register]:
        """The registers that a turn reads before it sets them."""
        read_early: dict[Register, None] = {}
        set_so_far: set[Register] = set()
        for op in (each for each in self.body if each in self.needed):
            read_early |= dict.fromkeys(each for each in op.sources if each not in set_so_far)
            set_so_far.update(op.results)
        return [each for each in read_early if each in set_so_far]

    @cached_property
    def is_wait(self) -> bool:
        """Whether it only polls memory, for what another thread will write."""
        changes = ("st", "red", "bar", "barrier")
        polls = any(op.may_poll and op in self.needed for op in self.own)
        return polls and self.may_end_early and not any(op.name in changes for op in self.body)

    def _varying(self, ops: Sequence[Instruction]) -> set[Register]:
        times_set = Counter(register for op in ops for register in op.results)
        varying, set_twice = set(times_set), {each for each in times_set if times_set[each] > 1}
        for op in ops:  # in order, so one pass finds what is worked out afresh from constants
            is_fixed = varying.isdisjoint(op.sources) and not op.may_poll
            if is_fixed and not (op.name in LOADS and self.feeds_memory):
                varying -= set(op.results) - set_twice
        return varying


def _is_linear(op: Instruction) -> bool:
    if op.types == ("pred",):
        return op.name in _LOGICAL
    is_whole = all(type[0] in "sub" and not type.startswith("bf") for type in op.types)
    return op.name in _LINEAR and is_whole and "hi" not in op.words[:1]


def find_loops(code: Sequence[Instruction], needed: Collection[Instruction]) -> list[Loop]:
    """Inner loops come before those round them."""
    loops: list[Loop] = []
    nested: set[Instruction] = set()
    for bottom, op in enumerate(code):
        if op.name == "bra" and (top := op.targets[0]) <= bottom:
            body = code[top : bottom + 1]
            exits = [
                each if each.guard is not None else code[at - 1]
                for at, each in enumerate(body, top)
                if each.name in ("exit", "trap") or any(to > bottom for to in each.targets)
            ]
            own = [each for each in body if each not in nested]
            loops.append(Loop(top, bottom, body, own, needed, exits))
            nested.update(body)
    return loops


class Snapshot:
    """The counters of a loop, and the two sides of its comparisons, at the end of a turn."""

    def __init__(self, loop: Loop, threads: Threads) -> None:
        self.counters = [_read(threads, each) for each in loop.counters]
        self.gaps = [
            threads.read(op.operands[1], op.type).astype(np.int64)
            - threads.read(op.operands[2], op.type).astype(np.int64)
            for op in loop.comparisons
        ]
        self.ids = threads.ids


class Trend:
    """How a loop went on in a window of `turns`, for the threads that are still in it."""

    def __init__(self, first: Snapshot, before_last: Snapshot, last: Snapshot, turns: int) -> None:
        self._snapshots, self._turns, self._last = (first, before_last, last), turns, last
        self._rows = [np.searchsorted(each.ids, last.ids) for each in self._snapshots]

    def turns_unchanged(self, threads: Threads) -> ndarray:
        """For each warp, the turns until a comparison changes its answer. 0 if it has left."""
        turns = np.full(len(self._last.ids), NEVER)
        for first, before_last, gap in zip(*(each.gaps for each in self._snapshots), strict=True):
            step = self._steady_step(first, before_last, gap)
            closes = (np.sign(step) == -np.sign(gap)) & (step != 0)
            turns[closes] = np.minimum(turns[closes], -gap[closes] // step[closes])
            turns[(gap == 0) & (step != 0)] = 0
        by_lane = np.full(threads.count, NEVER)
        by_lane[threads.ids] = turns
        is_in = threads.mask.reshape(-1, WARP_LANES).any(axis=1)
        return by_lane.reshape(-1, WARP_LANES).min(axis=1) * is_in

    def is_steady(self) -> bool:
        """Whether every counter has kept its pace."""
        histories = zip(*(each.counters for each in self._snapshots), strict=True)
        return all(
            (self._steady_step(first, before_last, last) == last - before_last[self._rows[1]]).all()
            for first, before_last, last in histories
        )

    def jump(self, loop: Loop, threads: Threads, turns: ndarray) -> None:
        """Move each warp's counters on by its `turns`, which must be whole windows."""
        windows = turns[threads.ids // WARP_LANES] // self._turns
        columns = loop.counters, self._rises(), self._steps(), self._last.counters
        for register, rise, step, last in zip(*columns, strict=True):
            is_moved = (step != 0) | (register in loop.deciding)
            threads.update(register, last + rise * is_moved * windows.astype(last.dtype))

    def has_wrapped(self, loop: Loop) -> bool:
        """Whether an unsteady counter that ends the loop has fallen, as a column does at a new row.

        If none has, moving them all on by what they rose keeps them consistent with each other.
        """
        return any(
            register in loop.deciding and ((rise.view(f"i{rise.itemsize}") < 0) & (step == 0)).any()
            for register, rise, step in zip(
                loop.counters, self._rises(), self._steps(), strict=True
            )
        )

    def _rises(self) -> list[ndarray]:
        pairs = zip(self._snapshots[0].counters, self._last.counters, strict=True)
        return [last - first[self._rows[0]] for first, last in pairs]

    def _steps(self) -> list[ndarray]:
        histories = zip(*(each.counters for each in self._snapshots), strict=True)
        return [self._steady_step(*history) for history in histories]

    def _steady_step(self, first: ndarray, before_last: ndarray, last: ndarray) -> ndarray:
        step = last - before_last[self._rows[1]]
        return step * (last - first[self._rows[0]] == step * np.array(self._turns, step.dtype))


def _read(threads: Threads, register: Register) -> ndarray:
    return threads.read(register, f"u{8 * register.dtype.itemsize}").copy()
