"""What the text of lesson 11 claims, with each prompt followed as it is written."""

import numpy as np
import pytest

import labkit as lk
from labkit.ops.hopper.trial import hopper_available
from tests.lessons.trials import is_clean, kinds

MEND = ("landed.wait(0);\n    sum", "landed.wait(box % 2);\n    sum")


def test_the_first_try_reads_too_early(lesson):
    assert (lesson.too_early == -1).all() and kinds(lesson.first)[0] == "early read"
    assert lesson.right_option("missing_tile").endswith("still under way.")
    in_sight = lesson.in_sight_of("missing_tile")
    assert not any(words in in_sight for words in ("early read", "wait", "later"))


def test_the_barrier_cures_it(lesson):
    assert is_clean(lesson.second) and (lesson.loaded == lesson.box).all()
    actions = [event.action for event in lesson.second.timeline.events]
    assert actions[-5:] == ["fill", "wait", "full", "pass", "read"]


@pytest.mark.parametrize(("count", "kind"), [("132", "deadlock"), ("64", "wrong byte count")])
def test_announcing_other_bytes(lesson, count, kind):
    edited = lesson.edited(("expect(128)", f"expect({count})"), until="second = ")
    assert kinds(edited.second) == [kind]


def test_a_box_at_the_edge_counts_its_zeros(lesson):
    assert (lesson.at_edge == np.pad(lesson.matrix, (0, 2))[8:, 8:16]).all()
    assert lesson.right_option("overhanging_bytes").startswith(f"{lesson.boxes.box_bytes},")


def test_the_swizzle_is_that_of_lesson_05(lesson):
    assert lk.bank_conflicts([128 * (lane % 8) for lane in range(32)], 16).ways == 8
    swizzled = lk.SwizzledLayout(lk.Swizzle(3, 4, 3), lk.Layout((8, 128), (128, 1)))
    for (row, column), _, address, _ in lesson.lab("tensor_box").prediction.chunks:
        assert address == swizzled(row, 4 * column)


def test_the_box_labs_prompts(lesson):
    lab = lesson.lab("tensor_box")
    assert lab.set("tile address", 128).prediction.chunks[0].address == 144
    lab.set("tile address", 0).set("box columns", 16).set("swizzle bytes", 64)
    chunks = lab.prediction.chunks
    moved = [chunk for place, chunk in enumerate(chunks) if chunk.address != 16 * place]
    assert moved[0].first[0] == 2
    assert "must fit in the swizzle" in str(lab.set("box columns", 32).error)


def test_the_second_wait_passes_at_once(lesson):
    assert kinds(lesson.twice)[0] in ("early read", "wrong parity")
    assert lesson.right_option("second_wait") == "It passes at once."
    assert "passes" not in lesson.in_sight_of("second_wait")


def test_mending_two_boxes(lesson):
    mended = lesson.edited(MEND, until="twice = ")
    assert is_clean(mended.twice)
    assert (mended.sums == lesson.matrix[:4, :8] + lesson.matrix[4:8, :8]).all()
    no_meeting = ("__syncthreads();  // the barrier is set up, and", "//")
    unsafe = lesson.edited(MEND, no_meeting, until="twice = ")
    assert {"barrier not set up", "early refill"} <= set(kinds(unsafe.twice))


def test_the_first_look_finds_nothing(lesson):
    assert (lesson.before, lesson.after) == (0, 32)
    assert lesson.cycles[0] > 200 or not hopper_available()
