"""What each rung of the 1-bit GEMM is launched with, and what must run before it."""

from typing import Any

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.cuda import KernelCall, KernelRecord, current_gpu, gpu_empty
from labkit.ops.gemm import b1_ladder as rungs
from labkit.ops.gemm.alignment import CHUNK_BYTES, AlignedRows, align_rows
from labkit.ops.gemm.launch import (
    PLAIN_PIPELINE,
    SWIZZLED_RING_BYTES,
    launch_hopper,
    portable_call,
    tuned_pipeline,
)
from labkit.packed import PackedTensor


def launch_rung(rung: KernelRecord, op: str, a: PackedTensor, b: PackedTensor, out: Any) -> None:
    if rung is rungs.TUNED:
        launch_tuned(op, a, b, out)
        return
    (m, k), n = a.shape, b.shape[0]
    operands, ones = align_rows(a, b), (0, 0)
    if needs_row_counts(rung, op):
        counts = gpu_empty((m + n,), np.int32)
        ones = counts[:m], counts[m:]
        counting_call(*operands, ones, k).launch()
    if rung is rungs.WGMMA:
        args = (*ones, out, m, n, k)
        launch_hopper(rung, {"OP": op.upper()}, *operands, args, out, PLAIN_PIPELINE)
    else:
        rung_call(rung, op, *operands, ones, k, out).launch()


def needs_row_counts(rung: KernelRecord, op: str) -> bool:
    """They turn the count that a tensor core gives into the other one."""
    if rung in (rungs.NAIVE, rungs.TILED):
        return False
    return (rung is rungs.MMA_XOR) == (op == "and")


def counting_call(a: AlignedRows, b: AlignedRows, ones: tuple[Any, Any], k: int) -> KernelCall:
    """One warp for each row."""
    counter = rungs.COUNT_ROW_ONES
    blocks = ceil_div(a.rows + b.rows, counter.threads // 32)
    args = (a.array, b.array, *ones, a.rows, b.rows, k)
    return KernelCall(counter.kernel(), blocks, counter.threads, args)


def rung_call(
    rung: KernelRecord,
    op: str,
    a: AlignedRows,
    b: AlignedRows,
    ones: tuple[Any, Any],
    k: int,
    out: Any,
) -> KernelCall:
    """For the rungs that need no Hopper."""
    shared_bytes = SWIZZLED_RING_BYTES if rung is rungs.PIPELINED else 0
    args = (*ones, out, a.rows, b.rows, k)
    return portable_call(rung, {"OP": op.upper()}, a, b, args, shared_bytes)


def launch_tuned(op: str, a: PackedTensor, b: PackedTensor, out: Any, limits: Any = None) -> None:
    """With `limits`, `out` takes the words of packed bits."""
    (m, k), n = a.shape, b.shape[0]
    a_rows, b_rows = align_rows(a, b, whole_lines=True)
    parking = _parking(k, fused=limits is not None)
    # This rung counts the rows itself, into words that start as -1: see shared_counts.cuh.
    # It starts early, so the clearing must come last: only the counting waits for that to end.
    counted = op != "and" or parking == "LOW_BITS"
    count_words = 0
    if counted:
        counts = gpu_empty((m + n + 1,), np.int32)
        clear, count_words = rungs.CLEAR_COUNTS, counts.data.ptr
        blocks = ceil_div(counts.size, clear.threads)
        clear.kernel().launch(blocks, clear.threads, (count_words, counts.size))
    pipeline = tuned_pipeline(m, n, current_gpu().multiprocessors)
    defines: dict[str, int | str] = {"OP": op.upper(), "PARKING": parking}
    thresholds: tuple[Any, int] = (0, 0)  # one for each column, or one for all
    if limits is not None:
        thresholds = (0, limits) if isinstance(limits, int) else (limits, 0)
        defines["FUSED"] = 1
    to_count = (a_rows.address, b_rows.address, a_rows.row_bytes // CHUNK_BYTES, count_words)
    args = (*to_count, out.data.ptr, m, n, k, *thresholds)
    matrix = out if limits is None else None
    launch_hopper(rungs.TUNED, defines, a_rows, b_rows, args, matrix, pipeline, early=counted)


def _parking(k: int, fused: bool) -> str:
    """How a finished tile waits, as kernels/gemm_b1/parking.cuh names it."""
    if k < 2**16:
        return "WHOLE"
    return "LOW_BITS" if k < 2**17 and not fused else "NO_PARKING"
