"""Launching the minifloat kernels of kernels/packing/, on the current stream."""

from functools import cache
from typing import Any

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.cuda import Kernel, KernelRecord
from labkit.formats import Conversion, FloatType, Rounding
from labkit.formats.minifloats import E4M3
from labkit.packed.gpu_integers import cuda_type


def format_defines(kind: FloatType, element_bits: int) -> dict[str, Any]:
    """The format as kernels/packing/float_format.cuh takes it, stored `element_bits` apart."""
    return {
        "BITS": element_bits,
        "EXPONENT_BITS": kind.exponent_bits,
        "MANTISSA_BITS": kind.mantissa_bits,
        "IS_SIGNED": int(kind.signed),
        "MAX_CODE": kind.max_code,
        "NAN_CODE": kind.nan_code or 0,
        "INFINITY_CODE": kind.infinity_code or 0,
    }


PACK_FLOATS = KernelRecord(
    name="pack floats",
    file="packing/05_pack_floats.cu",
    entry="pack_floats",
    idea="one rounding routine for every minifloat format and mode",
    instructions=("LDG.E.128",),
    defines={
        **format_defines(E4M3, 8),
        "VALUE": "float",
        "ROUNDING": "nearest_even",
        "SATURATE": 1,
    },
)
UNPACK_FLOATS = KernelRecord(
    name="unpack floats",
    file="packing/06_unpack_floats.cu",
    entry="unpack_floats",
    idea="a shift and one multiplication decode normals and subnormals alike",
    instructions=("STG.E.128",),
    defines=format_defines(E4M3, 8),
)
KERNELS = (PACK_FLOATS, UNPACK_FLOATS)

BLOCK_ELEMENTS = 16 * PACK_FLOATS.threads  # as in quad.cuh


def launch_pack_floats(
    values: Any,
    kind: FloatType,
    conversion: Conversion,
    element_bits: int,
    storage: Any,
    flag_address: int,
) -> None:
    """Queue the packing of a contiguous array. NaN with no code sets the uint32 at the address."""
    if values.size:
        kernel = _pack_kernel(
            values.dtype, kind, element_bits, conversion.rounding, conversion.saturate
        )
        arguments = (values, values.size, np.uint64(conversion.seed), storage, flag_address)
        kernel.launch(ceil_div(values.size, BLOCK_ELEMENTS), PACK_FLOATS.threads, arguments)


@cache
def _pack_kernel(
    source: np.dtype, kind: FloatType, element_bits: int, rounding: Rounding, saturate: bool
) -> Kernel:
    defines = format_defines(kind, element_bits)
    return PACK_FLOATS.kernel(
        **defines, VALUE=cuda_type(source), ROUNDING=rounding, SATURATE=int(saturate)
    )


def launch_unpack_floats(
    storage: Any, first_bit: int, kind: FloatType, element_bits: int, values: Any
) -> None:
    """Queue the unpacking of a run that starts at `first_bit` into a new float32 array."""
    if values.size:
        kernel = UNPACK_FLOATS.kernel(**format_defines(kind, element_bits))
        arguments = (storage, storage.size, first_bit, values.size, values)
        kernel.launch(ceil_div(values.size, BLOCK_ELEMENTS), UNPACK_FLOATS.threads, arguments)
