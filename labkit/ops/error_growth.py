"""How the error of an FP8 GEMM grows with K, for each way of adding."""

from dataclasses import dataclass

import numpy as np

from labkit.errors import LabkitError
from labkit.ops.gemm.fp8 import gemm_fp8
from labkit.packed import pack

DISTRIBUTIONS = ("normal", "positive")
QUANTISING = "quantising the inputs"
LONGEST_K = 2**16

_ROWS = 8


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
    x, y = np.random.default_rng(0).standard_normal((2, _ROWS, longest_k))
    if distribution == "positive":
        x, y = abs(x), abs(y)
    a, b = pack(x, format), pack(y, format)
    a_values, b_values = a.unpack().astype(np.float64), b.unpack().astype(np.float64)

    ks = tuple(2**power for power in range(5, longest_k.bit_length()))
    accumulators = ["e5m2"] * (format == "e5m2") + ["fast", "promoted", "float32"]
    errors: dict[str, list[float]] = {name: [] for name in (QUANTISING, *accumulators)}
    for k in ks:
        exact = a_values[:, :k] @ b_values[:, :k].T
        errors[QUANTISING].append(_relative_error(exact, x[:, :k] @ y[:, :k].T))
        for accumulate in accumulators:
            result = gemm_fp8(a[:, :k], b[:, :k], accumulate)
            errors[accumulate].append(_relative_error(result, exact))
    curves = {name: tuple(values) for name, values in errors.items()}
    return ErrorGrowth(f"{format.upper()}, {distribution} values", ks, curves)


def _relative_error(result: np.ndarray, exact: np.ndarray) -> float:
    return float(np.linalg.norm(result - exact) / np.linalg.norm(exact))
