"""The record of a run: every access to global or shared memory, in the order in which it ran."""

from dataclasses import dataclass, field

import numpy as np

from labkit.hardware import WARP_LANES
from labkit.sim.ordering.clocks import Order, Stamp
from labkit.sim.ordering.hoisted import RacyLoads
from labkit.sim.problems import KernelFault, Problem
from labkit.sim.ptx.program import Instruction
from labkit.sim.timeline import Step

MAX_REQUESTS = 2**21  # about 1 GB


@dataclass(frozen=True, slots=True)
class Event:
    """One instruction, run once by some threads. Those of one warp make one *request*."""

    instruction: Instruction
    space: str
    op: str
    width: int
    threads: np.ndarray  # ascending, numbered through the grid
    batch_start: int  # the first thread of the blocks that ran together
    offsets: np.ndarray  # in bytes, from the start of the space
    data: np.ndarray | None  # (threads, width): what a store wrote
    is_request: bool  # False for a bulk copy, and for the arrival of a cp.async
    other_ends: np.ndarray | None  # of a cp.async: the offsets in its other space, or -1 for none
    phase: int  # see `Order`
    stamp: Stamp
    owners: np.ndarray | None = None  # in a cluster: whose shared memory, as blocks of the batch

    def starts_request(self) -> np.ndarray:
        """For each thread, whether it is the first of its warp."""
        warps = self.threads // WARP_LANES
        return np.concatenate(([True], warps[1:] != warps[:-1]))


@dataclass
class Recorder:
    order: Order
    is_rehearsal: bool = False  # a run that only looks for unset values keeps no trace
    racy_loads: RacyLoads = field(default_factory=dict)  # for it to take as garbage
    events: list[Event] = field(default_factory=list)
    problems: dict[tuple[object, ...], Problem] = field(default_factory=dict)  # by kind and lines
    unset_reads: dict[int, Problem] = field(default_factory=dict)  # by line
    printed: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)  # for the timeline
    max_requests: int = field(default_factory=lambda: MAX_REQUESTS)
    is_silent: bool = False  # whether printf prints nothing
    requests: int = 0
    writes: int = 0
    event_count: int = 0
    instructions: int = 0  # summed over the threads

    def add(self, event: Event) -> None:
        self.event_count += 1
        self.writes += event.op in ("store", "atomic")
        if not self.is_rehearsal:
            self.events.append(event)
        self.requests += int(np.count_nonzero(event.starts_request()))
        if self.requests > self.max_requests:
            detail = (
                f"the trace holds at most {self.max_requests:,} memory requests. If no loop here "
                "is endless, simulate a smaller size."
            )
            raise KernelFault(Problem("over budget", event.instruction.place, detail))


def verb(op: str) -> str:
    return {"store": "writes", "atomic": "atomically updates"}.get(op, "reads")
