"""The 1-bit GEMM in NumPy: popcounts of packed 64-bit words, in blocks that stay in cache."""

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.packed import PackedTensor

_WORDS_PER_BLOCK = 2**16


def gemm_b1_on_cpu(a: PackedTensor, b: PackedTensor, op: str, out: np.ndarray) -> None:
    a_words, b_words = row_words(a), row_words(b)  # (M, W), (N, W)
    if len(a_words) > len(b_words):
        # All three operations are symmetric, and NumPy is quickest along a long last axis.
        a_words, b_words, out = b_words, a_words, out.T
    (m, words), n = a_words.shape, len(b_words)
    combine = np.bitwise_and if op == "and" else np.bitwise_xor

    cols = min(n, 4096)
    # Few results with long rows: take many words a block, not many results.
    depth = min(words, max(1, _WORDS_PER_BLOCK // (min(m, 4) * cols)))
    rows = max(1, _WORDS_PER_BLOCK // (depth * cols))
    out.fill(0)
    for col in range(0, n, cols):
        for word in range(0, words, depth):
            b_block = b_words[col : col + cols, word : word + depth].T.copy()  # (depth, cols)
            for row in range(0, m, rows):
                a_block = a_words[row : row + rows, word : word + depth, None]  # (rows, depth, 1)
                counts = np.bitwise_count(combine(a_block, b_block))  # (rows, depth, cols)
                total = counts.sum(axis=1, dtype=np.uint16 if depth < 1024 else np.int32)
                out[row : row + rows, col : col + cols] += total
    if op == "dot":
        out *= -2
        out += a.shape[1]


def row_words(matrix: PackedTensor) -> np.ndarray:
    """Each row as whole uint64 words, filled up with zeros. The bits stay packed throughout.

    >>> from labkit import pack
    >>> row_words(pack([[1, 0, 1], [0, 1, 1]], "uint1")).tolist()
    [[5], [6]]
    """
    rows, k = matrix.shape
    stream = matrix.contiguous().storage[: matrix.nbytes]
    row_bytes = ceil_div(k, 8)
    aligned = np.zeros((rows, ceil_div(k, 64) * 8), np.uint8)
    # Every eighth row starts at the same bit of a byte, k bytes further on.
    for first in range(min(8, rows)):
        byte, shift = divmod(first * k, 8)
        target = aligned[first::8, :row_bytes]
        windows = np.lib.stride_tricks.sliding_window_view(stream[byte:], row_bytes)
        np.right_shift(windows[::k][: len(target)], shift, out=target)
        if shift:
            # A byte's upper bits come from the next byte, which the last column may not need.
            width = ceil_div(shift + k, 8) - 1
            windows = np.lib.stride_tricks.sliding_window_view(stream[byte + 1 :], width)
            target[:, :width] |= windows[::k][: len(target)] << (8 - shift)
    aligned[:, row_bytes - 1] &= 0xFF >> (-k % 8)
    return aligned.view(np.uint64)
