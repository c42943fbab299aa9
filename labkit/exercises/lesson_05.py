"""Exercises on swizzles."""

import itertools

import numpy as np

import labkit as lk
from labkit.exercises.attempt import Attempt, blank
from labkit.exercises.exercise import cuda_exercise, python_exercise
from labkit.exercises.guesses import Guess

_TILE_BYTES = 32 * 8 * 16


def swizzled(offset: int, bits: int, base: int, shift: int) -> int:
    """What Swizzle<bits, base, shift> makes of an offset. `shift` is positive."""
    target_field = ((1 << bits) - 1) << base
    return offset ^ ((offset >> shift) & target_field)


def judge_swizzled(attempt: Attempt) -> None:
    for bits, base, shift in [(1, 0, 1), (1, 1, 2), (2, 0, 2), (2, 3, 3), (3, 3, 4)]:
        swizzle = lk.Swizzle(bits, base, shift)
        for offset in [*range(16), *sorted(attempt.rng.integers(16, 4096, 16).tolist())]:
            got = attempt.call(offset=offset, bits=bits, base=base, shift=shift)
            attempt.expect(got, swizzle(offset), drawn=swizzle)


SWIZZLED = python_exercise(
    swizzled,
    title="Apply a swizzle",
    task="Write `Swizzle<B,M,S>` with shifts, a mask and an XOR, without `lk.Swizzle`.",
    hints=(
        "The field that changes is `bits` wide, and starts at bit `base`. Make its mask.",
        "Shift the offset down by `shift`, keep what lands in that field, and XOR it in.",
    ),
    without=(lk.Swizzle.__call__,),
    judge=judge_swizzled,
    mistakes=[("offset ^ (", "offset | ("), (" << base", "")],
)


