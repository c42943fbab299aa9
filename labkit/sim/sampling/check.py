"""Looks for mistakes in a few blocks of a large launch, so that its estimate can warn of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from labkit.sim.executor import Executor
from labkit.sim.launch import LaunchShape
from labkit.sim.memory.contents import Argument, Memory
from labkit.sim.memory.trace import Recorder
from labkit.sim.ordering.clocks import Order
from labkit.sim.ordering.hoisted import RacyLoads
from labkit.sim.ordering.races import find_races
from labkit.sim.problems import KernelFault, Problem
from labkit.sim.run import Loaded, own_problems, with_cause
from labkit.sim.sampling.loops import NEVER, Loop, Snapshot, Trend
from labkit.sim.sampling.slices import Slice
from labkit.sim.sampling.tracer import outline_of
from labkit.sim.threads import Threads

_INSTRUCTIONS = 5_000  # for each thread
_TURNS_KEPT = 8  # of a long loop, at each end
_REQUESTS = 2**15
_MAX_GLOBAL_BYTES = 2**31  # the trace keeps its offsets in 32 bits
_STOPPED = (
    "Races were looked for only in the start of a few blocks, since the kernel is long. "
    "Simulate a smaller size to check all of it."
)
_TOO_LARGE = "Races were not looked for, since the arrays take over 2 GiB. Simulate a smaller size."


@dataclass(frozen=True)
class Verdict:
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()


def check(kernel: Loaded, launch: LaunchShape, args: Sequence[Argument]) -> Verdict:
    """Simulate the first block, its neighbours and the last in full. A fault is raised."""
    size, clusters = launch.cluster_blocks, launch.grid_blocks // launch.cluster_blocks
    picked = sorted({each for each in (0, 1, launch.clusters[0], clusters - 1) if each < clusters})
    launch = replace(launch, chosen=tuple(n * size + rank for n in picked for rank in range(size)))
    memory = Memory(kernel.program, launch, args, {}, borrows=True)
    if memory.spaces["global"].size_bytes >= _MAX_GLOBAL_BYTES:
        return Verdict(notes=(_TOO_LARGE,))
    recorder = Recorder(Order(launch), max_requests=_REQUESTS, is_silent=True)
    has_ended = _run(kernel, launch, memory, recorder)
    rerun = partial(_rerun, kernel, launch, args)
    problems = (
        *recorder.unset_reads.values(),
        *find_races(recorder, launch, memory, kernel.roles, rerun),
        *own_problems(recorder),
    )
    return Verdict(problems, () if has_ended else (_STOPPED,))


class _Hurried(Executor):
    """Jumps over the middle of a long loop where that can invent no mistake, to reach the rest."""

    def __init__(self, threads: Threads, budget: int) -> None:
        super().__init__(threads, budget)
        outline = outline_of(threads.kernel)
        self._loops = {
            bottom: loop
            for bottom, loop in outline.loops.items()
            if _is_harmless_to_jump(loop, outline.slice) and not threads.kernel.is_asynchronous
        }
        self._windows: dict[int, list[Snapshot | None]] = defaultdict(list)

    def _branch(self, position: int, mask: np.ndarray) -> None:
        (target,) = self._code[position][0].targets
        for inner in [each for each in self._windows if target <= each < position]:
            del self._windows[inner]
        if position in self._loops:
            self._end_turn(self._loops[position], self._windows[position])
        super()._branch(position, mask)

    def _end_turn(self, loop: Loop, window: list[Snapshot | None]) -> None:
        threads = self._threads
        window.append(Snapshot(loop, threads) if len(window) >= _TURNS_KEPT - 3 else None)
        if len(window) < _TURNS_KEPT:
            return
        first, before_last, last = (each for each in window if each is not None)
        window.clear()
        if all(np.array_equal(each.ids, last.ids) for each in (first, before_last)):
            trend = Trend(first, before_last, last, 2)
            unchanged = trend.turns_unchanged(threads)
            if trend.is_steady():
                turns = np.maximum(unchanged - _TURNS_KEPT, 0) // 2 * 2 * (unchanged != NEVER)
                trend.jump(loop, threads, turns)


def _is_harmless_to_jump(loop: Loop, sliced: Slice) -> bool:
    """Skipped stores to shared or local memory would look like memory that was never written."""
    if loop.may_end_early or loop.feeds_memory:
        return False
    if any(op.name in ("bar", "barrier", "cp") for op in loop.body):
        return False
    if any(op.name.startswith(("st", "wmma")) and op.space != "global" for op in loop.body):
        return False
    in_addresses = {each for op in sliced.for_addresses for each in op.results}
    return in_addresses.isdisjoint(loop.carried)


def _run(kernel: Loaded, launch: LaunchShape, memory: Memory, recorder: Recorder) -> bool:
    threads = Threads(kernel, launch, range(launch.blocks), memory, recorder)
    try:
        with np.errstate(all="ignore"):
            _Hurried(threads, _INSTRUCTIONS).run()
    except KernelFault as fault:
        if fault.problem.kind == "over budget":
            return False
        causes = [*recorder.unset_reads.values(), *own_problems(recorder)]
        raise with_cause(fault, causes, recorder) from None
    return True


def _rerun(
    kernel: Loaded, launch: LaunchShape, args: Sequence[Argument], racy_loads: RacyLoads
) -> set[int]:
    recorder = Recorder(Order(launch), True, racy_loads, max_requests=_REQUESTS)
    _run(kernel, launch, Memory(kernel.program, launch, args, {}, borrows=True), recorder)
    return {problem.line for problem in recorder.problems.values() if problem.kind == "race"}
