"""The GEMM in which every product and every sum is rounded to E5M2. See kernels/gemm_e5m2/.

Each element of the result has four accumulators, which start at +0. Accumulator l takes the
products whose k % 4 is l, in order of k. The result is (0 + 1) + (2 + 3) of the four.
"""

from typing import Any

import numpy as np

from labkit.arithmetic import round_up
from labkit.cuda import KernelCall, KernelRecord, choose_rung, current_gpu
from labkit.cuda.record import find_rung
from labkit.formats import Rounding
from labkit.formats.minifloats import E5M2
from labkit.formats.rounding import arithmetic_rounding
from labkit.ops.e5m2 import add_codes, multiply_codes, sum_four_codes
from labkit.ops.gemm.alignment import CHUNK_BYTES, AlignedRows, align_rows
from labkit.ops.gemm.launch import portable_call
from labkit.ops.gemm.operands import Problem, make_output
from labkit.packed import PackedTensor

SCALAR = KernelRecord(
    name="scalar",
    file="gemm_e5m2/01_scalar.cu",
    entry="gemm_e5m2_scalar",
    idea="integer arithmetic, one lane at a time, on padded 32 x 32 tiles",
    instructions=("FLO", "LDS"),
    threads=1024,
    tile=(32, 32),
    defines={"TOWARD_ZERO": 0},
)
VECTORIZED = KernelRecord(
    name="vectorized",
    file="gemm_e5m2/02_vectorized.cu",
    entry="gemm_e5m2_vectorized",
    idea="half2 arithmetic, on 4 x 4 results a thread",
    instructions=("HSET2", "LDS"),
    tile=(64, 64),
    defines={"TOWARD_ZERO": 0},
)
LADDER = KERNELS = (SCALAR, VECTORIZED)

_LANES = 4
_CPU_TILE_ELEMENTS = 1 << 14  # so that a tile's accumulators stay in the processor's cache


def gemm_e5m2(
    a: PackedTensor, b: PackedTensor, kernel: str | None = None, rounding: str = "nearest_even"
) -> Any:
    """`a @ b.T` as float32, for non-empty e5m2 matrices of one device and the same K.

    Each accumulator stalls at 8, where adding 1 is a tie that rounds back to 8:

    >>> from labkit.packed import pack
    >>> ones = pack(np.ones((1, 1024)), "e5m2")
    >>> gemm_e5m2(ones, ones)
    array([[32.]], dtype=float32)
    """
    mode = arithmetic_rounding(rounding)
    problem = Problem(len(a), len(b), a.shape[1], on_gpu=a.device == "gpu")
    out = make_output(problem, np.dtype(np.float32), None)
    if problem.on_gpu:
        rung = choose_rung(LADDER, kernel, current_gpu())
        rung_call(rung, *align_rows(a, b), mode, out).launch()
        return out
    if kernel is not None:
        find_rung(LADDER, kernel)
    _on_cpu(a, b, mode, out)
    return out


def rung_call(
    rung: KernelRecord, a: AlignedRows, b: AlignedRows, rounding: Rounding, out: Any
) -> KernelCall:
    """`out` is a contiguous float32 array."""
    args = (out, a.rows, b.rows, a.row_bytes // CHUNK_BYTES)
    return portable_call(rung, {"TOWARD_ZERO": rounding == "toward_zero"}, a, b, args)


def _on_cpu(a: PackedTensor, b: PackedTensor, rounding: Rounding, out: np.ndarray) -> None:
    a_words, b_words = _by_word(a), _by_word(b)
    tile_n = min(len(b), _CPU_TILE_ELEMENTS)
    tile_m = _CPU_TILE_ELEMENTS // tile_n
    for row in range(0, len(a), tile_m):
        for col in range(0, len(b), tile_n):
            a_tile = a_words[:, :, row : row + tile_m, None]  # (words, lanes, tile_m, 1)
            b_tile = b_words[:, :, None, col : col + tile_n]  # (words, lanes, 1, tile_n)
            sums = np.zeros((_LANES, 1, 1), np.uint8)
            for a_lanes, b_lanes in zip(a_tile, b_tile, strict=True):
                sums = add_codes(multiply_codes(a_lanes, b_lanes, rounding), sums, rounding)
            codes = sum_four_codes(sums, rounding)
            out[row : row + tile_m, col : col + tile_n] = E5M2.decode(codes)


def _by_word(matrix: PackedTensor) -> np.ndarray:
    """The codes as (words, lanes, rows), filled up with zeros to a whole word."""
    rows, k = matrix.shape
    codes = np.zeros((round_up(k, _LANES), rows), np.uint8)
    codes[:k] = matrix.recast("uint8").unpack().T
    return codes.reshape(-1, _LANES, rows)
