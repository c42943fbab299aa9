"""Quantising and dequantising with blocks of any shape. quantize.py has the quicker plans."""

from functools import lru_cache
from typing import Any

from labkit.arithmetic import ceil_div
from labkit.cuda import Address, KernelRecord, Launch, Plan
from labkit.formats.scales import ScaleBlocks
from labkit.packed.plans.floats import BLOCK_ELEMENTS, PACK_FLOATS, SEED

_DEFAULTS = {
    **PACK_FLOATS.defines,
    "BLOCK_ROWS": 1,
    "BLOCK_COLUMNS": 128,
    "QUADS_ARE_WHOLE": 1,
    "IS_MX": 0,
}

CLEAR_MAXIMA = KernelRecord(
    name="clear maxima",
    file="packing/clear_maxima.cu",
    entry="clear_maxima",
    idea="zeros for the atomics to start from",
    instructions=("STG.E",),
)
BLOCK_MAXIMA = KernelRecord(
    name="block maxima",
    file="packing/07_block_maxima.cu",
    entry="block_maxima",
    idea="lanes of one block pool their maxima before one atomic",
    instructions=("LDG.E.128", "SHFL.DOWN"),
    defines=_DEFAULTS,
)
CHOOSE_SCALES = KernelRecord(
    name="choose scales",
    file="packing/choose_scales.cu",
    entry="choose_scales",
    idea="turns each block's maximum into its scale",
    instructions=("STG.E",),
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
KERNELS = (CLEAR_MAXIMA, BLOCK_MAXIMA, CHOOSE_SCALES, QUANTIZE, APPLY_SCALES)


def general_plan(blocks: ScaleBlocks, defines: dict[str, Any]) -> Plan:
    """From contiguous `values` of any type and alignment to `storage` and `scales`."""
    maxima, count = Address("maxima"), blocks.count
    return Plan.of(
        CLEAR_MAXIMA.launch(count, (maxima, count)),
        _pass(BLOCK_MAXIMA, defines, blocks, maxima),
        CHOOSE_SCALES.launch(count, (maxima, count, Address("scales")), **defines),
        _pass(QUANTIZE, defines, blocks, maxima, SEED, Address("storage")),
        maxima=4 * count,
    )


@lru_cache(maxsize=256)
def apply_scales_plan(blocks: ScaleBlocks) -> Plan:
    """Multiplies contiguous float32 `values` by their `scales`, in place."""
    return Plan.of(_pass(APPLY_SCALES, {}, blocks, Address("scales")))


def _pass(
    record: KernelRecord, defines: dict[str, Any], blocks: ScaleBlocks, *others: Any
) -> Launch:
    are_whole = blocks.height == 0 or (blocks.columns % 4 == 0 and blocks.width % 4 == 0)
    kernel = record.kernel(
        BLOCK_ROWS=blocks.height,
        BLOCK_COLUMNS=blocks.width,
        QUADS_ARE_WHOLE=int(are_whole),
        **defines,
    )
    count = blocks.rows * blocks.columns
    args = (Address("values"), count, blocks.columns, *others)
    return Launch(kernel, ceil_div(count, BLOCK_ELEMENTS), record.threads, args)
