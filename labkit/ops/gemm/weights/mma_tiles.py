"""How rung 4 shares a product out among blocks and warps."""

from typing import NamedTuple

from labkit.arithmetic import ceil_div, power_of_two_from
from labkit.cuda import Gpu
from labkit.hardware import WARP_LANES
from labkit.ops.gemm.weights.problem import Defines, Problem, WeightFormat

_TILE_ROWS, _TILE_TOKENS, _CHUNK_COLUMNS = 16, 8, 64
_CHUNK_ROW_BYTES = 2 * _CHUNK_COLUMNS


class MmaTiling(NamedTuple):
    """The options of kernels/gemm_weights/mma_loop.cuh, which explains them."""

    tokens: int
    tiles: int
    row_warps: int
    splits: int
    depth: int

    @property
    def threads(self) -> int:
        return WARP_LANES * self.row_warps * self.splits

    def blocks(self, problem: Problem) -> int:
        rows = _TILE_ROWS * self.tiles * self.row_warps
        return ceil_div(problem.n, rows) * ceil_div(problem.m, self.tokens)

    def shared_bytes(self, weights: WeightFormat | str) -> int:
        row_bytes = _CHUNK_ROW_BYTES
        if isinstance(weights, WeightFormat):
            row_bytes = 8 * weights.code_bits + max(weights.scale_bytes_per_row, 2)
        rows = _TILE_ROWS * self.tiles * self.row_warps
        rings = self.splits * self.depth * (self.tokens * _CHUNK_ROW_BYTES + rows * row_bytes)
        sums = 4 * self.splits * rows * self.tokens if self.splits > 1 else 0
        return max(rings, sums)

    def defines(self, weights: WeightFormat | str) -> Defines:
        sizes: Defines = {name.upper(): value for name, value in self._asdict().items()}
        return sizes | {"SHARED_BYTES": self.shared_bytes(weights)}


def choose_tiling(problem: Problem, gpu: Gpu) -> MmaTiling:
    """The largest tile that leaves no multiprocessor idle, with warps enough to hide the waits."""
    tokens = min(max(power_of_two_from(problem.m), _TILE_TOKENS), 64)
    shapes = [(4, 4), (4, 2), (4, 1), (2, 1), (1, 1)][0 if tokens > 16 else 2 :]
    for tiles, row_warps in shapes:
        tiling = MmaTiling(tokens, tiles, row_warps, splits=1, depth=3)
        if tiling.blocks(problem) >= 0.9 * gpu.multiprocessors:
            break

    blocks_each = ceil_div(tiling.blocks(problem), gpu.multiprocessors)
    warps_each = 16 if tokens <= 16 else 8
    room_bytes = gpu.shared_bytes_per_block // min(blocks_each, warps_each // row_warps)
    most_splits = min(warps_each // (blocks_each * row_warps), ceil_div(problem.k, _CHUNK_COLUMNS))
    while 2 * tiling.splits <= most_splits:
        wider = tiling._replace(splits=2 * tiling.splits)
        if wider.shared_bytes(problem.weights) > room_bytes:
            break
        tiling = wider
    if tiling.shared_bytes(problem.weights) > gpu.shared_bytes_per_block:
        return tiling._replace(row_warps=1)
    return tiling
