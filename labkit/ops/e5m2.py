"""E5M2 arithmetic in software, on words of four values with lane 0 in the lowest byte.

Words are NumPy or CuPy uint32 arrays of one shape, as from `lk.pack(x, "e5m2").words()`. Overflow
and signed zeros follow IEEE 754, and every NaN result has the code 0x7f. On the GPU, `kernel` is
"scalar" or "vectorized". The CPU looks each result up in a table of exact answers, rounded once.
"""

from functools import cache
from typing import Any

import numpy as np

from labkit.cuda import (
    Address,
    Backend,
    KernelRecord,
    Plan,
    choose_rung,
    find_rung,
    gpu_backend,
    on_gpu,
)
from labkit.cuda.border.arrays import is_cupy, module_of
from labkit.cuda.border.owners import as_result
from labkit.errors import LabkitError
from labkit.formats import Conversion, Rounding
from labkit.formats.minifloats import E5M2
from labkit.formats.rounding import arithmetic_rounding, round_to_codes
from labkit.packed.arrays import as_array

SCALAR = KernelRecord(
    name="scalar",
    file="fp8/01_scalar.cu",
    entry="e5m2_scalar",
    idea="align, add, normalise and round in integer instructions",
    instructions=("FLO",),
    defines={"OPERATION": "multiply_add", "TOWARD_ZERO": 0},
)
VECTORIZED = KernelRecord(
    name="vectorized",
    file="fp8/02_vectorized.cu",
    entry="e5m2_vectorized",
    idea="four lanes at once, as the top bytes of four halves",
    instructions=("HSET2",),
    defines={"OPERATION": "multiply_add", "TOWARD_ZERO": 0},
)
KERNELS = (SCALAR, VECTORIZED)

NAN_CODE = 0x7F


def add(a: Any, b: Any, rounding: str = "nearest_even", kernel: str | None = None) -> Any:
    """a + b in each lane.

    >>> from labkit.packed import PackedTensor, pack
    >>> a, b = pack([[1, 8, 8, 1], [-1, 1, 3, 2]], "e5m2").words()
    >>> PackedTensor.frombuffer(add(a, b), "e5m2", 4).unpack().tolist()
    [0.0, 8.0, 12.0, 3.0]
    """
    return _apply("add", (a, b), rounding, kernel)


def multiply(a: Any, b: Any, rounding: str = "nearest_even", kernel: str | None = None) -> Any:
    """a * b in each lane."""
    return _apply("multiply", (a, b), rounding, kernel)


def multiply_add(
    a: Any, b: Any, c: Any, rounding: str = "nearest_even", kernel: str | None = None
) -> Any:
    """a * b + c in each lane. It is not fused: the product is rounded, and then the sum."""
    return _apply("multiply_add", (a, b, c), rounding, kernel)


def sum_lanes(words: Any, rounding: str = "nearest_even", kernel: str | None = None) -> Any:
    """(lane 0 + lane 1) + (lane 2 + lane 3) of each word, as one uint8 code."""
    return _apply("sum_lanes", (words,), rounding, kernel)


def arithmetic_on(
    backend: Backend, operation: str, words: list[Any], rounding: Rounding, kernel: str | None
) -> Any:
    """Apply an operation to one, two or three arrays of words, by a kernel."""
    rung, count = choose_rung(KERNELS, kernel, backend.gpu), words[0].size
    runs = dict(zip("abc", map(module_of(words[0]).ascontiguousarray, words), strict=False))
    out = backend.empty(words[0].shape, np.uint32)
    args = (*(Address(name) if name in runs else None for name in "abc"), count, Address("out"))
    launch = rung.launch(
        count, args, OPERATION=operation, TOWARD_ZERO=int(rounding == "toward_zero")
    )
    backend.run(Plan.of(launch), out=out, **runs)
    return as_result(out.astype(np.uint8)) if operation == "sum_lanes" else out


def add_codes(a: np.ndarray, b: np.ndarray, rounding: Rounding) -> np.ndarray:
    """The sums of two NumPy arrays of uint8 codes, which broadcast."""
    return _table(np.add, rounding).take((a.astype(np.uint16) << 8) | b)


def add_codes_in_turn(terms: np.ndarray, start: np.ndarray, rounding: Rounding) -> np.ndarray:
    """`start` plus each of `terms` along its first axis, rounded after every addition."""
    # Each step is so small that a conversion of its indices would take most of the time.
    next_row = _rows_of_sums(rounding)
    row = start.astype(np.intp).ravel() << 8
    for places in terms.reshape(len(terms), -1).astype(np.intp):
        places += row
        row = next_row[places]
    return (row >> 8).astype(np.uint8).reshape(start.shape)


def multiply_codes(a: np.ndarray, b: np.ndarray, rounding: Rounding) -> np.ndarray:
    """The products of two NumPy arrays of uint8 codes, which broadcast."""
    return _table(np.multiply, rounding).take((a.astype(np.uint16) << 8) | b)


def sum_four_codes(lanes: np.ndarray, rounding: Rounding) -> np.ndarray:
    """The sum over a first axis of length 4, in the order of `sum_lanes`."""
    pair_sums = add_codes(lanes[0::2], lanes[1::2], rounding)
    return add_codes(pair_sums[0], pair_sums[1], rounding)


@cache
def _table(operation: np.ufunc, rounding: Rounding) -> np.ndarray:
    """The result for codes a and b, at 256 a + b. float64 holds each sum and product exactly."""
    values = E5M2.values.astype(np.float64)
    with np.errstate(invalid="ignore"):
        exact = operation.outer(values, values).reshape(-1)
    codes = round_to_codes(exact, E5M2, Conversion(rounding, saturate=False))
    codes[np.isnan(exact)] = NAN_CODE
    return codes


@cache
def _rows_of_sums(rounding: Rounding) -> np.ndarray:
    """As `_table`, but each sum is given as the start of its own row."""
    return _table(np.add, rounding).astype(np.intp) << 8


def _apply(operation: str, operands: tuple[Any, ...], rounding: str, kernel: str | None) -> Any:
    mode = arithmetic_rounding(rounding)
    if on_gpu(operands[0]):
        with gpu_backend(*operands) as backend:
            return arithmetic_on(backend, operation, _as_words(operands), mode, kernel)
    words = _as_words(operands)
    if kernel is not None:
        find_rung(KERNELS, kernel)
    return _apply_on_cpu(operation, words, mode).reshape(words[0].shape)


def _apply_on_cpu(operation: str, words: list[np.ndarray], rounding: Rounding) -> np.ndarray:
    codes = [np.ascontiguousarray(each, "<u4").ravel().view(np.uint8) for each in words]
    if operation == "sum_lanes":
        return sum_four_codes(codes[0].reshape(-1, 4).T, rounding)
    first_step = add_codes if operation == "add" else multiply_codes
    result = first_step(codes[0], codes[1], rounding)
    if operation == "multiply_add":
        result = add_codes(result, codes[2], rounding)
    return result.view("<u4")


def _as_words(operands: tuple[Any, ...]) -> list[Any]:
    words = [as_array(operand, "An operand") for operand in operands]
    for each in words:
        if each.dtype.name != "uint32":
            raise LabkitError(
                f"Operands are uint32 words of four E5M2 codes, but one holds {each.dtype.name}. "
                'Use lk.pack(values, "e5m2").words().'
            )
    kinds = [f"{each.shape} on the {'GPU' if is_cupy(each) else 'CPU'}" for each in words]
    if len(set(kinds)) > 1:
        raise LabkitError(f"Operands need one shape and device, but are {' and '.join(kinds)}.")
    return words
