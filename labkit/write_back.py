"""A kernel, simulated or real, works on copies of NumPy arrays. This puts its results back."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from labkit.errors import LabkitError


def write_back(changed: Sequence[tuple[str, np.ndarray, np.ndarray]]) -> None:
    """Store each (name, array, new values), or none of them if a write would be lost.

    Pass only the arrays that the kernel changed: an untouched input may be a view of an output.
    """
    for name, array, _ in changed:
        if not array.flags.writeable:
            raise LabkitError(f"The kernel wrote to {name}, which is read-only. Pass a copy.")
    for (name, array, _), (other_name, other, _) in combinations(changed, 2):
        if np.shares_memory(array, other):
            raise LabkitError(
                f"The kernel wrote to {name} and {other_name}, which overlap, but each "
                "array is copied on its own, so writes would be lost. Pass one array twice."
            )
    for _, array, values in changed:
        array[...] = values
