"""Exercises on the FP8 GEMM."""

import numpy as np

import labkit as lk
from labkit.arithmetic import ceil_div
from labkit.exercises.attempt import Attempt, blank
from labkit.exercises.exercise import cuda_exercise, python_exercise
from labkit.exercises.fragments import deal_a, deal_b, gather_c
from labkit.exercises.guesses import Guess


def fast_dot(a: np.ndarray, b: np.ndarray) -> float:
    """What an H100's tensor cores make of two rows of E4M3 values."""
    rows = lk.pack(a[None], "e4m3"), lk.pack(b[None], "e4m3")
    return lk.gemm_fp8(*rows, accumulate="fast").item()


def stuck_at(product: float) -> float:
    """Where the fast sum of many equal products stops growing. `product` is a power of two."""
    return product * 2**14


def judge_stuck_at(attempt: Attempt) -> None:
    k = 17_000
    for product in (1.0, 0.25, 8.0):
        attempt.expect(attempt.call(product=product), fast_dot(np.full(k, product), np.ones(k)))


STUCK_AT = python_exercise(
    stuck_at,
    title="Predict where the sum sticks",
    task="Ones stick at 16,384. Where does the fast sum stick if each product is 0.25, or 8?",
    hints=(
        "Each term is cut to a multiple of 2^(E - 13), where E is the sum's exponent.",
        "A product is lost once that step is twice its size. So only the ratio matters.",
    ),
    judge=judge_stuck_at,
    mistakes=[("2**14", "2**13"), ("product * ", "")],
)


def tensor_core_sum(products: np.ndarray) -> float:
    """One instruction's sum of up to 32 products, none of them zero, starting from 0."""

    def cut(values: np.ndarray, largest: float) -> np.ndarray:
        step = 2.0 ** (np.floor(np.log2(largest)) - 13)
        return np.trunc(values / step) * step

    total = cut(products, np.abs(products).max()).sum()
    return float(cut(total, abs(total))) if total else 0.0


def judge_tensor_core_sum(attempt: Attempt) -> None:
    rows = [([1, 2], [1, 1]), ([1, -1], [1, 1]), ([128, 1], [64, 1]), ([128, 1], [128, 1])]
    rows += [([128, -1], [128, 1]), ([128, 1, 1], [128, 1, 1]), ([128, 128, 1], [64, 64, 1])]
    for count in (3, 4, 8, 31, 32, 32):
        significands = attempt.rng.choice([-1, 1], count) * attempt.rng.integers(8, 16, count) / 8
        a_powers, b_powers = 2.0 ** attempt.rng.integers(-5, 6, (2, count))
        rows.append((significands * a_powers, b_powers))
    for a, b in (np.array(pair, np.float64) for pair in rows):
        attempt.expect(attempt.call(products=a * b), fast_dot(a, b))


TENSOR_CORE_SUM = python_exercise(
    tensor_core_sum,
    title="Model the accumulator",
    task="""Write the three steps from "The smallest case", without `lk.gemm_fp8`. Your model
        is compared with labkit's, bit for bit.""",
    hints=(
        "The exponent of `x` is `np.floor(np.log2(abs(x)))`.",
        "`np.trunc(x / step) * step` cuts toward zero. `np.floor` is wrong for negative terms.",
        "The total can outgrow its largest term, so cut it again, by its own exponent.",
    ),
    without=(lk.gemm_fp8,),
    judge=judge_tensor_core_sum,
    mistakes=[("np.trunc", "np.floor"), ("cut(total, abs(total))", "total")],
)


def judge_scaled_tile(attempt: Attempt) -> None:
    for steps in (1, 4, 5, 8, 14):
        # Small whole numbers and powers of two: every order of summing gives the same floats.
        a, b = np.split(attempt.rng.integers(-2, 3, (24, 32 * steps)), [16])
        scales = attempt.rng.permutation(np.array([0.5, 2, 4, 8], np.float32))[: ceil_div(steps, 4)]
        a_words, b_words = (lk.encode(values, "e4m3").view(np.uint32) for values in (a, b))
        c = blank((32, 4), np.float32)
        case = f"K = {32 * steps} and the scales {scales.tolist()}"
        attempt.simulate(case, 1, 32, (deal_a(a_words), deal_b(b_words), scales.copy(), c, steps))
        attempt.expect(gather_c(c), (a * scales.repeat(128)[: 32 * steps]) @ b.T)
    attempt.expect_instruction("mma.sync")


