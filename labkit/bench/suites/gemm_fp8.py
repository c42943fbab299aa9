"""The FP8 ladder beside cuBLASLt."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from labkit.bench.checks import cuda_torch, require_right
from labkit.bench.gemm_shared import (
    Shape,
    ceiling,
    cold_copies,
    copy_bandwidth,
    in_turn,
    instruction_rates,
    overheads,
    shape_text,
)
from labkit.bench.host_time import gemm_fp8_host_times
from labkit.bench.results import Measurement, Role
from labkit.bench.suite import Suite
from labkit.cuda import cupy, current_gpu, time_side_by_side, to_gpu
from labkit.cuda.border.arrays import to_float32
from labkit.ops.gemm.alignment import ALIGN_ROWS
from labkit.ops.gemm.fp8 import gemm_fp8
from labkit.ops.gemm.fp8_ladder import KERNELS, LADDER
from labkit.ops.instruction_rates import FP8_LOOPS
from labkit.packed import PackedTensor, pack, quantize

SHAPES = (
    (2048, 2048, 2048),
    (4096, 4096, 4096),
    (8192, 8192, 8192),
    (128, 8192, 8192),
    (5001, 7003, 4099),
)
# Layers of DeepSeek-V3 for few tokens and for many, a cube, and a small result with a long K.
MODEL_SHAPES = (
    (1, 7168, 16384),
    (16, 512, 32768),
    (16, 4096, 7168),
    (64, 2112, 7168),
    (128, 7168, 2048),
    (128, 24576, 1536),
    (4096, 4096, 4096),
    (4096, 7168, 16384),
    (4096, 2112, 7168),
    (4096, 32768, 512),
)
BLOCK_SCALED_SHAPE = (4096, 4096, 4096)
UNIT = "TFLOP/s"
PEER = "cuBLASLt"
UNSCALED, BLOCK_SCALED = "no scales", "block scales"

Calls = dict[str, Callable[[], Any]]


def case_name(shape: Shape, accumulate: str) -> str:
    return f"{shape_text(shape)}, {accumulate}"


def cold_case(shape: Shape) -> str:
    return f"{shape_text(shape)}, cold"


def measure() -> Iterator[Measurement]:
    rates, copy = instruction_rates(FP8_LOOPS, UNIT), copy_bandwidth()
    operands = {shape: random_operands(shape) for shape in SHAPES}
    for accumulate in ("fast", "promoted"):
        for a, b in operands.values():
            yield from compare(a, b, accumulate, rates, copy)
    yield from _block_scaled(*operands[BLOCK_SCALED_SHAPE])
    for shape in MODEL_SHAPES:
        yield from _cold(shape)
    yield from (*rates, copy)
    for shape in (SHAPES[0], SHAPES[-1]):
        a, b = operands[shape]
        yield from overheads(shape_text(shape), partial(gemm_fp8, a, b, "fast", "bfloat16"), a, b)
    yield from gemm_fp8_host_times()


def random_operands(shape: Shape) -> tuple[PackedTensor, PackedTensor]:
    m, n, k = shape
    rng = cupy().random.default_rng(0)
    a, b = (pack(rng.standard_normal((rows, k), np.float32), "e4m3") for rows in (m, n))
    return a, b


def compare(
    a: PackedTensor, b: PackedTensor, accumulate: str, rates: list[Measurement], copy: Measurement
) -> list[Measurement]:
    """Check, then time, each rung that the card has and cuBLASLt, and add the ceiling."""
    (m, k), n = a.shape, b.shape[0]
    operand_sets = cold_copies(a, b)
    multiply = partial(gemm_fp8, accumulate=accumulate, out_dtype="bfloat16")
    calls = {
        rung.name: in_turn(partial(multiply, kernel=rung.name), operand_sets)
        for rung in LADDER
        if rung.supports(current_gpu().sm)
    }
    calls |= _peer(operand_sets, fast=accumulate == "fast")

    case = case_name((m, n, k), accumulate)
    measurements = _check_and_time(case, calls, gemm_fp8(a, b, "float32"), k)
    nbytes = a.nbytes + b.nbytes + 2 * m * n
    if current_gpu().sm in (89, 90):  # elsewhere cuBLASLt may have what our loops lack
        fastest = max(rates, key=lambda rate: rate.value)
        measurements.append(ceiling(case, 2 * m * n * k, nbytes, fastest, copy))
    return measurements


def _block_scaled(a: PackedTensor, b: PackedTensor) -> Iterator[Measurement]:
    (m, k), n = a.shape, b.shape[0]
    rng, operand_sets = cupy().random.default_rng(1), cold_copies(a, b)
    # Both libraries read a scale for each row best with neighbouring rows side by side.
    a_scale, b_by_row = ((0.5 + rng.random((k // 128, rows), np.float32)).T for rows in (m, n))
    b_by_block = 0.5 + rng.random((n // 128, k // 128), np.float32)
    for blocks, b_scale in (("128 x 128", b_by_block), ("1 x 128", b_by_row)):
        multiply = partial(gemm_fp8, a_scale=a_scale, b_scale=b_scale)
        calls = {"lk.gemm_fp8": in_turn(partial(multiply, out_dtype="bfloat16"), operand_sets)}
        if current_gpu().sm == 90:  # where cuBLASLt has these scales
            calls |= _peer(operand_sets, scales=(a_scale, b_scale))
        case = f"{shape_text((m, n, k))}, B scaled by {blocks}"
        yield from _check_and_time(case, calls, multiply(a, b, "float32"), k)


def _cold(shape: Shape) -> Iterator[Measurement]:
    """The public call with its default options, and the peer, each from an empty cache."""
    m, n, k = shape
    rng = cupy().random.default_rng(0)
    x, w = (rng.standard_normal((rows, k), np.float32) for rows in (m, n))
    plain = pack(x, "e4m3"), pack(w, "e4m3")
    scaled = quantize(x, "e4m3", "block"), quantize(w, "e4m3", "block", block=(128, 128))
    ours = partial(gemm_fp8, out_dtype="bfloat16")
    with_scales: Calls = {BLOCK_SCALED: partial(ours, *scaled)}
    without: Calls = {UNSCALED: partial(ours, *plain), **_peer([plain])}

    case = cold_case(shape)
    _check(case, with_scales, gemm_fp8(*scaled, "float32"), k)
    _check(case, without, gemm_fp8(*plain, "float32"), k)
    for name, timing in time_side_by_side(with_scales | without, cold=True).items():
        median, low, high = (1e3 * ms for ms in (timing.median_ms, timing.low_ms, timing.high_ms))
        yield Measurement(case, name, _role(name), median, "µs", low, high)


def _role(name: str) -> Role:
    return "peer" if name == PEER else "ours"


def _check(case: str, calls: Calls, expected: Any, k: int) -> None:
    """Each element must be near the float32 sum, on the scale of the largest."""
    m, n = expected.shape
    tolerance = (0.01 + 1e-6 * k) * float(abs(expected).max())
    for name, call in calls.items():
        values = to_gpu(call().float()) if name == PEER else to_float32(call())
        require_right(abs(values[:m, :n] - expected).max() <= tolerance, f"{name} at {case}")


def _check_and_time(case: str, calls: Calls, expected: Any, k: int) -> list[Measurement]:
    _check(case, calls, expected, k)
    operations = 2 * expected.size * k
    return [
        Measurement.rate(case, name, _role(name), operations, UNIT, timing)
        for name, timing in time_side_by_side(calls).items()
    ]


def _peer(
    operand_sets: list[tuple[PackedTensor, PackedTensor]], fast: bool = False, scales: Any = None
) -> Calls:
    torch = cuda_torch()
    if torch is None or current_gpu().sm < 89:
        return {}

    def as_torch(matrix: PackedTensor, is_b: bool = False) -> Any:
        codes = torch.from_dlpack(matrix.words(np.uint8))
        more_rows = -matrix.shape[0] % 16 if is_b else 0  # cuBLASLt insists, for N and K
        padding = (0, -matrix.shape[1] % 16, 0, more_rows)
        padded = torch.nn.functional.pad(codes, padding)
        # Flattening gives a single row the stride that cuBLASLt expects.
        return padded.flatten().view(padded.shape).view(torch.float8_e4m3fn)

    a_scale = b_scale = torch.ones((), device="cuda")
    if scales is not None:
        a_scale, b_scale = torch.from_dlpack(scales[0]), torch.from_dlpack(scales[1]).T
    options = {"out_dtype": torch.bfloat16, "use_fast_accum": fast}
    multiply = partial(torch._scaled_mm, scale_a=a_scale, scale_b=b_scale, **options)
    return {PEER: in_turn(multiply, [(as_torch(a), as_torch(b, True).T) for a, b in operand_sets])}


SUITE = Suite(
    name="gemm_fp8",
    title="FP8 GEMM",
    method=(
        "Each rung runs through `lk.gemm_fp8` on normal random values in E4M3, with bfloat16 "
        "results, beside cuBLASLt (`torch._scaled_mm`) in the same accumulation mode. Both rotate "
        "through copies of the operands, so that none starts in the L2 cache. For the ragged "
        "shape cuBLASLt gets operands padded beforehand and writes a padded result, while our time "
        "includes realigning the rows. In the scaled cases A has a scale for each 1 x 128 block. "
        "The ceiling is as for the 1-bit GEMM. The cold cases are shapes from a language model, "
        "with promoted sums, in microseconds. Before each of their calls, a read of three times "
        "its size empties the L2 cache. Block scales there are as `lk.quantize` gives them, "
        "1 x 128 for A and 128 x 128 for B, and cuBLASLt has none."
    ),
    measure=measure,
    kernels=(*KERNELS, ALIGN_ROWS, *FP8_LOOPS),
)
