"""Exercises on sub-byte packing."""

import numpy as np

import labkit as lk
from labkit.arithmetic import ceil_div
from labkit.exercises.attempt import Attempt, blank
from labkit.exercises.exercise import cuda_exercise, python_exercise
from labkit.exercises.guesses import Guess


def sign_extend(code: int, bits: int) -> int:
    """The value of a two's complement code of 2 to 8 bits."""
    sign = 1 << (bits - 1)
    return (code ^ sign) - sign


def judge_sign_extend(attempt: Attempt) -> None:
    for bits in range(2, 9):
        for code in range(2**bits):
            wanted = lk.PackedTensor.frombuffer(bytes([code]), f"int{bits}", 1).unpack()[0]
            attempt.expect(attempt.call(code=code, bits=bits), wanted)


SIGN_EXTEND = python_exercise(
    sign_extend,
    title="Sign-extend a nibble",
    task="""The `int4` code `0b1110` means -2. Turn a code into its value, for a nibble and for
        every other width from 2 to 8 bits.""",
    hints=(
        "The top bit counts `-2**(bits - 1)`. Read as unsigned, it counted `+2**(bits - 1)`.",
        "If the top bit of a nibble is set, subtract 16. What is the 16 at another width?",
    ),
    judge=judge_sign_extend,
    mistakes=[("(code ^ sign) - sign", "code - 2 * sign if code > sign else code")],
)


def row_start(row: int, columns: int, bits: int) -> tuple[int, int]:
    """(byte, bit in that byte) at which a row of a packed matrix starts."""
    return divmod(row * columns * bits, 8)


def judge_row_start(attempt: Attempt) -> None:
    for columns in (1, 3, 8, 13, 12_345):
        for bits in (1, 4, 6):
            matrix = lk.pack(np.zeros((4, columns), np.uint8), f"uint{bits}")
            for row in range(4):
                got = attempt.call(row=row, columns=columns, bits=bits)
                attempt.expect(got, divmod(matrix[row].bit_offset, 8))


ROW_START = python_exercise(
    row_start,
    title="Find the start of a row",
    task="""A packed matrix has `columns` elements of `bits` bits in each row, and no padding.
        Where does a row start? With 3 columns of 4 bits, row 1 starts at `(1, 4)`.""",
    hints=(
        "Count in bits first: element `i` starts at bit `i * bits`.",
        "The row's first element is number `row * columns`. `divmod` splits bits into bytes.",
    ),
    judge=judge_row_start,
    mistakes=[("divmod(row * columns * bits, 8)", "row * ((columns * bits + 7) // 8), 0")],
)


def judge_read_bits(attempt: Attempt) -> None:
    inputs = [np.ones(8, np.uint8)]
    inputs += [attempt.rng.integers(0, 2, n, np.uint8) for n in (1, 7, 8, 9, 33, 64, 203)]
    for bits in inputs:
        n, values = len(bits), blank(len(bits), np.uint8)
        storage = np.packbits(bits, bitorder="little")
        case = f"n = {n} and storage[0] = {storage[0]:#010b}"
        attempt.simulate(case, grid=ceil_div(n, 64), block=64, args=(storage, values, n))
        attempt.expect(values, bits, "values")


READ_BITS = cuda_exercise(
    "read_bits",
    title="Fix the kernel that reads 255",
    task="""This kernel should unpack a `uint1` tensor into one byte for each element, but a
        tensor of ones comes out as 255s. Repair it.""",
    cell="""%%cuda
#include "common/types.cuh"

// One thread for each of the n elements of a packed uint1 tensor.
__global__ void read_bits(const uint8_t* storage, uint8_t* values, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
#ifdef SOLUTION
  values[i] = (storage[i / 8] >> (i % 8)) & 1;
#else
  values[i] = storage[i / 8];
#endif
}
""",
    hints=(
        "`storage[i / 8]` is the right byte, but it holds eight elements.",
        "Element `i` is bit `i % 8`, counted from the lowest. Shift it down, then mask.",
    ),
    judge=judge_read_bits,
    mistakes=[("(i % 8)", "(7 - i % 8)"), ("  if (i >= n) return;\n", "")],
)


def judge_pack_nibbles(attempt: Attempt) -> None:
    for n in (1, 2, 3, 16, 65, 201):
        values = attempt.rng.integers(-8, 8, n, np.int8)
        values[0] = -2
        storage = np.zeros(ceil_div(n, 2), np.uint8)
        case = f"n = {n} and values that start {values[:4].tolist()}"
        attempt.simulate(case, grid=ceil_div(n, 64), block=64, args=(values.copy(), storage, n))
        attempt.expect(storage, lk.pack(values, "int4").storage, "storage", in_hex=True)


PACK_NIBBLES = cuda_exercise(
    "pack_nibbles",
    title="Pack without a race",
    task="""This kernel should pack `int4` values, two to a byte. It has two faults: threads
        undo each other's writes, and a negative value spills into its neighbour. Repair both.
        If `n` is odd, the last four bits must stay zero.""",
    cell="""%%cuda
#include "common/types.cuh"

// At least n threads run. The storage starts as zeros.
__global__ void pack_nibbles(const int8_t* values, uint8_t* storage, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifdef SOLUTION
  if (2 * i >= n) return;
  const int low = values[2 * i] & 0xf;
  const int high = 2 * i + 1 < n ? values[2 * i + 1] & 0xf : 0;
  storage[i] = low | high << 4;
#else
  if (i >= n) return;
  storage[i / 2] |= values[i] << (4 * (i % 2));
#endif
}
""",
    hints=(
        "Two threads read, change and write the same byte. Give each thread a whole byte.",
        "Thread `i` packs values `2 * i` and `2 * i + 1`, if they exist. The rest do nothing.",
        "-2 is `0b11111110` as a byte. Keep only its low four bits.",
    ),
    judge=judge_pack_nibbles,
    mistakes=[("values[2 * i] & 0xf", "values[2 * i]"), ("2 * i + 1 < n", "2 * i < n")],
)


EXERCISES = (READ_BITS, SIGN_EXTEND, ROW_START, PACK_NIBBLES)

GUESSES = (
    Guess(
        "ones_as_255",
        right="b",
        reasons={
            "a": "An element has only one bit, so there is nowhere to put a 255. `ones.unpack()` "
            "gives nothing but ones.",
            "b": "A pointer can point at a byte, and at nothing smaller. So each read fetches "
            "eight elements, and eight ones in binary are 255. The tensor is right, and the "
            "printing is wrong.",
            "c": "That would be a signed bit, but `uint1` is unsigned. How many bits does a "
            "`uint8_t*` read?",
        },
    ),
    Guess(
        "words_for_a_register",
        right="c",
        reasons={
            "a": "A word now holds one place of many different rows. Look at the toy's right-hand "
            "picture again.",
            "b": "That would need eight neighbours of one row in a byte, but a byte now holds "
            "bits of eight different rows.",
            "c": "Each of the register's 32 bits lies in a different word, just as row b lay in "
            "all four words of the toy. No copy can gather them, so the matrix must be transposed "
            "first.",
        },
    ),
)
