"""Exercises on sub-byte packing."""

import numpy as np

import labkit as lk
from labkit.exercises.attempt import Attempt, blank
from labkit.exercises.exercise import cuda_exercise, python_exercise


def sign_extend(code: int, bits: int) -> int:
    """The value of a two's complement code of 2 to 8 bits."""
    sign = 1 << (bits - 1)
    return (code ^ sign) - sign


def judge_sign_extend(attempt: Attempt) -> None:
    for bits in range(2, 9):
        for code in range(2**bits):
            wanted = lk.PackedTensor.frombuffer(bytes([code]), f"int{bits}", 1).unpack()[0]
            attempt.expect(attempt.call(code=code, bits=bits), wanted)


def judge_read_bits(attempt: Attempt) -> None:
    inputs = [np.ones(8, np.uint8)]
    inputs += [attempt.rng.integers(0, 2, n, np.uint8) for n in (1, 7, 8, 9, 33, 64, 203)]
    for bits in inputs:
        n, values = len(bits), blank(len(bits), np.uint8)
        storage = np.packbits(bits, bitorder="little")
        case = f"n = {n} and storage[0] = {storage[0]:#010b}"
        attempt.simulate(case, grid=-(-n // 64), block=64, args=(storage, values, n))
        attempt.expect(values, bits, "values")


EXERCISES = (
    python_exercise(
        sign_extend,
        title="Sign-extend a nibble",
        task="""The `int4` code `0b1110` means -2. Turn a code into its value, for a nibble and for
            every other width from 2 to 8 bits.""",
        hints=(
            "The top bit counts `-2**(bits - 1)`. Read as unsigned, it counted `+2**(bits - 1)`.",
            "For four bits, `(code ^ 8) - 8` does it. What is the 8 at another width?",
        ),
        judge=judge_sign_extend,
        mistakes=[("(code ^ sign) - sign", "code - 2 * sign if code > sign else code")],
    ),
    cuda_exercise(
        "read_bits",
        title="Fix the kernel that reads 255",
        task="""This kernel should unpack a `uint1` tensor into one byte for each element, but a
            tensor of ones comes out as 255s. Repair it.""",
        hints=(
            "`storage[i / 8]` is the right byte, but it holds eight elements.",
            "Element `i` is bit `i % 8`, counted from the lowest. Shift it down, then mask.",
        ),
        judge=judge_read_bits,
        mistakes=[("(i % 8)", "(7 - i % 8)"), ("  if (i >= n) return;\n", "")],
    ),
)
