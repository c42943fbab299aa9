import numpy as np
import pytest

from labkit.bench.gemm_shared import shape_text
from labkit.cuda import current_gpu, gpu_available, to_cpu, to_gpu
from labkit.labs import accumulator, error_growth, gemm_b1, gemm_fp8, patches
from labkit.ops.error_growth import QUANTISING


@pytest.mark.parametrize("module", [gemm_b1, gemm_fp8])
def test_with_no_gpu_the_record_is_of_the_nearest_shape(no_gpu, module):
    recorded = module.run(module.Params(m=4000, n=4500, k=5000, kernel="tuned")).recorded
    assert recorded.results.provenance.startswith("recorded")
    assert recorded.results.cases[0].startswith("4096 x 4096 x 4096")
    assert recorded.chosen == "tuned"


@pytest.mark.parametrize("module", [gemm_b1, gemm_fp8])
@pytest.mark.parametrize(("name", "value"), [("m", 0), ("n", -3), ("k", 10**9)])
def test_a_shape_out_of_range_is_refused_in_place(module, name, value):
    lab = module.lab()
    lab.controls[name].value = value
    assert f"{name.upper()} is {value:,}" in lab.prediction_view.value
    assert lab.button.disabled


def test_the_limit_moves_from_memory_to_the_instruction(no_gpu):
    lab = gemm_b1.lab()
    assert lab.prediction.limit == "memory"
    lab.controls["k"].value = 65536
    assert lab.prediction.limit == "wgmma AND"
    lab.controls["kernel"].value = "naive"
    assert lab.prediction.limit == "popcount"


@pytest.mark.parametrize(
    ("kernel", "instruction"),
    [("cores", "float32 multiply-add"), ("mma", "mma.sync E4M3"), ("tuned", "wgmma E4M3")],
)
def test_the_fp8_roofline_is_that_of_the_rung(no_gpu, kernel, instruction):
    assert gemm_fp8.predict(gemm_fp8.Params(kernel=kernel)).limit == instruction


@pytest.mark.parametrize("module", [gemm_b1, gemm_fp8])
def test_no_recorded_rung_beats_the_ceiling_predicted_for_it(no_gpu, module):
    recorded = module.SUITE.recorded()
    for shape in module.SHAPES:
        case = shape_text(shape) + (", fast" if module is gemm_fp8 else "")
        for rung in module.LADDER:
            ceiling = module.predict(module.Params(*shape, kernel=rung.name)).ceiling
            assert recorded.value(case, rung.name) <= ceiling, (case, rung.name)


def test_the_printed_call_gives_the_same_reports(no_gpu):
    lab = gemm_b1.lab(k=100, kernel="tiled")
    names = {}
    exec(lab.call(), names)
    assert names["predict"](names["params"]) == lab.prediction


@pytest.mark.parametrize("device", [to_cpu, pytest.param(to_gpu, marks=pytest.mark.gpu)])
def test_descriptors_are_the_same_across_blocks(monkeypatch, device):
    monkeypatch.setattr(patches, "_BITS_AT_ONCE", 1000)
    pixels = patches.patches(patches.photograph(), 35)
    first, second = patches.pixel_pairs(101)
    bits = to_cpu(patches.descriptors(device(pixels), 101).unpack())
    np.testing.assert_array_equal(bits, pixels[:, first] > pixels[:, second])


def test_error_grows_with_k_only_for_the_fast_accumulator():
    errors = error_growth.lab(distribution="positive").prediction.errors
    assert errors["fast"][-1] > 20 * errors["fast"][0]
    assert errors["promoted"][-1] < 2 * errors["promoted"][2]
    assert errors["float32"][-1] < 1e-6 < errors[QUANTISING][-1]


@pytest.mark.parametrize("format", ["e4m3", "e5m2"])
def test_accumulator_lab_measures_or_says_why_not(format):
    lab = accumulator.lab(format=format)
    assert lab.prediction.fraction_bits in FRACTION_BITS.values()
    lab.button.click()
    assert lab.error is None
    assert ("fraction bits" if gpu_available() else "only a GPU") in lab.result_view.value


# As measured on an H100.
FRACTION_BITS = {"cores": 23, "mma": 23, "wgmma": 13, "tuned": 13}


@pytest.mark.parametrize(("kernel", "bits"), FRACTION_BITS.items())
def test_the_accumulator_lab_predicts_for_the_rung(no_gpu, kernel, bits):
    prediction = accumulator.predict(accumulator.Params(kernel=kernel))
    assert prediction.fraction_bits == bits and f'"{kernel}"' in str(prediction)


@pytest.mark.gpu
@pytest.mark.hopper
@pytest.mark.parametrize("kernel", FRACTION_BITS)
def test_hopper_keeps_the_bits_that_the_lab_predicts(kernel):
    params = accumulator.Params(kernel=kernel)
    assert accumulator.run(params).survives == accumulator.predict(params).survives


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("module", "params"),
    [(gemm_b1, {"op": "and"}), (gemm_b1, {"op": "dot"}), (gemm_fp8, {"accumulate": "fast"})],
)
def test_run_measures_on_this_card(module, params):
    pytest.importorskip("torch")
    lab = module.lab(m=301, n=203, k=1234, **params)
    lab.button.click()
    assert lab.error is None
    results = lab.result.results
    assert results.provenance.startswith(f"recorded when this ran: {current_gpu().name}")
    assert {found.role for found in results.measurements} == {"ours", "peer", "ceiling"}


def test_the_fp8_lab_names_the_tile_of_the_tuned_rung(no_gpu):
    lab = gemm_fp8.lab(m=64, n=2112, k=7168)
    assert "132 tiles of 64 x 16" in str(lab.prediction)
    lab.controls["n"].value = 256
    assert "with a relay of" in str(lab.prediction)
    lab.controls["accumulate"].value = "fast"
    assert "16 tiles of 64 x 16 in 1 wave" in str(lab.prediction)
    lab.controls["kernel"].value = "wgmma"
    assert "tiles" not in str(lab.prediction)
