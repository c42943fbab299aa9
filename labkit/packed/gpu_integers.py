"""The launches of the integer kernels of kernels/packing/."""

from functools import cache
from typing import Any

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.cuda import Kernel, KernelCall, KernelRecord
from labkit.formats import IntegerType, Overflow
from labkit.formats.integers import SIGN_BIT

PACK = KernelRecord(
    name="pack",
    file="packing/01_pack.cu",
    entry="pack_values",
    idea="128-bit loads, with the range check on four bytes at once",
    instructions=("LDG.E.128",),
    defines={"BITS": 1, "IS_SIGNED": 0, "VALUE": "uint8_t", "RULE": "raise"},
)
UNPACK = KernelRecord(
    name="unpack",
    file="packing/02_unpack.cu",
    entry="unpack_values",
    idea="128-bit stores, with sign extension on four bytes at once",
    instructions=("STG.E.128",),
    defines={"BITS": 4, "IS_SIGNED": 1},
)
KERNELS = (PACK, UNPACK)

_BLOCK_ELEMENTS = 16 * PACK.threads  # as in group.cuh
_FLOAT_NAMES = {"float16": "float16", "float32": "float", "float64": "double"}


def pack_call(
    values: Any, dtype: IntegerType, overflow: Overflow, storage: Any, flag_address: int
) -> KernelCall:
    """Packs a contiguous array. A misfit sets the uint32 at `flag_address`."""
    kernel = pack_kernel(values.dtype, dtype, overflow)
    arguments = (values, values.size, storage, flag_address)
    return KernelCall(kernel, ceil_div(values.size, _BLOCK_ELEMENTS), PACK.threads, arguments)


def unpack_call(storage: Any, first_bit: int, dtype: IntegerType, values: Any) -> KernelCall:
    """Unpacks a run that starts at `first_bit` into a contiguous array of bytes."""
    arguments = (storage, storage.size, first_bit, values.size, values)
    blocks = ceil_div(values.size, _BLOCK_ELEMENTS)
    return KernelCall(_unpack_kernel(dtype), blocks, UNPACK.threads, arguments)


@cache
def pack_kernel(source: np.dtype, dtype: IntegerType, overflow: Overflow) -> Kernel:
    """The kernel that packs `source` values as `dtype`."""
    rule = "sign" if dtype is SIGN_BIT else overflow
    return PACK.kernel(BITS=dtype.bits, IS_SIGNED=dtype.signed, VALUE=cuda_type(source), RULE=rule)


@cache
def _unpack_kernel(dtype: IntegerType) -> Kernel:
    return UNPACK.kernel(BITS=dtype.bits, IS_SIGNED=dtype.signed)


def cuda_type(source: np.dtype) -> str:
    """What the packing kernels call an input type."""
    return "uint8_t" if source.kind == "b" else _FLOAT_NAMES.get(source.name, f"{source.name}_t")
