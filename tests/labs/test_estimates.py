"""A lab's button estimates the chosen shape, and never passes one figure off as another."""

from dataclasses import replace
from unittest.mock import MagicMock

import pytest

from labkit.bench import Results, Suite, recorded
from labkit.bench.estimates import Timed, estimate_all, with_estimates
from labkit.labs import (
    copy_plan,
    copy_sweep,
    gemm_b1,
    gemm_fp8,
    gemm_weights,
    packing_speed,
    strided_request,
    transpose,
)
from labkit.ops.estimated import estimate_transpose
from labkit.viz import show

pytestmark = [pytest.mark.nvrtc, pytest.mark.usefixtures("no_gpu")]

CASE = "16384 x 16384 float32"
PADDED = Timed(
    lambda: estimate_transpose((16384, 16384), "float32", "padded"), CASE, "padded", 8 * 16384**2
)


def test_the_estimate_follows_the_shape_and_only_its_own_record_stands_beside_it():
    small, large = (
        packing_speed.run(packing_speed.Params("uint1", power)).estimates for power in (27, 30)
    )
    assert 6 < large["pack"].estimate.seconds / small["pack"].estimate.seconds < 8
    assert not small.is_measured
    assert large["unpack"].measured_seconds == pytest.approx(large["unpack"].estimate.seconds, 0.3)


@pytest.mark.parametrize(
    ("module", "params", "words"),
    [
        (transpose, {"rows": 700, "columns": 900}, "700 x 900 float32"),
        (copy_plan, {"src_step": 8}, "this copy"),
        (gemm_b1, {"m": 300, "n": 200, "k": 900, "kernel": "mma_and"}, "300 x 200 x 900"),
        (gemm_fp8, {"m": 300, "n": 200, "k": 256, "kernel": "mma"}, "300 x 200 x 256"),
        (strided_request, {"stride": 12}, "stride 12 keeps shared memory busy for 4 cycles"),
    ],
)
def test_the_button_names_the_card_and_the_shape(module, params, words):
    page = show(module.run(module.Params(**params))).html
    assert f"Estimated for NVIDIA H100 80GB HBM3: {words}" in page
    assert "no estimate" not in page and ">measured<" not in page


def test_another_cards_times_are_not_passed_off_as_an_h100s():
    results = recorded("transpose").only(CASE)
    same = estimate_all(CASE, [PADDED], replace(results, machine="NVIDIA H100 80GB HBM3"))
    assert "different cards" not in str(same)
    other = with_estimates(replace(results, machine="Tesla <T4>"), CASE, [PADDED])
    page = show(other).html
    assert "the measured times are from Tesla &lt;T4&gt;" in page and "<img" in page


@pytest.mark.parametrize(
    ("module", "params", "measure", "suite"),
    [
        (transpose, {"rows": 16384, "columns": 16384}, "measure_problem", "transpose"),
        (packing_speed, {}, "measure_pack_and_unpack", "packing"),
        (copy_sweep, {}, "measure_plans", "copies"),
        (gemm_fp8, {}, "compare", "gemm_fp8"),
        (gemm_b1, {"m": 4096, "n": 4096, "k": 4096}, "compare", "gemm_b1"),
    ],
)
def test_with_a_gpu_each_estimate_stands_beside_its_time(
    module, params, measure, suite, monkeypatch
):
    """The record plays the card, and one estimate plays them all."""
    estimate, results = PADDED.estimate().main, recorded(suite)
    monkeypatch.setattr("labkit.cuda.kernel.Kernel.estimate", lambda *_: estimate)
    monkeypatch.setattr(Suite, "label", lambda *_: results.only(*results.cases[:2]))
    if module in (gemm_fp8, gemm_b1):
        cases = [case for case in results.cases if case.startswith("4096 x 4096 x 4096")]
        monkeypatch.setattr(Suite, "label", lambda *_: results.only(*cases))
        monkeypatch.setattr(module, "limits_of_this_card", lambda *_: ())
    for name in (measure, "random_operands", "to_gpu", "patches"):
        monkeypatch.setattr(module, name, MagicMock(), raising=False)
    monkeypatch.setattr(module, "gpu_available", lambda: True)
    page = show(module.run(module.Params(**params))).html
    assert page.count(">estimate<") == page.count(">measured<") > 0 and "<img" in page


def test_a_failure_to_estimate_costs_nothing_else(monkeypatch, tmp_path):
    monkeypatch.setattr("labkit.cuda.kernel.Kernel.estimate", lambda *_: 1 / 0)
    result = transpose.run(transpose.Params("padded", 16384, 16384))
    assert result.runs[0].is_right and result.estimates["padded"].measured_seconds
    assert "padded has no estimate" in show(result).html

    with_estimates(result.recorded, CASE, [PADDED]).save(tmp_path / "results.json")
    assert Results.load(tmp_path / "results.json").measurements == result.recorded.measurements


def test_a_layers_estimate_stands_only_beside_its_own_record():
    row = gemm_weights.run(gemm_weights.Params(kernel="registers")).estimates["registers"]
    assert row.estimate.seconds == pytest.approx(row.measured_seconds, rel=0.3)
    other = gemm_weights.run(gemm_weights.Params(layer="1536 x 576", kernel="registers"))
    assert other.recorded is None and not other.estimates.is_measured
