"""What the text of lesson 09 claims, with each prompt followed as it is written."""

import pytest

from labkit.cuda import nvrtc_available
from labkit.ops.error_growth import QUANTISING


def test_the_accumulator_has_13_fraction_bits(lesson):
    assert lesson.total == 2**14 and lesson.promoted_total == 30_000
    assert lesson.right_option("fraction_bits") == f"{lesson.model.fraction_bits}."
    assert "13" not in lesson.in_sight_of("fraction_bits")


def test_the_toy_cuts_each_term(lesson):
    assert lesson.cut.tolist() == [16, 6, 2, 0]
    assert lesson.says(f"those bits were worth {lesson.terms.sum() - lesson.cut.sum()},")


def test_mma_keeps_every_bit(lesson):
    report = lesson.lab("accumulator").set("kernel", "mma").prediction
    assert lesson.says(f"All {report.fraction_bits}.")


def test_the_fast_sum_fails_only_on_positive_values(lesson):
    signed, positive = lesson.signed.errors, lesson.positive.errors
    assert 0.02 < signed[QUANTISING][-1] < 0.06
    assert signed["fast"][-1] < signed[QUANTISING][-1] / 5
    assert positive["fast"][-1] > 10 * positive[QUANTISING][-1] and positive["promoted"][-1] < 1e-3
    assert lesson.right_option("positive_values").startswith("Far larger")


def test_promotions_error_does_not_grow(lesson):
    lab = lesson.lab("error_growth").set("K up to", 65536)
    report = lab.prediction
    from_128 = report.errors["promoted"][report.ks.index(128) :]
    assert max(from_128) < 1.5 * from_128[0] and report.errors["fast"][-1] > 10 * from_128[0]
    assert lab.set("format", "e5m2").prediction.errors["e5m2"][-1] > 0.5


def test_the_toys_block_scales(lesson):
    assert lesson.output("scales last").split().count("380") == 2
    assert lesson.output("piece by piece").split().count(str(lesson.shares.sum())) == 2
    first, second = lesson.pieces.ravel()
    assert lesson.says(f"sum, {first + second}, is no use any more: {first} of it needs one")


def test_blocks_win_only_past_the_formats_range(lesson):
    assert lesson.errors["block"] < lesson.errors["row"] / 10
    errors = lesson.edited(("spread = 1e6", "spread = 1e3")).errors
    assert all(0.03 < error < 0.04 for error in errors.values()), errors


@pytest.mark.skipif(not nvrtc_available(), reason="machine code needs NVRTC")
def test_only_the_rtx_4090_has_an_fp8_mma(lesson):
    rtx_4090, h100 = lesson.output("count_opcodes(").splitlines()
    assert "QMMA" in rtx_4090 and "QMMA" not in h100 and "F2FP" in h100 and "HMMA" in h100


def test_the_tiles(lesson):
    largest, best = lesson.few_rows
    assert lesson.right_option("busy_multiprocessors") == f"{largest.tiles}." and best.tiles == 132
    assert "9 tiles" not in lesson.in_sight_of("busy_multiprocessors")
    largest, best = lesson.many_rows
    assert largest.waves == best.waves == 3
    assert lesson.says(
        f"fills {largest.tiles} of those places. The narrower one fills {best.tiles}"
    )


def test_where_the_limit_changes(lesson):
    lab = lesson.lab("gemm_fp8")
    found = [lab.set("M", m).prediction for m in (128, 256, 512, 1024)]
    assert [each.limit == "memory" for each in found] == [True, True, False, False]
    tiles = [(each.tile.cols, each.tile.tiles, each.tile.waves) for each in found]
    assert tiles == [(64, 128, 1), (128, 128, 1), (256, 128, 1), (256, 256, 2)]
