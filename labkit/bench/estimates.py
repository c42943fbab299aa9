"""Estimates of what a benchmark times, each set beside its measurement where there is one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

from labkit.analysis.timing.table import AnyEstimate, TimeRow, TimeTable
from labkit.bench.results import Results
from labkit.progress import track

_MAY_BE_CACHED = (
    "Some of this data fits in the L2 cache. An estimate starts with an empty cache, and a "
    "measurement that repeats its kernel may not."
)


@dataclass(frozen=True)
class Timed:
    """How to estimate a figure of a benchmark, and where that figure stands in the results."""

    estimate: Callable[[], AnyEstimate]
    case: str
    name: str
    work: float  # the operations or bytes that its rate counts
    label: str = ""  # if `name` does not tell it from the others


@dataclass(frozen=True)
class EstimatedResults(Results):
    estimates: TimeTable | None = None

    def __str__(self) -> str:
        return f"{self.estimates}\n\n{self.measured}"

    @property
    def measured(self) -> Results:
        return Results(**{each.name: getattr(self, each.name) for each in fields(Results)})

    def save(self, path: str | Path) -> None:
        """Only what was measured."""
        self.measured.save(path)


def estimate_all(
    problem: str, timed: Sequence[Timed], results: Results | None, chosen: str = ""
) -> TimeTable:
    """For an H100. Only a figure of the very same case stands beside an estimate."""
    found = {(each.case, each.name): each for each in (results.measurements if results else ())}
    rows, seconds = [], {}
    for each in track(timed, "estimating"):
        rows.append(TimeRow.attempt(each.label or each.name, each.estimate))
        if measurement := found.get((each.case, each.name)):
            seconds[rows[-1].label] = measurement.seconds_for(each.work)
    table = TimeTable(problem, tuple(rows), chosen)
    if not (results and seconds):
        return table
    launches = [max(row.launches, key=lambda each: each.seconds) for row in rows if row.launches]
    if any(each.dram_bytes < each.card.l2_bytes for each in launches):
        table = replace(table, conclusion=_MAY_BE_CACHED)
    return table.beside(seconds, results.machine, results.provenance)


def with_estimates(
    results: Results, problem: str, timed: Sequence[Timed], chosen: str = ""
) -> EstimatedResults:
    own = {each.name: getattr(results, each.name) for each in fields(Results)}
    return EstimatedResults(**own, estimates=estimate_all(problem, timed, results, chosen))
