"""Runs a `CopyPlan` with the kernel in kernels/copy/, or on the CPU."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.analysis.copy.limits import SIDES
from labkit.analysis.copy.plan import CopyPlan
from labkit.analysis.copy.vectors import Vectors, byte_span
from labkit.arithmetic import ceil_div
from labkit.cuda import (
    Address,
    Backend,
    Kernel,
    KernelRecord,
    Launch,
    Plan,
    gpu_backend,
    narrow_types_as_bytes,
    on_gpu,
    to_cpu,
    to_gpu,
)
from labkit.cuda.border.arrays import overlap
from labkit.cuda.border.torch_tensors import is_torch
from labkit.errors import LabkitError
from labkit.layout import AnyLayout, SwizzledLayout

THREADS = 256
VECTORS_PER_THREAD = 4
MAX_VECTORS = 2**40

_CONTIGUOUS_FLOATS = "Layout<Swizzle<>,0,Leaf<1048576,4>>"
PLANNED = KernelRecord(
    name="planned",
    file="copy/planned.cu",
    entry="copy_planned",
    idea="any two layouts, at the width that the plan allows",
    instructions=("LDG.E.128", "STG.E.128"),
    threads=THREADS,
    defines={
        "SRC_LAYOUT": _CONTIGUOUS_FLOATS,
        "DST_LAYOUT": _CONTIGUOUS_FLOATS,
        "ELEMENT_BITS": 32,
        "VECTOR_BITS": 128,
        "VECTORS_PER_GROUP": 1,
        "SHARERS": 1,
        "INDEX_TYPE": "uint32_t",
        "THREADS": THREADS,
        "VECTORS_PER_THREAD": VECTORS_PER_THREAD,
    },
)
KERNELS = (PLANNED,)


def run_copy(
    plan: CopyPlan, src: Any, dst: Any, *, tail: bool = False, origins: tuple[int, int] = (0, 0)
) -> None:
    """Copy from the contiguous array `src` into `dst`, whose types do not matter, as planned.

    GPU arrays run the kernel, on the current stream; NumPy arrays move the same vectors on the CPU.
    `tail` uses the plan's wide body and narrow tail, if it has them. `origins` are the bytes at
    which offset 0 lies in each array, for layouts with negative offsets.

    >>> from labkit.analysis import plan_copy
    >>> from labkit.layout import Layout
    >>> plan = plan_copy(Layout((2, 2), (1, 4)), Layout((2, 2)), element_bits=32)
    >>> packed = np.zeros(4, np.int32)
    >>> run_copy(plan, np.arange(6, dtype=np.int32), packed)
    >>> packed
    array([0, 1, 4, 5], dtype=int32)
    """
    if on_gpu(src) != on_gpu(dst):
        raise LabkitError("One array is on the GPU and one is not. Put both on the same device.")
    if on_gpu(src):
        with gpu_backend(src, dst) as backend:
            copy_on(backend, plan, src, dst, tail, origins)
        return
    source, target = checked_storages(plan, src, dst, origins)
    if not target.flags.writeable:
        raise LabkitError("The destination is read-only. Pass a copy of it.")
    for vectors in parts_of(plan, tail):
        _move_on_cpu(vectors, source, target, origins)


def copy_on(
    backend: Backend, plan: CopyPlan, src: Any, dst: Any, tail: bool, origins: tuple[int, int]
) -> Any:
    """Run the kernel on a back end, and give `dst`."""
    source, target = checked_storages(plan, src, dst, origins)
    parts = parts_of(plan, tail)
    if overlap(source, target):
        raise LabkitError("The source and the destination overlap. Copy into another array.")
    if on_gpu(source):  # the simulator reports a misaligned access itself, with its line
        _check_alignment(parts, (source.data.ptr + origins[0], target.data.ptr + origins[1]))
    backend.run(launches_for(parts, origins), src=source, dst=target)
    return dst


def checked_storages(plan: CopyPlan, src: Any, dst: Any, origins: tuple[int, int]) -> list[Any]:
    """Both arrays as bytes, once they are known to hold all that the plan touches."""
    storages = [_as_bytes(array, side) for array, side in zip((src, dst), SIDES, strict=True)]
    for side, layout, storage, origin in zip(
        SIDES, (plan.src, plan.dst), storages, origins, strict=True
    ):
        _check_holds(side, layout, plan.element_bits, storage.size, origin)
    return storages


def parts_of(plan: CopyPlan, tail: bool) -> tuple[Vectors, ...]:
    """The vectors of each launch."""
    return plan.body_and_tail if tail and plan.body_and_tail else (plan.vectors,)


def launches_for(parts: Sequence[Vectors], origins: Sequence[int]) -> Plan:
    """From `src` to `dst`, in which offset 0 lies at the bytes `origins`. Nothing is checked."""
    pointers = Address("src", origins[0]), Address("dst", origins[1])
    launches = []
    for vectors in parts:
        blocks = ceil_div(vectors.count, THREADS * VECTORS_PER_THREAD)
        launches.append(Launch(copy_kernel(vectors), blocks, THREADS, (*pointers, vectors.count)))
    return Plan.of(*launches)


def copy_kernel(vectors: Vectors) -> Kernel:
    """The kernel for these vectors."""
    if vectors.count > MAX_VECTORS:
        raise LabkitError(
            f"The copy has {vectors.count:,} vectors, but a launch takes 2**40. Copy it in parts."
        )
    return PLANNED.kernel(
        SRC_LAYOUT=_as_cpp_type(vectors.src),
        DST_LAYOUT=_as_cpp_type(vectors.dst),
        ELEMENT_BITS=vectors.element_bits,
        VECTOR_BITS=vectors.bits,
        VECTORS_PER_GROUP=vectors.per_group,
        SHARERS=vectors.threads or 1,
        INDEX_TYPE="uint32_t" if vectors.count < 2**31 else "uint64_t",
    )


def _as_cpp_type(layout: SwizzledLayout) -> str:
    masks_by_shift: dict[int, int] = defaultdict(int)
    for source, image in enumerate(layout.swizzle.images):
        change = image ^ 1 << source
        for target in range(change.bit_length()):
            if change >> target & 1:
                masks_by_shift[source - target] |= 1 << source
    xors = ",".join(f"Xor<{mask},{shift}>" for shift, mask in masks_by_shift.items())
    leaves = ",".join(f"Leaf<{extent},{stride}>" for extent, stride in layout.layout.leaves)
    return f"Layout<Swizzle<{xors}>,{layout.offset},{leaves}>"


def _as_bytes(array: Any, side: str) -> Any:
    array = narrow_types_as_bytes(array)
    if on_gpu(array):
        array = to_gpu(array)
    elif is_torch(array):
        array = to_cpu(array)
    flags = getattr(array, "flags", None)
    if flags is None or not (flags.c_contiguous or flags.f_contiguous):
        raise LabkitError(
            f"The {side} must be a contiguous NumPy or GPU array: the plan's layout already says "
            "where its elements lie. Pass the whole storage, not a strided view of it."
        )
    return (array if flags.c_contiguous else array.T).reshape(-1).view(np.uint8)


def _check_holds(side: str, layout: AnyLayout, element_bits: int, nbytes: int, origin: int) -> None:
    span = byte_span(layout, element_bits)
    if origin + span.start < 0 or origin + span.stop > nbytes:
        raise LabkitError(
            f"The {side} layout {layout} reaches the bytes {origin + span.start:,} to "
            f"{origin + span.stop - 1:,}, but its array has {nbytes:,}. Pass a larger array; for "
            "negative offsets, say where offset 0 lies with `origins`."
        )


def _check_alignment(parts: Sequence[Vectors], addresses: Sequence[int]) -> None:
    """A misaligned vector would kill the CUDA context, so it must not get as far as a launch."""
    needed = max(1, parts[0].bits // 8)
    for side, address in zip(SIDES, addresses, strict=True):
        if address % needed:
            raise LabkitError(
                f"The {side} starts at {address:#x}, but {parts[0].bits}-bit vectors need a "
                f"multiple of {needed}. Plan with align_bytes={address & -address}."
            )


def _move_on_cpu(
    vectors: Vectors, src: np.ndarray, dst: np.ndarray, origins: Sequence[int]
) -> None:
    src_bits, dst_bits = vectors.first_bits()
    src_bytes, dst_bytes = src_bits // 8 + origins[0], dst_bits // 8 + origins[1]
    if vectors.bits >= 8:
        within = np.arange(vectors.bits // 8)
        dst[dst_bytes[:, None] + within] = src[src_bytes[:, None] + within]
        return
    mask = (1 << vectors.bits) - 1
    fields = src[src_bytes] >> src_bits % 8 & mask
    np.bitwise_and.at(dst, dst_bytes, (~(mask << dst_bits % 8)).astype(np.uint8))
    np.bitwise_or.at(dst, dst_bytes, (fields << dst_bits % 8).astype(np.uint8))
