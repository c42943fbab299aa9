"""Layouts, their algebra, swizzles and the text that spells them."""

from labkit.layout.algebra.coalesce import coalesce, filter, flatten
from labkit.layout.algebra.complement import complement
from labkit.layout.algebra.composition import composition
from labkit.layout.algebra.divide import flat_divide, logical_divide, tiled_divide, zipped_divide
from labkit.layout.algebra.inverse import left_inverse, max_common_vector, right_inverse
from labkit.layout.algebra.local import local_partition, local_tile
from labkit.layout.algebra.product import (
    blocked_product,
    flat_product,
    logical_product,
    make_ordered_layout,
    raked_product,
    tile_to_shape,
    tiled_product,
    zipped_product,
)
from labkit.layout.algebra.recast import downcast, upcast
from labkit.layout.algebra.refusal import NoLayoutError
from labkit.layout.algebra.steps import Steps, steps
from labkit.layout.atoms import ATOMS, CopyAtom, MmaAtom, atom
from labkit.layout.basis import Basis
from labkit.layout.blackwell import scale_tiles
from labkit.layout.coordinates import CoordinateLayout, make_identity_tensor
from labkit.layout.fragments import Fragments
from labkit.layout.kinds import AnyLayout, AnySwizzle
from labkit.layout.layout import Layout, cosize, make_layout, size
from labkit.layout.pasted import Pasted
from labkit.layout.swizzle import Swizzle, XorMap
from labkit.layout.swizzled import SwizzledLayout, plain_part
from labkit.layout.table import layout_table, print_layout
from labkit.layout.text.parse import parse_layout
from labkit.layout.text.syntax import ParseError
from labkit.layout.text.tilings import parse_tiling
from labkit.layout.thread_value import make_layout_tv, partition
from labkit.layout.tiling import Tiling

__all__ = [
    "ATOMS",
    "AnyLayout",
    "AnySwizzle",
    "Basis",
    "CoordinateLayout",
    "CopyAtom",
    "Fragments",
    "Layout",
    "MmaAtom",
    "NoLayoutError",
    "ParseError",
    "Pasted",
    "Steps",
    "Swizzle",
    "SwizzledLayout",
    "Tiling",
    "XorMap",
    "atom",
    "blocked_product",
    "coalesce",
    "complement",
    "composition",
    "cosize",
    "downcast",
    "filter",
    "flat_divide",
    "flat_product",
    "flatten",
    "layout_table",
    "left_inverse",
    "local_partition",
    "local_tile",
    "logical_divide",
    "logical_product",
    "make_identity_tensor",
    "make_layout",
    "make_layout_tv",
    "make_ordered_layout",
    "max_common_vector",
    "parse_layout",
    "parse_tiling",
    "partition",
    "plain_part",
    "print_layout",
    "raked_product",
    "right_inverse",
    "scale_tiles",
    "size",
    "steps",
    "tile_to_shape",
    "tiled_divide",
    "tiled_product",
    "upcast",
    "zipped_divide",
    "zipped_product",
]
