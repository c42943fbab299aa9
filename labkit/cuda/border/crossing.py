"""The border: whose data a call is given, and so which device, stream and allocator it uses.

Every call that touches the GPU crosses it once:

    with gpu_backend(a, b, out) as backend:
        backend.run(plan, ...)

A call is torch's if torch owns any of its data or is capturing a graph, and else CuPy's. If the
other library is involved too, and on another stream, the two streams are ordered by events.
"""

import threading
import weakref
from typing import Any

from labkit.cuda.border.owners import owners_of
from labkit.cuda.border.streams import (
    DEFAULT_STREAM,
    Allocator,
    as_cupy_stream,
    free_memory_of_ended_graphs,
    is_capturing,
    keeping_for_graph,
    make_wait,
)
from labkit.cuda.border.torch_tensors import torch_allocate, torch_stream
from labkit.cuda.device import cupy
from labkit.cuda.gpu.backend import GpuBackend


class _Inside(threading.local):
    backend: GpuBackend | None = None  # a call within a call, as `copy` in a GEMM, shares it


_inside = _Inside()


class gpu_backend:
    """A context that gives the back end for a call on `data`. Anything off the GPU is ignored.

    Inside it CuPy's own operations use the call's device, stream and allocator too.
    """

    __slots__ = ("_data", "_follower", "_undo")

    def __init__(self, *data: Any) -> None:
        self._data = data
        self._undo: list[Any] | None = None  # the contexts entered; None within another call
        self._follower: int | None = None  # the other library's stream, which waits for the call

    def __enter__(self) -> GpuBackend:
        if _inside.backend is not None:
            return _inside.backend
        self._undo = []
        try:
            _inside.backend = self._cross()
        except BaseException:
            self._leave()
            raise
        return _inside.backend

    def __exit__(self, *error: object) -> None:
        if self._undo is None:
            return
        backend, _inside.backend = _inside.backend, None
        try:
            if backend is not None and self._follower is not None:
                make_wait(self._follower, backend.stream)
        finally:
            self._leave()

    def _enter(self, context: Any) -> None:
        assert self._undo is not None
        context.__enter__()
        self._undo.append(context)

    def _leave(self) -> None:
        while self._undo:
            self._undo.pop().__exit__(None, None, None)

    def _cross(self) -> GpuBackend:
        cuda = cupy().cuda
        device_id, of_torch, of_cupy = owners_of(self._data)
        if device_id is None:
            device_id = cuda.runtime.getDevice()
        elif device_id != cuda.runtime.getDevice():
            self._enter(cuda.Device(device_id))
        cupy_stream = cuda.get_current_stream(device_id)
        cupys, torchs = cupy_stream.ptr, torch_stream(device_id)

        # A capture can be ordered against nothing outside it, so the capturing library leads.
        if is_capturing(cupys):
            free_memory_of_ended_graphs()
            allocate = torch_allocate if torchs == cupys else cuda.get_allocator()
            return self._on(device_id, cupys, keeping_for_graph(allocate, cupys), capturing=True)
        if is_capturing(torchs):
            self._enter(as_cupy_stream(torchs, device_id))
            return self._on(device_id, torchs, torch_allocate, capturing=True)

        if not of_torch:
            # On a side stream, torch may be using CuPy's arrays through DLPack.
            if torchs not in (DEFAULT_STREAM, cupys):
                make_wait(cupys, torchs)
                self._follower = torchs
            return GpuBackend(device_id, cupys, cuda.alloc)
        if torchs == cupys:
            return self._on(device_id, torchs, torch_allocate)

        if of_cupy:
            make_wait(torchs, cupys)
        self._follower = cupys  # results are CuPy arrays, which CuPy may use at once
        self._enter(as_cupy_stream(torchs, device_id))
        self._enter(cuda.using_allocator(_shared_with(cupy_stream, torchs, device_id)))
        return GpuBackend(device_id, torchs, torch_allocate)

    def _on(
        self, device_id: int, stream: int, allocate: Allocator, capturing: bool = False
    ) -> GpuBackend:
        self._enter(cupy().cuda.using_allocator(allocate))
        return GpuBackend(device_id, stream, allocate, capturing)


def _shared_with(cupy_stream: Any, torchs: int, device_id: int) -> Allocator:
    """torch's allocator, for results that CuPy may still be reading when they are freed."""

    def allocate(nbytes: int) -> Any:
        pointer = torch_allocate(nbytes)
        # The callback runs before torch gets the block back.
        weakref.finalize(pointer.mem, _wait_for_cupy, torchs, cupy_stream, device_id).atexit = False
        return pointer

    return allocate


def _wait_for_cupy(torchs: int, cupy_stream: Any, device_id: int) -> None:
    cuda = cupy().cuda
    streams = torchs, cupy_stream.ptr, cuda.get_current_stream(device_id).ptr
    if not any(map(is_capturing, streams)):  # an event from outside would break a capture
        with cuda.Device(device_id):
            make_wait(torchs, cupy_stream.ptr)
