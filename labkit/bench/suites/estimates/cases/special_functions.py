"""The data and the right answers for special_functions.cu."""

from statistics import NormalDist

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.bench.suites.estimates.case import Data, Job


def gelu(data: Data) -> Job:
    n = data.size(4096 * 3072, 1000)
    x, y = data.floats(n, -3, 3), np.zeros(n, np.float32)

    def expected() -> np.ndarray:
        return 0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x * x * x)))

    return Job(ceil_div(n, 256), 256, (x, y, n), y, expected, 1e-4)


def black_scholes(data: Data) -> Job:
    n = data.size(4_000_000, 1000)
    spot, strike, years = data.floats(n, 5, 30), data.floats(n, 1, 100), data.floats(n, 0.25, 10)
    price = np.zeros(n, np.float32)

    def expected() -> np.ndarray:
        s, k, t = spot[::251], strike[::251], years[::251]
        spread, normal = 0.3 * np.sqrt(t), np.vectorize(NormalDist().cdf, [float])
        d = (np.log(s / k) + 0.065 * t) / spread
        return s * normal(d) - k * np.exp(-0.02 * t) * normal(d - spread)

    args = (spot, strike, years, price, n)
    return Job(ceil_div(n, 128), 128, args, price, expected, 1e-4, step=251)


def kernel_density(data: Data) -> Job:
    n, count = data.size((2**18, 2048), (500, 20))
    samples, x, y = data.floats(count), data.floats(n), np.zeros(n, np.float32)

    def expected() -> np.ndarray:
        return np.exp(-50 * (x[::251, None] - samples) ** 2).sum(1)

    return Job(ceil_div(n, 256), 256, (samples, count, x, y, n), y, expected, 1e-3, step=251)


def square_wave(data: Data) -> Job:
    n, harmonics = data.size((2**21, 32), (500, 5))
    phases, y = data.floats(n, -3, 3), np.zeros(n, np.float32)

    def expected() -> np.ndarray:
        k = np.arange(1, 2 * harmonics, 2)
        return (np.sin(k * phases[::61, None]) / k).sum(1)

    return Job(ceil_div(n, 256), 256, (phases, y, harmonics, n), y, expected, 1e-3, step=61)


MAKERS = (gelu, black_scholes, kernel_density, square_wave)
