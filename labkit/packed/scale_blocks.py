"""Which elements share a scale."""

import math
from dataclasses import dataclass
from typing import Any

from labkit.arithmetic import ceil_div
from labkit.errors import LabkitError
from labkit.packed.arrays import as_shape

SCALINGS = ("tensor", "row", "block", "mx")
_DEFAULT_BLOCK = {"block": 128, "mx": 32}


@dataclass(frozen=True)
class ScaleBlocks:
    """An array seen as a matrix, with all its leading axes as rows, and cut into blocks.

    A `height` or `width` of 0 is the whole axis. The last block along an axis may be short.
    """

    shape: tuple[int, ...]
    height: int
    width: int

    @classmethod
    def checked(cls, shape: tuple[int, ...], scale: str, block: Any) -> "ScaleBlocks":
        """The blocks that a user's keywords ask for."""
        if scale in ("tensor", "row") and block is not None:
            raise LabkitError(f'block is for scale="block" or "mx", but scale is "{scale}".')
        if scale == "tensor":
            return cls(shape, 0, 0)
        if not shape:
            raise LabkitError(f'scale="{scale}" needs an axis. For one number, use scale="tensor".')
        if scale == "row":
            return cls(shape, 1, 0)
        sides = as_shape(_DEFAULT_BLOCK[scale] if block is None else block)
        if len(sides) not in (1, 2) or 0 in sides:
            raise LabkitError(
                f"block is a length along the last axis, or (rows, columns), each at least 1, "
                f"but got {block!r:.60}."
            )
        height, width = (1, *sides)[-2:]
        if height > 1 and len(shape) != 2:
            raise LabkitError(
                f"Blocks of {height} rows need a matrix, but the shape is {shape}. "
                "Reshape it to (rows, K)."
            )
        return cls(shape, height, width)

    @property
    def rows(self) -> int:
        return math.prod(self.shape[:-1])

    @property
    def columns(self) -> int:
        return self.shape[-1] if self.shape else 1

    @property
    def grid(self) -> tuple[int, int]:
        """How many blocks there are, down and across."""
        down = ceil_div(self.rows, self.height) if self.height else 1
        return down, ceil_div(self.columns, self.width) if self.width else 1

    @property
    def scale_shape(self) -> tuple[int, ...]:
        """The shape of the scales that users see."""
        if self.height == 0:
            return ()
        return (*self.shape[:-1], self.grid[1]) if self.height == 1 else self.grid
