"""The shape of a launch, and how the simulator numbers its threads."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labkit.arithmetic import round_up
from labkit.hardware import WARP_LANES


@dataclass(frozen=True)
class Pointer:
    """A kernel argument that points `offset_bytes` into an array, to try a misaligned start."""

    array: np.ndarray
    offset_bytes: int = 0


@dataclass(frozen=True)
class LaunchShape:
    """Threads are numbered through the whole grid, and each block starts a new warp."""

    grid: tuple[int, ...]  # (x, y, z)
    block: tuple[int, ...]
    shared_bytes: int = 0

    @cached_property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @cached_property
    def block_threads(self) -> int:
        return math.prod(self.block)

    @cached_property
    def block_lanes(self) -> int:
        """The threads of a block, and the idle lanes that fill up its last warp."""
        return round_up(self.block_threads, WARP_LANES)

    def describe(self, thread: int) -> str:
        """A thread as its kernel knows it.

        >>> LaunchShape(grid=(4, 1, 1), block=(16, 16, 1)).describe(256 + 17)
        'thread (1, 1) of block 1'
        """
        block, within = divmod(int(thread), self.block_lanes)
        return f"thread {_index(within, self.block)} of block {_index(block, self.grid)}"


def _index(number: int, sizes: tuple[int, ...]) -> str:
    x, y, z = (int(each) for each in np.unravel_index(number, sizes, order="F"))
    return str((x, y, z) if sizes[2] > 1 else (x, y) if sizes[1] > 1 else x)
