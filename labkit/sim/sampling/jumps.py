"""When to jump over a loop's turns, and how much the turns that ran then stand for."""

from dataclasses import dataclass, field

import numpy as np
from numpy import ndarray

from labkit.sim.sampling.loops import NEVER, Loop, Snapshot, Trend
from labkit.sim.threads import Threads

# A window is long enough to see neighbouring turns share a sector, if that is cheap.
_WINDOW_TURNS = 32
_WINDOW_STEPS = 640
_WINDOW_ACCESSES = 64
_PATIENCE_STEPS = 6_000  # for a loop that a jump would falsify, before it is taken anyway
_TURNS_OF_A_WAIT = 2
_THREADS_A_STEP = 4096  # an instruction for this many threads takes twice as long as for a few
MAX_STEPS = 150_000  # past a quarter of these, the windows shrink; past all, the loops are left


@dataclass
class _Window:
    start: int  # in the log
    end: int
    turns: int
    jumped: ndarray  # the turns that it stands for beyond its own, for each warp


@dataclass
class Log:
    """The stretches of code in the order in which they ran, each with the warps that ran it."""

    starts: list[int] = field(default_factory=list)
    warps: list[ndarray] = field(default_factory=list)
    windows: list[_Window] = field(default_factory=list)
    steps: int = 0  # instructions that were really run
    effort: int = 0  # what their accesses cost beyond that, in the same unit
    clock: float = 0  # accesses to global memory, with those that were jumped over

    def add(self, start: int, warps: ndarray, steps: int) -> None:
        self.starts.append(start)
        self.warps.append(warps)
        self.steps += steps + 2

    def weights(self) -> ndarray:
        """(entries, warps): how many times a warp does what an entry shows it doing once."""
        weights = np.array(self.warps, np.float32)
        for window in self.windows:
            weights[window.start : window.end] *= 1 + window.jumped / window.turns
        return weights


@dataclass
class _Visit:
    """One stay in a loop."""

    first_step: int
    first_clock: float
    turns: int = 0
    window_turns: int = 2
    window_end: int = 0  # the turn at which the open window closes; 0 if none is open
    window_start: int = 0
    window_clock: float = 0
    snapshots: list[Snapshot] = field(default_factory=list)
    before_jump: tuple[_Window, ndarray] | None = None  # with the turns that were jumped


class Jumper:
    def __init__(self, threads: Threads, log: Log) -> None:
        self._threads, self._log = threads, log
        self._visits: dict[Loop, _Visit] = {}
        self.is_exact = True  # whether every value so far is what a GPU would have
        self.entries: dict[Loop, list[int]] = {}  # where the log shows each loop being entered
        self.assumed: set[Loop] = set()  # to run on to their counters' ends
        self.waits: set[Loop] = set()
        self.abandoned: set[Loop] = set()

    def enter(self, loop: Loop) -> None:
        self._visits[loop] = _Visit(self._log.steps, self._log.clock)
        self.entries.setdefault(loop, []).append(len(self._log.starts) - 1)

    def turn(self, loop: Loop) -> bool:
        """The active threads have ended a turn. Says whether they are to go round again."""
        visit = self._visits.setdefault(loop, _Visit(self._log.steps, self._log.clock))
        visit.turns += 1
        if loop.is_wait and visit.turns > _TURNS_OF_A_WAIT:
            return self._give_up(loop, self.waits)
        if self._spent > MAX_STEPS:
            return self._give_up(loop, self.abandoned)
        if not visit.window_end:
            self._open(loop, visit)
        elif visit.turns >= visit.window_end - 1:
            visit.snapshots.append(Snapshot(loop, self._threads))
            if visit.turns == visit.window_end:
                self._close(loop, visit)
        return True

    @property
    def _spent(self) -> float:
        return (self._log.steps + self._log.effort) * (1 + self._threads.count / _THREADS_A_STEP)

    @property
    def _is_hurried(self) -> bool:
        return self._spent > MAX_STEPS / 4

    def _give_up(self, loop: Loop, reasons: set[Loop]) -> bool:
        reasons.add(loop)
        self.is_exact = False
        return False

    def _open(self, loop: Loop, visit: _Visit) -> None:
        log = self._log
        if visit.turns == 1:
            steps, accesses = log.steps - visit.first_step, log.clock - visit.first_clock
            turns = min(
                _WINDOW_TURNS, _WINDOW_STEPS / (steps + 1), _WINDOW_ACCESSES / (accesses or 1)
            )
            visit.window_turns = 2 ** int(np.log2(max(turns, 2)))
        if self._is_hurried:
            visit.window_turns = 2
        visit.window_end = visit.turns + visit.window_turns
        visit.window_start, visit.window_clock = len(log.starts), log.clock
        visit.snapshots = [Snapshot(loop, self._threads)]

    def _close(self, loop: Loop, visit: _Visit) -> None:
        log, threads = self._log, self._threads
        window = _Window(visit.window_start, len(log.starts), visit.window_turns, np.zeros(1))
        if visit.before_jump is not None:
            earlier, jumped = visit.before_jump
            half = jumped / 2 * log.warps[-1]
            earlier.jumped, window.jumped, visit.before_jump = earlier.jumped - half, half, None
            log.windows.append(window)

        first, before_last, last = visit.snapshots
        trend = Trend(first, before_last, last, window.turns)
        turns = self._turns_to_jump(loop, visit, trend)
        if turns is None:
            self._open(loop, visit)
            return
        trend.jump(loop, threads, turns)
        is_guess = loop.carried or loop.may_end_early or loop.feeds_memory
        self.is_exact &= trend.is_steady() and not is_guess
        self.assumed |= {loop} if loop.may_end_early else set()
        if not window.jumped.any():
            log.windows.append(window)
        window.jumped = window.jumped + turns
        log.clock += (log.clock - visit.window_clock) * turns.max() / window.turns
        visit.window_end, visit.before_jump = 0, (window, turns)

    def _turns_to_jump(self, loop: Loop, visit: _Visit, trend: Trend) -> ndarray | None:
        is_patient = self._log.steps - visit.first_step < _PATIENCE_STEPS and not self._is_hurried
        if is_patient and (loop.may_end_early or loop.feeds_memory):
            return None
        if trend.has_wrapped(loop):
            return None
        unchanged = trend.turns_unchanged(self._threads)
        # Keep a turn to refill the caches, the next window, and two for counters that run ahead.
        kept = 1 if self._is_hurried else visit.window_turns + 3
        turns = np.where(unchanged == NEVER, 0, np.maximum(unchanged - kept, 0))
        turns -= turns % visit.window_turns
        return turns if turns.max() else None
