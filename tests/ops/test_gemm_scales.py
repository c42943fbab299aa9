"""An FP8 GEMM equals the product of its dequantised operands, however the scales come."""

import ml_dtypes
import numpy as np
import pytest

import labkit as lk
from labkit.cuda import current_gpu, to_cpu, to_gpu
from labkit.ops.gemm.fp8_ladder import LADDER
from labkit.ops.gemm.simulated import simulate_gemm_e5m2, simulate_gemm_fp8

on_either_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)]
)

# The tensor cores can apply the first kinds, but not the second.
WHOLE_STEPS = ["tensor", "row", 128, 256, (128, 128), (96, 128), (256, 384), (7, 1000)]
WITHIN_A_STEP = ["mx", 96, (128, 1), (128, 32), (3, 5), 192]
# Of the two operands. In the second and third, the products of their scales underflow.
MAGNITUDES = [(1, 1), (1e-18, 1e-18), (1e-30, 1e-5), (1e30, 1e-30), (1e17, 1e18)]


def quantized(values, format, kind):
    if isinstance(kind, str):
        return lk.quantize(values, format, kind)
    return lk.quantize(values, format, "block", block=kind)


def random_problem(seed, kinds, most_rows=200):
    rng = np.random.default_rng(seed)
    k = int(rng.choice([1, 31, 128, 192, 256, 300, 700]))
    operands = []
    for magnitude in MAGNITUDES[seed % len(MAGNITUDES)]:
        rows = int(rng.choice([1, 2, 4, 128, *rng.integers(1, most_rows, 4)]).clip(max=most_rows))
        # Neighbouring blocks get different scales, so that a misread one shows.
        spread = 2 ** rng.uniform(-3, 0, (rows, 1)) * 2.0 ** -(np.arange(k) // 32 % 5)
        values = np.float32(rng.standard_normal((rows, k)) * spread * magnitude)
        kind = kinds[rng.integers(len(kinds))]
        operands.append(quantized(values, str(rng.choice(["e4m3", "e5m2"])), kind))
    return operands


def assert_is_product(result, a, b, relative=2.0**-8):
    """The default is what the tensor cores may lose, on the scale of each result's own terms."""
    x, y = (to_cpu(each.dequantize()).astype(np.float64) for each in (a, b))
    bound = relative * (abs(x) @ abs(y).T) + x.shape[1] * 2.0**-149
    assert (abs(to_cpu(result) - x @ y.T) <= bound).all(), (a.blocks, b.blocks)


@pytest.mark.parametrize("seed", range(60))
def test_any_results_of_quantize_on_the_cpu(seed):
    a, b = random_problem(seed, WHOLE_STEPS + WITHIN_A_STEP * (seed % 2))
    result = lk.gemm_fp8(a, b)
    assert_is_product(result, a, b)
    assert_is_product(lk.gemm_fp8(a, b, "float32"), a, b, relative=2.0**-18)
    apart = lk.gemm_fp8(a.values, b.values, a_scale=a.scales, b_scale=b.scales)
    np.testing.assert_array_equal(apart, result)


@pytest.mark.nvrtc
@pytest.mark.parametrize("seed", range(6))
def test_any_results_of_quantize_on_the_simulator(seed):
    a, b = random_problem(seed, WITHIN_A_STEP if seed % 2 else WHOLE_STEPS, most_rows=40)
    run = simulate_gemm_fp8(a, b, None)
    assert_is_product(run.result, a, b, relative=2.0**-18)
    assert not any(launch.problems for launch in run.launches)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(20))
def test_any_results_of_quantize_on_the_gpu(seed):
    on_tensor_cores = seed % 4 != 3
    a, b = random_problem(seed, WHOLE_STEPS if on_tensor_cores else WITHIN_A_STEP, most_rows=600)
    result = lk.gemm_fp8(a.to("gpu"), b.to("gpu")).get()
    assert_is_product(result, a, b)
    if on_tensor_cores and current_gpu().sm == 90:
        np.testing.assert_array_equal(result, lk.gemm_fp8(a, b))


@on_either_device
@pytest.mark.parametrize("kind", ["tensor", "row", 128, "mx"])
def test_the_product_of_the_scales_may_leave_float32(device, kind):
    tiny = quantized(np.full((2, 256), 1e-18, np.float32), "e5m2", kind).to(device)
    assert_is_product(lk.gemm_fp8(tiny, tiny), tiny, tiny, relative=1e-3)


@on_either_device
@pytest.mark.parametrize("accumulate", ["promoted", "fast", "float32", "e5m2"])
@pytest.mark.parametrize(
    ("value", "a_scale", "b_scale"),
    [(2.0**-6, 2.0**70, 2.0**60), (64, 2.0**-80, 2.0**-72), (64, 2.0**-149, 4.0), (64, 0, 1e38)],
)
def test_extreme_scales_are_exact(device, accumulate, value, a_scale, b_scale):
    a = lk.pack(np.full((2, 4), value), "e5m2").to(device)
    result = lk.gemm_fp8(a, a, accumulate, a_scale=a_scale, b_scale=[b_scale] * 2)
    assert to_cpu(result).tolist() == [[4 * value**2 * a_scale * b_scale] * 2] * 2


