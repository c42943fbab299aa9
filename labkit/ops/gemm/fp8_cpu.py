"""The FP8 GEMM in NumPy, a block at a time, so that memory stays bounded whatever the shape."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from labkit.analysis.accumulation import tensor_core_sums
from labkit.arithmetic import ceil_div
from labkit.ops.gemm.fp8_scales import BLOCK, Scales, scaling_of
from labkit.packed import PackedTensor

# Results a block: the model's temporaries should stay in cache, while BLAS likes large matrices.
_MODEL_SIDE, _BLAS_SIDE = 96, 1024
_MOST_STEPS_AT_ONCE = 32


def gemm_fp8_on_cpu(
    a: PackedTensor,
    b: PackedTensor,
    accumulate: str,
    a_scales: Scales,
    b_scales: Scales,
    out: np.ndarray,
) -> None:
    side = _BLAS_SIDE if accumulate == "float32" else _MODEL_SIDE
    steps = ceil_div(a.shape[1], BLOCK)
    scaled_each_step = scaling_of((a_scales, b_scales)) == "EACH_STEP"

    for rows, cols in product(_blocks(a.shape[0], side), _blocks(b.shape[0], side)):
        a_rows, b_rows = a[rows.start : rows.stop], b[cols.start : cols.stop]
        a_scale, b_scale = a_scales.of_rows(rows, steps), b_scales.of_rows(cols, steps)
        total = np.zeros((len(rows), len(cols)), np.float32)
        with np.errstate(invalid="ignore", over="ignore"):
            if accumulate == "fast":
                for a_part, b_part in _decoded(a_rows, b_rows, _MOST_STEPS_AT_ONCE):
                    total = tensor_core_sums(a_part, b_part, _formats(a, b), total)
            elif accumulate == "float32" and not scaled_each_step:
                for a_part, b_part in _decoded(a_rows, b_rows, _MOST_STEPS_AT_ONCE):
                    total += a_part @ b_part.T
            else:
                for step, sums in enumerate(_step_sums(a_rows, b_rows, accumulate)):
                    if scaled_each_step:
                        total = _fma(sums, np.outer(a_scale[:, step], b_scale[:, step]), total)
                    else:
                        total += sums
            if not scaled_each_step:
                total *= np.outer(a_scale[:, 0], b_scale[:, 0])
            out[rows.start : rows.stop, cols.start : cols.stop] = total


def _blocks(size: int, side: int) -> list[range]:
    return [range(first, min(first + side, size)) for first in range(0, size, side)]


def _formats(a: PackedTensor, b: PackedTensor) -> tuple[str, str]:
    return a.dtype.name, b.dtype.name


def _decoded(a: PackedTensor, b: PackedTensor, steps: int) -> Iterator[tuple[np.ndarray, ...]]:
    """The values of both operands, `steps` steps of K at a time."""
    for ks in _blocks(a.shape[1], steps * BLOCK):
        yield a[:, ks.start : ks.stop].unpack(), b[:, ks.start : ks.stop].unpack()


def _step_sums(a: PackedTensor, b: PackedTensor, accumulate: str) -> Iterator[np.ndarray]:
    """The sum over each step of 128 values. Steps are independent, so small ones go together."""
    m, n = a.shape[0], b.shape[0]
    at_once = min(max(1, _MODEL_SIDE**2 // (m * n)), _MOST_STEPS_AT_ONCE)
    for parts in _decoded(a, b, _MOST_STEPS_AT_ONCE):
        a_steps, b_steps = map(_by_step, parts)  # (steps, M, 128), (steps, N, 128)
        for first in range(0, len(a_steps), at_once):
            a_some, b_some = a_steps[first : first + at_once], b_steps[first : first + at_once]
            if accumulate == "float32":
                yield from a_some @ b_some.swapaxes(1, 2)
            else:
                zeros = np.zeros((len(a_some), m, n), np.float32)
                yield from tensor_core_sums(a_some, b_some, _formats(a, b), zeros)


def _by_step(values: np.ndarray) -> np.ndarray:
    padded = np.pad(values, ((0, 0), (0, -values.shape[1] % BLOCK)))
    return padded.reshape(len(values), -1, BLOCK).swapaxes(0, 1)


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
