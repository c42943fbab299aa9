"""Quantising and dequantising with blocks of any shape. quantize.py has the quicker plans."""

from functools import lru_cache
from typing import Any

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.cuda import Address, KernelRecord, Launch, Plan
from labkit.cuda.reals import cuda_type
from labkit.formats import ElementType, FloatType, IntegerType, Rounding
from labkit.formats.minifloats import E4M3
from labkit.formats.scales import ScaleBlocks
from labkit.formats.schemes import Scheme
from labkit.packed.plans.floats import BLOCK_ELEMENTS, SEED, format_defines


def _code_defines(kind: ElementType) -> dict[str, Any]:
    if isinstance(kind, FloatType):
        return {**format_defines(kind, kind.bits), "IS_INTEGER": 0}
    assert isinstance(kind, IntegerType)
    return {"BITS": kind.bits, "IS_SIGNED": int(kind.signed), "IS_INTEGER": 1}


def scheme_defines(scheme: Scheme, source: np.dtype, rounding: Rounding) -> dict[str, Any]:
    """A scheme as kernels/packing/scheme.cuh takes it."""
    return {
        **_code_defines(scheme.kind),
        "SCALE_RULE": scheme.rule,
        "VALUE": cuda_type(source),
        "ROUNDING": rounding,
        "SATURATE": 1,
    }


FP8 = Scheme.checked("e4m3", "tensor")
FP8_DEFINES = scheme_defines(FP8, np.dtype(np.float32), "nearest_even")
TERNARY_DEFINES = scheme_defines(
    Scheme.checked("ternary", "tensor"), np.dtype(np.float32), "nearest_even"
)
_BLOCKS = {"BLOCK_ROWS": 1, "BLOCK_COLUMNS": 128, "QUADS_ARE_WHOLE": 1}

CLEAR_TOTALS = KernelRecord(
    name="clear totals",
    file="packing/clear_totals.cu",
    entry="clear_totals",
    idea="zeros for the atomics to start from",
    instructions=("STG.E",),
)
BLOCK_MAXIMA = KernelRecord(
    name="block maxima",
    file="packing/07_block_maxima.cu",
    entry="block_maxima",
    idea="lanes of one block pool their maxima before one atomic",
    instructions=("LDG.E.128", "SHFL.DOWN"),
    defines={**FP8_DEFINES, **_BLOCKS},
)
BLOCK_SUMS = KernelRecord(
    name="block sums",
    file="packing/block_sums.cu",
    entry="block_sums",
    idea="a sum of integers is the same in any order",
    instructions=("LDG.E.128", "SHFL.DOWN"),
    defines={**TERNARY_DEFINES, **_BLOCKS},
)
CHOOSE_SCALES = KernelRecord(
    name="choose scales",
    file="packing/choose_scales.cu",
    entry="choose_scales",
    idea="turns each block's summary into its scale",
    instructions=("STG.E",),
    defines={**FP8_DEFINES, **_BLOCKS},
)
QUANTIZE = KernelRecord(
    name="quantize",
    file="packing/08_quantize.cu",
    entry="quantize",
    idea="divides, rounds and packs in one pass",
    instructions=("LDG.E.128",),
    defines={**FP8_DEFINES, **_BLOCKS},
)
DEQUANTIZE = KernelRecord(
    name="dequantize",
    file="packing/09_dequantize.cu",
    entry="dequantize",
    idea="unpacks and scales in one pass, for blocks of any shape",
    instructions=("STG.E.128",),
    defines={**_code_defines(E4M3), **_BLOCKS, "SCALE": "float", "ZERO_POINT": "uint8_t"},
)
KERNELS = (CLEAR_TOTALS, BLOCK_MAXIMA, BLOCK_SUMS, CHOOSE_SCALES, QUANTIZE, DEQUANTIZE)

VALUES, STORAGE = Address("values"), Address("storage")
MAXIMA, SUMS = Address("maxima"), Address("sums")


def scale_addresses(scheme: Scheme) -> tuple[Address | None, ...]:
    """Where the scales, the zero points and the tensor's scale are, if the scheme has them."""
    return (
        Address("scales"),
        Address("zero_points") if scheme.rule == "range" else None,
        Address("tensor_scale") if scheme.rule == "nvfp4" else None,
    )


def summary_workspace(scheme: Scheme, count: int) -> dict[str, int]:
    """The bytes of `count` summaries. A range has a maximum on each side, and a mean a sum."""
    maxima = {"maxima": (8 if scheme.rule == "range" else 4) * count}
    return {**maxima, "sums": 8 * count} if scheme.rule == "mean" else maxima


def general_maxima(
    blocks: ScaleBlocks, defines: dict[str, Any], maxima: Address, nbytes: int
) -> list[Launch]:
    return [_clear(maxima, nbytes), _pass(BLOCK_MAXIMA, defines, blocks, maxima)]


def general_plan(blocks: ScaleBlocks, scheme: Scheme, defines: dict[str, Any]) -> Plan:
    """From contiguous `values` of any type and alignment to `storage` and the scales."""
    workspace = summary_workspace(scheme, blocks.count)
    launches = general_maxima(blocks, defines, MAXIMA, workspace["maxima"])
    sums = SUMS if scheme.rule == "mean" else None
    if sums:
        launches.append(_clear(sums, workspace["sums"]))
        launches.append(_pass(BLOCK_SUMS, defines, blocks, MAXIMA, sums))
    stored = scale_addresses(scheme)
    args = (MAXIMA, sums, blocks.count, blocks.rows, blocks.columns, *stored)
    return Plan.of(
        *launches,
        CHOOSE_SCALES.launch(blocks.count, args, **defines, **_block_defines(blocks)),
        _pass(QUANTIZE, defines, blocks, *stored, SEED, STORAGE),
        **workspace,
    )


@lru_cache(maxsize=256)
def dequantize_plan(
    storage_bytes: int,
    first_bit: int,
    kind: ElementType,
    blocks: ScaleBlocks,
    scale_type: np.dtype,
    zero_point_type: np.dtype | None,
    has_tensor_scale: bool,
) -> Plan:
    """From a run in `storage`, and its unpacked scales, to contiguous float32 `values`."""
    defines = {
        **_code_defines(kind),
        "SCALE": cuda_type(scale_type),
        "ZERO_POINT": "uint8_t" if zero_point_type is None else cuda_type(zero_point_type),
    }
    zero_points = None if zero_point_type is None else Address("zero_points")
    tensor_scale = Address("tensor_scale") if has_tensor_scale else None
    others = (STORAGE, storage_bytes, first_bit, Address("scales"), zero_points, tensor_scale)
    return Plan.of(_pass(DEQUANTIZE, defines, blocks, *others))


def _clear(totals: Address, nbytes: int) -> Launch:
    return CLEAR_TOTALS.launch(nbytes // 4, (totals, nbytes // 4))


def _block_defines(blocks: ScaleBlocks) -> dict[str, Any]:
    are_whole = blocks.height == 0 or (blocks.columns % 4 == 0 and blocks.width % 4 == 0)
    return {
        "BLOCK_ROWS": blocks.height,
        "BLOCK_COLUMNS": blocks.width,
        "QUADS_ARE_WHOLE": int(are_whole),
    }


def _pass(
    record: KernelRecord, defines: dict[str, Any], blocks: ScaleBlocks, *others: Any
) -> Launch:
    kernel = record.kernel(**_block_defines(blocks), **defines)
    count = blocks.rows * blocks.columns
    args = (VALUES, count, blocks.columns, *others)
    return Launch(kernel, ceil_div(count, BLOCK_ELEMENTS), record.threads, args)
