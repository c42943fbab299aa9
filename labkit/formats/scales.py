"""How scales cover a matrix: the one description for quantising, the GEMM and checkpoints."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from labkit.arithmetic import ceil_div, power_of_two_from
from labkit.errors import LabkitError
from labkit.formats.shapes import as_shape

SCALINGS = ("tensor", "row", "block", "mx")
MX_WIDTH = 32
_DEFAULT_BLOCK = {"block": 128, "mx": MX_WIDTH, "nvfp4": 16}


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
            return _shared_blocks(shape, 0, 0)
        if not shape:
            raise LabkitError(f'scale="{scale}" needs an axis. For one number, use scale="tensor".')
        if scale == "row":
            return _shared_blocks(shape, 1, 0)
        try:
            sides = (_DEFAULT_BLOCK[scale],) if block is None else as_shape(block)
        except LabkitError:
            sides = ()  # its message would speak of a shape
        if len(sides) not in (1, 2) or 0 in sides:
            raise LabkitError(
                "block is a length along the last axis, or (rows, columns), each at least 1 and "
                f'an integer, but got {block!r:.60}. For whole rows, use scale="row".'
            )
        height, width = (1, *sides)[-2:]
        if height > 1 and len(shape) != 2:
            raise LabkitError(
                f"Blocks of {height} rows need a matrix, but the shape is {shape}. "
                "Reshape it to (rows, K)."
            )
        return _shared_blocks(shape, height, width)

    @classmethod
    def customary(cls, shape: tuple[int, ...], grid: tuple[int, int]) -> "ScaleBlocks | None":
        """The blocks behind a `grid` of scales in a file, which does not record their sides.

        The custom is a power of two, with a short last block. None if no equal blocks fit.

        >>> ScaleBlocks.customary((576, 192), grid=(5, 1))
        ScaleBlocks(shape=(576, 192), height=128, width=0)
        """
        whole = cls(shape, 0, 0)
        height, width = map(_customary_side, (whole.rows, whole.columns), grid)
        return None if height is None or width is None else cls(shape, height, width)

    @property
    def rows(self) -> int:
        return math.prod(self.shape[:-1])

    @property
    def columns(self) -> int:
        return self.shape[-1] if self.shape else 1

    @cached_property
    def grid(self) -> tuple[int, int]:
        """How many blocks there are, down and across."""
        down = ceil_div(self.rows, self.height) if self.height else 1
        return down, ceil_div(self.columns, self.width) if self.width else 1

    @property
    def count(self) -> int:
        return math.prod(self.grid)

    @cached_property
    def scale_shape(self) -> tuple[int, ...]:
        """The shape of the scales that users see."""
        if self.height == self.width == 0:
            return ()
        return (*self.shape[:-1], self.grid[1]) if self.height == 1 else self.grid

    @cached_property
    def is_mistakable(self) -> bool:
        """Whether its scales have the shape of those for rows or for blocks of 128, but are not.

        >>> [ScaleBlocks((4, 192), 1, width).is_mistakable for width in (64, 96, 128, 192)]
        [False, True, False, False]
        """
        side = _DEFAULT_BLOCK["block"]
        usual = [ScaleBlocks(self.shape, *sides) for sides in ((1, 0), (1, side), (side, side))]
        is_like_rows = self.rows > 1 and self.grid == (1, self.rows)
        return is_like_rows or any(
            other.grid == self.grid and other._cuts != self._cuts for other in usual
        )

    @property
    def _cuts(self) -> tuple[int, int]:
        """The sides of a block, with 0 for an axis that one block covers."""
        down, across = self.grid
        return self.height * (down > 1), self.width * (across > 1)

    @property
    def sizes(self) -> np.ndarray:
        """How many elements each block of the grid has.

        >>> ScaleBlocks((3, 5), 2, 4).sizes.tolist()
        [[8, 2], [4, 1]]
        """
        axes = zip((self.rows, self.columns), (self.height, self.width), self.grid, strict=True)
        down, across = (
            np.minimum(side or length, length - side * np.arange(count))
            for length, side, count in axes
        )
        return np.outer(down, across)

    def block_rows(self, rows: range) -> np.ndarray:
        """For each of these rows, the row of the grid that holds its scales."""
        return np.arange(rows.start, rows.stop) // (self.height or self.rows or 1)

    def block_columns(self, columns: range) -> np.ndarray:
        width = self.width or self.columns or 1
        return np.arange(columns.start, columns.stop, columns.step) // width

    def spread(self, scales: np.ndarray, rows: range, columns: range) -> np.ndarray:
        """The scale of each element in a part of the matrix.

        >>> ScaleBlocks((2, 5), 1, 3).spread(np.array([[1, 2], [3, 4]]), range(1, 2), range(5))
        array([[3, 3, 3, 4, 4]])
        """
        across = self.block_columns(columns)
        band = scales.reshape(self.grid)[self.block_rows(rows), across[0] : across[-1] + 1]
        return band.repeat(np.bincount(across - across[0]), axis=1)


# A loop asks for the same few again and again, and each keeps what it has worked out.
_shared_blocks = lru_cache(maxsize=256)(ScaleBlocks)


def _customary_side(length: int, count: int) -> int | None:
    if count == 1:
        return 0
    if not 1 < count <= length:
        return None
    shortest = ceil_div(length, count)
    power_of_two = power_of_two_from(shortest)
    if ceil_div(length, power_of_two) == count:
        return power_of_two
    return shortest if length % count == 0 else None
