"""How long each lab takes to make its prediction's picture when a control moves."""

import time
from collections.abc import Iterator, Sequence

from labkit.bench.checks import require_right
from labkit.bench.results import Measurement
from labkit.bench.suite import Suite
from labkit.errors import LabkitError
from labkit.labs.benchmarks.moves import Move, redraw_times
from labkit.labs.catalog import all_labs


def measure() -> Iterator[Measurement]:
    labs = all_labs()

    def time_ms(name: str, moves: Sequence[Move]) -> list[float]:
        lab, times_ms = labs[name].lab(), []
        for field, value in moves:
            started = time.perf_counter()
            lab.controls[field].value = value
            elapsed_ms = 1e3 * (time.perf_counter() - started)
            if not isinstance(lab.error, LabkitError):  # a refusal is quick, and would flatter
                require_right(lab.error is None, f"The lab at {lab.params}")
                times_ms.append(elapsed_ms)
        return times_ms

    return redraw_times(labs, time_ms)


SUITE = Suite(
    name="labs",
    title="Redrawing a lab",
    method=(
        "Time from setting a control to the finished HTML of the prediction; the browser's own "
        "drawing is not in it. From the lab's starting values, each control in turn takes every "
        "entry of its menu, the ends and middle of its slider, or a few typed values. Each move is "
        "timed once, and refusals are left out. The heaviest setting has several menus at their "
        "largest at once. The target is 200 ms."
    ),
    measure=measure,
)
