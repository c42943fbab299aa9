"""wgmmas under way: their groups, and the registers that they have not finished with.

The simulator computes a product at once. What it holds back is the right to use the result.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy import ndarray

from labkit.hardware import WARP_LANES
from labkit.sim.lanes import distinct, grouped
from labkit.sim.ordering.knowledge import NOTHING, Knowledge
from labkit.sim.ptx.program import Instruction, Register, as_tuple

if TYPE_CHECKING:
    from labkit.sim.asynchronous.machinery import Machinery

WARPGROUP_WARPS = 4
WARPGROUP_LANES = WARPGROUP_WARPS * WARP_LANES


@dataclass
class Warpgroup:
    agent: int  # its jobs are its wgmmas, numbered from 1
    ops: list[Instruction] = field(default_factory=list)
    stages: list[int | None] = field(default_factory=list)
    # What its warps knew between them as each started. Whoever sees it end knows that too.
    known: list[Knowledge] = field(default_factory=lambda: [NOTHING])


class Products:
    def __init__(self, machinery: "Machinery") -> None:
        self._machinery = machinery
        self.are_under_way = False
        self._warpgroups: dict[int, Warpgroup] = {}  # by its first warp
        warps = machinery.threads.count // WARP_LANES
        self._started, self._finished = np.zeros((2, warps), np.int64)
        self._commits: dict[int, list[int]] = {}  # a warp -> `_started` at each of its commits
        self.has_fenced = np.zeros(warps, bool)
        # For each warp, the last wgmma that sets a register, and the last that takes A from it.
        self._setters: dict[Register, ndarray] = {}
        self._readers: dict[Register, ndarray] = {}

    def warpgroup(self, first_warp: int) -> Warpgroup:
        if first_warp not in self._warpgroups:
            self._warpgroups[first_warp] = Warpgroup(next(self._machinery.agents))
        return self._warpgroups[first_warp]

    def start(self, op: Instruction, warps: ndarray) -> None:
        """Call it after each warpgroup's record has been extended."""
        self.are_under_way = True
        self._started[warps] += 1
        numbers = self._started[warps]
        a_registers = op.operands[1] if isinstance(op.operands[1], tuple) else ()
        for users, registers in ((self._setters, op.results), (self._readers, a_registers)):
            for register in registers:
                users.setdefault(register, np.zeros_like(self._started))[warps] = numbers

    def has_started(self, warp: int) -> bool:
        return bool(self._started[warp])

    def commit(self, ids: ndarray) -> None:
        for warp in distinct(ids // WARP_LANES):
            self._commits.setdefault(warp, []).append(int(self._started[warp]))

    def wait(self, op: Instruction, ids: ndarray, may_remain: int) -> None:
        """The warps of a warpgroup multiply in step, so one warp's wait speaks for all four."""
        warps = ids // WARP_LANES
        before = self._finished.copy()
        for warp in distinct(warps):
            if len(commits := self._commits.get(warp, ())) > may_remain:
                self._finished[warp] = max(self._finished[warp], commits[-1 - may_remain])
        self.are_under_way = bool((self._finished < self._started).any())

        ids = ids[self._finished[warps] > before[warps]]
        warps = ids // WARP_LANES
        for key, rows in grouped(self._first_warps(warps) << 32 | self._finished[warps]):
            first_warp, finished = divmod(key, 2**32)
            group = self._warpgroups[first_warp]
            news = group.known[finished] | Knowledge(done={group.agent: finished})
            self._machinery.order.learn(ids[rows], news)
            for stage in dict.fromkeys(group.stages[before[warps[rows[0]]] : finished]):
                self._machinery.note("done", op, ids[rows], stage)

    def why_not_over(self, warp: int, number: int) -> str:
        """Advice, for a wgmma that should have been waited for by now."""
        if self._commits.get(warp, [0])[-1] < number:
            return "A wait covers only committed groups: put wgmma.commit_group before it."
        return "Put a wgmma.wait_group in between, with a count low enough to cover its group."

    def check_registers(self, op: Instruction) -> None:
        """Call it before any instruction runs."""
        setters, readers = self._setters, self._readers
        if setters.keys().isdisjoint(op.sources + op.results) and not readers:
            return
        warps = np.array(distinct(self._machinery.threads.ids // WARP_LANES))
        if op.name == "mov":  # the compiler copies sums about freely, and the assembler undoes it
            self._follow_move(op, warps)
            return
        for register in op.sources:
            if register in setters:
                self._check(op, warps, setters[register], "uses a sum that", "setting")
        for register in op.results if op.name != "wgmma" else ():
            if register in readers:
                self._check(op, warps, readers[register], "changes a part of A that", "reading")
            if register in setters:
                setters[register][warps] = 0

    def _follow_move(self, op: Instruction, warps: ndarray) -> None:
        sources = [
            self._setters[each] for each in as_tuple(op.operands[1]) if each in self._setters
        ]
        for register in op.results:
            if sources:
                numbers = self._setters.setdefault(register, np.zeros_like(self._started))
                numbers[warps] = np.max(sources, axis=0)[warps]
            elif register in self._setters:
                self._setters[register][warps] = 0

    def _check(self, op: Instruction, warps: ndarray, users: ndarray, deed: str, use: str) -> None:
        is_early = users[warps] > self._finished[warps]
        if not is_early.any():
            return
        machinery, warp = self._machinery, int(warps[is_early.argmax()])
        group, number = self._warpgroups[int(self._first_warps(warp))], users[warp]
        product, ids = group.ops[number - 1], machinery.threads.ids
        thread = ids[np.searchsorted(ids, warp * WARP_LANES)]
        detail = (
            f"{machinery.who(thread)} {deed} the wgmma at {product.place} may still be {use}. "
            f"{self.why_not_over(warp, number)} If the wait is there, the compiler has moved this "
            'line above it: after the wait, name each register in an asm volatile("" : "+f"(x)).'
        )
        machinery.report("busy register", op, thread, detail, product, group.stages[number - 1])

    def _first_warps(self, warps: ndarray | int) -> ndarray:
        block_warps = self._machinery.threads.launch.block_warps
        return np.asarray(warps - warps % block_warps % WARPGROUP_WARPS)
