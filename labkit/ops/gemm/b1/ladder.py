"""The kernels of the 1-bit GEMM, slowest first, and how each is launched."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from labkit.cuda import Address, Gpu, KernelRecord, Launch, Scalar
from labkit.cuda.plan import Draft
from labkit.ops.gemm.alignment import CHUNK_BYTES, AlignedRows
from labkit.ops.gemm.hopper import (
    ON_HOPPER,
    PLAIN_PIPELINE,
    TUNED_PIPELINE,
    pipeline_launch,
    tuned_pipeline,
)
from labkit.ops.gemm.rung import SWIZZLED_RING_BYTES, GemmRung, Problem

_COUNT_BYTES = 4


class BitOptions(NamedTuple):
    op: str
    # With "one" or "each column", the plan reads "threshold", and writes words of packed bits.
    threshold: str | None = None


@dataclass(frozen=True, eq=False)
class BitRung(GemmRung):
    # A tensor core gives one count. Each row's count of ones turns it into these operations.
    needs_ones_for: tuple[str, ...] = ()
    compares: bool = False  # whether it can apply thresholds itself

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


class _Tuned(BitRung):
    def main_launch(self, draft: Draft, problem: Problem, rows: AlignedRows, gpu: Gpu) -> Launch:
        (m, n, k), op = problem.sizes, problem.options.op
        fused = problem.options.threshold is not None
        parking, ones = _parking(k, fused), None
        if op in self.needs_ones_for or parking == "LOW_BITS":
            # This rung counts the rows itself, into words that start as -1: see shared_counts.cuh.
            # It starts early, so the clearing must come last: only the counting waits for its end.
            words = m + n + 1
            ones = draft.scratch("ones", words * _COUNT_BYTES)
            draft.prepare(CLEAR_COUNTS.launch(words, (ones, words)))
        pipeline = tuned_pipeline(m, n, gpu.multiprocessors)
        defines = {"OP": op.upper(), "PARKING": parking, "FUSED": fused}
        result_bytes, fields = None if fused else _COUNT_BYTES, _fields(problem, rows, ones)
        launch = pipeline_launch(
            self, pipeline, problem, rows, gpu, defines, result_bytes, **fields
        )
        return replace(launch, early=ones is not None)


def _fields(problem: Problem, rows: AlignedRows, ones: Address | None) -> dict[str, Any]:
    """The rest of `Arguments` in kernels/gemm_b1/arguments.cuh."""
    kind = problem.options.threshold
    return {
        "chunks_per_row": np.int32(rows.row_bytes // CHUNK_BYTES),
        "a_bits": rows.a,
        "b_bits": rows.b,
        "ones": ones,
        "thresholds": Address("threshold") if kind == "each column" else None,
        "threshold": Scalar("threshold", np.int32) if kind == "one" else np.int32(0),
    }


def _parking(k: int, fused: bool) -> str:
    """How a finished tile waits, as kernels/gemm_b1/parking.cuh names it."""
    if k < 2**16:
        return "WHOLE"
    return "LOW_BITS" if k < 2**17 and not fused else "NO_PARKING"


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
    "results written during the next tile; loads shared by a cluster",
    _Tuned,
    needs_ones_for=_FROM_AND,
    whole_lines=True,
    compares=True,
    instructions=("UTMALDG.2D.MULTICAST", "BGMMA.64x256x256", "UTMASTG"),
    defines={
        **TUNED_PIPELINE.defines,
        "STORE_BY_TMA": 1,
        "PARKING": "WHOLE",
        "FUSED": 0,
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
CLEAR_COUNTS = KernelRecord(
    name="clear_counts",
    file="gemm_b1/clear_counts.cu",
    entry="clear_counts",
    idea="clears the tuned rung's row counts while that rung starts",
    instructions=("PREEXIT", "STG"),
    threads=1024,
    min_sm=90,
    max_sm=90,
)
KERNELS = (*LADDER, COUNT_ROW_ONES, CLEAR_COUNTS)
