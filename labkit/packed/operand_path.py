"""The way of a packed tensor-core operand: global memory, shared memory, registers."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.formats import ElementType, element_type
from labkit.hardware import WARP_LANES
from labkit.layout import Layout

# The A operand of `mma.sync` m16n8k256 (1 bit), m16n8k64 (4 bits) and m16n8k32 (8 bits) is 16 rows
# of 256 bits, held in four registers of each of 32 lanes. Here it is the top half of a matrix.
MATRIX_ROWS, TILE_ROWS, ROW_BITS = 32, 16, 256
REGISTERS = 4


@dataclass(frozen=True)
class Memory:
    """One memory, as 32-bit words."""

    layout: Layout  # from (m, k) to an offset in elements
    contents: tuple[tuple[range, range], ...]  # for each word, the m and the k that it holds
    wanted: tuple[int, ...]  # for each word, how many of the register's elements it holds

    @property
    def words_read(self) -> int:
        """How many words it takes to fill the register."""
        return sum(count > 0 for count in self.wanted)


@dataclass(frozen=True)
class OperandPath:
    dtype: ElementType
    major: str
    lane: int
    register: int
    registers: tuple[tuple[range, range], ...]  # the m and the k of lane * 4 + register
    global_memory: Memory
    shared_memory: Memory

    @property
    def elements(self) -> tuple[range, range]:
        """The m and the k of the chosen register's elements."""
        return self.registers[self.lane * REGISTERS + self.register]


def trace_operand(dtype: Any, major: str, lane: int = 0, register: int = 0) -> OperandPath:
    """Where the elements of one register of operand A lie, in a "K"- or an "MN"-major matrix.

    >>> [trace_operand("uint1", major).global_memory.words_read for major in ("K", "MN")]
    [1, 32]
    """
    kind = element_type(dtype)
    if kind.bits not in (1, 4, 8):
        raise LabkitError(f"These instructions take 1, 4 or 8 bits, but {kind} has {kind.bits}.")
    if major not in ("K", "MN"):
        raise LabkitError(f'major is "K" or "MN", but got {major!r:.60}.')
    if lane not in range(WARP_LANES) or register not in range(REGISTERS):
        raise LabkitError(f"Lanes are 0..31 and registers 0..3, but got {lane} and {register}.")

    in_word, depth = 32 // kind.bits, ROW_BITS // kind.bits
    # From (lane, (element, register)) to m + 16 * k.
    step = TILE_ROWS * in_word
    fragment = Layout(((4, 8), (in_word, (2, 2))), ((step, 1), (TILE_ROWS, (8, 4 * step))))
    by_register = fragment.offsets().reshape(REGISTERS, in_word, WARP_LANES).transpose(2, 0, 1)
    registers = _extents(by_register.reshape(-1, in_word), TILE_ROWS)
    rows, ks = registers[lane * REGISTERS + register]

    def memory(height: int) -> Memory:
        layout = Layout((height, depth), (depth, 1) if major == "K" else (1, height))
        by_word = np.argsort(layout.offsets()).reshape(-1, in_word)
        wanted = np.bincount(layout(rows[0], np.array(ks)) // in_word, minlength=len(by_word))
        return Memory(layout, _extents(by_word, height), tuple(wanted.tolist()))

    in_global, in_shared = memory(MATRIX_ROWS), memory(TILE_ROWS)
    return OperandPath(kind, major, lane, register, registers, in_global, in_shared)


def _extents(words: np.ndarray, height: int) -> tuple[tuple[range, range], ...]:
    """The m and the k that each row of indices, all m + height * k, covers."""
    ks, ms = (map(range, each.min(axis=1), each.max(axis=1) + 1) for each in divmod(words, height))
    return tuple(zip(ms, ks, strict=True))
