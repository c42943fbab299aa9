"""Floating-point types of 4 to 8 bits: FP8, FP6, FP4 and the E8M0 scale of the MX formats.

A code is a sign, an exponent field and a mantissa field, from the top bit down:

    exponent field 0:     +-(0 + mantissa / 2**mantissa_bits) * 2**(1 - bias)      subnormal
    any other field:      +-(1 + mantissa / 2**mantissa_bits) * 2**(field - bias)  normal

The types differ in their widths, and in which of the top codes they give up for NaN and infinity.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np

from labkit.formats.element_type import ElementType, Overflow


@dataclass(frozen=True, repr=False)
class FloatType(ElementType):
    """A floating-point type. Its values are float32, which holds every one of them exactly.

    >>> E4M3.max, E4M3.smallest_normal, E4M3.smallest_positive
    (448.0, 0.015625, 0.001953125)
    >>> E4M3.decode(np.array([0b0_0111_100, 0b1_0000_000, 0b0_1111_111], np.uint8))
    array([ 1.5, -0. ,  nan], dtype=float32)
    """

    exponent_bits: int
    mantissa_bits: int
    ml_name: str
    nan_code: int | None = None  # what NaN is encoded as, before the sign
    infinity_code: int | None = None

    @property
    def signed(self) -> bool:
        """False for E8M0 alone, which has no zero and no subnormals either."""
        return self.bits > self.exponent_bits + self.mantissa_bits

    @property
    def bias(self) -> int:
        """The exponent field of 1.0."""
        return (1 << (self.exponent_bits - 1)) - 1

    @property
    def min_exponent(self) -> int:
        """The exponent of the smallest normal value, which the subnormals share."""
        return 1 - self.bias if self.signed else -self.bias

    @property
    def max_code(self) -> int:
        """The code of the largest finite value. Codes up to it are in the order of their values."""
        first_special = self.infinity_code or self.nan_code
        return (first_special or 1 << (self.exponent_bits + self.mantissa_bits)) - 1

    @property
    def overflow_code(self) -> int:
        """Where too large a value goes without saturation: infinity, else NaN, else the largest."""
        return self.infinity_code or self.nan_code or self.max_code

    @property
    def max(self) -> float:
        """The largest finite value."""
        return float(self.values[self.max_code])

    @property
    def smallest_normal(self) -> float:
        """Below this the spacing stops shrinking, so precision is lost."""
        return 2.0**self.min_exponent

    @property
    def smallest_positive(self) -> float:
        """The smallest value above zero."""
        return 2.0 ** (self.min_exponent - self.mantissa_bits)

    @cached_property
    def values(self) -> np.ndarray:
        """The float32 value of every code, read-only."""
        table = np.arange(1 << self.bits, dtype=np.uint8).view(self.ml_dtype).astype(np.float32)
        table.flags.writeable = False
        return table

    @property
    def value_dtype(self) -> np.dtype:
        return np.dtype(np.float32)

    @property
    def ml_dtype(self) -> np.dtype:
        return np.dtype(getattr(ml_dtypes, self.ml_name))

    @property
    def other_names(self) -> tuple[str, ...]:
        name, bits = self.name, self.bits
        ptx = name if self.signed else f"u{name}"
        with_suffix = self.ml_name.removeprefix(f"float{bits}_")
        plain = (ptx, with_suffix, f"fp{bits}_{name}", f"fp{bits}{name}", f"float{bits}_{name}")
        libraries = (self.ml_name, self.ml_name.replace("_", ""), f"float_{ptx}_t")
        return (*plain, *libraries, f"__nv_fp{bits}_{name}")

    def first_misfit(self, values: Any, overflow: Overflow) -> int | None:
        if self.nan_code is not None:
            return None
        is_nan = np.isnan(values)
        return int(is_nan.argmax()) if is_nan.any() else None

    def explain_misfit(self, value: float, where: str) -> str:
        return (
            f"{self.name} has no code for NaN, but {where} is {value}. Replace it first, as with "
            "np.nan_to_num, or use quantize, which keeps NaN in the scale."
        )

    def decode(self, codes: Any) -> Any:
        return self.values[codes]


E4M3 = FloatType("e4m3", 8, 4, 3, "float8_e4m3fn", nan_code=0x7F)
E5M2 = FloatType("e5m2", 8, 5, 2, "float8_e5m2", nan_code=0x7E, infinity_code=0x7C)
E2M3 = FloatType("e2m3", 6, 2, 3, "float6_e2m3fn")
E3M2 = FloatType("e3m2", 6, 3, 2, "float6_e3m2fn")
E2M1 = FloatType("e2m1", 4, 2, 1, "float4_e2m1fn")
E8M0 = FloatType("e8m0", 8, 8, 0, "float8_e8m0fnu", nan_code=0xFF)
FLOAT_TYPES = (E4M3, E5M2, E2M3, E3M2, E2M1, E8M0)