SCALED_TILE = cuda_exercise(
    "scaled_tile",
    title="Promote, and scale each block",
    task="""This kernel keeps one sum in the tensor cores, so it can apply only one scale. Make
        it restart the sum for each block of 128 values, and add each piece, times its own
        scale, in float32.""",
    cell="""%%cuda
#define A_FORMAT e4m3
#define B_FORMAT e4m3
#include "common/mma.cuh"

// One warp. A and B hold each lane's fragments, for each step of 32 values along K.
// Each block of four steps has one scale. The last block may be shorter.
__global__ void scaled_tile(const uint32_t (*A)[32][4], const uint32_t (*B)[32][2],
                            const float* scales, float (*C)[4], int steps) {
  const int lane = lane_id();
  float total[4] = {};
#ifdef SOLUTION
  for (int first = 0; first < steps; first += 4) {
    float piece[4] = {};
    for (int step = first; step < min(first + 4, steps); ++step) {
      mma_fp8(piece, A[step][lane], B[step][lane]);
    }
    for (int i = 0; i < 4; ++i) total[i] += scales[first / 4] * piece[i];
  }
  for (int i = 0; i < 4; ++i) C[lane][i] = total[i];
#else
  for (int step = 0; step < steps; ++step) mma_fp8(total, A[step][lane], B[step][lane]);
  for (int i = 0; i < 4; ++i) C[lane][i] = scales[0] * total[i];
#endif
}
""",
    hints=(
        "Keep two sets of four floats: the MMA adds into one, and the other holds the total.",
        "After four steps, or the last, add `scale * piece` to the total, and zero the piece.",
    ),
    judge=judge_scaled_tile,
    mistakes=[("min(first + 4, steps)", "first + 4"), ("total[i] +=", "total[i] =")],
)


def scaled_dot(a: np.ndarray, b: np.ndarray, a_scales: np.ndarray, b_scales: np.ndarray) -> float:
    """`a` and `b` are stored values. Each has a scale for every 128, and for what is left over."""
    total = 0.0
    for block, first in enumerate(range(0, len(a), 128)):
        piece = a[first : first + 128] @ b[first : first + 128]
        total += a_scales[block] * b_scales[block] * piece
    return total


def judge_scaled_dot(attempt: Attempt) -> None:
    for k in (2, 128, 129, 256, 700):
        a, b = attempt.rng.integers(1, 4, (2, k)).astype(float)
        a_scales, b_scales = 2.0 ** attempt.rng.integers(-3, 4, (2, ceil_div(k, 128)))
        wanted = (a * a_scales.repeat(128)[:k]) @ (b * b_scales.repeat(128)[:k])
        attempt.expect(attempt.call(a=a, b=b, a_scales=a_scales, b_scales=b_scales), wanted)


SCALED_DOT = python_exercise(
    scaled_dot,
    title="A dot product, piece by piece",
    task="""Find the dot product of two quantised rows as a kernel must: sum each block's stored
        values first, and only then apply its two scales. The last block may be shorter.""",
    hints=(
        "`range(0, len(a), 128)` gives each block's first index. A slice stops at the row's end.",
        "A piece is `a[first : first + 128] @ b[first : first + 128]`. It has a scale from each.",
    ),
    judge=judge_scaled_dot,
    mistakes=[("b_scales[block]", "b_scales[0]"), ("len(a), 128", "len(a) - 127, 128")],
)


EXERCISES = (STUCK_AT, TENSOR_CORE_SUM, SCALED_DOT, SCALED_TILE)

GUESSES = (
    Guess(
        "fraction_bits",
        right="b",
        reasons={
            "a": "Recall lesson 08: with 3 mantissa bits, ones stalled at 2⁴. Where would they "
            "stall with 10?",
            "b": "With 13 fraction bits, numbers from 2¹⁴ on are 2 apart, so a 1 is lost. It is "
            "the stall of lesson 08, further out. The other ten bits of the float32 are always "
            "zero.",
            "c": "Close. With 14 fraction bits, 2¹⁴ + 1 could still be stored.",
        },
    ),
    Guess(
        "positive_values",
        right="c",
        reasons={
            "a": "Signs made the cuts cancel each other, and kept the sum small. What is left of "
            "that now?",
            "b": "Nothing cancels in the sum, it is true. But every cut is toward zero. Do those "
            "errors cancel?",
            "c": "Errors of quantising go both ways, and cancel as K grows. Cutting toward zero "
            "now always goes the same way, and the sum keeps growing, so each cut takes more. "
            "Promotion still holds the error under 0.1%.",
        },
    ),
    Guess(
        "busy_multiprocessors",
        right="a",
        reasons={
            "a": "64 rows fit in one tile, and 2,112 columns take nine. Nine multiprocessors "
            "cannot pull in B nearly as fast as memory could send it.",
            "b": "That would be the columns in 32s. How many tiles of 256 columns cover them?",
            "c": "Each needs a tile of its own. How many tiles cover a result of 64 x 2,112?",
        },
    ),
)
