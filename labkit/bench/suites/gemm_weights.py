"""`lk.gemm` on a language model's layers, beside cuBLAS and torch's int4 kernel."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from labkit.bench.checks import cuda_torch, require_right
from labkit.bench.gemm_shared import HOST_CASE, copy_bandwidth, shape_text
from labkit.bench.host_time import SHAPE, TORCH_CASE, host_time
from labkit.bench.results import Measurement, Role
from labkit.bench.suite import Suite
from labkit.cuda import cupy, current_gpu, time_side_by_side, to_cpu, to_gpu
from labkit.ops.gemm.weights import gemm, ladder, reordering
from labkit.ops.gemm.weights.problem import FIRST_SM_WITH_BFLOAT
from labkit.ops.gemm.weights.reordered import ReorderedWeights
from labkit.packed import Quantized, quantize

LARGE, SMALL = (28672, 8192), (4096, 4096)  # (N, K) of layers in Llama's 70B and 8B
TOKENS = (1, 16, 64, 256, 2048)
FEW_TOKENS = (1, 16)
FORMAT_TOKENS = (1, 16, 64)

INT4 = "int4"
FORMATS: dict[str, Callable[[Any], Quantized]] = {
    INT4: lambda x: quantize(x, "int4", "block"),
    "uint4 with zero points": lambda x: quantize(x, "uint4", "block", zero_point=True),
    "int4 in 32s, as Q4_0": lambda x: quantize(x, "int4", "block", block=32),
    "NVFP4": lambda x: quantize(x, "e2m1", "nvfp4"),
    "MXFP4": lambda x: quantize(x, "e2m1", "mx"),
    "ternary": lambda x: quantize(x, "ternary"),
    "int8 in 32s, as Q8_0": lambda x: quantize(x, "int8", "block", block=32),
}
OURS, CUBLAS, TORCH_INT4, FLOOR = "lk.gemm", "cuBLAS bfloat16", "torch's int4", "memory floor"

_CHECKED_ROWS = slice(None, None, 211)

Calls = dict[str, Callable[[], Any]]


def case_name(shape: tuple[int, ...], topic: str = INT4) -> str:
    """`topic` is "int4" for the comparison with peers, "ladder" or "formats"."""
    return f"{shape_text(shape)}, {topic}"


def measure() -> Iterator[Measurement]:
    copy, rng = copy_bandwidth(), cupy().random.default_rng(0)
    for n, k in (LARGE, SMALL):
        numbers = rng.standard_normal((n, k), np.float32)
        weights = FORMATS[INT4](numbers)
        yield from _beside_peers(weights, copy)
        yield from _ladder(weights)
        if (n, k) == LARGE:
            yield from _formats(numbers)
    yield copy
    yield from _host_times()


def _beside_peers(weights: Quantized, copy: Measurement) -> Iterator[Measurement]:
    peers, sample = _peers(weights), _sample(weights)
    for m in TOKENS:
        x, case = _activations(m, weights), case_name((m, *weights.shape))
        calls = {OURS: partial(gemm, x, weights)} | peers(x)
        for name, call in calls.items():
            _check(f"{name} at {case}", call(), x, sample)
        yield from _time(case, calls)
        if m in FEW_TOKENS:
            nbytes = weights.values.nbytes + 2 * weights.blocks.count
            yield Measurement(case, FLOOR, "ceiling", nbytes / copy.value / 1e3, "µs")


def _ladder(weights: Quantized) -> Iterator[Measurement]:
    rungs = [rung.name for rung in ladder.LADDER if rung.supports(current_gpu().sm)]
    peers, sample = _peers(weights), _sample(weights)
    for m in FEW_TOKENS:
        x, case = _activations(m, weights), case_name((m, *weights.shape), "ladder")
        calls: Calls = {name: partial(gemm, x, weights, kernel=name) for name in rungs}
        calls |= {name: call for name, call in peers(x).items() if name == CUBLAS}
        for name, call in calls.items():
            _check(f"{name} at {case}", call(), x, sample)
        yield from _time(case, calls)


def _formats(numbers: Any) -> Iterator[Measurement]:
    weights, samples = {}, {}
    for name, make in FORMATS.items():
        quantized = make(numbers)
        weights[name], samples[name] = ReorderedWeights(quantized), _sample(quantized)
    for m in FORMAT_TOKENS:
        x, case = _activations(m, numbers), case_name((m, *numbers.shape), "formats")
        calls: Calls = {name: partial(gemm, x, each) for name, each in weights.items()}
        for name, call in calls.items():
            _check(f"{name} at {case}", call(), x, samples[name])
        yield from _time(case, calls)


def _host_times() -> Iterator[Measurement]:
    weights = FORMATS[INT4](cupy().random.default_rng(0).standard_normal(SHAPE, np.float32))
    x = _activations(1, weights)
    yield host_time(HOST_CASE, OURS, partial(gemm, x, weights))
    if torch := cuda_torch():
        tensor = torch.from_dlpack(x).clone()
        owned = FORMATS[INT4](torch.from_dlpack(weights.dequantize()).clone())
        yield host_time(TORCH_CASE, OURS, lambda: torch.from_dlpack(gemm(tensor, owned)))


def _activations(m: int, weights: Any) -> Any:
    dtype = bfloat16 if current_gpu().sm >= FIRST_SM_WITH_BFLOAT else np.float16
    values = np.random.default_rng(m).standard_normal((m, weights.shape[1]), np.float32)
    return to_gpu(values.astype(dtype))


def _sample(weights: Quantized) -> np.ndarray:
    return to_cpu(weights.dequantize()[_CHECKED_ROWS])


def _check(what: str, result: Any, x: Any, sample: np.ndarray) -> None:
    """Each sampled result must be near NumPy's, on the scale of the largest."""
    expected = to_cpu(x).astype(np.float32) @ sample.T
    found = to_cpu(result)[:, _CHECKED_ROWS].astype(np.float32)
    require_right(abs(found - expected).max() <= 0.01 * abs(expected).max(), what)


