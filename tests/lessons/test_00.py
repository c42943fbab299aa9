"""What the text of lesson 00 claims, with its prompt followed as it is written."""

import pytest


def test_every_second_word_takes_two_wavefronts(lesson):
    assert "1 wavefront" in lesson.output("4 * lane for")
    assert lesson.prediction.wavefronts == 2
    assert lesson.right_option("every_second_word") == "Two."


def test_nothing_in_sight_gives_the_guess_away(lesson):
    in_sight = lesson.in_sight_of("every_second_word")
    assert "2 wavefronts" not in in_sight and "2-way" not in in_sight
    fold = 'exercises.folded("After you have guessed: the prediction", prediction)'
    assert "2 wavefronts" in lesson.edited((fold, "prediction")).in_sight_of("every_second_word")


def test_the_kernel_does_as_predicted(lesson):
    assert lesson.out.tolist() == list(range(0, 64, 2))
    assert lesson.run.request(space="shared", op="load").wavefronts == 2
    (load,) = lesson.run.sites(space="shared", op="load")
    assert lesson.says(f"the shared load, under line {load.line}")


def test_another_stride_runs_too(lesson):
    other = lesson.edited(("stride = 2", "stride = 40"), until=".simulate(")
    assert (
        other.run.request(space="shared", op="load").wavefronts == other.prediction.wavefronts == 8
    )


def test_a_wavefront_costs_a_cycle(lesson):
    assert lesson.timed.cycles == pytest.approx([1, 2, 32], rel=0.1)
    assert lesson.says("can take 32 times as long")


def test_the_odd_strides_have_no_conflict(lesson):
    lab = lesson.lab("strided_request")
    free = [stride for stride in range(2, 13) if lab.set("stride", stride).prediction.conflict_free]
    assert free == [3, 5, 7, 9, 11]


def test_progress_lists_every_lesson_with_exercises(lesson):
    shown = lesson.output("exercises.progress()")
    assert "You have passed" in shown and "01 layouts" in shown and "sign_extend" in shown
