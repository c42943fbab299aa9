"""Learn and test how bits are laid out and moved on a GPU: predict, run, compare."""

from labkit.cuda import Kernel
from labkit.errors import LabkitError
from labkit.layout import Layout, Swizzle, cosize, size
from labkit.viz import show

__all__ = ["Kernel", "LabkitError", "Layout", "Swizzle", "cosize", "show", "size"]
