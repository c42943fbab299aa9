"""Questions and exercises on where a kernel's time goes."""

import numpy as np

from labkit.exercises.attempt import Attempt
from labkit.exercises.exercise import cuda_exercise, python_exercise
from labkit.exercises.guesses import Guess


def stream_microseconds(nbytes: int, threads: int, load_bytes: int) -> int:
    """Rounded to the nearest. Each of the `threads` loads `load_bytes` at a time, and waits."""
    resident = min(threads, 132 * 2048)
    waiting = nbytes / (resident * load_bytes) * 0.35
    reading = nbytes / 3.2e6
    return round(4 + max(waiting, reading))


def judge_stream_microseconds(attempt: Attempt) -> None:
    cases = [(4000, 1, 4), (64_000, 32, 4), (64_000, 25, 16), (320_000_000, 200_000, 16)]
    cases += [(320_000_000, 200_000, 4), (320_000_000, 80_000_000, 4), (10**9, 10**9, 1)]
    for nbytes, threads, load_bytes in [*cases, (96_000_000, 6_000_000, 16), (128, 32, 4)]:
        got = attempt.call(nbytes=nbytes, threads=threads, load_bytes=load_bytes)
        attempt.expect(got, stream_microseconds(nbytes, threads, load_bytes))


STREAM_MICROSECONDS = python_exercise(
    stream_microseconds,
    title="Write a time model",
    task="""A kernel only reads `nbytes`. Its card takes 4 us to launch it, reads 3.2 million bytes
        a microsecond from DRAM, and answers a load after 0.35 us. The card has 132 multiprocessors,
        and each holds 2,048 threads at once. How long does the kernel take?""",
    hints=(
        "Work out DRAM's time and the time spent waiting. Take the longer, and add the launch.",
        "One wait brings `load_bytes` for each thread that is on the card. Do they all fit?",
    ),
    judge=judge_stream_microseconds,
    mistakes=[
        ("max(waiting, reading)", "waiting + reading"),
        ("min(threads, 132 * 2048)", "threads"),
        ("4 + ", ""),
    ],
)


