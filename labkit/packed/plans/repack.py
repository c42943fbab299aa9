"""Moving packed bits from any layout to a dense one."""

from functools import lru_cache

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.cuda import Address, KernelRecord, Launch, Plan
from labkit.packed.placement import Leaf, Placement, merged_axis

REPACK = KernelRecord(
    name="repack",
    file="packing/03_repack.cu",
    entry="repack_runs",
    idea="any layout to dense bits, by funnel shifts",
    instructions=("SHF.R.W",),
)
TRANSPOSE = KernelRecord(
    name="packed transpose",
    file="packing/04_transpose.cu",
    entry="transpose_packed",
    idea="a warp transposes 32 x 32 bits in five shuffles",
    instructions=("SHFL.BFLY",),
    threads=512,
    tile=(512, 512),  # in bits; the threads and the tile's side shrink with the element's width
    defines={"BITS": 1},
)
KERNELS = (REPACK, TRANSPOSE)

_MAX_LEAVES = 64  # as in 03_repack.cu


@lru_cache(maxsize=256)
def repack_plan(storage_bytes: int, placement: Placement) -> Plan:
    """From a placement's elements in `storage` to `dense` bytes, by the kernel that suits it."""
    launch = _transpose if _is_transposed_matrix(placement) else _copy_runs
    return Plan.of(launch((Address("storage"), storage_bytes, placement.bit_offset), placement))


def _is_transposed_matrix(placement: Placement) -> bool:
    """Whether memory runs along the slower of two axes, and each axis fills a word."""
    leaves, bits = placement.leaves, placement.element_bits
    if len(leaves) != 2 or leaves[1].stride != 1 or 8 % bits:
        return False
    return min(leaves[0].size, leaves[1].size) * bits >= 32


def _transpose(source: tuple[Address, int, int], placement: Placement) -> Launch:
    (rows, row_stride), (columns, _) = placement.leaves
    bits = placement.element_bits
    tile_side = TRANSPOSE.tile[0] // bits
    tiles = ceil_div(rows, tile_side) * ceil_div(columns, tile_side)
    args = (*source, rows, columns, row_stride * bits, Address("dense"))
    return Launch(TRANSPOSE.kernel(BITS=bits), tiles, TRANSPOSE.threads // bits, args)


def _copy_runs(source: tuple[Address, int, int], placement: Placement) -> Launch:
    bits = placement.element_bits
    leaves = placement.leaves
    run_elements = 1
    if leaves[0].stride == 1:
        run_elements, leaves = leaves[0].size, merged_axis(leaves[1:])
    run_layout = np.zeros((_MAX_LEAVES, 2), np.int64)
    run_layout[: len(leaves)] = [Leaf(leaf.size, leaf.stride * bits) for leaf in leaves]
    total_bits = placement.size * bits
    args = (*source, run_elements * bits, run_layout, len(leaves), Address("dense"), total_bits)
    return Launch(REPACK.kernel(), ceil_div(total_bits, 32 * REPACK.threads), REPACK.threads, args)
