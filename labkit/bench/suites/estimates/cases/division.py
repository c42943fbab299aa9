"""The data and the right answers for division.cu."""

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.bench.suites.estimates.case import Data, Job


def channel_bias(data: Data) -> Job:
    images, channels, pixels = data.size((64, 192, 28 * 28), (2, 5, 49))
    x, bias = data.floats((images, channels, pixels)), data.floats((channels, 1))
    y = np.zeros_like(x)
    args = (x, bias, y, channels, pixels, x.size)
    return Job(ceil_div(x.size, 256), 256, args, y, lambda: x + bias)


def modular_power(data: Data) -> Job:
    n, prime = data.size(2**20, 500), 998_244_353
    bases, powers = data.integers(n, prime, np.uint32), np.zeros(n, np.uint32)

    def expected() -> list[int]:
        return [pow(base, prime - 2, prime) for base in bases[::251].tolist()]

    args = (bases, powers, prime - 2, prime, n)
    return Job(ceil_div(n, 256), 256, args, powers, expected, step=251)


def continued_fraction(data: Data) -> Job:
    n = data.size(2**22, 500)
    x, y = data.floats(n), np.zeros(n, np.float32)
    return Job(ceil_div(n, 256), 256, (x, y, 24, n), y, lambda: np.tan(x), 1e-4)


def count_divisors(data: Data) -> Job:
    n, largest = data.size((2**19, 500), (500, 20))
    x, counts = data.integers(n, 2**31), np.zeros(n, np.int32)

    def expected() -> np.ndarray:
        return (x[::251, None] % np.arange(1, largest + 1) == 0).sum(1)

    return Job(ceil_div(n, 256), 256, (x, counts, largest, n), counts, expected, step=251)


MAKERS = (channel_bias, modular_power, continued_fraction, count_divisors)
