"""The scales of an FP8 operand: one for the tensor, for each row, or for each block along K."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.cuda import on_gpu, to_cpu, to_gpu
from labkit.errors import LabkitError
from labkit.ops.gemm.operands import Problem

BLOCK = 128


@dataclass(frozen=True)
class Scales:
    """`values[row // rows_per_scale, k // 128]`, where an axis of length 1 stands for all."""

    values: Any  # 2-D float32, on the operand's device
    rows_per_scale: int = 1

    @property
    def varies_along_k(self) -> bool:
        return self.values.shape[1] > 1

    @property
    def shared_by_rows(self) -> bool:
        """Whether each 128 rows have the same scales."""
        return self.rows_per_scale == BLOCK or len(self.values) == 1

    def of_rows(self, rows: range, blocks: int) -> Any:
        """The scales of some rows, spelled out as (rows, blocks)."""
        index = np.minimum(np.array(rows) // self.rows_per_scale, len(self.values) - 1)
        return np.broadcast_to(self.values[index], (len(rows), blocks))

    def kernel_args(self) -> tuple[Any, int, int, int]:
        """The fields of `Scales` in kernels/gemm_fp8/scales.cuh."""
        # A warp reads one step's scales for neighbouring rows, so put those side by side.
        values = self.values
        rows, steps = values.shape
        by_step = values.flags.f_contiguous or not self.shared_by_rows
        row_stride, step_stride = (1, rows) if by_step else (steps, 1)
        return (
            (values.T if by_step else values).astype(np.float32, order="C", copy=False),
            self.rows_per_scale.bit_length() - 1,
            row_stride if rows > 1 else 0,
            step_stride if steps > 1 else 0,
        )


def read_scales(name: str, given: Any, shape: tuple[int, ...], to_device: bool) -> Scales:
    """Scales for an operand of `shape`, moved to the GPU if `to_device`; None means 1.

    >>> read_scales("a_scale", [2, 3], (2, 300), False).of_rows(range(2), 3).tolist()
    [[2.0, 2.0, 2.0], [3.0, 3.0, 3.0]]
    """
    values = _as_float32(name, 1 if given is None else given)
    values = to_gpu(values) if to_device else to_cpu(values)
    rows, blocks = shape[0], ceil_div(shape[1], BLOCK)
    row_blocks = ceil_div(rows, BLOCK)
    if values.size == 1 and values.ndim <= 2:
        return Scales(values.reshape(1, 1))
    if values.shape == (rows, blocks):
        return Scales(values)
    if values.shape == (row_blocks, blocks):
        return Scales(values, BLOCK)
    if values.shape in ((rows,), (rows, 1), (1, rows)):
        return Scales(values.reshape(rows, 1))
    raise LabkitError(
        f"{name} has shape {values.shape}, but its operand is {shape}. Give one number for the "
        f"tensor, shape ({rows},) for each row, ({rows}, {blocks}) for each {BLOCK} values along "
        f"K, or ({row_blocks}, {blocks}) for blocks of {BLOCK} x {BLOCK}."
    )


def read_both_scales(a_scale: Any, b_scale: Any, problem: Problem) -> tuple[Scales, Scales]:
    return (
        read_scales("a_scale", a_scale, (problem.m, problem.k), problem.on_gpu),
        read_scales("b_scale", b_scale, (problem.n, problem.k), problem.on_gpu),
    )


def scaling_of(scales: tuple[Scales, Scales] | None) -> str:
    """When a pair of scales is applied, as `Scaling` in kernels/gemm_fp8/scales.cuh names it."""
    if scales is None:
        return "UNSCALED"
    return "EACH_STEP" if scales[0].varies_along_k or scales[1].varies_along_k else "AT_THE_END"


def _as_float32(name: str, given: Any) -> Any:
    if hasattr(given, "unpack"):
        given = given.unpack()
    try:
        values = to_gpu(given) if on_gpu(given) else np.asarray(given)
        np.empty(0, values.dtype).astype(np.float32, casting="same_kind")  # which CuPy cannot check
        return values.astype(np.float32, copy=False)
    except (TypeError, ValueError) as error:
        raise LabkitError(f"{name} must be a number or an array of them ({error}).") from error
