"""From real numbers to codes, in NumPy. kernels/packing/encode_float.cuh is its twin.

ml_dtypes is not used here: it cannot saturate, has one rounding mode, and takes float64 through
float32, which rounds twice.
"""

from dataclasses import dataclass
from functools import cache
from typing import Literal, get_args

import numpy as np

from labkit.errors import LabkitError
from labkit.formats.minifloats import FloatType

Rounding = Literal["nearest_even", "toward_zero", "stochastic"]
ROUNDINGS: tuple[Rounding, ...] = get_args(Rounding)

_ALSO_CALLED: dict[str, Rounding] = {
    **dict.fromkeys(("nearest", "rn", "rne"), "nearest_even"),
    **dict.fromkeys(("towards_zero", "zero", "truncate", "rz", "rtz"), "toward_zero"),
    **dict.fromkeys(("rs", "sr"), "stochastic"),
    **{name: name for name in ROUNDINGS},
}


def rounding_mode(spelling: object) -> Rounding:
    """The mode that a name stands for, PTX's names included.

    >>> rounding_mode("Nearest-even"), rounding_mode("rz")
    ('nearest_even', 'toward_zero')
    """
    name = "_".join(str(spelling)[:60].lower().replace("-", " ").split())
    if name not in _ALSO_CALLED:
        raise LabkitError(
            f'rounding is "nearest_even", "toward_zero" or "stochastic", but got {spelling!r:.60}.'
        )
    return _ALSO_CALLED[name]


def arithmetic_rounding(spelling: object) -> Rounding:
    """One of the two modes that the software arithmetic has."""
    mode = rounding_mode(spelling)
    if mode == "stochastic":
        raise LabkitError(
            'E5M2 arithmetic rounds "nearest_even" or "toward_zero". "stochastic" is for '
            "conversions: pack, encode and quantize."
        )
    return mode


@dataclass(frozen=True)
class Conversion:
    """What becomes of a value that lies between two codes, or beyond the last."""

    rounding: Rounding = "nearest_even"
    saturate: bool = True
    seed: int = 0

    @classmethod
    def checked(cls, rounding: object, saturate: object, seed: object) -> "Conversion":
        """The conversion that a user's keywords ask for."""
        mode = rounding_mode(rounding)
        if not isinstance(saturate, int | np.bool_):
            raise LabkitError(f"saturate is True or False, but got {saturate!r:.60}.")
        if mode != "stochastic":
            return cls(mode, bool(saturate))
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**64:
            raise LabkitError(
                f"Stochastic rounding needs a seed from 0 to 2**64 - 1, but got {seed!r:.60}. "
                "Pass a new one, such as the step number, for each draw that must be independent."
            )
        return cls(mode, bool(saturate), int(seed))


def round_to_codes(
    values: np.ndarray, kind: FloatType, conversion: Conversion, first_index: int = 0
) -> np.ndarray:
    """The codes of a 1-D array, each rounded once.

    `first_index` is where the array starts within a larger one: a value's random draw depends on
    the seed and its index alone, so blocks and devices agree.

    >>> from labkit.formats.minifloats import E4M3
    >>> E4M3.decode(round_to_codes(np.array([17, 19, 1000]), E4M3, Conversion())).tolist()
    [16.0, 20.0, 448.0]
    """
    if conversion.rounding == "stochastic" or not np.can_cast(values.dtype, np.float32):
        return _round(_widen(values), kind, conversion, first_index)
    # Of a float32's low 16 bits, rounding only asks whether any is set. Fold that into the bit
    # above them, and the top 16 bits index a table.
    bits = values.astype(np.float32, copy=False).view(np.uint32)
    top_half = (bits | ((bits & 0xFFFF) + 0xFFFF)) >> 16
    return _codes_by_top_half(kind, conversion).take(top_half)


def round_to_integers(values: np.ndarray, conversion: Conversion, first_index: int) -> np.ndarray:
    """A 1-D array of floats as whole floats, with the draws of `round_to_codes`."""
    if conversion.rounding == "nearest_even":
        return np.rint(values)
    whole = np.trunc(values)
    if conversion.rounding == "stochastic":
        draws = _uniform(conversion.seed, first_index, values.size)
        whole += np.sign(values) * (draws < np.abs(values - whole))
    return whole


@cache
def _codes_by_top_half(kind: FloatType, conversion: Conversion) -> np.ndarray:
    every_top_half = (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32)
    return _round(_widen(every_top_half), kind, conversion, first_index=0)


def _widen(values: np.ndarray) -> np.ndarray:
    """Floats of 64 bits or more that round as the values themselves do."""
    if values.dtype.kind in "iu" and values.itemsize == 8:
        # float64 would round these. Fold the 11 bits that it may lack into the bit above them.
        folded = (values | ((values & 0x7FF) + 0x7FF)) >> 11 << 11
        values = np.where(np.abs(values.astype(np.float64)) < 2.0**53, values, folded)
    with np.errstate(invalid="ignore"):  # a signalling NaN is a NaN like any other
        return values.astype(np.promote_types(values.dtype, np.float64), copy=False)


def _round(
    values: np.ndarray, kind: FloatType, conversion: Conversion, first_index: int
) -> np.ndarray:
    # Everything past twice the largest value overflows alike. NaN is set aside until the end.
    is_nan = np.isnan(values)
    magnitude = np.minimum(np.where(is_nan, 0, np.abs(values)), 2 * kind.max)

    # Between two powers of two the codes are evenly spaced. Count in steps of that spacing.
    exponent = np.frexp(np.maximum(magnitude, kind.smallest_normal))[1] - 1
    steps = np.ldexp(magnitude, kind.mantissa_bits - exponent)
    whole_steps = np.rint(steps) if conversion.rounding == "nearest_even" else np.floor(steps)
    if conversion.rounding == "stochastic":
        whole_steps += _uniform(conversion.seed, first_index, values.size) < steps - whole_steps

    # The leading 1 of a normal value, and a carry out of the mantissa, add to the exponent field.
    codes = ((exponent + kind.bias - 1) << kind.mantissa_bits) + whole_steps.astype(np.int32)

    if conversion.saturate:
        codes = codes.clip(0, kind.max_code)
    elif conversion.rounding == "toward_zero":
        codes = np.where(np.isinf(values), kind.overflow_code, codes.clip(0, kind.max_code))
    else:
        codes = codes.clip(0, kind.overflow_code)

    if not kind.signed:
        is_nan |= values < 0 if conversion.saturate else values <= 0
    if kind.nan_code is not None:
        codes[is_nan] = kind.nan_code
    if kind.signed:
        codes |= np.signbit(values).astype(np.int32) << (kind.bits - 1)
    return codes.astype(np.uint8)


def _uniform(seed: int, first_index: int, count: int) -> np.ndarray:
    """A number in [0, 1) for each index: the top 24 bits of the SplitMix64 generator."""
    indices = np.arange(first_index, first_index + count, dtype=np.uint64)
    start = _mix(np.array([seed], np.uint64))
    return (_mix(start + (indices + 1) * 0x9E3779B97F4A7C15) >> 40) * 2.0**-24


def _mix(state: np.ndarray) -> np.ndarray:
    state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
    state = (state ^ (state >> 27)) * 0x94D049BB133111EB
    return state ^ (state >> 31)
