"""Exercises on fusing a 1-bit GEMM with what comes after it."""

import sys
from collections.abc import Iterator

import numpy as np

from labkit import exercises
from labkit.arithmetic import ceil_div
from labkit.cuda import Kernel
from labkit.exercises.attempt import Attempt, blank
from labkit.exercises.exercise import cuda_exercise
from labkit.exercises.guesses import Guess
from labkit.magic import kernels_in_cell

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


def _threshold(attempt: Attempt, distances: np.ndarray) -> int:
    """One of the distances, so that it follows from no other argument, and `>` is not `>=`."""
    return int(attempt.rng.choice(distances.ravel()))


def _layers(
    attempt: Attempt, shapes: tuple[tuple[int, int, int], ...] = _SHAPES
) -> Iterator[tuple[str, np.ndarray, np.ndarray, int, np.ndarray]]:
    """For each shape: its description, the words of A and of B, a threshold, and the result.

    Last comes a threshold of 0, which even a column past the edge reaches.
    """
    for case, a, b, distances in _problems(attempt, shapes):
        threshold = _threshold(attempt, distances)
        wanted = _words(distances >= threshold)
        yield f"{case}, at a threshold of {threshold}", _words(a), _words(b), threshold, wanted
    for case, a, b, distances in _problems(attempt, _SHAPES[1:2]):
        yield f"{case}, at a threshold of 0", _words(a), _words(b), 0, _words(distances >= 0)


def yours_or_ours(name: str) -> Kernel:
    """The notebook's kernel if it passes its check, and until then the solution."""
    if exercises.check(name):
        return getattr(sys.modules["__main__"], name)
    print(f"Until your {name} passes its check, the lesson's own stands in.")
    return kernels_in_cell("", exercises.task(name).solution.partition("\n")[2])[name]


