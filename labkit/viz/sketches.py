"""The small worked examples of the lessons: a few arrays side by side, coloured by value."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.layout import AnyLayout
from labkit.layout.table import rows_and_columns
from labkit.viz.canvas.colours import EMPTY, category_fill
from labkit.viz.canvas.grid import Cell, Grid, grid_svg
from labkit.viz.canvas.window import window
from labkit.viz.picture import Picture


def sketch(
    panels: Mapping[str, Any],
    groups: Iterable[Any] = (),
    *,
    rows: Sequence[object] = (),
    columns: Sequence[object] = (),
) -> Picture:
    """Each array or layout under its title. The values of one group have one colour in them all.

    `rows` and `columns` are labels, for every panel.

    >>> matrix = np.arange(6).reshape(2, 3)
    >>> sketch({"a matrix": matrix, "its transpose": matrix.T}, groups=matrix)
    <Picture: a matrix; its transpose>
    """
    fills = {
        value: category_fill(number)
        for number, group in enumerate(groups)
        for value in np.ravel(group).tolist()
    }
    grids = []
    for title, panel in panels.items():
        table = _as_table(panel)
        shown = window(table.shape[0], table.shape[1])
        values = table[: len(shown.rows), : len(shown.columns)].tolist()
        cells = [[Cell(str(value), fills.get(value, EMPTY)) for value in row] for row in values]
        grids.append(Grid(cells, title, rows, columns, notes=shown.notes))
    return Picture.from_svg(grid_svg(*grids, side_by_side=True), "; ".join(panels))


def _as_table(panel: Any) -> np.ndarray:
    if isinstance(panel, AnyLayout):
        return panel.offsets().reshape(rows_and_columns(panel), order="F")
    table = np.atleast_2d(panel)
    if table.ndim > 2 or table.size == 0:
        raise LabkitError(f"A sketch shows rows and columns, but this has the shape {table.shape}.")
    return table
