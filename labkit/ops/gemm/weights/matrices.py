"""The operands of `lk.gemm` that are plain arrays: reading them, and lining their rows up."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from ml_dtypes import bfloat16

from labkit.arithmetic import ceil_div
from labkit.cuda import Address, KernelRecord
from labkit.cuda.border.arrays import gpu_geometry
from labkit.cuda.border.torch_tensors import Geometry
from labkit.cuda.plan import Draft
from labkit.cuda.reals import cuda_type
from labkit.errors import LabkitError
from labkit.packed import PackedTensor
from labkit.packed.arrays import as_array, is_minifloat
from labkit.packed.placement import Leaf, merged_axis

GATHER_ROWS = KernelRecord(
    name="gather rows",
    file="gemm_weights/gather_rows.cu",
    entry="gather_rows",
    idea="rows of any strides to 16-byte boundaries, with their columns in any order",
    instructions=("LDG", "STG.E.128"),
    defines={"ELEMENT": "uint16_t"},
)
KERNELS = (GATHER_ROWS,)

RUN_COLUMNS = 8
_HALF_TYPES = (np.float16, bfloat16)


class Matrix(NamedTuple):
    """An array with all its leading axes as rows. The strides count elements."""

    rows: int
    columns: int
    row_stride: int | None  # None if the rows are not evenly spaced
    column_stride: int
    type: str  # as the kernels call it
    element_bytes: int


def read_halves(name: str, given: Any, or_float32: bool = False) -> tuple[Any, Geometry, bool]:
    """A float16 or bfloat16 array that a plan can take, its geometry, and if it is on the GPU."""
    geometry = gpu_geometry(given)
    if geometry is None:
        if isinstance(given, PackedTensor) or is_minifloat(given):
            raise LabkitError(
                f"{name} holds {given.dtype} codes with no scales. Pass the result of lk.quantize, "
                "or give packed codes their scales with lk.Quantized.from_parts."
            )
        kind, given = type(given).__name__, as_array(given, name)
        if given.ndim == 0 and given.dtype.kind in "OSU":  # NumPy has only wrapped it
            raise LabkitError(
                f"{name} must be an array or a Quantized, but got {kind}. lk.load_weights, "
                "Quantized.frombuffer and a torch layer's .weight.quantized() each give one."
            )
        geometry = gpu_geometry(given)
    is_on_gpu = geometry is not None
    geometry = geometry or (given.shape, given.strides, given.dtype)
    if geometry[2].type not in _HALF_TYPES and not (or_float32 and geometry[2] == np.float32):
        raise LabkitError(
            f"{name} holds {geometry[2].name}, but must be float16, bfloat16 or a result of "
            'lk.quantize. Convert it, as in .astype("float16"), or .half() for torch.'
        )
    return given, geometry, is_on_gpu


@lru_cache(maxsize=1024)
def matrix_of(geometry: Geometry) -> Matrix:
    """
    >>> matrix_of(((2, 3, 8), (96, 32, 2), np.dtype(np.float16)))
    Matrix(rows=6, columns=8, row_stride=16, column_stride=1, type='float16', element_bytes=2)
    """
    (*batch, columns), strides_bytes, dtype = geometry
    *batch_strides, column_stride = (stride // dtype.itemsize for stride in strides_bytes)
    leaves = merged_axis(map(Leaf, reversed(batch), reversed(batch_strides)))
    row_stride = leaves[0].stride if len(leaves) == 1 else None
    kind = cuda_type(dtype)
    return Matrix(math.prod(batch), columns, row_stride, column_stride, kind, dtype.itemsize)


def aligned_rows(
    draft: Draft, name: str, matrix: Matrix, is_aligned: bool, column_order: Address | None = None
) -> Address:
    """The array itself where the kernels can read it as it lies; else a copy."""
    rows, columns, row_stride, column_stride, _, element_bytes = matrix
    is_dense = column_stride == 1 and (rows == 1 or row_stride == columns)
    is_ready = is_dense and is_aligned and columns % RUN_COLUMNS == 0 and column_order is None
    if is_ready or columns == 0:
        return Address(name)
    runs = rows * ceil_div(columns, RUN_COLUMNS)
    copy = draft.scratch(f"{name}_aligned", runs * RUN_COLUMNS * element_bytes)
    args = (Address(name), row_stride, column_stride, column_order, rows, columns, copy)
    draft.prepare(GATHER_ROWS.launch(runs, args, ELEMENT=f"uint{8 * element_bytes}_t"))
    return copy
