"""Quantized: packed values, with all that it takes to turn them back into numbers."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NoReturn

from labkit.cuda.border.arrays import module_of, to_float32, to_float64
from labkit.cuda.border.owners import as_result
from labkit.errors import LabkitError
from labkit.formats.scale_rules import ChosenScales
from labkit.formats.scales import ScaleBlocks
from labkit.packed import parts
from labkit.packed.arrays import to_device
from labkit.packed.routines import routines_for
from labkit.packed.scale_marks import mark
from labkit.packed.tensor import PackedTensor, numbers_in
from labkit.packed.watch import HandedOut

_PARTS = ("values", "scales", "zero_points", "tensor_scale", "column_order")


@dataclass(frozen=True, eq=False)
class Quantized:
    """A tensor as packed `values`, and a scale for each block of them.

    An element stands for `(value - zero_point) * (tensor_scale * scale)`, worked out in float32.
    `quantize` makes one from numbers, and `from_parts` from codes and scales that you have.
    """

    values: PackedTensor
    scales: Any  # a float32, float16 or bfloat16 array, or a PackedTensor of e4m3 or e8m0
    scale: str  # "tensor", "row", "block", "mx" or "nvfp4"
    blocks: ScaleBlocks = field(repr=False)
    zero_points: PackedTensor | None = None  # integers, in the shape of the scales
    tensor_scale: Any = None  # a float32 array of shape ()
    # GPTQ's act-order, as int32: column j of `values` is column `column_order[j]` of the tensor.
    column_order: Any = None

    def __post_init__(self) -> None:
        if not (isinstance(self.blocks, ScaleBlocks) and isinstance(self.values, PackedTensor)):
            raise LabkitError("Make a Quantized with lk.quantize, or lk.Quantized.from_parts.")
        wanted = (self.blocks.shape, self.blocks.scale_shape)
        if (self.values.shape, self.scales.shape) != wanted:
            raise LabkitError(
                f'These "{self.scale}" scales go with values of shape {wanted[0]} and have shape '
                f"{wanted[1]}, but got {self.values.shape} and {self.scales.shape}."
            )
        mark(self.values, self.scales, self.blocks)

    @classmethod
    def from_parts(
        cls,
        values: PackedTensor,
        scales: Any,
        block: int | tuple[int, int] | None = None,
        *,
        zero_points: Any = None,
        tensor_scale: Any = None,
        column_order: Any = None,
    ) -> "Quantized":
        """Packed values and their scales as one tensor, on the device of the values.

        `block` is what a scale covers: a length along the last axis, or (rows, columns). Leave it
        out for one scale in all, or one for each row. Scales keep their type and their sign.

        >>> import numpy as np
        >>> from labkit import pack
        >>> codes, scales = pack([[0, 15, 7, 9]], "uint4"), np.float16([[0.5, -2]])
        >>> weights = Quantized.from_parts(codes, scales, block=2, zero_points=[[1, 8]])
        >>> weights.dequantize().tolist(), weights.nbytes
        ([[-0.5, 7.0, 2.0, -2.0]], 7)
        """
        parts.check_values(values)
        with routines_for(values, scales, zero_points, tensor_scale, column_order):
            scales = parts.read_scales(scales)
            blocks = parts.blocks_of(values.shape, scales.shape, block)
            made = cls(
                values[...] if values.ndim else values.copy(),  # the marks go on a view
                parts.one_for_each_block(scales, blocks, "scales"),
                parts.name_scaling(scales, blocks, tensor_scale is not None),
                blocks,
                parts.read_zero_points(zero_points, values, blocks),
                parts.read_tensor_scale(tensor_scale),
                parts.read_column_order(column_order, blocks.columns),
            )
            return made.to(values.device)

    # These four import on use, since what they import builds on this class.

    @classmethod
    def frombuffer(cls, buffer: Any, block_type: Any, shape: Any) -> "Quantized":
        """A copy of a GGUF tensor's blocks: "Q4_0", "Q8_0", "MXFP4", "TQ2_0" or "I2_S".

        `shape` counts values, in NumPy's order.

        >>> import numpy as np
        >>> block = np.float16(0.5).tobytes() + bytes([0x9F] * 16)
        >>> Quantized.frombuffer(block, "Q4_0", 32).dequantize()[[0, 16]].tolist()
        [3.5, 0.5]
        """
        from labkit.packed.foreign.block_types import find_block_type
        from labkit.packed.foreign.blocks import read_blocks

        return read_blocks(buffer, find_block_type(block_type), shape)

    def tobytes(self, block_type: Any) -> bytes:
        """The blocks that `frombuffer` reads. A type that would change any number is refused."""
        from labkit.packed.foreign.block_types import find_block_type
        from labkit.packed.foreign.blocks import write_blocks

        return write_blocks(self, find_block_type(block_type)).tobytes()

    @classmethod
    def fromarrays(cls, arrays: Any, kind: str, group_size: int | None = None) -> "Quantized":
        """The (N, K) weights of an "awq", "gptq" or "gptq_v2" layer.

        `arrays` maps "qweight", "qzeros", "scales" and perhaps "g_idx" to the layer's arrays, as
        its `state_dict()` does. `group_size` is needed only where their shapes do not tell it.
        """
        from labkit.packed.foreign.layers import find_convention, read_layer

        return read_layer(arrays, find_convention(kind), group_size)

    def toarrays(self, kind: str) -> dict[str, Any]:
        """The NumPy arrays that `fromarrays` reads. A kind that changes any number is refused."""
        from labkit.packed.foreign.layers import find_convention, write_layer

        return write_layer(self, find_convention(kind))

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis, in elements."""
        return self.values.shape

    @property
    def device(self) -> str:
        """Where the values are: "cpu" or "gpu"."""
        return self.values.device

    @property
    def parts(self) -> dict[str, Any]:
        """The arrays and packed tensors that this holds, by the names of their fields."""
        return {name: part for name in _PARTS if (part := getattr(self, name)) is not None}

    @property
    def nbytes(self) -> int:
        """The bytes of all the parts together."""
        return sum(part.nbytes for part in self._own_parts.values())

    def float_scales(self) -> Any:
        """A new float32 array of each block's scale, times the tensor's if there is one."""
        own = self._own_parts
        with routines_for(*own.values()):
            scales = to_device(to_float32(numbers_in(own["scales"], "scales")), self.device)
            if "tensor_scale" not in own:
                return as_result(scales.copy())
            # The product is exact in float64, where CuPy flushes nothing.
            product = to_float64(scales).reshape(-1) * to_float64(own["tensor_scale"].reshape(1))
            return as_result(to_float32(product).reshape(scales.shape))

    def dequantize(self) -> Any:
        """A new float32 array of the numbers that the values stand for, on the same device."""
        own = self._own_parts
        with routines_for(*own.values()) as routines:
            scales = to_device(numbers_in(own["scales"], "scales", for_kernels=True), self.device)
            zero_points = None if self.zero_points is None else self.zero_points.unpack()
            values = routines.dequantize(
                self.values._storage,
                self.values._placement,
                self.values.dtype,
                self.blocks,
                ChosenScales(scales, zero_points, own.get("tensor_scale")),
            )
            if "column_order" in own:
                stored, values = values, module_of(values).empty_like(values)
                values[..., own["column_order"]] = stored
        return as_result(values)

    def to(self, device: str) -> "Quantized":
        """This tensor if all its parts are on `device`, "cpu" or "gpu"; else a copy there."""
        device = "gpu" if str(device) == "cuda" else str(device)  # as torch calls it
        own = self._own_parts
        moved: dict[str, Any] = {
            name: part.to(device) if isinstance(part, PackedTensor) else to_device(part, device)
            for name, part in own.items()
        }
        is_there = all(part is own[name] for name, part in moved.items())
        return self if is_there else replace(self, **moved)

    @property
    def _own_parts(self) -> dict[str, Any]:
        """As `parts`, for code that only reads them, so that no kept copy is made again."""
        return {name: part for name in _PARTS if (part := vars(self)[name]) is not None}

    @cached_property
    def _derived(self) -> dict[Any, Any]:
        """What operations work out once from this tensor, such as the GEMM's reordered copy."""
        return {}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        """NumPy would otherwise wrap this as one object, and fail later for no clear reason."""
        raise LabkitError(
            "A Quantized holds codes and scales. Use .dequantize() for its numbers, or lk.gemm to "
            "multiply by it."
        )

    def __getstate__(self) -> dict[str, Any]:
        """Without what was derived, which can be made again."""
        return {each.name: getattr(self, each.name) for each in fields(self)}


for _name in ("scales", "tensor_scale", "column_order"):
    setattr(Quantized, _name, HandedOut(_name))
