"""Which bit of which byte holds which element: what the picture of a packed tensor shows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.arithmetic import whole_number
from labkit.cuda import to_cpu
from labkit.errors import LabkitError
from labkit.formats import ElementType
from labkit.packed.packing import pack
from labkit.packed.placement import Placement, offsets_along
from labkit.packed.strided import gather
from labkit.packed.tensor import PackedTensor

MAX_WORDS = 256
_TRACED_ELEMENTS = 1 << 16
_COMPARED_ELEMENTS = 16


@dataclass(frozen=True)
class Owner:
    """The element that a stored bit belongs to, counted with the last axis fastest."""

    index: int
    value: Any
    bit: int  # 0 is the element's lowest


@dataclass(frozen=True)
class StoredWord:
    """Four bytes, or fewer at the end of the storage, and the owner of each bit, lowest first."""

    first_byte: int
    data: bytes
    owners: tuple[Owner | None, ...]


@dataclass(frozen=True)
class BitMap:
    dtype: ElementType
    shape: tuple[int, ...]
    arrangement: str  # the layout or the named order, in words
    words: tuple[StoredWord, ...]
    is_complete: bool  # whether `words` holds every element
    first_index: int
    packed_reading: tuple[Any, ...]  # the values from `first_index` on
    raw_reading: tuple[int, ...]  # the bytes from that element's on, as a byte pointer reads them


def map_bits(
    tensor: PackedTensor, order: str | None = None, first: int = 0, words: int = 8
) -> BitMap:
    """The lowest `words` 32-bit words that hold elements from number `first` on.

    They are words of the tensor's own storage, or of `tensor.tobuffer(order)`.

    >>> (word,) = map_bits(pack([5, 9], "uint6")).words
    >>> word.data.hex(), word.owners[8]
    ('4502', Owner(index=1, value=9, bit=2))
    """
    first = whole_number("first", first, 0, max(tensor.size - 1, 0))
    words = whole_number("words", words, 1, MAX_WORDS)
    if tensor.size == 0:
        return BitMap(tensor.dtype, tensor.shape, "no elements", (), True, 0, (), ())

    placement = Placement.from_layout(tensor.layout, tensor.dtype.bits, tensor.bit_offset)
    indices = np.arange(first, min(first + _TRACED_ELEMENTS, tensor.size))
    offsets = offsets_along(placement.leaves, indices)
    values = tensor.dtype.decode(to_cpu(gather(tensor._storage, placement, offsets))).tolist()
    if order is None:
        storage = tensor._storage
        arrangement = f"layout {tensor.layout}, bit offset {tensor.bit_offset}"
        starts = tensor.bit_offset + offsets * tensor.dtype.bits
        positions = np.add.outer(starts, np.arange(tensor.dtype.bits))  # (elements, bits)
    else:
        positions = _positions_in_order(tensor, order)[first:]
        storage = np.frombuffer(tensor.tobytes(order), np.uint8)
        arrangement = f'"{order}" order'

    word_numbers = np.unique(positions // 32)
    shown = [
        _stored_word(storage, number, positions, values, first)
        for number in word_numbers[:words].tolist()
    ]
    raw = to_cpu(storage[positions[0].min() // 8 :][: min(len(values), _COMPARED_ELEMENTS)])
    return BitMap(
        tensor.dtype,
        tensor.shape,
        arrangement,
        tuple(shown),
        is_complete=len(indices) == tensor.size and len(shown) == len(word_numbers),
        first_index=first,
        packed_reading=tuple(values[:_COMPARED_ELEMENTS]),
        raw_reading=tuple(raw.tolist()),
    )


def _stored_word(
    storage: Any, number: int, positions: np.ndarray, values: list[Any], first: int
) -> StoredWord:
    data = to_cpu(storage[4 * number : 4 * number + 4]).tobytes()
    owners: list[Owner | None] = [None] * (8 * len(data))
    for element, bit in np.argwhere(positions // 32 == number).tolist():
        owners[positions[element, bit] % 32] = Owner(first + element, values[element], bit)
    return StoredWord(4 * number, data, tuple(owners))


def _positions_in_order(tensor: PackedTensor, order: str) -> np.ndarray:
    """Where the order puts each bit of each element, found by watching the order's own writer.

    Number the bits from 1. Write a tensor of each binary digit of those numbers, and every stored
    bit spells out the number of the bit that it came from.
    """
    if tensor.size > _TRACED_ELEMENTS:
        raise LabkitError(
            f"An order is drawn for up to {_TRACED_ELEMENTS} elements, but the tensor has "
            f"{tensor.size}. Draw a slice of it."
        )
    numbers = np.arange(1, tensor.size * tensor.dtype.bits + 1)
    came_from = np.zeros(8 * len(tensor.tobytes(order)), np.int64)
    for digit in range(numbers.size.bit_length()):
        digits = pack((numbers >> digit) & 1, "uint1").storage
        written = PackedTensor.frombuffer(digits, tensor.dtype, tensor.shape).tobytes(order)
        bits = np.unpackbits(np.frombuffer(written, np.uint8), bitorder="little")
        came_from |= bits.astype(np.int64) << digit
    return np.argsort(came_from)[-numbers.size :].reshape(tensor.size, tensor.dtype.bits)
