"""What values and scales remember of their blocks, for a GEMM that is given the two apart."""

import math
import weakref
from functools import partial
from typing import Any

import numpy as np

from labkit.cuda.border.owners import as_result
from labkit.errors import LabkitError
from labkit.formats.scales import ScaleBlocks
from labkit.packed.tensor import PackedTensor

Sides = tuple[int, int]  # the height and width of a block
# The sides that are known to the very array of scales, to the values, and to the scales' dtype.
BlockMarks = tuple[Sides | None, Sides | None, Sides | None]

# The scales of `quantize` are plain arrays, so what each one covers is kept here, by its id. The
# weak reference removes the entry when the array goes.
_BLOCK_OF_SCALES: dict[int, tuple[Sides, weakref.ref[Any]]] = {}
# A copy has another id, but the same dtype. So where the shape of the scales would mislead a GEMM,
# their dtype carries the sides too, under this key. Not always, because `np.save` warns of it.
_BLOCK_KEY = "labkit block"


def mark(values: PackedTensor, scales: Any, blocks: ScaleBlocks) -> None:
    """Record on the values, and on this very array of scales, what each scale covers."""
    block = values._scale_block = blocks.height, blocks.width
    if isinstance(scales, PackedTensor):
        scales._scale_block = block
    elif scales.ndim:
        forget = partial(_BLOCK_OF_SCALES.pop, id(scales))
        _BLOCK_OF_SCALES[id(scales)] = block, weakref.ref(scales, forget)


def with_marked_dtype(scales: Any, blocks: ScaleBlocks) -> Any:
    """A view of float32 scales whose copies also tell what each scale covers."""
    marked = np.dtype(np.float32, metadata={_BLOCK_KEY: (blocks.height, blocks.width)})
    return as_result(scales.view(marked))


def block_marks(values: PackedTensor, scales: Any, dtype: Any) -> BlockMarks:
    """What values, and scales of `dtype` that are given apart, remember of `quantize`."""
    if isinstance(scales, PackedTensor):
        return scales._scale_block, values._scale_block, None
    own, _ = _BLOCK_OF_SCALES.get(id(scales), (None, None))
    metadata = getattr(dtype, "metadata", None)
    return own, values._scale_block, metadata.get(_BLOCK_KEY) if metadata else None


def marked_blocks(
    marks: BlockMarks, shape: tuple[int, ...], scales_shape: tuple[int, ...], name: str
) -> ScaleBlocks | None:
    """What the scales called `name` cover in a matrix of `shape`, if the marks tell.

    >>> from labkit import quantize
    >>> columns = quantize(np.ones((4, 4)), "e4m3", "block", block=(4, 1))
    >>> marks = block_marks(columns.values, columns.scales * 2, np.float32)
    >>> marked_blocks(marks, (4, 4), (1, 4), "a_scale")
    ScaleBlocks(shape=(4, 4), height=4, width=1)
    """
    of_scales, of_values, of_dtype = marks
    block = of_scales or of_values or of_dtype
    if block is None or math.prod(scales_shape) == 1:
        return None
    blocks = ScaleBlocks(shape, *block)
    if scales_shape == blocks.grid and of_values in (None, block):
        return blocks
    if of_scales is not None:
        raise LabkitError(
            f"{name} was made by quantize for other values: its shape {scales_shape} and blocks do "
            f"not fit this operand of shape {shape}. Pass the whole result of quantize."
        )
    return None
