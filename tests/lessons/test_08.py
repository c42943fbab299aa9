"""What the text of lesson 08 claims, with each prompt followed as it is written."""

import numpy as np
import pytest

import labkit as lk
from labkit.formats import float_type
from labkit.formats.fields import bit_fields
from labkit.ops.weights import compare_formats

SLIP = """bits = large.bits + align(small, large.exponent).bits
    return round_to_code(normalise(Unpacked(large.sign, bits, large.exponent)))"""
MENDED = (
    "aligned = align(small, large.exponent).bits",
    "bits = large.bits + aligned if large.sign == small.sign else large.bits - aligned",
    "sign = large.sign if bits else large.sign & small.sign",
    "return round_to_code(normalise(Unpacked(sign, bits, large.exponent)))",
)


def test_the_sum_stops_at_a_gap(lesson):
    assert lesson.total == 16 and lesson.rounded([17, 18], "e4m3").tolist() == [16, 18]
    assert lesson.right_option("what_stopped_the_sum").endswith("but not 17.")
    in_sight = lesson.in_sight_of("what_stopped_the_sum")
    assert "448" not in in_sight and "18" not in in_sight


def test_the_fields_of_13(lesson):
    fields = bit_fields(lk.encode(13, "e4m3"), "e4m3")
    assert lesson.says(f"3 + 7 = {fields.exponent}") and lesson.says(f"here {fields.mantissa}.")
    assert (lesson.tiny[2:] == 2 * lesson.tiny[1:-1]).all()


@pytest.mark.parametrize(
    ("format", "bits", "value"),
    [
        ("e4m3", "00000001", 2**-9),
        ("e4m3", "10000000", 0),
        ("e4m3", "01111111", np.nan),
        ("e5m2", "01111100", np.inf),
    ],
)
def test_the_codes_to_find(lesson, format, bits, value):
    lab = lesson.lab("float_bits").set("format", format)
    for position, bit in enumerate(reversed(bits)):
        lab.set(str(position), bit == "1")
    np.testing.assert_equal(lk.decode(lab.prediction.code, format), value)
    assert lesson.says(f"`{bits}`")


def test_rounding(lesson):
    assert lesson.table[2].tolist() == [2, 2, 3, 3, 4, 4]
    assert lesson.means["nearest_even"] == lesson.means["toward_zero"] == 16
    assert lesson.means["stochastic"] == pytest.approx(100, abs=3)
    assert lesson.rounded(464, "e4m3", saturate=False) == float_type("e4m3").max == 448
    normal = lesson.values[(lesson.values >= 2**-6) & (lesson.values <= 448)]
    assert np.abs(lesson.rounded(normal, "e4m3") / normal - 1).max() < 1 / 16


def test_blocks_rescue_the_toys_small_values(lesson):
    shared, in_blocks = lesson.panels.values()
    assert shared[1][0] == "40" and shared[3][:4] == ["0"] * 4
    assert in_blocks[3] == in_blocks[0]


def test_only_the_narrow_format_gains_from_blocks(lesson):
    spread, median = lesson.weights.std(axis=0), lesson.median
    assert spread[5] / np.median(spread) == pytest.approx(100, rel=0.2)
    assert median["e2m1", "tensor"] == 1 and median["e2m1", "mx"] < 0.2
    assert median["e4m3", "tensor"] < 1.1 * median["e4m3", "mx"]
    assert lesson.right_option("who_gains_from_blocks") == "E2M1's."
    assert "100.0%" not in lesson.in_sight_of("who_gains_from_blocks")


def test_the_rounding_lab(lesson):
    lab = lesson.lab("float_rounding")

    def share_lost(label, value):
        report = lab.set(label, value).prediction
        return report.became_zero / report.count

    assert share_lost("times 2 to the", -10) == pytest.approx(2 / 3, abs=0.03)
    assert share_lost("scale", "tensor") == 0
    assert share_lost("data", "uneven rows") == pytest.approx(1 / 5, abs=0.01)
    assert share_lost("scale", "row") == 0 and abs(lab.prediction.mean_growth) < 0.002
    growth = lab.set("rounding", "toward_zero").prediction.mean_growth
    assert growth == pytest.approx(-0.04, abs=0.005)


def test_one_large_column(lesson):
    bell, _, spiked = (layer.outcomes for layer in lesson.synthetic.layers)
    growth = {name: spiked[name].error / bell[name].error for name in bell}
    assert max(growth, key=growth.get) == "int4 row" and growth["int4 row"] > 3
    assert lesson.right_option("one_large_column") == "`int4`, with a scale for each row."
    assert all(layer.outcomes["e4m3 tensor"].error < 0.03 for layer in lesson.synthetic.layers)
    assert 8 * lesson.synthetic.totals["int4 block 128"].nbytes / lesson.synthetic.size == 4.25


def test_a_file_of_ones_own_gets_twelve_recipes(lesson, tmp_path):
    lesson.save_file({"layer": lesson.weights}, path := tmp_path / "model.safetensors")
    mine = lesson.edited(('my_weights = ""', f"my_weights = {str(path)!r}"))
    assert "ternary" in mine.output("my_weights = ") and len(compare_formats(path).totals) == 12


def test_the_sticky_bit_breaks_a_false_tie(lesson):
    assert [label.split()[-1] for label in lesson.labels] == ["8", "8", "10"]
    assert lesson.chopped[-1][-1] == "0" and lesson.sticking[-1][-1] == "1"
    assert lesson.steps.value == 14
    assert lesson.right_option("without_the_sticky_bit") == f"{lesson.careless:g}."


def test_the_addition_lab(lesson):
    lab = lesson.lab("float_addition")
    sums = [lab.set("two numbers", each).prediction for each in ("8, 1", "10, 1", "1.25, -1")]
    assert [each.value for each in sums] == [8, 12, 0.25]
    assert sums[2].added.exponent - sums[2].normalised.exponent == 2
    last = lab.set("two numbers", "1, -0.0001").set("rounding", "toward_zero").prediction
    assert last.aligned.bits == 1 and last.value == 0.875


def test_the_answer_mends_the_adder(lesson):
    assert "1 + (-1) = -2" in lesson.output("def my_add") and lesson.says(" ".join(MENDED))
    mended = lesson.edited((SLIP, "\n    ".join(MENDED)))
    assert "\n0 of 61,504" in mended.output("def my_add")


def test_four_lanes(lesson):
    assert lesson.agree
    assert lesson.right_option("four_lanes_of_ones") == f"{lesson.lane_total:g}."


def test_to_think_about(lesson):
    just_over = 17 + 2**-30
    assert lesson.rounded(just_over, "e4m3") == 18
    assert lesson.rounded(np.float32(just_over), "e4m3") == 16
    assert 8 * lk.quantize(lesson.weights, "e2m1", "mx").nbytes / lesson.weights.size == 4.25
