"""Lab: each transpose rung's shared tile, and what it does to the kernel's bandwidth."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from labkit.analysis import Access, AccessReport
from labkit.arithmetic import whole_number
from labkit.bench import Results
from labkit.bench.estimates import Timed, estimate_all, with_estimates
from labkit.bench.suites.transpose import LADDER_PROBLEM, SUITE, case_name, measure_problem
from labkit.cuda import gpu_available
from labkit.errors import LabkitError
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, number
from labkit.labs.no_gpu import button_text, stand_in
from labkit.layout import AnyLayout, Layout, Swizzle, SwizzledLayout
from labkit.ops.estimated import estimate_transpose
from labkit.ops.simulated.checks import check_transpose
from labkit.ops.transpose import LADDER
from labkit.viz.stand_in import StandIn

MAX_SIDE = 32768

_SQUARE, _LARGE = Layout((32, 32), (32, 1)), Layout((64, 64), (64, 1))
# (thread, value) -> index: each thread of the vectorized rung stores a 4 x 4 square.
_SQUARES = Layout(((16, 16), (4, 4)), ((4, 256), (64, 1)))

# For floats: each rung's shared tile, and the access that crosses its rows.
TILES: dict[str, tuple[AnyLayout, Access]] = {
    "shared": (_SQUARE, Access.columns(_SQUARE)),
    "padded": (Layout((32, 32), (33, 1)), Access.columns(_SQUARE)),
    "swizzled": (SwizzledLayout(Swizzle(5, 0, 5), _SQUARE), Access.columns(_SQUARE)),
    "vectorized": (
        SwizzledLayout(Swizzle(4, 2, 6), _LARGE),
        Access.from_thread_value(_SQUARES, _LARGE, 4, "store"),
    ),
}


@dataclass(frozen=True)
class Params:
    rung: str = choice("shared", tuple(TILES), "rung")
    rows: int = number(8192, "matrix rows")
    columns: int = number(8192, "matrix columns")


def predict(params: Params) -> AccessReport:
    if params.rung not in TILES:
        raise LabkitError(f"rung is {params.rung!r}. Those with a tile are {', '.join(TILES)}.")
    _matrix_shape(params)  # refused as it is typed, not at the button
    layout, access = TILES[params.rung]
    return access.conflicts(layout, element_bits=32)


def run(params: Params) -> Results | StandIn:
    """The whole ladder on a float32 matrix of that size, estimated and timed.

    With no GPU it is estimated, and the chosen rung is simulated.
    """
    rows, columns = shape = _matrix_shape(params)
    case, nbytes = case_name(*shape, "float32"), 2 * 4 * rows * columns
    timed = [
        Timed(partial(estimate_transpose, shape, "float32", rung.name), case, rung.name, nbytes)
        for rung in LADDER
    ]
    if not gpu_available():
        job = partial(check_transpose, params.rung, rows, columns)
        recorded = SUITE.recorded().only(case_name(*LADDER_PROBLEM))
        return stand_in([job], recorded, estimates=estimate_all(case, timed, recorded, params.rung))
    results = SUITE.label(measure_problem(rows, columns, "float32", ladder=True))
    return with_estimates(results, case, timed, params.rung)


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict, run, button=button_text("Time the ladder"))


def _matrix_shape(params: Params) -> tuple[int, int]:
    rows = whole_number("rows", params.rows, 1, MAX_SIDE)
    return rows, whole_number("columns", params.columns, 1, MAX_SIDE)
