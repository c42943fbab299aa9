"""How long a warp takes when it has the multiprocessor to itself.

The assembler has written most of the answer into the code: how long to pause after each
instruction, and which results to wait for. This walks through the code with a clock.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from labkit.analysis.timing.card import Card
from labkit.analysis.timing.flow import Flow
from labkit.analysis.timing.occupancy import SCHEDULERS
from labkit.analysis.timing.pipes import TENSOR, kind_of, pipe_cycles
from labkit.analysis.timing.work import Step

_KINDS_OF_WARP = 8  # that are walked separately. The rest are taken together
_GROUPS_LEFT = re.compile(r"0x[0-9a-f]+")


@dataclass(frozen=True)
class Access:
    """What the timing of one memory instruction depends on."""

    wavefronts: float
    cycles: float  # until its result, if DRAM answers as quickly as for a single line
    may_miss: bool = False  # in L1
    dram_chance: float = 0
    dram_lines: float = 1


@dataclass(frozen=True)
class Paths:
    """For the slowest warp of each block of the sample. See `Flow` for regions."""

    cycles: dict[int, ndarray]  # by region
    idle: dict[int, ndarray]  # those in which the whole block waits for L2 or DRAM
    dram_waits: ndarray
    is_in_step: bool  # whether barriers keep a block's warps together
    by_step: dict[
        int, float
    ]  # the cycles that each position is to blame for, in the slowest of all


@dataclass(frozen=True)
class _Result:
    ready: float
    source: int  # the position that it comes from
    dram_chance: float = 0
    straggling: float = 0  # how much later it is for the slowest warp of a block


def find_paths(
    steps: Sequence[Step],
    flow: Flow,
    runs: Mapping[int, ndarray],
    accesses: Mapping[int, Access],
    block_warps: int,
    card: Card,
) -> Paths:
    """`runs` is by basic block, and `accesses` by position."""
    blocks = sorted(flow.ends)
    table = np.array([runs[block] for block in blocks])
    _, kinds, sizes = np.unique(table > 0, axis=1, return_inverse=True, return_counts=True)
    kinds = np.minimum(np.argsort(np.argsort(-sizes))[kinds.ravel()], _KINDS_OF_WARP)
    regions = sorted(set(flow.regions.values()))
    is_in = np.array([[flow.regions[block] == region for block in blocks] for region in regions])
    cycles, idle, waits = np.zeros((3, len(regions), table.shape[1]))
    by_step: dict[int, float] = {}
    for kind in np.unique(kinds):
        own = table[:, kinds == kind]
        mean_runs = dict(zip(blocks, own.mean(axis=1).tolist(), strict=True))
        walk = _Walk(steps, flow, mean_runs, accesses, block_warps, card)
        walk.through([block for block in blocks if mean_runs[block]], None, 1)
        for totals, each in ((cycles, walk.cycles), (idle, walk.idle), (waits, walk.dram_waits)):
            totals[:, kinds == kind] = is_in * [each[block] for block in blocks] @ own
        by_step = walk.blame if kinds[cycles.sum(axis=0).argmax()] == kind else by_step

    by_block = cycles.sum(axis=0).reshape(-1, block_warps)
    slowest = np.arange(len(by_block)) * block_warps + by_block.argmax(axis=1)
    barriers = [sum(step.name == "BAR" for step in steps[at : flow.ends[at]]) for at in blocks]
    is_in_step = bool(np.dot(barriers, table.mean(axis=1)) >= 1)
    has_barrier = (is_in @ barriers > 0)[:, None]
    return Paths(
        dict(zip(regions, cycles[:, slowest], strict=True)),
        dict(zip(regions, idle[:, slowest] * has_barrier, strict=True)),
        waits[:, slowest].sum(axis=0),
        is_in_step,
        by_step,
    )


class _Walk:
    def __init__(
        self,
        steps: Sequence[Step],
        flow: Flow,
        runs: Mapping[int, float],
        accesses: Mapping[int, Access],
        block_warps: int,
        card: Card,
    ) -> None:
        self._steps, self._flow, self._runs, self._accesses = steps, flow, runs, accesses
        self._block_warps, self._card = block_warps, card
        self.cycles: dict[int, float] = defaultdict(float)  # for one run of each basic block
        self.idle: dict[int, float] = defaultdict(float)
        self.dram_waits: dict[int, float] = defaultdict(float)
        self.blame: dict[int, float] = defaultdict(float)
        self._clock = 0.0
        self._awaited: dict[object, _Result] = {}  # by scoreboard
        self._groups: dict[str, list[_Result]] = defaultdict(list)  # of cp.async, and of wgmma
        self._free = {"memory": 0.0, TENSOR: 0.0}  # when each unit can take more
        self._issued: dict[int, float] = {}  # when each position last ran
        self._lines_in_flight = 0.0
        self._straggling = 0.0

    def through(self, blocks: Sequence[int], head: int | None, share: float) -> None:
        """`share` is the part of all their runs that this pass stands for."""
        done: set[int] = set()
        for block in blocks:
            if block in self._flow.loops and block != head and block not in done:
                members = [each for each in blocks if each in self._flow.loops[block]]
                members.sort(key=lambda each: each < block)
                done.update(members)
                self._round(members, block, share)
            elif block not in done:
                self._block(block, share)

    def _round(self, members: Sequence[int], head: int, share: float) -> None:
        """The first turn may wait for what came before it. A later one stands for all the rest."""
        entries = self._runs.get(self._flow.above.get(head, -1), 0) or 1
        turns = max(self._runs[head] / entries, 1)
        self.through(members, head, share / turns)
        if turns > 1:
            is_inner = not any(each in self._flow.loops for each in members if each != head)
            for _ in range(min(max(map(len, self._groups.values()), default=0), 6) * is_inner):
                self.through(members, head, 0)  # until a pipeline of copies has filled
            start = self._clock
            self.through(members, head, share * (1 - 1 / turns))
            self._skip((self._clock - start) * max(turns - 2, 0), since=start)

    def _skip(self, cycles: float, since: float) -> None:
        """Older results arrive during the turns that are not walked."""
        for board, result in self._awaited.items():
            if self._issued[result.source] < since:
                self._awaited[board] = _Result(result.ready - cycles, result.source)

    def _block(self, block: int, share: float) -> None:
        end = self._flow.ends[block]
        for position in range(block, end):
            step = self._steps[position]
            for result in self._needed(step):
                if (wait := result.ready - self._clock) > 0:
                    self._spend(block, result.source, wait, share)
                    self.idle[block] += wait * share * self._may_miss(result.source)
                    self.dram_waits[block] += result.dram_chance * share
                    self._lines_in_flight *= not result.dram_chance
                    self._straggling = max(self._straggling, result.straggling)
            self._start(position, step)
            self._spend(block, position, self._pause(step, block, end), share)

    def _may_miss(self, position: int) -> bool:
        return position in self._accesses and self._accesses[position].may_miss

    def _needed(self, step: Step) -> list[_Result]:
        results = [self._awaited.pop(board) for board in step.waits if board in self._awaited]
        if "DEPBAR.LE" in step.opcode:  # wait until so many groups are left
            groups = self._groups["products" if "WARPGROUP" in step.opcode else "copies"]
            count = _GROUPS_LEFT.search(step.operands)
            ended = max(len(groups) - (int(count[0], 16) if count else 0), 0)
            results += groups[:ended]
            del groups[:ended]
        return sorted(results, key=lambda result: -result.ready)

    def _start(self, position: int, step: Step) -> None:
        card, kind = self._card, kind_of(step.opcode)
        self._issued[position] = self._clock
        if access := self._accesses.get(position):
            self._free["memory"] = max(self._free["memory"], self._clock) + access.wavefronts
            self._lines_in_flight += access.dram_lines * access.dram_chance
            spread = access.dram_chance * card.dram_spread
            late = spread * math.log2(max(self._lines_in_flight, 1))
            ready = self._free["memory"] + access.cycles + late
            result = _Result(
                ready, position, access.dram_chance, spread * math.log2(self._block_warps)
            )
        elif kind == "wgmma":
            cycles = SCHEDULERS * pipe_cycles(step.opcode, card)[TENSOR]
            self._free[TENSOR] = max(self._free[TENSOR], self._clock) + cycles
            result = _Result(self._free[TENSOR] + card.pipe_latencies["HMMA"], position)
            self._groups["products"] += [result] * ("gsb" in step.operands)
        else:
            cycles = card.pipe_latencies.get(kind, card.pipe_latencies["shared load"])
            result = _Result(self._clock + cycles, position)
        if step.name == "LDGDEPBAR":
            self._groups["copies"].append(self._awaited.pop("copies", result))
        elif (board := "copies" if step.name == "LDGSTS" else step.sets) is not None:
            earlier = self._awaited.get(board, result)
            self._awaited[board] = max(earlier, result, key=lambda each: each.ready)

    def _pause(self, step: Step, block: int, end: int) -> float:
        card = self._card
        if step.name == "BAR" or (step.name == "EXIT" and not step.is_guarded):
            late, self._straggling = self._straggling, 0
            meeting = card.pipe_latencies["barrier"] + card.barrier_warp * (self._block_warps - 1)
            return late + (meeting if step.name == "BAR" else step.stall)
        if step.name not in ("BRA", "BRX", "CALL", "RET"):
            return step.stall
        goes_on = self._runs.get(end, 0) / self._runs[block] if step.is_guarded else 0
        return step.stall + card.branch * (1 - min(goes_on, 1))

    def _spend(self, block: int, cause: int, cycles: float, share: float) -> None:
        self._clock += cycles
        self.cycles[block] += cycles * share
        self.blame[cause] += cycles * share * self._runs[block]
