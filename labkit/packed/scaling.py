"""Quantising: codes, and the scales that stretch them over the data's range."""

from enum import Enum
from typing import Any

from labkit.errors import LabkitError
from labkit.formats import Conversion, Rounding
from labkit.formats.scale_rules import MAX_MEAN_COUNT, ChosenScales
from labkit.formats.scales import ScaleBlocks
from labkit.formats.schemes import Scheme
from labkit.packed.foreign.block_types import block_type_named
from labkit.packed.foreign.blocks import quantize_blocks
from labkit.packed.quantized import Quantized
from labkit.packed.routines import Routines, routines_for
from labkit.packed.scale_marks import with_marked_dtype
from labkit.packed.tensor import dense_tensor, numbers_in


def quantize(
    values: Any,
    format: Any,
    scale: str = "tensor",
    *,
    block: int | tuple[int, int] | None = None,
    zero_point: bool = False,
    scale_rounding: str = "down",
    rounding: Rounding = "nearest_even",
    seed: int | None = None,
) -> Quantized:
    """Divide values by scales that fit them to a format's range, and pack them, on their device.

    `format` is a minifloat, an integer of 2 to 8 bits, or "ternary". For a (rows, K) input, `scale`
    chooses:

        "tensor"   one float32, of shape ()
        "row"      float32 of shape (rows, 1)
        "block"    float32 for each `block`: 128 along K, another length, or (rows, columns)
        "mx"       an E8M0 power of two for each 32 along K; `scale_rounding="up"` never clips
        "nvfp4"    for e2m1, an e4m3 for each 16 along K, and one float32 for the tensor

    A float32 scale maps its block's largest finite magnitude to the format's largest value, and is
    1 for a block of zeros. With `zero_point=True`, an integer format spans the block's range
    instead. Ternary's scale is the mean magnitude. NaN and infinity never come back as finite
    numbers: FP8 keeps them in their own elements, and the rest give their block a scale of NaN.

    `format` may also be GGUF's "Q4_0", "Q8_0", "MXFP4" or "TQ2_0", which round as llama.cpp does.

    >>> quantized = quantize([[1.0, -3.0], [0.0, 600.0]], "e2m1", "row")
    >>> quantized.values.unpack().tolist(), quantized.scales.tolist()
    ([[2.0, -6.0], [0.0, 6.0]], [[0.5], [100.0]])
    >>> quantized.dequantize().tolist()
    [[1.0, -3.0], [0.0, 600.0]]
    """
    if block_type := block_type_named(format):
        options = (scale, block, zero_point, scale_rounding, rounding, seed)
        defaults = ("tensor", None, False, "down", "nearest_even", None)
        if list(map(str, options)) != list(map(str, defaults)):  # as text, for one may be an array
            raise LabkitError(
                f"{block_type.name} has its own blocks and rounding. Pass no options, or use "
                f"{block_type.nearest_recipe}."
            )
        return quantize_blocks(values, block_type)
    format = format.name if isinstance(format, Enum) else format  # as the gguf package has types
    scheme = Scheme.checked(format, scale, zero_point, scale_rounding)
    conversion = Conversion.checked(rounding, True, seed)
    with routines_for(values) as routines:
        numbers = numbers_in(values, "values", for_kernels=True)
        blocks = ScaleBlocks.checked(numbers.shape, scheme.scale, block)
        if scheme.rule == "mean" and numbers.size > MAX_MEAN_COUNT:
            raise LabkitError(
                f"ternary takes at most {MAX_MEAN_COUNT:,} values, but got {numbers.size:,}. "
                "Quantise the tensor in parts."
            )
        storage, chosen = routines.quantize(numbers, scheme, blocks, conversion)
        return as_quantized(routines, storage, chosen, scheme, blocks)


def as_quantized(
    routines: Routines, storage: Any, chosen: ChosenScales, scheme: Scheme, blocks: ScaleBlocks
) -> Quantized:
    """What `routines.quantize` gave, with each part in the type that users see."""
    scales, zero_points, tensor_scale = chosen
    if scheme.scale_type is not None:
        scales = dense_tensor(scales.reshape(-1), scheme.scale_type, blocks.scale_shape)
    elif blocks.is_mistakable:
        scales = with_marked_dtype(scales, blocks)
    if zero_points is not None:
        packed = routines.pack_values(zero_points, scheme.kind, "wrap")
        zero_points = dense_tensor(packed, scheme.kind, blocks.scale_shape)
    values = dense_tensor(storage, scheme.kind, blocks.shape)
    return Quantized(values, scales, scheme.scale, blocks, zero_points, tensor_scale)
