"""Pictures of a Quantized: its scales, or its bits as another program stores them."""

from typing import Any

import numpy as np

from labkit.arithmetic import whole_number
from labkit.cuda import to_cpu
from labkit.errors import LabkitError
from labkit.packed import Quantized
from labkit.viz.canvas.colours import ALARM, ramp_fill
from labkit.viz.canvas.grid import Cell, Grid, grid_svg
from labkit.viz.canvas.window import window
from labkit.viz.picture import Picture, draw
from labkit.viz.stored import stored_grids


@draw.register
def draw_quantized(
    quantized: Quantized,
    *,
    rows: Any = 16,
    columns: Any = 12,
    stored_as: Any = None,
    at: tuple[int, int] = (0, 0),
    words: int = 4,
) -> Picture:
    """A window of the scales, one cell a block, darker for larger.

    With `stored_as`, such as "Q4_0", "awq" or "blackwell", it is instead the bits of that format,
    around the element `at` a row and a column, with up to `words` 32-bit words of codes.
    """
    if stored_as is None or quantized.values.size == 0:
        grids = [_scales_grid(quantized, rows, columns)]
    else:
        if not isinstance(at, tuple | list) or len(at) != 2:
            raise LabkitError(f"at is an element's (row, column), but got {at!r:.60}.")
        row = whole_number("The row", at[0], 0, quantized.blocks.rows - 1)
        column = whole_number("The column", at[1], 0, quantized.blocks.columns - 1)
        grids = stored_grids(quantized, stored_as, row, column, words)
    return Picture.from_svg(grid_svg(*grids), grids[0].title)


def _scales_grid(quantized: Quantized, rows: Any, columns: Any) -> Grid:
    values, (down, across) = quantized.values, quantized.blocks.grid
    title = f"{values.dtype} of shape {values.shape}: {down} x {across} {quantized.scale} scales"
    if down * across == 0:
        return Grid([], title=title)
    shown = window(down, across, rows, columns)
    part = np.s_[shown.rows.start : shown.rows.stop, shown.columns.start : shown.columns.stop]
    scales = to_cpu(quantized.float_scales().reshape(down, across)[part])

    sizes = np.log2(np.where(np.isfinite(scales) & (scales != 0), np.abs(scales), np.nan))
    low, high = np.fmin.reduce(sizes, axis=None), np.fmax.reduce(sizes, axis=None)
    shades = np.nan_to_num((sizes - low) / max(high - low, 1))
    cells = [
        [
            Cell(f"{scale:.3g}", ramp_fill(shade) if np.isfinite(scale) else ALARM, str(scale))
            for scale, shade in zip(*row, strict=True)
        ]
        for row in zip(scales, shades, strict=True)
    ]
    less = "" if quantized.zero_points is None else ", less its block's zero point,"
    size = f"{8 * quantized.nbytes / max(values.size, 1):.3g} bits a value, scales included."
    notes = [f"A value is its code's value{less} times its block's scale. {size}"]
    if quantized.tensor_scale is not None:
        whole = float(to_cpu(quantized.tensor_scale))
        notes.append(f"Each scale is shown times the tensor's own, {whole:.3g}.")
    return Grid(cells, title, shown.rows, shown.columns, notes=[*notes, *shown.notes])
