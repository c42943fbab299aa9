"""What rounding did to a set of values."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from labkit.cuda import to_cpu
from labkit.errors import LabkitError
from labkit.packed.quantized import Quantized
from labkit.packed.tensor import PackedTensor, numbers_in

_SAMPLE_SIZE = 4000


@dataclass(frozen=True, eq=False)
class RoundingErrors:
    """Errors over the values that were finite and not zero, and a sample of them to draw.

    A value that became infinity or NaN counts as infinitely wrong.
    """

    title: str
    count: int
    relative_norm: float  # |rounded - exact| / |exact| as vectors
    median_relative: float
    mean_growth: float  # of (|rounded| - |exact|) / |exact|: below 0 if values shrink on average
    became_zero: int
    became_nonfinite: int
    sample_exact: np.ndarray = field(repr=False)
    sample_rounded: np.ndarray = field(repr=False)

    def __str__(self) -> str:
        norm, median = (
            "infinite" if np.isinf(error) else f"{error:.2%}"
            for error in (self.relative_norm, self.median_relative)
        )
        growth = f"; sizes change by {self.mean_growth:+.2%} on average"
        return (
            f"Error {norm} in norm, {median} for the median value"
            f"{'' if self.became_nonfinite else growth}.\n"
            f"Of {self.count:,} values, {self.became_zero:,} became zero and "
            f"{self.became_nonfinite:,} infinity or NaN."
        )


def rounding_errors(values: Any, rounded: PackedTensor | Quantized) -> RoundingErrors:
    """Compare values with what `pack` or `quantize` made of them. It works on a copy on the CPU.

    >>> from labkit.packed import pack
    >>> errors = rounding_errors([17, 1e-4], pack([17, 1e-4], "e4m3"))
    >>> round(errors.relative_norm, 3), errors.became_zero
    (0.059, 1)
    """
    if isinstance(rounded, Quantized):
        title, restored = f"{rounded.values.dtype}, {rounded.scale} scale", rounded.dequantize()
    elif isinstance(rounded, PackedTensor):
        title, restored = f"{rounded.dtype}, no scale", rounded.unpack()
    else:
        raise LabkitError(f"Pass the result of pack or quantize, not a {type(rounded).__name__}.")
    exact = to_cpu(numbers_in(values, "values")).astype(np.float64)
    if exact.shape != restored.shape:
        raise LabkitError(f"The values have shape {exact.shape}, but were packed {restored.shape}.")

    counted = np.isfinite(exact) & (exact != 0)
    exact, restored = exact[counted], to_cpu(restored)[counted].astype(np.float64)
    is_finite = np.isfinite(restored)
    norm = median = growth = np.nan
    if exact.size:
        before, after = exact, np.where(is_finite, restored, np.inf)
        norm = float(
            np.hypot.reduce(after - before, initial=0) / np.hypot.reduce(before, initial=0)
        )
        median = float(np.median(np.abs(after / before - 1)))
        growth = float(np.mean(np.abs(after / before) - 1))
    # At random: a fixed step could keep to one column.
    sample = np.random.default_rng(0).choice(exact.size, min(exact.size, _SAMPLE_SIZE), False)
    losses = int((restored == 0).sum()), int((~is_finite).sum())
    return RoundingErrors(
        title, exact.size, norm, median, growth, *losses, exact[sample], restored[sample]
    )
