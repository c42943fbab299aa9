"""Other ways to see the same bits: reshaped, tiled, or cut into elements of another width."""

import math
import re
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.formats import bytes_needed
from labkit.formats.shapes import as_shape
from labkit.formats.spellings import type_name
from labkit.layout import Layout, make_layout, zipped_divide
from labkit.packed.arrays import address_of
from labkit.packed.placement import Axis, Leaf, Placement, axes_of, merged_axis
from labkit.packed.strided import view_by_leaves


class ExportError(LabkitError, BufferError):
    """DLPack has its consumers catch BufferError."""


def resolve_shape(shape: Any, size: int) -> tuple[int, ...]:
    """A shape of `size` elements, with its one -1 worked out.

    >>> resolve_shape((-1, 4), size=12)
    (3, 4)
    """
    given = list(shape) if np.iterable(shape) else [shape]
    if given.count(-1) == 1:
        others = math.prod(as_shape([entry for entry in given if entry != -1]))
        given[given.index(-1)] = size // max(others, 1)
    sizes = as_shape(given)
    if math.prod(sizes) != size:
        raise LabkitError(f"The shape {shape} does not hold the tensor's {size} elements.")
    return sizes


def reshaped(placement: Placement, shape: tuple[int, ...]) -> Placement | None:
    """The same elements in the same order under another shape, if its axes cut leaves evenly."""
    if placement.is_run:
        return placement.rearranged(Placement.dense(shape, placement.element_bits).axes)
    leaves = list(placement.leaves)
    axes: list[Axis] = []
    for size in reversed(shape):
        axis = []
        while size > 1:
            leaf = leaves.pop(0)
            taken = min(size, leaf.size)
            if size % taken or leaf.size % taken:
                return None
            axis.append(Leaf(taken, leaf.stride))
            if taken < leaf.size:
                leaves.insert(0, Leaf(leaf.size // taken, leaf.stride * taken))
            size //= taken
        axes.insert(0, merged_axis(axis))
    return placement.rearranged(axes)


def tiled(placement: Placement, tiler: Any) -> Placement:
    """Axes that choose a tile, then axes within it: CuTe's `zipped_divide`, halves swapped."""
    if not isinstance(tiler, Layout):
        tiler = tuple(tiler) if isinstance(tiler, tuple | list) else (tiler,)
        if len(tiler) != len(placement.axes):
            raise LabkitError(
                f"The shape {placement.shape} needs a tile size or Layout for each axis, "
                f"but got {len(tiler)}. Give 1 for an axis that is not to be tiled."
            )
    tile, rest = zipped_divide(placement.layout, tiler)
    if isinstance(tiler, Layout):
        tile, rest = tile if tiler.rank > 1 else make_layout(tile), make_layout(rest)
    tiles = placement.rearranged([*axes_of(rest), *axes_of(tile)])
    # CuTe lets the last tile overhang; here that would reach other tensors' bits.
    if tiles.size != placement.size or tiles.span != placement.span:
        raise LabkitError(
            f"Tiles of {tiler} do not cover the shape {placement.shape} exactly. "
            "Slice or pad the tensor to whole tiles."
        )
    return tiles


def recast(placement: Placement, new_bits: int) -> Placement | None:
    """The last axis cut into elements of `new_bits`, if its bits are unbroken and rows line up.

    >>> recast(Placement.dense((2, 64), element_bits=1), new_bits=32).axes
    ((Leaf(size=2, stride=2),), (Leaf(size=2, stride=1),))
    """
    old_bits = placement.element_bits
    length = placement.shape[-1] if placement.shape else 1
    if length * old_bits % new_bits:
        multiple = new_bits // math.gcd(old_bits, new_bits)
        raise LabkitError(
            f"The last axis has {length * old_bits} bits, which do not divide into pieces of "
            f"{new_bits}. Pad or slice it to a multiple of {multiple} elements."
        )
    if placement.axes and merged_axis(placement.axes[-1]) != ((length, 1),):
        return None
    outer = [merged_axis(axis) for axis in placement.axes[:-1]]
    if any(leaf.size > 1 and leaf.stride * old_bits % new_bits for axis in outer for leaf in axis):
        return None
    axes = [
        tuple(Leaf(leaf.size, leaf.stride * old_bits // new_bits) for leaf in axis)
        for axis in outer
    ]
    axes.append((Leaf(length * old_bits // new_bits, 1),))
    return Placement(tuple(axes), new_bits, placement.bit_offset)


def word_array(storage: Any, words: Placement, word_dtype: np.dtype) -> Any | None:
    """The storage as an ordinary array of words, if they are aligned and evenly spaced."""
    span = words.span
    if span.bit_offset % 8 or any(len(axis) > 1 for axis in words.axes):
        return None
    span_bytes = storage[span.bit_offset // 8 :][: span.size * word_dtype.itemsize]
    # A GPU faults on a word that is not aligned to its size.
    if address_of(span_bytes) % word_dtype.itemsize:
        return None
    return view_by_leaves(span_bytes.view(word_dtype), [axis[0] for axis in words.axes])


def word_type(spelling: Any) -> np.dtype:
    """The NumPy integer type that a name or a dtype stands for."""
    name = type_name(spelling).strip().removeprefix("torch.").removesuffix("_t")
    if not re.fullmatch(r"u?int(8|16|32|64)", name):
        raise LabkitError(
            f"Words are integers of 8, 16, 32 or 64 bits, but got {name!r:.60}. "
            "For another element type, use recast."
        )
    return np.dtype(name)


def shared_bytes(storage: Any, placement: Placement) -> Any:
    """A view of the tensor's bytes: in rows where rows are whole bytes, else in one dimension."""
    if placement.axes and placement.shape[-1] * placement.element_bits % 8 == 0:
        rows = recast(placement, new_bits=8)
        view = None if rows is None else word_array(storage, rows, np.dtype(np.uint8))
        # torch has no negative strides, and aborts the process when it is given some.
        if view is not None and min(view.strides) >= 0:
            return view
    if not placement.is_run or placement.bit_offset % 8:
        raise ExportError(
            "This view's bits are not whole bytes in rising order, so they cannot be shared. "
            "Share its .contiguous(), or the whole .storage."
        )
    return storage[placement.bit_offset // 8 : bytes_needed(placement.end_bit, 1)]
