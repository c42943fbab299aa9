"""The data and the right answers for bank_conflicts.cu."""

import numpy as np

from labkit.bench.suites.estimates.case import Data, Job


def transpose_unpadded(data: Data) -> Job:
    n = data.size(4096, 64)
    x, y = data.floats((n, n)), np.zeros((n, n), np.float32)
    return Job((n // 32, n // 32), (32, 8), (x, y, n), y, lambda: x.T)


def hadamard(data: Data) -> Job:
    rows = data.size(8192, 2)
    x, y = data.floats((rows, 1024)), np.zeros((rows, 1024), np.float32)

    def expected() -> np.ndarray:
        shared_bits = np.bitwise_count(np.arange(1024) & np.arange(1024)[:, None])
        return x[::31] @ np.where(shared_bits % 2, -1.0, 1.0)

    return Job(rows, 256, (x, y), y, expected, 1e-4, step=31)


def private_counters(data: Data) -> Job:
    blocks, each = data.size((2048, 128), (2, 5))
    kinds = data.integers((blocks, each * 128), 16, np.uint8)
    counts = np.zeros((blocks, 16), np.int32)

    def expected() -> list[np.ndarray]:
        return [np.bincount(row, minlength=16) for row in kinds[::7]]

    return Job(blocks, 128, (kinds, counts, each), counts, expected, step=7)


def table_checksum(data: Data) -> Job:
    n, words = data.size((2**18, 64), (512, 3))
    table = data.integers(256, 2**32, np.uint32)
    messages, sums = data.integers((words, n), 2**32, np.uint32), np.zeros(n, np.uint32)

    def expected() -> np.ndarray:
        state = np.zeros_like(sums[::31])
        for word in messages[:, ::31]:
            state ^= word
            for _ in range(4):
                state = table[state & 255] ^ (state >> 8)
        return state

    return Job(n // 256, 256, (table, messages, sums, words), sums, expected, step=31)


MAKERS = (transpose_unpadded, hadamard, private_counters, table_checksum)
