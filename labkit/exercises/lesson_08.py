"""Exercises on FP8 numbers."""

import numpy as np

import labkit as lk
from labkit.arithmetic import ceil_div
from labkit.exercises.attempt import Attempt, blank
from labkit.exercises.exercise import cuda_exercise, python_exercise
from labkit.exercises.guesses import Guess
from labkit.formats.fields import bit_fields


def decode_e4m3(code: int) -> float:
    """The value of a code from 0 to 255. NaN is `float("nan")`."""
    sign = -1 if code & 0x80 else 1
    exponent, mantissa = (code >> 3) & 0xF, code & 0x7
    if exponent == 15 and mantissa == 7:
        return float("nan")
    if exponent == 0:
        return sign * (mantissa / 8) * 2.0**-6
    return sign * (1 + mantissa / 8) * 2.0 ** (exponent - 7)


def judge_decode_e4m3(attempt: Attempt) -> None:
    for code in [0x38, 0x39, 0x40, 0xB8, *range(256)]:  # 1, 1.125, 2 and -1 come first
        wanted, fields = lk.decode(code, "e4m3"), bit_fields(code, "e4m3")
        attempt.expect(attempt.call(code=code), wanted, drawn=fields)


DECODE_E4M3 = python_exercise(
    decode_e4m3,
    title="Decode E4M3",
    task="Turn a code into its value, without `lk.decode`. All 256 codes are checked.",
    hints=(
        "From the top: one sign bit, four exponent bits with a bias of 7, three mantissa bits.",
        "An exponent field of 0 has no leading 1, and the same power of two as a field of 1.",
        "There is no infinity. Only the codes with all seven low bits set are NaN.",
    ),
    without=(lk.decode,),
    judge=judge_decode_e4m3,
    mistakes=[("2.0**-6", "2.0**-7"), (" and mantissa == 7", "")],
)


def stalls_at(mantissa_bits: int) -> int:
    """Where a running sum of ones stops growing, when rounded to nearest-even."""
    return 2 ** (mantissa_bits + 1)


def judge_stalls_at(attempt: Attempt) -> None:
    for mantissa_bits, format in [(1, "e2m1"), (2, "e5m2"), (3, "e4m3")]:
        total = 0.0
        for _ in range(32):
            total = float(lk.decode(lk.encode(total + 1, format), format))
        attempt.expect(attempt.call(mantissa_bits=mantissa_bits), total)
    attempt.expect(attempt.call(mantissa_bits=10), np.ones(4096, np.float16).cumsum()[-1])


STALLS_AT = python_exercise(
    stalls_at,
    title="Predict the stall",
    task="A sum of ones stalls at 16 in E4M3. Where does it stall with other mantissas?",
    hints=(
        "From `2**e` to `2**(e + 1)`, values are `2**(e - mantissa_bits)` apart.",
        "Once they are 2 apart, adding 1 is a tie, and the power of two has the even code.",
    ),
    judge=judge_stalls_at,
    mistakes=[("(mantissa_bits + 1)", "mantissa_bits")],
)


def judge_round_to_e5m2(attempt: Attempt) -> None:
    def try_on(case: str, halves: np.ndarray) -> None:
        n, codes = len(halves), blank(len(halves), np.uint8)
        attempt.simulate(case, ceil_div(n, 256), 256, (halves.view(np.uint16).copy(), codes, n))
        attempt.expect(codes, lk.encode(halves, "e5m2", saturate=False), "codes", in_hex=True)

    for value in np.array([1, 1.0625, 1.1875, 1.125, 1.375, 1.875, -1.375, 65504], np.float16):
        try_on(f"the half {float(value):g} ({value.view(np.uint16):#06x})", np.array([value]))
    every_half = np.arange(2**16, dtype=np.uint16).view(np.float16)
    try_on("every finite half, in order of its bits", every_half[np.isfinite(every_half)])


ROUND_TO_E5M2 = cuda_exercise(
    "round_to_e5m2",
    title="Round a half to E5M2",
    task="""E5M2 is a half's top byte, so this kernel rounds toward zero. Make it round to
        nearest-even, with integer operations. What is too large becomes infinity.""",
    cell="""%%cuda
#include "common/types.cuh"

// One thread for each of n finite halves, given as their bits.
__global__ void round_to_e5m2(const uint16_t* halves, uint8_t* codes, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const uint32_t bits = halves[i];
#ifdef SOLUTION
  const uint32_t is_odd = (bits >> 8) & 1;
  codes[i] = (bits + 0x7f + is_odd) >> 8;
#else
  codes[i] = bits >> 8;
#endif
}
""",
    hints=(
        "Add something before the shift, so that a low byte above `0x80` carries.",
        "A low byte of exactly `0x80` is a tie. It should carry only if the code is odd.",
    ),
    judge=judge_round_to_e5m2,
    mistakes=[("0x7f + is_odd", "0x80"), ("0x7f + is_odd", "0x7f")],
)