def ldmatrix_swizzle(columns: int, element_bits: int) -> lk.Swizzle:
    """On element offsets. A row's size is a power of two, from 32 bytes up."""
    vector = 128 // element_bits
    base = vector.bit_length() - 1
    vector_number_bits = (columns // vector).bit_length() - 1
    return lk.Swizzle(min(vector_number_bits, 3), base, max(vector_number_bits, 3))


def judge_ldmatrix_swizzle(attempt: Attempt) -> None:
    for element_bits, row_bytes in itertools.product((16, 8, 1), (32, 64, 128, 256)):
        columns = 8 * row_bytes // element_bits
        swizzle = attempt.call(columns=columns, element_bits=element_bits)
        if not isinstance(swizzle, lk.Swizzle):
            attempt.fail(f"gives a {type(swizzle).__name__}, but should give an lk.Swizzle.")
        tile, vector = lk.Layout((8, columns), (columns, 1)), 128 // element_bits
        layout = lk.SwizzledLayout(swizzle, tile)
        try:
            report = lk.Access.ldmatrix(tile, element_bits).conflicts(layout, element_bits)
        except lk.LabkitError:
            attempt.fail(
                f"gives {swizzle}, which ldmatrix cannot read through: it splits the 16 bytes that "
                f"a lane points at. Those are {vector} elements, so the lowest "
                f"{vector.bit_length() - 1} bits of an offset must take no part in the swizzle."
            )
        if layout.offsets().max() >= lk.size(tile):
            attempt.fail(f"gives {swizzle}, which moves elements out of a tile of 8 rows.")
        # Told at once: an answer for halves alone would else hear only about other widths.
        if not report.conflict_free:
            attempt.fail(f"gives {swizzle}, which leaves a {report.ways}-way conflict.", report)


LDMATRIX_SWIZZLE = python_exercise(
    ldmatrix_swizzle,
    title="Derive this swizzle",
    task="""A row-major tile is read with `ldmatrix`, 8 rows of 16 bytes at a time. Derive a
        swizzle that leaves no conflict, without `lk.find_swizzle`. Start with halves in rows of
        16, 32, 64 and 128; then other element widths.""",
    hints=(
        "M keeps 16 bytes together. The three bits above those choose among the banks.",
        "The 8 rows vary in the three bits above a row's own. Which does the bank not see?",
        "For 32 halves that gives `<2,3,3>`, for 64 `<3,3,3>`, and for 128 `<3,3,4>`.",
    ),
    without=(lk.find_swizzle,),
    judge=judge_ldmatrix_swizzle,
    mistakes=[("max(vector_number_bits, 3)", "3"), (", base,", ", 3,"), (", base,", ", 4,")],
)


def judge_gather_columns(attempt: Attempt) -> None:
    for rows in (1, 2, 8, 13, 32):
        vectors = attempt.rng.integers(0, 100, (rows, 8, 4), np.uint32)
        out = blank((8, rows, 4), np.uint32)
        run = attempt.simulate(f"rows = {rows}", 1, 256, (vectors.copy(), out, rows))
        attempt.expect(out, vectors.swapaxes(0, 1), "out")
        attempt.expect_no_conflicts(run)
        attempt.expect_sectors(run, most=2 * run.ideal_sectors)
        if any(site.addresses.max() >= _TILE_BYTES for site in run.sites(space="shared")):
            attempt.overspend(f"uses more than {_TILE_BYTES:,} bytes of shared memory.", run)


GATHER_COLUMNS = cuda_exercise(
    "gather_columns",
    title="Swizzle a kernel's tile",
    task="""The tile is written by rows and read by columns, 16 bytes a lane. Change `slot` to
        clear the conflicts, with no more shared memory. `swizzle<B, M, S>(offset)` is in
        [swizzle.cuh](../kernels/common/swizzle.cuh).""",
    cell="""%%cuda
#include "common/swizzle.cuh"

// Where the tile keeps a vector. A row is 8 vectors of 16 bytes.
__device__ int slot(int row, int column) {
#ifdef SOLUTION
  return swizzle<3, 0, 3>(8 * row + column);
#else
  return 8 * row + column;
#endif
}

// One block of 256 threads. `in` has rows <= 32 rows of 8 vectors, and `out` is its transpose.
__global__ void gather_columns(const uint4* in, uint4* out, int rows) {
  __shared__ uint4 tile[32 * 8];
  const int t = threadIdx.x;
  if (t / 8 < rows) tile[slot(t / 8, t % 8)] = in[t];
  __syncthreads();  // the tile is whole before anyone reads it

  const int row = t % 32, column = t / 32;
  if (row < rows) out[column * rows + row] = tile[slot(row, column)];
}
""",
    hints=(
        "These offsets count whole vectors, so no low bits have to stay. What is M then?",
        "A group of 8 lanes varies in bits 3 to 5 of the offset. The bank sees bits 0 to 2.",
    ),
    judge=judge_gather_columns,
    mistakes=[("<3, 0, 3>", "<3, 3, 3>"), ("<3, 0, 3>", "<2, 0, 3>")],
)


def conflict_ways(columns: list[int]) -> int:
    """`columns` has a number for each bit that varies: the bank bits that it flips."""
    banks = {0}
    for column in columns:
        banks |= {bank ^ column for bank in banks}
    return 2 ** len(columns) // len(banks)


def judge_conflict_ways(attempt: Attempt) -> None:
    cases = [[1], [0], [0, 1], [1, 1], [2, 1], [0, 0], [1, 2, 3], [1, 3, 4], [3, 5, 6], [0, 0, 0]]
    for columns in cases + attempt.rng.integers(0, 32, (8, 5)).tolist():
        # A lane's number gives its varying bits. Each lane reads a word in a line of its own.
        lanes = np.arange(2 ** len(columns))
        chosen = (lanes[:, None] >> np.arange(len(columns)) & 1) * columns
        words = 32 * lanes + np.bitwise_xor.reduce(chosen, axis=1)
        report = lk.bank_conflicts((4 * words).tolist())
        attempt.expect(attempt.call(columns=columns), report.ways, drawn=report)


CONFLICT_WAYS = python_exercise(
    conflict_ways,
    title="From columns to a conflict",
    task="""There is a lane for each combination of the bits that vary. How many lanes share a
        bank? The table's rows are `[0b00, 0b01]`, `[0b01, 0b01]` and `[0b10, 0b01]`, and should
        give 2, 2 and 1.""",
    hints=(
        "Collect the banks in a set, which starts as `{0}`. Each column adds its XOR with each.",
        "There are `2 ** len(columns)` lanes, spread evenly over the banks in that set.",
    ),
    without=(lk.bank_conflicts,),
    judge=judge_conflict_ways,
    mistakes=[("bank ^ column", "bank | column"), ("len(banks)", "2 ** len(set(columns) - {0})")],
)


EXERCISES = (SWIZZLED, CONFLICT_WAYS, GATHER_COLUMNS, LDMATRIX_SWIZZLE)

GUESSES = (
    Guess(
        "reorder_the_rows",
        right="c",
        reasons={
            "a": "Then all rows change alike, so two elements of one column still share a bank.",
            "b": "The first request reads rows 0 and 2, and neither of them has changed.",
            "c": "Each request reads one of rows 0 and 1, and one of rows 2 and 3. Its lower pair "
            "now lies in the two banks that its upper pair leaves free.",
        },
    ),
    Guess(
        "into_a_busy_bit",
        right="b",
        reasons={
            "a": "The bank sees both, but in the same place. What happens to the lane that has "
            "both bits set?",
            "b": "The two bits cancel: the lane with both set lands in the bank of the lane with "
            "neither. Bank bit 1 is still idle, so four lanes still share two banks.",
            "c": "Two lanes that differ only in bit 0 still reach different banks, so they cannot "
            "all collide.",
        },
    ),
    Guess(
        "bits_that_vary",
        right="c",
        reasons={
            "a": "Those count the 8 halves within one lane's 16 bytes. Write the offsets 0, 64 "
            "and 128 in binary.",
            "b": "Those choose the 16 bytes within a row, and all 8 lanes read the same columns.",
            "c": "The lanes' offsets are 64 apart, so the row's number starts at bit 6. The bank "
            "sees none of those three bits, which makes the conflict 8-way.",
        },
    ),
)
