"""The kernels of the 1-bit GEMM, slowest first, and how each is launched."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from labkit.arithmetic import ceil_div, power_of_two_from
from labkit.cuda import Address, Gpu, KernelRecord, Launch, Scalar
from labkit.cuda.plan import Draft, Struct
from labkit.ops.gemm.alignment import CHUNK_BYTES, AlignedRows, align_rows
from labkit.ops.gemm.b1.tiling import (
    FULL_TILES,
    SECTOR_RESULTS,
    Demand,
    Tiling,
    choose_tiling,
    count_tiles,
    has_ragged_rows,
)
from labkit.ops.gemm.hopper import (
    ON_HOPPER,
    PLAIN_PIPELINE,
    pipeline_launch,
)
from labkit.ops.gemm.rung import RESULT, STEP_BYTES, SWIZZLED_RING_BYTES, GemmRung, Problem

_COUNT_BYTES = 4
_MOST_LINES_AT_ONCE = 8  # see align_and_count.cu; more take registers, and so leave fewer warps


class BitOptions(NamedTuple):
    op: str
    # With "one" or "each column", the plan reads "threshold", and writes words of packed bits.
    threshold: str | None = None


@dataclass(frozen=True, eq=False)
class BitRung(GemmRung):
    # A tensor core gives one count. Each row's count of ones turns it into these operations.
    needs_ones_for: tuple[str, ...] = ()
    pads_rows: bool = False  # whether each row of its thresholded bits fills whole 32-bit words

    def compares(self, options: BitOptions, sizes: tuple[int, int, int], gpu: Gpu) -> bool:
        """Whether it applies this problem's thresholds itself."""
        return False

    def main_launch(self, draft: Draft, problem: Problem, rows: AlignedRows, gpu: Gpu) -> Launch:
        ones = self.count_ones(draft, problem, rows)
        return self.block_for_each_tile(problem, rows, {"OP": problem.options.op.upper()}, *ones)

    def count_ones(self, draft: Draft, problem: Problem, rows: AlignedRows) -> tuple[Any, Any]:
        """Where the counts of A's rows will be, and after them B's; null if none are needed."""
        if problem.options.op not in self.needs_ones_for:
            return None, None
        m, n, k = problem.sizes
        ones = draft.scratch("ones", (m + n) * _COUNT_BYTES), Address("ones", m * _COUNT_BYTES)
        warp_for_each_row = 32 * (m + n)
        draft.prepare(COUNT_ROW_ONES.launch(warp_for_each_row, (rows.a, rows.b, *ones, m, n, k)))
        return ones


class _Wgmma(BitRung):
    def main_launch(self, draft: Draft, problem: Problem, rows: AlignedRows, gpu: Gpu) -> Launch:
        ones, _ = self.count_ones(draft, problem, rows)
        defines, fields = {"OP": problem.options.op.upper()}, _fields(problem, rows, ones)
        return pipeline_launch(
            self, PLAIN_PIPELINE, problem, rows, gpu, defines, _COUNT_BYTES, **fields
        )