def judge_relu_fp8(attempt: Attempt) -> None:
    inputs = [np.array([[0x38, 0xB8, 0x40, 0x80]], np.uint8)]
    inputs += [attempt.rng.integers(0, 256, (n, 4), np.uint8) for n in (1, 3, 64, 201)]
    for codes in inputs:
        n, wanted = len(codes), np.where(codes < 0x80, codes, 0)
        case = f"n = {n} and words[0] = {codes.view(np.uint32)[0, 0]:#010x}"
        run = attempt.simulate(case, ceil_div(n, 64), 64, (codes, n))
        attempt.expect(codes, wanted, "codes", in_hex=True)
        for op in ("load", "store"):
            attempt.expect_width(run, op, width_bytes=4)


RELU_FP8 = cuda_exercise(
    "relu_fp8",
    title="Four at a time",
    task="""This kernel sets each code whose sign bit is 1 to zero, a byte at a time. Make it
        load and store whole words. Can you treat all four lanes at once?""",
    cell="""%%cuda
#include "common/types.cuh"

// One thread for each of n words. A word holds four FP8 codes.
__global__ void relu_fp8(uint32_t* words, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
#ifdef SOLUTION
  const uint32_t word = words[i];
  const uint32_t signs = (word >> 7) & 0x01010101;
  words[i] = word & ~(signs * 0xff);
#else
  uint8_t* codes = reinterpret_cast<uint8_t*>(words + i);
  for (int lane = 0; lane < 4; ++lane) {
    if (codes[lane] & 0x80) codes[lane] = 0;
  }
#endif
}
""",
    hints=(
        "`(word >> 7) & 0x01010101` has a 1 in each byte that is negative.",
        "Multiply that by `0xff`, and each 1 fills its own byte. That is a mask.",
    ),
    judge=judge_relu_fp8,
    mistakes=[("signs * 0xff", "signs << 7"), ("0x01010101", "1")],
)


EXERCISES = (DECODE_E4M3, STALLS_AT, ROUND_TO_E5M2, RELU_FP8)

GUESSES = (
    Guess(
        "what_stopped_the_sum",
        right="c",
        reasons={
            "a": "Eight bits make 256 codes, and a float spreads them much further than that. Ask "
            "instead what 16 + 1 gives.",
            "b": "A 1 is stored exactly, and the first 16 additions were all exact. What is "
            "different about the next one?",
            "c": "E4M3 goes up to 448, but its values thin out. Each doubling of size holds eight "
            "of them, so after 16 comes 18. The sum 17 lies halfway, and is rounded back to 16 "
            "every time.",
        },
    ),
    Guess(
        "who_gains_from_blocks",
        right="b",
        reasons={
            "a": "E4M3's normal values span a factor of about 30,000. Does an outlier of 100 push "
            "the others out of that range?",
            "b": "A scale buys range, not precision. E4M3 has range to spare, so it hardly cares. "
            "E2M1 spans only a factor of 12, so an outlier rounds its neighbours to zero, and "
            "small blocks confine that damage.",
            "c": "A scale helps only if values would otherwise fall off the small end of the "
            "format. Compare the two formats' ranges in the table above.",
        },
    ),
    Guess(
        "one_large_column",
        right="a",
        reasons={
            "a": "The outlier sets the step for its whole row, and int4 has only 16 even steps. "
            "Its error more than triples. Blocks confine that, for a quarter of a bit a weight. "
            "E4M3 loses under 3% in every layer, since its error is a share of each value.",
            "b": "One scale for everything sounds the worst. But a float's error is a share of "
            "each value, as long as the value stays in range.",
            "c": "The large column lies in only one of each row's four blocks. What happens to the "
            "other three?",
        },
    ),
    Guess(
        "without_the_sticky_bit",
        right="c",
        reasons={
            "a": "That is the right sum, and the adder with a sticky bit gives it. Without one, "
            "what is left of 1.25 after four shifts?",
            "b": "E5M2 has no 15. From 8 to 16 its values are 2 apart.",
            "c": "The last bit of 1.25 falls off, which leaves 1. Then 16 - 1 = 15 looks like a "
            "tie, and goes to the even side, 16. The sticky bit remembers that a little more than "
            "1 was taken away.",
        },
    ),
    Guess(
        "four_lanes_of_ones",
        right="b",
        reasons={
            "a": "One running sum does stall there. But how many sums are there?",
            "b": "With two mantissa bits each lane stalls at 8. Then 8 + 8 + 8 + 8 is exact, since "
            "every step of it lands on a value of E5M2.",
            "c": "Each lane has 256 ones to add, and keeps its sum in E5M2. How far does it get?",
        },
    ),
)
