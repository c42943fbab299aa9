"""A lab's button estimates the chosen shape, and never passes one figure off as another."""

from dataclasses import replace

import pytest

from labkit.bench import Results
from labkit.bench.estimates import Timed, estimate_all, with_estimates
from labkit.bench.suites.transpose import SUITE
from labkit.labs import (
    copy_plan,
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
    recorded = SUITE.recorded().only(CASE)
    same = estimate_all(CASE, [PADDED], replace(recorded, machine="NVIDIA H100 80GB HBM3"))
    assert "different cards" not in str(same)
    other = with_estimates(replace(recorded, machine="Tesla <T4>"), CASE, [PADDED])
    page = show(other).html
    assert "the measured times are from Tesla &lt;T4&gt;" in page and "<img" in page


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
