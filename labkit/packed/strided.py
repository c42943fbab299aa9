"""Reading and writing scattered elements with array operations, on either device."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.cuda import to_gpu
from labkit.cuda.border.arrays import is_cupy, module_of
from labkit.packed.placement import Leaf, Placement

# Unpacking gaps and all costs one byte an element; listing offsets costs tens of bytes.
_DENSEST_SPARSE_SPAN = 16


def is_sparse(placement: Placement) -> bool:
    """Whether visiting elements one by one is cheaper than unpacking the whole span."""
    return placement.span.size > _DENSEST_SPARSE_SPAN * placement.size


def strided_view(span_codes: Any, placement: Placement) -> Any:
    """The placement's elements among its span's unpacked codes: one axis a leaf, slowest first."""
    return view_by_leaves(span_codes, placement.leaves[::-1])


def view_by_leaves(span: Any, leaves: Sequence[Leaf]) -> Any:
    """A view with one axis a leaf, of a 1-D array that starts at the lowest element."""
    strides_bytes = [abs(leaf.stride) * span.itemsize for leaf in leaves]
    as_strided = module_of(span).lib.stride_tricks.as_strided
    view = as_strided(span, [leaf.size for leaf in leaves], strides_bytes)
    return view[tuple(slice(None, None, -1 if leaf.stride < 0 else 1) for leaf in leaves)]


def gather(storage: Any, placement: Placement, offsets: np.ndarray) -> Any:
    """The codes at some element offsets, in an array of their shape."""
    beside = to_gpu if is_cupy(storage) else np.asarray
    byte, shift = divmod(placement.bit_offset + offsets.reshape(-1) * placement.element_bits, 8)
    next_byte = np.minimum(byte + 1, storage.size - 1)
    pairs = storage[beside(np.stack([byte, next_byte], axis=-1))].view("<u2").reshape(-1)
    codes = (pairs >> beside(shift.astype(np.uint16))).astype(np.uint8)
    return (codes & np.uint8((1 << placement.element_bits) - 1)).reshape(offsets.shape)


def scatter(storage: Any, placement: Placement, offsets: np.ndarray, codes: Any) -> None:
    """Write codes at some element offsets. Of two writes to one element, the later stays."""
    beside = to_gpu if is_cupy(storage) else np.asarray
    distinct, from_the_end = np.unique(offsets.reshape(-1)[::-1], return_index=True)
    sources = offsets.size - 1 - from_the_end
    byte, shift = divmod(placement.bit_offset + distinct * placement.element_bits, 8)
    codes = codes.reshape(-1)
    # Neighbours share a byte and would undo each other's writes. Elements that start on the same
    # bit of their bytes are in different bytes, so each such set is written in one go.
    for start in np.unique(shift).tolist():
        chosen = shift == start
        where, new = beside(byte[chosen]), codes[beside(sources[chosen])]
        field = ((1 << placement.element_bits) - 1) << start
        storage[where] = merge_bits(storage[where], new << np.uint8(start), field & 0xFF)
        if field > 0xFF:
            where = where + 1
            storage[where] = merge_bits(storage[where], new >> np.uint8(8 - start), field >> 8)


def write_run(storage: Any, first_bit: int, bit_count: int, stream: Any) -> None:
    """Put the first `bit_count` bits of `stream` at `first_bit`; the bits around them stay."""
    first_byte, shift = divmod(first_bit, 8)
    target = storage[first_byte : (first_bit + bit_count + 7) // 8]
    moved = module_of(storage).zeros(target.size, np.uint8)
    moved[: stream.size] = stream << np.uint8(shift)
    if shift:
        moved[1:] |= stream[: target.size - 1] >> np.uint8(8 - shift)
    spare_bits = -(first_bit + bit_count) % 8
    moved[:1] = merge_bits(target[:1], moved[:1], (0xFF << shift) & 0xFF)
    moved[-1:] = merge_bits(target[-1:], moved[-1:], 0xFF >> spare_bits)
    target[:] = moved


def merge_bits(old: Any, new: Any, mask: int) -> Any:
    """Bytes with `new`'s bits under the mask and `old`'s elsewhere."""
    return (old & np.uint8(~mask & 0xFF)) | (new & np.uint8(mask))
