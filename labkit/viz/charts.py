"""The look that all charts share, the chart of benchmark results, and the roofline."""

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING

from labkit.analysis.roofline import Roofline
from labkit.bench.estimates import EstimatedResults
from labkit.bench.results import Measurement, Results, figure_text
from labkit.viz.canvas.colours import BLUE, GREEN, GREY, ORANGE, VERMILION
from labkit.viz.canvas.log_plot import Axis, Series, decades, log_plot_svg
from labkit.viz.picture import Picture, draw

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ROLE_COLOURS = {"ours": BLUE, "peer": ORANGE, "ceiling": GREY}
_ROLE_KEYS = {
    "ours": "Blue: labkit.",
    "peer": "Orange: other libraries.",
    "ceiling": "Hatched: a ceiling.",
}


def new_figure(width_inches: float, height_inches: float) -> "Figure":
    """A figure that pyplot does not know of, so that Jupyter shows it only when asked."""
    from matplotlib.figure import Figure  # here, since `import labkit` must stay quick

    return Figure((width_inches, height_inches), layout="constrained", facecolor="white")


def add_provenance(figure: "Figure", text: str) -> None:
    width = int(figure.get_figwidth() * 15)
    lines = [textwrap.fill(line, width) for line in text.splitlines()]
    figure.supxlabel("\n".join(lines), fontsize=8.5, color="#444444", parse_math=False)


@draw.register
def draw_results(results: Results, *, highlight: str | None = None, note: str = "") -> Picture:
    """Bars for each case: our kernels in blue, peers in orange, ceilings hatched in grey."""
    groups = [results.only(case).measurements for case in results.cases]
    heights = [0.27 * len(group) + 0.85 for group in groups]
    figure = new_figure(8.5, sum(heights) + 0.55)
    panels = figure.subplots(len(groups), squeeze=False, height_ratios=heights)[:, 0]
    for axes, group in zip(panels, groups, strict=True):
        _draw_bars(axes, group, highlight)
    footer = [_key(results, highlight), note, results.provenance]
    add_provenance(figure, "\n".join(line for line in footer if line))
    return Picture.from_figure(figure, f"{results.suite}, {results.provenance}")


@draw.register
def draw_estimated_results(
    results: EstimatedResults, *, highlight: str | None = None, note: str = ""
) -> Picture:
    chart = draw_results(results, highlight=highlight, note=note)
    return Picture.from_html(draw(results.estimates).html + chart.html, chart.description)


@dataclass(frozen=True)
class Comparison:
    """Results with one kernel picked out, as a lab shows them."""

    results: Results
    chosen: str
    note: str


@draw.register
def draw_comparison(comparison: Comparison) -> Picture:
    return draw(comparison.results, highlight=comparison.chosen, note=comparison.note)


def _key(results: Results, highlight: str | None) -> str:
    """What the colours and lines of this chart mean."""
    roles = {found.role for found in results.measurements if found.name != highlight}
    parts = [meaning for role, meaning in _ROLE_KEYS.items() if role in roles]
    if any(found.name == highlight for found in results.measurements):
        parts.insert(0, "Green: picked out.")
    if any(found.low is not None for found in results.measurements):
        parts.append("Lines: 10th to 90th percentile.")
    return " ".join(parts)


def _draw_bars(axes: "Axes", group: tuple[Measurement, ...], highlight: str | None) -> None:
    for row, found in enumerate(group):
        colour = GREEN if found.name == highlight else _ROLE_COLOURS[found.role]
        hatch = "//" if found.role == "ceiling" else None
        axes.barh(row, found.value, color=colour, hatch=hatch, edgecolor="white", height=0.78)
        low, high = found.low or found.value, found.high or found.value
        axes.plot([low, high], [row, row], color="black", linewidth=1)
        axes.annotate(
            figure_text(found.value),
            (high, row),
            xytext=(4, 0),
            textcoords="offset points",
            va="center",
            fontsize=9,
        )
    axes.set_yticks(range(len(group)), [found.name for found in group])
    for label in axes.get_yticklabels():
        label.set_fontweight("bold" if label.get_text() == highlight else "normal")
    axes.set_ylim(len(group) - 0.5, -0.5)
    axes.set_xlim(0, 1.12 * max(found.high or found.value for found in group) or 1)
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.set_title(f"{group[0].case}, in {group[0].unit}", loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)


_NOTE_COLUMNS = 110


@draw.register
def draw_roofline(line: Roofline) -> Picture:
    """The slope is memory's limit, and the roof the instruction's."""
    intensity = line.operations / line.nbytes
    slope = line.memory_gb_per_s / 1e3
    ridge = line.instruction_rate / slope
    across = _axis("operations for each byte", min(intensity, ridge / 5), max(intensity, 5 * ridge))
    corners = [min(across.ticks), ridge, max(across.ticks)]
    ceilings = [min(slope * corner, line.instruction_rate) for corner in corners]
    series = [
        Series("ceiling", corners, ceilings, BLUE, "dot", joined=True),
        Series("this problem", [intensity], [line.ceiling], VERMILION, "disc"),
    ]
    notes = [
        f"{line} It does {figure_text(intensity)} operations for each byte.",
        f"Slope: memory, {line.memory_gb_per_s:,.0f} GB/s. "
        f"Roof: {line.instruction}, {line.instruction_rate:,.0f} {line.unit}.",
        f"Predicted from rates {line.origin}",
    ]
    note = "\n".join(textwrap.fill(each, _NOTE_COLUMNS) for each in notes)
    title = f"At most {line.ceiling:,.0f} {line.unit}, set by {line.limit}"
    up = _axis(line.unit, ceilings[0], line.instruction_rate)
    return Picture.from_svg(log_plot_svg(title, across, up, series, note), str(line))


def _axis(label: str, low: float, high: float) -> Axis:
    return Axis(label, {tick: f"{tick:,.12g}" for tick in decades([low, high])})
