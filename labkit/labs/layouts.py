"""Type a shape and a stride, and follow one index to its offset."""

from dataclasses import dataclass, replace
from typing import Any

from labkit.labs.binder import Lab
from labkit.labs.controls import choice, number, text
from labkit.layout import AnyLayout, CoordinateLayout, Layout, parse_layout
from labkit.layout.table import rows_and_columns
from labkit.layout.text.parse import parse_tiler
from labkit.layout.tuples import leaves, spell
from labkit.viz import Picture
from labkit.viz.canvas.grid import grid_svg
from labkit.viz.canvas.links import Places
from labkit.viz.canvas.window import block_around
from labkit.viz.layouts import layout_grid

_WINDOW_ROWS, _WINDOW_COLUMNS = 16, 32


@dataclass(frozen=True)
class Params:
    shape: str = text("(4,(2,3))", "shape")
    stride: str = text("(2,(1,8))", "stride", hint="if empty, column-major")
    index: int = number(0, "index")
    by: str = choice("offset", ("offset", "bank"), "colour by")


@dataclass(frozen=True)
class Lookup:
    """One index, followed through a layout."""

    layout: AnyLayout
    index: int
    coordinate: Any
    offset: Any  # for a coordinate layout, a tuple
    by: str

    def __str__(self) -> str:
        plain = self.layout.strided
        pairs = zip(leaves(self.coordinate), (step for _, step in plain.leaves), strict=True)
        if isinstance(self.layout, CoordinateLayout):
            steps = [f"{entry}*({step})" for entry, step in pairs]
            start = [] if self.layout.origin is None else [spell(self.layout.origin)]
            return (
                f"Index {self.index} is the coordinate {spell(self.coordinate)}, "
                f"whose value is {' + '.join(start + steps)} = {spell(self.offset)}."
            )
        terms, total = " + ".join(f"{entry}*{stride}" for entry, stride in pairs), plain(self.index)
        moved = "" if total == self.offset else f", which the swizzle moves to {self.offset}"
        return (
            f"Index {self.index} is the coordinate {spell(self.coordinate)}, "
            f"at offset {terms} = {total}{moved}."
        )


def predict(params: Params) -> Lookup:
    """With no stride, the layout is column-major."""
    if params.stride.strip():
        layout = parse_layout(f"{params.shape}:{params.stride}")
    else:
        layout = Layout(parse_tiler(params.shape))
    index = params.index
    return Lookup(layout, index, layout.coordinate(index), layout(index), params.by)


def draw(lookup: Lookup) -> Picture:
    """The layout, in the window that holds the chosen index, with that cell outlined."""
    column, row = divmod(lookup.index, rows_and_columns(lookup.layout)[0])
    rows, columns = block_around(row, _WINDOW_ROWS), block_around(column, _WINDOW_COLUMNS)
    grid = layout_grid(lookup.layout, by=lookup.by, rows=rows, columns=columns)
    cells: list[list[Any]] = [list(line) for line in grid.cells]
    line, place = cells[rows.index(row)], columns.index(column)
    line[place] = replace(line[place], outlined=True)
    sizes = f"Size {lookup.layout.size}."
    if not isinstance(lookup.layout, CoordinateLayout):
        sizes = f"Size {lookup.layout.size}, cosize {lookup.layout.cosize}."
    grid = replace(grid, cells=cells, notes=[str(lookup), sizes, *grid.notes])
    return Picture.from_svg(grid_svg(grid), str(lookup))


def click(params: Params, places: Places) -> Params:
    row, column = places["element"]
    return replace(params, index=row + column * rows_and_columns(predict(params).layout)[0])


def lab(**params: Any) -> Lab:
    hint = "Click a cell to follow its index."
    return Lab(Params(**params), predict, draw=draw, click=click, click_hint=hint)
