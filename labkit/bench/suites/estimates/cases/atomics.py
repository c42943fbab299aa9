"""The data and the right answers for atomics.cu."""

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.bench.suites.estimates.case import Data, Job


def global_histogram(data: Data) -> Job:
    n = data.size(1920 * 1080, 1000)
    x, bins = data.integers(n, 256, np.uint8), np.zeros(256, np.int32)
    return Job(ceil_div(n, 256), 256, (x, bins, n), bins, lambda: np.bincount(x, minlength=256))


def shared_histogram(data: Data) -> Job:
    n, blocks = data.size((2**24, 1056), (2000, 2))
    x, bins = data.integers(n, 256, np.uint8), np.zeros(256, np.int32)
    return Job(blocks, 256, (x, bins, n), bins, lambda: np.bincount(x, minlength=256))


def scatter_add(data: Data) -> Job:
    n, nodes = data.size((8_000_000, 1_000_000), (1000, 100))
    indices, x, sums = data.integers(n, nodes), data.floats(n), np.zeros(nodes, np.float32)
    args = (indices, x, sums, n)
    return Job(ceil_div(n, 256), 256, args, sums, lambda: np.bincount(indices, x, nodes), 1e-4)


def squared_norm(data: Data) -> Job:
    n = data.size(2**22, 1000)
    x, total = data.floats(n), np.zeros(1, np.float32)
    return Job(ceil_div(n, 256), 256, (x, total, n), total, lambda: (x * x).sum(dtype=float), 1e-3)


MAKERS = (global_histogram, shared_histogram, scatter_add, squared_norm)
