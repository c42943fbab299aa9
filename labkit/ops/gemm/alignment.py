"""Operands as every GEMM kernel wants them: rows on 16-byte boundaries, filled up with zeros."""

from typing import Any, NamedTuple

import numpy as np

from labkit.arithmetic import ceil_div, round_up
from labkit.cuda import KernelRecord, gpu_empty
from labkit.packed import PackedTensor

ALIGN_ROWS = KernelRecord(
    name="align_rows",
    file="operands/align_rows.cu",
    entry="align_rows",
    idea="moves packed rows to 16-byte boundaries",
    instructions=("SHF.R", "STG.E.128"),
)
KERNELS = (ALIGN_ROWS,)

CHUNK_BYTES = 16
_CHUNK_BITS = 8 * CHUNK_BYTES
_LINE_BYTES = 128
_NO_MATRIX = (0,) * 5


class AlignedRows(NamedTuple):
    """A matrix whose rows start on 16-byte boundaries and are filled up with zeros."""

    storage: Any  # 1-D uint8, on the GPU or for the simulator
    first_byte: int
    rows: int
    row_bytes: int

    @property
    def address(self) -> int:
        """Quicker than `array`, but good only while this object keeps the memory allocated."""
        return self.storage.data.ptr + self.first_byte

    @property
    def array(self) -> Any:
        return self.storage[self.first_byte :]


def align_rows(
    a: PackedTensor, b: PackedTensor, whole_lines: bool = False
) -> tuple[AlignedRows, AlignedRows]:
    """Each matrix itself where it is laid out so already; else a copy that is still packed.

    The rows of both results have the same length. For `whole_lines`, see `aligned_row_bytes`.
    """
    row_bits = a.shape[1] * a.dtype.bits
    a_stride, b_stride = _row_stride_bits(a), _row_stride_bits(b)
    if row_bits % _CHUNK_BITS and a_stride is not None and b_stride is not None:
        # Both need a copy, and a second allocation and launch would cost the host 20 µs.
        row_bytes = aligned_row_bytes(row_bits, whole_lines)
        copy = _copy_rows(_source(a, a_stride), _source(b, b_stride), row_bits, row_bytes)
        m, n = a.shape[0], b.shape[0]
        return AlignedRows(copy, 0, m, row_bytes), AlignedRows(copy, m * row_bytes, n, row_bytes)
    return _align_one(a, a_stride, row_bits), _align_one(b, b_stride, row_bits)


def aligned_row_bytes(row_bits: int, whole_lines: bool = False) -> int:
    """The length of a row's copy.

    TMA fetches 128 bytes of a row at a time, and is quicker where those are one cache line. So
    `whole_lines` fills rows up to that, unless it would add more than a quarter.

    >>> [aligned_row_bytes(bits, whole_lines=True) for bits in (1, 129, 12345)]
    [16, 32, 1664]
    """
    in_chunks = ceil_div(row_bits, _CHUNK_BITS) * CHUNK_BYTES
    in_lines = round_up(in_chunks, _LINE_BYTES)
    return in_lines if whole_lines and 4 * in_lines <= 5 * in_chunks else in_chunks


def _row_stride_bits(matrix: PackedTensor) -> int | None:
    """None unless the rows are evenly spaced and each is dense."""
    row_stride, k_stride = matrix.layout.stride
    if isinstance(row_stride, int) and (k_stride == 1 or matrix.shape[1] == 1):
        return row_stride * matrix.dtype.bits
    return None


def _align_one(matrix: PackedTensor, stride_bits: int | None, row_bits: int) -> AlignedRows:
    if stride_bits is None:
        matrix, stride_bits = matrix.contiguous(), row_bits
    storage, rows = matrix.storage, matrix.shape[0]
    bit_address = 8 * storage.data.ptr + matrix.bit_offset
    if stride_bits == row_bits and (row_bits | bit_address) % _CHUNK_BITS == 0:
        return AlignedRows(storage, matrix.bit_offset // 8, rows, row_bits // 8)
    row_bytes = aligned_row_bytes(row_bits)
    copy = _copy_rows(_source(matrix, stride_bits), _NO_MATRIX, row_bits, row_bytes)
    return AlignedRows(copy, 0, rows, row_bytes)


def _source(matrix: PackedTensor, stride_bits: int) -> tuple[int, ...]:
    """The kernel's five arguments for one matrix. The last is its number of rows."""
    storage = matrix.storage
    return storage.data.ptr, storage.size, matrix.bit_offset, stride_bits, matrix.shape[0]


def _copy_rows(a: tuple[int, ...], b: tuple[int, ...], row_bits: int, row_bytes: int) -> Any:
    rows, chunks_per_row = a[-1] + b[-1], row_bytes // CHUNK_BYTES
    copy = gpu_empty((rows * row_bytes,), np.uint8)
    blocks = ceil_div(rows * chunks_per_row, ALIGN_ROWS.threads)
    args = (*a, *b, row_bits, chunks_per_row, copy.data.ptr)
    ALIGN_ROWS.kernel().launch(blocks, ALIGN_ROWS.threads, args)
    return copy
