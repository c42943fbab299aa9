"""Pictures of what an FP8 accumulator keeps, and of how its error grows."""

import html

from labkit.ops.accumulator_probe import AccumulatorReport
from labkit.ops.error_growth import QUANTISING, ErrorGrowth
from labkit.viz.canvas.colours import BLUE, GREEN, GREY, ORANGE, VERMILION
from labkit.viz.canvas.log_plot import Axis, Series, decades, log_plot_svg
from labkit.viz.picture import Picture, draw

_STYLES = {
    QUANTISING: (GREY, "none"),
    "e5m2": (ORANGE, "diamond"),
    "fast": (VERMILION, "circle"),
    "promoted": (BLUE, "square"),
    "float32": (GREEN, "triangle"),
}
_FLOOR = 1e-9  # an exact result has no place on a logarithmic axis


@draw.register
def draw_accumulator(report: AccumulatorReport) -> Picture:
    cells = []
    for bit, survives in enumerate(report.survives, start=1):
        look = f"background:{BLUE};color:white" if survives else "background:#ddd;color:#333"
        cells.append(
            f'<td style="{look};padding:3px;text-align:center;border:1px solid white">'
            f"{bit}<br>{'✓' if survives else '✗'}</td>"
        )
    return Picture.from_html(
        "<p>Does a product 2<sup>j</sup> times smaller than the sum still count? For each j:</p>"
        f'<table style="margin-left:0;border-collapse:collapse"><tr>{"".join(cells)}</tr></table>'
        f"<p>{html.escape(str(report))}</p>",
        str(report),
    )


@draw.register
def draw_error_growth(growth: ErrorGrowth) -> Picture:
    series = [
        Series(name, growth.ks, errors, *_STYLES[name], joined=True)
        for name, errors in growth.errors.items()
    ]
    ks = Axis("K", {k: "" if step % 2 else f"{k:,}" for step, k in enumerate(growth.ks)})
    # One scale for all settings, so that a curve moves only if its errors do.
    errors = Axis("relative error", decades([_FLOOR, 1]))
    note = "Computed on the CPU, with Hopper's rule for fast and promoted. Exact is drawn at 1e-09."
    svg = log_plot_svg(growth.title, ks, errors, series, note)
    return Picture.from_svg(svg, f"Error against K: {growth.title}")
