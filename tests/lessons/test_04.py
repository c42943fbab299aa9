"""What the text of lesson 04 claims, with each prompt followed as it is written."""

import math

import pytest


def test_a_column_takes_32_times_as_long(lesson):
    assert lesson.opening.cycles == pytest.approx([1, 32], rel=0.1)
    assert lesson.right_option("row_or_column") == f"{lesson.column.cycles} times as long."
    in_sight = lesson.in_sight_of("row_or_column")
    assert not any(words in in_sight for words in ("32 times", "32-way", "Clock cycles"))


def test_the_toy(lesson):
    assert lesson.toy_rows.conflict_free and lesson.padded_columns.conflict_free
    assert lesson.says(f"That is a {lesson.toy_columns.ways}-way")
    assert lesson.broadcast.wavefronts == 2


def test_one_word_for_all_is_a_broadcast(lesson):
    assert lesson.same_word.wavefronts == 1 and lesson.right_option("one_word_for_all") == "One."
    in_sight = lesson.in_sight_of("one_word_for_all").partition("Guess:")[2]
    assert "broadcast" not in in_sight and "1 wavefront" not in in_sight


def test_a_strides_conflict_is_its_common_divisor_with_32(lesson):
    assert lesson.ways == {stride: math.gcd(stride, 32) for stride in lesson.ways}
    lab = lesson.lab("strided_request")
    ways = [lab.set("stride", stride).prediction.ways for stride in (12, 20, 40)]
    assert lesson.says("They are {}-way, {}-way and {}-way".format(*ways))


def test_wide_accesses(lesson):
    assert lesson.float4_row.wavefronts == lesson.float4_row.ideal == 4
    assert [case.cycles for case in lesson.cases.values()] == [1, 4, 32, 2, 4]
    assert lesson.timed.cycles == pytest.approx([1, 4, 32, 2, 4], rel=0.1)


def test_more_padding_is_not_better(lesson):
    lab = lesson.lab("tile_access")
    assert [lab.set("row padding", each).prediction.report.ways for each in (1, 2)] == [1, 2]
    assert "multiple of 4" in str(lab.set("elements a lane", 4).error)
    assert lab.set("row padding", 4).prediction.report.conflict_free


def test_what_padding_gains_in_a_transpose(lesson):
    assert 1.2 < lesson.gain < 2
    assert lesson.right_option("gain_from_padding") == "Between 1.2 and 2 times."
    assert f"{lesson.gain:.1f} times" not in lesson.in_sight_of("gain_from_padding")
    speed = lesson.ladder.value
    assert speed(lesson.case, "padded") > 0.85 * speed(lesson.case, "device copy")
