"""One minifloat code, taken apart."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.formats.codes import as_codes
from labkit.formats.minifloats import FloatType
from labkit.formats.spellings import float_type


@dataclass(frozen=True)
class BitFields:
    """The sign, exponent field and mantissa field of a code, and what they spell."""

    format: FloatType
    sign: int
    exponent: int
    mantissa: int
    code: int

    @property
    def value(self) -> float:
        return float(self.format.values[self.code])

    @property
    def category(self) -> str:
        """One of "NaN", "infinity", "zero", "subnormal" and "normal"."""
        if not math.isfinite(self.value):
            return "NaN" if math.isnan(self.value) else "infinity"
        if self.exponent > 0 or not self.format.signed:
            return "normal"
        return "subnormal" if self.mantissa else "zero"

    def __str__(self) -> str:
        if not math.isfinite(self.value):
            return f"{self.value}: {self.format} reserves this code"
        is_normal = self.category == "normal"
        significand = f"({int(is_normal)} + {self.mantissa}/{1 << self.format.mantissa_bits})"
        power = f"2^({self.exponent if is_normal else 1} - {self.format.bias})"
        return f"{'-' if self.sign else '+'}{significand} x {power} = {self.value:.12g}"


def bit_fields(code: Any, format: Any) -> BitFields:
    """The fields of one code.

    >>> print(bit_fields(0b1_1000_101, "e4m3"))
    -(1 + 5/8) x 2^(8 - 7) = -3.25
    """
    kind = float_type(format)
    codes = as_codes(np.asarray(code), kind)
    if codes.size != 1:
        raise LabkitError(f"bit_fields takes one code, but got {codes.size}. Index the array.")
    sign, magnitude = divmod(codes.item(), 1 << (kind.exponent_bits + kind.mantissa_bits))
    exponent, mantissa = divmod(magnitude, 1 << kind.mantissa_bits)
    return BitFields(kind, sign, exponent, mantissa, codes.item())
