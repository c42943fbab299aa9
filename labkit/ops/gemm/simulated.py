"""The GEMMs on the simulator, by the very plans that a GPU runs."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from labkit.cuda.simulator.backend import (
    SimulatedRun,
    card_for,
    choose_portable,
    portable,
    require_on_cpu,
    simulate,
)
from labkit.errors import LabkitError
from labkit.ops.gemm import b1, e5m2, fp8, fp8_ladder, weights
from labkit.ops.gemm.fp8.scales import with_scale
from labkit.ops.gemm.operands import check_operands
from labkit.ops.gemm.rung import Rung
from labkit.packed import PackedTensor, Quantized
from labkit.sim.launch import H100_MULTIPROCESSORS

_ACCUMULATIONS = ("promoted", "fast", "float32")


def simulate_gemm_b1(
    a: PackedTensor,
    b: PackedTensor,
    kernel: str | None,
    op: str = "xor",
    *,
    multiprocessors: int = H100_MULTIPROCESSORS,
) -> SimulatedRun:
    """As `lk.gemm_b1`. Aligning the rows and counting their ones are launches of their own.

    Hopper's rungs are planned for a card with `multiprocessors`. With few, a block has many tiles.
    """
    rungs = _rungs(b1.LADDER, kernel, a, b, b1.BIT_TYPES)
    return simulate(b1.gemm_b1_on, rungs, a, b, op, gpu=card_for(rungs, multiprocessors))


def simulate_gemm_fp8(
    a: Any,
    b: Any,
    kernel: str | None,
    *,
    accumulate: str = "promoted",
    out_dtype: DTypeLike = np.float32,
    a_scale: Any = None,
    b_scale: Any = None,
    multiprocessors: int = H100_MULTIPROCESSORS,
) -> SimulatedRun:
    """As `lk.gemm_fp8`. See `simulate_gemm_b1` for `multiprocessors`."""
    x, y = with_scale("a", a, a_scale), with_scale("b", b, b_scale)
    require_on_cpu(x.scales, y.scales)
    rungs = _rungs(fp8_ladder.LADDER, kernel, x.values, y.values, fp8.FP8_TYPES)
    if accumulate not in _ACCUMULATIONS:
        raise LabkitError(f"accumulate is {accumulate!r}, but must be one of {_ACCUMULATIONS}.")
    dtype, gpu = fp8._output_type(out_dtype), card_for(rungs, multiprocessors)
    return simulate(fp8.gemm_fp8_on, rungs, x, y, accumulate, dtype=dtype, gpu=gpu)


def simulate_gemm_e5m2(
    a: Any, b: Any, kernel: str | None, rounding: str = "nearest_even"
) -> SimulatedRun:
    """As `lk.gemm_fp8` with `accumulate="e5m2"`."""
    x, y = with_scale("a", a, None), with_scale("b", b, None)
    rungs = _rungs(e5m2.LADDER, kernel, x.values, y.values, ("e5m2",))
    return simulate(fp8.gemm_fp8_on, rungs, x, y, "e5m2", rounding)


def simulate_gemm(
    a: Any,
    b: Any,
    kernel: str | None,
    *,
    out_dtype: Any = None,
    bias: Any = None,
    multiprocessors: int = H100_MULTIPROCESSORS,
) -> SimulatedRun:
    """As `lk.gemm`. Reordering the weights takes launches of its own, which come after the first.

    See `simulate_gemm_b1` for `multiprocessors`.
    """
    call = weights.read_call(a, b)
    require_on_cpu(call.a, bias)
    dense = [np.ascontiguousarray(x) if isinstance(x, np.ndarray) else x for x in (call.a, call.b)]
    call = weights.read_call(dense[0], dense[1], takes_float32=isinstance(a, Quantized))
    ladder = call.ladder
    rungs = portable(ladder) if kernel is None else (choose_portable(ladder, kernel),)
    gpu = card_for(rungs, multiprocessors)
    return simulate(weights.gemm_on, rungs, call, out_dtype, bias, gpu=gpu)


def _rungs(
    ladder: tuple[Rung, ...], kernel: str | None, a: Any, b: Any, types: tuple[str, ...]
) -> tuple[Rung, ...]:
    check_operands(a, b, types)
    require_on_cpu(a)
    return portable(ladder) if kernel is None else (choose_portable(ladder, kernel),)
