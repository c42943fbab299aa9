"""`lk.gemm` with no GPU: the call on the CPU, its refusals, and its kernels on the simulator."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import labkit as lk
from labkit.cuda import Gpu
from labkit.cuda.simulator.backend import SIMULATED_GPU, SimulatorBackend, portable, simulate
from labkit.ops.gemm.simulated import simulate_gemm
from labkit.ops.gemm.weights import gemm_on, read_call
from labkit.ops.gemm.weights.ladder import LADDER, MMA
from labkit.ops.gemm.weights.mma_tiles import choose_tiling
from labkit.ops.gemm.weights.problem import EXAMPLE
from tests.ops.gemm_weights.cases import FORMATS, activations, assert_product, random_weights

X, W = activations((3, 40)), random_weights("q4_0", 5, 40)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_on_the_cpu_and_back_from_its_reordering(name):
    x, w = activations((2, 3, 299), "bfloat16"), random_weights(name, 67, 299)
    result, reordered = lk.gemm(x, w), lk.ReorderedWeights(w)
    assert result.dtype == x.dtype
    assert_product(result, x, w, exact=True)
    assert_array_equal(lk.gemm(x, pickle.loads(pickle.dumps(reordered))), result)
    assert reordered.restore().values.tobytes() == w.values.tobytes()


@pytest.mark.parametrize("shape", [(0, 5, 40), (3, 0, 40), (3, 5, 0)])
def test_empty_sizes(shape):
    m, n, k = shape
    w = random_weights("int4", n, k)
    for b in (w, lk.ReorderedWeights(w), activations((n, k))):
        assert_array_equal(lk.gemm(activations((m, k)), b, bias=np.ones(n)), np.ones((m, n)))


def test_a_vector_a_bias_and_out():
    out, bias = np.empty(5, np.float32), [1, 2, 3, 4, 5]
    assert lk.gemm(X[0], W, "float32", bias=bias, out=out) is out
    assert_product(out, X[0], W, np.array(bias), exact=True)


def test_two_quantized_operands():
    assert lk.gemm(W, W).dtype == np.float32
    assert_product(lk.gemm(W, X), W, X, exact=True)
    fp8 = lk.quantize(X, "e4m3", "row")
    assert_array_equal(lk.gemm(fp8, fp8), lk.gemm_fp8(fp8, fp8))


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        (X.astype(np.float32), W, {}, "a holds float32, but must be float16"),
        (X, X.astype(np.int8), {}, "b holds int8"),
        (X, W.values, {}, "int4 codes with no scales"),
        (X[:, :39], W, {}, "same length K"),
        (X[:, :5], W, {}, "Quantise the transposed weights"),
        (X[0, 0], W, {}, "one number"),
        (X, X[None], {}, "must be a matrix"),
        (X, lk.quantize(X[None], "int4"), {}, "must be a matrix"),
        (lk.ReorderedWeights(W), X, {}, "the weights are b"),
        (X, W, {"bias": np.ones(3)}, r"must have shape \(5,\)"),
        (X, W, {"bias": list("abcde")}, "real numbers"),
        (X, W, {"kernel": "marlin"}, "no kernel 'marlin'"),
        (X, W, {"out_dtype": "int8"}, "out_dtype is 'int8'"),
        (X, W, {"out": np.empty((3, 5))}, "out must be"),
        (X, W, {"out": X.reshape(-1)[:15].reshape(3, 5)}, "out overlaps a"),
    ],
)
def test_refusals_name_their_cause(a, b, options, message):
    with pytest.raises(lk.LabkitError, match=message):
        lk.gemm(a, b, **options)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_the_layout_gives_every_code_a_place_of_its_own(bits):
    layout = lk.ReorderedWeights(lk.quantize(np.ones((65, 129)), f"int{bits}")).layout
    assert_array_equal(np.sort(layout.offsets()), np.arange(128 * 256))


@pytest.mark.parametrize("shared_kib", [64, 99, 227])
def test_every_tiling_fits_its_card(shared_kib):
    gpu = Gpu("a card", 86, 40, 2**33, 2**22, 1024 * shared_kib)
    names = [name for name in FORMATS if "odd" not in name and "24" not in name]
    formats = [read_call(X, random_weights(name, 5, 40)).form.format for name in names]
    for weights in (*formats, "float16"):
        for m in (1, 9, 17, 33, 5000):
            for n in (1, 1500, 3000, 6000, 50000):
                tiling = choose_tiling(EXAMPLE._replace(m=m, n=n, weights=weights), gpu)
                assert tiling.shared_bytes(weights) <= gpu.shared_bytes_per_block


def run(x, w, kernel=None, **options):
    simulated = simulate_gemm(x, w, kernel, out_dtype="float32", **options)
    assert not [problem for launch in simulated.launches for problem in launch.problems]
    return simulated


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("name", "dtype", "m"), [("gptq3", "bfloat16", 33), ("nvfp4", "float16", 1)]
)
def test_tensor_cores_with_ragged_sizes_and_a_bias(name, dtype, m):
    x, w, bias = activations((m, 139), dtype), random_weights(name, 67, 139), np.arange(67)
    assert_product(run(x, w, "mma", bias=bias).result, x, w, bias)


@pytest.mark.nvrtc
def test_blocks_that_no_mma_fits_take_the_cuda_cores():
    x, w = activations((1, 75)), random_weights("blocks of 24", 5, 75)
    assert_product(run(x, w).result, x, w, exact=True)
    with pytest.raises(lk.LabkitError, match="these blocks are 24 wide"):
        run(x, w, "mma")


@pytest.mark.nvrtc
def test_the_route_of_sm_75():
    x, w = activations((2, 299)), random_weights("int4", 21, 299)
    old = replace(MMA, defines={**MMA.defines, "AS_ON_SM_75": 1})
    assert_product(simulate(gemm_on, (old,), read_call(x, w)).result, x, w)
    call, t4 = read_call(activations((3, 299), "bfloat16"), w), replace(SIMULATED_GPU, sm=75)
    with pytest.raises(lk.LabkitError, match="needs sm_80 for bfloat16"):
        gemm_on(SimulatorBackend(t4), (MMA,), call)


@pytest.mark.nvrtc
@pytest.mark.parametrize("rung", portable(LADDER)[1:], ids=lambda rung: rung.name)
def test_nan_and_infinity_stay_in_their_own_rows(rung):
    x, w = activations((2, 299)), random_weights("int4", 21, 299)
    x[1, 0], w.scales[4, 0], w.scales[7, -1] = np.inf, np.nan, np.inf
    result = simulate_gemm(x, w, rung.name).result
    assert_product(result, x, w)
    assert np.isfinite(result).sum() == 19


@pytest.mark.nvrtc
def test_scales_of_any_size_and_spread():
    x, w = activations((2, 299)), random_weights("int4", 21, 299)
    w.scales[:10] *= 1e-25
    w.scales[10:] *= 1e25
    w.values[3, :128], w.scales[3, 0] = 0, 1  # a block of zeros, as `quantize` leaves it
    assert_product(run(x, w, "mma").result, x, w)

    w.scales[5, 1], x[:, 128:256] = 1, 0  # an outlier, which float16 cannot hold beside the rest
    assert_product(run(x, w).result, x, w, exact=True)
    with pytest.raises(lk.LabkitError, match="cannot hold the range"):
        run(x, w, "mma")


@pytest.mark.parametrize("scaled", ["a", "b"])
def test_fp8_operands_may_have_a_tensor_scale(scaled):
    codes = lk.pack([[1.0, 2.0]], "e4m3")
    operands = dict.fromkeys("ab", lk.Quantized.from_parts(codes, 2.0))
    operands[scaled] = lk.Quantized.from_parts(codes, 2.0, tensor_scale=3.0)
    assert lk.gemm(**operands).tolist() == [[60.0]]


def test_weights_that_are_taken_for_an_array_say_how_to_get_one(tmp_path):
    weights = lk.quantize(np.ones((2, 2)), "int4")
    for use in (np.asarray, np.ones(2).__matmul__, lambda given: lk.quantize(given, "int8")):
        with pytest.raises(lk.LabkitError, match=r"Use \.dequantize\(\)"):
            use(weights)
    with pytest.raises(lk.LabkitError, match=r"Use \.restore\(\)"):
        lk.save_weights(tmp_path / "w.safetensors", {"w": lk.ReorderedWeights(weights)})
    with pytest.raises(lk.LabkitError, match="from_parts"):
        lk.Quantized(weights.values, weights.scales, "block", 128)


@pytest.mark.parametrize("weights", [None, b"blocks", "model.gguf", {"qweight": 1}])
def test_what_is_no_array_is_refused_by_its_type(weights):
    with pytest.raises(lk.LabkitError, match=f"but got {type(weights).__name__}"):
        lk.gemm(np.ones(2, np.float16), weights)


@pytest.mark.nvrtc
def test_the_simulator_takes_a_view_of_weights_beside_quantised_activations():
    x, w = lk.quantize([[7.0] * 8], "int4"), np.float16([[1] * 8, [2] * 8])
    assert simulate_gemm(x, w[::-1], None).result.tolist() == [[112, 56]]
