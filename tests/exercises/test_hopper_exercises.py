"""Lessons 11 and 12: the solutions on a GPU, other answers than ours, and the guesses."""

import pytest

import labkit as lk
from labkit import exercises
from labkit.exercises.attempt import Attempt
from labkit.ops.hopper.trial import try_kernel

LESSONS = exercises.by_lesson()
KERNELS = [each.name for each in LESSONS["11"] + LESSONS["12"] if each.language == "cuda"]


def edited(name, *edits, source=None):
    source = source or exercises.task(name).solution
    for old, new in edits:
        assert old in source
        source = source.replace(old, new)
    return lk.Kernel("// " + source, name)


OTHER_RIGHT_ANSWERS = [
    ("column_sums", [("__syncthreads()", "__syncwarp()")]),
    ("gemm_one_step", [("[k], 16, 1024", "[k], 0, 1024"), ("sums[8] = {}", "sums[8] = {0.f}")]),
    ("gemm_ring", [("STAGES = 3", "STAGES = 2")]),
    ("gemm_ring", [("STAGES = 3", "STAGES = 4"), ("x == 0 &&", "x == 64 &&")]),
    (
        "gemm_specialised",
        [
            ("init(256)", "init(2)"),
            ("empty[s].arrive();", "if (threadIdx.x % 128 == 0) empty[s].arrive();"),
            ("empty[s].wait((lap + 1) % 2)", "if (lap) empty[s].wait((lap - 1) % 2)"),
        ],
    ),
    (
        "gemm_mended",
        [
            ("init(8)", "init(256)"),
            ("batches<1>", "batches<0>"),
            ("if (is_first_lane && step > 0) empty[(step - 1) % 2]", "empty[s]"),
        ],
    ),
]


@pytest.mark.hopper
@pytest.mark.parametrize("name", KERNELS)
def test_a_solution_is_right_on_a_gpu(name):
    kernel, trials = edited(name), []

    class Both:
        def simulate(self, grid, block, args, *rest, **options):
            trials.append(try_kernel(kernel, grid, block, args))
            return kernel.simulate(grid, block, args, *rest, **options)

    exercises.task(name).judge(Attempt(name, Both()))
    assert trials and all(trial.gpu_agrees for trial in trials)


@pytest.mark.nvrtc
@pytest.mark.parametrize(("name", "edits"), OTHER_RIGHT_ANSWERS)
def test_another_right_answer_passes(name, edits):
    verdict = exercises.check(name, edited(name, *edits))
    assert verdict, verdict


@pytest.mark.nvrtc
def test_the_last_steps_answer_is_not_enough():
    loop = exercises.task("gemm_loop").solution
    answer = edited("gemm_ring", ("gemm_loop", "gemm_ring"), source=loop)
    assert exercises.check("gemm_ring", answer).status == "costly"


@pytest.mark.nvrtc
def test_the_broken_gemm_tells_of_one_bug_after_another_and_launches_nothing(monkeypatch):
    monkeypatch.setattr(lk.Kernel, "launch", lambda *_, **__: pytest.fail("A judge launched it."))
    cures = [
        ("sizeof(stages)", "sizeof(Stage)"),
        ("init(256)", "init(8)"),
        (") empty[step % 2]", " && step > 0) empty[(step - 1) % 2]"),
    ]
    stub = exercises.task("gemm_mended").stub
    verdicts = [
        exercises.check("gemm_mended", edited("gemm_mended", *cures[:count], source=stub))
        for count in range(4)
    ]
    for verdict, kind in zip(verdicts, ["Deadlock", "Deadlock", "Early refill"], strict=False):
        assert kind in verdict.message and "timeline" in verdict.pictures[0].description
    assert verdicts[-1]


@pytest.mark.parametrize(
    "typed", ["c", "C", " c ", "(c)", "c)", "c.", "**(c)**", "\u201cc\u201d\xa0"]
)
def test_a_guess_is_read_as_people_type_it(typed):
    assert exercises.guess("missing_tile", typed)


@pytest.mark.parametrize("typed", ["?", "", "a", "d", "a or c", 3, None, "<b>"])
def test_any_other_guess_keeps_the_answer_folded(typed):
    reply = exercises.guess("missing_tile", typed)
    shown, _, hidden = reply._repr_markdown_().partition("<details>")
    assert not reply and "(c)" not in shown and "<b>" not in shown
    assert ("It is (c)" if typed == "a" else "(c)</summary>\n\nRight.") in hidden


def test_an_unknown_question_lists_the_others():
    with pytest.raises(lk.LabkitError, match="missing_tile"):
        exercises.guess("missing")
