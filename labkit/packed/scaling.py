"""Quantising: minifloat codes, and the scales that stretch them over the data's range."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.formats import Conversion, FloatType, Rounding, float_type
from labkit.formats.minifloats import E8M0
from labkit.formats.scales import SCALINGS, ScaleBlocks
from labkit.packed import scaling_cpu, scaling_gpu
from labkit.packed.arrays import is_cupy, module_of
from labkit.packed.tensor import PackedTensor, dense_tensor, numbers_in


@dataclass(frozen=True, eq=False)
class Quantized:
    """A tensor as `values` times `scales`, each scale standing for one block of values."""

    values: PackedTensor
    scales: Any  # a float32 array, or for "mx" a PackedTensor of e8m0
    scale: str  # "tensor", "row", "block" or "mx"
    blocks: ScaleBlocks = field(repr=False)

    def __post_init__(self) -> None:
        wanted = (self.blocks.shape, self.blocks.scale_shape)
        if (self.values.shape, self.scales.shape) != wanted:
            raise LabkitError(
                f'These "{self.scale}" scales go with values of shape {wanted[0]} and have shape '
                f"{wanted[1]}, but got {self.values.shape} and {self.scales.shape}."
            )

    @property
    def nbytes(self) -> int:
        """The bytes of the values and the scales together."""
        return self.values.nbytes + self.scales.nbytes

    def dequantize(self) -> Any:
        """A new float32 array of each value times its scale, on the same device."""
        values = self.values.unpack()
        scales = _as_float32(self.scales, module_of(values)).reshape(self.blocks.grid)
        _passes_for(values).apply_scales(values, self.blocks, scales)
        return values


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
    numbers = numbers_in(values, "values")
    blocks = ScaleBlocks.checked(numbers.shape, scaling, block)

    passes = _passes_for(numbers)
    maxima = passes.block_maxima(numbers, kind, blocks)
    choose = _mx_scales if scaling == "mx" else _float32_scales
    scales = choose(maxima, kind).reshape(blocks.scale_shape)
    divisors = _as_float32(scales, module_of(numbers)).reshape(blocks.grid)
    storage = passes.pack_scaled(numbers, kind, blocks, divisors, conversion)
    return Quantized(dense_tensor(storage, kind, numbers.shape), scales, scaling, blocks)


def _float32_scales(maxima: Any, kind: FloatType) -> Any:
    # A subnormal scale would lose bits, or be zero.
    scales = np.maximum(maxima / np.float32(kind.max), np.finfo(np.float32).smallest_normal)
    return module_of(maxima).where(maxima.view(np.uint32) == 0, np.float32(1), scales)


def _mx_scales(maxima: Any, kind: FloatType) -> PackedTensor:
    """The power of two that gives each block's largest value the format's largest exponent."""
    # An E8M0 code is the exponent field of a float32.
    fields = (maxima.view(np.int32) >> 23) & 0xFF
    largest_exponent = math.floor(math.log2(kind.max))
    lowered = np.maximum(fields - largest_exponent, 0)
    codes = module_of(maxima).where(fields == E8M0.nan_code, fields, lowered).astype(np.uint8)
    return dense_tensor(codes.reshape(-1), E8M0, codes.shape)


def _as_float32(scales: Any, array_module: Any) -> Any:
    floats = scales.unpack() if isinstance(scales, PackedTensor) else scales
    return array_module.asarray(floats, np.float32)


def _passes_for(array: Any) -> Any:
    return scaling_gpu if is_cupy(array) else scaling_cpu
