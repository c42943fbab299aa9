"""The kernels of the search's first pass, and how each is launched."""

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.cuda import Address, Gpu, KernelRecord, Launch
from labkit.cuda.plan import Draft, Struct
from labkit.ops.gemm.alignment import CHUNK_BYTES, AlignedRows
from labkit.ops.gemm.b1.ladder import WIDENED
from labkit.ops.gemm.hopper import HOPPER_TILE_M, ON_HOPPER, Pipeline
from labkit.ops.gemm.rung import STEP_BYTES
from labkit.ops.nearest.rung import SCORE_BYTES, Batch, SearchRung

_MMA_M = 16
_B_ONES = Address("b_ones")

_ALONE, _IN_PAIRS = Pipeline(), Pipeline(cluster_size=2)


class _Mma(SearchRung):
    def first_pass(self, batch: Batch, gpu: Gpu) -> Launch:
        query_mmas = next((count for count in (1, 2) if batch.m <= count * _MMA_M), 4)
        warps = self.threads // 32
        blocks_down = ceil_div(batch.m, query_mmas * _MMA_M)
        blocks_across = ceil_div(batch.n, warps * batch.group_rows)
        kernel = self.kernel(GROUP_ROWS=batch.group_rows, QUERY_MMAS=query_mmas)
        args = (batch.rows.a, batch.rows.b, batch.minima, *batch.sizes)
        return Launch(kernel, blocks_down * blocks_across, self.threads, args)


class _Wgmma(SearchRung):
    def prepare(self, draft: Draft, rows: AlignedRows, n: int) -> None:
        draft.scratch(_B_ONES.name, n * SCORE_BYTES)
        draft.prepare(count_ones(rows.b, _B_ONES, n, rows.row_bytes))

    def first_pass(self, batch: Batch, gpu: Gpu) -> Launch:
        rows, m, n = batch.rows, batch.m, batch.n
        pipeline = _IN_PAIRS if m > HOPPER_TILE_M else _ALONE
        arguments = Struct(
            **pipeline.operand_maps(rows, m, n),
            b_ones=_B_ONES,
            minima=batch.minima,
            m=np.int32(m),
            n=np.int32(n),
            steps=np.int32(ceil_div(rows.row_bytes, STEP_BYTES)),
        )
        return pipeline.launch(self, {"GROUP_ROWS": batch.group_rows}, arguments, m, n, gpu)


def count_ones(bits: Address, ones: Address, n: int, row_bytes: int) -> Launch:
    return COUNT_ONES.launch(n, (bits, ones, n, row_bytes // CHUNK_BYTES))


_MMA_DEFINES = {"GROUP_ROWS": 128, "QUERY_MMAS": 4}

MMA_XOR = _Mma(
    name="mma_xor",
    file="nearest/01_mma_xor.cu",
    entry="nearest_mma_xor",
    idea="only the least distance in each group of rows is stored",
    instructions=("BMMA.168256.XOR",),
    instructions_on={75: ("BMMA.88128",), 90: ("BMMA.168256.AND",), **WIDENED},
    threads=128,
    defines=_MMA_DEFINES,
)
MMA_AND = _Mma(
    name="mma_and",
    file="nearest/02_mma_and.cu",
    entry="nearest_mma_and",
    idea="AND products, of which one more counts the rows' ones",
    instructions=("BMMA.168256.AND",),
    instructions_on=WIDENED,
    min_sm=80,
    threads=128,
    defines=_MMA_DEFINES,
)
WGMMA = _Wgmma(
    name="wgmma",
    file="nearest/03_wgmma.cu",
    entry="nearest_wgmma",
    idea="the Hopper pipeline, with an epilogue that keeps minima",
    instructions=("UTMALDG.2D.MULTICAST", "BGMMA.64x256x256"),
    defines={"GROUP_ROWS": 128, **_IN_PAIRS.defines},
    fewest_queries=65,
    **ON_HOPPER,
)
LADDER: tuple[SearchRung, ...] = (MMA_XOR, MMA_AND, WGMMA)

COUNT_ONES = KernelRecord(
    name="nearest_count_ones",
    file="nearest/count_ones.cu",
    entry="nearest_count_ones",
    idea="counts the ones in each of many short rows",
    instructions=("LDG.E.128", "POPC", "SHFL"),
)
KERNELS = (*LADDER, COUNT_ONES)
