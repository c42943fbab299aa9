"""The GEMM in which every product and every sum is rounded to E5M2. See kernels/gemm_e5m2/.

Each element of the result has four accumulators, which start at +0. Accumulator l takes the
products whose k % 4 is l, in order of k. The result is (0 + 1) + (2 + 3) of the four.
"""

from collections.abc import Iterator

import numpy as np

from labkit.arithmetic import round_up
from labkit.formats import Rounding
from labkit.formats.minifloats import E5M2
from labkit.ops.e5m2 import add_codes, multiply_codes, sum_four_codes
from labkit.ops.gemm.fp8_ladder import DEFINES, Fp8Options, Fp8Rung
from labkit.packed import PackedTensor

_DEFINES = {**DEFINES, "OUTPUT": "Float32", "TOWARD_ZERO": 0}


class _SoftwareRung(Fp8Rung):
    def defines_for(self, options: Fp8Options) -> dict[str, int | str]:
        return {**super().defines_for(options), "TOWARD_ZERO": options.rounding == "toward_zero"}


SCALAR = _SoftwareRung(
    name="scalar",
    file="gemm_e5m2/01_scalar.cu",
    entry="gemm_e5m2_scalar",
    idea="integer arithmetic, one lane at a time, on padded 32 x 32 tiles",
    instructions=("FLO", "LDS"),
    threads=1024,
    tile=(32, 32),
    defines=_DEFINES,
    on_tensor_cores=False,
)
VECTORIZED = _SoftwareRung(
    name="vectorized",
    file="gemm_e5m2/02_vectorized.cu",
    entry="gemm_e5m2_vectorized",
    idea="half2 arithmetic, on 4 x 4 results a thread",
    instructions=("HSET2", "LDS"),
    tile=(64, 64),
    defines=_DEFINES,
    on_tensor_cores=False,
)
LADDER = KERNELS = (SCALAR, VECTORIZED)

_LANES = 4
_CPU_TILE_ELEMENTS = 1 << 14  # so that a tile's accumulators stay in the processor's cache


def sums_by_tile(
    a: PackedTensor, b: PackedTensor, rounding: Rounding
) -> Iterator[tuple[range, range, np.ndarray]]:
    """In NumPy: the rows, the columns and the float32 sums of each tile of `a @ b.T`.

    Each accumulator stalls at 8, where adding 1 is a tie that rounds back to 8:

    >>> from labkit.packed import pack
    >>> ones = pack(np.ones((1, 1024)), "e5m2")
    >>> next(sums_by_tile(ones, ones, "nearest_even"))
    (range(0, 1), range(0, 1), array([[32.]], dtype=float32))
    """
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
            rows, cols = range(len(a))[row : row + tile_m], range(len(b))[col : col + tile_n]
            yield rows, cols, E5M2.decode(sum_four_codes(sums, rounding))


def _by_word(matrix: PackedTensor) -> np.ndarray:
    """The codes as (words, lanes, rows), filled up with zeros to a whole word."""
    rows, k = matrix.shape
    codes = np.zeros((round_up(k, _LANES), rows), np.uint8)
    codes[:k] = matrix.recast("uint8").unpack().T
    return codes.reshape(-1, _LANES, rows)
