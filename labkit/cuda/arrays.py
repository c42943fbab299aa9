"""Which device an array is on, and getting arrays there and back."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from labkit.cuda.device import cupy
from labkit.cuda.torch_tensors import (
    is_torch,
    is_torch_minifloat,
    torch_bytes,
    torch_to_cupy,
    torch_to_numpy,
)
from labkit.errors import LabkitError

_DLPACK_CUDA_DEVICES = (2, 13)  # plain and managed memory
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation


def on_gpu(array: object) -> bool:
    """Whether this is a CuPy array, a CUDA torch tensor or the like. It does not import CuPy."""
    # Its own answer would cost a CuPy array a call to the driver.
    if isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return True
    device = getattr(array, "__dlpack_device__", None)
    return device is not None and device()[0] in _DLPACK_CUDA_DEVICES


def to_gpu(array: Any) -> Any:
    """A CuPy array: the same memory if it is on the GPU already, else a copy."""
    cp = cupy()
    if isinstance(array, cp.ndarray):
        return array
    if on_gpu(array):
        return torch_to_cupy(array) if is_torch(array) else cp.from_dlpack(array)
    host = to_cpu(array)
    result = gpu_empty(host.shape, host.dtype.newbyteorder("="))
    result.set(np.asarray(host, dtype=result.dtype, order="C"))
    return result


def to_cpu(array: Any) -> np.ndarray:
    """A NumPy array: the same memory if it is on the CPU already, else a copy."""
    if is_torch(array):
        return torch_to_numpy(array)
    return to_gpu(array).get() if on_gpu(array) else np.asarray(array)


def narrow_types_as_bytes(array: Any) -> Any:
    """The array itself, or a uint8 view if it holds FP8 or narrower values, which CuPy refuses.

    >>> from ml_dtypes import float8_e4m3fn
    >>> narrow_types_as_bytes(np.ones(2, float8_e4m3fn))
    array([56, 56], dtype=uint8)
    """
    if is_torch_minifloat(array):
        return torch_bytes(array)
    if isinstance(array, np.ndarray) and array.itemsize == 1 and is_ml_dtype(array.dtype):
        return array.view(np.uint8)
    return array


def is_ml_dtype(dtype: np.dtype) -> bool:
    return dtype.type.__module__ == "ml_dtypes"


def gpu_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Any:
    """An uninitialised CuPy array, or an error that says by how much it does not fit."""
    cp = cupy()
    try:
        return cp.empty(shape, dtype)
    except (MemoryError, OverflowError, cp.cuda.runtime.CUDARuntimeError) as error:
        # With no memory pool, the failure comes straight from the CUDA runtime.
        if getattr(error, "status", _OUT_OF_MEMORY) != _OUT_OF_MEMORY:
            raise
        needed = math.prod(shape) * np.dtype(dtype).itemsize
        free, total = cp.cuda.runtime.memGetInfo()
        raise LabkitError(
            f"An array of shape {shape} and type {np.dtype(dtype)} takes {needed / 2**30:,.1f} "
            f"GiB, but the GPU has {free / 2**30:,.1f} of {total / 2**30:,.1f} GiB free. "
            "Work on fewer rows at a time, or delete other GPU arrays."
        ) from error
