"""The data and the right answers for shuffles.cu."""

import numpy as np

from labkit.bench.suites.estimates.case import Data, Job


def warp_softmax(data: Data) -> Job:
    rows = data.size(32768, 8)
    x, y = data.floats((rows, 128), -4, 4), np.zeros((rows, 128), np.float32)
    return Job(rows // 4, 128, (x, y), y, lambda: np.exp(x) / np.exp(x).sum(1)[:, None], 1e-4)


def warp_scan(data: Data) -> Job:
    rows, columns = data.size((4096, 2048), (16, 96))
    x, y = data.integers((rows, columns), 1000), np.zeros((rows, columns), np.int32)
    return Job(rows // 8, 256, (x, y, columns), y, lambda: x.cumsum(1, np.int32))


def warp_sort(data: Data) -> Job:
    rows = data.size(2**18, 16)
    x, y = data.integers((rows, 32), 2**31), np.zeros((rows, 32), np.int32)
    return Job(rows // 8, 256, (x, y), y, lambda: np.sort(x))


def nearest_centre(data: Data) -> Job:
    n, count = data.size((2**20, 256), (512, 64))
    points, centres, y = data.floats((n, 2)), data.floats((count, 2)), np.zeros(n, np.float32)

    def expected() -> np.ndarray:
        return ((points[::251, None] - centres) ** 2).sum(2).min(1)

    return Job(n // 256, 256, (points, centres, y, count), y, expected, 1e-4, step=251)


MAKERS = (warp_softmax, warp_scan, warp_sort, nearest_centre)
