"""The time and the memory of a call that runs on the CPU."""

import math
import timeit
import tracemalloc
from collections.abc import Callable, Mapping

from labkit.bench.results import Measurement
from labkit.cuda import Timing


def wall_time(case: str, name: str, call: Callable[[], object], runs: int) -> Measurement:
    """Our own call's milliseconds, over `runs` runs."""
    timing = Timing.of([1e3 * each for each in timeit.repeat(call, number=1, repeat=runs)])
    return Measurement(case, name, "ours", timing.median_ms, "ms", timing.low_ms, timing.high_ms)


def time_in_turns(
    calls: Mapping[str, Callable[[], object]], rounds: int, seconds_a_turn: float = 0
) -> dict[str, Timing]:
    """The calls take turns, so that a busy machine slows all alike. A quick one is repeated."""
    repeats = {
        name: max(1, math.ceil(seconds_a_turn / timeit.timeit(call, number=1)))
        for name, call in calls.items()
    }
    samples_ms: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            seconds = timeit.timeit(call, number=repeats[name])
            samples_ms[name].append(1e3 * seconds / repeats[name])
    return {name: Timing.of(samples) for name, samples in samples_ms.items()}


def peak_bytes(call: Callable[[], object]) -> int:
    """The most memory that `tracemalloc` sees during the call, its result included."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
