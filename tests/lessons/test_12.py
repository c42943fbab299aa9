"""What the text of lesson 12 claims, with each prompt followed as it is written."""

import numpy as np

from labkit import exercises
from tests.lessons.trials import is_clean, kinds


def most_stages_busy(trial):
    changes = [{"fill": 1, "release": -1}.get(event.action, 0) for event in trial.timeline.events]
    return np.cumsum(changes).max()


def test_the_near_miss_is_exact_products_of_wrong_rows(lesson):
    c, expected = lesson.c, lesson.expected
    assert is_clean(lesson.first) and 0.01 < np.mean(abs(c - expected) / expected) < 0.06
    assert np.flatnonzero((c == expected).all(axis=1)).tolist() == list(range(8))
    assert (c[8] == expected[4]).all()
    assert (c == expected[[piece.row for piece in lesson.misread.found[::2]]]).all()
    assert lesson.right_option("almost_right").endswith("the wrong rows of A.")
    assert "stride of 256" not in lesson.in_sight_of("almost_right")


def test_mending_the_product(lesson):
    right = lesson.right
    assert (right.leading_bytes, right.stride_bytes, right.swizzle_bytes) == (16, 512, 64)
    mended = lesson.edited(("16, 256, 64", "16, 512, 64"), until="first = ")
    assert is_clean(mended.first) and (mended.c == mended.expected).all()


def test_the_descriptor_labs_prompts(lesson):
    lab = lesson.lab("descriptor_fields")

    def reads_every_row_from(k):
        read = lab.prediction
        return read.right_rows == list(range(64)) and read.found[:2] == [(0, k), (0, k + 8)]

    lab.set("stride_bytes", 512)
    assert reads_every_row_from(0)
    lab.set("start_bytes", 32)
    assert reads_every_row_from(16)
    lab.set("start_bytes", 0).set("the tile's swizzle", 128)
    lab.set("swizzle_bytes", 128).set("stride_bytes", 1024)
    assert reads_every_row_from(0)
    lab.set("the tile's swizzle", 0).set("swizzle_bytes", 0)
    lab.set("stride_bytes", 128).set("leading_bytes", 1024)
    assert reads_every_row_from(0)


def test_a_second_stage_fills_while_the_first_is_in_use(lesson):
    assert most_stages_busy(lesson.one_stage) == 1 and most_stages_busy(lesson.two_stages) == 2


def test_an_early_release_is_right_only_by_luck(lesson):
    assert set(kinds(lesson.hasty)) == {"early refill"} and "luck" in lesson.hasty.finding
    assert lesson.right_option("early_release").endswith("now and then wrong.")
    assert "luck" not in lesson.in_sight_of("early_release")


def test_a_producer_that_starts_at_0_is_a_deadlock(lesson):
    lab = lesson.lab("pipeline").set("consumers", 2)
    assert not lab.prediction.problems
    stuck = lab.set("mistake", "producer starts at 0").prediction
    roles, events = stuck.timeline.roles, stuck.timeline.events
    waits = {roles[event.role].name: event.barrier for event in events if event.action == "wait"}
    assert kinds(stuck) == ["deadlock"]
    assert waits == {"producer": "`empty[0]`", "consumers": "`full[0]`"}


def test_a_stuck_parity_shows_only_on_the_second_lap(lesson):
    lab = lesson.lab("pipeline").set("consumers", 2).set("mistake", "parity never flips")
    for stages, least in [(2, 3), (4, 5)]:
        lab.set("stages", stages)
        assert not lab.set("steps of K", least - 1).prediction.problems
        assert lab.set("steps of K", least).prediction.problems


def test_the_tuned_kernels_timeline(lesson):
    tuned = lesson.tuned.timeline()
    assert [role.name for role in tuned.roles][1:] == ["consumer 0", "consumer 1", "helper"]
    actions = [event.action for event in tuned.events]
    assert actions.count("fill") > tuned.stages > 2 and "store" in actions
    assert 1 < lesson.gains["gemm_b1"] < lesson.gains["gemm_fp8"]


def test_the_finished_kernel_runs_on_the_learners_matrices(lesson):
    last_step = exercises.task("gemm_specialised")
    done = lesson.edited((last_step.stub.strip(), last_step.solution), until="yours = ")
    assert is_clean(done.yours) and (done.z == done.x.astype(np.float32) @ done.y.T).all()
