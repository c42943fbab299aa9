"""Layouts, their algebra, swizzles and the text that spells them."""

from labkit.layout.layout import Layout, make_layout
from labkit.layout.measures import cosize, size
from labkit.layout.pasted import Pasted
from labkit.layout.swizzle import Swizzle, XorMap
from labkit.layout.swizzled import AnyLayout, SwizzledLayout, plain_part

__all__ = [
    "AnyLayout",
    "Layout",
    "Pasted",
    "Swizzle",
    "SwizzledLayout",
    "XorMap",
    "cosize",
    "make_layout",
    "plain_part",
    "size",
]
