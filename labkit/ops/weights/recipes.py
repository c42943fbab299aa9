"""Ways to store a matrix of weights in few bits: a format, and which values share a scale."""

from dataclasses import dataclass

import numpy as np

from labkit.errors import LabkitError
from labkit.formats import FloatType, IntegerType, bytes_needed, element_type
from labkit.formats.scales import SCALINGS, ScaleBlocks
from labkit.packed import pack, quantize


@dataclass(frozen=True)
class Recipe:
    """The arguments of `lk.quantize`, where `format` may also be a signed integer type.

    Integers are rounded to nearest, with a scale that maps the largest magnitude to their largest
    value, and no zero point. `block` is a length along a row.

    >>> print(Recipe("INT4", "block"), Recipe("e2m1", "mx"), sep=", ")
    int4 block 128, e2m1 mx 32
    """

    format: str
    scale: str = "tensor"
    block: int | None = None

    def __post_init__(self) -> None:
        kind = element_type(self.format)
        is_integer = isinstance(kind, IntegerType) and kind.min < 0 < kind.max
        if not is_integer and (not isinstance(kind, FloatType) or kind.name == "e8m0"):
            raise LabkitError(f'Weights have both signs, but {kind} does not. Try "int4".')
        scale = str(self.scale).strip().lower()
        if scale not in SCALINGS or (is_integer and scale == "mx"):
            raise LabkitError(
                f'scale is "tensor", "row", "block" or, for a floating-point format, "mx", but got '
                f"{self.scale!r:.60} for {kind}."
            )
        blocks = ScaleBlocks.checked((1, 1), scale, self.block)
        if blocks.height > 1:
            raise LabkitError(f"Here block is one length along a row, but got {self.block}.")
        for name, value in ("format", kind.name), ("scale", scale), ("block", blocks.width or None):
            object.__setattr__(self, name, value)

    def __str__(self) -> str:
        return f"{self.format} {self.scale} {self.block or ''}".strip()

    def nbytes(self, rows: int, columns: int) -> int:
        """The bytes of a matrix's codes and scales.

        >>> Recipe("e2m1", "mx").nbytes(1, 64), Recipe("int4", "row").nbytes(1, 64)
        (34, 36)
        """
        down, across = ScaleBlocks.checked((rows, columns), self.scale, self.block).grid
        scale_bytes = 1 if self.scale == "mx" else 4
        code_bytes = bytes_needed(rows * columns, element_type(self.format).bits)
        return code_bytes + down * across * scale_bytes

    def round_trip(self, band: np.ndarray, tensor_largest: float) -> np.ndarray:
        """Some finite float32 rows of a matrix, as they come back from being stored this way."""
        kind = element_type(self.format)
        assert isinstance(kind, FloatType | IntegerType)
        if isinstance(kind, FloatType) and self.scale != "tensor":
            return quantize(band, kind, self.scale, block=self.block).dequantize()

        # `quantize` has no integers, and would take a tensor's scale from this band alone.
        largest = np.float32(tensor_largest) if self.scale == "tensor" else self._maxima(band)
        scales = np.maximum(largest / np.float32(kind.max), np.finfo(np.float32).smallest_normal)
        if isinstance(kind, FloatType):
            return pack(band / scales, kind).unpack() * scales
        return pack(band / scales, kind, overflow="clip").unpack() * scales

    def _maxima(self, band: np.ndarray) -> np.ndarray:
        """For each value, the largest magnitude of its block."""
        columns = np.arange(band.shape[1])
        width = min(self.block or columns.size, columns.size)
        maxima = np.maximum.reduceat(np.abs(band), columns[::width], axis=1)
        return maxima.take(columns // width, axis=1)


USUAL_RECIPES = (
    Recipe("e4m3", "tensor"),
    Recipe("e5m2", "tensor"),
    Recipe("e4m3", "mx"),
    Recipe("e2m3", "mx"),
    Recipe("e2m1", "mx"),
    Recipe("int4", "block"),
    Recipe("int4", "row"),
)
