"""torch's tensors, streams and allocator, for NumPy and CuPy. It never imports torch."""

import sys
from functools import cache, lru_cache
from typing import Any

import ml_dtypes
import numpy as np

from labkit.cuda.border.streams import DEFAULT_STREAM, is_capturing
from labkit.cuda.device import cupy
from labkit.errors import LabkitError

Geometry = tuple[tuple[int, ...], tuple[int, ...], np.dtype]  # shape, strides in bytes, and type

_NO_SYNC = -1  # DLPack's stream number for that


def is_torch(thing: object) -> bool:
    # Only someone who has imported torch can hand in one of its tensors.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(thing, torch.Tensor)


def is_torch_minifloat(thing: Any) -> bool:
    """Whether it is a tensor of FP8 or FP4, for which CuPy has no type."""
    return is_torch(thing) and _is_minifloat(thing.dtype)


def torch_bytes(tensor: Any) -> Any:
    """A uint8 view of a tensor whose elements take one byte."""
    return _plain(tensor).view(sys.modules["torch"].uint8)


def torch_to_numpy(tensor: Any) -> np.ndarray:
    """The same memory if it is on the CPU, else a copy. bfloat16 and FP8 become ml_dtypes'."""
    host = _plain(tensor).cpu()
    name = str(host.dtype).removeprefix("torch.")
    if name.startswith(("bfloat16", "float8")):
        bits = getattr(sys.modules["torch"], f"int{8 * host.element_size()}")
        return host.view(bits).numpy().view(getattr(ml_dtypes, name))
    try:
        return host.numpy()
    except TypeError as error:
        raise LabkitError(f"NumPy has no {name}. Convert the tensor with .to(dtype).") from error


def torch_to_cupy(tensor: Any) -> Any:
    """The same memory, which remembers that it is torch's. No stream waits for another."""
    tensor = _plain(tensor)
    shape, strides_bytes, dtype = _in_bytes(tensor.shape, tensor.stride(), tensor.dtype)
    storage = tensor.untyped_storage()
    memory = torch_memory_type()(storage.data_ptr(), storage.nbytes(), storage, tensor.get_device())
    start = cupy().cuda.MemoryPointer(memory, tensor.storage_offset() * dtype.itemsize)
    return torch_array_type()(shape, dtype, start, strides_bytes)


def torch_geometry(tensor: Any) -> Geometry | None:
    """As `gpu_geometry`. It takes a fraction of the time of `torch_to_cupy`."""
    is_dense = tensor.is_cuda and tensor.layout is sys.modules["torch"].strided
    torch_type = tensor.dtype
    if not is_dense or tensor.is_neg() or _is_minifloat(torch_type):
        return None
    return _in_bytes(tensor.shape, tensor.stride(), torch_type)


@lru_cache(maxsize=1024)
def _in_bytes(shape: tuple[int, ...], strides: tuple[int, ...], torch_type: Any) -> Geometry:
    dtype = _cupy_type(torch_type)
    return tuple(shape), tuple(stride * dtype.itemsize for stride in strides), dtype


def torch_stream(device_id: int) -> int:
    """The handle of torch's current stream; the default stream if torch has not used the GPU."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return DEFAULT_STREAM
    # As Triton does: the public call builds a Stream object, which takes longer than a launch.
    return torch._C._cuda_getCurrentRawStream(device_id)


def torch_allocate(nbytes: int) -> Any:
    """A CuPy allocator that takes its memory from torch, on the current device and stream."""
    torch, cuda = sys.modules["torch"], cupy().cuda
    device_id = cuda.runtime.getDevice()
    try:
        block = torch.UntypedStorage(nbytes, device=_torch_device(device_id))
    except torch.OutOfMemoryError as error:
        raise MemoryError(str(error)) from error
    return cuda.MemoryPointer(torch_memory_type()(block.data_ptr(), nbytes, block, device_id), 0)


@cache
def torch_memory_type() -> Any:
    """Every view of an array shares its memory object, and so knows who owns it."""

    class TorchMemory(cupy().cuda.UnownedMemory):  # type: ignore[misc]
        lent_to_cupy = False  # whether the user has been given a CuPy array over it

    return TorchMemory


@cache
def torch_array_type() -> Any:
    class ndarray(cupy().ndarray):  # type: ignore[misc]
        """A CuPy array that `torch.from_dlpack` can also take inside a graph capture."""

        def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
            # CuPy would make the capture wait for a stream outside it, which CUDA forbids.
            if stream is not None and is_capturing(stream):
                stream = _NO_SYNC
            return super().__dlpack__(stream=stream, **options)

    return ndarray


@cache
def _is_minifloat(torch_type: Any) -> bool:
    return str(torch_type).startswith(("torch.float8", "torch.float4"))


@cache
def _torch_device(device_id: int) -> Any:
    return sys.modules["torch"].device("cuda", device_id)


@cache
def _cupy_type(torch_type: Any) -> np.dtype:
    name = str(torch_type).removeprefix("torch.")
    if name == "bfloat16":
        return np.dtype(ml_dtypes.bfloat16)
    if not hasattr(np, name):
        raise LabkitError(
            f"CuPy has no {torch_type}. Pass lk.pack(tensor) for FP8 and FP4 codes, or convert "
            "the tensor with .to(dtype)."
        )
    return np.dtype(name)


def _plain(tensor: Any) -> Any:
    """With no gradient, and no conjugation or negation that torch has put off."""
    if tensor.layout != sys.modules["torch"].strided:
        raise LabkitError(
            f"The tensor is stored as {tensor.layout}, but must be dense. Call its .to_dense()."
        )
    if tensor.requires_grad or tensor.is_conj() or tensor.is_neg():
        return tensor.detach().resolve_conj().resolve_neg()
    return tensor
