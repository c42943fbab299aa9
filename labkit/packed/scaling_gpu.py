"""The passes of quantising on the GPU, on the current stream. None of them waits for it."""

from typing import Any

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.cuda import Kernel, KernelRecord, cupy, gpu_empty
from labkit.formats import Conversion, FloatType, bytes_needed
from labkit.formats.scales import ScaleBlocks
from labkit.packed.gpu import contiguous
from labkit.packed.gpu_floats import BLOCK_ELEMENTS, PACK_FLOATS, format_defines
from labkit.packed.gpu_integers import cuda_type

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


def block_maxima(values: Any, kind: FloatType, blocks: ScaleBlocks) -> Any:
    """Each block's largest finite magnitude; NaN if it has a value with no code in `kind`."""
    maxima = cupy().zeros(blocks.grid, np.float32)
    kernel = BLOCK_MAXIMA.kernel(**_defines(blocks), **_input_defines(values, kind))
    _launch(kernel, values, blocks, maxima)
    return maxima


def pack_scaled(
    values: Any, kind: FloatType, blocks: ScaleBlocks, scales: Any, conversion: Conversion
) -> Any:
    """The dense bytes of the values, each divided by its block's scale."""
    storage = gpu_empty((bytes_needed(values.size, kind.bits),), np.uint8)
    defines = {**_defines(blocks), **_input_defines(values, kind), "ROUNDING": conversion.rounding}
    _launch(QUANTIZE.kernel(**defines), values, blocks, scales, np.uint64(conversion.seed), storage)
    return storage


def apply_scales(values: Any, blocks: ScaleBlocks, scales: Any) -> None:
    """Multiply a new float32 array by its blocks' scales, in place."""
    _launch(APPLY_SCALES.kernel(**_defines(blocks)), values, blocks, contiguous(scales))


def _defines(blocks: ScaleBlocks) -> dict[str, Any]:
    are_whole = blocks.height == 0 or (blocks.columns % 4 == 0 and blocks.width % 4 == 0)
    return {
        "BLOCK_ROWS": blocks.height,
        "BLOCK_COLUMNS": blocks.width,
        "QUADS_ARE_WHOLE": int(are_whole),
    }


def _input_defines(values: Any, kind: FloatType) -> dict[str, Any]:
    return {**format_defines(kind, kind.bits), "VALUE": cuda_type(values.dtype)}


def _launch(kernel: Kernel, values: Any, blocks: ScaleBlocks, *others: Any) -> None:
    if values.size:
        arguments = (contiguous(values), values.size, blocks.columns, *others)
        kernel.launch(ceil_div(values.size, BLOCK_ELEMENTS), QUANTIZE.threads, arguments)
