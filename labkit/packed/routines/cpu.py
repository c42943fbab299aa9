"""Packing, unpacking and scaling in NumPy. kernels.py does the same with kernels."""

from collections.abc import Callable, Iterator

import numpy as np

from labkit.formats import (
    Conversion,
    ElementType,
    FloatType,
    IntegerType,
    Overflow,
    bitstream,
    bytes_needed,
)
from labkit.formats.minifloats import E8M0
from labkit.formats.rounding import round_to_codes
from labkit.formats.scales import ScaleBlocks, float32_scales, mx_scale_codes
from labkit.packed.placement import Placement
from labkit.packed.routines.misfits import check_block
from labkit.packed.strided import gather, is_sparse, strided_view

# Checking and packing each read the input. Up to this size it stays in the last-level cache between
# the two; a longer one goes in blocks that do.
_CACHED_BYTES = 1 << 24
_BIT_BLOCK_BYTES = 1 << 20


def pack_values(values: np.ndarray, dtype: IntegerType, overflow: Overflow) -> np.ndarray:
    """The dense bytes of an array, checked and packed a block at a time."""
    if dtype.name in ("uint1", "bool") and _are_plain_bytes(values) and overflow == "raise":
        return _pack_bytes_as_bits(values, dtype)

    def encode_block(block: np.ndarray, first_index: int) -> np.ndarray:
        check_block(block, dtype, overflow, first_index, values.shape)
        return dtype.encode(block, overflow)

    return _pack_blocks(values, encode_block, dtype.bits)


def pack_floats(
    values: np.ndarray, dtype: FloatType, conversion: Conversion, element_bits: int
) -> np.ndarray:
    """The dense bytes of an array rounded to `dtype`, with `element_bits` for each code."""

    def encode_block(block: np.ndarray, first_index: int) -> np.ndarray:
        check_block(block, dtype, "raise", first_index, values.shape)
        return round_to_codes(block, dtype, conversion, first_index)

    return _pack_blocks(values, encode_block, element_bits)


def _pack_blocks(
    values: np.ndarray, encode_block: Callable[[np.ndarray, int], np.ndarray], element_bits: int
) -> np.ndarray:
    storage = np.empty(bytes_needed(values.size, element_bits), np.uint8)
    seen = packed = 0
    waiting = np.empty(0, np.uint8)  # fewer than 8 codes, which do not yet end on a byte
    for block in blocks_of(values):
        codes = encode_block(block, seen)
        seen += block.size
        if waiting.size:
            codes = np.concatenate([waiting, codes])
        ready = codes.size if seen == values.size else codes.size // 8 * 8
        stream = bitstream.pack_codes(codes[:ready], element_bits)
        storage[packed * element_bits // 8 :][: stream.size] = stream
        packed += ready
        waiting = codes[ready:]
    return storage


def _are_plain_bytes(values: np.ndarray) -> bool:
    return values.size > 0 and values.itemsize == 1 and values.flags.c_contiguous


def _pack_bytes_as_bits(values: np.ndarray, dtype: ElementType) -> np.ndarray:
    """`np.packbits` is so quick that the general loop's bookkeeping would cost as much again."""
    flat = values.reshape(-1)
    if flat.size <= _CACHED_BYTES:
        check_block(flat, dtype, "raise", first_index=0, shape=values.shape)
        return bitstream.pack_codes(flat, element_bits=1)
    storage = np.empty(bytes_needed(flat.size, 1), np.uint8)
    for start in range(0, flat.size, _BIT_BLOCK_BYTES):
        block = flat[start : start + _BIT_BLOCK_BYTES]
        check_block(block, dtype, "raise", first_index=start, shape=values.shape)
        storage[start // 8 : (start + _BIT_BLOCK_BYTES) // 8] = bitstream.pack_codes(block, 1)
    return storage


def blocks_of(values: np.ndarray) -> Iterator[np.ndarray]:
    """The values in order, as short contiguous 1-D arrays in this machine's byte order."""
    if values.flags.c_contiguous:
        values = values.reshape(-1)
    if values.size == 0:
        return
    row_size = values.size // len(values)
    if row_size > bitstream.BLOCK_ELEMENTS:
        for row in values:
            yield from blocks_of(row)
        return
    rows = bitstream.BLOCK_ELEMENTS // row_size
    native = values.dtype.newbyteorder("=")
    for start in range(0, len(values), rows):
        yield np.ascontiguousarray(values[start : start + rows], native).reshape(-1)


def pack_codes(codes: np.ndarray, element_bits: int) -> np.ndarray:
    """The dense bytes of a 1-D array of codes."""
    return bitstream.pack_codes(codes, element_bits)


def unpack_codes(storage: np.ndarray, placement: Placement) -> np.ndarray:
    """A new 1-D array of the placement's codes, last axis fastest."""
    if is_sparse(placement):
        return gather(storage, placement, placement.offsets()).reshape(-1)
    span = placement.span
    codes = bitstream.unpack_codes(storage, span.element_bits, span.size, span.bit_offset)
    return codes if placement.is_run else strided_view(codes, placement).flatten()


def unpack_values(storage: np.ndarray, placement: Placement, dtype: ElementType) -> np.ndarray:
    """A new 1-D array of the placement's values, last axis fastest."""
    return dtype.decode(unpack_codes(storage, placement))


def repack(storage: np.ndarray, placement: Placement) -> np.ndarray:
    """New dense bytes that hold the placement's elements, last axis fastest."""
    if placement.is_run:
        bit_count = placement.size * placement.element_bits
        return bitstream.read_bits(storage, placement.bit_offset, bit_count)
    return pack_codes(unpack_codes(storage, placement), placement.element_bits)


def quantize(
    values: np.ndarray, kind: FloatType, blocks: ScaleBlocks, is_mx: bool, conversion: Conversion
) -> tuple[np.ndarray, np.ndarray]:
    """The dense bytes of the scaled values, and the scales: float32, or a run of E8M0 codes."""
    maxima = _block_maxima(values, kind, blocks)
    if is_mx:
        scales = mx_scale_codes(maxima, kind).reshape(-1)
        divisors = E8M0.decode(scales)
    else:
        scales = divisors = float32_scales(maxima, kind).reshape(blocks.scale_shape)
    return _pack_scaled(values, kind, blocks, divisors, conversion), scales


def _block_maxima(values: np.ndarray, kind: FloatType, blocks: ScaleBlocks) -> np.ndarray:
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


def _pack_scaled(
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
