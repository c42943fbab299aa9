"""The host's side of kernels/common/pipeline/: its shape, its grid and its tensor maps."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.cuda import Address, Gpu, KernelRecord, Launch
from labkit.cuda.plan import Struct, TensorMap
from labkit.hardware import MAX_SHARED_BYTES
from labkit.ops.gemm.alignment import CHUNK_BYTES, AlignedRows
from labkit.ops.gemm.rung import RESULT, STEP_BYTES, Defines, Problem

HOPPER_TILE_M = 128
_STRIP_ROWS = 16
_WGMMA_M = 64
_WARPGROUP_THREADS = 128
_BARRIER_BYTES = 1024


@dataclass(frozen=True)
class Pipeline:
    """One shape of the Hopper pipeline. It takes as many stages as shared memory holds."""

    tile_n: int = 256
    cluster_size: int = 1
    strip_buffers: int = 0
    edge_bytes: int = 5 * 1024  # room for an EdgeRing
    tile_m: int = HOPPER_TILE_M  # 64 for each consumer
    splits: int = 1  # blocks that share one tile's K, if a block has no other tile
    band_rows: int = 2048  # a multiple of the rows of a cluster
    exact_edges: bool = False  # for a kernel that takes `edge_maps`, and has no clusters

    @property
    def threads(self) -> int:
        return (self.tile_m // _WGMMA_M + 1) * _WARPGROUP_THREADS

    @cached_property
    def _stage_bytes(self) -> int:
        return (self.tile_m + self.tile_n) * STEP_BYTES

    @cached_property
    def _other_bytes(self) -> int:
        return self.strip_buffers * self.tile_m * STEP_BYTES + _BARRIER_BYTES + self.edge_bytes

    @cached_property
    def stages(self) -> int:
        return (MAX_SHARED_BYTES - self._other_bytes) // self._stage_bytes

    @cached_property
    def shared_bytes(self) -> int:
        return self.stages * self._stage_bytes + self._other_bytes

    @cached_property
    def defines(self) -> dict[str, int]:
        return {
            "CONSUMERS": self.tile_m // _WGMMA_M,
            "BAND_ROWS": self.band_rows,
            "EXACT_EDGES": self.exact_edges,
            "TILE_N": self.tile_n,
            "STAGES": self.stages,
            "CLUSTER_SIZE": self.cluster_size,
            "STRIP_BUFFERS": self.strip_buffers,
            "SHARED_BYTES": self.shared_bytes,
        }

    def tiles(self, m: int, n: int) -> int:
        """Tiles in all, counting the empty ones that fill up a cluster."""
        clusters_down = ceil_div(m, self.tile_m * self.cluster_size)
        return clusters_down * self.cluster_size * ceil_div(n, self.tile_n)

    def operand_maps(self, rows: AlignedRows, m: int, n: int) -> dict[str, TensorMap]:
        """The first two fields of a kernel's arguments. A cluster's blocks share the loads of B."""
        return {
            "a_map": TensorMap(rows.a, m, rows.row_bytes, 1, self.tile_m),
            "b_map": TensorMap(rows.b, n, rows.row_bytes, 1, self.tile_n // self.cluster_size),
        }

    def edge_maps(self, rows: AlignedRows, m: int, n: int) -> dict[str, TensorMap]:
        """The maps of the last tiles, where those are cut short: see `produce` in pipeline.cuh."""

        def edge(start: Address, height: int, tile: int) -> TensorMap:
            if not self.exact_edges or height % tile == 0:
                return TensorMap()
            return TensorMap(start, height, rows.row_bytes, 1, height % tile)

        return {
            "a_edge_map": edge(rows.a, m, self.tile_m),
            "b_edge_map": edge(rows.b, n, self.tile_n),
        }

    def launch(
        self, record: KernelRecord, defines: Defines, arguments: Struct, m: int, n: int, gpu: Gpu
    ) -> Launch:
        """One block for each multiprocessor, in whole clusters, unless there are fewer tiles."""
        cluster = self.cluster_size
        blocks = min(max(gpu.multiprocessors // cluster, 1) * cluster, self.tiles(m, n))
        if self.splits > 1:
            blocks = self.tiles(m, n) * self.splits
        kernel = record.kernel(**defines, **self.defines)
        return Launch(kernel, blocks, self.threads, (arguments,), self.shared_bytes, cluster)


PLAIN_PIPELINE = Pipeline()

# What the records of all rungs on that pipeline have in common.
ON_HOPPER: dict[str, Any] = {"threads": 384, "tile": (128, 256), "min_sm": 90, "max_sm": 90}


def pipeline_launch(
    record: KernelRecord,
    pipeline: Pipeline,
    problem: Problem,
    rows: AlignedRows,
    gpu: Gpu,
    defines: Defines,
    result_bytes: int | None,
    **fields: Any,
) -> Launch:
    """A GEMM on the pipeline. `fields` are the family's part of its `Arguments`.

    `result_bytes` is the size of one result, or None where they leave as packed bits.
    """
    m, n, k = problem.sizes
    c_map = TensorMap()
    if pipeline.strip_buffers:
        if result_bytes and problem.result_is_aligned and n * result_bytes % CHUNK_BYTES == 0:
            c_map = TensorMap(RESULT, m, n, result_bytes, _STRIP_ROWS)
        defines = {**defines, "STORE_BY_TMA": c_map.start is not None}
    arguments = Struct(
        **pipeline.operand_maps(rows, m, n),
        c_map=c_map,
        c=RESULT,
        m=np.int32(m),
        n=np.int32(n),
        k=np.int32(k),
        **fields,
    )
    return pipeline.launch(record, defines, arguments, m, n, gpu)
