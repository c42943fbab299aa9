"""How the tuned 1-bit rung fits itself to a shape: it estimates each way, and takes the quickest.

The estimate has three parts. Blocks work through their tiles in waves, and small tiles keep more
multiprocessors busy, but load more for each result. Memory must move the operands and the results.
And the last tile is written while nothing else goes on.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from labkit.arithmetic import ceil_div
from labkit.ops.gemm.hopper import Pipeline

STEP_BITS = 1024
SECTOR_RESULTS = 8
FULL_TILES = Pipeline(tile_m=128, tile_n=256, cluster_size=2, strip_buffers=2, edge_bytes=2048)

# Microseconds on an H100, for a full tile. They were fitted to sweeps of 300 shapes.
_STEP = 0.70
_COUNTING_STEP = 0.93
_BETWEEN_STEPS = 0.03  # whatever the tile
_CHANGE_TILE = 1.1
_WRITE_TILE = {False: 4.3, True: 1.3}  # by whether results leave as bits
_CLEARING_LAUNCH = 1.8
_COMPARING_LAUNCHES = 6  # where K is split, thresholds are applied afterwards
_MEMORY_BYTES_PER_US = 2.8e6
_IDLE_WARPS_BYTES_PER_US = 0.65e6
_IDLE_WARPS_ROWS_PER_US = 1400  # they draw their tickets from one word
_COUNTING_COPY_ROWS_PER_US = 6000  # it takes a warp for each
_EARLY_START = 1  # saved behind that copy

# The steps in a part of K, for each number of waves. Nothing hides a change of waves there.
_SHORTEST_PARTS = {1: 2, 2: 48, 3: 48}
_DIRECT_SIDE = 32
_CHUNK_BITS = 128


class Demand(NamedTuple):
    """What the choice depends on, besides the card."""

    m: int
    n: int
    k: int
    needs_ones: bool = True  # whether the operation takes row counts
    fused: bool = False  # whether results are compared with thresholds


@dataclass(frozen=True)
class Tiling:
    """A pipeline, or None for kernels/gemm_b1/direct.cu. The options are 07_tuned.cu's."""

    pipeline: Pipeline | None
    counts_in_tile: bool = True
    by_columns: bool = False

    def counts_in_copy(self, k: int) -> bool:
        """Whether rows are counted once, and are so ragged that all of them are copied first."""
        return not self.counts_in_tile and k % _CHUNK_BITS != 0

    def __str__(self) -> str:
        if self.pipeline is None:
            return "no pipeline"
        tile = f"{self.pipeline.tile_m} x {self.pipeline.tile_n}"
        if self.pipeline.splits > 1:
            return f"{tile}, K in {self.pipeline.splits} parts"
        if self.by_columns:
            return f"{tile}, by columns"
        return tile if self.counts_in_tile else f"{tile}, rows counted once"


# From large to small, for the benchmarks and lesson 07 to set beside the chosen one.
SAMPLE_TILINGS = (
    Tiling(FULL_TILES, counts_in_tile=False),
    Tiling(replace(FULL_TILES, tile_n=128)),
    Tiling(replace(FULL_TILES, tile_m=64, tile_n=32, cluster_size=1)),
)


@lru_cache(maxsize=1024)
def choose_tiling(demand: Demand, multiprocessors: int) -> Tiling:
    """
    >>> for sizes in [(8192, 8192, 8192), (16, 16384, 8192), (256, 256, 2**20), (16, 2**20, 1024)]:
    ...     print(choose_tiling(Demand(*sizes), 132))
    128 x 256, rows counted once
    64 x 128
    128 x 256, K in 66 parts
    no pipeline
    """
    if _is_too_short_for_a_pipeline(demand):
        return Tiling(None)
    if _mostly_writes_a_wide_result(demand, multiprocessors):
        return Tiling(replace(FULL_TILES, cluster_size=1), by_columns=True)
    ways = tilings(demand, multiprocessors)
    return min(ways, key=lambda tiling: estimate_us(demand, tiling, multiprocessors))


