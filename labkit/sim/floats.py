"""Floats of every size, computed in float64 and rounded once.

A result that float64 cannot hold exactly is *rounded to odd*: its last bit is set if anything was
lost. Rounding that to a narrower format gives the same as rounding the exact result would.
"""

import math
from collections.abc import Callable
from fractions import Fraction

import ml_dtypes
import numpy as np

from labkit.sim.ptx.program import STORAGE

FORMATS: dict[str, np.dtype] = {
    "f64": np.dtype(np.float64),
    "f32": np.dtype(np.float32),
    "tf32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "e5m2": np.dtype(ml_dtypes.float8_e5m2),
}
TO_INTEGER: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "rn": np.rint,  # to nearest, ties to even
    "rz": np.trunc,
    "rm": np.floor,
    "rp": np.ceil,
    "rna": lambda x: np.trunc(x + np.copysign(0.5, x)),  # to nearest, ties away from zero
}
_TF32_FRACTION_BITS = 10


def is_float(type: str) -> bool:
    return type.removesuffix("x2") in FORMATS


def format_of(type: str) -> np.dtype:
    return FORMATS[type.removesuffix("x2")]


def largest_finite(type: str) -> float:
    """TF32 lies in a float32, but its shorter fraction ends it a little sooner."""
    if type == "tf32":
        return (2 - 2.0**-_TF32_FRACTION_BITS) * 2.0**127
    return float(ml_dtypes.finfo(format_of(type)).max)


def decode(bits: np.ndarray, type: str, flush: bool = False) -> np.ndarray:
    """Registers as float64. A packed type gives two values a register, the low one first."""
    values = np.ascontiguousarray(bits).view(format_of(type)).astype(np.float64)
    return _flushed(values, type) if flush else values


def encode(values: np.ndarray, type: str, mode: str = "rn", flush: bool = False) -> np.ndarray:
    """float64 values, rounded to `type`, as registers.

    >>> [hex(encode(np.array([0.1]), "f16", mode)[0]) for mode in ("rz", "rp")]
    ['0x2e66', '0x2e67']
    """
    if type == "f64":
        return (_flushed(values, type) if flush else values).view(np.uint64)
    if mode != "rn" or type not in ("f32", "f16", "f16x2"):  # else NumPy's own cast is right
        values = _rounded(values, type, mode)
    narrow = values.astype(format_of(type))
    if flush:
        narrow = _flushed(narrow, type)
    bits = narrow.view(f"u{narrow.itemsize}")
    bits[np.isnan(values)] = 2 ** (8 * bits.itemsize - 1) - 1  # the GPU's one NaN
    return bits.view(STORAGE[type])


def exact_sum(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rounded sum, and what the rounding lost (Knuth's two-sum)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def fused_f64(a: np.ndarray, b: np.ndarray, c: np.ndarray, mode: str) -> np.ndarray:
    """a * b + c, rounded once to float64, for which there is no wider type to work in."""
    # Boldo and Melquiond: add the two small parts first, rounding to odd.
    product, product_lost = _exact_product(a, b)
    total, total_lost = exact_sum(product, c)
    small = round_inexact(*exact_sum(product_lost, total_lost), "odd")
    result = np.where(np.isfinite(small) & (small != 0), total + small, total)

    # That holds for rounding to nearest, away from the ends of the range. The rest is rare.
    multiplies = np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0)
    is_usual = (mode == "rn") & np.isfinite(small) & (np.abs(product) > 2.0**-900)
    lost = np.zeros_like(result)
    for n in np.flatnonzero(multiplies & np.isfinite(c) & ~is_usual):
        exact = Fraction(a[n]) * Fraction(b[n]) + Fraction(c[n])
        try:
            nearest = float(exact)
        except OverflowError:
            nearest = math.inf if exact > 0 else -math.inf
        result[n], lost[n] = nearest, (exact > nearest) - (exact < nearest)
    return np.where(multiplies & np.isinf(c), c, round_inexact(result, lost, mode))


def round_inexact(nearest: np.ndarray, lost: np.ndarray, mode: str) -> np.ndarray:
    """The exact value `nearest + lost` as a float64, rounded "odd" or by a PTX mode."""
    if not lost.any():
        return nearest
    above, below = lost > 0, lost < 0
    if mode == "odd":
        moves = (above | below) & (nearest.view(np.int64) & 1 == 0)
    elif mode == "rz":
        moves = np.where(np.signbit(nearest), above, below)
    else:
        moves = {"rn": np.zeros_like(above), "rm": below, "rp": above}[mode]
    # Neighbouring floats have neighbouring bits.
    step = np.where(np.signbit(nearest) == below, 1, -1)
    return (nearest.view(np.int64) + moves * step).view(np.float64)


def _exact_product(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rounded product, and what the rounding lost (Dekker)."""

    def halves(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scaled = x * (2.0**27 + 1)
        high = scaled - (scaled - x)
        return high, x - high

    (a_high, a_low), (b_high, b_low) = halves(a), halves(b)
    return a * b, a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low


def _rounded(values: np.ndarray, type: str, mode: str) -> np.ndarray:
    """Scale the last fraction bit to 1, round to an integer, and scale back."""
    info = ml_dtypes.finfo(format_of(type))
    fraction_bits = _TF32_FRACTION_BITS if type == "tf32" else info.nmant
    step = np.maximum(np.frexp(values)[1] - 1, info.minexp) - fraction_bits
    rounded = np.ldexp(TO_INTEGER[mode](np.ldexp(values, -step)), step)
    # Rounding towards zero never reaches infinity.
    largest = largest_finite(type)
    low = -largest if mode in ("rz", "rp") else -np.inf
    high = largest if mode in ("rz", "rm") else np.inf
    return np.where(np.isinf(values), values, rounded.clip(low, high))


def _flushed(values: np.ndarray, type: str) -> np.ndarray:
    """Subnormals become zeros of the same sign."""
    smallest = float(ml_dtypes.finfo(format_of(type)).smallest_normal)
    return np.where(np.abs(values) < smallest, values * 0, values).astype(values.dtype)
