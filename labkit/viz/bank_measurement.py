"""The chart of measured cycles beside predicted ones."""

from typing import TYPE_CHECKING

import numpy as np

from labkit.analysis.banks.conflicts import instruction_name
from labkit.ops.bank_probe import BankMeasurement
from labkit.viz.charts import add_provenance, new_figure
from labkit.viz.colours import BLUE, GREY
from labkit.viz.picture import Picture, draw

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 16


@draw.register
def draw_measurement(measurement: BankMeasurement) -> Picture:
    """Pairs of bars for a few requests; for many, measured against predicted."""
    count = len(measurement.requests)
    as_bars = count <= _MOST_BARS
    figure = new_figure(8, 1.5 + 0.45 * count if as_bars else 4)
    axes = figure.subplots()
    predicted = [request.cycles for request in measurement.requests]
    if as_bars:
        _draw_bars(axes, measurement, predicted)
    else:
        axes.axline((0, 0), slope=1, color=GREY, linewidth=1, label="as predicted")
        axes.plot(predicted, measurement.cycles, "o", color=BLUE, label=f"{count:,} requests")
        axes.set(xlabel="predicted cycles", ylabel="measured cycles")
    title = (
        f"Clock cycles for one request: at worst {measurement.worst_error:.1%} from the prediction"
    )
    figure.suptitle(title, fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    add_provenance(figure, measurement.provenance)
    return Picture.from_figure(figure, str(measurement))


def _draw_bars(axes: "Axes", measurement: BankMeasurement, predicted: list[int]) -> None:
    rows = np.arange(len(predicted))
    guessed = axes.barh(rows - 0.2, predicted, 0.4, color=GREY, hatch="//", label="predicted")
    for bar in guessed:
        bar.set_edgecolor("white")
    found = axes.barh(rows + 0.2, measurement.cycles, 0.4, color=BLUE, label="measured")
    axes.bar_label(guessed, padding=3, fontsize=9)
    axes.bar_label(found, fmt="%.2f", padding=3, fontsize=9)
    names = [instruction_name(request.op, request.width) for request in measurement.requests]
    axes.set_yticks(rows, measurement.labels or names, parse_math=False)
    axes.invert_yaxis()
    axes.margins(x=0.12)
