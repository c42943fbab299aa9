"""Pictures of minifloats: bit fields, number lines, additions, scales and rounding errors."""

from typing import TYPE_CHECKING

import numpy as np

from labkit.formats import FloatType
from labkit.formats.addition_steps import EXTRA_BITS, POINT, AdditionSteps, Unpacked, unpack
from labkit.formats.fields import BitFields
from labkit.packed.rounding_error import RoundingErrors
from labkit.viz.canvas.colours import (
    BLUE,
    EMPTY,
    ORANGE,
    PAPER,
    VERMILION,
    category_fill,
)
from labkit.viz.canvas.grid import Cell, Grid, grid_svg
from labkit.viz.canvas.links import link
from labkit.viz.canvas.log_plot import Axis, Series, decades, log_plot_svg
from labkit.viz.charts import new_figure
from labkit.viz.picture import Picture, draw

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SIGN_FILL, _EXPONENT_FILL, _MANTISSA_FILL = (category_fill(hue) for hue in (1, 0, 2))
FIELD_FILLS = {"sign": _SIGN_FILL, "exponent": _EXPONENT_FILL, "mantissa": _MANTISSA_FILL}


@draw.register
def draw_bit_fields(fields: BitFields) -> Picture:
    kind = fields.format
    parts = [
        ("sign", fields.sign, int(kind.signed), _SIGN_FILL),
        ("exponent", fields.exponent, kind.exponent_bits, _EXPONENT_FILL),
        ("mantissa", fields.mantissa, kind.mantissa_bits, _MANTISSA_FILL),
    ]
    names, bits, numbers = [], list[Cell](), []
    for name, number, width, fill in parts:
        if width:
            names.append(Cell(name, PAPER, span=width))
            for digit in f"{number:0{width}b}":
                position = kind.bits - 1 - len(bits)
                hover = f"bit {position}, of the {name}, is {digit}. The value is {fields.value:g}"
                bits.append(Cell(digit, fill, hover, shows=(link("bit", position),)))
            numbers.append(Cell(str(number), fill, span=width))
    title = f"{kind} code {fields.code:#04x} ({fields.category})"
    grid = Grid(
        [names, bits, numbers],
        title=title,
        row_labels=["field", "bits", "as a number"],
        column_labels=range(kind.bits)[::-1],
        notes=[str(fields)],
        column_width=68,
    )
    return Picture.from_svg(grid_svg(grid), f"{title}: {fields}")


@draw.register
def draw_number_line(kind: FloatType) -> Picture:
    """Every finite value that is not negative: all of them, the lowest, and on a log scale."""
    values = kind.values[: kind.max_code + 1].astype(np.float64)
    figure = new_figure(8.5, 3.4)
    whole, near_zero, logarithmic = figure.subplots(3)
    _draw_ticks(whole, kind, values, f"{kind}: {values.size} values from {values[0]:g} up")
    lowest = values[values <= 8 * kind.smallest_normal]
    _draw_ticks(near_zero, kind, lowest, "The lowest of them")
    _draw_ticks(logarithmic, kind, values[values > 0], "All but zero, on a logarithmic scale")
    logarithmic.set_xscale("log", base=2)
    figure.legend(
        *whole.get_legend_handles_labels(), loc="outside lower right", ncols=2, frameon=False
    )
    return Picture.from_figure(figure, f"the values of {kind} on a number line")


def _draw_ticks(axes: "Axes", kind: FloatType, values: np.ndarray, title: str) -> None:
    is_normal = values >= kind.smallest_normal
    axes.vlines(values[is_normal], 0, 1, BLUE, linewidth=1, label="normal")
    if not is_normal.all():
        axes.vlines(values[~is_normal], 0, 0.6, ORANGE, linewidth=1.5, label="subnormal or zero")
    axes.set_title(title, loc="left", fontsize=10)
    axes.set(yticks=[], ylim=(0, 1))
    axes.spines[["top", "left", "right"]].set_visible(False)


@draw.register
def draw_addition(steps: AdditionSteps) -> Picture:
    rows = {
        "larger": _number_cells(steps.large),
        "smaller": _number_cells(steps.small),
        "1. align smaller": _number_cells(steps.aligned),
        "2. add": _number_cells(steps.added),
        "3. normalise": _number_cells(steps.normalised),
        "4. round": (
            _number_cells(unpack(steps.code))
            if np.isfinite(steps.value)
            else [Cell(f"overflows to {steps.value}", EMPTY, span=POINT + 8)]
        ),
    }
    title = f"{steps.large.value:g} + {steps.small.value:g} = {steps.value:g} in e5m2"
    grid = Grid(
        list(rows.values()),
        title=title,
        row_labels=list(rows),
        column_labels=["sign", "2", "1", "1/2", "1/4", "guard", "round", "sticky"],
        legend=[(_MANTISSA_FILL, "significand"), (EMPTY, "dropped by rounding")],
        notes=["The sticky bit is set if any bit fell off the right end."],
        column_width=50,
    )
    return Picture.from_svg(grid_svg(grid), title)


def _number_cells(number: Unpacked) -> list[Cell]:
    digits = f"{number.bits:0{POINT + 2}b}"
    return [
        Cell("-" if number.sign else "+", _SIGN_FILL),
        *(Cell(digit, _MANTISSA_FILL) for digit in digits[:-EXTRA_BITS]),
        *(Cell(digit, EMPTY) for digit in digits[-EXTRA_BITS:]),
        Cell(f"x 2^{number.exponent}", _EXPONENT_FILL, span=2),
        Cell(f"= {number.value:g}", PAPER, span=3),
    ]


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
