"""The data and the right answers for one_block.cu."""

import numpy as np

from labkit.bench.suites.estimates.case import Data, Job


def final_sum(data: Data) -> Job:
    n = data.size(2**20, 3000)
    x, total = data.floats(n, 0, 1), np.zeros(1, np.float32)
    return Job(1, 1024, (x, total, n), total, lambda: x.sum(dtype=float), 1e-4)


def bitonic_sort(data: Data) -> Job:
    n = data.size(2048, 128)
    x, y = data.integers(n, 2**31), np.zeros(n, np.int32)
    return Job(1, n // 2, (x, y), y, lambda: np.sort(x))


def moving_average(data: Data) -> Job:
    samples, channels = data.size(4000, 20), 64
    x, y = data.floats((samples, channels)), np.zeros((samples, channels), np.float32)

    def expected() -> list[np.ndarray]:
        averages = [np.zeros(channels)]
        for sample in x:
            averages.append(0.75 * averages[-1] + 0.25 * sample)
        return averages[1:]

    return Job(1, channels, (x, y, samples), y, expected, 1e-4)


def relax_ring(data: Data) -> Job:
    steps = data.size(2000, 7)
    start, end = data.floats(256, 0, 1), np.zeros(256, np.float32)

    def expected() -> np.ndarray:
        damping = (0.5 + 0.5 * np.cos(2 * np.pi * np.fft.rfftfreq(256))) ** steps
        return np.fft.irfft(np.fft.rfft(start) * damping)

    return Job(1, 256, (start, end, steps), end, expected, 1e-3)


MAKERS = (final_sum, bitonic_sort, moving_average, relax_ring)
