"""ldmatrix and mma.sync.

All their operands are dealt out alike. Lane 4 * group + member holds word `member` of row `group`.
Its further registers take the next 8 rows, and then the next 4 words.
"""

import re
from dataclasses import replace

import numpy as np
from numpy import ndarray

from labkit.analysis.banks.conflicts import MATRIX_ROW_BYTES, MATRIX_ROWS
from labkit.hardware import WARP_LANES
from labkit.sim.floats import FORMATS, decode, encode
from labkit.sim.instructions.table import defines
from labkit.sim.lanes import ALL_LANES, lane_bits
from labkit.sim.memory.access import MemoryAccess
from labkit.sim.ptx.program import Instruction, Operand, as_tuple
from labkit.sim.threads import Threads

_SHAPES = "m8n8k16 m8n8k32 m8n8k128 m16n8k4 m16n8k8 m16n8k16 m16n8k32 m16n8k64 m16n8k128 m16n8k256"
_TYPES = ("f32", "s32", "f16", "bf16", "tf32", "e4m3", "e5m2", "s8", "u8", "s4", "u4", "b1")
_TF32_BITS = 0xFFFFE000


@defines("ldmatrix", "sync aligned m8n8 x1 x2 x4 trans shared shared::cta b16", kind="warp")
def load_matrices(threads: Threads, op: Instruction) -> None:
    """Lane l points at row l % 8 of matrix l / 8."""
    _require_whole_warps(threads, op)
    registers = as_tuple(op.operands[0])
    name = f"ldmatrix.x{len(registers)}" + ".trans" * ("trans" in op.words)
    access = MemoryAccess.of(threads, op, name, MATRIX_ROW_BYTES, op.operands[1])
    points = threads.ids % WARP_LANES < MATRIX_ROWS * len(registers)
    rows = replace(access, ids=access.ids[points], addresses=access.addresses[points]).load()

    matrices = rows.view(np.uint16).reshape(-1, len(registers), 8, 8)  # (warp, matrix, row, column)
    if "trans" in op.words:
        matrices = matrices.swapaxes(2, 3)
    for number, register in enumerate(registers):
        threads.write(register, matrices[:, number].ravel().view(np.uint32))


@defines("mma", f"sync aligned row col {_SHAPES} {' '.join(_TYPES)} xor and popc satfinite", "warp")
def multiply_matrices(threads: Threads, op: Instruction) -> None:
    """D = A times B transposed, plus C. Floats are summed in float64 and rounded once."""
    _require_whole_warps(threads, op)
    d_type, a_type, b_type, c_type = (word for word in op.words if word in _TYPES)
    rows = int(re.findall(r"\.m(\d+)n", op.opcode)[0])
    a = _gather(threads, op.operands[1], a_type, rows)  # (warp, M, K)
    b = _gather(threads, op.operands[2], b_type, 8)  # (warp, N, K)
    product = a @ b.swapaxes(1, 2)
    if "xor" in op.words:  # for bits, a ^ b is a + b - 2ab
        product = a.sum(axis=2)[:, :, None] + b.sum(axis=2)[:, None, :] - 2 * product

    # A lane holds two neighbouring columns of row `group`, then of row `group + 8`.
    held = product.reshape(-1, rows // 8, WARP_LANES, 2).swapaxes(1, 2).reshape(-1, rows // 4)
    held = held + _values(_words(threads, op.operands[3]), c_type).reshape(held.shape)
    if d_type == "s32":
        held = held.clip(-(2**31), 2**31 - 1) if "satfinite" in op.words else held
        words = held.astype(np.int64).astype(np.uint32)
    else:
        words = encode(held, d_type).view(np.uint32)
    for register, values in zip(as_tuple(op.operands[0]), words.T, strict=True):
        threads.write(register, values)


def _gather(threads: Threads, registers: Operand, type: str, rows: int) -> ndarray:
    """Each warp's matrix, from its lanes' registers."""
    warps = len(threads.ids) // WARP_LANES
    # (warp, group, member, which 4 words, which 8 rows)
    words = _words(threads, registers).reshape(warps, 8, 4, -1, rows // 8)
    return _values(words.transpose(0, 4, 1, 3, 2).ravel(), type).reshape(warps, rows, -1)


def _words(threads: Threads, registers: Operand) -> ndarray:
    return np.stack([threads.read(register, "b32") for register in as_tuple(registers)], axis=1)


def _values(words: ndarray, type: str) -> ndarray:
    """The elements in these words, low bits first."""
    if type in FORMATS:
        return decode(words & _TF32_BITS if type == "tf32" else words, type)
    bits = int(type[1:])
    words = words.view(np.int32 if type[0] == "s" else np.uint32)
    to_top = np.arange(32 - bits, -1, -bits, dtype=np.int32).view(words.dtype)
    return (words[..., None] << to_top >> 32 - bits).astype(np.float64)


def _require_whole_warps(threads: Threads, op: Instruction) -> None:
    whole = lane_bits(threads.mask)[threads.ids // WARP_LANES] == ALL_LANES
    if not whole.all():
        what = f"runs {op.name} in a warp of fewer than 32 threads. All 32 lanes must take part."
        raise threads.fault("partial warp", op, threads.ids[whole.argmin()], what)
