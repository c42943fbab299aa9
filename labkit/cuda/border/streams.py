"""CUDA streams by their handles, and what a graph capture needs of the memory that it names."""

import ctypes
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from labkit.cuda.device import cupy
from labkit.errors import LabkitError

Allocator = Callable[[int], Any]  # from a count of bytes to a CuPy MemoryPointer

DEFAULT_STREAM = 0
_LEGACY_STREAM = 1  # DLPack's number for the default stream


@dataclass(frozen=True)
class _ForeignStream:
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


@lru_cache(maxsize=256)
def as_cupy_stream(handle: int, device_id: int) -> Any:
    """Another library's stream, as an object that CuPy can make its current one."""
    cuda = cupy().cuda
    if not hasattr(cuda.Stream, "from_external"):  # CuPy 13, which some hosted notebooks have
        return cuda.ExternalStream(handle, device_id)
    return cuda.Stream.from_external(_ForeignStream(handle))


def make_wait(waiting: int, awaited: int) -> None:
    """Order the later work of one stream after the work of another so far. The host goes on."""
    cuda = cupy().cuda
    event = cuda.Event(disable_timing=True)
    cuda.runtime.eventRecord(event.ptr, awaited)
    cuda.runtime.streamWaitEvent(waiting, event.ptr)


def is_capturing(stream: int) -> bool:
    """Whether work on this stream goes into a CUDA graph. The default stream's never does."""
    return stream > _LEGACY_STREAM and cupy().cuda.runtime.streamIsCapturing(stream)


def keeping_for_graph(allocate: Allocator, stream: int) -> Allocator:
    """An allocator whose memory lasts as long as the graph that the stream is capturing.

    CuPy's pool knows nothing of graphs: it would hand out memory that each replay still writes.
    """
    kept: list[Any] = []

    def allocate_and_keep(nbytes: int) -> Any:
        memory = allocate(nbytes)
        if not kept:
            _keep_until_graph_ends(kept, stream)
        kept.append(memory)
        return memory

    return allocate_and_keep


# CUDA reports the end of a graph on a thread of its own, where running Python could deadlock. So it
# is given a C function, which only releases a lock, and we look at the locks later.
_python = ctypes.pythonapi
_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", _python))
_try_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", _python)
)
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", _python))
_RELEASE_LOCK = ctypes.cast(_python.PyThread_release_lock, ctypes.c_void_p).value

_kept_by_lock: dict[int, list[Any]] = {}
_kept_guard = threading.Lock()


def _keep_until_graph_ends(memories: list[Any], stream: int) -> None:
    from cuda.bindings import driver

    status, _, _, graph, *_ = driver.cuStreamGetCaptureInfo(stream)
    _check(status)
    lock = _new_lock()
    _try_lock(lock, 0)
    flags = driver.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
    status, user_object = driver.cuUserObjectCreate(lock, driver.CUhostFn(_RELEASE_LOCK), 1, flags)
    _check(status)
    move = driver.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE
    _check(*driver.cuGraphRetainUserObject(graph, user_object, 1, move))
    with _kept_guard:
        _kept_by_lock[lock] = memories


def free_memory_of_ended_graphs() -> bool:
    """Whether there was any. It is called in each capture, and when memory runs out."""
    with _kept_guard:
        ended = [lock for lock in _kept_by_lock if _try_lock(lock, 0)]
        for lock in ended:
            del _kept_by_lock[lock]
            _free_lock(lock)
    return bool(ended)


def _check(status: Any) -> None:
    if status:
        raise LabkitError(f"The driver could not tie memory to the CUDA graph: {status.name}.")
