"""The data and the right answers for products.cu."""

import numpy as np

from labkit.bench.suites.estimates.case import Data, Job, Shape


def naive_product(data: Data) -> Job:
    return _product(data, data.size(1024, 32), 16, (16, 16), np.float32)


def tiled_product(data: Data) -> Job:
    return _product(data, data.size(1536, 32), 16, (16, 16), np.float32)


def register_product(data: Data) -> Job:
    return _product(data, data.size(2048, 64), 64, 256, np.float32)


def direct_wmma(data: Data) -> Job:
    return _product(data, data.size(2048, 64), 64, (128, 4), np.float16)


def staged_wmma(data: Data) -> Job:
    return _product(data, data.size(3072, 128), 128, 256, np.float16)


def _product(data: Data, n: int, tile: int, block: Shape, dtype: type[np.floating]) -> Job:
    a, b = (data.floats((n, n)).astype(dtype) for _ in range(2))
    c = np.zeros((n, n), np.float32)

    def expected() -> np.ndarray:
        return a[::31].astype(np.float32) @ b.astype(np.float32)

    return Job((n // tile, n // tile), block, (a, b, c, n), c, expected, 1e-3, step=31)


MAKERS = (naive_product, tiled_product, register_product, direct_wmma, staged_wmma)
