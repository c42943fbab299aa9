"""`TimeTable`: several estimates, each beside its measured time if there is one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from labkit.analysis.timing.card import Card
from labkit.analysis.timing.report import Estimate, PlanEstimate, time_text
from labkit.errors import LabkitError

AnyEstimate = Estimate | PlanEstimate
AS_FAST = "about as fast"


@dataclass(frozen=True, eq=False)
class TimeRow:
    label: str
    estimate: AnyEstimate | None
    failure: str = ""  # why there is no estimate
    measured_seconds: float | None = None
    is_brief: bool = False  # whether its source lines stay unseen

    @classmethod
    def attempt(cls, label: str, estimate: Callable[[], AnyEstimate]) -> "TimeRow":
        """Never raises, since an estimate is only ever one part of an answer."""
        try:
            return cls(label, estimate())
        except LabkitError as refusal:
            return cls(label, None, str(refusal))
        except Exception as error:
            return cls(label, None, f"labkit failed with {error!r}. Please report this.")

    @property
    def launches(self) -> tuple[Estimate, ...]:
        if isinstance(self.estimate, PlanEstimate):
            return self.estimate.launches
        return () if self.estimate is None else (self.estimate,)

    @property
    def estimate_text(self) -> str:
        if self.estimate is None:
            return "none"
        is_lower_bound = any(each.is_lower_bound for each in self.launches)
        return "at least " * is_lower_bound + time_text(self.estimate.seconds)


@dataclass(frozen=True, eq=False, repr=False)
class TimeTable:
    problem: str  # such as "8192 x 8192 floats"
    rows: tuple[TimeRow, ...]
    chosen: str = ""  # the label of the row whose estimate is shown in full
    conclusion: str = ""
    machine: str = ""  # on which the times were measured
    provenance: str = ""  # of those times

    def __getitem__(self, label: str) -> TimeRow:
        for row in self.rows:
            if row.label == label:
                return row
        labels = ", ".join(repr(row.label) for row in self.rows)
        raise LabkitError(f"There is no row {label!r}. Choose from {labels}.")

    def beside(self, seconds: Mapping[str, float], machine: str, provenance: str) -> "TimeTable":
        """With measured times, by label."""
        rows = tuple(replace(row, measured_seconds=seconds.get(row.label)) for row in self.rows)
        return replace(self, rows=rows, machine=machine, provenance=provenance)

    @property
    def card(self) -> Card | None:
        return next((each.card for row in self.rows for each in row.launches), None)

    @property
    def is_measured(self) -> bool:
        return any(row.measured_seconds is not None for row in self.rows)

    @property
    def headline(self) -> str:
        if self.card is None:
            return f"No estimate for {self.problem}"
        return f"Estimated for {self.card.name}: {self.problem}"

    @property
    def notes(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        notes = [f"{row.label} has no estimate. {row.failure}" for row in self.rows if row.failure]
        if self.is_measured:
            notes.append(f"The measured times were {self.provenance}.")
        if self.is_measured and self.card and self.machine != self.card.name:
            notes.append(
                f"These are two different cards: the estimates are for {self.card.name}, and the "
                f"measured times are from {self.machine}. Do not expect them to agree."
            )
        concerned: dict[str, dict[str, None]] = {}
        for row in self.rows:
            for each in () if row.is_brief else row.launches:
                for remark in (*map(str, each.problems), *each.notes):
                    concerned.setdefault(remark, {})[row.label] = None
        for remark, labels in concerned.items():
            is_about_all = len(labels) == len(self.rows)
            notes.append(remark if is_about_all else f"{'; '.join(labels)}: {remark}")
        return notes

    def __repr__(self) -> str:
        width = max((len(row.label) for row in self.rows), default=0)
        lines = [f"{self.headline}."]
        for row in self.rows:
            line = f"  {row.label:{width}}  estimate {row.estimate_text}"
            if row.estimate is not None:
                line += f", limited by {row.estimate.limit}"
            if row.measured_seconds is not None:
                line += f"; measured {time_text(row.measured_seconds)}"
            lines.append(line)
        return "\n".join(filter(None, [*lines, self.conclusion, *self.notes]))


def gain_text(before_seconds: float, after_seconds: float) -> str:
    """How the second time compares with the first. Under a twentieth is within the model's error.

    >>> gain_text(3, 2), gain_text(2, 2.02), gain_text(1, 25)
    ('1.5 times faster', 'about as fast', '25 times slower')
    """
    ratio = max(before_seconds, after_seconds) / min(before_seconds, after_seconds)
    if ratio < 1.05:
        return AS_FAST
    figure = f"{ratio:.1f}" if ratio < 9.95 else f"{ratio:,.0f}"
    return f"{figure} times {'faster' if after_seconds < before_seconds else 'slower'}"