def judge_distances(attempt: Attempt) -> None:
    for case, a, b, distances in _problems(attempt):
        (m, n), out = distances.shape, blank(distances.shape, np.int32)
        args = (_words(a), _words(b), out, n, a.shape[1] // 32)
        attempt.simulate(case, (ceil_div(n, 32), m), 32, args)
        attempt.expect(out, distances, "out")


DISTANCES = cuda_exercise(
    "distances",
    title="Count the bits that differ",
    task="""Write the kernel's body. Each thread finds its row of A and its row of B, counts the
        bits in which they differ, and stores the count in `out[row * n + col]`. `out` starts as
        rubbish, so keep the running count in a variable.""",
    cell="""%%cuda
#include "common/types.cuh"

// Row r of A starts at a[r * words], and B has n such rows.
// A block is 32 threads. blockIdx.y is its row of A, and blockIdx.x picks 32 rows of B.
__global__ void distances(const uint32_t* a, const uint32_t* b, int* out, int n, int words) {
#ifdef SOLUTION
  const int row = blockIdx.y, col = blockIdx.x * WARP_SIZE + threadIdx.x;
  if (col >= n) return;

  int distance = 0;
  for (int word = 0; word < words; ++word) {
    distance += __popc(a[row * words + word] ^ b[col * words + word]);
  }
  out[row * n + col] = distance;
#endif
}
""",
    hints=(
        "The row of A is `blockIdx.y`. The row of B, which is the result's column, is "
        "`blockIdx.x * 32 + threadIdx.x`.",
        "The last block may have threads to spare. One whose column is `n` or more does nothing.",
        "Loop over the words of the two rows, and add up `__popc(x ^ y)`.",
    ),
    judge=judge_distances,
    mistakes=[("  if (col >= n) return;\n", ""), ("blockIdx.x * WARP_SIZE + ", "")],
)


def judge_fused_ballot(attempt: Attempt) -> None:
    for case, a, b, threshold, wanted in _layers(attempt):
        out = blank(wanted.shape, np.uint32)
        args = (a, b, out, len(b), a.shape[1], threshold)
        attempt.simulate(case, (wanted.shape[1], len(a)), 32, args)
        attempt.expect(out, wanted, "out", in_hex=True)


FUSED_BALLOT = cuda_exercise(
    "fused_ballot",
    title="Store one bit for each count",
    task="""Start from your step 1, and give it a new ending. A block stores one word, whose bit
        i is 1 if lane i's distance is at least `threshold`. Bits past the last row of B are 0.""",
    cell="""%%cuda
#include "common/types.cuh"

// The blocks are those of step 1. Each row of `out` has gridDim.x words, one for each block.
__global__ void fused_ballot(const uint32_t* a, const uint32_t* b, uint32_t* out, int n,
                             int words, int threshold) {
#ifdef SOLUTION
  const int row = blockIdx.y, col = blockIdx.x * WARP_SIZE + threadIdx.x;

  int distance = 0;
  for (int word = 0; col < n && word < words; ++word) {
    distance += __popc(a[row * words + word] ^ b[col * words + word]);
  }
  const uint32_t bits = __ballot_sync(ALL_LANES, col < n && distance >= threshold);
  if (threadIdx.x == 0) out[row * gridDim.x + blockIdx.x] = bits;
#endif
}
""",
    hints=(
        "A lane past the edge must not read B. Let it skip the loop, and vote no.",
        "Every lane gets the same word from the ballot, so let lane 0 alone store it, in "
        "`out[row * gridDim.x + blockIdx.x]`.",
    ),
    judge=judge_fused_ballot,
    mistakes=[(">= threshold", "> threshold"), ("col < n && distance", "distance")],
)


_WORD_AT = """%%cuda
#include "common/mma.cuh"

// Past an edge both operands are zeros, which do not differ.
__device__ uint32_t word_at(const uint32_t* matrix, int rows, int words, int row, int word) {
  return row < rows && word < words ? matrix[row * words + word] : 0;
}
"""

# First one whole MMA, then two along K, and only then the edges.
_MMA_SHAPES = ((16, 8, 256), (16, 8, 512), *_SHAPES)


def judge_mma_distances(attempt: Attempt) -> None:
    for case, a, b, distances in _problems(attempt, _MMA_SHAPES):
        (m, n), out = distances.shape, blank(distances.shape, np.int32)
        args = (_words(a), _words(b), out, m, n, a.shape[1] // 32)
        attempt.simulate(case, (ceil_div(n, 8), ceil_div(m, 16)), 32, args)
        attempt.expect(out, distances, "out")
    attempt.expect_instruction("mma.sync")


MMA_DISTANCES = cuda_exercise(
    "mma_distances",
    title="Count on the tensor cores",
    task="""Give the same counts as step 1, with one warp for each tile of 16 x 8 results. The
        check starts with exactly one MMA, then takes two along K, and only then has edges.""",
    cell=_WORD_AT
    + """
// A block is one warp. Its tile starts at row 16 * blockIdx.y and column 8 * blockIdx.x of `out`.
__global__ void mma_distances(const uint32_t* a, const uint32_t* b, int* out, int m, int n,
                              int words) {
#ifdef SOLUTION
  const int top = blockIdx.y * MMA_M + lane_group(), first_col = blockIdx.x * MMA_N;

  int distance[4] = {};
  for (int first = 0; first < words; first += 8) {
    const int word = first + lane_member(), b_row = first_col + lane_group();
    const uint32_t a_fragment[4] = {
        word_at(a, m, words, top, word), word_at(a, m, words, top + 8, word),
        word_at(a, m, words, top, word + 4), word_at(a, m, words, top + 8, word + 4)};
    const uint32_t b_fragment[2] = {word_at(b, n, words, b_row, word),
                                    word_at(b, n, words, b_row, word + 4)};
    mma_xor_popc(distance, a_fragment, b_fragment);
  }

  for (int i = 0; i < 4; ++i) {
    const int row = top + 8 * (i / 2), col = first_col + 2 * lane_member() + i % 2;
    if (row < m && col < n) out[row * n + col] = distance[i];
  }
#endif
}
""",
    hints=(
        "Start with `int c[4] = {};`. Then loop along K, 8 words at a time: fill "
        "`uint32_t a_fragment[4]` and `uint32_t b_fragment[2]`, and call `mma_xor_popc`.",
        "`a_fragment[0]` is `word_at(a, m, words, 16 * blockIdx.y + lane_group(), first + "
        "lane_member())`, where `first` is the step's first word.",
        "All 32 lanes must run the MMA, so none may return early. Test `row < m && col < n` only "
        "at the store.",
    ),
    judge=judge_mma_distances,
    mistakes=[("row < m && col < n", "row < m"), ("first + lane_member()", "lane_member()")],
)


def judge_fused_mma(attempt: Attempt) -> None:
    for case, a, b, threshold, wanted in _layers(attempt, ((16, 32, 256), *_SHAPES)):
        out = blank(wanted.shape, np.uint32)
        args = (a, b, out, len(a), len(b), a.shape[1], threshold)
        attempt.simulate(case, (wanted.shape[1], ceil_div(len(a), 16)), 32, args)
        attempt.expect(out, wanted, "out", in_hex=True)
    attempt.expect_instruction("mma.sync")


FUSED_MMA = cuda_exercise(
    "fused_mma",
    title="Fuse the threshold with the tensor cores",
    task="""Give the same bits as step 2, with one warp for 16 rows of one word each. Start from
        your `mma_distances`: widen its tile to four MMAs, and then give it the new ending.""",
    cell=_WORD_AT
    + """
// A block is one warp. It makes word blockIdx.x of 16 rows of `out`, from row 16 * blockIdx.y on.
// Each row of `out` has gridDim.x words.
__global__ void fused_mma(const uint32_t* a, const uint32_t* b, uint32_t* out, int m, int n,
                          int words, int threshold) {
#ifdef SOLUTION
  const int top = blockIdx.y * MMA_M + lane_group(), first_col = blockIdx.x * 32;

  // The product. One fragment of A serves four MMAs.
  int distance[4][4] = {};
  for (int first = 0; first < words; first += 8) {
    const int word = first + lane_member();
    const uint32_t a_fragment[4] = {
        word_at(a, m, words, top, word), word_at(a, m, words, top + 8, word),
        word_at(a, m, words, top, word + 4), word_at(a, m, words, top + 8, word + 4)};
    for (int j = 0; j < 4; ++j) {
      const int col = first_col + j * MMA_N + lane_group();
      const uint32_t b_fragment[2] = {word_at(b, n, words, col, word),
                                      word_at(b, n, words, col, word + 4)};
      mma_xor_popc(distance[j], a_fragment, b_fragment);
    }
  }

  // The epilogue, for each of this lane's two rows.
  for (int half = 0; half < 2; ++half) {
    uint32_t bits = 0;
    for (int j = 0; j < 4; ++j) {
      for (int i = 0; i < 2; ++i) {
        const int bit = j * MMA_N + 2 * lane_member() + i;
        if (first_col + bit < n && distance[j][2 * half + i] >= threshold) bits |= 1u << bit;
      }
    }
    bits |= __shfl_xor_sync(ALL_LANES, bits, 1);
    bits |= __shfl_xor_sync(ALL_LANES, bits, 2);
    const int row = top + 8 * half;
    if (lane_member() == 0 && row < m) out[row * gridDim.x + blockIdx.x] = bits;
  }
#endif
}
""",
    hints=(
        "Keep `int distance[4][4] = {};`. MMA `j` adds into `distance[j]`, and takes its B from "
        "row `32 * blockIdx.x + 8 * j + lane_group()`. All four use the same fragment of A.",
        "`distance[j][i]` and `distance[j][2 + i]`, for `i` of 0 and 1, are bit "
        "`8 * j + 2 * lane_member() + i` of rows `group` and `group + 8`.",
        "For each of the two rows, set this lane's eight bits, leaving out columns from `n` on. "
        "Shuffle twice, and let member 0 store the word if its row is below `m`.",
    ),
    judge=judge_fused_mma,
    mistakes=[("ALL_LANES, bits, 2", "ALL_LANES, bits, 4"), ("first_col + bit < n && ", "")],
)


def judge_ragged_distances(attempt: Attempt) -> None:
    shapes = ((2, 2, 3), (2, 3, 31), (2, 3, 32), (3, 2, 33), (5, 37, 100))
    for case, a, b, distances in _problems(attempt, shapes):
        (m, n), out = distances.shape, blank(distances.shape, np.int32)
        dense = [np.packbits(bits, bitorder="little") for bits in (a, b)]
        attempt.simulate(case, (ceil_div(n, 32), m), 32, (*dense, out, m, n, a.shape[1]))
        attempt.expect(out, distances, "out")


RAGGED_DISTANCES = cuda_exercise(
    "ragged_distances",
    title="Take any K",
    task="""Step 1 needs rows of whole words. This kernel uses `load_32_bits` from
        `common/packed.cuh`, which reads from any bit. It is still wrong unless K is a multiple
        of 32. Repair it.""",
    cell="""%%cuda
#include "common/packed.cuh"

// One thread for each result. Rows of k bits follow each other with no gap, as lk.pack lays them.
__global__ void ragged_distances(const uint8_t* a, const uint8_t* b, int* out, int m, int n,
                                 int k) {
  const int row = blockIdx.y, col = blockIdx.x * WARP_SIZE + threadIdx.x;
  if (col >= n) return;

  int distance = 0;
  for (int bit = 0; bit < k; bit += 32) {
    const uint32_t a_word = load_32_bits(a, ceil_div(m * k, 8), row * k + bit);
    const uint32_t b_word = load_32_bits(b, ceil_div(n * k, 8), col * k + bit);
#ifdef SOLUTION
    distance += __popc((a_word ^ b_word) & low_bits(k - bit));
#else
    distance += __popc(a_word ^ b_word);
#endif
  }
  out[row * n + col] = distance;
}
""",
    hints=(
        "The last word of a row runs on into the next row.",
        "`low_bits(count)`, from the same header, is a mask. How many bits are left at `bit`?",
    ),
    judge=judge_ragged_distances,
    mistakes=[("low_bits(k - bit)", "low_bits(k % 32)"), ("low_bits(k - bit)", "low_bits(k)")],
)


def judge_fused_tiled(attempt: Attempt) -> None:
    for case, a, b, distances in _problems(attempt):
        (m, n), k = distances.shape, a.shape[1]
        threshold = _threshold(attempt, distances)
        wanted = _words(distances >= threshold)
        out = blank(wanted.shape, np.uint32)
        args = (_words(a), _words(b), out, m, n, k // 32, threshold)
        run = attempt.simulate(case, (ceil_div(n, 32), ceil_div(m, 8)), (32, 8), args)
        attempt.expect(out, wanted, "out", in_hex=True)
        attempt.expect_no_conflicts(run)
        attempt.expect_sectors(run, most=2 * run.ideal_sectors)


FUSED_TILED = cuda_exercise(
    "fused_tiled",
    title="Share the rows of B",
    task="""In step 2, each lane reads its own row of B from global memory. Here a block loads
        those rows once, side by side, into shared memory. Make it safe for long rows, and free
        of bank conflicts.""",
    cell="""%%cuda
#include "common/types.cuh"

// Step 2, with 32 rows of B staged in shared memory. A block is 32 x 8 threads.
__global__ void fused_tiled(const uint32_t* a, const uint32_t* b, uint32_t* out, int m, int n,
                            int words, int threshold) {
#ifdef SOLUTION
  __shared__ uint32_t tile[32][33];
#else
  __shared__ uint32_t tile[32][32];
#endif
  const int lane = threadIdx.x, first_col = blockIdx.x * 32, row = blockIdx.y * 8 + threadIdx.y;

  int distance = 0;
  for (int first = 0; first < words; first += 32) {
    for (int i = threadIdx.y; i < 32; i += 8) {
      const bool inside = first_col + i < n && first + lane < words;
      tile[i][lane] = inside ? b[(first_col + i) * words + first + lane] : 0;
    }
    __syncthreads();  // the tile is whole before anyone reads it
    for (int word = first; row < m && word < min(first + 32, words); ++word) {
      distance += __popc(a[row * words + word] ^ tile[lane][word - first]);
    }
#ifdef SOLUTION
    __syncthreads();  // everyone has read it before it is overwritten
#endif
  }

  const uint32_t bits = __ballot_sync(ALL_LANES, first_col + lane < n && distance >= threshold);
  if (lane == 0 && row < m) out[row * gridDim.x + blockIdx.x] = bits;
}
""",
    hints=(
        "With more than 32 words, one warp can refill the tile while another still reads it.",
        "The lanes read a column of the tile. Pad its rows by a word, or swizzle it.",
    ),
    judge=judge_fused_tiled,
    mistakes=[("[32][33]", "[32][34]"), ("__syncthreads();  // everyone", "// everyone")],
)


def judge_fused_and(attempt: Attempt) -> None:
    for case, a, b, distances in _problems(attempt):
        (m, n), k = distances.shape, a.shape[1]
        threshold = _threshold(attempt, distances)
        wanted = _words(distances >= threshold)
        out = blank(wanted.shape, np.uint32)
        ones = [bits.sum(axis=1, dtype=np.int32) for bits in (a, b)]
        args = (_words(a), _words(b), *ones, out, m, n, k // 32, threshold)
        attempt.simulate(case, (ceil_div(n, 32), ceil_div(m, 16)), 32, args)
        attempt.expect(out, wanted, "out", in_hex=True)
    attempt.expect_instruction("b1.s32.and.popc")


FUSED_AND = cuda_exercise(
    "fused_and",
    title="Use the instruction that Hopper has",
    task="""An H100 only imitates the XOR instruction, so this kernel counts with AND. Change
        its ending, so that it gives the same bits as step 3.""",
    cell="""%%cuda
#include "common/mma.cuh"

__device__ uint32_t word_at(const uint32_t* matrix, int rows, int words, int row, int word) {
  return row < rows && word < words ? matrix[row * words + word] : 0;
}

// Step 3, with the AND instruction. a_ones and b_ones hold each row's count of ones.
__global__ void fused_and(const uint32_t* a, const uint32_t* b, const int* a_ones,
                          const int* b_ones, uint32_t* out, int m, int n, int words,
                          int threshold) {
  const int top = blockIdx.y * MMA_M + lane_group(), first_col = blockIdx.x * 32;
  int both[4][4] = {};
  for (int first = 0; first < words; first += 8) {
    const int word = first + lane_member();
    const uint32_t a_fragment[4] = {
        word_at(a, m, words, top, word), word_at(a, m, words, top + 8, word),
        word_at(a, m, words, top, word + 4), word_at(a, m, words, top + 8, word + 4)};
    for (int j = 0; j < 4; ++j) {
      const int col = first_col + j * MMA_N + lane_group();
      const uint32_t b_fragment[2] = {word_at(b, n, words, col, word),
                                      word_at(b, n, words, col, word + 4)};
      mma_and_popc(both[j], a_fragment, b_fragment);
    }
  }

  for (int half = 0; half < 2; ++half) {
    const int row = top + 8 * half;
    uint32_t bits = 0;
    for (int j = 0; j < 4; ++j) {
      for (int i = 0; i < 2; ++i) {
        const int bit = j * MMA_N + 2 * lane_member() + i, col = first_col + bit;
        if (row >= m || col >= n) continue;
#ifdef SOLUTION
        const int distance = a_ones[row] + b_ones[col] - 2 * both[j][2 * half + i];
#else
        const int distance = both[j][2 * half + i];
#endif
        if (distance >= threshold) bits |= 1u << bit;
      }
    }
    bits |= __shfl_xor_sync(ALL_LANES, bits, 1);
    bits |= __shfl_xor_sync(ALL_LANES, bits, 2);
    if (lane_member() == 0 && row < m) out[row * gridDim.x + blockIdx.x] = bits;
  }
}
""",
    hints=(
        "`both` counts the places where both rows have a 1. That is not yet a distance.",
        "The ones of two rows add up to `distance + 2 * both`.",
    ),
    judge=judge_fused_and,
    mistakes=[("- 2 * both", "- both"), ("b_ones[col]", "b_ones[bit]")],
)


def judge_nearest_row(attempt: Attempt) -> None:
    for case, a, b, distances in _problems(attempt, (*_SHAPES[:3], (40, 101, 64), (12, 1100, 32))):
        nearest = blank(len(a), np.int32)
        args = (_words(a), _words(b), nearest, len(b), a.shape[1] // 32)
        attempt.simulate(case, len(a), 32, args)
        attempt.expect(nearest, distances.argmin(axis=1), "nearest")


NEAREST_ROW = cuda_exercise(
    "nearest_row",
    title="Fuse the search",
    task="""For each row of A, write only the number of the nearest row of B; in a tie, the
        first. Each lane already finds the best of its own rows, but only lane 0 is heard.""",
    cell="""%%cuda
#include "common/types.cuh"

// One warp for each row of A. B has at most 65,536 rows, of fewer than 32,768 bits.
__global__ void nearest_row(const uint32_t* a, const uint32_t* b, int* nearest, int n,
                            int words) {
  const int row = blockIdx.x, lane = threadIdx.x;

  int best = 0x7fffffff;  // a distance in the upper half, and its row of B in the lower
  for (int col = lane; col < n; col += WARP_SIZE) {
    int distance = 0;
    for (int word = 0; word < words; ++word) {
      distance += __popc(a[row * words + word] ^ b[col * words + word]);
    }
    best = min(best, distance << 16 | col);
  }
#ifdef SOLUTION
  for (int gap = 16; gap > 0; gap /= 2) best = min(best, __shfl_xor_sync(ALL_LANES, best, gap));
#endif
  if (lane == 0) nearest[row] = best & 0xffff;
}
""",
    hints=(
        "`__shfl_xor_sync(ALL_LANES, best, gap)` gives the `best` of lane `lane ^ gap`.",
        "Take the minimum with gaps of 16, 8, 4, 2 and 1. The packed key settles ties.",
    ),
    judge=judge_nearest_row,
    mistakes=[("gap = 16", "gap = 8"), ("gap > 0", "gap > 1")],
)


STEPS = (DISTANCES, FUSED_BALLOT, MMA_DISTANCES, FUSED_MMA)
EXERCISES = (*STEPS, RAGGED_DISTANCES, FUSED_TILED, FUSED_AND, NEAREST_ROW)

GUESSES = (
    Guess(
        "gain_from_fusing",
        right="b",
        reasons={
            "a": "That would hold if arithmetic set the pace. How many bytes are 8192 x 8192 "
            "counts, beside the operands?",
            "b": "Two kernels write 256 MiB of counts and read them all back, which takes longer "
            "than the arithmetic. The fused kernel writes 8 MiB of bits, and then only the "
            "arithmetic is left.",
            "c": "The stores do shrink 32-fold. But the tensor cores have as much to do as before.",
        },
    ),
    Guess(
        "or_into_one_word",
        right="c",
        reasons={
            "a": "`|=` looks like one step, but it is a load, an OR and a store. When does each "
            "lane do its load?",
            "b": "The lanes do not take turns: a warp runs each instruction for all of them at "
            "once. What does each lane's load see?",
            "c": "All 32 lanes load the old word, each sets its own bit, and then all store to the "
            "same place. Only one of those stores lasts. This is a race.",
        },
    ),
    Guess(
        "recall_of_codes",
        right="b",
        reasons={
            "a": "A bit says only on which side of a plane a vector lies. Could 256 of them tell "
            "the tenth nearest from the eleventh?",
            "b": "The codes give each angle only roughly, so they muddle neighbours that are "
            "almost equally near. But what they miss is seldom far down their list.",
            "c": "Recall does not fall in step with the size. The floats hold far more digits than "
            "a ranking needs.",
        },
    ),
)
