"""The shape of a launch, and how the simulator numbers its threads."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from labkit.arithmetic import round_up
from labkit.hardware import WARP_LANES

MAX_CLUSTER_BLOCKS = 16
H100_MULTIPROCESSORS = 132


@dataclass(frozen=True)
class Pointer:
    """A kernel argument that points `offset_bytes` into an array, to try a misaligned start."""

    array: np.ndarray
    offset_bytes: int = 0


@dataclass(frozen=True)
class WithPointers:
    """A struct or a tensor map as an argument. Its pointers are known once memory is laid out."""

    data: bytes
    pointers: tuple[tuple[int, Pointer], ...]  # each with the byte at which its address goes
    is_in_global: bool = False  # whether the kernel takes the address of these bytes


@dataclass(frozen=True)
class LaunchShape:
    """Threads are numbered through the whole grid, and each block starts a new warp.

    Blocks are numbered cluster by cluster. With a `sample`, those that run are numbered without
    a gap.
    """

    grid: tuple[int, ...]  # (x, y, z)
    block: tuple[int, ...]
    shared_bytes: int = 0
    cluster: tuple[int, ...] = (1, 1, 1)
    sample: int | None = None  # how many blocks run: half from each end of the grid
    chosen: tuple[int, ...] = ()  # or else the very blocks that run, in whole clusters
    only_first_warps: bool = False  # whether the rest of each block is left out
    has_clusters: bool = False  # whether any were asked for, even of one block

    @cached_property
    def grid_blocks(self) -> int:
        return math.prod(self.grid)

    @cached_property
    def blocks(self) -> int:
        """Those that run."""
        if self.chosen:
            return len(self.chosen)
        return min(round_up(self.sample or self.grid_blocks, self.cluster_blocks), self.grid_blocks)

    @cached_property
    def block_threads(self) -> int:
        return math.prod(self.block)

    @cached_property
    def block_lanes(self) -> int:
        """The threads of a block, and the idle lanes that fill up its last warp."""
        return WARP_LANES if self.only_first_warps else round_up(self.block_threads, WARP_LANES)

    @cached_property
    def block_warps(self) -> int:
        return self.block_lanes // WARP_LANES

    @cached_property
    def cluster_blocks(self) -> int:
        return math.prod(self.cluster)

    @cached_property
    def cluster_lanes(self) -> int:
        return self.cluster_blocks * self.block_lanes

    @cached_property
    def clusters(self) -> tuple[int, ...]:
        """How many there are along each axis."""
        return tuple(size // step for size, step in zip(self.grid, self.cluster, strict=True))

    def block_index(self, blocks: Any, axis: int) -> Any:
        """`blockIdx` along one axis."""
        if self.chosen:
            blocks = np.array(self.chosen)[blocks]
        elif skipped := self.grid_blocks - self.blocks:
            first_half = round_up((self.blocks + 1) // 2, self.cluster_blocks)
            blocks = blocks + np.int64(skipped) * (blocks >= first_half)
        if self.cluster_blocks == 1:
            return along(blocks, self.grid, axis)
        clusters, ranks = np.divmod(blocks, self.cluster_blocks)
        first = along(clusters, self.clusters, axis) * self.cluster[axis]
        return first + along(ranks, self.cluster, axis)

    def describe_block(self, block: int) -> str:
        index = [self.block_index(block, axis) for axis in range(3)]
        return f"block {_spelled(index, self.grid)}"

    def describe(self, thread: int) -> str:
        """A thread as its kernel knows it.

        >>> LaunchShape(grid=(4, 1, 1), block=(16, 16, 1)).describe(256 + 17)
        'thread (1, 1) of block 1'
        """
        block, within = divmod(int(thread), self.block_lanes)
        index = [along(within, self.block, axis) for axis in range(3)]
        return f"thread {_spelled(index, self.block)} of {self.describe_block(block)}"


def along(numbers: Any, sizes: tuple[int, ...], axis: int) -> Any:
    """One coordinate of things that are numbered with x changing fastest."""
    return numbers // math.prod(sizes[:axis]) % sizes[axis]


def _spelled(index: list[int], sizes: tuple[int, ...]) -> str:
    x, y, z = map(int, index)
    return str((x, y, z) if sizes[2] > 1 else (x, y) if sizes[1] > 1 else x)
