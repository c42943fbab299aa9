"""Exercises on bank conflicts."""

import itertools

import numpy as np

import labkit as lk
from labkit.arithmetic import ceil_div
from labkit.exercises.attempt import Attempt, blank
from labkit.exercises.exercise import cuda_exercise, python_exercise
from labkit.exercises.guesses import Guess


def count_wavefronts(addresses: list[int]) -> int:
    """For one load of at most 4 bytes a lane, on 32 banks. Addresses are in bytes."""
    words = {address // 4 for address in addresses}
    banks = [word % 32 for word in words]
    return max(banks.count(bank) for bank in banks)


def judge_count_wavefronts(attempt: Attempt) -> None:
    requests = [[0], [0, 4], [0, 128], [0, 0], [0, 1], [0, 32], [0, 128, 4, 132], list(range(32))]
    requests += [[4 * stride * lane for lane in range(32)] for stride in (1, 2, 32, 33, 48)]
    requests += attempt.rng.integers(0, 1024, (8, 32)).tolist()
    for addresses in requests:
        report = lk.bank_conflicts(addresses, width=1)
        attempt.expect(attempt.call(addresses=addresses), report.wavefronts, drawn=report)


COUNT_WAVEFRONTS = python_exercise(
    count_wavefronts,
    title="Count the wavefronts",
    task="Write the bank model yourself, without `lk.bank_conflicts`.",
    hints=(
        "Byte `address` is in word `address // 4`, and that word in bank `word % 32`.",
        "Lanes that want the same word share it, so drop repeats. Then find the busiest bank.",
    ),
    without=(lk.bank_conflicts,),
    judge=judge_count_wavefronts,
    mistakes=[
        ("{address // 4 for address in addresses}", "[address // 4 for address in addresses]"),
        ("address // 4", "address"),
    ],
)


def least_padding(columns: int, vector: int) -> int:
    """In floats. `vector` is 1, 2 or 4 floats a lane, and divides `columns`."""
    vectors_in_a_row = columns // vector
    return 0 if vectors_in_a_row % 2 == 1 else vector


def judge_least_padding(attempt: Attempt) -> None:
    for vector, vectors_in_a_row in itertools.product((1, 2, 4), (1, 2, 3, 8, 9, 32, 48)):
        columns = vector * vectors_in_a_row
        reads = {
            padding: lk.bank_conflicts(
                [4 * (columns + padding) * lane for lane in range(32)], width=4 * vector
            )
            for padding in range(0, 4 * vector, vector)
        }
        least = min(padding for padding, read in reads.items() if read.conflict_free)
        attempt.expect(attempt.call(columns=columns, vector=vector), least, drawn=reads[0])


LEAST_PADDING = python_exercise(
    least_padding,
    title="Pad as little as you can",
    task="""A tile of floats is `columns` wide. Lane `i` reads the first `vector` floats of row
        `i` in one access. What is the least padding of a row that leaves no conflict? It may be
        0. Solve it for single floats first.""",
    hints=(
        "A wide access must be aligned, so the padding must be a whole number of vectors.",
        "Count the pitch in vectors. As with single floats, it is free of conflicts if odd.",
    ),
    judge=judge_least_padding,
    mistakes=[("else vector", "else 1"), ("0 if vectors_in_a_row % 2 == 1 else ", "")],
)


def judge_transpose_tile(attempt: Attempt) -> None:
    for rows, columns in [(1, 1), (2, 3), (32, 32), (33, 31), (40, 70)]:
        matrix = attempt.rng.integers(1, 100, (rows, columns)).astype(np.float32)
        out = blank((columns, rows), np.float32)
        grid = (ceil_div(columns, 32), ceil_div(rows, 32))
        case = f"rows = {rows} and columns = {columns}"
        run = attempt.simulate(case, grid, (32, 32), (matrix.copy(), out, rows, columns))
        attempt.expect(out, matrix.T, "out")
        attempt.expect_no_conflicts(run)
        attempt.expect_sectors(run, most=2 * run.ideal_sectors)


TRANSPOSE_TILE = cuda_exercise(
    "transpose_tile",
    title="Remove these conflicts",
    task="""This transpose is right, but reads its tile in a conflict of up to 32 ways. Clear
        it, and keep the accesses to global memory coalesced.""",
    cell="""%%cuda
// Each block of 32 x 32 threads transposes one tile. `in` is rows x columns.
__global__ void transpose_tile(const float* in, float* out, int rows, int columns) {
#ifdef SOLUTION
  __shared__ float tile[32][33];
#else
  __shared__ float tile[32][32];
#endif
  const int x = threadIdx.x, y = threadIdx.y;
  const int top = 32 * blockIdx.y, left = 32 * blockIdx.x;

  if (top + y < rows && left + x < columns) tile[y][x] = in[(top + y) * columns + left + x];
  __syncthreads();  // the tile is whole before anyone reads it
  if (left + y < columns && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y];
}
""",
    hints=(
        "In `tile[x][y]`, the lanes of a warp differ in `x`. How many words apart are they?",
        "Make that distance odd. Only the declaration of the tile has to change.",
    ),
    judge=judge_transpose_tile,
    mistakes=[("[32][33]", "[32][34]"), ("[32][33]", "[33][32]"), ("__syncthreads();", "")],
)


def judge_block_sum(attempt: Attempt) -> None:
    for n in (1, 2, 3, 33, 255, 256):
        low, high = (1, 100) if n < 256 else (-(10**6), 10**6)
        values, total = attempt.rng.integers(low, high, n, np.int32), np.zeros(1, np.int32)
        case = f"n = {n} and values that start {values[:4].tolist()}"
        run = attempt.simulate(case, 1, 256, (values.copy(), total, n))
        attempt.expect(total[0], values.sum())
        attempt.expect_no_conflicts(run)


BLOCK_SUM = cuda_exercise(
    "block_sum",
    title="Sum without conflicts",
    task="""Each round of this sum doubles the stride between lanes, and the conflicts grow with
        it. Pair the values differently, so that there are none. Keep the sums in shared memory.
        `total` starts as zero.""",
    cell="""%%cuda
// One block of 256 threads adds up n <= 256 values, halving their number in each round.
__global__ void block_sum(const int* values, int* total, int n) {
  __shared__ int sums[256];
  const int t = threadIdx.x;
  sums[t] = t < n ? values[t] : 0;

#ifdef SOLUTION
  for (int step = 128; step >= 1; step /= 2) {
    __syncthreads();  // the last round's sums are written
    if (t < step) sums[t] += sums[t + step];
  }
#else
  for (int step = 1; step < 256; step *= 2) {
    __syncthreads();  // the last round's sums are written
    const int i = 2 * step * t;
    if (i < 256) sums[i] += sums[i + step];
  }
#endif
  if (t == 0) *total = sums[0];
}
""",
    hints=(
        "Any pairing gives the same total. Neighbouring lanes should touch neighbouring words.",
        "Add the upper half to the lower half: first 128 apart, then 64, and so on.",
    ),
    judge=judge_block_sum,
    mistakes=[("step >= 1", "step > 1"), ("__syncthreads();", "")],
)


EXERCISES = (COUNT_WAVEFRONTS, TRANSPOSE_TILE, LEAST_PADDING, BLOCK_SUM)

GUESSES = (
    Guess(
        "row_or_column",
        right="c",
        reasons={
            "a": "It has no sectors, but it does have banks, as in lesson 00. Which bank is each "
            "of the column's words in?",
            "b": "Sectors belong to global memory. Shared memory has banks, as in lesson 00. How "
            "many of them does the column use?",
            "c": "The column's words lie 32 apart, so all are in one bank, which hands them out "
            "one at a time. The row's words are in 32 different banks.",
        },
    ),
    Guess(
        "one_word_for_all",
        right="a",
        reasons={
            "a": "The bank hands out that word once, and every lane that asked for it gets it. "
            "This is called a broadcast, and it is as quick as a row.",
            "b": "Handing a word to the lanes is part of the wavefront, and costs no pass of its "
            "own.",
            "c": "They do all want one bank. But how many words does that bank have to hand out?",
        },
    ),
    Guess(
        "gain_from_padding",
        right="b",
        reasons={
            "a": "That would need a kernel that does nothing but read the tile. This one also "
            "moves the whole matrix in and out of global memory.",
            "b": "The conflict made shared memory the slowest part. With it gone, the kernel is "
            "nearly as fast as a plain copy, and global memory sets the pace.",
            "c": "It can hide a small conflict. But 32 cycles for every 128 bytes is slower than "
            "even global memory.",
        },
    ),
)
