"""How the microbenchmarks are timed."""

from collections.abc import Callable
from functools import partial

from labkit.cuda import time_side_by_side


def seconds_of(call: Callable[[], object]) -> float:
    """With a cold cache, as the model assumes."""
    return time_side_by_side({"": call}, rounds=2, runs_per_round=7, cold=True)[""].median_ms / 1e3


def seconds_each(run: Callable[[int], object], count: int) -> float:
    """The time of one more of whatever `run` does `count` of, so without any fixed cost."""
    few = count // 4
    return (seconds_of(partial(run, count)) - seconds_of(partial(run, few))) / (count - few)
