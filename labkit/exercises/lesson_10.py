"""Exercises on fusing a 1-bit GEMM with what comes after it."""

from collections.abc import Iterator

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.exercises.attempt import Attempt, blank
from labkit.exercises.exercise import cuda_exercise

_SHAPES = ((1, 1, 32), (2, 3, 64), (9, 32, 256), (19, 45, 1120))  # (M, N, K)


def _problems(
    attempt: Attempt, shapes: tuple[tuple[int, int, int], ...] = _SHAPES
) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """For each shape: its description, the bits of A and of B, and their Hamming distances."""
    for m, n, k in shapes:
        a, b = (attempt.rng.integers(0, 2, (rows, k), np.uint8) for rows in (m, n))
        yield f"M = {m}, N = {n} and K = {k}", a, b, (a[:, None] ^ b).sum(axis=2, dtype=int)


def _words(bits: np.ndarray) -> np.ndarray:
    """Each row as uint32 words, filled up with zeros."""
    filled = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 32)))
    return np.packbits(filled, axis=1, bitorder="little").view(np.uint32)


def judge_ragged_distances(attempt: Attempt) -> None:
    shapes = ((2, 2, 3), (2, 3, 31), (2, 3, 32), (3, 2, 33), (5, 37, 100))
    for case, a, b, distances in _problems(attempt, shapes):
        (m, n), out = distances.shape, blank(distances.shape, np.int32)
        dense = [np.packbits(bits, bitorder="little") for bits in (a, b)]
        attempt.simulate(case, (ceil_div(n, 32), m), 32, (*dense, out, m, n, a.shape[1]))
        attempt.expect(out, distances, "out")


def judge_fused_tiled(attempt: Attempt) -> None:
    for case, a, b, distances in _problems(attempt):
        (m, n), k = distances.shape, a.shape[1]
        wanted = _words(distances >= k // 2)
        out = blank(wanted.shape, np.uint32)
        args = (_words(a), _words(b), out, m, n, k // 32, k // 2)
        run = attempt.simulate(case, (ceil_div(n, 32), ceil_div(m, 8)), (32, 8), args)
        attempt.expect(out, wanted, "out", in_hex=True)
        attempt.expect_no_conflicts(run)


def judge_fused_and(attempt: Attempt) -> None:
    for case, a, b, distances in _problems(attempt):
        (m, n), k = distances.shape, a.shape[1]
        wanted = _words(distances >= k // 2)
        out = blank(wanted.shape, np.uint32)
        ones = [bits.sum(axis=1, dtype=np.int32) for bits in (a, b)]
        args = (_words(a), _words(b), *ones, out, m, n, k // 32, k // 2)
        attempt.simulate(case, (ceil_div(n, 32), ceil_div(m, 16)), 32, args)
        attempt.expect(out, wanted, "out", in_hex=True)
    attempt.expect_instruction("b1.s32.and.popc")


def judge_nearest_row(attempt: Attempt) -> None:
    for case, a, b, distances in _problems(attempt, (*_SHAPES[:3], (40, 101, 64))):
        nearest = blank(len(a), np.int32)
        args = (_words(a), _words(b), nearest, len(b), a.shape[1] // 32)
        attempt.simulate(case, len(a), 32, args)
        attempt.expect(nearest, distances.argmin(axis=1), "nearest")


EXERCISES = (
    cuda_exercise(
        "ragged_distances",
        title="Take any K",
        task="""Step 1 needs rows of whole words. This kernel uses `load_32_bits` from
            `common/packed.cuh`, which reads from any bit. It is still wrong unless K is a multiple
            of 32. Repair it.""",
        hints=(
            "The last word of a row runs on into the next row.",
            "`low_bits(count)`, from the same header, is a mask. How many bits are left at `bit`?",
        ),
        judge=judge_ragged_distances,
        mistakes=[("low_bits(k - bit)", "low_bits(k % 32)"), ("low_bits(k - bit)", "low_bits(k)")],
    ),
    cuda_exercise(
        "fused_tiled",
        title="Share the rows of B",
        task="""In step 2, each lane reads its own row of B from global memory. Here a block loads
            those rows once, side by side, into shared memory. Make it safe for long rows, and free
            of bank conflicts.""",
        hints=(
            "With more than 32 words, one warp can refill the tile while another still reads it.",
            "The lanes read a column of the tile. Pad its rows by a word, or swizzle it.",
        ),
        judge=judge_fused_tiled,
        mistakes=[("[32][33]", "[32][34]"), ("__syncthreads();  // everyone", "// everyone")],
    ),
    cuda_exercise(
        "fused_and",
        title="Use the instruction that Hopper has",
        task="""An H100 only imitates the XOR instruction, so this kernel counts with AND. Change
            its ending, so that it gives the same bits as step 3.""",
        hints=(
            "`both` counts the places where both rows have a 1. That is not yet a distance.",
            "The ones of two rows add up to `distance + 2 * both`.",
        ),
        judge=judge_fused_and,
        mistakes=[("- 2 * both", "- both"), ("b_ones[col]", "b_ones[bit]")],
    ),
    cuda_exercise(
        "nearest_row",
        title="Fuse the search",
        task="""For each row of A, write only the number of the nearest row of B; in a tie, the
            first. Each lane already finds the best of its own rows, but only lane 0 is heard.""",
        hints=(
            "`__shfl_xor_sync(ALL_LANES, best, gap)` gives the `best` of lane `lane ^ gap`.",
            "Take the minimum with gaps of 16, 8, 4, 2 and 1. The packed key settles ties.",
        ),
        judge=judge_nearest_row,
        mistakes=[("gap = 16", "gap = 8"), ("gap > 0", "gap > 1")],
    ),
)
