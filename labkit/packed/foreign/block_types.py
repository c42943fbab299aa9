"""The block types of GGUF files: where each keeps its codes and its scale."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from ml_dtypes import float8_e8m0fnu

from labkit.errors import LabkitError
from labkit.formats import ElementType, element_type
from labkit.layout import Layout, size

_CHECK_THE_SHAPE = (
    "A shape counts values, in NumPy's order; GGUF's own tools list the axes backwards."
)


@dataclass(frozen=True)
class BlockType:
    """A run of values along the last axis, stored as codes with a scale beside them."""

    name: str
    values: str  # the element type that labkit holds them in
    layout: Layout  # from a value's place in the block to its code's place among the codes
    scale_dtype: np.dtype
    bias: int = 0  # what is added to a value to make its code
    scale_place: str = "before"  # or "after" each block's codes, or once at the tensor's "end"

    @property
    def dtype(self) -> ElementType:
        return element_type(self.values)

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest integer. Ternary types leave one of their four codes spare."""
        half = 2 ** (self.dtype.bits - 1)
        return (-1, 1) if self.values == "int2" else (-half, half - 1)

    @property
    def width(self) -> int:
        return size(self.layout)

    @cached_property
    def places(self) -> np.ndarray:
        """The layout's offsets, counted from the lowest, since a stride may be negative."""
        offsets = np.array([self.layout(index) for index in range(self.width)])
        return offsets - offsets.min()

    @cached_property
    def record(self) -> np.dtype:
        """One block, as a C struct."""
        codes = ("codes", np.uint8, self.width * self.dtype.bits // 8)
        scale = ("scale", self.scale_dtype)
        orders: dict[str, Any] = {"before": [scale, codes], "after": [codes, scale], "end": [codes]}
        return np.dtype(orders[self.scale_place])

    @property
    def tail_bytes(self) -> int:
        """What follows the last block: a scale for all, padded to GGUF's alignment."""
        return 32 if self.scale_place == "end" else 0

    @property
    def nearest_recipe(self) -> str:
        """The arguments of `quantize` for like values and blocks, which may be short."""
        if self.scale_dtype == _E8M0:
            return f'"{self.values}", "mx"'
        format = "ternary" if self.values == "int2" else self.values
        return f'"{format}", "block", block={self.width}'

    def count_blocks(self, shape: tuple[int, ...], way_out: str = _CHECK_THE_SHAPE) -> int:
        """Blocks that have no scale of their own may run on from one row into the next."""
        what, axes = ("tensor", shape) if self.tail_bytes else ("row", shape[-1:])
        if math.prod(axes) % self.width:
            raise LabkitError(
                f"{self.name} has no short blocks, so a {what} must hold a multiple of "
                f"{self.width} values, but the shape is {shape}. {way_out}"
            )
        return math.prod(shape) // self.width

    def nbytes(self, shape: tuple[int, ...]) -> int:
        """The length of a tensor of this shape.

        >>> BLOCK_TYPES["Q4_0"].nbytes((2, 64))
        72
        """
        return self.count_blocks(shape) * self.record.itemsize + self.tail_bytes


_HALF, _SINGLE, _E8M0 = np.dtype("<f2"), np.dtype("<f4"), np.dtype(float8_e8m0fnu)
# Values 0..15 are in the low halves of sixteen bytes, and 16..31 in the high halves.
_LOW_THEN_HIGH = Layout((16, 2), (2, 1))

BLOCK_TYPES = {
    each.name: each
    for each in (
        BlockType("Q4_0", "int4", _LOW_THEN_HIGH, _HALF, bias=8),
        BlockType("Q8_0", "int8", Layout(32, 1), _HALF),
        BlockType("MXFP4", "e2m1", _LOW_THEN_HIGH, _E8M0),
        BlockType("TQ2_0", "int2", Layout((32, 4, 2), (4, 1, 128)), _HALF, 1, "after"),
        # As half a block of TQ2_0, but each byte is filled from its high bits down.
        BlockType("I2_S", "int2", Layout((32, 4), (4, -1)), _SINGLE, 1, "end"),
    )
}


def block_type_named(name: Any) -> BlockType | None:
    """The type of that name in any case, or of that member of `gguf.GGMLQuantizationType`."""
    return BLOCK_TYPES.get(_spelling(name))


def find_block_type(name: Any) -> BlockType:
    if (found := block_type_named(name)) is None:
        raise LabkitError(
            f"{_spelling(name)!r:.60} is not a block type that labkit reads or writes. "
            f"Choose from {', '.join(BLOCK_TYPES)}."
        )
    return found


def _spelling(name: Any) -> str:
    return str(getattr(name, "name", name)).strip().upper().removeprefix("GGML_TYPE_")
