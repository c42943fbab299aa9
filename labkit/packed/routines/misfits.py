"""Refusing a value that its element type does not hold, by index."""

from typing import Any

import numpy as np

from labkit.cuda.border.arrays import is_ml_dtype, to_float32
from labkit.errors import LabkitError
from labkit.formats import ElementType, Overflow


def check_block(
    block: Any, dtype: ElementType, overflow: Overflow, first_index: int, shape: tuple[int, ...]
) -> None:
    """Raise for the first misfit in a 1-D block, cut at `first_index` from an array of `shape`."""
    position = dtype.first_misfit(block, overflow)
    if position is not None:
        where = name_element(first_index + position, shape)
        raise LabkitError(dtype.explain_misfit(block[position].item(), where))


def widen_bfloat16(values: Any) -> Any:
    """The kernels read bfloat16 as it is, but checks made with NumPy or CuPy need float32."""
    return to_float32(values) if is_ml_dtype(values.dtype) else values


def name_element(flat_index: int, shape: tuple[int, ...]) -> str:
    """How a message points at one element.

    >>> name_element(12, (4, 4))
    'values[3, 0]'
    """
    if not shape:
        return "the value"
    return f"values[{', '.join(map(str, np.unravel_index(flat_index, shape)))}]"
