"""The FP8 GEMM in NumPy, a block at a time, so that memory stays bounded whatever the shape."""

from collections.abc import Iterator
from itertools import product
from typing import Any, cast

import numpy as np

from labkit.analysis.accumulation import tensor_core_sums
from labkit.formats import Rounding
from labkit.ops.gemm import e5m2
from labkit.ops.gemm.fp8.scales import Scales
from labkit.ops.gemm.fp8_ladder import STEP, Fp8Options
from labkit.packed import PackedTensor

# Results a block: the model's temporaries should stay in cache, while BLAS likes large matrices.
_MODEL_SIDE, _BLAS_SIDE = 96, 1024
_MOST_STEPS_AT_ONCE = 32
_FLOAT32 = np.finfo(np.float32)


def gemm_fp8_on_cpu(
    a: PackedTensor,
    b: PackedTensor,
    options: Fp8Options,
    scales: tuple[Scales, Scales],
    out: np.ndarray,
) -> None:
    if options.accumulate == "e5m2":
        tiles = e5m2.sums_by_tile(a, b, cast(Rounding, options.rounding))
    else:
        tiles = _sums_by_tile(a, b, options, scales)
    with np.errstate(invalid="ignore", over="ignore", under="ignore"):
        for rows, cols, total in tiles:
            if options.scaling == "AT_THE_END":
                a_scale, b_scale = scales[0].at(rows, range(1)), scales[1].at(cols, range(1))
                total = np.multiply(*_factors(total, a_scale, b_scale.T))
            out[rows.start : rows.stop, cols.start : cols.stop] = total


def _sums_by_tile(
    a: PackedTensor, b: PackedTensor, options: Fp8Options, scales: tuple[Scales, Scales]
) -> Iterator[tuple[range, range, np.ndarray]]:
    by_blas = options.accumulate == "float32" or options.scaling == "ON_LOAD"
    side = _BLAS_SIDE if by_blas else _MODEL_SIDE
    for rows, cols in product(_blocks(a.shape[0], side), _blocks(b.shape[0], side)):
        total = np.zeros((len(rows), len(cols)), np.float32)
        for ks in _blocks(a.shape[1], _MOST_STEPS_AT_ONCE * STEP):
            a_part = a[rows.start : rows.stop, ks.start : ks.stop].unpack()
            b_part = b[cols.start : cols.stop, ks.start : ks.stop].unpack()
            if options.scaling == "ON_LOAD":
                total += (a_part * scales[0].at(rows, ks)) @ (b_part * scales[1].at(cols, ks)).T
            elif options.scaling == "EACH_STEP":
                a_scale, b_scale = scales[0].at(rows, ks[::STEP]), scales[1].at(cols, ks[::STEP])
                for step, sums in enumerate(_step_sums(a_part, b_part, options)):
                    total = _fma(*_factors(sums, a_scale[:, step, None], b_scale[:, step]), total)
            elif options.accumulate == "promoted":
                for sums in _step_sums(a_part, b_part, options):
                    total += sums
            elif options.accumulate == "fast":
                total = tensor_core_sums(a_part, b_part, options.formats, total)
            else:
                total += a_part @ b_part.T
        yield rows, cols, total


def _blocks(size: int, side: int) -> list[range]:
    return [range(first, min(first + side, size)) for first in range(0, size, side)]


def _step_sums(a: np.ndarray, b: np.ndarray, options: Fp8Options) -> Iterator[np.ndarray]:
    """The sum over each step of 128 values. Steps are independent, so small ones go together."""
    m, n = len(a), len(b)
    at_once = max(1, _MODEL_SIDE**2 // (m * n))
    a_steps, b_steps = _by_step(a), _by_step(b)  # (steps, M, 128), (steps, N, 128)
    for first in range(0, len(a_steps), at_once):
        a_some, b_some = a_steps[first : first + at_once], b_steps[first : first + at_once]
        if options.accumulate == "float32":
            yield from a_some @ b_some.swapaxes(1, 2)
        else:
            zeros = np.zeros((len(a_some), m, n), np.float32)
            yield from tensor_core_sums(a_some, b_some, options.formats, zeros)


def _factors(sums: np.ndarray, a_scale: np.ndarray, b_scale: np.ndarray) -> tuple[Any, Any]:
    """Two factors of `sums * a_scale * b_scale`, as `factors` in kernels/gemm_fp8/scales.cuh."""
    both = a_scale * b_scale
    is_normal = (abs(both) >= _FLOAT32.smallest_normal) & (abs(both) <= _FLOAT32.max)
    together = is_normal | (a_scale == 0) | (b_scale == 0)
    if together.all():
        return sums, both
    a_first = abs(a_scale) > abs(b_scale)
    larger, smaller = np.where(a_first, a_scale, b_scale), np.where(a_first, b_scale, a_scale)
    return np.where(together, sums, sums * larger), np.where(together, both, smaller)


def _by_step(values: np.ndarray) -> np.ndarray:
    padded = np.pad(values, ((0, 0), (0, -values.shape[1] % STEP)))
    return padded.reshape(len(values), -1, STEP).swapaxes(0, 1)


def _fma(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """x * y + z in float32, rounded once.

    float64 holds the product exactly, but not always the sum, and rounding twice can differ from
    rounding once. So an inexact sum is moved to its odd neighbour, which is never a float32 tie.

    >>> x, y = np.float32([1 + 2**-23]), np.float32([1 - 2**-23])
    >>> _fma(x, y, np.float32([2**24 + 2])).tolist()
    [16777218.0]
    """
    exact_product, addend = x.astype(np.float64) * y, z.astype(np.float64)
    total = exact_product + addend
    addend_part = total - exact_product
    lost = (exact_product - (total - addend_part)) + (addend - addend_part)
    is_even = total.view(np.int64) % 2 == 0
    nudged = np.nextafter(total, np.copysign(np.inf, lost))
    return np.where(is_even & (np.abs(lost) > 0), nudged, total).astype(np.float32)