@dataclass(frozen=True, eq=False)
class TunedRung(BitRung):
    tiling: Tiling | None = None  # to try one, whatever the shape

    def compares(self, options: BitOptions, sizes: tuple[int, int, int], gpu: Gpu) -> bool:
        pipeline = self._tiling(options, sizes, gpu).pipeline
        return pipeline is None or pipeline.splits == 1  # a threshold needs the whole sum

    def _tiling(self, options: BitOptions, sizes: tuple[int, int, int], gpu: Gpu) -> Tiling:
        needs_ones, fused = options.op in self.needs_ones_for, options.threshold is not None
        return self.tiling or choose_tiling(Demand(*sizes, needs_ones, fused), gpu.multiprocessors)

    def aligned_rows(self, draft: Draft, problem: Problem, gpu: Gpu) -> AlignedRows:
        if not self._tiling(problem.options, problem.sizes, gpu).counts_in_copy(problem.k):
            return super().aligned_rows(draft, problem, gpu)

        def counting(rows: int, chunks_per_row: int, args: tuple[Any, ...]) -> Launch:
            lines = ceil_div(chunks_per_row * CHUNK_BYTES, STEP_BYTES)
            at_once = min(power_of_two_from(lines), _MOST_LINES_AT_ONCE)
            ones = draft.scratch("ones", rows * _COUNT_BYTES)
            return ALIGN_AND_COUNT.launch(32 * rows, (*args, ones), LINES_AT_ONCE=at_once)

        return align_rows(draft, problem.a, problem.b, self.whole_lines, counting)

    def main_launch(self, draft: Draft, problem: Problem, rows: AlignedRows, gpu: Gpu) -> Launch:
        (m, n, k), (op, threshold) = problem.sizes, problem.options
        tiling = self._tiling(problem.options, problem.sizes, gpu)
        pipeline, fused = tiling.pipeline, threshold is not None
        if pipeline is None:
            return _direct_launch(problem, rows)

        split, needs_ones = pipeline.splits > 1, op in self.needs_ones_for
        parking, ones = _parking(k, fused, tiling), None
        # The kernel starts early, so a filling must come last: it waits for nothing else.
        if tiling.counts_in_copy(k):
            ones = Address("ones")
        elif split:
            draft.prepare(FILL_WORDS.launch(m * n, (RESULT, m * n, 0)))
        elif not tiling.counts_in_tile and (needs_ones or parking == "LOW_BITS"):
            words = m + n + 1  # see shared_counts.cuh
            ones = draft.scratch("ones", words * _COUNT_BYTES)
            draft.prepare(FILL_WORDS.launch(words, (ones, words, -1)))

        stores = not (split or fused)  # int32 results, as they are
        ragged = stores and has_ragged_rows(n, problem.result_is_aligned)
        defines = {
            "OP": op.upper(),
            "PARKING": parking,
            "COUNT_IN_TILE": tiling.counts_in_tile and needs_ones,
            "COUNTED": tiling.counts_in_copy(k),
            "SPLIT": split,
            "RAGGED": ragged,
            "BY_COLUMNS": tiling.by_columns and not ragged,
            "FUSED": fused,
        }
        fields = _fields(problem, rows, ones, pipeline.splits)
        launch = pipeline_launch(
            self, pipeline, problem, rows, gpu, defines, _COUNT_BYTES if stores else None, **fields
        )
        # Each block must have a tile, and these schedulers count them in their own ways.
        if ragged:
            most = max(gpu.multiprocessors // pipeline.cluster_size, 1) * pipeline.cluster_size
            launch = replace(launch, blocks=min(count_tiles(pipeline, m, n, ragged), most))
        elif tiling.by_columns:
            launch = replace(launch, blocks=min(launch.blocks, ceil_div(n, pipeline.tile_n)))
        return replace(launch, early=split or ones is not None)


def _direct_launch(problem: Problem, rows: AlignedRows) -> Launch:
    (m, n, k), (op, threshold) = problem.sizes, problem.options
    down, across = DIRECT.tile
    warps, fused = ceil_div(m, down) * ceil_div(n, across), threshold is not None
    by_rows = not fused and n > across and n % SECTOR_RESULTS != 0
    chunks, thresholds = rows.row_bytes // CHUNK_BYTES, _thresholds(threshold).fields.values()
    args = (rows.a, rows.b, RESULT, m, n, k, chunks, *thresholds)
    return DIRECT.launch(32 * warps, args, OP=op.upper(), FUSED=fused, BY_ROWS=by_rows)


def _fields(
    problem: Problem, rows: AlignedRows, ones: Address | None, splits: int = 1
) -> dict[str, Any]:
    """The rest of `Arguments` in kernels/gemm_b1/arguments.cuh."""
    return {
        "chunks_per_row": np.int32(rows.row_bytes // CHUNK_BYTES),
        "a_bits": rows.a,
        "b_bits": rows.b,
        "ones": ones,
        "thresholds": _thresholds(problem.options.threshold),
        "splits": np.int32(splits),
    }


def _thresholds(kind: str | None) -> Struct:
    return Struct(
        per_column=Address("threshold") if kind == "each column" else None,
        for_all=Scalar("threshold", np.int32) if kind == "one" else np.int32(0),
    )


def _parking(k: int, fused: bool, tiling: Tiling) -> str:
    """How a finished tile waits, as kernels/gemm_b1/parking.cuh names it."""
    if k < 2**16:
        return "WHOLE"
    return "LOW_BITS" if k < 2**17 and not (fused or tiling.counts_in_tile) else "NO_PARKING"


def _rung(
    number: int, name: str, idea: str, kind: type[BitRung] = BitRung, **fields: Any
) -> BitRung:
    defines = {"OP": "XOR", **fields.pop("defines", {})}
    file = f"gemm_b1/{number:02}_{name}.cu"
    return kind(name, file, f"gemm_b1_{name}", idea, defines=defines, **fields)


# Blackwell has no 1-bit tensor cores: its assembler widens the bits for the 8-bit integer ones.
WIDENED = {100: ("IMMA",), 120: ("IMMA",)}
_FROM_AND = ("xor", "dot")

NAIVE = _rung(
    1, "naive", "XOR and popcount, one thread a result", tile=(16, 16), instructions=("POPC",)
)
TILED = _rung(
    2,
    "tiled",
    "rows shared through shared memory",
    tile=(64, 64),
    instructions=("POPC", "LDG.E.128", "LDS"),
)
MMA_XOR = _rung(
    3,
    "mma_xor",
    "the tensor cores' XOR instruction",
    tile=(128, 128),
    needs_ones_for=("and",),
    instructions=("BMMA.168256.XOR",),
    instructions_on={75: ("BMMA.88128",), 90: ("BMMA.168256.AND",), **WIDENED},
)
MMA_AND = _rung(
    4,
    "mma_and",
    "XOR from one AND product and row counts",
    tile=(128, 128),
    min_sm=80,
    needs_ones_for=_FROM_AND,
    instructions=("BMMA.168256.AND",),
    instructions_on=WIDENED,
)
PIPELINED = _rung(
    5,
    "pipelined",
    "cp.async, swizzled tiles and ldmatrix",
    tile=(128, 128),
    min_sm=80,
    needs_ones_for=_FROM_AND,
    shared_bytes=SWIZZLED_RING_BYTES,
    instructions=("LDGSTS", "LDSM", "BMMA.168256.AND"),
    instructions_on=dict.fromkeys(WIDENED, ("LDGSTS", "LDSM", "IMMA")),
)
WGMMA = _rung(
    6,
    "wgmma",
    "TMA and wgmma",
    _Wgmma,
    needs_ones_for=_FROM_AND,
    instructions=("UTMALDG", "BGMMA.64x256x256"),
    defines=PLAIN_PIPELINE.defines,
    **ON_HOPPER,
)
TUNED = _rung(
    7,
    "tuned",
    "tiles that suit the shape, each written during the next",
    TunedRung,
    needs_ones_for=_FROM_AND,
    whole_lines=True,
    pads_rows=True,
    instructions=("UTMALDG.2D.MULTICAST", "BGMMA.64x256x256", "UTMASTG"),
    defines={
        **FULL_TILES.defines,
        "STORE_BY_TMA": 1,
        "PARKING": "WHOLE",
        **dict.fromkeys(("COUNT_IN_TILE", "COUNTED", "SPLIT", "RAGGED", "BY_COLUMNS", "FUSED"), 0),
    },
    **ON_HOPPER,
)
LADDER = (NAIVE, TILED, MMA_XOR, MMA_AND, PIPELINED, WGMMA, TUNED)

COUNT_ROW_ONES = KernelRecord(
    name="count_row_ones",
    file="gemm_b1/count_row_ones.cu",
    entry="count_row_ones",
    idea="counts the ones in each row",
    instructions=("LDG.E.128", "POPC", "SHFL"),
    defines={"OP": "XOR"},
)
ALIGN_AND_COUNT = KernelRecord(
    name="align_and_count",
    file="gemm_b1/align_and_count.cu",
    entry="align_and_count",
    idea="moves the tuned rung's ragged rows to 16-byte boundaries, and counts their ones",
    instructions=("SHF.R", "POPC", "REDUX"),
    threads=128,
    min_sm=90,
    max_sm=90,
    defines={**FULL_TILES.defines, "OP": "XOR", "LINES_AT_ONCE": _MOST_LINES_AT_ONCE},
)
FILL_WORDS = KernelRecord(
    name="fill_words",
    file="gemm_b1/fill_words.cu",
    entry="fill_words",
    idea="clears the tuned rung's row counts or results while that rung starts",
    instructions=("PREEXIT", "STG"),
    threads=1024,
    min_sm=90,
    max_sm=90,
)
DIRECT = KernelRecord(
    name="direct",
    file="gemm_b1/direct.cu",
    entry="gemm_b1_direct",
    idea="the tuned rung for few, short rows: fragments straight from global memory",
    instructions=("LDG.E.128", "BMMA.168256.AND"),
    threads=128,
    tile=(32, 32),
    min_sm=90,
    max_sm=90,
    defines={"OP": "XOR", "FUSED": 0, "BY_ROWS": 0},
)
KERNELS = (*LADDER, DIRECT, COUNT_ROW_ONES, ALIGN_AND_COUNT, FILL_WORDS)


@lru_cache(maxsize=256)
def tuned_with(tiling: Tiling) -> BitRung:
    """The tuned rung, held to one tiling."""
    assert isinstance(TUNED, TunedRung)
    return replace(TUNED, tiling=tiling)
