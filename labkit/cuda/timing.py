"""GPU time from CUDA events: warmed up, repeated, and reported with its spread."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from labkit.cuda.device import cupy
from labkit.cuda.record import KernelRecord

HOLD = KernelRecord(
    name="hold",
    file="timing/hold.cu",
    entry="hold_stream",
    idea="keeps a stream busy while timed work is queued",
    instructions=("NANOSLEEP",),
    threads=1,
)
KERNELS = (HOLD,)

_LONGEST_HOLD_SECONDS = 0.05


@dataclass(frozen=True)
class Timing:
    """The median time of one call, with the 10th and 90th percentiles."""

    median_ms: float
    low_ms: float
    high_ms: float
    runs: int

    @classmethod
    def of(cls, samples_ms: Sequence[float]) -> "Timing":
        """
        >>> Timing.of([3.0, 1.0, 2.0])
        Timing(median_ms=2.0, low_ms=1.2, high_ms=2.8, runs=3)
        """
        median, low, high = np.percentile(samples_ms, [50, 10, 90]).tolist()
        return cls(median, low, high, len(samples_ms))


def time_on_gpu(call: Callable[[], object]) -> Timing:
    """The device time of the work that `call` queues on the current stream."""
    return time_side_by_side({"": call})[""]


def time_side_by_side(
    calls: Mapping[str, Callable[[], object]], rounds: int = 5, runs_per_round: int = 10
) -> dict[str, Timing]:
    """Time several calls in turns, so that all of them meet the same clocks and temperature."""
    for call in calls.values():
        call()  # compiles and allocates
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            samples[name] += _one_round(call, runs_per_round)
    return {name: Timing.of(times) for name, times in samples.items()}


def _one_round(call: Callable[[], object], runs: int) -> list[float]:
    cuda = cupy().cuda
    events = [cuda.Event() for _ in range(runs + 1)]
    started = time.perf_counter()
    call()
    host_seconds = time.perf_counter() - started

    hold_seconds = min(2 * (runs + 1) * (host_seconds + 20e-6), _LONGEST_HOLD_SECONDS)
    HOLD.kernel().launch(1, 1, (int(hold_seconds * 1e9),))
    # The call before the first event is not timed: it wakes the card up after the hold.
    for event in events:
        call()
        event.record()
    events[-1].synchronize()
    return [cuda.get_elapsed_time(start, end) for start, end in pairwise(events)]
