"""Exercises on quantised weights: making them, reading them, and multiplying by them."""

import numpy as np

import labkit as lk
from labkit.exercises.attempt import Attempt, blank
from labkit.exercises.exercise import cuda_exercise, python_exercise
from labkit.exercises.guesses import Guess
from labkit.sim import SIMULATED_SM

_WORD_CODES, _GROUP = 8, 128


def int4_codes(weights: np.ndarray, group: int) -> np.ndarray:
    """The codes, -7 to 7, of a row of weights. Each `group` of them has a scale of its own."""
    codes = np.zeros(len(weights))
    for start in range(0, len(weights), group):
        some = weights[start : start + group]
        scale = abs(some).max() / 7
        if scale > 0:
            codes[start : start + group] = np.round(some / scale)
    return codes


def judge_int4_codes(attempt: Attempt) -> None:
    cases = [([0.7, 0.2], 2), ([0.3, -0.7], 2), ([0.7, 0.27], 2), ([0.7, 0.2, 14, 4], 2)]
    cases += [([0.7, 0.2, 0.1], 2), ([0, 0, 0.7, 0.1], 2)]
    for length, group in (8, 4), (21, 8), (64, 32):
        cases.append((attempt.rng.standard_normal(length).tolist(), group))
    for row, group in cases:
        weights = np.array(row, float)
        wanted = lk.quantize(weights, "int4", "block", block=group).values.unpack()
        with np.errstate(invalid="ignore"):
            attempt.expect(attempt.call(weights=weights, group=group), wanted)


INT4_CODES = python_exercise(
    int4_codes,
    title="Quantise in groups",
    task="""Find each group's scale, and round its weights to codes, without `lk.quantize`. The last
        group may be short, and a group may be all zeros.""",
    hints=(
        "Loop over `range(0, len(weights), group)`, and slice. A slice stops at the row's end.",
        "The scale is `abs(some).max() / 7`. If that is 0, do not divide by it.",
    ),
    without=(lk.quantize,),
    judge=judge_int4_codes,
    mistakes=[("abs(some)", "some"), ("np.round", "np.trunc"), ("scale > 0", "True")],
)


def read_q4_0(block: np.ndarray) -> np.ndarray:
    """The 32 weights of a Q4_0 block, which is an array of 18 uint8."""
    scale = float(block[:2].view(np.float16)[0])
    codes = np.concatenate([block[2:] & 15, block[2:] >> 4])
    return (codes.astype(int) - 8) * scale


def judge_read_q4_0(attempt: Attempt) -> None:
    cases = [(1, [0x99] * 16), (0.5, [0x99] * 16), (1, [0x77] * 16), (1, [0xA9] * 16)]
    cases += [(scale, attempt.rng.integers(0, 256, 16).tolist()) for scale in (0.25, -0.375, 3)]
    for scale, codes in cases:
        block = np.frombuffer(np.float16(scale).tobytes() + bytes(codes), np.uint8).copy()
        weights = lk.Quantized.frombuffer(block, "Q4_0", 32)
        drawn = lk.show(weights, stored_as="Q4_0")
        attempt.expect(attempt.call(block=block), weights.dequantize(), drawn=drawn)


READ_Q4_0 = python_exercise(
    read_q4_0,
    title="Read a block of a GGUF file",
    task="Turn the 18 bytes into weights, with NumPy alone. The picture above has all you need.",
    hints=(
        "`block[:2].view(np.float16)` reads two bytes as a half.",
        "`& 15` gives weights 0 to 15, and `>> 4` gives weights 16 to 31.",
        "A uint8 cannot go below 0. Convert the codes before you take 8 off.",
    ),
    without=(lk.Quantized.frombuffer.__func__,),  # type: ignore[attr-defined]
    judge=judge_read_q4_0,
    mistakes=[(".astype(int)", ""), ("& 15, block[2:] >> 4", ">> 4, block[2:] & 15")],
)


def pair_order(bits: int) -> lk.Layout:
    """From a weight's number to its place in a 32-bit word, for codes of 1, 2, 4 or 8 bits."""
    pairs = 16 // bits
    return lk.Layout((2, pairs), (pairs, 1))


