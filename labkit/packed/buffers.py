"""Checking bytes that are said to be packed already."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from labkit.cuda.border.arrays import module_of
from labkit.errors import LabkitError
from labkit.formats import ElementType, bytes_needed
from labkit.layout import Layout
from labkit.packed.arrays import as_array, minifloat_bytes
from labkit.packed.placement import Placement


def as_words(buffer: Any) -> Any:
    """The buffer as an array of integers, which is how packed data travels."""
    if isinstance(buffer, bytes):
        return np.frombuffer(buffer, np.uint8)
    if isinstance(buffer, list | tuple):
        try:
            return np.frombuffer(bytearray(buffer), np.uint8)
        except (TypeError, ValueError) as error:
            raise LabkitError(
                f"A list is read as bytes, each 0..255: {error}. "
                "For wider words, pass an array, as in np.array(words, np.uint32)."
            ) from error
    float_bytes = minifloat_bytes(buffer)
    words = as_array(buffer, "The buffer") if float_bytes is None else float_bytes
    if words.dtype.kind not in "iu":
        raise LabkitError(
            f"A buffer is bytes or an array of integer words, but this one holds "
            f"{words.dtype.name}. To pack values, use pack; for hex text, bytes.fromhex."
        )
    return words


def as_storage(words: Any) -> Any:
    """The little-endian bytes of the words, in one dimension; a view where they lie that way."""
    little_endian = words.dtype.newbyteorder("<")
    return module_of(words).ascontiguousarray(words, little_endian).reshape(-1).view(np.uint8)


def check_length(words: Any, dtype: ElementType, shape: tuple[int, ...]) -> None:
    """Refuse a buffer that is not exactly as long as the dense tensor, guessing at the cause."""
    count = math.prod(shape)
    needed = bytes_needed(count, dtype.bits)
    if words.nbytes == needed:
        _refuse_padded_rows(words, dtype, shape)
        return
    way_out = "Check the shape, which counts elements, and the type."
    if words.size == count:
        way_out = "It seems to hold one value an entry: use pack."
    elif words.nbytes > needed:
        way_out = _padding_advice(words, dtype, shape) or way_out
    raise LabkitError(
        f"{dtype} of shape {shape} takes {needed} bytes, but the buffer has {words.nbytes}. "
        f"{way_out}"
    )


def _refuse_padded_rows(words: Any, dtype: ElementType, shape: tuple[int, ...]) -> None:
    """A few padded rows can be as long as the dense tensor; the buffer's shape gives them away."""
    has_the_same_rows = len(shape) > 1 and words.shape[:-1] == shape[:-1]
    if has_the_same_rows and math.prod(shape[:-1]) > 1 and shape[-1] * dtype.bits % 8:
        raise LabkitError(
            f"Dense rows of {shape[-1]} {dtype} do not end on a byte, but the buffer, of shape "
            f"{words.shape}, has rows that do. {_padding_advice(words, dtype, shape)}"
        )


def _padding_advice(words: Any, dtype: ElementType, shape: tuple[int, ...]) -> str:
    column_bits = math.prod(shape[:-1]) * dtype.bits
    if not shape or not column_bits or words.nbytes * 8 % column_bits:
        return ""
    padded = (*shape[:-1], words.nbytes * 8 // column_bits)
    return f"If it is padded, read shape {padded} and slice [..., :{shape[-1]}]."


def check_word_shape(words: Any, expected: tuple[int, ...] | None, order: str) -> None:
    """Refuse a matrix of words that has the right length, but is packed along another axis."""
    if expected is not None and words.itemsize == 4 and words.ndim > 1 and words.shape != expected:
        raise LabkitError(
            f"In the {order!r} order these elements take words of shape {expected}, but the buffer "
            f'has shape {words.shape}. "awq" packs along the last axis and "gptq" along the first.'
        )


# A loop makes the same few again and again, and working one out takes as long as a small GEMM.
_placement = lru_cache(maxsize=256)(Placement.from_layout)


def place(layout: Layout, dtype: ElementType, bit_offset: int, storage_bytes: int) -> Placement:
    """The placement of a layout, once every element is known to lie within the storage."""
    if not isinstance(layout, Layout):
        raise LabkitError(
            f"A PackedTensor takes a plain Layout, with no swizzle, but got {layout!r:.60}. "
            "For a shape, use PackedTensor.frombuffer."
        )
    if not isinstance(bit_offset, int | np.integer):
        raise LabkitError(f"bit_offset is a whole number of bits, but got {bit_offset!r:.60}.")
    placement = _placement(layout, dtype.bits, int(bit_offset))
    if placement.span.bit_offset < 0 or placement.end_bit > 8 * storage_bytes:
        raise LabkitError(
            f"{dtype} in {layout} at bit offset {bit_offset} uses bits "
            f"{placement.span.bit_offset}..{placement.end_bit - 1}, but the storage has "
            f"{8 * storage_bytes} ({storage_bytes} bytes). Check the strides, which count elements."
        )
    return placement