def _time(case: str, calls: Calls) -> Iterator[Measurement]:
    for name, timing in time_side_by_side(calls, cold=True).items():
        role: Role = "peer" if name in (CUBLAS, TORCH_INT4) else "ours"
        median, low, high = (1e3 * ms for ms in (timing.median_ms, timing.low_ms, timing.high_ms))
        yield Measurement(case, name, role, median, "µs", low, high)


def _peers(weights: Quantized) -> Callable[[Any], Calls]:
    """From activations to the peers' calls, on the same int4 weights."""
    torch = cuda_torch()
    if torch is None or current_gpu().sm < FIRST_SM_WITH_BFLOAT:
        return lambda x: {}
    plain = torch.from_dlpack(weights.dequantize()).bfloat16()
    # torch wants codes of 0..15, the first of two in the high bits, and an offset for each scale.
    codes = (torch.from_dlpack(weights.values.unpack()) + 8).to(torch.uint8)
    packed = torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], 8)
    scales = torch.from_dlpack(weights.float_scales()).T.bfloat16()
    scales = torch.stack([scales, torch.zeros_like(scales)], dim=-1).contiguous()

    def calls(x: Any) -> Calls:
        tensor, group = torch.from_dlpack(x), weights.blocks.width
        return {
            CUBLAS: partial(torch.nn.functional.linear, tensor, plain),
            TORCH_INT4: partial(torch._weight_int4pack_mm, tensor, packed, group, scales),
        }

    return calls


SUITE = Suite(
    name="gemm_weights",
    title="Quantised weights",
    method=(
        "`lk.gemm` multiplies bfloat16 activations (float16 on sm_75) by weights that were "
        "quantised from normal random values. A case is M x N x K, and its times are in "
        "microseconds. Before each call, a read of three times its size empties the L2 cache. The "
        "weights are int4 in groups of 128 unless the name says otherwise, and were reordered "
        "beforehand. cuBLAS gets the same weights as bfloat16, and torch's int4 kernel "
        "(`torch._weight_int4pack_mm`) the same codes in its own order. The memory floor is the "
        "time to read the codes and 16-bit scales at the speed of a device copy."
    ),
    measure=measure,
    kernels=(*ladder.KERNELS, *reordering.KERNELS),
)
