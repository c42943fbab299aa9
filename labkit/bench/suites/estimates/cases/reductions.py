"""The data and the right answers for reductions.cu."""

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.bench.suites.estimates.case import Data, Job


def tree_sums(data: Data) -> Job:
    blocks = data.size(2**16, 3)
    x, sums = data.floats((blocks, 256)), np.zeros(blocks, np.float32)
    return Job(blocks, 256, (x, sums, x.size), sums, lambda: x.sum(1), 1e-4)


def partial_dots(data: Data) -> Job:
    shape = data.size((64, 1024, 256), (5, 3, 256))  # (steps, blocks, threads)
    x, y, dots = data.floats(shape), data.floats(shape), np.zeros(shape[1], np.float32)
    return Job(len(dots), 256, (x, y, dots, x.size), dots, lambda: (x * y).sum((0, 2)), 1e-4)


def column_maxima(data: Data) -> Job:
    rows, columns = data.size((2048, 8192), (20, 200))
    x, maxima = data.floats((rows, columns)), np.zeros(columns, np.float32)
    return Job(ceil_div(columns, 128), 128, (x, maxima, rows, columns), maxima, lambda: x.max(0))


def rms_norm(data: Data) -> Job:
    rows, columns = data.size((2048, 5120), (3, 600))
    x, gain = data.floats((rows, columns)), data.floats(columns)
    y = np.zeros_like(x)

    def expected() -> np.ndarray:
        return x * gain / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6)

    return Job(rows, 256, (x, gain, y, columns), y, expected, 1e-4)


MAKERS = (tree_sums, partial_dots, column_maxima, rms_norm)
