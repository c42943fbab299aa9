"""The data and the right answers for divergence.cu."""

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.bench.suites.estimates.case import Data, Job


def mandelbrot(data: Data) -> Job:
    n, limit = data.size((2048, 256), (32, 20))
    escapes = np.zeros((n, n), np.int32)

    def expected() -> np.ndarray:
        places = np.arange(n) * 3 / n
        c = (places - 2.25) + 1j * (places[::61, None] - 1.5)
        z, steps = np.zeros_like(c), np.zeros(c.shape, np.int32)
        for _ in range(limit):
            inside = abs(z) <= 2
            z = np.where(inside, z * z + c, z)
            steps += inside
        return steps

    # At the set's edge, the last bit of a product decides when a point escapes.
    args = (escapes, 3 / n, limit)
    return Job((n // 16, n // 16), (16, 16), args, escapes, expected, step=61, strays=0.02)


def collatz(data: Data) -> Job:
    n = data.size(2**21, 26)
    lengths = np.zeros(n, np.int32)

    def expected() -> np.ndarray:
        values = np.arange(n, dtype=np.int64)[:: data.size(509, 1)] + 1
        steps = np.zeros_like(values)
        while (going := values != 1).any():
            values[going] = np.where(values % 2, 3 * values + 1, values // 2)[going]
            steps += going
        return steps

    return Job(ceil_div(n, 256), 256, (lengths, n), lengths, expected, step=data.size(509, 1))


def cool_by_material(data: Data) -> Job:
    n, steps = data.size((2**21, 100), (500, 6))
    materials, heat, cooled = data.integers(n, 4), data.floats(n, 0, 1), np.zeros(n, np.float32)

    def expected() -> np.ndarray:
        t = heat[::61]
        for _ in range(steps):
            losses = [0.01 * (t - 0.2), 0.01 * t**2, 0.01 * t**4, np.minimum(0.02 * t, 0.005)]
            t = t - np.choose(materials[::61], losses)
        return t

    args = (materials, heat, cooled, steps, n)
    return Job(ceil_div(n, 256), 256, args, cooled, expected, 1e-4, step=61)


def ragged_sums(data: Data) -> Job:
    n = data.size(500_000, 200)
    starts = np.cumsum(np.append(0, data.rng.geometric(1 / 16, n)), dtype=np.int32)
    x, sums = data.floats(int(starts[-1])), np.zeros(n, np.float32)
    args = (starts, x, sums, n)
    return Job(ceil_div(n, 128), 128, args, sums, lambda: np.add.reduceat(x, starts[:-1]), 1e-4)


MAKERS = (mandelbrot, collatz, cool_by_material, ragged_sums)
