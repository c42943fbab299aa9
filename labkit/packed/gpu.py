"""Packing, unpacking and repacking on the GPU, on the current stream. See kernels/packing/."""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any, cast

import numpy as np

from labkit.cuda import Kernel, KernelRecord, cupy, gpu_empty
from labkit.formats import (
    Conversion,
    ElementType,
    FloatType,
    IntegerType,
    Overflow,
    bytes_needed,
    element_type,
)
from labkit.formats.integers import SIGN_BIT
from labkit.packed.gpu_floats import cuda_type, launch_pack_floats, launch_unpack_floats
from labkit.packed.misfits import check_block
from labkit.packed.placement import Leaf, Placement, merge_leaves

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
KERNELS = (PACK, UNPACK, REPACK, TRANSPOSE)

# These repeat constants of the kernels.
_BLOCK_ELEMENTS = 16 * PACK.threads
_MAX_LEAVES = 64

_SEARCH_BLOCK_ELEMENTS = 1 << 22


def pack_values(values: Any, dtype: IntegerType, overflow: Overflow) -> Any:
    """The dense bytes of an array. It waits for the GPU if a value could be refused."""
    run = contiguous(values)
    storage = gpu_empty((bytes_needed(values.size, dtype.bits),), np.uint8)
    launch = partial(launch_pack, run, dtype, overflow, storage)
    if values.dtype.kind != "f" and (overflow != "raise" or dtype is SIGN_BIT):
        launch(0)
    elif _finds_misfit(launch):
        _refuse_misfits(run, dtype, overflow, values.shape)
    return storage


def pack_floats(values: Any, dtype: FloatType, conversion: Conversion, element_bits: int) -> Any:
    """The dense bytes of an array rounded to `dtype`. It waits for the GPU if NaN has no code."""
    run = contiguous(values)
    storage = gpu_empty((bytes_needed(values.size, element_bits),), np.uint8)
    launch = partial(launch_pack_floats, run, dtype, conversion, element_bits, storage)
    if dtype.nan_code is not None:
        launch(0)
    elif _finds_misfit(launch):
        _refuse_misfits(run, dtype, "raise", values.shape)
    return storage


def contiguous(values: Any) -> Any:
    """The array itself, or a copy with the last axis fastest."""
    return values if values.flags.c_contiguous else cupy().ascontiguousarray(values)


def _finds_misfit(launch: Callable[[int], None]) -> bool:
    """Run a kernel that takes the address of a flag, and say whether it set the flag."""
    flag, flag_address = _misfit_flag(threading.get_ident())
    flag[0] = 0
    launch(flag_address)
    cupy().cuda.get_current_stream().synchronize()
    return bool(flag[0])


@cache
def _misfit_flag(thread: int) -> tuple[np.ndarray, int]:
    """A word of pinned host memory, and its address. Kernels write to it, so nothing is copied."""
    pinned = cupy().cuda.alloc_pinned_memory(4)
    return np.frombuffer(pinned, np.uint32, count=1), pinned.ptr


def pack_codes(codes: Any, element_bits: int) -> Any:
    """The dense bytes of a 1-D array of codes."""
    return pack_values(codes, cast(IntegerType, element_type(f"uint{element_bits}")), "wrap")


def unpack_codes(storage: Any, placement: Placement) -> Any:
    """A new 1-D array of the placement's codes, last axis fastest."""
    return unpack_values(storage, placement, element_type(f"uint{placement.element_bits}"))


def unpack_values(storage: Any, placement: Placement, dtype: ElementType) -> Any:
    """A new 1-D array of the placement's values, last axis fastest."""
    values = gpu_empty((placement.size,), dtype.value_dtype)
    run, first_bit = (
        (storage, placement.bit_offset) if placement.is_run else (repack(storage, placement), 0)
    )
    if isinstance(dtype, FloatType):
        launch_unpack_floats(run, first_bit, dtype, placement.element_bits, values)
    else:
        launch_unpack(run, first_bit, cast(IntegerType, dtype), values)
    return values


