"""PackedTensor: storage, an element type, a layout and a bit offset."""

import operator
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from labkit.cuda import to_cpu
from labkit.cuda.border.arrays import is_cupy, module_of, overlap, to_float64
from labkit.cuda.border.owners import Stored, as_result, gpu_of, lend_to_cupy
from labkit.cuda.border.torch_tensors import is_torch
from labkit.errors import LabkitError
from labkit.formats import (
    Conversion,
    ElementType,
    FloatType,
    Overflow,
    bytes_needed,
    element_type,
)
from labkit.formats.minifloats import E2M1
from labkit.formats.shapes import as_shape
from labkit.layout import Layout
from labkit.packed import views
from labkit.packed.arrays import adopt_codes, as_numbers, holds_pairs, to_device
from labkit.packed.buffers import as_storage, as_words, check_word_shape, place
from labkit.packed.encoding import encode_dense
from labkit.packed.form import ALIGN_BYTES, Form, shared_form
from labkit.packed.indexing import select
from labkit.packed.orders import find_order
from labkit.packed.placement import Placement
from labkit.packed.routines import Routines, routines_for, write_codes
from labkit.packed.strided import gather, scatter
from labkit.packed.watch import expose, note_write


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[["PackedTensor", Any], Any]:
    def method(self: "PackedTensor", other: Any) -> Any:
        if other is None or isinstance(other, str):
            return NotImplemented
        with routines_for(self, other):
            if not isinstance(other, int | float):
                other = to_device(numbers_in(other, "The other operand"), self.device)
                try:
                    np.broadcast_shapes(self.shape, other.shape)
                except ValueError as error:
                    raise LabkitError(
                        f"Shapes {self.shape} and {other.shape} do not broadcast for comparison."
                    ) from error
            return as_result(compare(*_comparable(self.unpack(), other)))

    return method


def _comparable(values: Any, other: Any) -> tuple[Any, ...]:
    """The same numbers, in types that CuPy compares as NumPy does."""
    if not is_cupy(values):
        return values, other
    if not isinstance(other, int | float):
        return tuple(to_float64(x) if x.dtype == np.float32 else x for x in (values, other))
    if values.dtype != np.float32:
        return values, other
    with np.errstate(over="ignore"):
        return to_float64(values), float(np.float32(other))