@pytest.mark.gpu
@pytest.mark.hopper
@pytest.mark.parametrize("block", [(1, 128), (128, 128)])
def test_a_tile_whose_scales_turn_extreme_on_the_way(block):
    """Each block takes several tiles, and those in some rows leave the quick loop at some step."""
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, 2200, 640), np.float32)
    x[:1000, :256], x[:1000, 256:] = 0, x[:1000, 256:] * 1e-25
    a, b = quantized(x, "e4m3", 128), quantized(y * 1e-10, "e5m2", block)
    assert_is_product(lk.gemm_fp8(a.to("gpu"), b.to("gpu")), a, b)


@pytest.mark.nvrtc
def test_the_software_gemm_applies_scales_in_its_kernel():
    a = lk.quantize(np.arange(12).reshape(3, 4) * 1e-15, "e5m2", "row")
    b = lk.pack([[0.25] * 4], "e5m2")
    result = simulate_gemm_e5m2(a, b, "scalar").result
    np.testing.assert_array_equal(result, lk.gemm_fp8(a, b, "e5m2"))
    np.testing.assert_allclose(result[:, 0], a.dequantize().mean(axis=1), rtol=0.25)


X = np.float32(np.random.default_rng(0).standard_normal((8, 256)) * 2.0 ** (np.arange(256) // 32))
MX = lk.quantize(X, "e4m3", "mx")


def test_a_quantized_operand_beside_a_plain_one():
    plain = lk.pack(np.eye(256)[::9], "e4m3")
    np.testing.assert_array_equal(lk.gemm_fp8(MX, plain), MX.dequantize()[:, ::9])
    np.testing.assert_array_equal(lk.gemm_fp8(plain, MX, a_scale=2), 2 * MX.dequantize().T[::9])


@on_either_device
def test_bare_e8m0_scales_are_mx(device):
    values, scales = (
        lk.PackedTensor.frombuffer(each.tobytes(), each.dtype, each.shape).to(device)
        for each in (MX.values, MX.scales)
    )
    result = lk.gemm_fp8(values, values, a_scale=scales, b_scale=MX.scales.to_ml_dtypes())
    assert_is_product(result, MX, MX, relative=2.0**-18)


@pytest.mark.parametrize("rung", LADDER[1:], ids=lambda rung: rung.name)
def test_a_rung_that_cannot_apply_the_scales_says_why(rung):
    with pytest.raises(lk.LabkitError, match=r'change within those 128\. Use kernel="cores"'):
        lk.gemm_fp8(MX, MX, kernel=rung.name)


SMALL = lk.pack(np.random.default_rng(1).integers(-2, 3, (5, 384)), "e4m3")
GRID = 2.0 ** np.random.default_rng(2).integers(0, 4, (5, 3))
EXPECTED = (SMALL.unpack() * GRID.repeat(128, axis=1)) @ SMALL.unpack().T


@on_either_device
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, np.float64, np.int64])
def test_scales_of_any_real_type(device, dtype):
    a, scales = SMALL.to(device), GRID.astype(dtype)
    for given in (scales, to_gpu(scales)) if device == "gpu" else (scales,):
        assert lk.gemm_fp8(a, a, a_scale=given).tolist() == EXPECTED.tolist()


@on_either_device
@pytest.mark.parametrize("name", ["bfloat16", "float16", "float64", "float8_e8m0fnu"])
def test_torch_parameters_as_scales_and_thresholds(device, name):
    torch = pytest.importorskip("torch")
    a, bits = SMALL.to(device), lk.pack(np.tri(5, 9), "uint1").to(device)
    for place in ("cpu", "cuda") if device == "gpu" else ("cpu",):
        given = torch.nn.Parameter(torch.tensor(GRID).to(getattr(torch, name)).to(place))
        assert lk.gemm_fp8(a, a, a_scale=given).tolist() == EXPECTED.tolist()
        found = lk.gemm_b1(bits, bits, threshold=given[:, 1]).unpack()
        assert found.tolist() == (to_cpu(lk.gemm_b1(bits, bits)) >= GRID[:, 1]).tolist()


@on_either_device
def test_out_may_not_overlap_the_scales(device):
    a, out = SMALL.to(device), np.ones((5, 5), np.float32)
    out = to_gpu(out) if device == "gpu" else out
    for scale in (out[2], out[:, :3], out[4:, 4:]):
        with pytest.raises(lk.LabkitError, match="out overlaps b_scale"):
            lk.gemm_fp8(a, a, b_scale=scale, out=out)


@on_either_device
def test_a_torch_out_is_written_and_may_not_overlap_the_scales(device):
    torch = pytest.importorskip("torch")
    a = SMALL.to(device)
    out = torch.ones(5, 5, device="cuda" if device == "gpu" else "cpu")
    lk.gemm_fp8(a, a, a_scale=GRID, out=out)
    assert out.tolist() == EXPECTED.tolist()
    with pytest.raises(lk.LabkitError, match="out overlaps a_scale"):
        lk.gemm_fp8(a, a, a_scale=out.view(torch.bfloat16)[1, :5], out=out)
