"""Quantising: the one plan of a call, with as few passes over the values as their shape allows."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from labkit.arithmetic import ceil_div, power_of_two_from, round_up
from labkit.cuda import Address, KernelRecord, Launch, Plan
from labkit.formats import Rounding
from labkit.formats.scales import ScaleBlocks
from labkit.formats.schemes import Scheme
from labkit.packed.plans.floats import SEED
from labkit.packed.plans.scales import (
    FP8,
    FP8_DEFINES,
    MAXIMA,
    STORAGE,
    SUMS,
    TERNARY_DEFINES,
    VALUES,
    general_maxima,
    general_plan,
    scale_addresses,
    scheme_defines,
    summary_workspace,
)

_DEFAULTS = {**FP8_DEFINES, "VALUE": "bfloat16"}

QUANTIZE_BLOCKS = KernelRecord(
    name="quantize blocks",
    file="packing/10_quantize_blocks.cu",
    entry="quantize_blocks",
    idea="a block stays in registers between its maximum and its rounding",
    instructions=("LDG.E.128", "SHFL.BFLY", "STG.E.128"),
    defines={
        **_DEFAULTS,
        "BLOCK_ROWS": 128,
        "BLOCK_GROUPS": 8,
        "TEAM_THREADS": 256,
        "ONE_ACROSS": 0,
    },
)
TENSOR_MAXIMA = KernelRecord(
    name="tensor maxima",
    file="packing/11_tensor_maxima.cu",
    entry="tensor_maxima",
    idea="one maximum for each thread block, with no atomics",
    instructions=("LDG.E.128", "SHFL.BFLY"),
    defines={**_DEFAULTS, "TURNS": 4},
)
QUANTIZE_TENSOR = KernelRecord(
    name="quantize tensor",
    file="packing/12_quantize_tensor.cu",
    entry="quantize_tensor",
    idea="each thread block finishes the maximum while its values load",
    instructions=("LDG.E.128", "STG.E.128"),
    defines={**_DEFAULTS, "TURNS": 4},
)
TENSOR_SUMS = KernelRecord(
    name="tensor sums",
    file="packing/tensor_sums.cu",
    entry="tensor_sums",
    idea="one sum of integers for each thread block, with no atomics",
    instructions=("LDG.E.128", "SHFL.BFLY"),
    defines={**TERNARY_DEFINES, "VALUE": "bfloat16", "TURNS": 4},
)
CHOOSE_TENSOR_SCALE = KernelRecord(
    name="choose tensor scale",
    file="packing/choose_tensor_scale.cu",
    entry="choose_tensor_scale",
    idea="NVFP4's scale for the tensor, before any block's",
    instructions=("SHFL.BFLY",),
    defines=FP8_DEFINES,
)
KERNELS = (QUANTIZE_BLOCKS, TENSOR_MAXIMA, QUANTIZE_TENSOR, TENSOR_SUMS, CHOOSE_TENSOR_SCALE)

_GROUP_ELEMENTS = 16  # as in group.cuh
_MAX_GROUPS = 2**31  # the kernels count groups in 32 bits
_GROUP_SOURCES = ("bfloat16", "float16", "float32")
_THREADS = QUANTIZE_BLOCKS.threads
_MAX_TEAM_THREADS = 1024

# The input that one thread holds. Enough loads must be in flight to keep the memory busy, but the
# more registers a thread takes, the fewer threads there are.
_USUAL_THREAD_BYTES = 64
_MAX_THREAD_BYTES = 128
_WALKERS_PER_MULTIPROCESSOR = 4  # thread blocks of a tensor's first pass, which all run at once


@lru_cache(maxsize=256)
def quantize_plan(
    blocks: ScaleBlocks,
    source: np.dtype,
    scheme: Scheme,
    rounding: Rounding,
    is_aligned: bool,
    multiprocessors: int,
) -> Plan:
    """From contiguous `values` to `storage` and the arrays of a `ChosenScales`.

    `is_aligned` says that the values start on a 16-byte boundary.
    """
    defines = scheme_defines(scheme, source, rounding)
    if not _is_in_groups(blocks, source, is_aligned):
        plan = general_plan(blocks, scheme, defines)
    elif blocks.height == 0:
        plan = _tensor_plan(_Walk.over(blocks, source, multiprocessors), scheme, defines)
    else:
        plan = _blocks_plan(_trimmed(blocks), source, scheme, defines)
    if scheme.rule != "nvfp4":
        return plan

    # The tensor's scale comes from its largest finite magnitude, which FP8's first pass finds.
    whole, maxima = ScaleBlocks(blocks.shape, 0, 0), Address("tensor_maxima")
    defines = scheme_defines(FP8, source, "nearest_even")
    if _is_in_groups(whole, source, is_aligned):
        walk = _Walk.over(whole, source, multiprocessors)
        count, first = walk.walkers, [walk.launch(TENSOR_MAXIMA, defines, maxima)]
    else:
        count, first = 1, general_maxima(whole, defines, maxima, nbytes=4)
    args = (maxima, count, Address("tensor_scale"))
    second = Launch(CHOOSE_TENSOR_SCALE.kernel(), 1, _THREADS, args)
    return Plan.of(*first, second, *plan.launches, tensor_maxima=4 * count, **plan.workspace)


def _blocks_plan(
    blocks: ScaleBlocks, source: np.dtype, scheme: Scheme, defines: dict[str, Any]
) -> Plan:
    """One pass, if a team's registers can hold a block."""
    group_bytes = _GROUP_ELEMENTS * source.itemsize
    block_groups = blocks.height * (blocks.width or blocks.columns) // _GROUP_ELEMENTS
    if block_groups * group_bytes > _MAX_TEAM_THREADS * _MAX_THREAD_BYTES:
        return general_plan(blocks, scheme, defines)
    return _one_pass_plan(blocks, scheme, team_threads(block_groups, group_bytes), defines)