class PackedTensor(Stored):
    """A tensor whose elements take exactly `dtype.bits` bits each, in NumPy or CuPy storage.

    The element at a coordinate starts `bit_offset + layout(coordinate) * dtype.bits` bits into
    the storage, counting each byte from its lowest bit. Indexing follows NumPy: slices are views.

    >>> from labkit import pack
    >>> tensor = pack([[1, -2, 7], [-8, 0, -1]], "int4")
    >>> tensor[0, 2], tensor.nbytes
    (7, 3)
    >>> tensor[:, 1] = 5
    >>> tensor.T.unpack().tolist()
    [[1, -8], [5, 5], [7, -1]]
    """

    # `_scale_block` is the height and width of the blocks that `quantize` scaled, if it made this.
    __slots__ = ("__dict__", "_dtype", "_placement", "_scale_block")

    def __init__(self, storage: Any, dtype: Any, layout: Layout, bit_offset: int = 0) -> None:
        """A view of `storage`, with one axis for each top-level mode of `layout`."""
        with routines_for(storage):
            self._storage = as_storage(_words(storage))
        expose(self._storage)
        self._dtype = element_type(dtype)
        self._placement = place(layout, self._dtype, bit_offset, self._storage.size)
        self._scale_block: tuple[int, int] | None = None

    @classmethod
    def _over(cls, storage: Any, dtype: ElementType, placement: Placement) -> "PackedTensor":
        tensor = cls.__new__(cls)
        tensor._storage, tensor._dtype, tensor._placement = storage, dtype, placement
        tensor._scale_block = None
        return tensor

    def _view(self, placement: Placement) -> "PackedTensor":
        return self._moved(self._storage, placement)

    def _moved(self, storage: Any, placement: Placement) -> "PackedTensor":
        """Elements of this tensor, as they lie in `storage`."""
        tensor = self._over(storage, self._dtype, placement)
        tensor._scale_block = self._scale_block
        return tensor

    @cached_property
    def _form(self) -> Form:
        storage = self._storage
        # The simulator gives each NumPy array an aligned allocation of its own.
        misalignment = storage.data.ptr % ALIGN_BYTES if is_cupy(storage) else 0
        return shared_form(
            self._dtype, self._placement, storage.size, gpu_of(storage), misalignment
        )

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        """Without the form, since the storage will be somewhere else."""
        names = ("_storage", "_dtype", "_placement", "_scale_block")
        return None, {name: getattr(self, name) for name in names}

    @classmethod
    def frombuffer(cls, buffer: Any, dtype: Any, shape: Any, order: str = "cute") -> "PackedTensor":
        """A tensor over packed bytes or integer words, without a copy where a layout fits them.

        `shape` counts elements. `order` is "cute", "numpy", "awq", "gptq" or "blackwell".

        >>> word = np.array([0x75316420], np.int32)
        >>> PackedTensor.frombuffer(word, "uint4", 8, order="awq").unpack().tolist()
        [0, 1, 2, 3, 4, 5, 6, 7]
        """
        kind, sizes = element_type(dtype), as_shape(shape)
        dense = Placement.dense(sizes, kind.bits)
        with routines_for(buffer):
            words, arrangement = _words(buffer), find_order(order, kind, sizes)
            arrangement.check_length(words, kind, sizes)
            check_word_shape(words, arrangement.word_shape(dense), order)
            storage, placement = arrangement.read(as_storage(words), dense)
            if is_cupy(storage) and overlap(storage, words):
                expose(storage)
        return cls._over(storage, kind, placement)

    @property
    def storage(self) -> Any:
        """The 1-D uint8 NumPy or CuPy array that holds the bits. A view shares all of it."""
        expose(self._storage)
        return lend_to_cupy(self._storage)

    @property
    def dtype(self) -> ElementType:
        """The element type, which has `.name` and `.bits`."""
        return self._dtype

    @property
    def layout(self) -> Layout:
        """From coordinates to offsets in elements, one mode an axis. An empty tensor has none."""
        return self._placement.layout

    @property
    def bit_offset(self) -> int:
        """Where the first element starts, in bits from the start of the storage."""
        return self._placement.bit_offset

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis, in elements."""
        return self._placement.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._placement.axes)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._placement.size

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take when dense: the length of `tobytes()`."""
        return bytes_needed(self._placement.size, self._dtype.bits)

    @property
    def device(self) -> str:
        """Where the storage is: "cpu" or "gpu"."""
        return "gpu" if is_cupy(self._storage) else "cpu"

    def unpack(self) -> Any:
        """A new array of the values, on the same device: int8, uint8, bool or float32."""
        with routines_for(self) as routines:
            values = routines.unpack_values(self._storage, self._placement, self._dtype)
        return values.reshape(self.shape)

    def to_ml_dtypes(self) -> np.ndarray:
        """A NumPy array of ml_dtypes' matching type, which spends a byte on each value."""
        if self._dtype.ml_dtype is None:
            raise LabkitError(f"ml_dtypes has no {self._dtype}. Use unpack() for plain integers.")
        if isinstance(self._dtype, FloatType):
            codes = self.recast(f"uint{self._dtype.bits}").unpack()
            return to_cpu(codes).view(self._dtype.ml_dtype)
        return to_cpu(self.unpack()).astype(self._dtype.ml_dtype)

    def tobuffer(self, order: str = "cute") -> Any:
        """A new array of the packed bits on the same device, as `frombuffer` reads them.

        It is 1-D uint8 for most orders, and int32 words for "awq" and "gptq".
        """
        arrangement = find_order(order, self._dtype, self.shape)
        with routines_for(self) as routines:
            return as_result(arrangement.write(routines, self._storage, self._placement))

    def tobytes(self, order: str = "cute") -> bytes:
        """The packed bytes; by default dense, last axis fastest, low bits first, spare bits zero.

        >>> from labkit import pack
        >>> bits = pack([1, 0, 1, 1], "uint1")
        >>> bits.tobytes().hex(), bits.tobytes(order="numpy").hex()
        ('0d', 'b0')
        """
        return to_cpu(self.tobuffer(order)).tobytes()

    def copy(self) -> "PackedTensor":
        """A dense copy, last axis fastest, in storage of its own."""
        with routines_for(self) as routines:
            storage = routines.repack(self._storage, self._placement)
        return self._moved(storage, Placement.dense(self.shape, self._dtype.bits))

    __copy__ = copy  # as for NumPy's arrays

    def __deepcopy__(self, memo: dict[int, Any]) -> "PackedTensor":
        return self.copy()

    def contiguous(self) -> "PackedTensor":
        """This tensor if it is dense, last axis fastest and at bit offset 0; else such a copy."""
        return self if self._placement.is_run and self.bit_offset == 0 else self.copy()

    def to(self, device: str) -> "PackedTensor":
        """This tensor if it is on `device`, "cpu" or "gpu"; else a copy there, laid out alike."""
        device = "gpu" if str(device) == "cuda" else str(device)  # as torch calls it
        if device == self.device:
            return self
        if self.size == 0:
            return dense_tensor(to_device(self._storage[:0], device), self._dtype, self.shape)
        first_byte = self._placement.span.bit_offset // 8
        used = self._storage[first_byte : bytes_needed(self._placement.end_bit, 1)]
        moved = Placement(self._placement.axes, self._dtype.bits, self.bit_offset - 8 * first_byte)
        return self._moved(to_device(used, device), moved)

    @property
    def T(self) -> "PackedTensor":
        """A view with the axes reversed. No bit moves until `contiguous()`."""
        view = self._view(self._placement.rearranged(self._placement.axes[::-1]))
        if self._scale_block is not None and self.ndim > 1:
            view._scale_block = self._scale_block[::-1]
        return view

    def reshape(self, *shape: Any) -> "PackedTensor":
        """The same elements under another shape, as in NumPy; a view where a layout fits."""
        sizes = views.resolve_shape(shape[0] if len(shape) == 1 else shape, self.size)
        placement = views.reshaped(self._placement, sizes)
        return self.copy().reshape(sizes) if placement is None else self._view(placement)

    def tile(self, tiler: Any) -> "PackedTensor":
        """A view whose first axes choose a tile, and whose last axes run within it.

        `tiler` has a size or a `Layout` for each axis. One `Layout` acts on the whole tensor as in
        CuTe, first axis fastest, and one axis then counts the tiles.

        >>> from labkit import pack
        >>> tiles = pack(np.arange(16).reshape(4, 4), "uint4").tile((2, 2))
        >>> tiles[0, 1].unpack().tolist()
        [[2, 3], [6, 7]]
        """
        return self._view(views.tiled(self._placement, tiler))

    def recast(self, dtype: Any) -> "PackedTensor":
        """The bits of the last axis as another element type; a view where they are unbroken.

        >>> from labkit import pack
        >>> pack([1, 0, 1, 1, 1, 1, 1, 1], "uint1").recast("int4").unpack().tolist()
        [-3, -1]
        """
        kind = element_type(dtype)
        if kind.bits == self._dtype.bits:
            return self._over(self._storage, kind, self._placement)
        placement = views.recast(self._placement, kind.bits)
        if placement is None:
            return self.copy().recast(kind)
        return self._over(self._storage, kind, placement)

    def words(self, dtype: Any = np.uint32) -> Any:
        """The last axis as a NumPy or CuPy array of integer words; a view where they are aligned.

        >>> from labkit import pack
        >>> pack(np.ones((2, 32), int), "uint1").words("uint16").tolist()
        [[65535, 65535], [65535, 65535]]
        """
        word_dtype = views.word_type(dtype)
        placement = views.recast(self._placement, 8 * word_dtype.itemsize)
        array = placement and views.word_array(self._storage, placement, word_dtype)
        if array is None:
            return self.copy().words(word_dtype)
        expose(self._storage)
        return lend_to_cupy(array)

    def __getitem__(self, key: Any) -> Any:
        """A Python number for one element; a view where a layout fits; else a packed copy."""
        chosen = select(self._placement, _plain_key(key))
        if isinstance(chosen, Placement):
            view = self._view(chosen)
            return view if view.ndim else view.to("cpu").unpack().item()
        with routines_for(self) as routines:
            codes = gather(self._storage, self._placement, chosen).reshape(-1)
            storage = routines.pack_codes(codes, self._dtype.bits)
        return self._moved(storage, Placement.dense(chosen.shape, self._dtype.bits))

    def __setitem__(self, key: Any, values: Any) -> None:
        """Check all the values, then write them. Bits of other elements keep their values."""
        if not is_cupy(self._storage) and not self._storage.flags.writeable:
            raise LabkitError("The storage is read-only, as `bytes` are. Assign to a .copy().")
        chosen = select(self._placement, _plain_key(key))
        note_write(self._storage)
        with routines_for(self, values) as routines:
            source = _encoded(values, self._dtype).to(self.device)
            codes = routines.unpack_codes(source._storage, source._placement)
            codes = _broadcast(codes.reshape(source.shape), chosen.shape)
            if isinstance(chosen, Placement):
                write_codes(routines, self._storage, chosen, codes)
            else:
                scatter(self._storage, self._placement, chosen, codes)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A 0-d PackedTensor has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        if self.size != 1:
            raise LabkitError(
                f"{self.size} elements have no one truth value. Use .unpack().any() or .all()."
            )
        return bool(self.to("cpu").unpack().item())

    # Comparisons are by value, so int4's code 0b1111, which is -1, is less than its 0b0001.
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False or is_cupy(self._storage):
            raise LabkitError('NumPy needs an unpacked copy on the CPU: use .to("cpu").unpack().')
        return np.asarray(self.unpack(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        """The packed bytes, for `torch.from_dlpack` and its kin; a copy only with `copy=True`."""
        with routines_for(self):
            source = self
            if options.get("copy") and is_cupy(self._storage):
                source, options["copy"] = self.copy(), None  # CuPy copies only to the CPU
            elif options.get("copy"):
                source = self.contiguous()
            expose(source._storage)
            return views.shared_bytes(source._storage, source._placement).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._storage.__dlpack_device__()

    def __repr__(self) -> str:
        heading = f"PackedTensor({self._dtype}, shape={self.shape}, nbytes={self.nbytes}"
        if is_cupy(self._storage):
            return f"{heading}, on the GPU)"
        if self.size > 256:
            return f"{heading})"
        return f"{heading},\n{np.array2string(self.unpack(), separator=', ')})"


def encode_tensor(
    routines: Routines,
    values: Any,
    kind: ElementType,
    overflow: Overflow,
    by_sign: bool,
    conversion: Conversion,
) -> PackedTensor:
    """What `pack` does once it has read its options."""
    if isinstance(kind, FloatType) and overflow == "raise" and not by_sign:
        if isinstance(values, PackedTensor) and values.dtype == kind:
            return values.copy()
        if adopted := adopt_codes(routines, values, kind):
            if is_torch(values):
                expose(adopted[0])
            return PackedTensor._over(adopted[0], kind, adopted[1])
    numbers = numbers_in(values, "values", for_kernels=True)
    storage = encode_dense(routines, numbers, kind, overflow, by_sign, conversion)
    return dense_tensor(storage, kind, numbers.shape)


def _encoded(values: Any, kind: ElementType) -> PackedTensor:
    with routines_for(values) as routines:
        return encode_tensor(routines, values, kind, "raise", False, Conversion())


def dense_tensor(storage: Any, dtype: ElementType, shape: tuple[int, ...]) -> PackedTensor:
    """As `frombuffer`, unchecked: for storage that labkit has just made."""
    return PackedTensor._over(storage, dtype, Placement.dense(shape, dtype.bits))


def numbers_in(values: Any, what: str, for_kernels: bool = False) -> Any:
    """A packed tensor's values, or anything else as `as_numbers` gives it."""
    if holds_pairs(values):
        values = _encoded(values, E2M1)
    if isinstance(values, PackedTensor):
        return values.unpack()
    return as_numbers(values, what, for_kernels)


def _words(buffer: Any) -> Any:
    if isinstance(buffer, PackedTensor):
        raise LabkitError("This is a PackedTensor already. Pass its .storage, or use .recast().")
    words = as_words(buffer)
    return lend_to_cupy(words) if words is buffer else words


def _plain_key(key: Any) -> Any:
    if isinstance(key, tuple):
        return tuple(map(_plain_key, key))
    return key.unpack() if isinstance(key, PackedTensor) else key


def _broadcast(codes: Any, shape: tuple[int, ...]) -> Any:
    while codes.ndim > len(shape) and len(codes) == 1:
        codes = codes[0]
    try:
        return module_of(codes).broadcast_to(codes, shape)
    except ValueError as error:
        raise LabkitError(
            f"Values of shape {codes.shape} do not broadcast to the selection's shape {shape}."
        ) from error
