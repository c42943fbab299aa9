"""The back end that runs a plan on the GPU. The border gives one to each call."""

import math
import threading
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from labkit.arithmetic import round_up
from labkit.cuda.border.owners import NUMBERS, Stored, array_of, on_gpu
from labkit.cuda.border.streams import Allocator, free_memory_of_ended_graphs
from labkit.cuda.border.torch_tensors import (
    is_torch,
    torch_array_type,
    torch_memory_type,
    torch_to_cupy,
    torch_to_numpy,
)
from labkit.cuda.device import Gpu, cupy
from labkit.cuda.plan import Plan
from labkit.errors import LabkitError

_ALIGN_BYTES = 256  # as cudaMalloc
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation
_PAGEABLE = 0  # cudaMemoryTypeUnregistered


@dataclass(frozen=True, slots=True)
class GpuBackend:
    device_id: int
    gpu: Gpu
    stream: int
    allocate_workspace: Allocator
    capturing: bool = False

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        """An uninitialised CuPy array, or an error that says by how much it does not fit."""
        cp, dtype = cupy(), np.dtype(dtype)
        start = _allocate(cp.cuda.alloc, math.prod(shape) * dtype.itemsize, shape, dtype)
        is_torchs = isinstance(start.mem, torch_memory_type())
        return (torch_array_type() if is_torchs else cp.ndarray)(shape, dtype, start)

    def take(self, array: Any) -> Any:
        """A CuPy array: the same memory if it is on the GPU already, else a copy."""
        cp = cupy()
        if isinstance(array, cp.ndarray):
            return array
        if is_torch(array):
            return torch_to_cupy(array) if array.is_cuda else self._upload(torch_to_numpy(array))
        if on_gpu(array):
            return cp.from_dlpack(array)
        return self._upload(np.asarray(array))

    def address(self, array: Any) -> int:
        return array.data_ptr() if is_torch(array) else array_of(array).data.ptr

    def run(self, plan: Plan, **named: Any) -> None:
        prepared = plan.prepared.get(self.device_id)
        if prepared is None:
            prepared = plan.prepared[self.device_id] = _PreparedPlan(plan)
        cupy_array = cupy().ndarray
        for name, value in named.items():
            if isinstance(value, cupy_array):
                named[name] = value.data.ptr
            elif type(value) in NUMBERS:
                continue
            elif isinstance(value, Stored):
                named[name] = value._storage.data.ptr
            elif is_torch(value):
                named[name] = value.data_ptr()
        if nbytes := prepared.workspace_bytes:
            # It is freed on return, and then reused only by later work on this stream.
            workspace = _allocate(self.allocate_workspace, nbytes, (nbytes,), np.uint8)
            for name, offset_bytes in prepared.workspace_offsets.items():
                named[name] = workspace.ptr + offset_bytes
        for launch in prepared.launches:
            launch.queue(named, self.stream)

    def raises_flag(self, plan: Plan, **named: Any) -> bool:
        self.refuse_in_capture(
            "Checking that the values fit their type",
            'Pack booleans, such as x > 0, or integers with overflow="clip" or "wrap".',
        )
        flag, flag_address = _pinned_flag(threading.get_ident())
        flag[0] = 0
        self.run(plan, flag=flag_address, **named)
        cupy().cuda.runtime.streamSynchronize(self.stream)
        return bool(flag[0])

    def refuse_in_capture(self, what: str, way_out: str) -> None:
        if self.capturing:
            raise LabkitError(f"{what} needs the host, so no CUDA graph can replay it. {way_out}")

    def _upload(self, host: np.ndarray) -> Any:
        self.refuse_in_capture("Copying an array to the GPU", "Move it there before the capture.")
        result = self.empty(host.shape, host.dtype.newbyteorder("="))
        host = np.asarray(host, dtype=result.dtype, order="C")
        # The driver reads pageable memory before it returns, but pinned memory only later.
        attributes_of = cupy().cuda.runtime.pointerGetAttributes
        if host.size and attributes_of(host.ctypes.data).type != _PAGEABLE:
            host = host.copy()
        result.set(host)
        return result


class _PreparedPlan:
    """A plan with its kernels loaded on one GPU, and its workspace laid out as one block."""

    def __init__(self, plan: Plan) -> None:
        self.launches = [each.kernel._on_current_gpu().prepare(each) for each in plan.launches]
        self.workspace_offsets: dict[str, int] = {}
        self.workspace_bytes = 0
        for name, nbytes in plan.workspace.items():
            self.workspace_offsets[name] = round_up(self.workspace_bytes, _ALIGN_BYTES)
            self.workspace_bytes = self.workspace_offsets[name] + nbytes


def _allocate(allocate: Allocator, nbytes: int, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
    try:
        return allocate(nbytes)
    except (MemoryError, OverflowError, cupy().cuda.runtime.CUDARuntimeError) as error:
        # With no memory pool, the failure comes straight from the CUDA runtime.
        if getattr(error, "status", _OUT_OF_MEMORY) != _OUT_OF_MEMORY:
            raise
        if free_memory_of_ended_graphs():
            return _allocate(allocate, nbytes, shape, dtype)
        free, total = cupy().cuda.runtime.memGetInfo()
        raise LabkitError(
            f"An array of shape {shape} and type {np.dtype(dtype)} takes {nbytes / 2**30:,.1f} "
            f"GiB, but the GPU has {free / 2**30:,.1f} of {total / 2**30:,.1f} GiB free. "
            "Work on fewer rows at a time, or delete other GPU arrays."
        ) from error


@cache
def _pinned_flag(thread: int) -> tuple[np.ndarray, int]:
    """A word of pinned host memory, and its address. Kernels write to it, so nothing is copied."""
    pinned = cupy().cuda.alloc_pinned_memory(4)
    return np.frombuffer(pinned, np.uint32, count=1), pinned.ptr
