"""The order in which rungs 3 to 5 read the codes, as a layout; and the reordering on the CPU.

kernels/gemm_weights/reordered.cuh gives the reasons for this order.
"""

import numpy as np

from labkit.arithmetic import round_up
from labkit.errors import LabkitError
from labkit.formats import FloatType, IntegerType
from labkit.layout import Layout
from labkit.ops.gemm.weights.problem import LONGEST_GROUP, WeightFormat
from labkit.packed.placement import Leaf, Placement, merged_axis

PANEL_ROWS = CHUNK_COLUMNS = 64
_PANEL_THREADS = 128
_PAIR_NUMBER_BITS = 4  # a thread has 16 pairs of a chunk


def padded_shape(n: int, k: int) -> tuple[int, int]:
    return round_up(n, PANEL_ROWS), round_up(k, LONGEST_GROUP)


def reordered_layout(shape: tuple[int, int], code_bits: int = 4) -> Layout:
    """From (row, column) to the place of a reordered code. The shape is filled up to whole tiles.

    >>> layout = reordered_layout((64, 128))
    >>> [layout(0, column) for column in range(4)], layout(1, 0)
    ([0, 4, 32, 36], 1)
    """
    if code_bits not in (2, 4, 8):
        raise LabkitError(f"Reordered codes have 2, 4 or 8 bits, but got {code_bits!r:.60}.")
    return reordered_placement(*shape, code_bits).layout


def reordered_placement(n: int, k: int, code_bits: int) -> Placement:
    rows, columns = padded_shape(n, k)
    pairs_per_word = 16 // code_bits
    thread_stride = 2 * pairs_per_word * min(code_bits, 4)  # the codes of one load

    def place_of(pair: int) -> int:
        word, place_in_word = divmod(pair, pairs_per_word)
        piece, word_in_piece = divmod(word, 4)
        in_piece = 2 * pairs_per_word * word_in_piece + place_in_word
        return piece * _PANEL_THREADS * thread_stride + in_piece

    # The lowest bit of a pair's number chooses the row, and the others count runs of 8 columns.
    which_row, *which_run = (Leaf(2, place_of(1 << bit)) for bit in range(_PAIR_NUMBER_BITS))
    panels = Leaf(rows // PANEL_ROWS, PANEL_ROWS * columns)
    chunks = Leaf(columns // CHUNK_COLUMNS, PANEL_ROWS * CHUNK_COLUMNS)
    down = which_row, Leaf(PANEL_ROWS // 2, 4 * thread_stride), panels
    across = Leaf(2, pairs_per_word), Leaf(4, thread_stride), *which_run, chunks
    return Placement((merged_axis(down), merged_axis(across)), code_bits)


def widened_codes(weights: WeightFormat) -> np.ndarray:
    """For each stored code, the reordered one: `widen_code` of order.cuh as a table."""
    kind = weights.codes
    codes = np.arange(1 << kind.bits, dtype=np.uint8)
    if isinstance(kind, IntegerType):
        return (kind.decode(codes).astype(int) + weights.code_offset).astype(np.uint8)
    if isinstance(kind, FloatType) and kind.bits == 6:
        return codes >> 5 << 7 | (codes & 0b11111) << (3 - kind.mantissa_bits)
    return codes
