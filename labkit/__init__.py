"""Learn and test how bits are laid out and moved on a GPU: predict, run, compare."""

from labkit.errors import LabkitError

__all__ = ["LabkitError"]
