"""Estimates beside measurements: a row for each case, and the figures that sum them up."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from labkit.bench.results import Results, figure_text
from labkit.bench.suites.estimates.case import Case
from labkit.bench.suites.estimates.estimated import Estimated

FACTOR = 1.5

_HEAD = ("kind", "kernel", "measured (us)", "estimated (us)", "estimated limit", "error")


@dataclass(frozen=True)
class Row:
    case: Case
    measured_us: float | None
    estimated: Estimated

    @property
    def ratio(self) -> float:
        """Estimated over measured. It is infinite if either is missing, so that is a miss."""
        if self.measured_us is None or self.estimated.microseconds is None:
            return math.inf
        return self.estimated.microseconds / self.measured_us

    @property
    def is_close(self) -> bool:
        return 1 / FACTOR <= self.ratio <= FACTOR

    def cells(self) -> tuple[str, ...]:
        measured_us, estimated_us = self.measured_us, self.estimated.microseconds
        error = f"{self.ratio - 1:+.0%}" if math.isfinite(self.ratio) else "unknown"
        return (
            self.case.kind,
            f"`{self.case.name}`",
            "not timed" if measured_us is None else figure_text(measured_us),
            "" if estimated_us is None else figure_text(estimated_us),
            self.estimated.limit,
            error if self.is_close else f"**{error}**",
        )


@dataclass(frozen=True)
class Accuracy:
    rows: tuple[Row, ...]
    provenance: str  # of the measurements

    @classmethod
    def of(
        cls, cases: Sequence[Case], measured: Results, estimates: Mapping[str, Estimated]
    ) -> "Accuracy":
        times_us = {found.name: found.value for found in measured.measurements}
        rows = (Row(case, times_us.get(case.name), estimates[case.name]) for case in cases)
        return cls(tuple(rows), measured.provenance)

    @property
    def median_error(self) -> float:
        return statistics.median(abs(row.ratio - 1) for row in self.rows)

    @property
    def close_count(self) -> int:
        return sum(row.is_close for row in self.rows)

    def __str__(self) -> str:
        """Markdown, for the docs."""
        count = len(self.rows)
        summary = (
            f"The median error is {self.median_error:.1%}, and {self.close_count} of the {count} "
            f"estimates ({self.close_count / count:.0%}) are within a factor of {FACTOR}.\n"
            "The errors of any others are in bold. A negative error means that the kernel took "
            "longer than estimated."
        )
        lines = [_HEAD, ("---",) * len(_HEAD), *(row.cells() for row in self.rows)]
        table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        return f"{summary}\n\n{table}\n\nThe measurements were {self.provenance}."
