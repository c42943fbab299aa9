"""What the text of lesson 14 claims, with each prompt followed as it is written."""

import pytest

from labkit.analysis.timing.demands import ISSUE

pytestmark = pytest.mark.nvrtc  # PTX alone counts other instructions


def times(table, *labels):
    """Those rows' estimates, and then their measured times."""
    yield [table[label].estimate.seconds for label in labels]
    yield [table[label].measured_seconds for label in labels]


def test_the_two_kernels_are_ten_times_apart(lesson):
    for single, loop in times(lesson.opening, "loss_single", "loss_loop"):
        assert 8 < single / loop < 15
    assert lesson.right_option("ten_times_apart").endswith("have to add to `total`.")
    assert lesson.says(f"starting {lesson.single.grid():,} blocks")
    assert "atomic" not in lesson.in_sight_of("ten_times_apart")


def test_the_first_rule_gives_the_models_bars(lesson):
    assert lesson.halving.limit == "DRAM"
    assert lesson.dram_seconds == pytest.approx(lesson.halving.seconds, rel=0.15)
    single = lesson.single.estimate()
    assert lesson.atomic_seconds["single"] == pytest.approx(single.seconds, rel=0.05)
    assert "add_to_total" in single.lines[single.limit][0].text


def test_a_small_array_is_all_launch(lesson):
    assert lesson.edited(("2**26", "2**12")).halving.limit == "launch"


def test_one_block_each_only_waits(lesson):
    sparse = lesson.few_blocks.estimate()
    assert lesson.right_option("one_block_each").startswith("Nothing is busy")
    assert 0.5 < lesson.loads * lesson.trip_seconds / sparse.seconds < 0.8
    assert lesson.says(f"it is {sparse.occupancy.warps} of {sparse.occupancy.max_warps}")
    assert sparse.times["latency"] / lesson.filled.times["latency"] == pytest.approx(8, rel=0.1)
    assert "waiting" not in lesson.in_sight_of("one_block_each")


def test_a_tenth_of_the_instructions(lesson):
    card, filled = lesson.card, lesson.filled
    slots = filled.times[ISSUE] * card.clock * 4 * card.multiprocessors
    assert slots / (lesson.SCORES / 32) > 100
    assert filled.times[ISSUE] / lesson.in_floats.estimate().times[ISSUE] == pytest.approx(10, 0.25)
    for doubles, floats in times(lesson.lighter, "in doubles", "in floats"):
        assert 2 < doubles / floats < 4
    assert lesson.right_option("a_tenth_of_the_instructions") == "Between 2 and 4 times."
    assert "depend on the data" in str(filled)


def test_each_step_meets_the_next_limit(lesson):
    limits = [row.estimate.limit for row in lesson.climb.rows]
    assert limits == ["atomics", "latency", ISSUE, "latency", "DRAM"]
    estimated, measured = times(lesson.climb, *lesson.steps)
    assert measured == sorted(measured, reverse=True)
    assert estimated == sorted(estimated, reverse=True) == pytest.approx(measured, rel=0.35)


def test_the_lab(lesson):
    lab = lesson.lab("limits").set("kernel", "vectors")
    assert [lab.set("blocks", n).prediction.limit for n in (264, 528)] == ["latency", "DRAM"]
    megabytes = lesson.trip_seconds / lesson.card.dram_read_sector * 32 / 1e6
    assert lesson.says(f"about {megabytes:.1f} MB")

    full = lab.set("blocks", 1056).prediction.rules["latency"].seconds
    assert lab.set("blocks", 1057).prediction.rules["latency"].seconds == pytest.approx(
        2 * full, 0.05
    )
    assert lab.prediction.limit == "DRAM"
    (over,), fitting = lab.press().rows, lesson.climb["four to a load"]
    assert over.estimate.seconds > 1.1 * fitting.estimate.seconds
    assert over.measured_seconds > 1.1 * fitting.measured_seconds

    assert lab.set("blocks", 65536).prediction.limit == "atomics"
    (row,) = lab.set("kernel", "loop").set("blocks", 1056).press().rows
    assert row.estimate.limit == ISSUE and row.measured_seconds > 2 * lab.prediction.seconds