def judge_pair_order(attempt: Attempt) -> None:
    for bits in (8, 4, 2, 1):
        places = [weight // 2 + weight % 2 * (16 // bits) for weight in range(32 // bits)]
        attempt.expect_layout(attempt.layout(bits=bits), places)


PAIR_ORDER = python_exercise(
    pair_order,
    title="The order as a layout",
    task="""Write the order that you found as a layout, so that `layout(weight)` is that weight's
        place in the word, counted in codes. Make it work for other widths too.""",
    hints=(
        "Split a weight's number in two modes: which of its pair it is, and which pair.",
        "The second of a pair lies 16 bits on, or `16 // bits` places. The next pair lies 1 on.",
    ),
    judge=judge_pair_order,
    mistakes=[("(pairs, 1))", "(1, 2))"), ("(2, pairs), (pairs, 1)", "(pairs, 2), (2, 1)")],
)


def _in_pair_order(codes: np.ndarray) -> np.ndarray:
    """Words of eight codes, 0 to 15, in the order 0 2 4 6 1 3 5 7."""
    eights = codes.reshape(*codes.shape[:-1], -1, _WORD_CODES).astype(np.uint32)
    shifts = np.array([0, 16, 4, 20, 8, 24, 12, 28], np.uint32)
    return np.bitwise_or.reduce(eights << shifts, axis=-1)


def judge_to_halves(attempt: Attempt) -> None:
    for count in (1, 5, 70):
        codes = attempt.rng.integers(0, 16, _WORD_CODES * count)
        out = blank(len(codes), np.float16)
        attempt.simulate(
            f"count = {count}", -(-count // 64), 64, (_in_pair_order(codes), out, count)
        )
        attempt.expect(out, (codes - 8).astype(np.float16), "out")
    if "cvt.rn" in attempt._answer.ptx(SIMULATED_SM):
        attempt.overspend("converts with cvt, but the task is to do without it.")


TO_HALVES = cuda_exercise(
    "to_halves",
    title="Convert with no conversion",
    task="""The words are in the order that you found, and a code stands for itself less 8. The
        kernel is right, but converts each code on its own. Rewrite `pair_of` with a shift, a mask,
        an OR and one `__hsub2`, which subtracts two pairs of halves.""",
    cell="""%%cuda
#include <cuda_fp16.h>

__device__ half2 as_halves(unsigned bits) { return *reinterpret_cast<half2*>(&bits); }

// Weights 2 * step and 2 * step + 1 of a word.
__device__ half2 pair_of(unsigned word, int step) {
#ifdef SOLUTION
  const unsigned biased = (word >> 4 * step & 0x000f000f) | 0x64006400;
  return __hsub2(as_halves(biased), as_halves(0x64086408));  // 1024 + 8, twice
#else
  const int low = word >> 4 * step & 15, high = word >> (16 + 4 * step) & 15;
  return __floats2half2_rn(low - 8, high - 8);
#endif
}

// A thread for each word.
__global__ void to_halves(const unsigned* words, half* out, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  half2* pairs = reinterpret_cast<half2*>(out) + 4 * i;
  for (int step = 0; step < 4; ++step) pairs[step] = pair_of(words[i], step);
}
""",
    hints=(
        "Follow the rows of the lab's picture, and hand the result to `as_halves`.",
        "One subtraction can take off both the 1024 and the 8. What are the bits of the half 1032?",
    ),
    judge=judge_to_halves,
    mistakes=[("0x64086408", "0x64006400"), ("0x000f000f", "0x000f")],
)


def judge_int4_layer(attempt: Attempt) -> None:
    for n, k in (1, 8), (1, 128), (2, 256), (3, 328), (4, 1024):
        codes = attempt.rng.integers(0, 16, (n, k))
        # Small integers and powers of two, so that every order of adding gives the same sum.
        scales = np.exp2(attempt.rng.integers(-2, 3, (n, -(-k // _GROUP)))).astype(np.float32)
        x, y = attempt.rng.integers(-4, 5, k).astype(np.float32), blank(n, np.float32)
        args = _in_pair_order(codes), scales.copy(), x.copy(), y, k
        run = attempt.simulate(f"n = {n} and k = {k}", n, 32, args)
        weights = (codes - 8) * scales.repeat(_GROUP, axis=1)[:, :k]
        attempt.expect(y, weights @ x, "y")
        attempt.expect_sectors(run, most=8 * run.ideal_sectors)


INT4_LAYER = cuda_exercise(
    "int4_layer",
    title="A layer of your own",
    task="""Multiply one token by int4 weights. A warp takes a row, and its lanes take turns over
        the row's words. The words are as in the last exercise, and each 128 weights of a row share
        a scale. Fill in the loop. You may convert in any way.""",
    cell="""%%cuda
// A block of 32 threads for each row. k is a multiple of 8, so a row's last group may be short.
__global__ void int4_layer(const unsigned* words, const float* scales, const float* x, float* y,
                           int k) {
  const int row = blockIdx.x, lane = threadIdx.x;
  float sum = 0;
  for (int column = 8 * lane; column < k; column += 8 * 32) {
#ifdef SOLUTION
    const unsigned word = words[(row * k + column) / 8];
    float part = 0;
    for (int i = 0; i < 8; ++i) {
      const int code = word >> (i / 2 * 4 + i % 2 * 16) & 15;
      part += (code - 8) * x[column + i];
    }
    sum += part * scales[row * ((k + 127) / 128) + column / 128];
#else
    // Add the products of columns `column` to `column + 7` to sum.
#endif
  }
  for (int distance = 16; distance > 0; distance /= 2) {
    sum += __shfl_xor_sync(0xffffffff, sum, distance);
  }
  if (lane == 0) y[row] = sum;
}
""",
    hints=(
        "A row has `k / 8` words, and `(k + 127) / 128` scales.",
        "Weight `i` of a word starts at bit `i / 2 * 4 + i % 2 * 16`.",
        "All eight share a scale. Add their products first, and scale once.",
    ),
    judge=judge_int4_layer,
    mistakes=[("(i / 2 * 4 + i % 2 * 16)", "4 * i"), ("(k + 127) / 128", "k / 128")],
)


EXERCISES = (INT4_CODES, READ_Q4_0, PAIR_ORDER, TO_HALVES, INT4_LAYER)

GUESSES = (
    Guess(
        "a_quarter_of_the_bytes",
        right="c",
        reasons={
            "a": "That is what the bytes allow. But what else must happen to each weight, now "
            "that it is not a float?",
            "b": "Count the work for one weight: cut it out of its word, convert it, scale it, "
            "multiply it. Did cuBLAS have to do any of the first three?",
            "c": "The kernel no longer waits for memory. It spends so many instructions on "
            "turning each code into a float that those set its time instead.",
        },
    ),
    Guess(
        "one_large_weight",
        right="b",
        reasons={
            "a": "They share their scale with the large one. Work the new scale out.",
            "b": "The scale is now 14 / 7 = 2, and all of the seven are under half of that. One "
            "weight has wiped out its whole group.",
            "c": "The scale is chosen so that the largest magnitude becomes the code 7 exactly.",
        },
    ),
    Guess(
        "code_into_1024",
        right="a",
        reasons={
            "a": "From 1024 to 2048 the ten bits of the mantissa count in steps of exactly 1. So "
            "the OR has added the code, and subtracting 1024 leaves the code as a half.",
            "b": "It would be so for the half 1.0, whose last bit is worth 1/1024. What is that "
            "bit worth in a number 1024 times as large?",
            "c": "The code lands in the mantissa, and the exponent does not change.",
        },
    ),
    Guess(
        "many_tokens",
        right="a",
        reasons={
            "a": "The tensor cores now set the time, and both kernels give them the same work. "
            "The weights still take a quarter of the memory, but converting them is extra.",
            "b": "Once the codes are converted, the tensor cores multiply 16-bit floats in both "
            "kernels. Does either have fewer products to make?",
            "c": "The weights are still read only once, but the arithmetic has grown 2,048 times. "
            "Which of the two takes longer now?",
        },
    ),
)
