"""The data and the right answers for stencils.cu."""

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.bench.suites.estimates.case import Data, Job


def heat_step(data: Data) -> Job:
    n = data.size(4096, 40)
    u, after = data.floats((n + 2, n + 2)), np.zeros((n, n), np.float32)

    def expected() -> np.ndarray:
        return 0.2 * (u[1:-1, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + u[:-2, 1:-1] + u[2:, 1:-1])

    return Job((ceil_div(n, 32), ceil_div(n, 8)), (32, 8), (u, after, n), after, expected, 1e-5)


def laplacian_3d(data: Data) -> Job:
    n = data.size(256, 12)
    u, out = data.floats((n + 2,) * 3), np.zeros((n,) * 3, np.float32)

    def expected() -> np.ndarray:
        total = -6 * u[1:-1, 1:-1, 1:-1]
        for side in (slice(None, -2), slice(2, None)):
            total += u[side, 1:-1, 1:-1] + u[1:-1, side, 1:-1] + u[1:-1, 1:-1, side]
        return total

    return Job((ceil_div(n, 32), ceil_div(n, 4)), (32, 4), (u, out, n), out, expected, 1e-5)


def box_blur_tiled(data: Data) -> Job:
    n = data.size(2048, 32)
    image, blurred = data.floats((n + 4, n + 4)), np.zeros((n, n), np.float32)

    def expected() -> np.ndarray:
        return np.mean([image[y : y + n, x : x + n] for y in range(5) for x in range(5)], axis=0)

    return Job((n // 16, n // 16), (16, 16), (image, blurred, n), blurred, expected, 1e-4)


def fir_filter(data: Data) -> Job:
    n, count = data.size(2**22, 500), 63
    signal, taps, y = data.floats(n + count - 1), data.floats(count), np.zeros(n, np.float32)
    args = (signal, taps, y, count, n)
    return Job(ceil_div(n, 256), 256, args, y, lambda: np.correlate(signal, taps), 1e-4)


MAKERS = (heat_step, laplacian_3d, box_blur_tiled, fir_filter)
