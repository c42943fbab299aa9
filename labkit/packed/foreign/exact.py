"""A Quantized in another format's terms, where that changes none of its numbers.

Each function refuses with the cause if it would. `target` names the format, for that message.
"""

from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.formats.scales import ScaleBlocks
from labkit.packed.foreign.block_types import BLOCK_TYPES
from labkit.packed.quantized import Quantized
from labkit.packed.tensor import PackedTensor


def refusal(target: str, cause: str) -> LabkitError:
    message = f"This tensor cannot be written as {target} without change: {cause}"
    if target in BLOCK_TYPES:
        format = "ternary" if target == "I2_S" else target
        message += f' To round it again, use lk.quantize(tensor.dequantize(), "{format}").'
    return LabkitError(message)


def scales_as(tensor: Quantized, dtype: np.dtype, target: str) -> np.ndarray:
    """The grid of scales in `dtype`, with the tensor's own scale multiplied in."""
    scales = tensor.scales
    scales = scales.to_ml_dtypes() if isinstance(scales, PackedTensor) else scales
    if scales.dtype == dtype and tensor.tensor_scale is None:
        return scales.reshape(tensor.blocks.grid)
    exact = tensor.float_scales().reshape(tensor.blocks.grid)
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = exact.astype(dtype)
    changed = (narrow.astype(np.float32) != exact) & ~np.isnan(exact)
    if changed.any():
        raise refusal(
            target, f"its scales are {dtype.name}, which does not hold {exact[changed][0]:.9g}."
        )
    return narrow


def regrouped(grid: np.ndarray, blocks: ScaleBlocks, width: int, target: str) -> np.ndarray:
    """From an entry for each of `blocks`, one for each `width` values of each row."""
    if blocks.grid[1] > 1 and blocks.width % width:
        raise refusal(
            target, f"it has a scale for each {width} values, not for each {blocks.width}."
        )
    across = blocks.block_columns(range(0, blocks.columns, width))
    return grid[blocks.block_rows(range(blocks.rows))][:, across]


def refuse_column_order(tensor: Quantized, target: str) -> None:
    order: Any = tensor.column_order
    if order is not None and (order != np.arange(len(order))).any():
        raise refusal(target, "it has no place for act-order, whose groups are scattered.")
