"""Operands as every GEMM kernel wants them: rows on 16-byte boundaries, filled up with zeros."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from labkit.arithmetic import ceil_div, round_up
from labkit.cuda import Address, KernelRecord, Launch, Scalar
from labkit.cuda.plan import Draft
from labkit.packed.form import Form
from labkit.packed.placement import Placement
from labkit.packed.plans.repack import repack_plan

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
_NO_MATRIX = (None, 0, 0, 0, 0)


class Rows(NamedTuple):
    """What a plan knows of an operand. Slices of one shape share it, wherever they start."""

    height: int
    row_bits: int
    stride_bits: int
    is_aligned: bool  # whether the kernels can read it where it is
    # Unless the rows are evenly spaced and each is dense: the storage's bytes, and the placement.
    scattered: tuple[int, Placement] | None = None


class AlignedRows(NamedTuple):
    """Where the kernels find the two operands. The rows of both have the same length."""

    a: Address
    b: Address
    row_bytes: int


def describe_rows(name: str, form: Form, numbers: dict[str, int]) -> tuple[Rows, int]:
    """An operand's rows, and the byte of its storage for which `Address(name)` stands.

    The scalars that `align_rows` will ask for are put into `numbers`.
    """
    placement = form.placement
    (count, k), (down, across) = placement.shape, placement.axes
    row_bits, first_bit = k * placement.element_bits, placement.bit_offset
    if len(down) > 1 or (k > 1 and across != ((k, 1),)):
        return Rows(count, row_bits, row_bits, False, (form.storage_bytes, placement)), 0

    stride_bits = down[0].stride * placement.element_bits if count > 1 else row_bits
    bit_address = 8 * form.misalignment_bytes + first_bit
    is_aligned = stride_bits == row_bits and (row_bits | bit_address) % _CHUNK_BITS == 0
    rows = Rows(count, row_bits, stride_bits, is_aligned)
    if is_aligned:
        return rows, first_bit // 8
    numbers[f"{name}_bytes"], numbers[f"{name}_first_bit"] = form.storage_bytes, first_bit
    return rows, 0


def _thread_for_each_chunk(rows: int, chunks_per_row: int, args: tuple[Any, ...]) -> Launch:
    return ALIGN_ROWS.launch(rows * chunks_per_row, args)


def align_rows(
    draft: Draft,
    a: Rows,
    b: Rows,
    whole_lines: bool,
    copying: Callable[[int, int, tuple[Any, ...]], Launch] = _thread_for_each_chunk,
) -> AlignedRows:
    """Each operand itself where it is laid out so already; else a copy that is still packed.

    `copying` gives the launch, for a rung with a kernel of its own that takes these arguments.
    """
    is_ragged = a.row_bits % _CHUNK_BITS != 0  # then both need a copy
    row_bytes = aligned_row_bytes(a.row_bits, whole_lines and is_ragged)
    starts, copied_rows = [], 0
    sources: list[Any] = []
    for name, rows in (("a", a), ("b", b)):
        if rows.scattered is None:
            start, is_aligned = Address(name), rows.is_aligned
            extent: Any = Scalar(f"{name}_bytes", np.int64), Scalar(f"{name}_first_bit", np.int64)
        else:
            dense_bytes = ceil_div(rows.height * rows.row_bits, 8)
            start, is_aligned = draft.scratch(f"{name}_dense", dense_bytes), not is_ragged
            extent = dense_bytes, 0
            _make_dense(draft, Address(name), start, *rows.scattered)
        if is_aligned:
            starts.append(start)
            sources += _NO_MATRIX
        else:
            starts.append(Address("aligned", copied_rows * row_bytes))
            sources += (start, *extent, rows.stride_bits, rows.height)
            copied_rows += rows.height

    if copied_rows:
        copy, chunks = draft.scratch("aligned", copied_rows * row_bytes), row_bytes // CHUNK_BYTES
        draft.prepare(copying(copied_rows, chunks, (*sources, a.row_bits, chunks, copy)))
    return AlignedRows(starts[0], starts[1], row_bytes)


def _make_dense(
    draft: Draft, source: Address, target: Address, storage_bytes: int, placement: Placement
) -> None:
    places = {"storage": source, "dense": target}
    for launch in repack_plan(storage_bytes, placement).launches:
        args = (places[arg.name] if isinstance(arg, Address) else arg for arg in launch.args)
        draft.prepare(replace(launch, args=tuple(args)))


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
