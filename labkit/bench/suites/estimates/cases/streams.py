"""The data and the right answers for streams.cu."""

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.bench.suites.estimates.case import Data, Job


def saxpy(data: Data) -> Job:
    n = data.size(2**24, 1000)
    x, y = data.floats(n), data.floats(n)
    before = y.copy()
    return Job(ceil_div(n, 256), 256, (2.0, x, y, n), y, lambda: 2 * x + before)


def bias_relu(data: Data) -> Job:
    rows, columns = data.size((4096, 4096), (20, 256))
    x, bias = data.floats((rows, columns)), data.floats(columns)
    y = np.zeros_like(x)
    args = (x, bias, y, columns // 4, x.size // 4)
    return Job(data.size(1056, 2), 256, args, y, lambda: np.maximum(x + bias, 0))


def rgb_to_grey(data: Data) -> Job:
    n = data.size(3840 * 2160, 1000)
    rgb, grey = data.integers((n, 3), 256, np.uint8), np.zeros(n, np.uint8)
    weights = np.array([77, 150, 29], np.uint16)
    return Job(ceil_div(n, 256), 256, (rgb, grey, n), grey, lambda: rgb @ weights >> 8)


def momentum_step(data: Data) -> Job:
    n = data.size(2_359_296, 1000)
    gradient, velocity, weight = (data.floats(n) for _ in range(3))
    after = weight - 0.125 * (0.9 * velocity + gradient)
    args = (gradient, velocity, weight, n)
    return Job(ceil_div(n, 512), 512, args, weight, lambda: after, 1e-5)


MAKERS = (saxpy, bias_relu, rgb_to_grey, momentum_step)
