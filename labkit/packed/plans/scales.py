"""The passes of quantising and dequantising."""

from functools import lru_cache
from typing import Any

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.cuda import Address, KernelRecord, Launch, Plan
from labkit.formats import FloatType, Rounding
from labkit.formats.scales import ScaleBlocks
from labkit.packed.plans.floats import BLOCK_ELEMENTS, PACK_FLOATS, SEED, format_defines
from labkit.packed.plans.integers import cuda_type

_DEFAULTS = {**PACK_FLOATS.defines, "BLOCK_ROWS": 1, "BLOCK_COLUMNS": 128, "QUADS_ARE_WHOLE": 1}

BLOCK_MAXIMA = KernelRecord(
    name="block maxima",
    file="packing/07_block_maxima.cu",
    entry="block_maxima",
    idea="lanes of one block pool their maxima before one atomic",
    instructions=("LDG.E.128", "SHFL.DOWN"),
    defines=_DEFAULTS,
)
QUANTIZE = KernelRecord(
    name="quantize",
    file="packing/08_quantize.cu",
    entry="quantize",
    idea="divides, rounds and packs in one pass",
    instructions=("LDG.E.128",),
    defines=_DEFAULTS,
)
APPLY_SCALES = KernelRecord(
    name="apply scales",
    file="packing/09_apply_scales.cu",
    entry="apply_scales",
    idea="multiplies by scales for blocks of any shape",
    instructions=("STG.E.128",),
    defines=_DEFAULTS,
)
KERNELS = (BLOCK_MAXIMA, QUANTIZE, APPLY_SCALES)


@lru_cache(maxsize=256)
def block_maxima_plan(blocks: ScaleBlocks, source: np.dtype, kind: FloatType) -> Plan:
    """From contiguous `values` to `maxima`, which must start as zeros."""
    return _pass(BLOCK_MAXIMA, _input_defines(source, kind), blocks, Address("maxima"))


@lru_cache(maxsize=256)
def quantize_plan(
    blocks: ScaleBlocks, source: np.dtype, kind: FloatType, rounding: Rounding
) -> Plan:
    """From contiguous `values` and their `scales` to `storage`."""
    defines = {**_input_defines(source, kind), "ROUNDING": rounding}
    return _pass(QUANTIZE, defines, blocks, Address("scales"), SEED, Address("storage"))


@lru_cache(maxsize=256)
def apply_scales_plan(blocks: ScaleBlocks) -> Plan:
    """Multiplies contiguous float32 `values` by their `scales`, in place."""
    return _pass(APPLY_SCALES, {}, blocks, Address("scales"))


def _input_defines(source: np.dtype, kind: FloatType) -> dict[str, Any]:
    return {**format_defines(kind, kind.bits), "VALUE": cuda_type(source)}


def _pass(record: KernelRecord, defines: dict[str, Any], blocks: ScaleBlocks, *others: Any) -> Plan:
    are_whole = blocks.height == 0 or (blocks.columns % 4 == 0 and blocks.width % 4 == 0)
    kernel = record.kernel(
        BLOCK_ROWS=blocks.height,
        BLOCK_COLUMNS=blocks.width,
        QUADS_ARE_WHOLE=int(are_whole),
        **defines,
    )
    count = blocks.rows * blocks.columns
    args = (Address("values"), count, blocks.columns, *others)
    return Plan.of(Launch(kernel, ceil_div(count, BLOCK_ELEMENTS), record.threads, args))
