"""Exercises on the 1-bit GEMM."""

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.exercises.attempt import Attempt, blank
from labkit.exercises.exercise import cuda_exercise, python_exercise
from labkit.exercises.fragments import deal_a, deal_b, gather_c
from labkit.exercises.guesses import Guess


def dot_from_and(both: int, a_ones: int, b_ones: int, k: int) -> int:
    """The dot product of two rows of k values, where bit 1 is +1 and bit 0 is -1."""
    differ = a_ones + b_ones - 2 * both
    return k - 2 * differ


def judge_dot_from_and(attempt: Attempt) -> None:
    pairs = [np.array([[a], [b]]) for a in (0, 1) for b in (0, 1)]
    pairs += [attempt.rng.integers(0, 2, (2, k)) for k in (2, 3, 8, 32, 100, 257)]
    for a, b in pairs:
        got = attempt.call(both=int(a @ b), a_ones=int(a.sum()), b_ones=int(b.sum()), k=len(a))
        attempt.expect(got, (2 * a - 1) @ (2 * b - 1))


DOT_FROM_AND = python_exercise(
    dot_from_and,
    title="A dot product from one AND",
    task="""You know how many ones each of two rows has, and in how many places `both` have
        one. Find their dot product as rows of +1 and -1.""",
    hints=(
        "First count the places that differ: the ones add up to `differ + 2 * both`.",
        "A place that agrees adds 1, and one that differs takes 1 away. There are `k` in all.",
    ),
    judge=judge_dot_from_and,
    mistakes=[("2 * both", "both"), ("k - 2", "(k + 31) // 32 * 32 - 2")],
)


