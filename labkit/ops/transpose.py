"""`transpose`: a contiguous transposed copy, by the ladder in kernels/transpose/."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.cuda import (
    Address,
    Backend,
    KernelRecord,
    Launch,
    Plan,
    find_rung,
    gpu_backend,
    on_gpu,
    to_cpu,
)
from labkit.cuda.border.torch_tensors import is_torch, is_torch_minifloat, torch_bytes
from labkit.errors import LabkitError
from labkit.packed import PackedTensor, pack
from labkit.packed.arrays import holds_pairs

ELEMENT_BYTES = (1, 2, 4, 8, 16)

# With this few rows or columns, most of a square tile's threads would have nothing to do.
NARROW_SIDE = 12


@dataclass(frozen=True)
class Matrix:
    """What a plan knows of the source. Strides count elements."""

    rows: int
    columns: int
    row_stride: int
    column_stride: int
    element_bytes: int
    align_bytes: int  # of the source's start and the target's

    @property
    def alignment(self) -> int:
        """The most elements that every row of both arrays starts and ends on a multiple of."""
        if self.column_stride != 1:
            return 1
        start = self.align_bytes // self.element_bytes
        return math.gcd(start, self.row_stride, self.rows, self.columns)


class TransposeRung(KernelRecord):
    """A block for each square tile."""

    def specialise(self, matrix: Matrix) -> dict[str, int]:
        return {}

    def blocks(self, matrix: Matrix, tile: int) -> int:
        return ceil_div(matrix.rows, tile) * ceil_div(matrix.columns, tile)

    @lru_cache(maxsize=256)  # noqa: B019 (records last as long as the process)
    def plan(self, matrix: Matrix) -> Plan:
        """From `source` to the contiguous `target`."""
        defines = self.specialise(matrix)
        kernel = self.kernel(ELEMENT_BYTES=matrix.element_bytes, **defines)
        blocks = self.blocks(matrix, defines.get("TILE", self.tile[0]))
        sizes = matrix.rows, matrix.columns, matrix.row_stride, matrix.column_stride
        args = (Address("source"), Address("target"), *sizes)
        return Plan.of(Launch(kernel, blocks, defines.get("THREADS", self.threads), args))


class _Vectorized(TransposeRung):
    def specialise(self, matrix: Matrix) -> dict[str, int]:
        return vectorized_defines(matrix.element_bytes, matrix.alignment)


class _Narrow(TransposeRung):
    def blocks(self, matrix: Matrix, tile: int) -> int:
        return ceil_div(max(matrix.rows, matrix.columns), tile)


def _scalar_rung(number: int, name: str, idea: str, *instructions: str) -> TransposeRung:
    return TransposeRung(
        name=name,
        file=f"transpose/{number:02}_{name}.cu",
        entry=f"transpose_{name}",
        idea=idea,
        instructions=("LDG", "STG", *instructions),
        tile=(32, 32),
        defines={"ELEMENT_BYTES": 4},
    )


VECTORIZED = _Vectorized(
    name="vectorized",
    file="transpose/05_vectorized.cu",
    entry="transpose_vectorized",
    idea="16-byte accesses, with squares turned round in registers",
    instructions=("LDG.E.128", "STS.128", "LDS", "STG.E.128"),
    tile=(64, 64),
    defines={"ELEMENT_BYTES": 4, "VECTOR": 4, "TILE": 64, "THREADS": 256},
)
LADDER = (
    _scalar_rung(1, "naive", "straight from source to target, with scattered writes"),
    _scalar_rung(2, "shared", "a shared tile makes both sides contiguous", "STS", "LDS"),
    _scalar_rung(3, "padded", "one more word a row clears the bank conflicts", "STS", "LDS"),
    _scalar_rung(4, "swizzled", "an XOR clears them with no wasted memory", "STS", "LDS"),
    VECTORIZED,
)
NARROW = _Narrow(
    name="narrow",
    file="transpose/narrow.cu",
    entry="transpose_narrow",
    idea="no tile, for a matrix with only a few rows or columns",
    instructions=("LDG", "STG"),
    tile=(256,),  # along the long side, one thread each
    defines={"ELEMENT_BYTES": 4},
)
KERNELS = (*LADDER, NARROW)

# For each element size in bytes: the side of the vectorized rung's tile, and its widest vector.
_TILE_AND_VECTOR = {1: (128, 8), 2: (128, 8), 4: (64, 4), 8: (32, 2), 16: (32, 1)}
# One element at a time, a tile of 64 is fastest on an H100, with this many threads.
_UNALIGNED_THREADS = {1: 128, 2: 256, 4: 512, 8: 256}


def transpose(x: Any, kernel: str | None = None) -> Any:
    """A new, contiguous array that holds the transpose of the 2-D array or packed tensor `x`.

    The result is on the same device: a NumPy array, a CuPy array, or a packed tensor if `x` is one
    or holds FP8 on the GPU. Any strides will do. On the GPU, the work is queued on the current
    stream, and `kernel` picks a rung: "naive", "shared", "padded", "swizzled" or "vectorized".

    >>> transpose(np.arange(6).reshape(2, 3))
    array([[0, 3],
           [1, 4],
           [2, 5]])
    """
    rung = None if kernel is None else find_rung(LADDER, kernel)
    if holds_pairs(x):
        x = pack(x)
    elif not hasattr(x, "shape"):
        x = _as_matrix(x)
    if len(x.shape) != 2:
        raise LabkitError(
            f"transpose takes a 2-D array, but x has the shape {tuple(x.shape)}. Reshape it first."
        )
    if isinstance(x, PackedTensor):
        return x.T.copy()  # as `.contiguous()`, but never a view of `x`
    if not on_gpu(x):
        return (to_cpu(x) if is_torch(x) else np.asanyarray(x)).T.copy()
    with gpu_backend(x) as backend:
        is_fp8 = is_torch_minifloat(x)
        target = transpose_on(backend, backend.take(torch_bytes(x) if is_fp8 else x), rung)
        return PackedTensor.frombuffer(target, x.dtype, target.shape) if is_fp8 else target


def transpose_on(
    backend: Backend, source: Any, rung: TransposeRung | None = None, target: Any = None
) -> Any:
    """The transpose of one of the back end's arrays, in the contiguous `target` or a new one."""
    if target is None:
        target = backend.empty(source.shape[::-1], source.dtype)
    if source.size == 0:
        return target
    size, start = source.itemsize, backend.address(source)
    if size not in ELEMENT_BYTES or any(n % size for n in (start, *source.strides)):
        raise LabkitError(
            f"The GPU moves aligned elements of 1, 2, 4, 8 or 16 bytes, but x has {size}-byte "
            f"elements at {start:#x}, with byte strides {source.strides}. "
            "Copy it into a plain numeric array first."
        )
    (rows, columns), shorter_side = source.shape, min(source.shape)
    row_stride, column_stride = (stride // size for stride in source.strides)
    if rung is None and (shorter_side == 1 or 0 < abs(row_stride) < abs(column_stride)):
        # The source already runs the target's way, so there is nothing to turn round.
        target[...] = source.T
        return target
    rung = rung or (NARROW if shorter_side <= NARROW_SIDE else VECTORIZED)
    align_bytes = math.gcd(start, backend.address(target), max(ELEMENT_BYTES))
    matrix = Matrix(rows, columns, row_stride, column_stride, size, align_bytes)
    backend.run(rung.plan(matrix), source=source, target=target)
    return target


def vectorized_defines(element_bytes: int, alignment: int) -> dict[str, int]:
    """How to specialise the vectorized rung if everything is a multiple of `alignment` elements.

    >>> vectorized_defines(4, alignment=6)
    {'VECTOR': 2, 'TILE': 64, 'THREADS': 256}
    """
    tile, widest = _TILE_AND_VECTOR[element_bytes]
    vector = math.gcd(widest, alignment)
    threads = VECTORIZED.threads
    if vector == 1 and element_bytes in _UNALIGNED_THREADS:
        tile, threads = 64, _UNALIGNED_THREADS[element_bytes]
    return {"VECTOR": vector, "TILE": tile, "THREADS": threads}


def _as_matrix(x: Any) -> np.ndarray:
    try:
        return np.asarray(x)
    except ValueError as error:
        raise LabkitError(f"x is no array: {error} Give rows of equal length.") from error
