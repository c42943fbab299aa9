"""Launch a GEMM rung: its grid, its shared memory and, on Hopper, its tile and tensor maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from labkit.arithmetic import ceil_div
from labkit.cuda import KernelCall, KernelRecord, current_gpu
from labkit.cuda.tensor_map import encode_tensor_map
from labkit.ops.gemm.alignment import CHUNK_BYTES, AlignedRows

Defines = Mapping[str, int | str]

# These mirror kernels/common/: gemm_operand, swizzled_ring, hopper_pipeline and strip_writer.cuh.
STEP_BYTES = 128
SWIZZLED_RING_BYTES = 3 * 2 * 128 * STEP_BYTES
HOPPER_TILE_M = 128
_STRIP_ROWS = 16
_STRIP_BYTES_PER_BUFFER = 8 * _STRIP_ROWS * 128  # for eight consumer warps
_BARRIER_BYTES = 1024
_HOPPER_SHARED_BYTES = 227 * 1024

_NO_MAP = bytes(128)


@dataclass(frozen=True)
class Pipeline:
    """One shape of the Hopper pipeline. It takes as many stages as shared memory holds."""

    tile_n: int = 256
    cluster_size: int = 1
    strip_buffers: int = 0
    edge_bytes: int = 5 * 1024  # room for an EdgeRing

    @cached_property
    def _stage_bytes(self) -> int:
        return (HOPPER_TILE_M + self.tile_n) * STEP_BYTES

    @cached_property
    def _other_bytes(self) -> int:
        return self.strip_buffers * _STRIP_BYTES_PER_BUFFER + _BARRIER_BYTES + self.edge_bytes

    @cached_property
    def stages(self) -> int:
        return (_HOPPER_SHARED_BYTES - self._other_bytes) // self._stage_bytes

    @cached_property
    def shared_bytes(self) -> int:
        return self.stages * self._stage_bytes + self._other_bytes

    @cached_property
    def defines(self) -> dict[str, int]:
        return {
            "TILE_N": self.tile_n,
            "STAGES": self.stages,
            "CLUSTER_SIZE": self.cluster_size,
            "STRIP_BUFFERS": self.strip_buffers,
            "SHARED_BYTES": self.shared_bytes,
        }

    def tiles(self, m: int, n: int) -> int:
        """Tiles in all, counting the empty ones that fill up a cluster."""
        clusters_down = ceil_div(m, HOPPER_TILE_M * self.cluster_size)
        return clusters_down * self.cluster_size * ceil_div(n, self.tile_n)


PLAIN_PIPELINE = Pipeline()
TUNED_PIPELINE = Pipeline(cluster_size=2, strip_buffers=2, edge_bytes=2 * 1024)

# What the records of all rungs on that pipeline have in common.
ON_HOPPER: dict[str, Any] = {"threads": 384, "tile": (128, 256), "min_sm": 90, "max_sm": 90}


@lru_cache(maxsize=256)
def tuned_pipeline(m: int, n: int, multiprocessors: int, many_scales: bool = False) -> Pipeline:
    """Wide tiles move the fewest bytes; narrow ones keep more multiprocessors busy.

    A scale for each column at each step is `many_scales`. They take the room of a strip buffer.

    >>> tuned_pipeline(8192, 8192, 132).tile_n, tuned_pipeline(128, 8192, 132).tile_n
    (256, 64)
    """

    def cost(pipeline: Pipeline) -> int:
        waves = ceil_div(pipeline.tiles(m, n), multiprocessors)
        return waves * (pipeline.tile_n + 64)  # the tile of A costs the same at any width

    base = Pipeline(strip_buffers=1) if many_scales else TUNED_PIPELINE
    base = replace(base, cluster_size=2 if m > HOPPER_TILE_M else 1)
    return min((replace(base, tile_n=width) for width in (256, 128, 64)), key=cost)


def portable_call(
    rung: KernelRecord,
    defines: Defines,
    a: AlignedRows,
    b: AlignedRows,
    args: Sequence[Any],
    shared_bytes: int = 0,
) -> KernelCall:
    """One block for each tile of the result."""
    tile_m, tile_n = rung.tile
    blocks = ceil_div(a.rows, tile_m) * ceil_div(b.rows, tile_n)
    args = (a.array, b.array, *args)
    return KernelCall(rung.kernel(**defines), blocks, rung.threads, args, shared_bytes)


def launch_hopper(
    rung: KernelRecord,
    defines: Defines,
    a: AlignedRows,
    b: AlignedRows,
    args: Sequence[Any],
    out: Any,
    pipeline: Pipeline,
    early: bool = False,
) -> None:
    """One block for each multiprocessor. A pipeline with strip buffers also gets a map of `out`.

    `out` is None where the result is no (M, N) matrix of numbers.
    """
    m, n = a.rows, b.rows
    b_share = pipeline.tile_n // pipeline.cluster_size
    a_map = encode_tensor_map(a.address, m, a.row_bytes, 1, HOPPER_TILE_M)
    b_map = encode_tensor_map(b.address, n, b.row_bytes, 1, b_share)
    args, defines = (a_map, b_map, *args), {**defines, **pipeline.defines}

    if pipeline.strip_buffers:
        by_tma = out is not None and (out.data.ptr | n * out.itemsize) % CHUNK_BYTES == 0
        c_map = (
            encode_tensor_map(out.data.ptr, m, n, out.itemsize, _STRIP_ROWS) if by_tma else _NO_MAP
        )
        args, defines = (*args, c_map), {**defines, "STORE_BY_TMA": by_tma}

    resident = current_gpu().multiprocessors // pipeline.cluster_size * pipeline.cluster_size
    blocks = min(resident, pipeline.tiles(m, n))
    kernel = rung.kernel(**defines)
    kernel.launch(blocks, rung.threads, args, shared_bytes=pipeline.shared_bytes, early=early)
