"""Codes to packed bytes and back, in NumPy.

Element i takes bits [i * width, (i + 1) * width) of the stream, and bit b of the stream is bit
b % 8 of byte b // 8. Eight elements therefore fill exactly `width` bytes, at any width.
"""

import numpy as np

from labkit.arithmetic import ceil_div

# Elements handled at a time, so that temporaries stay small and in the processor's cache.
BLOCK_ELEMENTS = 1 << 18


def bytes_needed(count: int, element_bits: int) -> int:
    """Bytes that hold `count` densely packed elements; the last byte may be partly empty.

    >>> bytes_needed(1024 * 128, element_bits=1)
    16384
    """
    return (count * element_bits + 7) // 8


def pack_codes(codes: np.ndarray, element_bits: int) -> np.ndarray:
    """The bytes of a 1-D array of codes. Spare bits of the last byte are zero.

    >>> pack_codes(np.array([1, 2, 3], np.uint8), element_bits=4).tobytes().hex()
    '2103'
    """
    if element_bits == 1:
        return np.packbits(codes, bitorder="little")
    if element_bits == 8:
        return codes.astype(np.uint8)
    groups = np.zeros(ceil_div(codes.size, 8), "<u8")
    groups.view(np.uint8)[: codes.size] = codes
    for low_fields, gap_bits in _merge_steps(element_bits):
        groups[:] = (groups & low_fields) | ((groups & ~low_fields) >> gap_bits)
    stream = groups.view(np.uint8).view(_group_record(element_bits))["stream"].copy()
    return stream.view(np.uint8)[: bytes_needed(codes.size, element_bits)]


def unpack_codes(stream: np.ndarray, element_bits: int, count: int, first_bit: int) -> np.ndarray:
    """A new array of the `count` codes that start `first_bit` bits into `stream`.

    >>> unpack_codes(np.array([0x21, 0x03], np.uint8), element_bits=4, count=2, first_bit=4)
    array([2, 3], dtype=uint8)
    """
    if element_bits == 1:
        window = stream[first_bit // 8 : bytes_needed(first_bit + count, 1)]
        return np.unpackbits(window, bitorder="little")[first_bit % 8 :][:count]
    if element_bits == 8:
        return read_bits(stream, first_bit, 8 * count)
    codes = np.empty(count, np.uint8)
    for start in range(0, count, BLOCK_ELEMENTS):
        block = codes[start : start + BLOCK_ELEMENTS]
        window = read_bits(stream, first_bit + start * element_bits, block.size * element_bits)
        block[:] = _spread(window, element_bits)[: block.size]
    return codes


def read_bits(stream: np.ndarray, first_bit: int, bit_count: int) -> np.ndarray:
    """A copy of a run of bits, moved down to start at bit 0, with zeros after it.

    >>> read_bits(np.array([0x21, 0x43], np.uint8), first_bit=4, bit_count=9).tobytes().hex()
    '3200'
    """
    first_byte, shift = divmod(first_bit, 8)
    length = bytes_needed(bit_count, 1)
    run = stream[first_byte : first_byte + length] >> shift
    if shift:
        following = stream[first_byte + 1 : first_byte + 1 + length]
        run[: following.size] |= following << (8 - shift)
    if bit_count % 8:
        run[-1] &= (1 << bit_count % 8) - 1
    return run


def _spread(window: np.ndarray, element_bits: int) -> np.ndarray:
    """One code a byte, in whole groups of eight: `pack_codes` backwards."""
    group_count = ceil_div(window.size, element_bits)
    padded = np.zeros(group_count * element_bits, np.uint8)
    padded[: window.size] = window
    groups = np.zeros(group_count, "<u8")
    groups.view(_group_record(element_bits))["stream"] = padded.view(f"V{element_bits}")
    for low_fields, gap_bits in reversed(_merge_steps(element_bits)):
        groups[:] = (groups & low_fields) | ((groups & ~low_fields) << gap_bits)
    return groups.view(np.uint8)


def _merge_steps(element_bits: int) -> list[tuple[np.uint64, int]]:
    """Three steps close the gaps between eight codes: within 16 bits, within 32, within 64.

    ....dddd ....cccc ....bbbb ....aaaa
    ........ ddddcccc ........ bbbbaaaa
    ........ ........ ddddcccc bbbbaaaa

    Each step is a mask of the fields that stay, and the distance that the others move.
    """
    steps = []
    for codes_in_field in (1, 2, 4):
        field = (1 << codes_in_field * element_bits) - 1
        mask = sum(field << start for start in range(0, 64, 16 * codes_in_field))
        steps.append((np.uint64(mask), codes_in_field * (8 - element_bits)))
    return steps


def _group_record(element_bits: int) -> np.dtype:
    """Eight bytes, of which the first `element_bits` hold eight packed codes."""
    return np.dtype({"names": ["stream"], "formats": [f"V{element_bits}"], "itemsize": 8})
