"""`lk.gemm` on a GPU: each rung and format, torch's tensors, streams, graphs and the kept copy."""

import gc
import pickle

import numpy as np
import pytest

import labkit as lk
from labkit.cuda import cupy, current_gpu, to_cpu, to_gpu
from labkit.ops.gemm.weights.ladder import LADDER
from labkit.ops.gemm.weights.reordered import ReorderedWeights
from tests.ops.gemm_weights.cases import (
    FORMATS,
    TYPES,
    activations,
    assert_product,
    random_weights,
)

pytestmark = pytest.mark.gpu


def on_gpu(name="int4", m=3, n=70, k=384, dtype="float16"):
    return to_gpu(activations((m, k), dtype)), random_weights(name, n, k).to("gpu")


@pytest.fixture
def reorderings(monkeypatch):
    """A list that grows each time that a kept copy is made or made again."""
    calls = []
    for name in ("_read", "_refresh"):
        method = getattr(ReorderedWeights, name)

        def counted(*args, method=method, **options):
            calls.append(method.__name__)
            return method(*args, **options)

        monkeypatch.setattr(ReorderedWeights, name, counted)
    return calls


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_in_both_types(name):
    for m, dtype in ((1, "float16"), (19, "bfloat16")):
        x, w = on_gpu(name, m, 203, 1099, dtype)
        assert_product(lk.gemm(x, w, "float32"), x, w)
        if w.blocks.width % 16 == 0 and current_gpu().sm == 90:  # where it is not the default
            assert_product(lk.gemm(x, w, "float32", "mma"), x, w)
    restored = lk.ReorderedWeights(w).restore()
    assert restored.values.tobytes() == w.values.tobytes()


@pytest.mark.parametrize("rung", LADDER, ids=lambda rung: rung.name)
@pytest.mark.parametrize("shape", [(1, 1, 1), (16, 4096, 1024), (77, 9001, 333), (700, 5000, 520)])
def test_every_rung_gives_the_same_right_result_twice(rung, shape):
    if not rung.supports(current_gpu().sm):
        pytest.skip(f"needs {rung.needs}")
    x, w = on_gpu("awq", *shape)
    bias = activations(shape[1], seed=3)
    result = lk.gemm(x, w, kernel=rung.name, bias=bias)
    assert_product(result, x, w, bias)
    assert (result == lk.gemm(x, w, kernel=rung.name, bias=bias)).all()


@pytest.mark.parametrize("b_type", TYPES)
def test_strided_activations_and_plain_weights(b_type):
    x, w = to_gpu(activations((4, 6, 300))), to_gpu(activations((150, 77), b_type))
    for view in (x[..., :150], x[:, 1, 1:151], x[::-1, :5, ::2], x[0, 0, 150:], x[:0, 0, :150]):
        assert_product(lk.gemm(view, w.T), view, w.T, exact=True)


def test_with_no_columns_the_result_is_the_bias():
    x, w = on_gpu(k=0)
    assert not lk.gemm(x, w).any()
    assert to_cpu(lk.gemm(x, w, bias=np.arange(70))).tolist() == [list(range(70))] * 3


def test_two_quantized_operands():
    a, b = (random_weights(name, 37, 256).to("gpu") for name in ("nvfp4", "int4"))
    assert_product(lk.gemm(a, b), a, b, exact=True)
    fp8 = lk.quantize(a.dequantize(), "e4m3", "block")
    assert (lk.gemm(fp8, fp8) == lk.gemm_fp8(fp8, fp8)).all()


@pytest.mark.parametrize("size", [1e-30, 1e-9, 1e9, 1e30])
def test_scales_far_outside_float16(size):
    x, w = on_gpu()[0], random_weights("int4", 70, 384, size=size).to("gpu")
    assert_product(lk.gemm(x, w, "float32", "mma"), x, w)


def test_an_outlier_does_not_hide_the_rest_of_its_row():
    x, w = on_gpu()
    lk.gemm(x, w)
    w.scales[5, 0] = 1e12
    x[:, :128] = 0
    assert_product(lk.gemm(x, w, "float32"), x, w)


