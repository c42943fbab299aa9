"""The 1-bit ladder beside cuBLASLt on unpacked bits."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.bench.checks import cuda_torch, require_right
from labkit.bench.gemm_shared import (
    ceiling,
    cold_copies,
    copy_bandwidth,
    in_turn,
    instruction_rates,
    overheads,
    shape_text,
)
from labkit.bench.results import Measurement, Role
from labkit.bench.suite import Suite
from labkit.cuda import cupy, current_gpu, time_side_by_side, to_gpu
from labkit.formats import bytes_needed
from labkit.ops.gemm.alignment import ALIGN_ROWS
from labkit.ops.gemm.b1 import gemm_b1
from labkit.ops.gemm.b1.ladder import KERNELS, LADDER
from labkit.ops.instruction_rates import BIT_LOOPS
from labkit.packed import PackedTensor

SHAPES = (
    (4096, 4096, 4096),
    (8192, 8192, 8192),
    (8192, 8192, 16384),
    (8192, 8192, 65536),
    (5001, 7003, 12345),
)
FUSED_SHAPE = (8192, 8192, 8192)
FUSED_CASE = f"{shape_text(FUSED_SHAPE)}, packed bits out"
UNIT = "TOP/s"


def measure() -> Iterator[Measurement]:
    rates, copy = instruction_rates(BIT_LOOPS, UNIT), copy_bandwidth()
    costs: list[Measurement] = []
    for m, n, k in SHAPES:
        a, b = _random_bits(m, k, seed=1), _random_bits(n, k, seed=2)
        yield from compare(a, b, "xor", rates, copy)
        costs += overheads(shape_text((m, n, k)), partial(gemm_b1, a, b), a, b)
    a, b = (_random_bits(rows, FUSED_SHAPE[2], seed=1) for rows in FUSED_SHAPE[:2])
    costs += overheads(FUSED_CASE, partial(gemm_b1, a, b, threshold=0), a, b)
    yield from (*_binary_layer(), *rates, copy, *costs)


def _binary_layer() -> Iterator[Measurement]:
    m, n, k = FUSED_SHAPE
    a, b = _random_bits(m, k, seed=1), _random_bits(n, k, seed=2)
    per_column = cupy().random.default_rng(3).integers(k // 2 - 50, k // 2 + 50, n, np.int32)
    operand_sets, distances = cold_copies(a, b), gemm_b1(a, b)
    calls = {}
    for name, threshold in (("one threshold", k // 2), ("a threshold a column", per_column)):
        calls[name] = in_turn(partial(gemm_b1, threshold=threshold), operand_sets)
        require_right((calls[name]().unpack() == (distances >= threshold)).all(), name)
    for name, timing in time_side_by_side(calls).items():
        yield Measurement.rate(FUSED_CASE, name, "ours", 2 * m * n * k, UNIT, timing)


def compare(
    a: PackedTensor, b: PackedTensor, op: str, rates: list[Measurement], copy: Measurement
) -> list[Measurement]:
    """Check, then time, each rung that the card has and each peer, and add the ceiling."""
    (m, k), n = a.shape, b.shape[0]
    expected = gemm_b1(a, b, op)
    rows = slice(None, None, ceil_div(m, 8))
    on_cpu = gemm_b1(a[rows].contiguous().to("cpu"), b.to("cpu"), op)
    require_right(np.array_equal(expected[rows].get(), on_cpu), "The fastest rung")

    operand_sets = cold_copies(a, b)
    ours = {}
    for rung in LADDER:
        if rung.supports(current_gpu().sm):
            poisoned = cupy().full_like(expected, -(2**31))
            result = gemm_b1(a, b, op, rung.name, out=poisoned)
            require_right((result == expected).all(), f"The {rung.name} rung")
            ours[rung.name] = in_turn(partial(gemm_b1, op=op, kernel=rung.name), operand_sets)

    case, operations = shape_text((m, n, k)), 2 * m * n * k
    measurements = []
    for name, timing in time_side_by_side({**ours, **_peers(a, b, op)}).items():
        role: Role = "ours" if name in ours else "peer"
        measurements.append(Measurement.rate(case, name, role, operations, UNIT, timing))
    if current_gpu().sm <= 90:  # later cards have no 1-bit instruction to set a ceiling
        fastest = max(rates, key=lambda rate: rate.value)
        nbytes = a.nbytes + b.nbytes + expected.nbytes
        measurements.append(ceiling(case, operations, nbytes, fastest, copy))
    return measurements


def _random_bits(rows: int, k: int, seed: int) -> PackedTensor:
    data = cupy().random.default_rng(seed).integers(0, 256, bytes_needed(rows * k, 1), np.uint8)
    return PackedTensor.frombuffer(data, "uint1", (rows, k))


def _peers(a: PackedTensor, b: PackedTensor, op: str) -> dict[str, Callable[[], Any]]:
    """cuBLASLt on a byte for each bit. It gives "and" from 0 and 1, and the rest from -1 and +1."""
    torch = cuda_torch()
    if torch is None or current_gpu().sm < 80:
        return {}

    def unpacked(bits: PackedTensor) -> Any:
        values = torch.from_dlpack(bits.unpack().view(np.int8))
        rows, k = bits.shape
        padding = (0, -k % 16, 0, -rows % 32)  # cuBLASLt insists
        return torch.nn.functional.pad(values if op == "and" else 2 * values - 1, padding)

    a_int8, b_int8 = unpacked(a), unpacked(b)
    peers = {"cuBLASLt int8": partial(torch._int_mm, a_int8, b_int8.T)}
    if current_gpu().sm >= 89:
        a_fp8, b_fp8 = (values.half().to(torch.float8_e4m3fn) for values in (a_int8, b_int8))
        one = torch.ones((), device="cuda")
        fp8 = partial(torch._scaled_mm, a_fp8, b_fp8.T, one, one, out_dtype=torch.float32)
        peers["cuBLASLt FP8"] = fp8

    expected = gemm_b1(a, b, "and" if op == "and" else "dot")
    for name, peer in peers.items():
        require_right((to_gpu(peer())[: len(a), : len(b)] == expected).all(), name)
    return dict(peers)


SUITE = Suite(
    name="gemm_b1",
    title="1-bit GEMM",
    method=(
        'Each rung runs through `lk.gemm_b1(a, b, op="xor")` on random bits, with int32 results. '
        "Row counts, and the realigning of ragged rows, are inside the time. Calls rotate through "
        "copies of the operands, so that none starts in the L2 cache. The peers are cuBLASLt "
        "through `torch._int_mm` and `torch._scaled_mm` (promoted sums, float32 results), on a "
        "byte for each bit, unpacked and padded beforehand. The ceiling is the lower of the best "
        "instruction loop, and of moving the operands and the result once at a device copy's rate. "
        "The popcount figure is calculated, not timed: 16 words a clock on each multiprocessor, at "
        "the card's highest clock. A loop of that instruction reaches about 98% of it."
    ),
    measure=measure,
    kernels=(*KERNELS, ALIGN_ROWS, *BIT_LOOPS),
)
