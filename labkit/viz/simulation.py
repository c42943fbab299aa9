"""Pictures of a simulated launch: its source with each line's cost, and a request's sectors."""

from collections import defaultdict
from html import escape

from labkit.analysis.coalescing import SECTOR_BYTES, SectorReport
from labkit.cuda.simulator.backend import SimulatedRun
from labkit.phrases import numbered
from labkit.sim import LineCost, Simulation, Site
from labkit.viz.banks import lanes_label
from labkit.viz.canvas.colours import ALARM, EMPTY, INK, MUTED_INK, PAPER, WANTED
from labkit.viz.canvas.grid import Cell, Grid, grid_svg
from labkit.viz.picture import Picture, draw

_WHOLE_SOURCE_LINES = 80  # a longer source shows only the lines near a remark
_CONTEXT_LINES = 3
_CELL = "padding:0 8px;text-align:left;vertical-align:top;border:0;line-height:1.4"


@draw.register
def draw_simulation(simulation: Simulation) -> Picture:
    """The source, with what each line cost and what was wrong with it."""
    remarks = defaultdict(list)
    for cost in simulation.lines:
        remarks[cost.line].append(_cost_html(cost))
    for problem in simulation.problems:
        remarks[problem.line].append(_badge(f"{problem.kind}: {problem.detail}", is_bad=True))

    lines = dict(enumerate(simulation.source.rstrip().split("\n"), start=1))
    shown = set(lines)
    if len(lines) > _WHOLE_SOURCE_LINES:
        near = range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)
        shown &= {line + step for line in remarks for step in near}
    rows, previous = [], 0
    for line in sorted(shown | set(remarks)):
        if line > previous + 1:
            rows.append(_row("...", "", []))
        rows.append(_row(str(line), lines.get(line, ""), remarks[line]))
        previous = line

    notes = "".join(f'<p style="margin:6px 0 0">{escape(note)}</p>' for note in simulation.notes)
    markup = (
        f'<div style="background:{PAPER};color:{INK};padding:10px;font:12px/1.5 monospace">'
        f'<p style="margin:0 0 6px"><b>{escape(simulation.summary)}</b></p>'
        f'<table style="border-collapse:collapse;table-layout:auto;margin:0;font:inherit;'
        f'color:inherit">{"".join(rows)}</table>{notes}</div>'
    )
    return Picture.from_html(markup, simulation.summary)


@draw.register
def draw_run(run: SimulatedRun) -> Picture:
    return draw_simulation(run.simulation)


@draw.register
def draw_site(site: Site, *, request: int | None = None) -> Picture:
    """One of its requests, the worst by default."""
    return draw(site.request(request))


@draw.register
def draw_sectors(report: SectorReport) -> Picture:
    """A row for each sector that is fetched, with the lanes that want its bytes."""
    lanes_at = defaultdict(list)
    for lane, address in enumerate(report.addresses):
        if address is not None:
            lanes_at[address].append(lane)

    def cell(address: int) -> Cell:
        lanes = lanes_at.get(address)
        if not lanes:
            return Cell(hover=f"byte {address}: not wanted")
        return Cell(lanes_label(lanes), WANTED, f"byte {address}: {numbered('lane', lanes)}")

    starts = sorted({address - address % SECTOR_BYTES for address in lanes_at})
    columns = range(0, SECTOR_BYTES, report.width)
    grid = Grid(
        [[cell(start + column) for column in columns] for start in starts],
        title=repr(report),
        row_labels=[f"byte {start:,}" for start in starts],
        column_labels=[f"+{column}" for column in columns],
        legend=[(WANTED, "wanted"), (EMPTY, "fetched for nothing")],
        notes=["Rows are 32-byte sectors. A cell names its lane; + means several lanes."],
    )
    return Picture.from_svg(grid_svg(grid), repr(report))


def _cost_html(cost: LineCost) -> str:
    # An unaligned row costs one sector more, which is no cause for alarm.
    is_bad = cost.cost > cost.ideal if cost.unit == "wavefront" else cost.cost >= 2 * cost.ideal
    return _badge(str(cost), is_bad)


def _badge(text: str, is_bad: bool) -> str:
    colours = f"background:{ALARM};color:{PAPER}" if is_bad else f"background:{WANTED};color:{INK}"
    style = f"{colours};padding:0 6px;margin:1px 0 1px 2em;width:fit-content;max-width:90ch"
    return f'<div style="{style};white-space:normal">{escape(text)}</div>'


def _row(number: str, text: str, remarks: list[str]) -> str:
    return (
        f'<tr style="background:{PAPER}">'
        f'<td style="{_CELL};text-align:right;color:{MUTED_INK}">{number}</td>'
        f'<td class="tex2jax_ignore mathjax_ignore" style="{_CELL};white-space:pre">'
        f"{escape(text)}{''.join(remarks)}</td></tr>"
    )
