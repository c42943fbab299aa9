"""Type two layouts, and watch an operation of the algebra work on them."""

from dataclasses import dataclass
from typing import Any

from labkit import layout as algebra
from labkit.errors import LabkitError
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, text
from labkit.layout import AnyLayout, Layout, Steps, parse_layout
from labkit.layout.text.parse import parse_tiler
from labkit.viz import Picture
from labkit.viz.canvas.grid import grid_svg
from labkit.viz.layouts import layout_grid
from labkit.viz.picture import text_html

_WORKED = ("composition", "complement", "logical_divide", "zipped_divide")
_ARRANGING = ("blocked_product", "raked_product")
OPERATIONS = (*_WORKED, "logical_product", *_ARRANGING, "tile_to_shape")


@dataclass(frozen=True)
class Params:
    operation: str = choice("composition", OPERATIONS, "operation")
    a: str = text("(6,2):(8,2)", "A")
    b: str = text("(4,3):(3,1)", "B")


@dataclass(frozen=True)
class Outcome:
    a: AnyLayout
    steps: Steps


def predict(params: Params) -> Outcome:
    """B is a layout, a tuple of them or a shape. A complement reads it as the size to fill."""
    if params.operation not in OPERATIONS:
        raise LabkitError(f"Choose from {', '.join(OPERATIONS)}, not {params.operation!r}.")
    operation = getattr(algebra, params.operation)
    a, b = parse_layout(params.a), parse_tiler(params.b)
    if params.operation in _ARRANGING and not isinstance(b, AnyLayout):
        b = Layout(b)  # so many copies along each mode
    if params.operation in _WORKED:
        return Outcome(a, algebra.steps(operation, a, b))
    return Outcome(a, Steps(f"{params.operation}({a}, {params.b})", (), operation(a, b), None))


def draw(outcome: Outcome) -> Picture:
    shown = {"A": outcome.a, "result": outcome.steps.result}
    grids = [
        layout_grid(
            layout, title=f"{name}: {layout}", rows=16, columns=24, element=f"{name} element"
        )
        for name, layout in shown.items()
        if layout is not None
    ]
    markup = text_html(str(outcome.steps))
    return Picture.from_html(markup + grid_svg(*grids, side_by_side=True), outcome.steps.title)


def lab(**params: Any) -> Lab:
    hint = "Click a cell to light the same offset in the other layout."
    return Lab(Params(**params), predict, draw=draw, click_hint=hint)