def judge_hamming(attempt: Attempt) -> None:
    for k in (1, 5, 32, 33, 100, 1024, 2048, 2500):
        count, words = 4, ceil_div(k, 32)
        query = attempt.rng.integers(0, 2**32, words, np.uint32)
        rows = attempt.rng.integers(0, 2**32, (count, words), np.uint32)
        rows[0] = ~query
        differing = np.unpackbits((rows ^ query).view(np.uint8), axis=1, bitorder="little")
        distances = np.zeros(count, np.int32)
        run = attempt.simulate(f"k = {k}", count, 32, (query, rows, distances, k))
        attempt.expect(distances, differing[:, :k].sum(axis=1), "distances")
        if words % 8 == 0:  # each block reads whole sectors of two rows
            attempt.expect_sectors(run, most=count * (2 * words // 8 + 1), op="load")


HAMMING = cuda_exercise(
    "hamming",
    title="Hamming distances, a warp to a row",
    task="""Count the bits in which each row differs from the query, with coalesced loads. The
        last word's bits beyond `k` hold rubbish, and must not count. `distances` starts as
        zeros.""",
    cell="""%%cuda
#include "common/packed.cuh"

// A block of one warp for each row. A row has k bits, and starts on a new word.
__global__ void hamming(const uint32_t* query, const uint32_t* rows, int* distances, int k) {
  const int words = ceil_div(k, 32), lane = threadIdx.x;
  const uint32_t* row = rows + blockIdx.x * words;

  int differ = 0;
#ifdef SOLUTION
  for (int word = lane; word < words; word += WARP_SIZE) {
    differ += __popc((query[word] ^ row[word]) & low_bits(k - 32 * word));
  }
#else
  // Count this lane's share of the bits that differ.
#endif

  // Add up the lanes' counts.
  for (int distance = 16; distance >= 1; distance /= 2) {
    differ += __shfl_xor_sync(ALL_LANES, differ, distance);
  }
  if (lane == 0) distances[blockIdx.x] = differ;
}
""",
    hints=(
        "`__popc(x ^ y)` counts the bits that differ in one word.",
        "Lane `l` takes words `l`, `l + 32`, and so on, so that neighbours read neighbours.",
        "`low_bits(k - 32 * word)` masks the bits that count. From 32 up it gives all ones.",
    ),
    judge=judge_hamming,
    mistakes=[
        (" & low_bits(k - 32 * word)", ""),
        ("lane; word < words; word += WARP_SIZE", "0; lane == 0 && word < words; ++word"),
    ],
)


def judge_xor_by_and(attempt: Attempt) -> None:
    for steps in (1, 2, 5):
        a, b = np.split(attempt.rng.integers(0, 2**32, (24, 8 * steps), np.uint32), [16])
        c = blank((32, 4), np.int32)
        attempt.simulate(f"K = {256 * steps}", 1, 32, (deal_a(a), deal_b(b), c, steps))
        attempt.expect(gather_c(c), np.bitwise_count(a[:, None] ^ b).sum(axis=-1))
        attempt.expect_instruction("and.popc", instead_of="xor.popc")


XOR_BY_AND = cuda_exercise(
    "xor_by_and",
    title="XOR without the XOR instruction",
    task="""This kernel is right, but uses the instruction that an H100 lacks. Get the same
        counts from `mma_and_popc`.""",
    cell="""%%cuda
#include "common/mma.cuh"

// One warp. A and B hold each lane's fragments, for each step of 256 bits along K.
__global__ void xor_by_and(const uint32_t (*A)[32][4], const uint32_t (*B)[32][2], int (*C)[4],
                           int steps) {
  int c[4] = {};
  for (int step = 0; step < steps; ++step) {
    const auto& a = A[step][lane_id()];
    const auto& b = B[step][lane_id()];
#ifdef SOLUTION
    const uint32_t not_a[4] = {~a[0], ~a[1], ~a[2], ~a[3]};
    const uint32_t not_b[2] = {~b[0], ~b[1]};
    mma_and_popc(c, a, not_b);
    mma_and_popc(c, not_a, b);
#else
    mma_xor_popc(c, a, b);
#endif
  }
  for (int i = 0; i < 4; ++i) C[lane_id()][i] = c[i];
}
""",
    hints=(
        "Two bits differ if the first is 1 and the second 0, or the other way round.",
        "`~` inverts a whole register. Two MMAs can add into the same `c`.",
    ),
    judge=judge_xor_by_and,
    mistakes=[("    mma_and_popc(c, not_a, b);\n", ""), ("~", "!")],
)


EXERCISES = (DOT_FROM_AND, HAMMING, XOR_BY_AND)

GUESSES = (
    Guess(
        "slow_xor",
        right="b",
        reasons={
            "a": "It is a slightly larger circuit, but the counting after it is far larger than "
            "either. That could not cost a factor of several.",
            "b": "Hopper, the H100's generation, has no XOR tensor core. Its assembler calls a "
            "routine that inverts the operands and runs two ANDs, since `a XOR b = (a AND NOT b) + "
            "(NOT a AND b)`. Moving registers in and out of that routine costs more than the two "
            "products do.",
            "c": "On random bits XOR does count twice as many ones. But a circuit takes as long to "
            "add zeros as ones.",
        },
    ),
    Guess(
        "size_of_the_result",
        right="c",
        reasons={
            "a": "It has as many elements as an operand. But is each of them one bit?",
            "b": "That would be a byte for each count. Can a byte count up to 8192?",
            "c": "One bit a value goes in, and an int32 comes out, which is 32 times as much. To "
            "write the result takes longer than to compute it.",
        },
    ),
    Guess(
        "tile_for_few_rows",
        right="c",
        reasons={
            "a": "It wastes the fewest loads. But how many such tiles cover 64 x 4096, and how "
            "many multiprocessors does that leave idle?",
            "b": "That makes 32 tiles, each half empty. How many multiprocessors have work?",
            "c": "The largest tile gives work to only 16 multiprocessors. This one makes 128 "
            "tiles, which keeps nearly all of them busy, and that outweighs its extra loads.",
        },
    ),
)
