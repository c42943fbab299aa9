"""The passes of quantising, in NumPy. scaling_gpu.py has the same functions for CuPy."""

from collections.abc import Iterator

import numpy as np

from labkit.formats import Conversion, FloatType, bitstream
from labkit.formats.rounding import round_to_codes
from labkit.formats.scales import ScaleBlocks


def block_maxima(values: np.ndarray, kind: FloatType, blocks: ScaleBlocks) -> np.ndarray:
    """Each block's largest finite magnitude; NaN if it has a value with no code in `kind`."""
    maxima = np.zeros(blocks.grid, np.float32)
    matrix = values.reshape(blocks.rows, blocks.columns)
    for where, rows, columns in _pieces(blocks):
        piece = _as_reals(matrix[where])
        block_rows, block_columns = blocks.block_rows(rows), blocks.block_columns(columns)
        magnitudes = np.where(np.isfinite(piece), np.abs(piece), 0 if kind.nan_code else np.nan)
        starts = np.flatnonzero(np.diff(block_columns, prepend=-1))
        largest = np.maximum.reduceat(magnitudes, starts, axis=1).clip(max=np.finfo(np.float32).max)
        with np.errstate(invalid="ignore"):
            np.maximum.at(
                maxima, np.ix_(block_rows, block_columns[starts]), largest.astype(np.float32)
            )
    return maxima


def pack_scaled(
    values: np.ndarray,
    kind: FloatType,
    blocks: ScaleBlocks,
    scales: np.ndarray,
    conversion: Conversion,
) -> np.ndarray:
    """The dense bytes of the values, each divided by its block's scale."""
    matrix = values.reshape(blocks.rows, blocks.columns)
    codes = np.empty(matrix.shape, np.uint8)
    unclipped = Conversion(saturate=False)
    for where, rows, columns in _pieces(blocks):
        piece = _as_reals(matrix[where]).reshape(-1)
        divisors = blocks.spread(scales, rows, columns).reshape(-1)
        first_index = where[0].start * blocks.columns + where[1].start
        with np.errstate(invalid="ignore", over="ignore"):
            rounded = round_to_codes(piece / divisors, kind, conversion, first_index)
        # Infinity is not clipped, which would pass it off as the block's largest value.
        is_special = ~np.isfinite(piece)
        rounded[is_special] = round_to_codes(piece[is_special], kind, unclipped)
        rounded[np.isnan(divisors)] = 0
        codes[where] = rounded.reshape(len(rows), -1)
    return bitstream.pack_codes(codes.reshape(-1), kind.bits)


def apply_scales(values: np.ndarray, blocks: ScaleBlocks, scales: np.ndarray) -> None:
    """Multiply a contiguous float32 array by its blocks' scales, in place."""
    matrix = values.reshape(blocks.rows, blocks.columns)
    for where, rows, columns in _pieces(blocks):
        matrix[where] *= blocks.spread(scales, rows, columns)


def _as_reals(piece: np.ndarray) -> np.ndarray:
    return piece.astype(np.promote_types(piece.dtype, np.float32), copy=False)


def _pieces(blocks: ScaleBlocks) -> Iterator[tuple[tuple[slice, slice], range, range]]:
    """Short unbroken runs of the matrix: as an index, and as their rows and columns."""
    width = min(blocks.columns, bitstream.BLOCK_ELEMENTS) or 1
    height = bitstream.BLOCK_ELEMENTS // width
    for top in range(0, blocks.rows, height):
        rows = range(top, min(top + height, blocks.rows))
        for left in range(0, blocks.columns, width):
            columns = range(left, min(left + width, blocks.columns))
            yield np.s_[top : top + height, left : left + width], rows, columns
