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
from labkit.formats.rounding import round_to_codes
from labkit.formats.scale_rules import ChosenScales
from labkit.formats.scales import ScaleBlocks
from labkit.packed.placement import Placement
from labkit.packed.routines.cpu_scales import quantize as quantize
from labkit.packed.routines.cpu_scales import scale_values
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


def dequantize(
    storage: np.ndarray,
    placement: Placement,
    dtype: ElementType,
    blocks: ScaleBlocks,
    scales: ChosenScales,
) -> np.ndarray:
    """A new float32 array of what the values stand for. The scales are numbers, not codes."""
    values = unpack_values(storage, placement, dtype).astype(np.float32, copy=False)
    scale_values(values.reshape(blocks.rows, blocks.columns), blocks, scales)
    return values.reshape(blocks.shape)
