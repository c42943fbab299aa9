"""The data and the right answers for doubles.cu."""

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.bench.suites.estimates.case import Data, Job


def triad(data: Data) -> Job:
    n = data.size(5_000_000, 1000)
    x, y, z = data.doubles(n), data.doubles(n), np.zeros(n)
    return Job(ceil_div(n, 256), 256, (x, y, z, 3.0, n), z, lambda: x + 3 * y, 1e-12)


def chebyshev(data: Data) -> Job:
    n, count = data.size((2**21, 128), (500, 10))
    terms, x, y = data.doubles(count), data.doubles(n), np.zeros(n)

    def expected() -> np.ndarray:
        return np.polynomial.chebyshev.chebval(x[::61], terms)

    return Job(ceil_div(n, 256), 256, (terms, count, x, y, n), y, expected, 1e-9, step=61)


def potentials(data: Data) -> Job:
    n = data.size(16384, 256)
    bodies, out = abs(data.doubles((n, 4))), np.zeros(n)

    def expected() -> np.ndarray:
        squares = ((bodies[::251, None, :3] - bodies[:, :3]) ** 2).sum(2)
        return (bodies[:, 3] / np.sqrt(squares + 0.01)).sum(1)

    return Job(n // 128, 128, (bodies, out, n), out, expected, 1e-9, step=251)


def leapfrog(data: Data) -> Job:
    n, steps = data.size((500_000, 1000), (500, 10))
    start, end = data.doubles(n), np.zeros(n)

    def expected() -> np.ndarray:
        x, v = start[::251], np.zeros_like(start[::251])
        for _ in range(steps):
            v = v - 0.01 * (x + x * x * x)
            x = x + 0.01 * v
        return x

    return Job(ceil_div(n, 128), 128, (start, end, 0.01, steps, n), end, expected, 1e-9, step=251)


MAKERS = (triad, chebyshev, potentials, leapfrog)
