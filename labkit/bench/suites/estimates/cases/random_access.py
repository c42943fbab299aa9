"""The data and the right answers for random_access.cu."""

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.bench.suites.estimates.case import Data, Job


def gather(data: Data) -> Job:
    entries, n = data.size((2**25, 2**22), (5000, 1000))
    table, indices, y = data.floats(entries), data.integers(n, entries), np.zeros(n, np.float32)
    return Job(ceil_div(n, 256), 256, (table, indices, y, n), y, lambda: table[indices])


def embedding_bag(data: Data) -> Job:
    entries, count = data.size((200_000, 16384), (100, 4))
    table, bags = data.floats((entries, 128)), data.integers((count, 20), entries)
    y = np.zeros((count, 128), np.float32)
    return Job(count, 128, (table, bags, y, 20), y, lambda: table[bags[::7]].sum(1), 1e-4, step=7)


def sparse_product(data: Data) -> Job:
    rows, width = data.size(500_000, 500), 16
    values, columns = data.floats((width, rows)), data.integers((width, rows), rows)
    x, y = data.floats(rows), np.zeros(rows, np.float32)
    args = (values, columns, x, y, rows, width)
    return Job(ceil_div(rows, 256), 256, args, y, lambda: (values * x[columns]).sum(0), 1e-4)


def binary_search(data: Data) -> Job:
    count, n = data.size((4_000_000, 2**20), (3000, 500))
    keys = np.cumsum(1 + data.integers(count, 100), dtype=np.int32)
    queries, places = data.integers(n, int(keys[-1])), np.zeros(n, np.int32)
    args = (keys, count, queries, places, n)
    return Job(ceil_div(n, 256), 256, args, places, lambda: keys.searchsorted(queries[::7]), step=7)


MAKERS = (gather, embedding_bag, sparse_product, binary_search)
