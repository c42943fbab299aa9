"""Type two numbers, follow their E5M2 addition, and run it on the GPU."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from labkit.cuda import current_gpu, gpu_available, to_gpu
from labkit.errors import LabkitError
from labkit.formats.addition_steps import AdditionSteps, trace_addition
from labkit.formats.minifloats import E5M2
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, text
from labkit.labs.no_gpu import button_text, stand_in
from labkit.labs.typed_numbers import read_numbers
from labkit.ops import e5m2
from labkit.ops.simulated.checks import check_addition
from labkit.packed import encode
from labkit.provenance import fresh_provenance
from labkit.viz import Picture, show
from labkit.viz.canvas.colours import ALARM, EMPTY
from labkit.viz.canvas.grid import Cell, Grid, grid_svg
from labkit.viz.stand_in import StandIn


@dataclass(frozen=True)
class Params:
    numbers: str = text("8, 1.25", "two numbers")
    rounding: str = choice("nearest_even", ("nearest_even", "toward_zero"), "rounding")


@dataclass(frozen=True)
class GpuSums:
    provenance: str
    predicted_code: int
    codes: dict[str, int]  # by kernel


def predict(params: Params) -> AdditionSteps:
    a, b = _codes(params)
    return trace_addition(a, b, params.rounding)


def run(params: Params) -> GpuSums | StandIn:
    names = [record.name for record in e5m2.KERNELS]
    if not gpu_available():
        first, second = _codes(params)
        problem = (first, second, params.rounding, predict(params).code)
        return stand_in(partial(check_addition, name, *problem) for name in names)
    a, b = (to_gpu(np.array([code], np.uint32)) for code in _codes(params))
    codes = {name: e5m2.add(a, b, params.rounding, name).item() for name in names}
    return GpuSums(fresh_provenance(current_gpu().name), predict(params).code, codes)


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict, run, draw=_draw, button=button_text("Run on the GPU"))


def _codes(params: Params) -> list[int]:
    numbers = np.ravel(read_numbers(params.numbers))
    if numbers.size != 2:
        raise LabkitError(f"Type two numbers, as in 8, 1.25. The box has {numbers.size}.")
    return encode(numbers, E5M2, saturate=False).tolist()


def _draw(report: AdditionSteps | GpuSums | StandIn) -> Picture:
    if not isinstance(report, GpuSums):
        return show(report)
    codes = {"predicted": report.predicted_code, **report.codes}
    cells = [
        Cell(f"{E5M2.values[code]:g}", EMPTY if code == report.predicted_code else ALARM)
        for code in codes.values()
    ]
    title = f"Sums {report.provenance}"
    grid = Grid([cells], title, column_labels=list(codes), column_width=100)
    return Picture.from_svg(grid_svg(grid), title)
