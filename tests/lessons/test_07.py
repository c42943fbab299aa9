"""What the text of lesson 07 claims, with each prompt followed as it is written."""

import pytest

from labkit.bench.suites.gemm_b1 import TILE_SHAPES, tile_case
from labkit.cuda import count_opcodes, nvrtc_available

CUBE, LONG = "8192 x 8192 x 8192", "8192 x 8192 x 65536"


def test_xor_is_several_times_slower(lesson):
    assert lesson.slowdown > 4
    assert "imitates" in lesson.right_option("slow_xor")
    assert "AND.POPC" not in lesson.in_sight_of("slow_xor")


@pytest.mark.skipif(not nvrtc_available(), reason="machine code needs NVRTC")
def test_an_h100_runs_two_ands(lesson):
    assert count_opcodes(lesson.xor_mma.sass("sm_80"))["BMMA.168256.XOR.POPC"] == 1
    assert count_opcodes(lesson.xor_mma.sass("sm_90"))["BMMA.168256.AND.POPC"] == 2
    assert any("CALL" in line for line in lesson.listing)


def test_the_smallest_case(lesson):
    ones = lesson.x.sum() + lesson.y.sum()
    assert lesson.says(f"have {ones} ones. Each of the {lesson.both} places")
    assert (
        lesson.says(f"the other {lesson.differ} ones") and lesson.differ == ones - 2 * lesson.both
    )
    assert lesson.dot == (2 * lesson.x - 1) @ (2 * lesson.y - 1)


def test_the_patches_are_found(lesson):
    assert lesson.found.mean() > 0.9 and abs(lesson.distances.mean() - 64) < 4


def test_rung_5_is_much_faster_than_rung_4(lesson):
    assert lesson.h100.value(CUBE, "pipelined") > 1.3 * lesson.h100.value(CUBE, "mma_and")


def test_the_result_sets_the_limit(lesson):
    result_mib = lesson.roofline.nbytes // 2**20 - 2 * 8
    assert lesson.right_option("size_of_the_result") == f"{result_mib} MiB."
    assert lesson.moving_us > lesson.computing_us
    assert lesson.roofline.ceiling < lesson.rate["wgmma AND"]
    assert "272" not in lesson.in_sight_of("size_of_the_result")


def test_few_rows_take_the_small_tile(lesson):
    assert TILE_SHAPES[1][:2] == (64, 4096)
    tried = lesson.by_tile.only(tile_case(TILE_SHAPES[1])).measurements
    quickest = max(tried, key=lambda each: each.value)
    assert lesson.right_option("tile_for_few_rows") == f"{quickest.name}."


def test_the_labs_prompts(lesson):
    lab = lesson.lab("gemm_b1")
    assert "swizzled rows" in lab.set("kernel", "pipelined").text
    assert lab.set("kernel", "tuned").set("K: bits", 65536).prediction.limit != "memory"
    speed = lesson.h100.value
    assert speed(LONG, "tuned") / speed(LONG, "wgmma") < speed(CUBE, "tuned") / speed(CUBE, "wgmma")
    cut = lab.set("M: patches", 64).set("N: patches", 256).prediction.cut
    assert (cut.tile, cut.parts_of_k) == ((64, 32), 16)
