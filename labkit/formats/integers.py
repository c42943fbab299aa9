"""Integers of 1 to 8 bits, in two's complement, and the boolean bit."""

import math
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from labkit.formats.element_type import ElementType, Overflow

PACK_BY_SIGN = 'To store +1 as bit 1 and -1 as bit 0, pack as "uint1" with by_sign=True.'


@dataclass(frozen=True, repr=False)
class IntegerType(ElementType):
    """An integer type. Every one of its 2**bits codes is a value.

    >>> int4 = IntegerType("int4", bits=4, signed=True)
    >>> int4.min, int4.max
    (-8, 7)
    >>> int4.decode(np.array([0b0111, 0b1000, 0b1111], np.uint8))
    array([ 7, -8, -1], dtype=int8)
    """

    signed: bool

    @property
    def min(self) -> int:
        """The smallest value."""
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def max(self) -> int:
        """The largest value."""
        return self.min + (1 << self.bits) - 1

    @property
    def value_dtype(self) -> np.dtype:
        return np.dtype(np.int8 if self.signed else np.uint8)

    @property
    def ml_dtype(self) -> np.dtype | None:
        if self.bits == 8:
            return self.value_dtype
        return np.dtype(getattr(ml_dtypes, self.name)) if hasattr(ml_dtypes, self.name) else None

    @property
    def other_names(self) -> tuple[str, ...]:
        ptx = f"{'s' if self.signed else 'u'}{self.bits}"
        subbyte = f"integer_subbyte<{self.bits},{'true' if self.signed else 'false'}>"
        names = (f"{self.name}b_t", f"{self.name}_t", ptx, subbyte)
        return (*names, "b1") if self.name == "uint1" else names

    def first_misfit(self, values: Any, overflow: Overflow) -> int | None:
        if values.dtype.kind == "f":
            if overflow == "raise":
                fits = (values >= self.min) & (values <= self.max) & (values == np.rint(values))
            else:
                fits = np.isfinite(values) if overflow == "wrap" else ~np.isnan(values)
        elif overflow != "raise" or self._holds_all(values):
            return None
        else:
            fits = (values >= self.min) & (values <= self.max)
        return None if fits.all() else int(fits.argmin())

    def _holds_all(self, integers: Any) -> bool:
        """The range check, in as few passes as the two types allow."""
        if integers.dtype.kind == "b":
            return self.max >= 1 or not integers.any()
        if integers.dtype.kind == "u":
            return int(integers.max()) <= self.max
        if not self.signed and self.bits < 8:
            # Read as unsigned, a negative number is at least 128: one pass checks both ends.
            return int(integers.view(f"u{integers.itemsize}").max()) <= self.max
        return int(integers.min()) >= self.min and int(integers.max()) <= self.max

    def explain_misfit(self, value: float, where: str) -> str:
        found = f"{self.name} holds {self.min}..{self.max}, but {where} is {value}."
        if isinstance(value, float) and not math.isfinite(value):
            return f"{found} Replace it first, for example with np.nan_to_num."
        if self.bits == 1 and (value < 0 or value == 1):
            return f"{found} {PACK_BY_SIGN}"
        if value != int(value):
            return f'{found} Round the values, or pack with overflow="clip" to round and clip them.'
        ways_out = 'Pack with overflow="clip" or overflow="wrap"'
        holders = [kind for kind in INTEGER_TYPES if kind.min <= value <= kind.max]
        if not holders:
            return f"{found} {ways_out}."
        closest = min(holders, key=lambda kind: (kind.bits, kind.signed != self.signed))
        return f'{found} {ways_out}, or as "{closest.name}".'

    def encode(self, values: Any, overflow: Overflow) -> Any:
        """The codes of an array with no misfit. They may share memory with `values`."""
        if values.dtype.kind == "b":
            return (values & (self.max >= 1) if overflow == "clip" else values).astype(np.uint8)
        if values.dtype.kind == "f":
            whole = np.rint(values)
            small = whole.clip(self.min, self.max) if overflow == "clip" else np.fmod(whole, 256)
            values = small.astype(np.int16)
        elif overflow == "clip":
            limits = np.iinfo(values.dtype)
            values = values.clip(max(self.min, limits.min), min(self.max, limits.max))
        low_bytes = values.view(np.uint8) if values.itemsize == 1 else values.astype(np.uint8)
        if not self.signed and overflow != "wrap":
            return low_bytes
        return low_bytes & np.uint8((1 << self.bits) - 1)

    def decode(self, codes: Any) -> Any:
        if not self.signed:
            return codes.view(self.value_dtype)
        # Sign extension: flipping the sign bit adds 2**(bits-1) to the value; take it off again.
        sign_bit = np.uint8(1 << (self.bits - 1))
        extended = codes.copy()
        extended ^= sign_bit
        extended -= sign_bit
        return extended.view(np.int8)


@dataclass(frozen=True, repr=False)
class BooleanType(IntegerType):
    """One bit that unpacks as False or True: CUTLASS's `bin1_t`."""

    @property
    def value_dtype(self) -> np.dtype:
        return np.dtype(np.bool_)

    @property
    def ml_dtype(self) -> np.dtype:
        return self.value_dtype

    @property
    def other_names(self) -> tuple[str, ...]:
        return ("bin1_t", "bin1", "bool_")


@dataclass(frozen=True, repr=False)
class SignBit(IntegerType):
    """The encoder for packing by sign: bit 1 for a value above zero, bit 0 for the rest."""

    def first_misfit(self, values: Any, overflow: Overflow) -> int | None:
        return super().first_misfit(values, "clip")

    def explain_misfit(self, value: float, where: str) -> str:
        return f"{where} is {value}, which has no sign. Replace it first, as with np.nan_to_num."

    def encode(self, values: Any, overflow: Overflow) -> Any:
        return (values > 0).view(np.uint8)


INTEGER_TYPES = tuple(
    IntegerType(f"{'int' if signed else 'uint'}{bits}", bits, signed)
    for bits in range(1, 9)
    for signed in (False, True)
)
BOOLEAN = BooleanType("bool", bits=1, signed=False)
SIGN_BIT = SignBit("sign", bits=1, signed=False)
