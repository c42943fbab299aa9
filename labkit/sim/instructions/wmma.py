"""wmma, which `<mma.h>` compiles to: a warp loads, multiplies and stores whole fragments."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy import ndarray

from labkit.hardware import WARP_LANES
from labkit.sim.floats import decode, encode
from labkit.sim.hopper.wmma_fragments import wmma_fragment
from labkit.sim.instructions.matrix import (
    PRODUCT_WORDS,
    TYPE_BITS,
    product_of,
    read_registers,
    require_whole_warps,
    shape_of,
    write_registers,
)
from labkit.sim.instructions.table import defines
from labkit.sim.memory.access import MemoryAccess
from labkit.sim.ptx.program import Instruction, Operand
from labkit.sim.threads import Threads

_SHAPES = "m16n16k16 m8n32k16 m32n8k16 m16n16k8 m8n8k4 m8n8k32 m8n8k128"
_MOVE_WORDS = f"sync aligned row col global shared shared::cta {_SHAPES} {' '.join(TYPE_BITS)}"
_ALIGN_BYTES = 16


@dataclass(frozen=True)
class _Fragment:
    """Its matrices are arrays of (warps, rows, columns) in *units*: elements, or bytes of them."""

    role: str
    shape: tuple[int, int, int]
    type: str

    @cached_property
    def unit(self) -> np.dtype:
        return np.dtype(f"uint{max(TYPE_BITS[self.type], 8)}")

    @cached_property
    def places(self) -> ndarray:
        """The row and the column of each unit, as (2, lanes, units)."""
        bits = TYPE_BITS[self.type]
        per_unit = 8 * self.unit.itemsize // bits
        places = wmma_fragment(self.role, self.shape, self.type, bits)[:, ::per_unit]
        return np.moveaxis(places // ((1, per_unit) if self.role == "a" else (per_unit, 1)), -1, 0)

    @cached_property
    def distinct_places(self) -> ndarray:
        """Without the values that a fragment repeats, which the tensor cores do not read."""
        rows, columns = self.places.max(axis=(1, 2)) + 1
        return self.places[..., : rows * columns // WARP_LANES]

    def empty(self, threads: Threads) -> ndarray:
        sizes = self.places.max(axis=(1, 2)) + 1
        return np.empty((len(threads.ids) // WARP_LANES, *sizes), self.unit)

    def read(self, threads: Threads, registers: Operand) -> ndarray:
        matrices, (rows, columns) = self.empty(threads), self.distinct_places
        units = read_registers(threads, registers, self.type).view(self.unit)
        matrices[:, rows, columns] = units[:, : rows.shape[1]].reshape(-1, *rows.shape)
        return matrices

    def write(self, threads: Threads, registers: Operand, matrices: ndarray) -> None:
        units = np.ascontiguousarray(matrices[:, *self.places]).reshape(len(threads.ids), -1)
        write_registers(threads, registers, units if self.type == "f64" else units.view(np.uint32))


@defines("wmma", f"load a b c {_MOVE_WORDS}", kind="warp", only_if=lambda op: "load" in op.words)
def load_fragment(threads: Threads, op: Instruction) -> None:
    fragment = _fragment_moved(op)
    matrices = fragment.empty(threads)
    for access, (rows, columns) in _accesses(threads, op, fragment, "load", op.operands[1]):
        matrices[:, rows, columns] = access.load().view(fragment.unit).reshape(-1, *rows.shape)
    fragment.write(threads, op.operands[0], matrices)


@defines("wmma", f"store d {_MOVE_WORDS}", kind="warp", only_if=lambda op: "store" in op.words)
def store_fragment(threads: Threads, op: Instruction) -> None:
    require_whole_warps(threads, op)
    fragment = _fragment_moved(op)
    matrices = fragment.read(threads, op.operands[1])
    for access, (rows, columns) in _accesses(threads, op, fragment, "store", op.operands[0]):
        units = np.ascontiguousarray(matrices[:, rows, columns])
        access.store(units.view(np.uint8).reshape(-1, access.width))


@defines("wmma", f"mma {PRODUCT_WORDS} {_SHAPES}", kind="warp")
def multiply_fragments(threads: Threads, op: Instruction) -> None:
    """D = A times B, plus C. PTX leaves out the types of A and B where they are f16."""
    require_whole_warps(threads, op)
    d_type, *between, c_type = (word for word in op.words if word in TYPE_BITS)
    a_type, b_type = between or ("f16", "f16")
    a, b, sums = (
        _Fragment(role, shape_of(op), type).read(threads, registers)
        for role, type, registers in zip(
            "abc", (a_type, b_type, c_type), op.operands[1:], strict=True
        )
    )
    sum_type = d_type if c_type == d_type else "f32"
    product = product_of(op, sum_type, a_type, b_type)
    a, b = a.view(np.uint8), np.ascontiguousarray(b.swapaxes(1, 2)).view(np.uint8)
    sums = _converted(sums, c_type, sum_type)
    # For TF32 the assembler uses two instructions, each with half of K.
    steps = 2 if a_type == "tf32" else 1
    for left, right in zip(np.split(a, steps, axis=2), np.split(b, steps, axis=2), strict=True):
        sums = product(left, right, sums)
    result = _Fragment("c", shape_of(op), d_type)
    result.write(threads, op.operands[0], _converted(sums, sum_type, d_type))


def _converted(bits: ndarray, old_type: str, new_type: str) -> ndarray:
    return bits if old_type == new_type else encode(decode(bits, old_type), new_type)


def fragment_accesses(threads: Threads, op: Instruction) -> list[MemoryAccess]:
    """What a load or a store of a fragment would do to memory."""
    name, at = ("load", op.operands[1]) if "load" in op.words else ("store", op.operands[0])
    return [access for access, _ in _accesses(threads, op, _fragment_moved(op), name, at)]


def _fragment_moved(op: Instruction) -> _Fragment:
    return _Fragment(op.choice("a", "b") or "c", shape_of(op), op.choice(*TYPE_BITS))


def _accesses(
    threads: Threads, op: Instruction, fragment: _Fragment, name: str, at: Operand
) -> Iterator[tuple[MemoryAccess, ndarray]]:
    """Each lane moves its neighbouring units together. Yields where they are in the matrix too."""
    require_whole_warps(threads, op)
    places, unit_bytes = fragment.distinct_places, fragment.unit.itemsize
    along = int("row" in op.words)  # the axis that is contiguous in memory
    if unit_bytes == 2 and places[along, 0, 1] == 0:
        # As ldmatrix.trans does, move each 8 x 8 block in the order of memory.
        places = places - places % 8 + places[::-1] % 8
    is_next = places[along, 0] == np.arange(places.shape[2])
    run = int(np.argmin([*is_next, False]))

    first = MemoryAccess.of(threads, op, name, run * unit_bytes, at)
    line_bytes = (int(places[along].max()) + 1) * unit_bytes
    stride_bytes = np.full(len(threads.ids), line_bytes)
    if len(op.operands) > 2:
        stride_bytes = threads.read(op.operands[2], "s32") * np.int64(TYPE_BITS[fragment.type]) // 8
    _check_alignment(first, stride_bytes, min(line_bytes, _ALIGN_BYTES))
    lanes = threads.ids % WARP_LANES
    for start in range(0, places.shape[2], run):
        line, within = places[1 - along, lanes, start], places[along, lanes, start]
        addresses = first.addresses + line * stride_bytes + within * unit_bytes
        yield replace(first, addresses=addresses), places[..., start : start + run]


def _check_alignment(first: MemoryAccess, stride_bytes: ndarray, multiple: int) -> None:
    for name, values in (("pointer", first.addresses), ("leading dimension", stride_bytes)):
        if (past := values % multiple).any():
            thread = int(np.argmax(past != 0))
            what = (
                f"gives wmma a {name} that is {past[thread]} bytes past a multiple of {multiple}. "
                f"Each row or column of a fragment must start at a multiple of {multiple} bytes."
            )
            raise first.threads.fault("misaligned", first.instruction, first.ids[thread], what)
