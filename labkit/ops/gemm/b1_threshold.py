"""Thresholds, which turn the results of a 1-bit GEMM back into packed bits."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.cuda import cupy, gpu_empty, on_gpu, to_cpu, to_gpu
from labkit.errors import LabkitError
from labkit.layout import Layout
from labkit.ops.gemm.operands import Problem
from labkit.packed import PackedTensor, pack

RESULTS_AT_ONCE = 2**24


def read_thresholds(given: Any, problem: Problem) -> Any:
    """An int, or an int32 for each column on the operands' device, that compares like `given`.

    >>> read_thresholds([0.5, -99], Problem(m=1, n=2, k=8, on_gpu=False)).tolist()
    [1, -8]
    """
    values = to_gpu(given) if on_gpu(given) else np.asarray(given)
    if values.dtype == np.int32 and values.shape == (problem.n,) and on_gpu(values):
        # Ready as they are, so the GPU need not wait for the host to look at them.
        return cupy().ascontiguousarray(values) if problem.on_gpu else to_cpu(values)
    values = to_cpu(values)
    fits = values.shape in ((), (problem.n,), (1, problem.n)) and values.dtype.kind in "iuf"
    if not fits or np.isnan(values).any():
        raise LabkitError(
            f"threshold must be one number, or {problem.n}, one for each row of b, and no NaN. "
            f"It is {values.dtype} of shape {values.shape}."
        )
    # Results are whole and lie within -K..K.
    limits = np.ceil(values.astype(np.float64).clip(-problem.k, problem.k + 1)).astype(np.int32)
    if limits.ndim == 0:
        return int(limits)
    return to_gpu(limits.ravel()) if problem.on_gpu else limits.ravel()


def words_per_row(n: int) -> int:
    return ceil_div(n, 32)


def bits_over(words: Any, n: int) -> PackedTensor:
    """The (M, n) bits in a matrix of 32-bit words."""
    rows, pitch = words.shape
    return PackedTensor(words.reshape(-1), "uint1", _rows_of_words(rows, n, pitch))


@lru_cache(maxsize=256)
def _rows_of_words(rows: int, n: int, pitch: int) -> Layout:
    return Layout((rows, n), (32 * pitch, 1))


def threshold_in_blocks(
    multiply: Callable[[PackedTensor], Any], a: PackedTensor, limits: Any, problem: Problem
) -> PackedTensor:
    """For the CPU and the rungs with no fused ending: int32 results for some rows at a time."""
    m, n = problem.m, problem.n
    storage = (gpu_empty if problem.on_gpu else np.empty)((ceil_div(m * n, 8),), np.uint8)
    rows = 8 * max(1, RESULTS_AT_ONCE // (8 * max(n, 1)))  # eight rows end on a whole byte
    for top in range(0, m if n else 0, rows):
        block = pack(multiply(a[top : top + rows]) >= limits, "uint1")
        storage[top * n // 8 :][: block.nbytes] = block.storage
    return PackedTensor.frombuffer(storage, "uint1", (m, n))
