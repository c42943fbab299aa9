"""Exercises on copy vectorization."""

import itertools
import math

import numpy as np

import labkit as lk
from labkit.analysis.coalescing import coalescing
from labkit.arithmetic import ceil_div
from labkit.exercises.attempt import Attempt, blank
from labkit.exercises.exercise import cuda_exercise, python_exercise
from labkit.exercises.guesses import Guess


def widest_vector(columns: int, pitch: int, start: int, element_bits: int) -> int:
    """In bits. `columns`, `pitch` and `start` are in elements, and `pitch` exceeds `columns`."""
    bits = 128
    while any(count * element_bits % bits for count in (columns, pitch, start)):
        bits //= 2
    return bits


def judge_widest_vector(attempt: Attempt) -> None:
    cases = itertools.product((4, 6, 16, 64), (1, 2, 4, 16), (0, 1, 2, 8), (32, 16, 8))
    for columns, padding, start, element_bits in cases:
        pitch = columns + padding
        got = attempt.call(columns=columns, pitch=pitch, start=start, element_bits=element_bits)
        rows = lk.Layout((2, columns), (pitch, 1))
        align_bytes = math.gcd(16, start * element_bits // 8)
        plan = lk.plan_copy(rows, rows, element_bits, align_bytes=align_bytes)
        attempt.expect(got, plan.vector_bits, drawn=plan)


WIDEST_VECTOR = python_exercise(
    widest_vector,
    title="Predict the vector",
    task="""Rows of `columns` elements lie `pitch` apart, and the first is `start` elements past
        an aligned address. What is the widest vector, up to 128 bits, that copies them with no
        tail? Work it out without `lk.plan_copy`.""",
    hints=(
        "The width must divide three things: the run, the pitch, and the pointer.",
        "Turn all three into bits. Start at 128, and halve until it divides each.",
    ),
    without=(lk.plan_copy,),
    judge=judge_widest_vector,
    mistakes=[("(columns, pitch, start)", "(columns, pitch)"), (", pitch, start)", ", start)")],
)


def aligned_pitch(columns: int, element_bits: int) -> int:
    """The least pitch, in elements, at which every row starts on a multiple of 128 bits."""
    pitch = columns
    while pitch * element_bits % 128:
        pitch += 1
    return pitch


def judge_aligned_pitch(attempt: Attempt) -> None:
    for element_bits, columns in itertools.product((32, 16, 1, 6), (1, 4, 5, 64, 68, 129)):
        step = math.lcm(element_bits, 128) // element_bits
        got = attempt.call(columns=columns, element_bits=element_bits)
        attempt.expect(got, math.ceil(columns / step) * step)


ALIGNED_PITCH = python_exercise(
    aligned_pitch,
    title="Pad for alignment",
    task="""Pad rows as little as you can, so that a 128-bit vector can start each of them.
        Return the pitch: for 5 floats it is 8. Elements may have any width, 6 bits included.""",
    hints=(
        "`pitch * element_bits` must be a multiple of 128.",
        "128 // 6 elements do not fill a vector. The first count that ends on one is 64.",
    ),
    judge=judge_aligned_pitch,
    mistakes=[("pitch * element_bits % 128", "pitch % (128 // element_bits)")],
)


def judge_widen_copy(attempt: Attempt) -> None:
    for n in (1, 3, 4, 6, 8, 127, 128, 1001):
        src, dst = attempt.rng.integers(1, 100, n).astype(np.float32), blank(n, np.float32)
        run = attempt.simulate(f"n = {n}", ceil_div(n, 64), 64, (src.copy(), dst, n))
        attempt.expect(dst, src, "dst")
        for op in ("load", "store"):
            attempt.expect_width(run, op, width_bytes=16, spare_bytes=4 * (n % 4))


WIDEN_COPY = cuda_exercise(
    "widen_copy",
    title="Widen this copy",
    task="""The copy is right, but moves 32 bits at a time. Make it move 128, for any `n`. Only
        the last `n % 4` floats may go in narrower pieces.""",
    cell="""%%cuda
// At least n threads run. Both pointers are aligned to 16 bytes.
__global__ void widen_copy(const float* src, float* dst, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifdef SOLUTION
  const int vectors = n / 4;
  if (i < vectors) reinterpret_cast<float4*>(dst)[i] = reinterpret_cast<const float4*>(src)[i];

  const int in_tail = 4 * vectors + i;
  if (in_tail < n) dst[in_tail] = src[in_tail];
#else
  if (i < n) dst[i] = src[i];
#endif
}
""",
    hints=(
        "`reinterpret_cast<const float4*>(src)[i]` is floats `4 * i` to `4 * i + 3`.",
        "There are `n / 4` whole vectors. The first threads can also take one tail float each.",
    ),
    judge=judge_widen_copy,
    mistakes=[
        ("n / 4", "(n + 3) / 4"),
        ("in_tail < n", "false"),
        ("n / 4", "n % 4 ? 0 : n / 4"),
    ],
)


def judge_double_matrix(attempt: Attempt) -> None:
    for rows, columns in [(1, 1), (2, 3), (8, 8), (3, 40), (40, 3), (33, 64)]:
        matrix = attempt.rng.integers(1, 50, (rows, columns)).astype(np.float32)
        wanted, side = 2 * matrix, ceil_div(max(rows, columns), 32)
        case = f"rows = {rows} and columns = {columns}"
        run = attempt.simulate(case, (side, side), (32, 32), (matrix, rows, columns))
        attempt.expect(matrix, wanted, "matrix")
        if columns % 8 == 0:  # rows are whole sectors, so each is loaded once and stored once
            attempt.expect_sectors(run, most=2 * matrix.nbytes // 32)


DOUBLE_MATRIX = cuda_exercise(
    "double_matrix",
    title="Coalesce this kernel",
    task="""This kernel doubles a matrix, and fetches eight times the sectors that it needs.
        Make its requests coalesced.""",
    cell="""%%cuda
// The matrix is row-major. Blocks are 32 x 32 threads, in a square grid that covers either side.
__global__ void double_matrix(float* matrix, int rows, int columns) {
#ifdef SOLUTION
  const int row = blockIdx.y * 32 + threadIdx.y;
  const int column = blockIdx.x * 32 + threadIdx.x;
#else
  const int row = blockIdx.x * 32 + threadIdx.x;
  const int column = blockIdx.y * 32 + threadIdx.y;
#endif
  if (row < rows && column < columns) matrix[row * columns + column] *= 2;
}
""",
    hints=(
        "A warp is 32 threads with the same `threadIdx.y`. Which elements does it touch?",
        "Neighbours in memory are neighbouring columns, so let `threadIdx.x` pick those.",
    ),
    judge=judge_double_matrix,
    mistakes=[("blockIdx.y * 32", "blockIdx.x * 32"), (" && column < columns", "")],
)


def count_sectors(addresses: list[int]) -> int:
    """For one request, in which each lane reads a float. Addresses are in bytes."""
    return len({address // 32 for address in addresses})


def judge_count_sectors(attempt: Attempt) -> None:
    requests = [[0], [0, 4], [0, 32], [28, 32], [0, 0], [0, 256], [64, 0, 68]]
    for first, stride in itertools.product((0, 4), (4, 8, 32, 128)):
        requests.append([first + stride * lane for lane in range(32)])
    for addresses in requests:
        report = coalescing(addresses)
        attempt.expect(attempt.call(addresses=addresses), report.sectors, drawn=report)


COUNT_SECTORS = python_exercise(
    count_sectors,
    title="Count the sectors",
    task="How many sectors does a request fetch? Work it out without `coalescing`.",
    hints=(
        "Sector 0 is bytes 0 to 31, sector 1 is bytes 32 to 63, and so on.",
        "A sector is fetched once, however many lanes want it. A Python set drops repeats.",
    ),
    without=(coalescing,),
    judge=judge_count_sectors,
    mistakes=[
        ("{address // 32 for address in addresses}", "addresses"),
        ("address // 32", "(address - min(addresses)) // 32"),
    ],
)


EXERCISES = (WIDEN_COPY, WIDEST_VECTOR, COUNT_SECTORS, ALIGNED_PITCH, DOUBLE_MATRIX)

GUESSES = (
    Guess(
        "six_ints",
        right="a",
        reasons={
            "a": "A 128-bit vector holds four ints, so six are a vector and a half. The widest "
            "vector that divides them has 64 bits.",
            "b": "A vector knows nothing of columns. It needs only neighbours in memory, and the "
            "offsets 0 to 5 are all neighbours.",
            "c": "A copy moves bits, whatever they mean. How many ints does one vector hold?",
        },
    ),
    Guess(
        "narrow_copy",
        right="c",
        reasons={
            "a": "It does take four times the instructions. But is it instructions that a copy "
            "waits for?",
            "b": "Count the sectors that each of them moves, from the start of the array to its "
            "end.",
            "c": "Both move the same sectors, and the memory sets the pace. A copy slows down "
            "only when too few bytes are under way to keep the memory busy, as this one does at 8 "
            "bits. Width matters more in a matrix product, where each extra load holds up the "
            "arithmetic.",
        },
    ),
)
