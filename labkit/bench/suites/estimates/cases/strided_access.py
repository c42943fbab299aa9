"""The data and the right answers for strided_access.cu."""

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.bench.suites.estimates.case import Data, Job


def kinetic_energy(data: Data) -> Job:
    n = data.size(3_000_000, 1000)
    particles, energy = data.floats((n, 8)), np.zeros(n, np.float32)

    def expected() -> np.ndarray:
        return 0.5 * particles[:, 6] * (particles[:, 3:6] ** 2).sum(1)

    return Job(ceil_div(n, 256), 256, (particles, energy, n), energy, expected, 1e-5)


def transpose_directly(data: Data) -> Job:
    rows, columns = data.size((3000, 4000), (30, 40))
    x, y = data.floats((rows, columns)), np.zeros((columns, rows), np.float32)
    grid = (ceil_div(columns, 32), ceil_div(rows, 8))
    return Job(grid, (32, 8), (x, y, rows, columns), y, lambda: x.T)


def row_sums_by_thread(data: Data) -> Job:
    rows, columns = data.size((65536, 256), (200, 20))
    x, sums = data.floats((rows, columns)), np.zeros(rows, np.float32)
    return Job(ceil_div(rows, 128), 128, (x, sums, rows, columns), sums, lambda: x.sum(1), 1e-4)


def channels_last(data: Data) -> Job:
    images, channels, pixels = data.size((32, 64, 56 * 56), (2, 64, 8))
    x = data.floats((images, channels, pixels))
    y = np.zeros((images, pixels, channels), np.float32)
    return Job((pixels // 4, images), (channels, 4), (x, y, pixels), y, lambda: x.swapaxes(1, 2))


MAKERS = (kinetic_energy, transpose_directly, row_sums_by_thread, channels_last)
