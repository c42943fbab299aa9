"""A kernel loaded on one GPU, and the checks that come before each launch."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.cuda.arrays import on_gpu, to_gpu
from labkit.cuda.device import cupy, current_gpu
from labkit.cuda.signature import POINTER, Signature
from labkit.errors import LabkitError

Dimensions = int | Sequence[int]

_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_BLOCK = (1024, 1024, 64)


def dimensions(what: str, value: Dimensions, limits: tuple[int, int, int]) -> tuple[int, ...]:
    """A grid or a block as (x, y, z).

    >>> dimensions("block", (32, 8), _MAX_BLOCK)
    (32, 8, 1)
    """
    sizes = tuple(value) if isinstance(value, tuple | list) else (value,)
    if not 1 <= len(sizes) <= 3:
        raise LabkitError(f"A {what} has one to three sizes, but {value!r} has {len(sizes)}.")
    for size, limit in zip(sizes, limits, strict=False):
        if not (isinstance(size, int | np.integer) and 1 <= size <= limit):
            raise LabkitError(
                f"The {what} is {value!r}, but its sizes must be integers from 1 to {limits}."
            )
    return (*sizes, 1, 1)[:3]


class LoadedKernel:
    def __init__(self, name: str, cubin: bytes, signature: Signature) -> None:
        cp = cupy()
        self._name = name
        self._parameters = signature.parameters
        self._array_type = cp.ndarray
        self._device_id = cp.cuda.runtime.getDevice()

        module = cp.cuda.function.Module()
        module.load(cubin)
        self._function = module.get_function(signature.symbol)

        driver, handle = cp.cuda.driver, self._function.ptr
        static = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, handle)
        self._max_threads = driver.funcGetAttribute(
            driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, handle
        )
        # A block gets more than 48 kB only if its kernel has asked beforehand.
        self._max_shared_bytes = current_gpu().shared_bytes_per_block - static
        driver.funcSetAttribute(
            handle, driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, self._max_shared_bytes
        )

    def launch(
        self, grid: Dimensions, block: Dimensions, args: Sequence[Any], shared_bytes: int
    ) -> None:
        grid = dimensions("grid", grid, _MAX_GRID)
        block = dimensions("block", block, _MAX_BLOCK)
        if math.prod(block) > self._max_threads:
            raise LabkitError(
                f"A block of {block} has {math.prod(block)} threads, "
                f"but {self._name} can have at most {self._max_threads}."
            )
        if not 0 <= shared_bytes <= self._max_shared_bytes:
            raise LabkitError(
                f"shared_bytes is {shared_bytes}, but on this GPU {self._name} can have "
                f"0 to {self._max_shared_bytes}."
            )
        if len(args) != len(self._parameters):
            raise LabkitError(
                f"{self._name} takes {len(self._parameters)} arguments, but was given {len(args)}."
            )

        copies: dict[int, tuple[np.ndarray, Any]] = {}
        values = []
        for position, value in enumerate(args):
            try:
                values.append(self._convert(position, value, copies))
            except LabkitError as error:
                raise LabkitError(f"args[{position}] of {self._name} {error}.") from None
        self._function(grid, block, tuple(values), shared_bytes)
        for host, copy in copies.values():
            if host.flags.writeable:
                host[...] = copy.get()

    def _convert(self, position: int, value: Any, copies: dict[int, tuple[np.ndarray, Any]]) -> Any:
        parameter = self._parameters[position]
        if type(value) is int or parameter != POINTER:
            return parameter.convert(value)
        if value is None:
            return parameter.convert(0)
        if isinstance(value, np.ndarray):
            if id(value) not in copies:
                copies[id(value)] = (value, to_gpu(value))
            return copies[id(value)][1]
        if not isinstance(value, self._array_type):
            if not on_gpu(value):
                return parameter.convert(value)
            value = to_gpu(value)
        if value.data.device_id != self._device_id and value.size:
            raise LabkitError(
                f"is on GPU {value.data.device_id}, but the current one is GPU {self._device_id}"
            )
        return value
