"""A kernel loaded on one GPU, and the checks that come before each launch."""

import ctypes
import math
import struct
import threading
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from labkit.cuda.arrays import narrow_types_as_bytes, on_gpu, to_gpu
from labkit.cuda.device import cupy, current_gpu, enter_context
from labkit.cuda.signature import Parameter, Signature
from labkit.errors import LabkitError
from labkit.sim.write_back import write_back

Dimensions = int | Sequence[int]
Copies = dict[int, tuple[int, np.ndarray, Any]]  # by id: position, NumPy array, GPU copy

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)


def dimensions(what: str, value: Dimensions, limits: tuple[int, int, int]) -> tuple[int, ...]:
    """A grid or a block as (x, y, z).

    >>> dimensions("block", (32, 8), MAX_BLOCK)
    (32, 8, 1)
    """
    if type(value) is int and 1 <= value <= limits[0]:
        return value, 1, 1
    sizes = tuple(value) if isinstance(value, tuple | list) else (value,)
    if not 1 <= len(sizes) <= 3:
        raise LabkitError(f"A {what} has one to three sizes, but {value!r} has {len(sizes)}.")
    for size, limit in zip(sizes, limits, strict=False):
        if not (isinstance(size, int | np.integer) and 1 <= size <= limit):
            raise LabkitError(
                f"The {what} is {value!r}, but its sizes must be integers from 1 to {limits}."
            )
    return (*sizes, 1, 1)[:3]


class ArgumentBuffer:
    """A kernel's arguments as the driver takes them: bytes, and a table of pointers into those.

    CuPy can build this for each launch, but takes several times as long as the launch itself.
    """

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.lock = threading.Lock()
        self._format = struct.Struct("=" + "".join(p.struct_code for p in parameters))
        self._bytes = ctypes.create_string_buffer(self._format.size)
        sizes = (parameter.size_bytes for parameter in parameters)
        addresses = list(accumulate(sizes, initial=ctypes.addressof(self._bytes)))
        self._pointers = (ctypes.c_void_p * len(addresses))(*addresses)

    def fill(self, values: Sequence[Any]) -> int:
        """Store the values, and return the table's address. Hold `lock` until they are used."""
        self._format.pack_into(self._bytes, 0, *values)
        return ctypes.addressof(self._pointers)


@lru_cache(maxsize=64)
def _early_config(*launch: int) -> Any:
    """A programmatic dependent launch, which CuPy does not offer."""
    from cuda.bindings import driver

    attribute = driver.CUlaunchAttribute()
    attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
    attribute.value.programmaticStreamSerializationAllowed = 1
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = launch[:3]
    config.blockDimX, config.blockDimY, config.blockDimZ = launch[3:6]
    config.sharedMemBytes, config.hStream = launch[6:]
    config.attrs, config.numAttrs = [attribute], 1
    return config


def _copy_back(copies: Copies) -> None:
    changed = []
    for position, host, copy in copies.values():
        result = copy.get().astype(host.dtype, copy=False)
        if result.tobytes() != host.tobytes():
            changed.append((f"args[{position}]", host, result))
    write_back(changed)


class LoadedKernel:
    def __init__(self, name: str, cubin: bytes, signature: Signature) -> None:
        from cuda.bindings import driver as bindings

        cp = cupy()
        self._name = name
        self._parameters = signature.parameters
        self._arguments = ArgumentBuffer(signature.parameters)
        # `Parameter.convert` decides what fits, but is skipped for values that it leaves as they
        # are. Most arguments are such: Python ints from 0 up to these limits,
        self._plain_limits = [
            1 << 8 * parameter.size_bytes if parameter.kind == "integer" else 0
            for parameter in signature.parameters
        ]
        # and for a struct, bytes of its length.
        self._struct_sizes = [
            parameter.size_bytes if parameter.kind == "struct" else None
            for parameter in signature.parameters
        ]
        self._cuda = cp.cuda
        self._array_type = cp.ndarray
        self._device_id = cp.cuda.runtime.getDevice()

        module = cp.cuda.function.Module()
        module.load(cubin)
        self._function = module.get_function(signature.symbol)

        driver, handle = cp.cuda.driver, self._function.ptr
        self._launch_early, self._handle = bindings.cuLaunchKernelEx, bindings.CUfunction(handle)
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
        self,
        grid: Dimensions,
        block: Dimensions,
        args: Sequence[Any],
        shared_bytes: int,
        early: bool,
    ) -> None:
        grid = dimensions("grid", grid, MAX_GRID)
        block = dimensions("block", block, MAX_BLOCK)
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

        copies: Copies = {}
        values = list(args)
        for position, limit in enumerate(self._plain_limits):
            value = values[position]
            if type(value) is int and 0 <= value < limit:
                continue
            if type(value) is not bytes or len(value) != self._struct_sizes[position]:
                values[position] = self._convert(position, value, copies)

        enter_context()
        stream = self._cuda.get_current_stream().ptr
        with self._arguments.lock:
            pointers = self._arguments.fill(values)
            launch = (*grid, *block, shared_bytes, stream)
            if early:
                (status,) = self._launch_early(_early_config(*launch), self._handle, pointers, 0)
                if status:
                    raise LabkitError(f"The driver refused an early launch: {status.name}.")
            else:
                self._cuda.driver.launchKernel(self._function.ptr, *launch, pointers, 0)
        if copies:
            _copy_back(copies)

    def _convert(self, position: int, value: Any, copies: Copies) -> Any:
        parameter = self._parameters[position]
        try:
            if parameter.size_bytes == 8 and parameter.kind == "integer":
                value = self._address(position, value, copies)
            return parameter.convert(value)
        except LabkitError as error:
            raise LabkitError(f"args[{position}] of {self._name} {error}.") from None

    def _address(self, position: int, value: Any, copies: Copies) -> Any:
        """The GPU address of an array; anything else is left for the converter to judge."""
        if not isinstance(value, self._array_type):
            raw = narrow_types_as_bytes(value)
            if isinstance(raw, np.ndarray):
                if id(value) not in copies:
                    copies[id(value)] = (position, raw, to_gpu(raw))
                value = copies[id(value)][-1]
            elif on_gpu(raw):
                value = to_gpu(raw)
            else:
                return 0 if value is None else value
        memory = value.data
        if memory.device_id != self._device_id and value.size:
            raise LabkitError(
                f"is on GPU {memory.device_id}, but the current one is GPU {self._device_id}"
            )
        return memory.ptr