def team_threads(block_groups: int, group_bytes: int) -> int:
    """How many threads share a block: a power of two.

    >>> [team_threads(values // 16, group_bytes=32) for values in (32, 128, 128 * 128, 65536)]
    [2, 4, 256, 1024]
    """

    def enough_for(thread_bytes: int) -> int:
        return power_of_two_from(ceil_div(block_groups, thread_bytes // group_bytes))

    # A lone thread would fill each 32-byte sector of the output in two stores.
    usual = max(enough_for(_USUAL_THREAD_BYTES), min(block_groups, 2))
    # A team larger than the usual thread block is kept as small as the registers allow.
    return usual if usual <= _THREADS else enough_for(_MAX_THREAD_BYTES)


def _trimmed(blocks: ScaleBlocks) -> ScaleBlocks:
    """The same cuts, with no block far larger than the matrix: most of its team would be idle."""
    height = min(blocks.height, power_of_two_from(blocks.rows))
    return ScaleBlocks(blocks.shape, height, min(blocks.width, power_of_two_from(blocks.columns)))


def _is_in_groups(blocks: ScaleBlocks, source: np.dtype, is_aligned: bool) -> bool:
    """Whether the values can be loaded 16 at a time, each time from one block."""
    if not is_aligned or source.name not in _GROUP_SOURCES:
        return False
    count = blocks.rows * blocks.columns
    lengths = (blocks.columns, blocks.width) if blocks.height else (count,)
    is_whole = all(length % _GROUP_ELEMENTS == 0 for length in lengths)
    return is_whole and 0 < count <= _MAX_GROUPS * _GROUP_ELEMENTS


def _one_pass_plan(blocks: ScaleBlocks, scheme: Scheme, team: int, defines: dict[str, Any]) -> Plan:
    rows, row_groups = blocks.rows, blocks.columns // _GROUP_ELEMENTS
    width_groups = blocks.width // _GROUP_ELEMENTS
    if width_groups == 0:
        # A whole row is a short block of a round width, so rows of many lengths share a kernel.
        width_groups = round_up(row_groups, team)
    elif blocks.height == 1 and row_groups % width_groups == 0:
        rows, row_groups = blocks.count, width_groups  # the same bytes, with a row for each block
    kernel = QUANTIZE_BLOCKS.kernel(
        BLOCK_ROWS=blocks.height,
        BLOCK_GROUPS=width_groups,
        TEAM_THREADS=team,
        ONE_ACROSS=int(row_groups <= width_groups),
        **defines,
    )
    teams = ceil_div(_THREADS, team)
    args = (VALUES, rows, row_groups, SEED, STORAGE, *scale_addresses(scheme))
    return Plan.of(Launch(kernel, ceil_div(blocks.count, teams), teams * team, args))


@dataclass(frozen=True)
class _Walk:
    """A tensor in tiles, and the few thread blocks that walk through them to summarise it."""

    groups: int
    turns: int  # groups for each thread, in a tile
    tiles: int
    walkers: int

    @classmethod
    def over(cls, blocks: ScaleBlocks, source: np.dtype, multiprocessors: int) -> "_Walk":
        groups = blocks.rows * blocks.columns // _GROUP_ELEMENTS
        turns = _MAX_THREAD_BYTES // (_GROUP_ELEMENTS * source.itemsize)
        tiles = ceil_div(groups, turns * _THREADS)
        return cls(groups, turns, tiles, min(tiles, _WALKERS_PER_MULTIPROCESSOR * multiprocessors))

    def launch(self, record: KernelRecord, defines: dict[str, Any], *others: Any) -> Launch:
        kernel = record.kernel(TURNS=self.turns, **defines)
        return Launch(kernel, self.walkers, _THREADS, (VALUES, self.groups, *others))


def _tensor_plan(walk: _Walk, scheme: Scheme, defines: dict[str, Any]) -> Plan:
    launches = [walk.launch(TENSOR_MAXIMA, defines, MAXIMA)]
    sums = SUMS if scheme.rule == "mean" else None
    if sums:
        launches.append(walk.launch(TENSOR_SUMS, defines, MAXIMA, sums))
    scales, zero_points, _ = scale_addresses(scheme)
    args = (VALUES, walk.groups, MAXIMA, sums, walk.walkers, SEED, STORAGE, scales, zero_points)
    last = Launch(QUANTIZE_TENSOR.kernel(TURNS=walk.turns, **defines), walk.tiles, _THREADS, args)
    return Plan.of(*launches, last, **summary_workspace(scheme, walk.walkers))
