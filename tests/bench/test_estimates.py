import re
from dataclasses import replace

import numpy as np
import pytest

from labkit.bench import Measurement, Results
from labkit.bench.suites.estimates import SUITE, measuring
from labkit.bench.suites.estimates.accuracy import Accuracy
from labkit.bench.suites.estimates.case import CASES_DIR
from labkit.bench.suites.estimates.cases import CASES
from labkit.bench.suites.estimates.estimated import Estimated, inputs_hash, load_estimates
from labkit.cuda import Kernel, Timing

AGAIN = "run python -m labkit.bench.suites.estimates, and then python docs/build.py"


@pytest.mark.nvrtc
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_case_is_right_at_a_small_size(case):
    job = case.job(is_small=True)
    expected = job.expected()
    assert not job.is_right(job.output, expected)
    assert case.kernel.simulate(job.grid, job.block, job.args).problems == ()
    assert job.is_right(job.output, expected)


def test_no_kernel_is_left_out():
    text = "".join(path.read_text("utf-8") for path in CASES_DIR.glob("*.cu"))
    assert sorted(re.findall(r"__global__ void (\w+)", text)) == sorted(c.name for c in CASES)


def test_the_kept_estimates_are_of_this_model_and_these_cases():
    estimates, made_at = load_estimates()
    assert (list(estimates), made_at) == ([case.name for case in CASES], inputs_hash()), AGAIN


@pytest.mark.nvrtc
@pytest.mark.parametrize("case", CASES[::20], ids=lambda case: case.name)
def test_a_few_estimates_come_out_the_same_again(case):
    """The hash leaves out the simulator and the compiler, whose versions differ a little."""
    kept = load_estimates()[0][case.name]
    assert Estimated.of(case).microseconds == pytest.approx(kept.microseconds, rel=0.05), AGAIN


def test_every_case_has_a_recorded_time():
    assert [found.name for found in SUITE.recorded().measurements] == [c.name for c in CASES]


def test_a_case_with_no_time_or_no_estimate_counts_as_a_miss():
    cases = CASES[:7]
    times = [Measurement(case.kind, case.name, "ours", 100, "us") for case in cases[:6]]
    estimated_us = [100, 90, 120, 150, 60, None, 100]
    estimates = {c.name: Estimated(us, "DRAM") for c, us in zip(cases, estimated_us, strict=True)}
    results = Results("estimates", "A card", "", "2026-01-02", "", tuple(times))
    accuracy = Accuracy.of(cases, results, estimates)
    assert accuracy.median_error == pytest.approx(0.4)
    assert accuracy.close_count == 4
    assert "4 of the 7 estimates (57%)" in str(accuracy)
    assert f"`{cases[3].name}` | 100 | 150 | DRAM | +50% |" in str(accuracy)
    assert f"`{cases[4].name}` | 100 | 60 | DRAM | **-40%** |" in str(accuracy)
    assert f"`{cases[6].name}` | not timed | 100 | DRAM | **unknown** |" in str(accuracy)


@pytest.mark.nvrtc
def test_a_wrong_case_is_named_and_the_others_are_timed(monkeypatch):
    monkeypatch.setattr(Kernel, "launch", Kernel.simulate)
    monkeypatch.setattr(measuring, "to_gpu", np.copy)
    timings = {"": Timing(0.02, 0.01, 0.03, 30)}
    monkeypatch.setattr(measuring, "time_side_by_side", lambda *_, **__: timings)
    first, second = (case.job(is_small=True) for case in CASES[:2])
    wrong = replace(first, expected=lambda: first.expected() + 1)
    cases = [replace(CASES[0], make=lambda _: wrong), replace(CASES[1], make=lambda _: second)]
    with pytest.warns(UserWarning, match=f"{CASES[0].name} was not timed.*wrong result"):
        measured = list(measuring.measure(cases))
    assert measured == [Measurement(CASES[1].kind, CASES[1].name, "ours", 20, "us", 10, 30)]
