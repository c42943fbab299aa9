"""Named orders: how other libraries arrange the same codes in bytes and words.

docs/packing.md specifies each of them.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from labkit.arithmetic import round_up
from labkit.cuda.border.arrays import module_of
from labkit.errors import LabkitError
from labkit.formats import ElementType
from labkit.layout.blackwell import TILE_COLUMNS, TILE_ROWS, scale_tiles
from labkit.packed.buffers import check_length
from labkit.packed.placement import Leaf, Placement
from labkit.packed.routines import Routines
from labkit.packed.strided import strided_view

Shape = tuple[int, ...]


class Order(ABC):
    """One arrangement of a tensor's codes."""

    @abstractmethod
    def check(self, dtype: ElementType, shape: Shape) -> None:
        """Refuse a type or a shape that this order cannot hold."""

    @abstractmethod
    def read(self, buffer: Any, dense: Placement) -> tuple[Any, Placement]:
        """Storage and placement for bytes in this order: the same bytes, if a layout fits."""

    @abstractmethod
    def write(self, routines: Routines, storage: Any, placement: Placement) -> Any:
        """A new array in this order, shaped and typed as its library has it."""

    def check_length(self, words: Any, dtype: ElementType, shape: Shape) -> None:
        """Refuse a buffer of the wrong length. Most orders take as many bytes as the dense one."""
        check_length(words, dtype, shape)

    def word_shape(self, dense: Placement) -> Shape | None:
        """The shape of the array of int32 words, for the orders that have one."""
        return None


class CuteOrder(Order):
    """Last axis fastest, low bits first."""

    def check(self, dtype: ElementType, shape: Shape) -> None:
        """Every type and shape will do."""

    def read(self, buffer: Any, dense: Placement) -> tuple[Any, Placement]:
        return buffer, dense

    def write(self, routines: Routines, storage: Any, placement: Placement) -> Any:
        return routines.repack(storage, placement)


class NumpyOrder(Order):
    """Last axis fastest, but each byte's first element in its high bits: `np.packbits`."""

    def check(self, dtype: ElementType, shape: Shape) -> None:
        if 8 % dtype.bits:
            raise LabkitError(
                f'The "numpy" order holds types of 1, 2, 4 or 8 bits, but {dtype} has '
                f'{dtype.bits}. Use order="cute".'
            )

    def read(self, buffer: Any, dense: Placement) -> tuple[Any, Placement]:
        return _mirror_bytes(buffer, dense.element_bits), dense

    def write(self, routines: Routines, storage: Any, placement: Placement) -> Any:
        stream = routines.repack(storage, placement)
        return _mirror_bytes(stream, placement.element_bits)


