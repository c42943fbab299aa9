"""How close `Kernel.estimate` comes, on kernels that had no part in making its model."""

from functools import partial

from labkit.bench.suite import Suite
from labkit.bench.suites.estimates.accuracy import Accuracy
from labkit.bench.suites.estimates.cases import CASES
from labkit.bench.suites.estimates.estimated import load_estimates
from labkit.bench.suites.estimates.measuring import measure

SUITE = Suite(
    "estimates",
    "Estimates beside measurements",
    "This is the test of [estimates](estimates.md). Its kernels were written after the model's "
    "rules and constants were fixed, without sight of them, and none was dropped or changed for "
    "its estimate. They are in `labkit/bench/suites/estimates/cases/`, with their sizes. Each is "
    "checked against NumPy, and timed with a cold cache.\n\n"
    "`python -m labkit.bench.suites.estimates` makes the estimates, which are for an H100 and "
    "need no GPU. An error is the estimate less "
    "the measurement, as a share of the measurement.",
    partial(measure, CASES),
    tuple(case.record for case in CASES),
)


def recorded_accuracy() -> Accuracy:
    estimates, _ = load_estimates()
    return Accuracy.of(CASES, SUITE.recorded(), estimates)
