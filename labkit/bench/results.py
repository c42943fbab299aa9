"""Benchmark results, where they came from, and the JSON file that stores them."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from labkit.cuda import Timing
from labkit.errors import LabkitError
from labkit.paths import typed_path
from labkit.provenance import FRESH

FORMAT_VERSION = 1

Role = Literal["ours", "peer", "ceiling"]

# What one unit is, in operations or bytes a second.
_PER_SECOND = {"TOP/s": 1e12, "TFLOP/s": 1e12, "GB/s": 1e9}


@dataclass(frozen=True)
class Measurement:
    """One figure. `low` and `high` are its 10th and 90th percentiles, where it was repeated."""

    case: str  # the problem, such as "8192 x 8192 x 8192"
    name: str  # who solved it
    role: Role
    value: float
    unit: str
    low: float | None = None
    high: float | None = None

    @classmethod
    def rate(
        cls, case: str, name: str, role: Role, work: float, unit: str, timing: Timing
    ) -> "Measurement":
        """`work` operations or bytes done in `timing`.

        >>> Measurement.rate("copy", "ours", "ours", 4e9, "GB/s", Timing(2.0, 1.0, 4.0, 9)).value
        2000.0
        """
        per_ms = work / _PER_SECOND[unit] * 1e3
        rates = (per_ms / ms for ms in (timing.median_ms, timing.high_ms, timing.low_ms))
        value, low, high = rates
        return cls(case, name, role, value, unit, low, high)

    def seconds_for(self, work: float) -> float:
        """The time of so many operations or bytes, at this rate."""
        return work / (self.value * _PER_SECOND[self.unit])


@dataclass(frozen=True)
class Results:
    suite: str
    machine: str  # the card, or the processor for a benchmark that uses no GPU
    driver: str
    date: str
    source_hash: str  # of the suite's kernels and their headers
    measurements: tuple[Measurement, ...]
    origin: str = FRESH

    @property
    def cases(self) -> list[str]:
        return list(dict.fromkeys(measurement.case for measurement in self.measurements))

    @property
    def provenance(self) -> str:
        """Says where the figures came from; shown with every table and chart."""
        parts = [self.machine]
        if self.driver:
            parts.append(f"driver {self.driver}")
        if self.source_hash:
            parts.append(f"kernel source {self.source_hash}")
        return f"{self.origin}: {', '.join(parts)}, {self.date}"

    def only(self, *cases: str) -> "Results":
        kept = tuple(found for found in self.measurements if found.case in cases)
        if cases and not kept:
            known = ", ".join(map(repr, self.cases))
            raise LabkitError(f"The {self.suite} results have no case {cases[0]!r}, only {known}.")
        return replace(self, measurements=kept)

    def value(self, case: str, name: str) -> float:
        for measurement in self.measurements:
            if (measurement.case, measurement.name) == (case, name):
                return measurement.value
        raise LabkitError(f"The {self.suite} results have no figure for {name!r} at {case!r}.")

    def __str__(self) -> str:
        """Markdown tables, padded so that they also read well in a terminal."""
        tables = [_table(self.only(*cases)) for cases in self._comparable_cases()]
        return "\n\n".join([*tables, self.provenance[0].upper() + self.provenance[1:] + "."])

    def _comparable_cases(self) -> list[list[str]]:
        """Neighbouring cases share a table if they have most of their rows in common."""
        groups: list[list[str]] = []
        previous: set[tuple[str, str]] = set()
        for case in self.cases:
            rows = {(found.name, found.unit) for found in self.only(case).measurements}
            if 2 * len(rows & previous) <= len(rows) or len(groups[-1]) == 6:
                groups.append([])
            groups[-1].append(case)
            previous = rows
        return groups

    def save(self, path: str | Path) -> None:
        fields = {"format": FORMAT_VERSION, **asdict(self)}
        del fields["origin"]
        try:
            typed_path(path).write_text(json.dumps(fields, indent=1) + "\n", encoding="utf-8")
        except OSError as error:
            raise LabkitError(f"{path} cannot be written: {error.strerror}.") from error

    @classmethod
    def load(cls, path: str | Path) -> "Results":
        try:
            fields = json.loads(typed_path(path).read_bytes())
            version = fields.pop("format")
            if version == FORMAT_VERSION:
                fields["measurements"] = tuple(Measurement(**m) for m in fields["measurements"])
                return cls(**fields, origin="recorded")
        except OSError as error:
            raise LabkitError(f"{path} cannot be read: {error.strerror}.") from error
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise LabkitError(f"{path} is not a file of labkit results ({error!r}).") from error
        raise LabkitError(
            f"{path} has format {version}, but this labkit reads {FORMAT_VERSION}. Upgrade labkit."
        )


def figure_text(value: float) -> str:
    """
    >>> figure_text(12426.4), figure_text(35.04), figure_text(0.012345)
    ('12,426', '35', '0.0123')
    """
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _table(results: Results) -> str:
    cells: dict[str, dict[str, str]] = {}
    for found in results.measurements:
        text = figure_text(found.value)
        if found.low is not None and found.high is not None and found.value:
            text += f" ±{50 * (found.high - found.low) / found.value:.0f}%"
        cells.setdefault(f"{found.name} ({found.unit})", {})[found.case] = text
    rows = [["", *results.cases]]
    rows += [[name, *(row.get(case, "") for case in results.cases)] for name, row in cells.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
