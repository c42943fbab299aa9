"""A checkpoint's layers under each format: a table of errors, darker for larger."""

import math
from typing import Any

from labkit.errors import LabkitError
from labkit.ops.weights.compare import OUTLIER_RMS, Layer, WeightReport
from labkit.viz.canvas.colours import EMPTY, PAPER, ramp_fill
from labkit.viz.canvas.grid import Cell, Grid, grid_svg
from labkit.viz.canvas.window import window
from labkit.viz.picture import Picture, draw

_NAME_CHARACTERS = 44
_LIGHTEST_ERROR, _DARKEST_ERROR = 0.015, 0.4
_HIGH_PEAK, _OUTLIER_FILL = 20, "#ee8866"


@draw.register
def draw_weights(report: WeightReport, *, rows: Any = 40, order: str = "name") -> Picture:
    """The totals, then a window of the layers, by "name" or with the worst "error" first."""
    if order not in ("name", "error"):
        raise LabkitError(f'order is "name" or "error", but got {order!r:.60}.')
    layers = list(report.layers)
    if order == "error":
        layers.sort(key=lambda layer: -max(found.error for found in layer.outcomes.values()))
    shown = window(len(layers), 1, rows).rows
    layers = layers[shown.start : shown.stop]

    totals = report.totals
    formats, scales = zip(*(name.split(" ", 1) for name in totals), strict=True)
    summary = {
        "bits a weight": [Cell(f"{8 * t.nbytes / report.size:.2f}") for t in totals.values()],
        "bytes": [Cell(_bytes_text(t.nbytes), hover=f"{t.nbytes:,}") for t in totals.values()],
        "became zero": [Cell(f"{t.became_zero / report.size:.1%}") for t in totals.values()],
        "error, all layers": [_error_cell(t.error) for t in totals.values()],
    }
    notes = [
        "Error is the length of (rounded - exact) over the length of exact. Peak is the largest "
        f"magnitude over the root mean square, and outliers lie beyond {OUTLIER_RMS} of those.",
        *report.notes,
    ]
    if len(layers) < len(report.layers):
        notes.append(
            f"Layers {shown[0]}..{shown[-1]} of {len(report.layers)}. Move the window with rows=, "
            'or put the worst first with order="error".'
        )
    labels = ["scale", *summary, *(_shortened(layer.name) for layer in layers)]
    cells = [[Cell(scale, PAPER) for scale in scales], *summary.values()]
    cells[-1] += [Cell("peak", PAPER), Cell("outliers", PAPER)]
    cells += [_layer_cells(layer) for layer in layers]
    legend = [(_OUTLIER_FILL, f"a peak above {_HIGH_PEAK}")]
    grid = Grid(cells, report.title, labels, formats, legend, notes)
    return Picture.from_svg(grid_svg(grid), report.title)


def _layer_cells(layer: Layer) -> list[Cell]:
    about = f"{layer.name}, {layer.dtype} {layer.shape}"
    errors = [
        _error_cell(
            found.error,
            f"{about}\n{name}: {found.nbytes:,} bytes, {found.became_zero:,} values became zero",
        )
        for name, found in layer.outcomes.items()
    ]
    extremes = f"{about}\nlargest {layer.largest:.4g}, root mean square {layer.rms:.4g}"
    fill = _OUTLIER_FILL if layer.peak > _HIGH_PEAK else EMPTY
    return [*errors, Cell(f"{layer.peak:.1f}", fill, extremes), Cell(f"{layer.outliers:,}")]


def _error_cell(error: float, hover: str = "") -> Cell:
    """Shades are fixed and logarithmic, so that two models' pictures can be compared."""
    above_lightest = max(error / _LIGHTEST_ERROR, 1)
    shade = math.log(above_lightest, _DARKEST_ERROR / _LIGHTEST_ERROR)
    return Cell(f"{error:.1%}", ramp_fill(shade), hover)


def _bytes_text(nbytes: int) -> str:
    for unit, size in ("GB", 10**9), ("MB", 10**6), ("kB", 10**3):
        if nbytes >= size:
            return f"{nbytes / size:.1f} {unit}"
    return f"{nbytes} B"


def _shortened(name: str) -> str:
    half = _NAME_CHARACTERS // 2
    return name if len(name) <= _NAME_CHARACTERS else f"{name[: half - 1]}\u2026{name[-half:]}"