def repack(storage: Any, placement: Placement) -> Any:
    """New dense bytes that hold the placement's elements. Nothing else is allocated."""
    dense = gpu_empty((bytes_needed(placement.size, placement.element_bits),), np.uint8)
    launch_repack(storage, placement, dense)
    return dense


def launch_pack(
    values: Any, dtype: IntegerType, overflow: Overflow, storage: Any, flag_address: int
) -> None:
    """Queue the packing of a contiguous array. A misfit sets the uint32 at `flag_address`."""
    if values.size:
        kernel = pack_kernel(values.dtype, dtype, overflow)
        arguments = (values, values.size, storage, flag_address)
        kernel.launch(-(-values.size // _BLOCK_ELEMENTS), PACK.threads, arguments)


@cache
def pack_kernel(source: np.dtype, dtype: IntegerType, overflow: Overflow) -> Kernel:
    """The kernel that packs `source` values as `dtype`."""
    rule = "sign" if dtype is SIGN_BIT else overflow
    return PACK.kernel(BITS=dtype.bits, IS_SIGNED=dtype.signed, VALUE=cuda_type(source), RULE=rule)


def launch_unpack(storage: Any, first_bit: int, dtype: IntegerType, values: Any) -> None:
    """Queue the unpacking of a run that starts at `first_bit` into a contiguous array of bytes."""
    if values.size:
        kernel = UNPACK.kernel(BITS=dtype.bits, IS_SIGNED=dtype.signed)
        arguments = (storage, storage.size, first_bit, values.size, values)
        kernel.launch(-(-values.size // _BLOCK_ELEMENTS), UNPACK.threads, arguments)


def launch_repack(storage: Any, placement: Placement, dense: Any) -> None:
    """Queue the copy of a placement's elements to dense bytes, by the kernel that suits it."""
    if _is_transposed_matrix(placement):
        _launch_transpose(storage, placement, dense)
    elif placement.size:
        _launch_runs(storage, placement, dense)


def _is_transposed_matrix(placement: Placement) -> bool:
    """Whether memory runs along the slower of two axes, and each axis fills a word."""
    leaves, bits = placement.leaves, placement.element_bits
    if len(leaves) != 2 or leaves[1].stride != 1 or 8 % bits:
        return False
    return min(leaves[0].size, leaves[1].size) * bits >= 32


def _launch_transpose(storage: Any, placement: Placement, dense: Any) -> None:
    (rows, row_stride), (columns, _) = placement.leaves
    bits = placement.element_bits
    tile_side = TRANSPOSE.tile[0] // bits
    tiles = -(-rows // tile_side) * -(-columns // tile_side)
    source = (storage, storage.size, placement.bit_offset, rows, columns, row_stride * bits)
    TRANSPOSE.kernel(BITS=bits).launch(tiles, TRANSPOSE.threads // bits, (*source, dense))


def _launch_runs(storage: Any, placement: Placement, dense: Any) -> None:
    bits = placement.element_bits
    leaves = placement.leaves
    run_elements = 1
    if leaves[0].stride == 1:
        run_elements, leaves = leaves[0].size, merge_leaves(leaves[1:])
    run_layout = np.zeros((_MAX_LEAVES, 2), np.int64)
    run_layout[: len(leaves)] = [Leaf(leaf.size, leaf.stride * bits) for leaf in leaves]
    total_bits = placement.size * bits
    source = (storage, storage.size, placement.bit_offset, run_elements * bits)
    arguments = (*source, run_layout, len(leaves), dense, total_bits)
    REPACK.kernel().launch(-(-total_bits // (32 * REPACK.threads)), REPACK.threads, arguments)


def _refuse_misfits(
    values: Any, dtype: ElementType, overflow: Overflow, shape: tuple[int, ...]
) -> None:
    """Look for the first misfit on the CPU, so that both devices give the same message."""
    flat = values.reshape(-1)
    for start in range(0, flat.size, _SEARCH_BLOCK_ELEMENTS):
        block = flat[start : start + _SEARCH_BLOCK_ELEMENTS].get()
        check_block(block, dtype, overflow, start, shape)