class AwqOrder(Order):
    """int32 words along the last axis; the nibbles of a word hold elements 0 2 4 6 1 3 5 7."""

    def check(self, dtype: ElementType, shape: Shape) -> None:
        if dtype.bits != 4 or not shape or shape[-1] % 8:
            raise LabkitError(
                'The "awq" order holds 4-bit types, with a last axis that is a multiple of 8, '
                f'but this is {dtype} of shape {shape}. Pad the axis, or use order="cute".'
            )

    def read(self, buffer: Any, dense: Placement) -> tuple[Any, Placement]:
        return buffer, _interleave(dense, (Leaf(2, 4), Leaf(4, 1)))

    def write(self, routines: Routines, storage: Any, placement: Placement) -> Any:
        repack = routines.repack
        dense = Placement.dense(placement.shape, element_bits=4)
        stream = repack(repack(storage, placement), _interleave(dense, (Leaf(4, 2), Leaf(2, 1))))
        return stream.view(np.int32).reshape(self.word_shape(dense))

    def word_shape(self, dense: Placement) -> Shape:
        return (*dense.shape[:-1], dense.shape[-1] // 8)


class GptqOrder(Order):
    """int32 words along the first axis: each column is one stream of bits, a word a row."""

    def check(self, dtype: ElementType, shape: Shape) -> None:
        rows = 32 // math.gcd(32, dtype.bits)
        if len(shape) not in (1, 2) or shape[0] % rows:
            raise LabkitError(
                f'The "gptq" order holds a vector or a matrix of {dtype} whose first axis is a '
                f'multiple of {rows}, but the shape is {shape}. Pad the axis, or use order="cute".'
            )

    def read(self, buffer: Any, dense: Placement) -> tuple[Any, Placement]:
        if len(dense.shape) == 1 or dense.size == 0:
            return buffer, dense
        rows, columns = dense.shape
        word_rows = self.word_shape(dense)[0]
        if 32 % dense.element_bits == 0:
            in_word = 32 // dense.element_bits
            down = (Leaf(in_word, 1), Leaf(word_rows, in_word * columns))
            return buffer, dense.rearranged([down, (Leaf(columns, in_word),)])
        # Values straddle words that are a row apart, which no layout describes.
        by_column = buffer.reshape(word_rows, columns, 4).transpose(1, 0, 2).flatten()
        return by_column, dense.rearranged([(Leaf(rows, 1),), (Leaf(columns, rows),)])

    def write(self, routines: Routines, storage: Any, placement: Placement) -> Any:
        by_column = routines.repack(storage, placement.rearranged(placement.axes[::-1]))
        return by_column.view(np.int32).reshape(self.word_shape(placement)[::-1]).T.copy()

    def word_shape(self, dense: Placement) -> Shape:
        return (dense.shape[0] * dense.element_bits // 32, *dense.shape[1:])


class BlackwellOrder(Order):
    """One-byte scales in tiles of 128 by 4, padded with zeros: see `scale_tiles`."""

    def check(self, dtype: ElementType, shape: Shape) -> None:
        if dtype.bits != 8 or len(shape) != 2 or 0 in shape:
            raise LabkitError(
                'The "blackwell" order holds a matrix of one-byte scales, such as the .scales of '
                f'an "mx" or "nvfp4" tensor, but this is {dtype} of shape {shape}.'
            )

    def check_length(self, words: Any, dtype: ElementType, shape: Shape) -> None:
        padded = self._padded(shape)
        if words.nbytes != math.prod(padded):
            raise LabkitError(
                f"Scales of shape {shape} fill tiles of shape {padded}, which take "
                f"{math.prod(padded)} bytes, but the buffer has {words.nbytes}. "
                "The shape counts scales, not values."
            )

    def read(self, buffer: Any, dense: Placement) -> tuple[Any, Placement]:
        tiles = self._tiles(dense.shape)
        if tiles.shape == dense.shape:
            return buffer, tiles
        rows, columns = dense.shape
        padded = strided_view(buffer, tiles).reshape(tiles.shape)
        return padded[:rows, :columns].flatten(), dense

    def write(self, routines: Routines, storage: Any, placement: Placement) -> Any:
        tiles, (rows, columns) = self._tiles(placement.shape), placement.shape
        padded = module_of(storage).zeros(tiles.shape, np.uint8)
        padded[:rows, :columns] = routines.repack(storage, placement).reshape(rows, columns)
        buffer = module_of(storage).empty(tiles.size, np.uint8)
        places = strided_view(buffer, tiles)
        places[...] = padded.reshape(places.shape)
        return buffer

    @staticmethod
    def _padded(shape: Shape) -> Shape:
        return round_up(shape[0], TILE_ROWS), round_up(shape[1], TILE_COLUMNS)

    @staticmethod
    def _tiles(shape: Shape) -> Placement:
        return Placement.from_layout(scale_tiles(*shape), element_bits=8, bit_offset=0)


ORDERS: dict[str, Order] = {
    "cute": CuteOrder(),
    "numpy": NumpyOrder(),
    "awq": AwqOrder(),
    "gptq": GptqOrder(),
    "blackwell": BlackwellOrder(),
}


def find_order(name: str, dtype: ElementType, shape: Shape) -> Order:
    """The order of that name, once it is known to hold this type and shape."""
    order = ORDERS.get(str(name).strip().lower())
    if order is None:
        raise LabkitError(f"{name!r:.60} is not an order. Choose from {', '.join(ORDERS)}.")
    order.check(dtype, shape)
    return order


def _interleave(dense: Placement, within_word: tuple[Leaf, Leaf]) -> Placement:
    return dense.rearranged([*dense.axes[:-1], (*within_word, Leaf(dense.shape[-1] // 8, 8))])


def _mirror_bytes(stream: Any, element_bits: int) -> Any:
    """New bytes with their elements in the opposite order: swap halves, quarters, then bits."""
    mirrored = stream.copy()
    for shift, low_mask in ((4, 0x0F), (2, 0x33), (1, 0x55)):
        if shift >= element_bits:
            low, by = np.uint8(low_mask), np.uint8(shift)
            mirrored = (mirrored & low) << by | (mirrored >> by) & low
    return mirrored
