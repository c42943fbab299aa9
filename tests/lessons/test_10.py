"""What the text of lesson 10 claims, with each prompt followed as it is written."""

import re

from labkit.exercises.lesson_10 import STEPS
from labkit.magic import cell_of


def body_of(cell):
    return cell.partition("\n")[2].strip()


def test_each_step_starts_from_an_empty_body():
    assert all(step.stub.endswith(") {\n}\n") for step in STEPS)


def test_what_fusing_gains(lesson):
    assert 1.5 < lesson.gain < 3.5 and lesson.count_bytes == 256 * 2**20
    assert lesson.right_option("gain_from_fusing") == "Two or three times."
    assert f"{lesson.gain:.1f} times" not in lesson.in_sight_of("gain_from_fusing")


def test_the_toy_ballot_and_shuffles(lesson):
    assert lesson.ballot == 0b10001101
    assert lesson.stages["after gap 2"].tolist() == [0b10001101] * 4


def test_the_lessons_kernels_stand_in_and_are_right(lesson):
    for cell in ("step_1 = ", "step_2 = ", "step_3 = ", "for width in"):
        wrong = re.findall(r": (\d+) (?:of [\d,]+ )?wrong", lesson.output(cell))
        assert set(wrong) == {"0"}
    assert "the lesson's own stands in" in lesson.output("step_3 = ")
    assert not any(run.problems for run in (lesson.step_1, lesson.step_2, lesson.step_3))


def test_a_learners_kernel_takes_over_once_it_passes(lesson):
    step = STEPS[1]
    written = body_of(step.solution).replace("bits", "votes")
    done = lesson.edited((body_of(step.stub), written), until="step_2 = ")
    assert "votes" in cell_of(done.kernel) and "stands in" not in done.output("step_2 = ")


def test_what_each_step_saves(lesson):
    assert lesson.written[0] == 30 * lesson.written[1] == 30 * lesson.written[2]
    assert lesson.loads[2] < lesson.loads[1] / 10


def test_the_search(lesson):
    assert lesson.found.indices[:, 0].tolist() == [0, 1, 2]
    report = lesson.report
    assert report.footprint.float_bytes == 72 * report.footprint.code_bytes
    assert 0.5 < report.recall < 0.8 and report.reranked_recall > 0.95
    assert lesson.right_option("recall_of_codes") == "Between 50% and 80%."
    assert f"{report.recall:.0%}" not in lesson.in_sight_of("recall_of_codes")


def test_short_codes_need_a_long_shortlist(lesson):
    lab = lesson.lab("neighbours").set("bits an item", 64)
    recalls = [lab.set("shortlist", each).press().reranked_recall for each in (100, 300)]
    assert recalls[0] < 0.95 < recalls[1]