def _is_too_short_for_a_pipeline(demand: Demand) -> bool:
    """Whether its stages would be half empty, or its tiles nearly empty, or over at once."""
    few, many = sorted((demand.m, demand.n))
    if few <= _DIRECT_SIDE and many >= 2**15:
        return demand.k <= 2 * STEP_BITS
    if demand.fused:  # the pipeline has little to write, and makes bits sooner
        return False
    return demand.k <= (STEP_BITS if few * many <= 2**20 else STEP_BITS // 2)


def _mostly_writes_a_wide_result(demand: Demand, multiprocessors: int) -> bool:
    """Whether each block would get several columns, of several tiles that are quick to multiply."""
    m, n, k, _, fused = demand
    is_wide = n >= 4 * multiprocessors * FULL_TILES.tile_n
    is_plain = not fused and n % SECTOR_RESULTS == 0
    return is_wide and is_plain and 512 <= m <= 2048 and k <= 2 * STEP_BITS


def has_ragged_rows(n: int, starts_aligned: bool = True) -> bool:
    """Whether results need kernels/gemm_b1/ragged_writer.cuh.

    TMA takes rows on 16-byte boundaries, and short rows lie so close that plain stores will do.
    """
    return n > 64 and not (starts_aligned and n % 4 == 0)


def count_tiles(pipeline: Pipeline, m: int, n: int, ragged: bool) -> int:
    """Tiles overlap by a sector where rows of results are `ragged`."""
    overlap = SECTOR_RESULTS if ragged else 0
    across = max(ceil_div(n - overlap, pipeline.tile_n - overlap), 1)
    return pipeline.tiles(m, across * pipeline.tile_n)


def tilings(demand: Demand, multiprocessors: int) -> Iterator[Tiling]:
    """Every way that the pipeline can take the shape."""
    for tile_m, tile_n in product((128, 64), (256, 128, 64, 32)):
        in_pairs = tile_m == 128 and min(tile_n, demand.n) >= 64 and demand.m > tile_m
        pipeline = replace(FULL_TILES, tile_m=tile_m, tile_n=tile_n, cluster_size=1 + in_pairs)
        if in_pairs:
            yield Tiling(pipeline, counts_in_tile=False)
        yield Tiling(pipeline)
        tiles, steps = pipeline.tiles(demand.m, demand.n), ceil_div(demand.k, STEP_BITS)
        for waves, fewest_steps in _SHORTEST_PARTS.items():
            if (splits := min(waves * multiprocessors // tiles, steps // fewest_steps)) > waves:
                yield Tiling(replace(pipeline, splits=splits))


def estimate_us(demand: Demand, tiling: Tiling, multiprocessors: int) -> float:
    """Good for ranking the tilings of one shape. It leaves out what all of them cost alike."""
    (m, n, k, needs_ones, fused), pipeline = demand, tiling.pipeline
    assert pipeline is not None
    area = pipeline.tile_m * pipeline.tile_n / (FULL_TILES.tile_m * FULL_TILES.tile_n)
    edges = (pipeline.tile_m + pipeline.tile_n) / (FULL_TILES.tile_m + FULL_TILES.tile_n)
    step = edges * (_COUNTING_STEP if needs_ones and tiling.counts_in_tile else _STEP)
    steps = ceil_div(k, STEP_BITS * pipeline.splits)
    ragged = has_ragged_rows(n) and not fused and pipeline.splits == 1
    waves = ceil_div(count_tiles(pipeline, m, n, ragged) * pipeline.splits, multiprocessors)
    in_blocks = waves * (steps * (step + _BETWEEN_STEPS) + edges * _CHANGE_TILE)

    operand_bytes, result_bytes = (m + n) * k / 8, m * n * (1 / 8 if fused else 4)
    in_memory = (operand_bytes + result_bytes) / _MEMORY_BYTES_PER_US
    before_and_after = area * _WRITE_TILE[fused and pipeline.splits == 1]
    if pipeline.splits > 1:
        before_and_after = waves * before_and_after + _CLEARING_LAUNCH + fused * _COMPARING_LAUNCHES
    elif tiling.counts_in_copy(k):
        copying = 2 * operand_bytes / _MEMORY_BYTES_PER_US  # which every way pays
        before_and_after += max((m + n) / _COUNTING_COPY_ROWS_PER_US - copying, 0) - _EARLY_START
    elif needs_ones and not tiling.counts_in_tile:
        before_and_after += _CLEARING_LAUNCH
        counting = max(operand_bytes / _IDLE_WARPS_BYTES_PER_US, (m + n) / _IDLE_WARPS_ROWS_PER_US)
        in_blocks = max(in_blocks, counting)
    return math.hypot(in_blocks, in_memory) + before_and_after  # the two overlap, but not wholly
