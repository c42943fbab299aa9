"""Beside torch and CuPy, a call behaves like one of theirs: streams, memory and CUDA graphs."""

import gc
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import labkit as lk
from labkit.cuda import to_cpu, to_gpu
from labkit.cuda.border.arrays import overlap, to_float32, to_float64
from labkit.cuda.border.streams import as_cupy_stream, free_memory_of_ended_graphs
from labkit.cuda.timing import HOLD
from labkit.ops import e5m2

pytestmark = pytest.mark.gpu

SHAPE = (130, 200)  # ragged, so that the GEMMs need workspace
HOLD_NS = 200_000_000


def bits(x):
    return lk.pack(fp8(x) > 0, "uint1")


def fp8(x):
    return lk.pack(x, "e4m3")


def scaled_product(x, scale):
    quantized = lk.quantize(x, "e4m3", scale)
    return lk.gemm_fp8(quantized, quantized)


# Each takes a float32 matrix of any library, and gives an array.
CALLS = {
    "transpose": lk.transpose,
    "encode": lambda x: lk.encode(x, "e5m2"),
    "strided unpack": lambda x: fp8(x)[::2, 3:].T.unpack(),
    "numpy order": lambda x: bits(x).tobuffer("numpy"),
    "compare": lambda x: fp8(x) > 1,
    "quantize": lambda x: lk.quantize(x, "e2m1", "mx").dequantize(),
    "scales": lambda x: lk.quantize(x, "e4m3", "row").scales,
    "storage": lambda x: lk.quantize(x, "e4m3", "mx").scales.storage,
    "e5m2 lanes": lambda x: e5m2.sum_lanes(lk.pack(x, "e5m2").words()),
    "gemm_b1": lambda x: lk.gemm_b1(bits(x), bits(x)),
    "gemm_b1 naive": lambda x: lk.gemm_b1(bits(x), bits(x), "dot", "naive", threshold=2).unpack(),
    "gemm_b1 thresholds": lambda x: lk.gemm_b1(bits(x), bits(x), "dot", threshold=x[:, 0]).unpack(),
    "nearest": lambda x: lk.nearest(bits(x), bits(x), 5).indices,
    "nearest few": lambda x: lk.nearest(bits(x)[:3], bits(x), 5).distances,
    "gemm_fp8": lambda x: lk.gemm_fp8(fp8(x), fp8(x), a_scale=2.0, b_scale=x[:, 0]),
    "gemm_fp8 blocks": lambda x: scaled_product(x, "block"),
    "gemm_fp8 mx": lambda x: scaled_product(x, "mx"),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def matrix(seed):
    return np.random.default_rng(seed).integers(-3, 4, SHAPE).astype(np.float32)


def expected(call, seed):
    return call(to_gpu(matrix(seed))).get()


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def hold(cp):
    """Keeps one stream busy, and no other. Gives an event that follows the wait."""
    HOLD.kernel().launch(1, 1, (1,))

    def on(stream):
        with as_cupy_stream(stream, cp.cuda.runtime.getDevice()) as held:
            HOLD.kernel().launch(1, 1, (HOLD_NS,))
            return held.record()

    return on


@every_call
def test_a_torch_graph_replays_on_new_input(torch, call):
    before, after = expected(call, 0), expected(call, 1)
    x, graph = torch.tensor(matrix(0), device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = torch.from_dlpack(call(x))
    others = [torch.full((size,), 7, device="cuda") for size in (64, 4096, 2**16) * 8]
    for seed, right in ((0, before), (1, after)):
        x.copy_(torch.tensor(matrix(seed)))
        graph.replay()
        assert np.array_equal(y.cpu().numpy(), right)
    assert all((other == 7).all() for other in others)


def test_a_torch_graph_also_captures_a_call_on_cupy_data(torch, cp):
    x, graph = to_gpu(matrix(0)), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = lk.transpose(x)
    x[...] = 5
    graph.replay()
    assert (y == 5).all()


@every_call
def test_a_cupy_graph_keeps_the_memory_that_it_writes(cp, call):
    right = expected(call, 1)
    with cp.cuda.Stream(non_blocking=True) as stream:
        x = to_gpu(matrix(0))
        result = call(x)
        stream.begin_capture()
        result[...] = call(x)
        graph = stream.end_capture()
        others = [cp.full(2**power, 7, np.uint8) for power in range(8, 19) for _ in range(4)]
        x.set(matrix(1))
        graph.launch(stream)
        assert np.array_equal(result.get(), right)
        assert all((other == 7).all() for other in others)


def test_that_memory_is_freed_after_the_graph(cp):
    x, pool = to_gpu(matrix(0)), cp.cuda.MemoryPool()
    lk.transpose(x)
    with cp.cuda.Stream(non_blocking=True) as stream, cp.cuda.using_allocator(pool.malloc):
        stream.begin_capture()
        lk.transpose(x)
        graph = stream.end_capture()
    free_memory_of_ended_graphs()
    assert pool.used_bytes() >= x.nbytes
    del graph
    gc.collect()
    for _ in range(10_000):  # the driver reports it from a thread of its own
        cp.cuda.Device().synchronize()
        free_memory_of_ended_graphs()
        if not pool.used_bytes():
            break
    assert pool.used_bytes() == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda x: lk.pack(x, "int4"),
        lambda x: fp8(x).tobytes(),
        lambda x: fp8(x)[[2, 0, 1]],
        lambda x: fp8(matrix(0)).to("gpu"),
    ],
)
def test_what_needs_the_host_is_refused_in_a_torch_graph(torch, call):
    x, graph = torch.tensor(matrix(0), device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x += 1
        with pytest.raises(lk.LabkitError, match="no CUDA graph can replay"):
            call(x)
    graph.replay()
    assert np.array_equal(x.cpu().numpy(), matrix(0) + 1)


@every_call
def test_a_torch_side_stream_orders_a_call_and_the_host_never_waits(torch, hold, call):
    right, side = expected(call, 1), torch.cuda.Stream()
    x, new = (torch.tensor(matrix(seed), device="cuda") for seed in (0, 1))
    with torch.cuda.stream(side):
        call(x.copy_(new).zero_())  # CUDA waits when it first loads a kernel
    torch.cuda.synchronize()
    held = hold(side.cuda_stream)
    with torch.cuda.stream(side):
        x.copy_(new)
        result = call(x)
        x.zero_()
    assert not held.done
    assert np.array_equal(result.get(), right)  # on CuPy's stream


def test_torch_data_never_waits_for_another_stream(torch, hold):
    x = torch.tensor(matrix(0), device="cuda").to(torch.float8_e4m3fn)
    side, weights = torch.cuda.Stream(), lk.pack(x)
    out = torch.zeros(SHAPE[0], SHAPE[0], device="cuda")
    with torch.cuda.stream(side):
        lk.gemm_fp8(weights, weights, out=out)
    torch.cuda.synchronize()
    held = hold(0)
    with torch.cuda.stream(side):
        lk.gemm_fp8(weights, weights, out=out)
    side.synchronize()
    assert not held.done


def test_results_come_from_the_owners_allocator(torch, cp):
    x = torch.tensor(matrix(0), device="cuda")
    pool = cp.get_default_memory_pool()
    before = torch.cuda.memory_allocated(), pool.used_bytes()
    result = lk.transpose(x)
    assert isinstance(result, cp.ndarray)
    assert torch.cuda.memory_allocated() >= before[0] + result.nbytes
    assert pool.used_bytes() <= before[1]
    del result
    assert torch.cuda.memory_allocated() <= before[0]


def test_packed_torch_weights_are_read_after_their_update(torch, hold):
    x = torch.zeros(64, 64, device="cuda").to(torch.float8_e4m3fn)
    ones, weights, side = (x.float() + 1).to(x.dtype), lk.pack(x), torch.cuda.Stream()
    weights.unpack()
    hold(side.cuda_stream)
    with torch.cuda.stream(side):
        x.copy_(ones)
        assert torch.from_dlpack(weights[1:].unpack()).eq(1).all()


def test_later_torch_work_waits_for_a_users_kernel(torch, hold):
    fill = lk.Kernel("__global__ void fill(int* x, int value) { x[0] = value; }", "fill")
    x, side = torch.zeros(1, dtype=torch.int32, device="cuda"), torch.cuda.Stream()
    fill.launch(1, 1, (x, 1))
    torch.cuda.synchronize()
    hold(0)
    with torch.cuda.stream(side):
        fill.launch(1, 1, (x, 2))
        assert x.item() == 2


@pytest.mark.parametrize("owner", ["torch", "cupy"])
@pytest.mark.parametrize("reader", ["torch", "cupy"])
def test_a_dropped_result_is_not_reused_while_it_is_read(torch, hold, owner, reader):
    side = torch.cuda.Stream()
    first, second = (torch.tensor(matrix(seed), device="cuda") for seed in (0, 1))
    if owner == "cupy":
        first, second = to_gpu(matrix(0)), to_gpu(matrix(1))
    seen = torch.zeros(SHAPE[::-1], device="cuda")
    seen_by_cupy = to_gpu(seen)
    seen_by_cupy[...] = lk.transpose(first)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        result = lk.transpose(first)
    hold(side.cuda_stream if reader == "torch" else 0)
    with torch.cuda.stream(side):
        if reader == "torch":
            seen.copy_(torch.from_dlpack(result))
        else:
            seen_by_cupy[...] = result
        del result
        lk.transpose(second)
    torch.cuda.synchronize()
    assert np.array_equal(seen.cpu().numpy(), matrix(0).T)


@pytest.mark.parametrize("packed", [False, True])
def test_what_cupy_writes_to_torchs_memory_is_waited_for(torch, hold, packed):
    x, side = torch.tensor(matrix(0), device="cuda"), torch.cuda.Stream()
    result = fp8(x) if packed else lk.transpose(x)
    array = result.storage if packed else result
    lk.transpose(result)
    array += 1
    hold(0)
    array -= array
    with torch.cuda.stream(side):
        again = lk.transpose(result)
    assert not (again.unpack() if packed else again).any()


def test_an_upload_has_read_pinned_memory_when_it_returns(cp, hold):
    host = np.frombuffer(cp.cuda.alloc_pinned_memory(4096), np.uint8, 4096)
    host[:] = 1
    hold(0)
    uploaded = to_gpu(host)
    host[:] = 2
    assert (uploaded == 1).all()


def test_overlap_is_found_between_two_views_of_a_torch_tensor(torch):
    whole = torch.zeros(64, dtype=torch.uint8, device="cuda")
    low, middle, high = (to_gpu(whole[start : start + 32]) for start in (0, 16, 32))
    assert overlap(low, middle) and overlap(high[::-1], middle)
    assert not overlap(low, high) and not overlap(low[::-2], high[::3])


@pytest.mark.parametrize(
    "setting",
    ["CUPY_CUDA_PER_THREAD_DEFAULT_STREAM=1", "PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync"],
)
def test_other_stream_and_allocator_settings_with_torch(torch, setting):
    program = """
import torch, labkit as lk
x = torch.arange(64.0 * 32, device="cuda").reshape(64, 32)
for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
    with torch.cuda.stream(stream):
        y = torch.from_dlpack(lk.transpose(x))
        assert torch.equal(torch.from_dlpack(lk.transpose(y)), x)
"""
    name, value = setting.split("=")
    subprocess.run([sys.executable, "-c", program], env={**os.environ, name: value}, check=True)


def test_conversions_and_comparisons_keep_subnormals(cp):
    steps = np.array([0, 0.4, 0.5, 0.6, 1.5, 2.5, 77, 2**23 - 0.25, 2**23, 2.0**200, np.inf])
    doubles = np.concatenate([steps, -steps]) * 2.0**-149
    floats = doubles.astype(np.float32)
    assert to_float32(to_gpu(doubles)).get().tobytes() == floats.tobytes()
    assert to_float64(to_gpu(floats)).get().tobytes() == floats.astype(np.float64).tobytes()
    halves = floats.astype(ml_dtypes.bfloat16)
    assert to_float32(to_gpu(halves)).get().tobytes() == halves.astype(np.float32).tobytes()

    smallest, zero = lk.pack([2.0**-127], "e8m0"), lk.pack([0], "e4m3")
    for tensor, other in ((smallest, 0), (zero, -1e-40), (zero, np.float32([-1e-40]))):
        assert to_cpu(tensor.to("gpu") > other).tolist() == (tensor > other).tolist() == [True]
