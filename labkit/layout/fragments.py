"""A tile together with the thread-value layout that deals it out."""

import reprlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from labkit.errors import LabkitError
from labkit.layout.kinds import AnyLayout
from labkit.layout.layout import Layout
from labkit.layout.limits import check_listable
from labkit.layout.swizzled import plain_part


@dataclass(frozen=True)
class Fragments:
    """What each thread holds of a tile of `shape`, (rows, columns).

    `layout` maps (thread, value) to the column-major index `row + rows * column`. It need not be
    right: `missing`, `repeated` and `outside` count what is wrong with it.

    >>> pairs = Fragments(Layout((4, 2), (2, 1)), (2, 4))
    >>> pairs.held_by(3), pairs.is_exact
    ([(0, 3), (1, 3)], True)
    """

    layout: AnyLayout
    shape: tuple[int, int]
    name: str = ""
    element_bits: int | None = None

    def __post_init__(self) -> None:
        if plain_part(self.layout).rank != 2:
            raise LabkitError(
                f"A thread-value layout has two modes, (thread, value), but {self.layout} has "
                f"{self.layout.rank}. Group its modes into two."
            )
        tile = Layout(self.shape)
        if tile.rank != 2:
            raise LabkitError(f"A tile's shape is (rows, columns), not {reprlib.repr(self.shape)}.")
        check_listable(tile.size, f"The tile {tile.shape}")
        object.__setattr__(self, "shape", (tile[0].size, tile[1].size))

    @cached_property
    def threads(self) -> int:
        return self.layout[0].size

    @cached_property
    def values(self) -> int:
        """How many elements each thread holds."""
        return self.layout[1].size

    @cached_property
    def indices(self) -> NDArray[np.int64]:
        """The tile index that each [thread, value] holds."""
        return self.layout.offsets().reshape(self.values, self.threads).T

    @cached_property
    def holders(self) -> NDArray[np.int64]:
        """How many (thread, value) pairs hold each [row, column]."""
        rows, columns = self.shape
        inside = self.indices[(self.indices >= 0) & (self.indices < rows * columns)]
        return np.bincount(inside, minlength=rows * columns).reshape(columns, rows).T

    @property
    def missing(self) -> int:
        """How many elements of the tile no thread holds."""
        return int((self.holders == 0).sum())

    @property
    def repeated(self) -> int:
        """How many elements of the tile are held more than once."""
        return int((self.holders > 1).sum())

    @property
    def outside(self) -> int:
        """How many (thread, value) pairs point outside the tile."""
        return self.layout.size - int(self.holders.sum())

    @property
    def is_exact(self) -> bool:
        """Whether every element is held exactly once, and nothing else is."""
        return not (self.missing or self.repeated or self.outside)

    def first_holder(self, row: int, column: int) -> tuple[int, int] | None:
        """The lowest (thread, value) that holds an element, or None."""
        if not (0 <= row < self.shape[0] and 0 <= column < self.shape[1]):
            raise LabkitError(f"({row}, {column}) is outside the tile of shape {self.shape}.")
        if not self.holders[row, column]:
            return None
        return divmod(int(self._first_holders[row + self.shape[0] * column]), self.values)

    @cached_property
    def _first_holders(self) -> NDArray[np.int64]:
        indices, first = np.unique(self.indices, return_index=True)
        inside = (indices >= 0) & (indices < self.holders.size)
        holders = np.zeros(self.holders.size, np.int64)
        holders[indices[inside]] = first[inside]
        return holders

    def held_by(self, thread: int) -> list[tuple[int, int]]:
        """The (row, column) of each value of `thread`, in the order of its registers."""
        indices = self.layout(thread, np.arange(self.values)).tolist()
        return [(index % self.shape[0], index // self.shape[0]) for index in indices]
