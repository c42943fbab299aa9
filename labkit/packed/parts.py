"""Reading and checking the parts that a user hands to `Quantized.from_parts`."""

import math
from typing import Any

import numpy as np

from labkit.cuda import to_cpu
from labkit.cuda.border.arrays import to_float32
from labkit.cuda.border.owners import as_result
from labkit.errors import LabkitError
from labkit.formats import IntegerType
from labkit.formats.minifloats import E4M3, E8M0
from labkit.formats.scales import ScaleBlocks
from labkit.packed.arrays import as_array, has_type
from labkit.packed.packing import pack
from labkit.packed.routines.kernels import contiguous
from labkit.packed.tensor import PackedTensor, numbers_in

_PACKED_SCALE_TYPES = (E4M3, E8M0)
_PLAIN_SCALE_TYPES = ("float32", "float16", "bfloat16")


def check_values(values: Any) -> None:
    if not isinstance(values, PackedTensor):
        raise LabkitError(
            f"values must be a PackedTensor, but got {type(values).__name__}. Use lk.pack for one "
            "value an element, or lk.PackedTensor.frombuffer for packed bytes."
        )
    if values.dtype is E8M0 or values.dtype.name == "bool":
        raise LabkitError(f"{values.dtype} values cannot have scales. Recast them as integers.")


def read_scales(scales: Any) -> Any:
    """Scales in a type that `Quantized` holds. Any other type becomes float32."""
    for kind in _PACKED_SCALE_TYPES:
        if isinstance(scales, PackedTensor) and scales.dtype is kind:
            return scales
        if not isinstance(scales, PackedTensor) and has_type(scales, kind):
            return pack(scales, kind)
    array = scales.unpack() if isinstance(scales, PackedTensor) else as_array(scales, "scales")
    if array.dtype == np.uint8:
        raise LabkitError(
            "scales are uint8, which could be numbers or codes. For codes, pass "
            'lk.PackedTensor.frombuffer(scales, "e8m0", scales.shape), or the same with "e4m3".'
        )
    if array.dtype.name in _PLAIN_SCALE_TYPES and array.dtype.isnative:
        return array
    return to_float32(numbers_in(array, "scales"))


def blocks_of(shape: tuple[int, ...], scales_shape: tuple[int, ...], block: Any) -> ScaleBlocks:
    if block is not None:
        return ScaleBlocks.checked(shape, "block", block)
    if shape and scales_shape == (*shape[:-1], 1):
        return ScaleBlocks.checked(shape, "row", None)
    if math.prod(scales_shape) == 1:
        return ScaleBlocks.checked(shape, "tensor", None)
    if scales_shape == shape[:-1]:
        return ScaleBlocks.checked(shape, "row", None)
    raise LabkitError(
        f"scales of shape {scales_shape} are neither one number nor one for each row of {shape}. "
        "Say what each covers, as in block=128."
    )


def one_for_each_block(part: Any, blocks: ScaleBlocks, name: str) -> Any:
    """The part, dense and shaped as the scales. It may come with other axes of length 1."""
    wanted = blocks.scale_shape
    if [size for size in part.shape if size != 1] != [size for size in wanted if size != 1]:
        hint = f" Pass {name}.T." if part.shape[::-1] == wanted else ""
        raise LabkitError(
            f"{name} must have shape {wanted}, one for each block of values of shape "
            f"{blocks.shape}, but have shape {part.shape}.{hint}"
        )
    shaped = part.reshape(wanted)
    if isinstance(shaped, PackedTensor):
        return shaped.contiguous()
    return as_result(contiguous(shaped).copy())  # so that nobody else can write to it


def name_scaling(scales: Any, blocks: ScaleBlocks, has_tensor_scale: bool) -> str:
    """What `quantize` calls scales like these."""
    if blocks.width == 0:
        return "row" if blocks.height else "tensor"
    if scales.dtype is E8M0:
        return "mx"
    return "nvfp4" if scales.dtype is E4M3 and has_tensor_scale else "block"


def read_zero_points(given: Any, values: PackedTensor, blocks: ScaleBlocks) -> PackedTensor | None:
    """Packed integers: of their own type if they have one, else of the values' type."""
    if given is None:
        return None
    if not isinstance(values.dtype, IntegerType):
        raise LabkitError(f"Zero points are for integer values, but these are {values.dtype}.")
    if not (isinstance(given, PackedTensor) and isinstance(given.dtype, IntegerType)):
        try:
            given = pack(given, values.dtype)
        except LabkitError as error:
            raise LabkitError(f"zero_points cannot be packed as the values are. {error}") from error
    return one_for_each_block(given, blocks, "zero_points")


def read_tensor_scale(given: Any) -> Any:
    if given is None:
        return None
    number = numbers_in(given, "tensor_scale")
    if number.size != 1:
        raise LabkitError(f"tensor_scale is one number, but has shape {number.shape}.")
    return as_result(to_float32(number).reshape(()).copy())


def read_column_order(given: Any, columns: int) -> np.ndarray | None:
    if given is None:
        return None
    order = to_cpu(numbers_in(given, "column_order"))
    if order.shape != (columns,) or not np.array_equal(np.sort(order), np.arange(columns)):
        raise LabkitError(
            f"column_order must hold each of 0..{columns - 1} once. From GPTQ's g_idx, it is "
            'np.argsort(g_idx, kind="stable"), and the values are values[:, column_order].'
        )
    return order.astype(np.int32)
