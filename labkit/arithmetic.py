"""Whole numbers: checking those that users give, and rounding up exactly at any size."""

import operator
import reprlib
from typing import Any

from labkit.errors import LabkitError

MAX_INTEGER_BITS = 128


def as_integer(value: Any, role: str) -> int:
    """`value` as a plain int. NumPy's integers pass; floats and booleans do not."""
    if isinstance(value, bool):
        raise LabkitError(f"{role} must be an integer, but it is {value}.")
    try:
        number = operator.index(value)
    except TypeError:
        raise LabkitError(f"{role} must be an integer, but it is {reprlib.repr(value)}.") from None
    if number.bit_length() > MAX_INTEGER_BITS:
        raise LabkitError(
            f"{role} has {number.bit_length()} bits; the limit is {MAX_INTEGER_BITS}."
        )
    return number


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    """`value` as an int, refused unless it is a whole number in least..most."""
    number = as_integer(value, name)
    if not least <= number <= most:
        raise LabkitError(f"{name} is {number}, but must be from {least} to {most:,}.")
    return number


def ceil_div(count: int, each: int) -> int:
    """How many groups of `each` it takes to hold `count`.

    >>> ceil_div(64, 32), ceil_div(65, 32)
    (2, 3)
    """
    return (count + each - 1) // each


def round_up(value: int, multiple: int) -> int:
    """The least multiple that is not below `value`.

    >>> round_up(33, 16), round_up(32, 16), round_up(-33, 16)
    (48, 32, -32)
    """
    return ceil_div(value, multiple) * multiple


def power_of_two_from(least: int) -> int:
    """The least power of two that is not below `least`, which is at least 1.

    >>> power_of_two_from(1), power_of_two_from(32), power_of_two_from(33)
    (1, 32, 64)
    """
    return 1 << (least - 1).bit_length()
