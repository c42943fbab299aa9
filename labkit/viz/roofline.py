"""A roofline: the ceiling against operations a byte, with one problem marked on it."""

import textwrap

from labkit.analysis.roofline import Roofline
from labkit.bench.results import figure_text
from labkit.viz.colours import BLUE, VERMILION
from labkit.viz.log_plot import Axis, Series, decades, log_plot_svg
from labkit.viz.picture import Picture, draw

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
