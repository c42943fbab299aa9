"""What the exercises about speed say that an answer gains."""

import pytest

from labkit import exercises
from labkit.exercises.full_size import AS_GIVEN, FULL_SIZES, SOLUTION, YOURS
from labkit.viz import show
from tests.exercises.test_lessons import check_cell

pytestmark = pytest.mark.nvrtc


@pytest.mark.parametrize("name", sorted(FULL_SIZES.keys() - {"fused_tiled"}))
def test_the_stub_is_shown_what_the_solution_would_gain(name):
    exercise = exercises.task(name)
    times = check_cell(exercise, exercise.stub).times
    assert times[YOURS].estimate.seconds >= times[SOLUTION].estimate.seconds > 10e-6
    assert not times[YOURS].estimate.problems


def test_a_half_cure_lies_between_the_stub_and_the_solution():
    exercise = exercises.task("transpose_tile")
    verdict = check_cell(exercise, exercise.solution.replace("[32][33]", "[32][48]"))
    seconds = [verdict.times[each].estimate.seconds for each in (AS_GIVEN, YOURS, SOLUTION)]
    assert verdict.status == "costly" and seconds[0] > seconds[1] > seconds[2]
    assert "Estimated for NVIDIA H100" in show(verdict).html


def test_a_wrong_answer_gets_no_time_and_a_failure_to_estimate_leaves_the_verdict(monkeypatch):
    exercise = exercises.task("fused_tiled")
    assert check_cell(exercise, exercise.stub).times is None
    assert check_cell(exercise, exercise.solution).times[YOURS].estimate
    monkeypatch.setattr("labkit.cuda.kernel.Kernel.estimate", lambda *_: 1 / 0)
    verdict = check_cell(exercise, exercise.solution)
    assert verdict and "yours has no estimate" in show(verdict).html


def test_counting_in_shared_memory_meets_the_next_limit():
    exercise = exercises.task("count_codes")
    head, rest = exercise.solution.split("  for (int i = first; i < n / 16")
    loop = "for (int i = first; i < n; i += threads) atomicAdd(&own[codes[i]], 1);"
    verdict = check_cell(exercise, head + loop + rest.partition("\n  }\n")[2])
    assert verdict.status == "costly" and "limited by latency" in verdict.message
    assert "depend on the data" in str(verdict.times)
