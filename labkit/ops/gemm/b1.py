"""The 1-bit GEMM."""

from typing import Any

import numpy as np

from labkit.cuda import KernelRecord, choose_rung, current_gpu, find_rung, gpu_empty
from labkit.errors import LabkitError
from labkit.ops.gemm import b1_ladder as rungs
from labkit.ops.gemm.b1_cpu import gemm_b1_on_cpu
from labkit.ops.gemm.b1_threshold import (
    bits_over,
    read_thresholds,
    threshold_in_blocks,
    words_per_row,
)
from labkit.ops.gemm.launch import (
    PLAIN_PIPELINE,
    SWIZZLED_RING_BYTES,
    launch_hopper,
    launch_portable,
    tuned_pipeline,
)
from labkit.ops.gemm.operands import AlignedRows, align_rows, check_operands, make_output
from labkit.packed import PackedTensor

OPERATIONS = ("xor", "and", "dot")
BIT_TYPES = ("uint1", "bool")

_INT32 = np.dtype(np.int32)


def gemm_b1(
    a: PackedTensor,
    b: PackedTensor,
    op: str = "xor",
    kernel: str | None = None,
    *,
    threshold: Any = None,
    out: Any = None,
) -> Any:
    """Compare each row of `a` (M, K) with each row of `b` (N, K). The int32 (M, N) result is exact.

    "xor" counts the bits that differ, "and" those that are 1 in both, and "dot" is the dot product
    with bit 1 as +1 and bit 0 as -1. GPU operands give a CuPy array, on the current stream, from
    the rung called `kernel` or else the card's fastest. NumPy operands give a NumPy array.

    With `threshold`, one number or one for each row of `b`, the result is a packed uint1 tensor of
    `result >= threshold`, ready to be the next layer's `a`. No (M, N) int32 matrix is made.

    >>> from labkit import pack
    >>> a, b = pack([[1, 1, 0]], "uint1"), pack([[1, 1, 0], [0, 1, 1]], "uint1")
    >>> [gemm_b1(a, b, op).tolist() for op in ("xor", "and", "dot")]
    [[[0, 2]], [[2, 1]], [[3, -1]]]
    >>> gemm_b1(a, b, "dot", threshold=0).unpack().tolist()
    [[1, 0]]
    """
    operation = read_operation(op)
    problem = check_operands(a, b, BIT_TYPES)
    if problem.on_gpu:
        rung = choose_rung(rungs.LADDER, kernel, current_gpu())
    elif kernel is not None:
        find_rung(rungs.LADDER, kernel)  # all rungs give the same answer, but a typo is an error

    if threshold is not None:
        if out is not None:
            raise LabkitError("out is for int32 results. With a threshold, leave it out.")
        limits = read_thresholds(threshold, problem)
        if problem.on_gpu and rung is rungs.TUNED and 0 not in (problem.m, problem.n, problem.k):
            words = gpu_empty((problem.m, words_per_row(problem.n)), np.uint32)
            _launch_tuned(operation, align_rows(a), align_rows(b), problem.k, words, limits)
            return bits_over(words, problem.n)
        return threshold_in_blocks(lambda rows: gemm_b1(rows, b, op, kernel), a, limits, problem)

    out = make_output(problem, _INT32, out, a, b)
    if 0 in (problem.m, problem.n, problem.k):
        out.fill(0)
    elif problem.on_gpu:
        launch_rung(rung, operation, align_rows(a), align_rows(b), problem.k, out)
    else:
        gemm_b1_on_cpu(a, b, operation, out)
    return out


def read_operation(op: str) -> str:
    operation = str(op).strip().lower()
    if operation not in OPERATIONS:
        raise LabkitError(f'op is {op!r}, but must be "xor", "and" or "dot".')
    return operation


def _launch_tuned(
    op: str, a: AlignedRows, b: AlignedRows, k: int, out: Any, limits: Any = None
) -> None:
    """With `limits`, `out` takes the words of packed bits."""
    m, n = a.rows, b.rows
    parking = "WHOLE" if k < 2**16 else "LOW_BITS" if k < 2**17 else "NO_PARKING"
    # This rung counts the rows itself, into words that start as -1: see shared_counts.cuh.
    counts = None
    if op != "and" or parking == "LOW_BITS":
        counts = gpu_empty((m + n + 1,), _INT32)
        clear = rungs.CLEAR_COUNTS
        clear.kernel().launch(
            -(-counts.size // clear.threads), clear.threads, (counts, counts.size)
        )
    pipeline = tuned_pipeline(m, n, current_gpu().multiprocessors)
    defines: dict[str, int | str] = {"OP": op.upper(), "PARKING": parking}
    per_column, for_all = (None, limits) if isinstance(limits, int) else (limits, 0)
    if limits is not None:
        defines |= {"FUSED": 1, "PER_COLUMN": per_column is not None}
    args = (a.address, b.address, counts, out, m, n, k, per_column, for_all)
    matrix = out if limits is None else None
    launch_hopper(rungs.TUNED, defines, a, b, args, matrix, pipeline, early=counts is not None)


def launch_rung(
    rung: KernelRecord, op: str, a: AlignedRows, b: AlignedRows, k: int, out: Any
) -> None:
    if rung is rungs.TUNED:
        _launch_tuned(op, a, b, k, out)
        return
    m, n = a.rows, b.rows
    a_ones = b_ones = 0
    if needs_row_counts(rung, op):
        ones = gpu_empty((m + n,), _INT32)
        a_ones, b_ones = ones.data.ptr, ones.data.ptr + m * _INT32.itemsize
        counter = rungs.COUNT_ROW_ONES
        blocks = -(-(m + n) // (counter.threads // 32))
        count_args = (a.address, b.address, a_ones, b_ones, m, n, k)
        counter.kernel().launch(blocks, counter.threads, count_args)

    defines, args = {"OP": op.upper()}, (a_ones, b_ones, out, m, n, k)
    if rung is rungs.WGMMA:
        launch_hopper(rung, defines, a, b, args, out, PLAIN_PIPELINE)
    else:
        shared_bytes = SWIZZLED_RING_BYTES if rung is rungs.PIPELINED else 0
        launch_portable(rung, defines, a, b, args, shared_bytes)


def needs_row_counts(rung: KernelRecord, op: str) -> bool:
    """They turn the count that a tensor core gives into the other one."""
    if rung in (rungs.NAIVE, rungs.TILED):
        return False
    return (rung is rungs.MMA_XOR) == (op == "and")
