"""Pictures of quantising: the scales, and the error that rounding leaves."""

from typing import Any

import numpy as np

from labkit.cuda import to_cpu
from labkit.packed import PackedTensor, Quantized
from labkit.packed.rounding_error import RoundingErrors
from labkit.viz.colours import ALARM, BLUE, ORANGE, VERMILION, ramp_fill
from labkit.viz.grid import Cell, Grid, grid_svg
from labkit.viz.log_plot import Axis, Series, decades, log_plot_svg
from labkit.viz.picture import Picture, draw
from labkit.viz.window import window


@draw.register
def draw_scales(quantized: Quantized, *, rows: Any = 16, columns: Any = 12) -> Picture:
    """A window of the scales, one cell a block, darker for larger."""
    values, (down, across) = quantized.values, quantized.blocks.grid
    title = f"{values.dtype} of shape {values.shape}: {down} x {across} {quantized.scale} scales"
    if down * across == 0:
        return Picture.from_svg(grid_svg(Grid([], title=title)), title)
    shown = window(down, across, rows, columns)
    part = np.s_[shown.rows.start : shown.rows.stop, shown.columns.start : shown.columns.stop]
    scales = quantized.scales.reshape(down, across)[part]
    scales = to_cpu(scales.unpack() if isinstance(scales, PackedTensor) else scales)

    logarithms = np.log2(scales)
    low, high = np.fmin.reduce(logarithms, axis=None), np.fmax.reduce(logarithms, axis=None)
    shades = (logarithms - low) / max(high - low, 1)
    cells = [
        [
            Cell(f"{scale:.3g}", ALARM if np.isnan(scale) else ramp_fill(shade), str(scale))
            for scale, shade in zip(*row, strict=True)
        ]
        for row in zip(scales, shades, strict=True)
    ]
    size = f"{8 * quantized.nbytes / max(values.size, 1):.3g} bits a value, scales included."
    notes = [f"A value is its code's value times its block's scale. {size}", *shown.notes]
    grid = Grid(cells, title, shown.rows, shown.columns, notes=notes)
    return Picture.from_svg(grid_svg(grid), title)


@draw.register
def draw_rounding_errors(errors: RoundingErrors) -> Picture:
    """Each sampled value's relative error against its size."""
    exact, rounded = errors.sample_exact, errors.sample_rounded
    is_lost, is_zero = ~np.isfinite(rounded), rounded == 0
    relative = np.where(is_lost, 1, np.abs(rounded / exact - 1))
    kinds = (
        ("rounded", ~is_lost & ~is_zero, BLUE, "dot"),
        ("became zero", is_zero, ORANGE, "triangle"),
        ("became infinity or NaN", is_lost, VERMILION, "cross"),
    )
    series = [
        Series(label, np.abs(exact[chosen]), relative[chosen], colour, marker)
        for label, chosen, colour, marker in kinds
        if chosen.any()
    ]
    sizes = Axis("size of the value", decades(np.abs(exact)))
    shares = {share: f"{100 * share:g}%" for share in decades([1e-3, relative.max(initial=1)])}
    y = Axis("relative error", {1e-4: "≤0.01%", **shares})
    svg = log_plot_svg(errors.title, sizes, y, series, str(errors))
    return Picture.from_svg(svg, f"{errors.title}. {errors}")
