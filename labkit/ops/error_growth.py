"""How the error of an FP8 GEMM grows with K, for each way of adding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from labkit.analysis.accumulation import tensor_core_sums
from labkit.errors import LabkitError
from labkit.formats.minifloats import E5M2
from labkit.ops.e5m2 import add_codes_in_turn, multiply_codes, sum_four_codes
from labkit.ops.gemm.fp8_ladder import STEP
from labkit.packed import encode, pack
from labkit.progress import track

DISTRIBUTIONS = ("normal", "positive")
QUANTISING = "quantising the inputs"
LONGEST_K = 2**16

_M, _N = 4, 8  # 32 sums give an error to about an eighth, which a logarithmic axis hardly shows
_COLUMNS_AT_ONCE = 1024  # their products stay in cache


@dataclass(frozen=True)
class ErrorGrowth:
    """Root-mean-square errors, relative to the results, at each K.

    An accumulator is judged against float64 on the quantised inputs, so its curve holds nothing of
    the error of quantising, which has a curve of its own.
    """

    title: str
    ks: tuple[int, ...]
    errors: dict[str, tuple[float, ...]]


def error_growth(format: str, distribution: str, longest_k: int) -> ErrorGrowth:
    """On the CPU, where "fast" and "promoted" are the model of Hopper's tensor cores."""
    if distribution not in DISTRIBUTIONS or not 32 <= longest_k <= LONGEST_K:
        raise LabkitError(
            f"distribution must be one of {DISTRIBUTIONS} and longest_k 32 to {LONGEST_K:,}, "
            f"but they are {distribution!r} and {longest_k}."
        )
    rows = np.random.default_rng(0).standard_normal((_M + _N, longest_k), np.float32)
    x, y = rows[:_M], rows[_M:]
    if distribution == "positive":
        x, y = abs(x), abs(y)
    a, b = (pack(values, format).unpack() for values in (x, y))

    ks = tuple(2**power for power in range(5, longest_k.bit_length()))
    exact = _exact_sums(a, b, ks)
    errors = {QUANTISING: tuple(map(_relative_error, exact, _exact_sums(x, y, ks)))}
    for name, sums in track(running_sums(a, b, format, ks).items(), "adding in each way"):
        errors[name] = tuple(map(_relative_error, sums, exact))
    return ErrorGrowth(f"{format.upper()}, {distribution} values", ks, errors)


def running_sums(
    a: np.ndarray, b: np.ndarray, format: str, ks: Sequence[int]
) -> dict[str, Iterator[np.ndarray]]:
    """For each accumulator, what `gemm_fp8` gives for the first K columns, at each of `ks`.

    Each sum goes on from the one before, which a call for each K could not.
    """
    sums = {"e5m2": _e5m2_sums(a, b, ks)} if format == "e5m2" else {}
    return sums | {
        "fast": _fast_sums(a, b, format, ks),
        "promoted": _promoted_sums(a, b, format, ks),
        "float32": _sums(a, b, ks),
    }


def _stretches(
    a: np.ndarray, b: np.ndarray, ks: Sequence[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The columns that each K adds to the one before."""
    return ((a[:, start:stop], b[:, start:stop]) for start, stop in pairwise([0, *ks]))


def _sums(a: np.ndarray, b: np.ndarray, ks: Sequence[int]) -> Iterator[np.ndarray]:
    return accumulate(a_part @ b_part.T for a_part, b_part in _stretches(a, b, ks))


def _exact_sums(a: np.ndarray, b: np.ndarray, ks: Sequence[int]) -> list[np.ndarray]:
    return list(_sums(a.astype(np.float64), b.astype(np.float64), ks))


def _fast_sums(
    a: np.ndarray, b: np.ndarray, format: str, ks: Sequence[int]
) -> Iterator[np.ndarray]:
    total = np.zeros((len(a), len(b)), np.float32)
    for a_part, b_part in _stretches(a, b, ks):
        total = tensor_core_sums(a_part, b_part, (format, format), total)
        yield total


def _promoted_sums(
    a: np.ndarray, b: np.ndarray, format: str, ks: Sequence[int]
) -> Iterator[np.ndarray]:
    """The tensor cores start afresh at each step of 128, and float32 adds up the steps."""
    yield from _fast_sums(a, b, format, [k for k in ks if k < STEP])
    steps = ks[-1] // STEP
    a_steps, b_steps = (
        each[:, : steps * STEP].reshape(len(each), steps, STEP).swapaxes(0, 1) for each in (a, b)
    )
    zeros = np.zeros((steps, len(a), len(b)), np.float32)
    totals = tensor_core_sums(a_steps, b_steps, (format, format), zeros).cumsum(axis=0)
    yield from (totals[k // STEP - 1] for k in ks if k >= STEP)


def _e5m2_sums(a: np.ndarray, b: np.ndarray, ks: Sequence[int]) -> Iterator[np.ndarray]:
    """Four accumulators take the products in turn."""
    lanes = np.zeros((4, len(a), len(b)), np.uint8)
    for a_part, b_part in _stretches(encode(a, E5M2), encode(b, E5M2), ks):
        for first in range(0, a_part.shape[1], _COLUMNS_AT_ONCE):
            some = slice(first, first + _COLUMNS_AT_ONCE)
            products = multiply_codes(a_part[:, None, some], b_part[None, :, some], "nearest_even")
            in_turn = np.moveaxis(products, -1, 0).reshape(-1, *lanes.shape)
            lanes = add_codes_in_turn(in_turn, lanes, "nearest_even")
        yield E5M2.decode(sum_four_codes(lanes, "nearest_even"))


def _relative_error(result: np.ndarray, exact: np.ndarray) -> float:
    return float(np.linalg.norm(result - exact) / np.linalg.norm(exact))
