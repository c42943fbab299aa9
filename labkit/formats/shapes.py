"""Shapes as users give them."""

import operator
from typing import Any

import numpy as np

from labkit.errors import LabkitError


def as_shape(shape: Any) -> tuple[int, ...]:
    """A tuple of sizes, from one size or a sequence of them.

    >>> as_shape(5), as_shape([2, np.int64(3)])
    ((5,), (2, 3))
    """
    try:
        sizes = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    except TypeError as error:
        raise LabkitError(f"A shape is made of integers, but got {shape!r:.60}.") from error
    if min(sizes, default=0) < 0:
        raise LabkitError(f"Sizes cannot be negative, but the shape is {sizes}. Give each in full.")
    if max(sizes, default=0) >= 2**63:
        raise LabkitError(f"Sizes must fit in 63 bits, but the shape is {sizes!r:.100}.")
    return sizes
