"""What a lab's button shows with no GPU: estimated times, simulated counts, recorded figures."""

from dataclasses import dataclass
from html import escape
from typing import Any

from labkit.analysis.timing.table import TimeTable
from labkit.ops.simulated.checks import CheckedRun
from labkit.viz.picture import Picture, draw

SIMULATED = "Simulated on the CPU, which checks the result and gives counts, never times:"
NOT_SIMULATED = "Nothing ran on a GPU, and nothing was simulated."
RECORDED = "Recorded earlier on a GPU, and shipped with labkit:"

_CELL = "padding:2px 14px 2px 0;text-align:left;vertical-align:top"


@dataclass(frozen=True, eq=False, repr=False)
class StandIn:
    """`notes` say what was left out, and why. `recorded` is a report with a picture, or None."""

    runs: tuple[CheckedRun, ...]
    notes: tuple[str, ...]
    recorded: Any
    estimates: TimeTable | None = None

    @property
    def headline(self) -> str:
        return SIMULATED if self.runs else NOT_SIMULATED

    def __repr__(self) -> str:
        recorded = [] if self.recorded is None else [RECORDED, str(self.recorded)]
        estimates = [] if self.estimates is None else [str(self.estimates)]
        return "\n".join([*estimates, self.headline, *map(str, self.runs), *self.notes, *recorded])


@draw.register
def draw_stand_in(stand_in: StandIn) -> Picture:
    parts = [] if stand_in.estimates is None else [draw(stand_in.estimates).html]
    parts.append(f"<p><b>{stand_in.headline}</b></p>")
    if stand_in.runs:
        rows = [_row("th", "simulated", "checked", "counted")]
        rows += [_row("td", run.label, f"✓ {run.check}", run.counts) for run in stand_in.runs]
        parts.append(f'<table style="margin:0;table-layout:auto">{"".join(rows)}</table>')
    for run in stand_in.runs:
        if run.detail is not None:
            summary = f"<summary>Look inside: {escape(run.label)}</summary>"
            parts.append(f"<details>{summary}{draw(run.detail).html}</details>")
    parts += [f"<p>{escape(note)}</p>" for note in stand_in.notes]
    if stand_in.recorded is not None:
        parts += [f"<p><b>{RECORDED}</b></p>", draw(stand_in.recorded).html]
    markup = f'<div style="line-height:1.45">{"".join(parts)}</div>'
    return Picture.from_html(markup, stand_in.headline)


def _row(tag: str, *cells: str) -> str:
    markup = "".join(f'<{tag} style="{_CELL}">{escape(cell)}</{tag}>' for cell in cells)
    return f"<tr>{markup}</tr>"