@pytest.mark.parametrize(
    "recipe",
    [("int4", "block"), ("e2m1", "nvfp4"), ("e2m1", "mx"), ("ternary",), ("e4m3", "row")],
    ids=str,
)
def test_weights_are_reordered_once(recipe, reorderings):
    x, w = on_gpu()[0], lk.quantize(to_gpu(activations((70, 384))), *recipe)
    for _ in range(3):
        assert_product(lk.gemm(x, w), x, w)
        assert w.nbytes
    assert reorderings == ["_read"]


def test_the_copy_follows_every_way_of_writing_to_the_weights(reorderings):
    x, w = on_gpu("awq")

    def check():
        assert_product(lk.gemm(x, w), x, w)

    check()
    w.values[3] = 9
    check()
    w.values.T[5:9, 1] = 0
    check()
    w.zero_points[2] = 1
    check()
    w.scales[4] *= 3
    check()
    for fetch in (lambda: w.scales[7:], lambda: w.values.storage, lambda: w.values.words()):
        held = fetch()
        check()
        held[:2] = 1
        check()
        held[:2] = 2
        del held
        check()
    reorderings.clear()
    lk.gemm(x, w)
    lk.gemm(x, w)
    assert len(reorderings) <= 1


def test_codes_over_a_users_buffer_are_read_anew():
    x, buffer = on_gpu()[0], cupy().ones(70 * 192, np.uint8)
    w = lk.Quantized.from_parts(lk.PackedTensor.frombuffer(buffer, "int4", (70, 384)), 0.5)
    lk.gemm(x, w)
    buffer[:999] = 0x7C
    assert_product(lk.gemm(x, w), x, w)


def test_the_copy_goes_with_the_weights():
    x, pool = on_gpu()[0], cupy().cuda.MemoryPool()
    gc.disable()
    try:
        with cupy().cuda.using_allocator(pool.malloc):
            lk.gemm(x, random_weights("int4", 70, 384).to("gpu"))
        assert pool.used_bytes() == 0
    finally:
        gc.enable()


def test_reordered_weights_move_and_pickle():
    x, w = on_gpu("gptq3")
    reordered = lk.ReorderedWeights(w.to("cpu")).to("gpu")
    reordered.prepare(np.float16)
    assert reordered.nbytes > reordered.to("cpu").nbytes
    for each in (reordered, pickle.loads(pickle.dumps(reordered))):
        assert (lk.gemm(x, each) == lk.gemm(x, w)).all()
    assert_product(lk.gemm(x, reordered, kernel="registers"), x, w, exact=True)


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_graph_replays_the_call(is_warm):
    (x, w), stream = on_gpu(), cupy().cuda.Stream(non_blocking=True)
    lk.gemm(*((x, w) if is_warm else on_gpu()))
    cupy().cuda.runtime.deviceSynchronize()
    with stream:
        stream.begin_capture()
        result = lk.gemm(x, w)
        graph = stream.end_capture()
        assert_product(lk.gemm(x, w), x, w)  # before any replay
        x *= 2
        w.values[0] = 3
        lk.gemm(x, w)
        graph.launch()
        assert_product(result, x, w)


def test_torch_tensors_on_a_side_stream_and_in_a_graph():
    torch = pytest.importorskip("torch")
    x = torch.randn(2, 5, 768, device="cuda", dtype=torch.bfloat16)[..., :384]
    w = lk.quantize(torch.randn(70, 384, device="cuda"), "e2m1", "mx")
    bias, out = x.new_ones(70), x.new_empty(2, 5, 70)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_product(torch.from_dlpack(lk.gemm(x, w)), x, w)
    graph = torch.cuda.CUDAGraph()
    lk.gemm(x, w, bias=bias, out=out)
    with torch.cuda.graph(graph):
        lk.gemm(x, w, bias=bias, out=out)
    x *= 2
    graph.replay()
    assert_product(out, x, w, 1.0)
