"""Ways to store a matrix of weights in few bits: a format, and which values share a scale."""

from dataclasses import dataclass

import numpy as np

from labkit.errors import LabkitError
from labkit.formats import Conversion, bytes_needed
from labkit.formats.scale_rules import Summary
from labkit.formats.scales import ScaleBlocks
from labkit.formats.schemes import Scheme
from labkit.packed.foreign.block_types import block_type_named
from labkit.packed.routines import cpu
from labkit.packed.scaling import as_quantized


@dataclass(frozen=True)
class Recipe:
    """The arguments of `lk.quantize`, where `block` is a length along a row.

    >>> print(Recipe("UINT4", "block", zero_point=True), Recipe("e2m1", "mx"), sep=", ")
    uint4 block 128 zp, e2m1 mx 32
    """

    format: str
    scale: str = "tensor"
    block: int | None = None
    zero_point: bool = False
    scale_rounding: str = "down"

    def __post_init__(self) -> None:
        if block_type := block_type_named(self.format):
            raise LabkitError(
                f"{block_type.name} is a GGUF type, which fits only rows of whole blocks. Compare "
                'the recipe that is like it, such as Recipe("int4", "block", 32) or '
                'Recipe("e2m1", "mx").'
            )
        scheme = self._scheme
        blocks = ScaleBlocks.checked((1, 1), scheme.scale, self.block)
        if blocks.height > 1:
            raise LabkitError(f"Here block is one length along a row, but got {self.block}.")
        usual_spellings = {
            "format": scheme.format,
            "scale": scheme.scale,
            "block": blocks.width or None,
            "scale_rounding": "up" if scheme.rule == "mx_up" else "down",
        }
        for name, value in usual_spellings.items():
            object.__setattr__(self, name, value)

    @property
    def _scheme(self) -> Scheme:
        return Scheme.checked(self.format, self.scale, self.zero_point, self.scale_rounding)

    def __str__(self) -> str:
        variant = "zp" if self.zero_point else "up" if self.scale_rounding == "up" else None
        words = self.format, self.scale, self.block, variant
        return " ".join(str(word) for word in words if word)

    def nbytes(self, rows: int, columns: int) -> int:
        """The bytes of a matrix's codes, scales and zero points.

        >>> Recipe("e2m1", "mx").nbytes(1, 64), Recipe("int4", "row").nbytes(1, 64)
        (34, 36)
        """
        scheme = self._scheme
        count = ScaleBlocks.checked((rows, columns), self.scale, self.block).count
        nbytes = bytes_needed(rows * columns, scheme.kind.bits)
        nbytes += count if scheme.scale_type else 4 * count
        if self.zero_point:
            nbytes += bytes_needed(count, scheme.kind.bits)
        return nbytes + 4 * (self.scale == "nvfp4")

    def round_trip(self, band: np.ndarray, whole: Summary) -> np.ndarray:
        """Some rows of the matrix that `whole` describes, as they come back from being stored."""
        scheme, blocks = self._scheme, ScaleBlocks.checked(band.shape, self.scale, self.block)
        storage, chosen = cpu.quantize(band, scheme, blocks, Conversion(), whole)
        return as_quantized(cpu, storage, chosen, scheme, blocks).dequantize()


USUAL_RECIPES = (
    Recipe("e4m3", "tensor"),
    Recipe("e5m2", "tensor"),
    Recipe("e4m3", "mx"),
    Recipe("int8", "row"),
    Recipe("e2m3", "mx"),
    Recipe("e2m1", "nvfp4"),
    Recipe("e2m1", "mx"),
    Recipe("e2m1", "mx", scale_rounding="up"),
    Recipe("uint4", "block", zero_point=True),
    Recipe("int4", "block"),
    Recipe("int4", "row"),
    Recipe("ternary", "tensor"),
)
