"""Which tile the FP8 GEMM's tuned rung takes for a shape, and the pipeline that goes with it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from labkit.arithmetic import ceil_div, round_up
from labkit.ops.gemm.hopper import Pipeline
from labkit.ops.gemm.rung import STEP_BYTES

_WIDTHS = {64: range(16, 193, 16), 128: (*range(16, 193, 16), 224, 256)}  # for each height
_NARROWEST_SCALED = 32  # below that, A's scales cost a tile more than its width saves

# An H100's cycles, fitted to timings of every likely tile on shapes from language models.
_SUMS_PER_CYCLE = 32  # over one step of K
_CYCLES_PER_SCALE = 8  # for each of B's scales that a step needs
_CYCLES_PER_LOADED_ROW = 2.25  # one step of a row, from the L2 cache to a multiprocessor
_SHORTEST_STEP_CYCLES = 300
_CYCLES_BETWEEN_STEPS = 128
_CYCLES_BETWEEN_TILES = 600
_CYCLES_PER_WRITTEN_COLUMN = 16
_STRIP_COLUMNS = 64  # a narrower tile is written no sooner
_MEMORY_BYTES_PER_CYCLE = 2400  # above the true rate: to keep memory busy, tiles must outrun it

_FLOAT_BYTES = 4


class TileScales(NamedTuple):
    """What a tile needs to know of the scales."""

    each_step: bool = False
    b_block_rows: int = 0  # 0 if all of B has one scale

    @property
    def by_column(self) -> bool:
        return self.b_block_rows % 16 != 0

    def across(self, cols: int) -> int:
        """B's scales in one step of a tile: `COL_SCALES` of kernels/gemm_fp8/scale_ring.cuh."""
        return cols if self.by_column else cols // math.gcd(cols, self.b_block_rows)

    def ring_bytes(self, rows: int, cols: int, slot_steps: int) -> int:
        """The size of `ScaleRing` in that file."""
        step_bytes = round_up(_FLOAT_BYTES * (rows + self.across(cols) + 8 * self.by_column), 16)
        slots = 2 if self.each_step else 1
        return slots * slot_steps * step_bytes + 64  # for flags and barriers


NO_SCALES = TileScales()


@dataclass(frozen=True)
class TileCost:
    """A tile of the result, and what a GEMM would take with it."""

    rows: int
    cols: int
    tiles: int
    waves: int  # the most tiles that one multiprocessor gets
    busy_cycles: int  # of that multiprocessor, if it never waited for memory
    cycles: int

    def __str__(self) -> str:
        tiles = "1 tile" if self.tiles == 1 else f"{self.tiles:,} tiles"
        waves = "1 wave" if self.waves == 1 else f"{self.waves:,} waves"
        return f"{tiles} of {self.rows} x {self.cols} in {waves}"


def rank_tiles(
    m: int, n: int, k: int, multiprocessors: int = 132, scales: TileScales = NO_SCALES
) -> list[TileCost]:
    """All tiles, the quickest first, and of equals the smallest.

    Each multiprocessor works through its tiles step by step. A step takes as long as multiplying
    or as loading, whichever is slower, and no tile makes the GEMM quicker than memory. Then the
    last tile is written, with nothing left to hide that.

    >>> print(rank_tiles(4096, 4096, 4096)[0])
    512 tiles of 128 x 256 in 4 waves
    >>> print(rank_tiles(16, 4096, 4096)[0])
    128 tiles of 64 x 32 in 1 wave
    """
    memory = ((m + n) * k + 2 * m * n) / _MEMORY_BYTES_PER_CYCLE

    def cost(rows: int, cols: int) -> TileCost:
        tiles = ceil_div(m, rows) * ceil_div(n, cols)
        waves = ceil_div(tiles, multiprocessors)
        multiplying = rows * cols / _SUMS_PER_CYCLE + _CYCLES_BETWEEN_STEPS
        if scales.each_step:
            multiplying += cols if scales.by_column else _CYCLES_PER_SCALE * scales.across(cols)
        loading = _CYCLES_PER_LOADED_ROW * (min(rows, m) + cols)
        step = max(multiplying, loading, _SHORTEST_STEP_CYCLES)
        busy = waves * (ceil_div(k, STEP_BYTES) * step + _CYCLES_BETWEEN_TILES)
        writing = _CYCLES_PER_WRITTEN_COLUMN * max(cols, _STRIP_COLUMNS)
        return TileCost(rows, cols, tiles, waves, round(busy), round(max(busy, memory) + writing))

    narrowest = _NARROWEST_SCALED if scales.each_step else 0
    costs = [cost(rows, cols) for rows in _WIDTHS for cols in _WIDTHS[rows] if cols >= narrowest]
    return sorted(costs, key=lambda each: (each.cycles, each.busy_cycles))


@dataclass(frozen=True)
class ScaledPipeline(Pipeline):
    """With the options of scaled_loop.cuh and scale_ring.cuh in kernels/gemm_fp8/."""

    steps_at_once: int = 1
    slot_steps: int = 1

    @cached_property
    def defines(self) -> dict[str, int]:
        ours = {"STEPS_AT_ONCE": self.steps_at_once, "SLOT_STEPS": self.slot_steps}
        return super().defines | ours


def scaled_pipeline(
    rows: int, cols: int, scales: TileScales, cluster_size: int = 1, strip_buffers: int = 0
) -> ScaledPipeline:
    """The pipeline for a tile, with room for its scales."""
    cols_at_once = 256 if rows == 64 else 192  # whose pieces fit in a consumer's registers
    steps_at_once = max(steps for steps in (1, 2, 4) if steps == 1 or steps * cols <= cols_at_once)

    slot_steps = _slot_steps(rows, cols, scales) if scales.each_step else 1
    return ScaledPipeline(
        tile_m=rows,
        tile_n=cols,
        cluster_size=cluster_size,
        exact_edges=cluster_size == 1,
        strip_buffers=strip_buffers,
        edge_bytes=round_up(scales.ring_bytes(rows, cols, slot_steps), 1024),
        steps_at_once=steps_at_once,
        slot_steps=slot_steps,
    )


def _slot_steps(rows: int, cols: int, scales: TileScales) -> int:
    """As many as the loading warps have registers for."""
    if scales.by_column:
        return 4
    return 16 if rows + scales.across(cols) <= 134 else 8


def tuned_pipeline(
    m: int, n: int, k: int, multiprocessors: int, scales: TileScales, result_bytes: int
) -> ScaledPipeline:
    best = rank_tiles(m, n, k, multiprocessors, scales)[0]
    # Pairs save loads, but have no exact edges, and round the rows of tiles up to an even number.
    in_pairs = best.waves >= 3 and m >= 1024 and ceil_div(m, best.rows) % 2 == 0
    fills_a_strip = best.cols * result_bytes >= STEP_BYTES
    pipeline = scaled_pipeline(best.rows, best.cols, scales, 1 + in_pairs, int(fills_a_strip))

    # Nothing hides the writing of a block's only tile, so a second buffer is worth any spare room.
    roomy = replace(pipeline, strip_buffers=2)
    if best.waves == 1 and fills_a_strip and roomy.stages == pipeline.stages:
        pipeline = roomy
    # Neighbouring blocks load quickest what they both need, so let that be the larger operand.
    if m > n > best.cols and best.waves <= 2:
        pipeline = replace(pipeline, band_rows=best.rows)
    return pipeline
