"""What Hopper's FP8 tensor cores do to a sum, bit for bit.

One instruction adds 32 exact products to the running sum. It lines all 33 terms up on the largest
exponent among them, and cuts off whatever lies more than 13 bits below that. It adds them exactly,
and cuts the result to 13 fraction bits too. Both cuts are toward zero.
"""

import numpy as np

PRODUCTS_PER_INSTRUCTION = 32
FRACTION_BITS = 13

# Subnormals count as having the smallest normal exponent.
SMALLEST_EXPONENT = {"e4m3": -6, "e5m2": -14}

# Zero has no exponent. This one loses to any other, and two of it still fit in an int8.
_NO_EXPONENT = -60


def tensor_core_sums(
    a: np.ndarray, b: np.ndarray, formats: tuple[str, str], start: np.ndarray
) -> np.ndarray:
    """`start + a @ b.T` as the tensor cores compute it.

    `a` (..., M, K) and `b` (..., N, K) hold FP8 values as float32, and `start` is (..., M, N).
    Temporaries take 32 times the size of the result.

    >>> a = np.array([[128, 1, 0.5]], np.float32)  # products 16384, 1 and 0.25
    >>> tensor_core_sums(a, a, ("e4m3", "e4m3"), np.zeros((1, 1), np.float32)).tolist()
    [[16384.0]]
    """
    a_values, a_exponents = _along_first_axis(a, formats[0])  # (K, ..., M)
    b_values, b_exponents = _along_first_axis(b, formats[1])  # (K, ..., N)
    total = start
    with np.errstate(invalid="ignore"):  # infinity and NaN pass through as in any float sum
        for first in range(0, len(a_values), PRODUCTS_PER_INSTRUCTION):
            ks = slice(first, first + PRODUCTS_PER_INSTRUCTION)
            # A product's exponent is the sum of its factors', even where 1.5 * 1.5 passes 2.
            largest = (a_exponents[ks, ..., None] + b_exponents[ks, ..., None, :]).max(axis=0)
            largest = np.maximum(largest, _exponents(total, _NO_EXPONENT))
            unit = np.ldexp(np.float32(1), largest - FRACTION_BITS)

            units = a_values[ks, ..., None] * b_values[ks, ..., None, :]  # (32, ..., M, N)
            units /= unit
            units = np.trunc(units, out=units).sum(axis=0) + np.trunc(total / unit)
            total = _cut_fraction(units * unit)
    return total


def _along_first_axis(values: np.ndarray, format: str) -> tuple[np.ndarray, np.ndarray]:
    values = np.ascontiguousarray(np.moveaxis(values, -1, 0))
    return values, _exponents(values, SMALLEST_EXPONENT[format])


def _exponents(values: np.ndarray, smallest: int) -> np.ndarray:
    exponents = np.maximum(np.frexp(values)[1] - 1, smallest)
    return np.where(values == 0, _NO_EXPONENT, exponents).astype(np.int8)


def _cut_fraction(values: np.ndarray) -> np.ndarray:
    dropped_bits = 23 - FRACTION_BITS
    return (values.view(np.int32) & -(1 << dropped_bits)).view(np.float32)
