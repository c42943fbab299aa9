"""The search in NumPy: a block of distances at a time, merged into each query's best so far."""

import numpy as np

from labkit.ops.gemm.b1.cpu import gemm_b1_on_cpu
from labkit.packed import PackedTensor

_QUERIES_AT_ONCE = 256
_PAIRS_AT_ONCE = 2**21
# So that a distance times a block's rows fits in int32, and a block's copy stays small.
_BITS_AT_ONCE = 2**26
_INDEX_BITS = 32  # a key is one int64: a distance, and under it the row, which breaks ties


def nearest_on_cpu(
    a: PackedTensor, b: PackedTensor, indices: np.ndarray, distances: np.ndarray
) -> None:
    a, b = a.contiguous(), b.contiguous()
    most_rows = max(1, _BITS_AT_ONCE // a.shape[1])
    step = min(_QUERIES_AT_ONCE, most_rows)
    for first in range(0, len(a), step):
        batch = slice(first, first + step)
        keys = _least_keys(a[batch], b, indices.shape[1], most_rows)
        distances[batch], indices[batch] = np.divmod(keys, 2**_INDEX_BITS)


def _least_keys(queries: PackedTensor, b: PackedTensor, k: int, most_rows: int) -> np.ndarray:
    step = min(_PAIRS_AT_ONCE // len(queries), most_rows)
    best = np.empty((len(queries), 0), np.int64)
    for first in range(0, len(b), step):
        distances, rows = _nearest_in_block(queries, b[first : first + step], k)
        keys = distances << _INDEX_BITS | (first + rows)
        best = _least(np.hstack([best, keys]), k)
    return np.sort(best, axis=1)


def _nearest_in_block(queries: PackedTensor, block: PackedTensor, k: int) -> tuple[np.ndarray, ...]:
    """The distances and the rows of each query's k nearest, in no order."""
    keys = np.empty((len(queries), len(block)), np.int32)
    gemm_b1_on_cpu(queries, block, "xor", keys)
    keys *= len(block)
    keys += np.arange(len(block), dtype=np.int32)
    return np.divmod(_least(keys, k).astype(np.int64), len(block))


def _least(keys: np.ndarray, count: int) -> np.ndarray:
    """Each row's least keys. It reorders `keys`."""
    if count < keys.shape[1]:
        keys.partition(count - 1, axis=1)
    return keys[:, :count]
