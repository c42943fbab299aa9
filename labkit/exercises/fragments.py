"""Matrices dealt out to a warp's registers, as the MMAs of kernels/common/mma.cuh take them."""

import numpy as np

_GROUP, _MEMBER = np.divmod(np.arange(32), 4)


def deal_a(words: np.ndarray) -> np.ndarray:
    """(16, 8 * steps) words to (steps, 32 lanes, 4 registers)."""
    return _deal(words, [(0, 0), (8, 0), (0, 4), (8, 4)])


def deal_b(words: np.ndarray) -> np.ndarray:
    """(8, 8 * steps) words to (steps, 32 lanes, 2 registers)."""
    return _deal(words, [(0, 0), (0, 4)])


def gather_c(registers: np.ndarray) -> np.ndarray:
    """(32 lanes, 4 registers) to the 16 x 8 result."""
    return registers.reshape(8, 4, 2, 2).transpose(2, 0, 1, 3).reshape(16, 8)


def _deal(words: np.ndarray, corners: list[tuple[int, int]]) -> np.ndarray:
    steps = words.reshape(len(words), -1, 8).swapaxes(0, 1)  # (steps, rows, 8)
    registers = [steps[:, _GROUP + row, _MEMBER + word] for row, word in corners]
    return np.ascontiguousarray(np.stack(registers, axis=-1))