def judge_sum_columns(attempt: Attempt) -> None:
    for rows, columns, slices in [(1, 1, 1), (2, 3, 2), (3, 5, 8), (37, 40, 3), (70, 300, 4)]:
        matrix = attempt.rng.integers(1, 100, (rows, columns), np.int32)
        sums, grid = np.zeros(columns, np.int32), (-(-columns // 256), slices)
        case = f"rows = {rows}, columns = {columns} and a grid of {grid}"
        attempt.simulate(case, grid, 256, (matrix.copy(), sums, rows, columns))
        attempt.expect(sums, matrix.sum(axis=0), "sums")
    attempt.expect_time(most_microseconds=200)


SUM_COLUMNS = cuda_exercise(
    "sum_columns",
    title="Fill the card",
    task="""This kernel adds up each column of a matrix. Its loads are coalesced, and yet it is very
        slow on 65,536 rows of 1,024 ints, where its grid is (4, 264). Run the check to see the
        limit, and then bring the estimate under 200 us. `sums` starts as zeros.""",
    cell="""%%cuda
// Blocks have 256 threads. The grid's x covers the columns, and its y can be any size.
__global__ void sum_columns(const int* matrix, int* sums, int rows, int columns) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
#ifdef SOLUTION
  if (column >= columns) return;

  int sum = 0;
  for (int row = blockIdx.y; row < rows; row += gridDim.y) sum += matrix[row * columns + column];
  atomicAdd(&sums[column], sum);
#else
  if (column >= columns || blockIdx.y > 0) return;

  int sum = 0;
  for (int row = 0; row < rows; ++row) sum += matrix[row * columns + column];
  sums[column] = sum;
#endif
}
""",
    hints=(
        "Only 4 of the 1,056 blocks do anything, so few loads are in flight. Share out the rows.",
        "Let a block take every `gridDim.y`-th row. Add its sums to `sums` with `atomicAdd`, once.",
    ),
    judge=judge_sum_columns,
    mistakes=[
        ("atomicAdd(&sums[column], sum)", "sums[column] = sum"),
        ("row = blockIdx.y", "row = 0"),
    ],
)


def judge_count_codes(attempt: Attempt) -> None:
    for n, blocks in [(16, 1), (48, 2), (4096, 1), (16 * 1100, 3)]:
        codes, counts = attempt.rng.integers(0, 256, n, np.uint8), np.zeros(256, np.int32)
        attempt.simulate(f"n = {n} and a grid of {blocks}", blocks, 256, (codes.copy(), counts, n))
        attempt.expect(counts, np.bincount(codes, minlength=256), "counts")
    attempt.expect_time(most_microseconds=70)


COUNT_CODES = cuda_exercise(
    "count_codes",
    title="Count the codes",
    task="""Before you choose a scale for FP8, it helps to know how often each of the 256 codes
        occurs. This kernel counts them. Bring its estimate for 64 MiB under 70 us. There is more
        than one limit on the way, so check after each change. `counts` starts as zeros.""",
    cell="""%%cuda
#include "common/types.cuh"

// Any number of blocks, of 256 threads. n and the address of `codes` are multiples of 16.
__global__ void count_codes(const uint8_t* codes, int* counts, int n) {
  const int first = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
#ifdef SOLUTION
  __shared__ int own[256];
  own[threadIdx.x] = 0;
  __syncthreads();  // every count is zero before anyone adds to it

  for (int i = first; i < n / 16; i += threads) {
    const uint4 vector = reinterpret_cast<const uint4*>(codes)[i];
    const uint32_t words[4] = {vector.x, vector.y, vector.z, vector.w};
    for (int j = 0; j < 16; ++j) atomicAdd(&own[(words[j / 4] >> 8 * (j % 4)) & 0xff], 1);
  }

  __syncthreads();  // the block's counts are complete
  atomicAdd(&counts[threadIdx.x], own[threadIdx.x]);
#else
  for (int i = first; i < n; i += threads) atomicAdd(&counts[codes[i]], 1);
#endif
}
""",
    hints=(
        "Atomics on shared memory are far quicker, and each multiprocessor has its own. Count "
        "there, and add the block's 256 counts to `counts` at the end.",
        "A thread now waits a whole trip to DRAM for one byte. Load a `uint4`, which holds 16.",
    ),
    judge=judge_count_codes,
    mistakes=[("__syncthreads();  // the block's", "// the block's"), ("j < 16", "j < 4")],
)

EXERCISES = (STREAM_MICROSECONDS, SUM_COLUMNS, COUNT_CODES)

GUESSES = (
    Guess(
        "ten_times_apart",
        right="c",
        reasons={
            "a": "The card holds about 270,000 threads at once. So the other kernel's 67 million "
            "also take their turns, about 250 deep.",
            "b": "Blocks do cost something, but an H100 starts over a thousand of them in a "
            "microsecond. That is far too little to explain it.",
            "c": "Updates of one address take turns. `loss_single` has two million warps in that "
            "queue, and `loss_loop` has 8,448.",
        },
    ),
    Guess(
        "one_block_each",
        right="a",
        reasons={
            "a": "A multiprocessor now has only 8 warps. Each asks for one score a thread and "
            "waits for it, and there is no other work to fill the gap.",
            "b": "How many bytes have been asked for at any one moment? Each thread has at most "
            "one load under way.",
            "c": "They do, but there are as many of them as in the quick kernel of the opening. Is "
            "there always a warp that is ready to run one?",
        },
    ),
    Guess(
        "a_tenth_of_the_instructions",
        right="b",
        reasons={
            "a": "That bar does shrink tenfold. Look at the other bars: which of them stay?",
            "b": "Removing a limit gains only as far as the next bar. Here that is latency again, "
            "with DRAM just behind it.",
            "c": "That would be so if DRAM had been the limit. How long is its bar?",
        },
    ),
)
