"""Quantising: codes, and the scales that stretch them over the data's range."""

from typing import Any

from labkit.errors import LabkitError
from labkit.formats import Conversion, Rounding, float_type
from labkit.formats.minifloats import E8M0
from labkit.formats.scales import SCALINGS, ScaleBlocks
from labkit.packed.quantized import Quantized
from labkit.packed.routines import routines_for
from labkit.packed.scale_marks import with_marked_dtype
from labkit.packed.tensor import dense_tensor, numbers_in


def quantize(
    values: Any,
    format: Any,
    scale: str = "tensor",
    *,
    block: int | tuple[int, int] | None = None,
    rounding: Rounding = "nearest_even",
    seed: int | None = None,
) -> Quantized:
    """Divide values by scales that fit them to a format's range, and pack them, on their device.

    For a (rows, K) input, `scale` chooses:

        "tensor"   one float32, of shape ()
        "row"      float32 of shape (rows, 1)
        "block"    float32 for each `block`: 128 along K, another length, or (rows, columns)
        "mx"       an E8M0 power of two for each 32 along K, by the rule of the OCP MX formats

    A float32 scale maps its block's largest finite magnitude to the format's largest value, and is
    1 for a block of zeros. NaN and infinity never come back as finite numbers: FP8 keeps them in
    their own elements, and FP6 and FP4, which cannot, give their block a scale of NaN.

    >>> quantized = quantize([[1.0, -3.0], [0.0, 600.0]], "e2m1", "row")
    >>> quantized.values.unpack().tolist(), quantized.scales.tolist()
    ([[2.0, -6.0], [0.0, 6.0]], [[0.5], [100.0]])
    >>> quantized.dequantize().tolist()
    [[1.0, -3.0], [0.0, 600.0]]
    """
    kind, conversion = float_type(format), Conversion.checked(rounding, True, seed)
    if kind is E8M0:
        raise LabkitError('e8m0 is a format for scales. Choose another, with scale="mx".')
    scaling = scale.strip().lower() if isinstance(scale, str) else None
    if scaling not in SCALINGS:
        raise LabkitError(
            f'scale is "tensor", "row", "block" or "mx", but got {scale!r:.60}. '
            "For a scale of your own, use pack(values / scale, format)."
        )
    with routines_for(values) as routines:
        numbers = numbers_in(values, "values", for_kernels=True)
        blocks = ScaleBlocks.checked(numbers.shape, scaling, block)
        storage, scales = routines.quantize(numbers, kind, blocks, scaling == "mx", conversion)
    if scaling == "mx":
        scales = dense_tensor(scales, E8M0, blocks.scale_shape)
    elif blocks.is_mistakable:
        scales = with_marked_dtype(scales, blocks)
    return Quantized(dense_tensor(storage, kind, numbers.shape), scales, scaling, blocks)
