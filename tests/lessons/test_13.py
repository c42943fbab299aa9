"""What the text of lesson 13 claims, with each prompt followed as it is written."""

import numpy as np
import pytest

import labkit as lk
from labkit import exercises
from labkit.analysis.timing.card import find_card
from labkit.cuda import nvrtc_available
from labkit.ops.gemm.weights.ladder import LADDER


def test_a_quarter_of_the_bytes_is_no_faster(lesson):
    assert lesson.right_option("a_quarter_of_the_bytes") == "It is no faster."
    assert lesson.times["registers"] > 0.9 * lesson.plain_time
    assert "kernel takes 1" not in lesson.in_sight_of("a_quarter_of_the_bytes")
    assert 2 * lesson.n * lesson.k / lesson.plain_time * 1e6 > 0.8 * lesson.bytes_a_second


def test_the_small_group(lesson):
    assert lesson.codes.tolist() == lk.quantize(lesson.group, "int4").values.unpack().tolist()
    assert abs(lesson.codes * lesson.scale - lesson.group).max() <= lesson.scale / 2
    assert lesson.spiked.tolist() == [0, 0, 14, 0, 0, 0, 0, 0]
    assert lesson.right_option("one_large_weight") == "The other seven all become 0."
    assert "0.0, 0.0" not in lesson.in_sight_of("one_large_weight")


def test_it_downloads_nothing_unasked(lesson):
    assert (lesson.my_model, lesson.layer.name) == ("", "made-up weights")


def test_groups_and_formats(lesson):
    lab = lesson.lab("weight_formats")
    steps = [lab.prediction, *(lab.set("group", size).prediction for size in (128, 32, 16))]
    errors = [step.error for step in steps]
    assert errors == sorted(errors, reverse=True)
    assert lesson.says(
        f"take {steps[1].bits:g} bits a weight, and groups of 16 take {steps[3].bits:g}"
    )

    lab.set("group", 128)
    formats = ("uint4 with zero points", "MXFP4", "NVFP4")
    tried = [lab.set("format", format).prediction for format in formats]
    best = min(tried, key=lambda levels: levels.error)
    assert best.format == "NVFP4" and lesson.says(f"at {best.bits:.1f} bits a weight")
    assert [each.quantized.blocks.width for each in tried] == [128, 32, 16]


def test_what_the_model_loses(lesson):
    def rise(name):
        return lesson.quality.value("perplexity", name) / lesson.quality.value(
            "perplexity", "bfloat16"
        )

    assert max(rise("int8 row"), rise("e4m3 row")) < 1.03
    assert rise("e2m1 nvfp4 16") < 1.2 and 1.75 < rise("int4 row") < 2
    assert min(rise("uint3 block 128 zp"), rise("ternary tensor")) > 3


def test_a_q4_0_block(lesson):
    data, codes = lesson.q4_0.tobytes("Q4_0"), lesson.q4_0.values.unpack().astype(int) + 8
    assert len(data) == 18 and data[2] == codes[0] | codes[16] << 4


def test_the_budget_of_instructions(lesson):
    card = find_card("H100")
    rate = card.multiprocessors * 128 * card.clock
    assert lesson.instructions_a_second == pytest.approx(rate, rel=0.02)
    assert lesson.bytes_a_second == pytest.approx(32 / card.dram_read_sector, rel=0.05)
    assert lesson.says(f"about {lesson.budget[4]:.0f} instructions for a weight")
    if nvrtc_available():
        times = lesson.obvious.main.times
        assert times["latency"] > times["issue slots"] > 2 * times["DRAM"]


def test_a_code_in_the_half_1024(lesson):
    assert lesson.halves.tolist() == list(range(1024, 1040))
    assert lesson.right_option("code_into_1024") == f"{lesson.halves[5]:.0f}."
    assert "1029" not in lesson.in_sight_of("code_into_1024")


def test_finding_the_order(lesson):
    lab = lesson.lab("weight_order")
    assert (lab.prediction.pairs[0], lab.set("step", 3).prediction.right_steps) == ((0, 4), 0)
    assert lab.set("order", "0 2 4 6 1 3 5 7").prediction.right_steps == 4
    assert lesson.says("`0 2 4 6 1 3 5 7`")
    codes = [lab.prediction.code(weight) for weight in range(8)]
    word = np.uint32([lab.prediction.word])
    assert lk.PackedTensor.frombuffer(word, "uint4", 8, order="awq").unpack().tolist() == codes


def test_lane_0_holds_neighbours_four_places_apart(lesson):
    for first, second in lesson.pairs:
        row, column = map(int, first.split(":"))
        assert (column % 2, second) == (0, f"{row}:{column + 1}")
    for word, places in enumerate(lesson.lane_0):
        assert {int(place.split(":")[1]) // 16 for place in places} == {word}


def test_the_ladder(lesson):
    for number, rung in enumerate(LADDER, 1):
        assert lesson.says(f"{number}. [{rung.name}](../kernels/{rung.file})")
    times = lesson.times
    assert 1.6 < times["registers"] / times["reordered"] < 2.8
    assert times["reordered"] < lesson.plain_time < times["dequantize_first"]


def test_many_tokens(lesson):
    assert lesson.gains[1] > 2 and lesson.gains[2048] < 1.2
    assert lesson.right_option("many_tokens") == "It has lost nearly all of its lead."
    assert "M = 2,048: " not in lesson.in_sight_of("many_tokens")


def test_the_learners_kernel_runs_the_layer(lesson):
    assert lesson.errors["your kernel"] == 1 and 0.05 < lesson.errors["lk.gemm"] < 0.25
    exercise = exercises.task("int4_layer")
    gap = "    // Add the products of columns `column` to `column + 7` to sum.\n"
    before, after = exercise.stub.split(gap)
    answer = exercise.solution.removeprefix(before).removesuffix(after)
    errors = lesson.edited((gap, answer), until="int4_layer.simulate").errors
    assert errors["your kernel"] == pytest.approx(errors["lk.gemm"], rel=1e-4)


def test_when_fewer_bits_pay(lesson):
    lab = lesson.lab("gemm_weights")
    int4, tokens = lab.prediction, np.arange(1, 400)
    for bits, about in (4.125, 70), (16, 280):
        times = int4.microseconds(bits, tokens)
        assert tokens[np.argmax(np.diff(times) > 0.1)] == pytest.approx(about, rel=0.15)
        assert lesson.says(f" {about} tokens")
    assert lab.set("format", "ternary").prediction.gain == pytest.approx(2 * int4.gain, rel=0.05)
    assert lab.set("tokens", 2048).prediction.gain == 1
