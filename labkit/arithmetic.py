"""Whole-number division that rounds up. Unlike `math.ceil(a / b)`, it is exact at any size."""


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
