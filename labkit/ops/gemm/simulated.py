"""The GEMMs' portable rungs on the simulator."""

from typing import Any

import numpy as np

from labkit.cuda.simulator_backend import SimulatedRun, require_on_cpu
from labkit.errors import LabkitError
from labkit.formats.rounding import arithmetic_rounding
from labkit.ops.gemm import b1, b1_ladder, b1_launch, e5m2, fp8_ladder, fp8_launch
from labkit.ops.gemm.alignment import CHUNK_BYTES, AlignedRows
from labkit.ops.gemm.fp8_scales import read_both_scales
from labkit.ops.gemm.operands import Problem, check_operands
from labkit.ops.simulated_run import choose_portable
from labkit.packed import PackedTensor


def simulate_gemm_b1(
    a: PackedTensor, b: PackedTensor, kernel: str, op: str = "xor"
) -> SimulatedRun:
    """As `lk.gemm_b1`. A rung that needs each row's count of ones has a second launch for that."""
    rung, op = choose_portable(b1_ladder.LADDER, kernel), b1.read_operation(op)
    m, n, k, _ = _problem(a, b, b1.BIT_TYPES)
    operands, out = _operands(a, b), np.empty((m, n), np.int32)
    ones, counting = (np.zeros(m, np.int32), np.zeros(n, np.int32)), []
    if b1_launch.needs_row_counts(rung, op):
        counting.append(b1_launch.counting_call(*operands, ones, k).simulate())
    simulation = b1_launch.rung_call(rung, op, *operands, ones, k, out).simulate()
    return SimulatedRun(out, (simulation, *counting))


def simulate_gemm_fp8(
    a: PackedTensor, b: PackedTensor, kernel: str, *, a_scale: Any = None, b_scale: Any = None
) -> SimulatedRun:
    """As `lk.gemm_fp8` with float32 results. The simulated tensor cores keep all of float32."""
    rung = choose_portable(fp8_ladder.LADDER, kernel)
    problem = _problem(a, b, ("e4m3", "e5m2"))
    scales = None
    if a_scale is not None or b_scale is not None:
        scales = read_both_scales(a_scale, b_scale, problem)
    out = np.empty((problem.m, problem.n), np.float32)
    defines, args = fp8_launch.specialise(a, b, "promoted", scales, out)
    simulation = fp8_launch.rung_call(rung, defines, *_operands(a, b), args).simulate()
    return SimulatedRun(out, (simulation,))


def simulate_gemm_e5m2(
    a: PackedTensor, b: PackedTensor, kernel: str, rounding: str = "nearest_even"
) -> SimulatedRun:
    """As `lk.gemm_fp8` with `accumulate="e5m2"`."""
    rung, mode = choose_portable(e5m2.LADDER, kernel), arithmetic_rounding(rounding)
    m, n, *_ = _problem(a, b, ("e5m2",))
    out = np.empty((m, n), np.float32)
    return SimulatedRun(out, (e5m2.rung_call(rung, *_operands(a, b), mode, out).simulate(),))


def aligned_rows(matrix: PackedTensor) -> np.ndarray:
    """The bytes that the GEMM kernels read: each row filled up with zeros to a multiple of 16."""
    rows, row_bits = matrix.shape[0], matrix.shape[1] * matrix.dtype.bits
    bits = np.unpackbits(np.frombuffer(matrix.tobytes(), np.uint8), bitorder="little")
    by_row = bits[: rows * row_bits].reshape(rows, row_bits)
    padded = np.pad(by_row, ((0, 0), (0, -row_bits % (8 * CHUNK_BYTES))))
    return np.packbits(padded, axis=1, bitorder="little")


def _problem(a: PackedTensor, b: PackedTensor, types: tuple[str, ...]) -> Problem:
    problem = check_operands(a, b, types)
    require_on_cpu(a.storage)
    sizes = problem.m, problem.n, problem.k
    if 0 in sizes:
        raise LabkitError(f"M, N and K are {sizes}, so no kernel would run. Make each at least 1.")
    return problem


def _operands(a: PackedTensor, b: PackedTensor) -> tuple[AlignedRows, AlignedRows]:
    a_rows, b_rows = (
        AlignedRows(rows.ravel(), 0, *rows.shape) for rows in map(aligned_rows, (a, b))
    )
    return a_rows, b_rows
