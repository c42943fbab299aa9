"""How rung 4 shares a product out among blocks and warps."""

from typing import NamedTuple

from labkit.arithmetic import ceil_div, power_of_two_from
from labkit.cuda import Gpu
from labkit.hardware import WARP_LANES
from labkit.ops.gemm.weights.problem import Defines, Problem, WeightFormat

_TILE_ROWS, _TILE_TOKENS, _CHUNK_COLUMNS = 16, 8, 64
_CHUNK_ROW_BYTES = 2 * _CHUNK_COLUMNS
_MOST_TOKENS = 64
_RESERVED_BYTES = 1024  # of shared memory, which CUDA takes for each block
# How many warps a multiprocessor holds if each needs about so many registers.
_WARPS_BY_REGISTERS = ((120, 16), (160, 12), (250, 8))


class MmaTiling(NamedTuple):
    """The options of kernels/gemm_weights/mma_loop.cuh, which explains them."""

    tokens: int
    tiles: int
    row_warps: int
    splits: int
    depth: int
    resident: int = 1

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

    def warps_that_fit(self, weights: WeightFormat | str) -> int:
        """On one multiprocessor, by an estimate of their registers; 0 if even one would spill."""
        for_a_tile = self.tokens / 2  # the sums
        if isinstance(weights, WeightFormat):  # the codes and scales, and pointers to them
            for_a_tile += 1.5 * weights.code_bits + 0.6 * weights.scale_bytes_per_row
        registers = self.tiles * for_a_tile + 52 + 0.6 * self.tokens
        return next((warps for most, warps in _WARPS_BY_REGISTERS if registers <= most), 0)

    def defines(self, weights: WeightFormat | str) -> Defines:
        sizes: Defines = {name.upper(): value for name, value in self._asdict().items()}
        return sizes | {"SHARED_BYTES": self.shared_bytes(weights)}


def choose_tiling(problem: Problem, gpu: Gpu) -> MmaTiling:
    """The tile that gives the busiest multiprocessor least to do, with as many warps as fit.

    With 132 multiprocessors, 28,672 rows make 448 tiles of 64, and some take four of those. Tiles
    of 112 rows give none more than two, which is 224 rows in place of 256.
    """
    weights = problem.weights
    tokens = min(max(power_of_two_from(problem.m), _TILE_TOKENS), _MOST_TOKENS)
    most_tiles = 8 if isinstance(weights, WeightFormat) else 4
    shapes = (
        MmaTiling(tokens, tiles, row_warps, splits=1, depth=3 if tiles <= 2 or row_warps > 1 else 2)
        for tiles in range(most_tiles, 0, -1)
        for row_warps in ((4, 2, 1) if tokens == _MOST_TOKENS else (1,))
    )
    possible = [
        shape
        for shape in shapes
        if shape.warps_that_fit(weights)
        and shape.shared_bytes(weights) <= gpu.shared_bytes_per_block
    ]

    def blocks_each(shape: MmaTiling) -> int:
        return ceil_div(shape.blocks(problem), gpu.multiprocessors)

    def work(shape: MmaTiling) -> float:
        """In tiles. Each warp's bookkeeping costs half of one, and so do eight tokens' copies."""
        return blocks_each(shape) * (shape.row_warps * (shape.tiles + 0.5) + tokens / 16)

    shape = min(possible, key=work)
    teams = shape.warps_that_fit(weights) // shape.row_warps
    resident = min(blocks_each(shape), teams, 4)
    room_bytes = gpu.shared_bytes_per_block // resident - _RESERVED_BYTES
    for splits in (16, 12, 8, 6, 4, 3, 2):
        tiling = shape._replace(splits=splits, resident=resident)
        has_work = splits * _CHUNK_COLUMNS < problem.k + _CHUNK_COLUMNS
        if splits * resident <= teams and has_work and tiling.shared_bytes(weights) <= room_bytes:
            return tiling
    return shape._replace(resident=resident)
