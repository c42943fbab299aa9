"""The GEMM that rounds every product and sum to E5M2, in software."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from labkit.bench.checks import require_right
from labkit.bench.results import Measurement
from labkit.bench.suite import Suite
from labkit.cuda import cupy, time_side_by_side
from labkit.ops.gemm.e5m2 import LADDER
from labkit.ops.gemm.fp8 import gemm_fp8
from labkit.packed import pack

SIDE = 4096


def measure() -> Iterator[Measurement]:
    yield from measure_cube(SIDE, "nearest_even")
    yield from measure_cube(SIDE // 2, "toward_zero")


def measure_cube(side: int, rounding: str) -> Iterator[Measurement]:
    random = cupy().random.default_rng(0)
    a, b = (pack(random.standard_normal((side, side), np.float32), "e5m2") for _ in range(2))
    gemm = partial(gemm_fp8, accumulate="e5m2", rounding=rounding)
    calls = {rung.name: partial(gemm, a, b, kernel=rung.name) for rung in LADDER}

    sample = np.s_[:: side // 31]
    expected = gemm(a[sample].to("cpu"), b[sample].to("cpu"))
    for name, call in calls.items():
        require_right(np.array_equal(call()[sample, sample].get(), expected), f"The {name} rung")

    case = f"{side} cubed, {rounding.replace('_', ' ')}"
    for name, timing in time_side_by_side(calls, rounds=3).items():
        yield Measurement.rate(case, name, "ours", 2 * side**3, "TFLOP/s", timing)


SUITE = Suite(
    name="gemm_e5m2",
    title="Software E5M2 GEMM",
    method=(
        '`lk.gemm_fp8(a, b, accumulate="e5m2")` on normal random data, with float32 out. A '
        "multiply-add counts as two operations. Before the timing, a grid of 32 x 32 results is "
        "compared with the CPU's, exactly."
    ),
    measure=measure,
    kernels=LADDER,
)
