"""Pictures of what an FP8 accumulator keeps, and of how its error grows."""

import html

from labkit.ops.accumulator_probe import AccumulatorReport
from labkit.ops.error_growth import QUANTISING, ErrorGrowth
from labkit.viz.charts import BLUE, GREEN, GREY, ORANGE, VERMILION, add_provenance, new_figure
from labkit.viz.picture import Picture, draw

_STYLES = {
    QUANTISING: (GREY, "--"),
    "e5m2": (ORANGE, "-D"),
    "fast": (VERMILION, "-o"),
    "promoted": (BLUE, "-s"),
    "float32": (GREEN, "-^"),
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
    figure = new_figure(7.5, 3.8)
    axes = figure.subplots()
    for name, errors in growth.errors.items():
        colour, line = _STYLES[name]
        shown = [max(error, _FLOOR) for error in errors]
        axes.loglog(growth.ks, shown, line, color=colour, label=name, markersize=4)
    axes.set_xticks(growth.ks[::2], [f"{k:,}" for k in growth.ks[::2]])
    axes.minorticks_off()
    axes.set(xlabel="K", ylabel="relative error", title=growth.title)
    axes.grid(color="#e4e4e4")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    note = "Computed on the CPU, with Hopper's rule for fast and promoted. Exact is drawn at 1e-9."
    add_provenance(figure, note)
    return Picture.from_figure(figure, f"Error against K: {growth.title}")
