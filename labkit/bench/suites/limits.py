"""The ladder of lesson 14, on every grid that its lab offers, timed with a cold cache."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from labkit.analysis.timing.table import TimeRow, TimeTable
from labkit.bench.checks import require_right
from labkit.bench.results import Measurement
from labkit.bench.suite import Suite
from labkit.cuda import gpu_available, time_side_by_side, to_gpu
from labkit.ops.limits import KERNELS, SCORES, LossLaunch, random_scores, total_loss

PROBLEM = f"the loss of {SCORES:,} scores"
BLOCKS = (33, 132, 264, 528, 1056, 1057, 8448, 65536)
THREADS = (64, 256)


def measure() -> Iterator[Measurement]:
    settings = itertools.product([rung.name for rung in KERNELS], THREADS, BLOCKS)
    return measure_launches(LossLaunch(name, blocks, threads) for name, threads, blocks in settings)


def measure_launches(launches: Iterable[LossLaunch]) -> Iterator[Measurement]:
    scores, total, wanted = to_gpu(random_scores()), to_gpu(np.zeros(1, np.float32)), total_loss()
    by_name = {str(each): each for each in launches}
    calls = {
        name: partial(each.rung.kernel().launch, *each.arguments(scores, total))
        for name, each in by_name.items()
    }
    for name, call in calls.items():
        total.fill(0)
        call()
        # Up to two million additions each round a float32 total.
        require_right(math.isclose(float(total[0]), wanted, rel_tol=2e-3), f"The loss by {name}")
    for name, timing in time_side_by_side(calls, rounds=3, runs_per_round=3, cold=True).items():
        value, low, high = (1e3 * ms for ms in (timing.median_ms, timing.low_ms, timing.high_ms))
        yield Measurement(*_place(by_name[name]), "ours", value, "us", low, high)


def compare(launches: Mapping[str, LossLaunch], chosen: str = "") -> TimeTable:
    """Each launch's estimate, beside its time on this machine's GPU, or else the recorded one."""
    rows = tuple(TimeRow.attempt(label, each.estimate) for label, each in launches.items())
    is_live = gpu_available()
    results = SUITE.label(measure_launches(launches.values())) if is_live else SUITE.recorded()
    known = {(each.case, each.name): each.value * 1e-6 for each in results.measurements}
    places = {label: _place(each) for label, each in launches.items()}
    seconds = {label: known[place] for label, place in places.items() if place in known}
    missing = (
        "" if len(seconds) == len(rows) else "Only a GPU can time a grid that is not recorded."
    )
    table = TimeTable(PROBLEM, rows, chosen, missing)
    return table.beside(seconds, results.machine, results.provenance)


def _place(launch: LossLaunch) -> tuple[str, str]:
    """Its column and its row in the table."""
    return launch.kernel, f"{launch.grid():,} blocks of {launch.threads}"


SUITE = Suite(
    name="limits",
    title="One sum, and its limits",
    method=(
        f"The time to add up log(1 + exp(-x)) over {SCORES:,} normally distributed floats, with "
        "the L2 cache emptied before each run. Each total is checked before it is timed. Lesson 14 "
        "sets these times beside their estimates."
    ),
    measure=measure,
    kernels=KERNELS,
)
