"""What the text of lesson 03 claims, with each prompt followed as it is written."""

import pytest

import labkit as lk


def test_six_ints_go_in_three_vectors(lesson):
    assert lk.max_common_vector(lesson.six, lesson.six) == 6
    assert (lesson.plan.vector_bits, lesson.plan.copies) == (64, 3)
    assert lesson.plan.limited_by == ("run length",)
    assert "whole number" in lesson.right_option("six_ints")
    in_sight = lesson.in_sight_of("six_ints")
    assert not any(words in in_sight for words in ("and a half", "overruns", "run length"))


def test_a_wide_copy_and_its_overrun(lesson):
    assert lesson.copied.tolist() == lesson.numbers.tolist()
    assert [(site.line, site.width) for site in lesson.wide_run.sites()] == [(5, 16), (5, 16)]
    assert lesson.trampled[6:].tolist() == [-1, -1]


def test_only_an_aligned_vector_is_copied(lesson):
    assert "Misaligned" in lesson.output("skip = 1")
    tries = {skip: lesson.edited(("skip = 1", f"skip = {skip}")) for skip in range(9)}
    assert [skip for skip, tried in tries.items() if tried.four.any()] == [0, 4, 8]


def test_one_float_of_padding_leaves_single_floats(lesson):
    assert (lesson.padded.vector_bits, lesson.padded.limited_by) == (32, ("stride",))
    assert lesson.says(f"row 1 starts at byte {4 * lesson.padded.dst(1, 0)}")


def test_mending_a_copy_and_breaking_it_three_ways(lesson):
    lab = lesson.lab("copy_plan")
    assert [lab.set("source padding", each).prediction.vector_bits for each in (3, 4)] == [32, 128]
    lab.set("source padding", 2).set("columns", 14).set("pointer bytes", 8)
    assert lab.prediction.limited_by == ("run length", "pointer", "stride")


@pytest.mark.nvrtc
def test_the_compiler_needs_a_promise(lesson):
    plain, promised = lesson.output("count_opcodes").splitlines()
    assert plain.endswith("{'STG.E': 6}")
    assert promised.count(":") == 2 and "'STG.E.128': 1" in promised and "'STG.E.64': 1" in promised


def test_sectors_and_their_cost(lesson):
    assert lesson.together.sectors == lesson.together.ideal == 1
    assert lesson.spread.sectors == 4 * lesson.spread.ideal
    speed = lesson.results.value
    assert 0.2 < speed("stride", "float stride 8") / speed("stride", "float stride 1") < 0.3


def test_width_hardly_matters_above_a_byte(lesson):
    speed = lesson.results.value
    assert speed("width", "32-bit") > 0.9 * speed("width", "128-bit") > speed("width", "8-bit")
    assert lesson.right_option("narrow_copy") == "About as fast."
    assert "GB/s" not in lesson.in_sight_of("narrow_copy")


def test_which_alignment_loses_most(lesson):
    worst = lesson.lab("copy_sweep").prediction["1-byte aligned"]
    assert (worst.vector_bits, worst.reads.sectors, worst.reads.ideal) == (8, 2, 1)
    one, *others, best = (
        lesson.results.value("alignment", f"{size}-byte aligned") for size in (1, 2, 4, 8, 16)
    )
    assert one < 0.8 * best and min(others) > 0.87 * best


def test_the_five_destinations(lesson):
    assert [plan.vector_bits for plan in lesson.plans] == [128, 32, 64, 64, 32]
