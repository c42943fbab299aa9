"""Exercises on tensor-core fragments."""

import itertools

import numpy as np

import labkit as lk
from labkit.exercises.attempt import Attempt, blank
from labkit.exercises.exercise import cuda_exercise, python_exercise
from labkit.exercises.fragments import deal_a
from labkit.exercises.guesses import Guess

_ATOM_OF_BITS = {
    16: "SM80_16x8x16_F32F16F16F32_TN",
    8: "SM80_16x8x32_S32S8S8S32_TN",
    1: "SM80_16x8x256_S32U1U1S32_TN_XORPOPC",
}


def holder_of(row: int, column: int) -> tuple[int, int]:
    """(thread, value) for an element of a 16 x 8 result."""
    thread = 4 * (row % 8) + column // 2
    value = 2 * (row // 8) + column % 2
    return thread, value


def judge_holder_of(attempt: Attempt) -> None:
    fragments = lk.atom(_ATOM_OF_BITS[16]).fragments("c")
    inverse = lk.left_inverse(fragments.layout)
    for row, column in itertools.product(range(16), range(8)):
        value, thread = divmod(inverse(row + 16 * column), 32)
        attempt.expect(attempt.call(row=row, column=column), (thread, value), drawn=fragments)


HOLDER_OF = python_exercise(
    holder_of,
    title="Who holds this result?",
    task="Read the picture of C, and write its rule with `//` and `%`.",
    picture=lambda: lk.atom(_ATOM_OF_BITS[16]).fragments("c"),
    hints=(
        "Four threads share a row, two columns each. Rows 8 to 15 repeat rows 0 to 7.",
        "The value's low bit is the column's. Its high bit says which half of the rows.",
    ),
    judge=judge_holder_of,
    mistakes=[("2 * (row // 8) + column % 2", "row // 8 + 2 * (column % 2)")],
)


def layout_of_b(element_bits: int) -> lk.Layout:
    """From (thread, value) to `row + 8 * column`. B has 8 rows of 256 bits."""
    in_a_word = 32 // element_bits
    next_word = 8 * in_a_word
    return lk.Layout(((4, 8), (in_a_word, 2)), ((next_word, 1), (8, 4 * next_word)))


def judge_layout_of_b(attempt: Attempt) -> None:
    for element_bits, name in _ATOM_OF_BITS.items():
        indices = lk.atom(name).fragments("b").layout.offsets().reshape(-1, 32).T
        attempt.expect_layout(attempt.layout(element_bits=element_bits), indices)


LAYOUT_OF_B = python_exercise(
    layout_of_b,
    title="Repair this fragment layout",
    task="""The old layout of B was `(32,(32,2)):(32,(1,1024))`. Write the right one, for
        elements of 16, 8 and 1 bits. Thread `t` holds two 32-bit words of row `t // 4`: word
        `t % 4`, then word `t % 4 + 4`.""",
    hints=(
        "The thread mode is `(4,8)`: which word, then which row. A row down is a stride of 1.",
        "A column across is a stride of 8, so a word across is 8 times the elements in a word.",
        "For 16 bits it is `((4,8),(2,2)):((16,1),(8,64))`.",
    ),
    judge=judge_layout_of_b,
    mistakes=[("(next_word, 1), (8, 4 * next_word)", "(2 * next_word, 1), (8, next_word)")],
)


def judge_and_tile(attempt: Attempt) -> None:
    def try_on(case: str, a: np.ndarray, b: np.ndarray) -> None:
        c = blank((16, 8), np.int32)
        attempt.simulate(case, 1, 32, (a.copy(), b.copy(), c))
        attempt.expect(c, np.bitwise_count(a[:, None] & b).sum(axis=-1), "C")

    for row, word in itertools.product((0, 8), (0, 1, 4)):
        a, b = np.zeros((16, 8), np.uint32), np.zeros((8, 8), np.uint32)
        a[row, word] = b[0, word] = 1
        try_on(f"only one bit set in A[{row}][{word}] and in B[0][{word}]", a, b)
    for _ in range(3):
        a, b = np.split(attempt.rng.integers(0, 2**32, (24, 8), np.uint32), [16])
        try_on("random bits", a, b)
    attempt.expect_instruction("mma.sync")


AND_TILE = cuda_exercise(
    "and_tile",
    title="Feed the MMA",
    task="""This kernel passes a test on matrices of ones, and fails on real data. Repair how it
        loads its fragments. [mma.cuh](../kernels/common/mma.cuh) says who holds what.""",
    cell="""%%cuda
#include "common/mma.cuh"

// One warp. A is 16 rows of 8 words, B is 8 rows of 8 words, and C = popcount(A AND B) is 16 x 8.
__global__ void and_tile(const uint32_t (*A)[8], const uint32_t (*B)[8], int (*C)[8]) {
  const int group = lane_group(), member = lane_member();
#ifdef SOLUTION
  const uint32_t a[4] = {A[group][member], A[group + 8][member],
                         A[group][member + 4], A[group + 8][member + 4]};
  const uint32_t b[2] = {B[group][member], B[group][member + 4]};
#else
  const uint32_t a[4] = {A[group][member], A[group][member + 4],
                         A[group + 8][member], A[group + 8][member + 4]};
  const uint32_t b[2] = {B[group][2 * member], B[group][2 * member + 1]};
#endif
  int c[4] = {};
  mma_and_popc(c, a, b);
  for (int i = 0; i < 4; ++i) C[group + 8 * (i / 2)][2 * member + i % 2] = c[i];
}
""",
    hints=(
        "Two registers of A have changed places. `a[1]` is eight rows below `a[0]`.",
        "`b[0]` must hold the same words of K as `a[0]`, and `b[1]` the same as `a[2]`.",
    ),
    judge=judge_and_tile,
    mistakes=[
        (
            "B[group][member], B[group][member + 4]",
            "B[group][2 * member], B[group][2 * member + 1]",
        )
    ],
)


def judge_load_fragment(attempt: Attempt) -> None:
    tiles = {"word w of row r holding 10 * r + w": 10 * np.arange(16)[:, None] + np.arange(8)}
    tiles["random words"] = attempt.rng.integers(0, 1000, (16, 8))
    tiles["random words of 32 bits"] = attempt.rng.integers(0, 2**32, (16, 8))
    for case, words in tiles.items():
        registers = blank((32, 4), np.uint32)
        run = attempt.simulate(case, 1, 32, (words.astype(np.uint32), registers))
        attempt.expect(registers, deal_a(words)[0], "registers")
        attempt.expect_no_conflicts(run)
    attempt.expect_instruction("ldmatrix")


LOAD_FRAGMENT = cuda_exercise(
    "load_fragment",
    title="Point ldmatrix at its rows",
    task="""One `ldmatrix` can fill all four registers of A, if each lane points at the right 16
        bytes. Correct `row` and `half`.""",
    cell="""%%cuda
#include "common/mma.cuh"
#include "common/swizzle.cuh"

// Where the tile keeps the first or second 16 bytes of a row.
__device__ int slot(int row, int half) { return swizzle<1, 0, 3>(2 * row + half); }

// One warp. A is 16 rows of 32 bytes. Each lane reports the four registers of its fragment.
__global__ void load_fragment(const uint4* A, uint4* registers) {
  __shared__ uint4 tile[16 * 2];
  const int lane = lane_id();
  tile[slot(lane / 2, lane % 2)] = A[lane];
  __syncwarp();  // the tile is whole before anyone reads it

#ifdef SOLUTION
  const int row = lane % 16, half = lane / 16;
#else
  const int row = lane / 2, half = lane % 2;
#endif
  uint4 a;
  load_matrices(a.x, a.y, a.z, a.w, &tile[slot(row, half)]);
  registers[lane] = a;
}
""",
    hints=(
        "Lanes 0 to 7 name the eight rows that fill `a[0]`, lanes 8 to 15 those of `a[1]`.",
        "`a[0]` and `a[1]` are the first halves of rows 0 to 15; the others are the second.",
    ),
    judge=judge_load_fragment,
    mistakes=[
        ("lane % 16, half = lane / 16", "lane % 8 + 8 * (lane / 16), half = lane / 8 % 2"),
        ("swizzle<1, 0, 3>", ""),
    ],
)


EXERCISES = (HOLDER_OF, LAYOUT_OF_B, AND_TILE, LOAD_FRAGMENT)

GUESSES = (
    Guess(
        "test_on_ones",
        right="c",
        reasons={
            "a": "The layout is as wrong as before. But what does a thread get when it loads the "
            "wrong bit of this A?",
            "b": "Which half would that be? Think about what a thread gets when it loads the wrong "
            "bit of this A.",
            "c": "When every bit is 1, it does not matter which ones a thread loads. A test on "
            "constant data cannot see a wrong layout.",
        },
    ),
    Guess(
        "old_layout_of_b",
        right="b",
        reasons={
            "a": "The order within one sum is free. But C has eight columns, each with a sum of "
            "its own. How many rows of B does thread 0 hold here?",
            "b": "The instruction takes thread 0's first register to be 32 bits of row 0. This "
            "layout fills it from all eight rows, so each sum gets other rows' bits. Counting "
            "cannot see that: only the instruction can.",
            "c": "That column needs row 0 of B, which the instruction takes from threads 0 to 3. "
            "Look at what thread 0 holds here.",
        },
    ),
    Guess(
        "shuffled_columns",
        right="a",
        reasons={
            "a": "Each column of A still meets its own column of B, and a sum does not depend on "
            "its order. Kernels use this freedom to load wider vectors. It also means that the "
            "instruction proves the layouts together, and not each alone.",
            "b": "A result's place depends on its row of A and its row of B. Have any rows moved?",
            "c": "It fixes which of A's values meets which of B's. Does it know what column they "
            "came from?",
        },
    ),
)
