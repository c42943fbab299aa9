"""One E5M2 addition, step by step: kernels/common/e5m2_scalar.cuh in Python, for finite values.

A significand is held as an integer with five bits after its binary point: the mantissa's two, and
three more that last until rounding.
"""

from dataclasses import dataclass

from labkit.errors import LabkitError
from labkit.formats.minifloats import E5M2
from labkit.formats.rounding import arithmetic_rounding

SIGN = 0x80
EXTRA_BITS = 3  # guard, round and sticky
POINT = E5M2.mantissa_bits + EXTRA_BITS


@dataclass(frozen=True)
class Unpacked:
    """The number (-1)**sign * bits / 2**POINT * 2**exponent."""

    sign: int
    bits: int
    exponent: int

    @property
    def value(self) -> float:
        return (-1.0) ** self.sign * self.bits * 2.0 ** (self.exponent - POINT)


@dataclass(frozen=True)
class AdditionSteps:
    large: Unpacked
    small: Unpacked
    aligned: Unpacked  # the small operand, at the large one's exponent
    added: Unpacked
    normalised: Unpacked
    code: int

    @property
    def value(self) -> float:
        return float(E5M2.values[self.code])


def trace_addition(a: int, b: int, rounding: str = "nearest_even") -> AdditionSteps:
    """The steps from the codes of two finite E5M2 values to the code of their sum.

    >>> steps = trace_addition(0x48, 0x42)  # 8 + 3
    >>> bin(steps.aligned.bits), steps.added.value, steps.value
    ('0b1100', 11.0, 12.0)
    """
    large, small = by_magnitude(unpack(a), unpack(b))
    aligned = align(small, large.exponent)
    bits = large.bits + aligned.bits if large.sign == small.sign else large.bits - aligned.bits
    # x + (-x) is +0, whichever came first.
    added = Unpacked(large.sign if bits else large.sign & small.sign, bits, large.exponent)
    normalised = normalise(added)
    code = round_to_code(normalised, rounding)
    return AdditionSteps(large, small, aligned, added, normalised, code)


def unpack(code: int) -> Unpacked:
    """A finite code's number, with the leading 1 that a normal value does not store."""
    code = int(code)
    if not 0 <= code <= 0xFF or code & ~SIGN > E5M2.max_code:
        raise LabkitError(
            f"{code:#04x} is not the code of a finite e5m2 value, which is at most {E5M2.max:g} in "
            "size. Infinity and NaN skip these steps: choose a smaller number."
        )
    field, mantissa = divmod(code & ~SIGN, 4)
    significand = mantissa + (0b100 if field else 0)
    return Unpacked(code >> 7, significand << EXTRA_BITS, max(field, 1) - E5M2.bias)


def by_magnitude(a: Unpacked, b: Unpacked) -> tuple[Unpacked, Unpacked]:
    """The larger, then the smaller. Of two equals, `b` comes first."""
    return (a, b) if (a.exponent, a.bits) > (b.exponent, b.bits) else (b, a)


def align(number: Unpacked, exponent: int) -> Unpacked:
    """The number at another exponent. The lowest bit is sticky: set if any that fell off was."""
    distance = exponent - number.exponent
    if distance < 0:
        return Unpacked(number.sign, number.bits << -distance, exponent)
    kept, lost = divmod(number.bits, 1 << distance)
    return Unpacked(number.sign, kept | (lost != 0), exponent)


def normalise(number: Unpacked) -> Unpacked:
    """The number with its leading 1 just left of the point, or as near as the exponent allows."""
    exponent = number.exponent + number.bits.bit_length() - 1 - POINT
    return align(number, max(exponent, E5M2.min_exponent) if number.bits else E5M2.min_exponent)


def round_to_code(number: Unpacked, rounding: str = "nearest_even") -> int:
    """The code of a normalised number."""
    kept, dropped = divmod(number.bits, 1 << EXTRA_BITS)
    limit = E5M2.max_code
    if arithmetic_rounding(rounding) == "nearest_even":
        half = 1 << (EXTRA_BITS - 1)
        kept += dropped > half or (dropped == half and kept % 2 == 1)
        limit = E5M2.overflow_code
    # The leading 1, and any carry from rounding, add to the exponent field.
    magnitude = ((number.exponent - E5M2.min_exponent) << E5M2.mantissa_bits) + kept
    return number.sign * SIGN | min(magnitude, limit)
