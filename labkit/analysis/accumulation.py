"""What Hopper's FP8 tensor cores do to a sum, bit for bit.

One instruction adds 32 exact products to the running sum. It lines all 33 terms up on the largest
exponent among them, and cuts off whatever lies more than 13 bits below that. It adds them exactly,
and cuts the result to 13 fraction bits too. Both cuts are toward zero.
"""

from functools import cache

import numpy as np

PRODUCTS_PER_INSTRUCTION = 32
FRACTION_BITS = 13

# Subnormals count as having the smallest normal exponent.
SMALLEST_EXPONENT = {"e4m3": -6, "e5m2": -14}

_LARGEST_EXPONENT = 15
_NO_EXPONENT = -60  # zero's, which loses to any other
_UNIT_BELOW_ONE = np.array(2.0 ** (-1 - FRACTION_BITS), np.float32)  # of a largest term in [0.5, 1)
_KEPT_BITS = np.array(-(1 << 23 - FRACTION_BITS), np.int32)  # of a float32
_TERMS = PRODUCTS_PER_INSTRUCTION + 1
_TERMS_AT_ONCE = 2**17  # few enough to stay in cache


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
    a_factors, b_factors = _by_instruction(a), _by_instruction(b)
    at_once = max(1, _TERMS_AT_ONCE // (PRODUCTS_PER_INSTRUCTION * max(start.size, 1)))
    total = start.ravel()  # NumPy starts up quickest on one axis
    with np.errstate(invalid="ignore"):  # infinity and NaN pass through as in any float sum
        # Only the adding must go in turn, so the rest is done for many instructions at once.
        for first in range(0, len(a_factors), at_once):
            a_some, b_some = a_factors[first : first + at_once], b_factors[first : first + at_once]
            powers = _largest_powers(a_some, b_some, formats).reshape(len(a_some), total.size)
            all_terms = _terms(a_some, b_some).reshape(len(a_some), _TERMS, total.size)
            for terms, power in zip(all_terms, powers, strict=True):
                total = _add_to(total, terms, power)
    return total.reshape(start.shape)


def _add_to(total: np.ndarray, terms: np.ndarray, largest_power: np.ndarray) -> np.ndarray:
    """One instruction. It works in `terms`, which has the products and room for the total."""
    terms[-1] = total
    _, above_largest = np.frexp(np.maximum(np.abs(total), largest_power))
    unit = np.ldexp(_UNIT_BELOW_ONE, above_largest)
    terms /= unit
    np.trunc(terms, out=terms)
    return _cut_fraction(np.add.reduce(terms) * unit)


def _by_instruction(values: np.ndarray) -> np.ndarray:
    """(..., M, K) as (instructions, ..., M, 32), filled up with zeros."""
    *others, k = values.shape
    if missing := -k % PRODUCTS_PER_INSTRUCTION:
        values = np.concatenate([values, np.zeros((*others, missing), np.float32)], axis=-1)
    instructions = values.shape[-1] // PRODUCTS_PER_INSTRUCTION
    return np.moveaxis(values.reshape(*others, instructions, PRODUCTS_PER_INSTRUCTION), -2, 0)


def _terms(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(instructions, 33, ..., M, N): the products, and an empty place after them."""
    a, b = (np.ascontiguousarray(np.moveaxis(factors, -1, 1)) for factors in (a, b))
    terms = np.empty((len(a), _TERMS, *a.shape[2:], b.shape[-1]), np.float32)
    np.einsum("...m,...n->...mn", a, b, out=terms[:, :-1])
    return terms


def _largest_powers(a: np.ndarray, b: np.ndarray, formats: tuple[str, str]) -> np.ndarray:
    """2 to the largest exponent among each instruction's products.

    A product's exponent is the sum of its factors', even where 1.5 * 1.5 passes 2. A matrix product
    finds the largest: 32 powers of 64 add up to less than 64 times the greatest of them.
    """
    a_weights, b_weights = (
        _weights(format).take(factors.view(np.uint32) >> 23)
        for factors, format in zip((a, b), formats, strict=True)
    )
    sums = a_weights @ b_weights.swapaxes(-1, -2) + 64.0**_NO_EXPONENT
    return np.ldexp(np.float32(1), (np.frexp(sums)[1] - 1) // 6)


@cache
def _weights(format: str) -> np.ndarray:
    """64 to a value's exponent, by the sign and exponent field of its float32. Zero has none."""
    fields = np.arange(512) % 256
    exponents = (fields - 127).clip(SMALLEST_EXPONENT[format], _LARGEST_EXPONENT)
    return np.where(fields == 0, 0, 64.0**exponents)


def _cut_fraction(values: np.ndarray) -> np.ndarray:
    return (values.view(np.int32) & _KEPT_BITS).view(np.float32)
