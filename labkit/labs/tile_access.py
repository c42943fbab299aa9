"""Lab: pad or swizzle a tile by hand, and step through the requests of an access."""

from dataclasses import dataclass, replace
from typing import Any

from labkit.analysis import Access, AccessReport
from labkit.analysis.banks.patterns import ELEMENT_BITS
from labkit.errors import LabkitError
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, slider
from labkit.labs.no_gpu import button_text, probe
from labkit.layout import AnyLayout, Layout, Swizzle, SwizzledLayout
from labkit.ops.bank_probe import BankMeasurement
from labkit.viz import Picture, show
from labkit.viz.canvas.links import Places
from labkit.viz.stand_in import StandIn

PATTERNS = ("rows", "columns", "matrices")
SIDES = (8, 16, 24, 32, 48, 64, 96, 128, 256)
VECTORS = (1, 2, 4, 8, 16, 32, 64, 128)


@dataclass(frozen=True)
class Params:
    rows: int = choice(32, SIDES, "rows")
    columns: int = choice(32, SIDES, "columns")
    element_bits: int = choice(32, ELEMENT_BITS, "element bits")
    pattern: str = choice("columns", PATTERNS, "lanes walk")
    vector: int = choice(1, VECTORS, "elements a lane")
    op: str = choice("load", ("load", "store"), "instruction")
    padding: int = slider(0, 0, 32, "row padding")
    bits: int = slider(0, 0, 5, "swizzle B")
    base: int = slider(0, 0, 7, "swizzle M")
    shift: int = slider(5, 1, 8, "swizzle S")
    request: int = slider(0, 0, 63, "request")


@dataclass(frozen=True)
class Step:
    """An access's report, and the request of it that is on show."""

    report: AccessReport
    request: int


def make_access(tile: Layout, pattern: str, vector: int, op: str, element_bits: int) -> Access:
    """A ready-made access by its name in `PATTERNS`. Matrices bring their own vector."""
    if pattern not in PATTERNS:
        raise LabkitError(f"pattern is {pattern!r}. Choose from {', '.join(PATTERNS)}.")
    if pattern == "matrices":
        return Access.ldmatrix(tile, element_bits, "stmatrix" if op == "store" else "ldmatrix")
    return (Access.rows if pattern == "rows" else Access.columns)(tile, vector, op)


def predict(params: Params) -> Step:
    tile = Layout((params.rows, params.columns), (params.columns + params.padding, 1))
    layout: AnyLayout = tile
    if params.bits:
        layout = SwizzledLayout(Swizzle(params.bits, params.base, params.shift), tile)
    access = make_access(tile, params.pattern, params.vector, params.op, params.element_bits)
    report = access.conflicts(layout, params.element_bits)
    # The slider is longer than some accesses, so it wraps round.
    return Step(report, params.request % len(report.placement.indices))


def run(params: Params) -> BankMeasurement | StandIn:
    step = predict(params)
    return probe({f"request {step.request}": step.report.request(step.request)})


def draw(thing: Step | BankMeasurement | StandIn) -> Picture:
    return show(thing.report, request=thing.request) if isinstance(thing, Step) else show(thing)


def click(params: Params, places: Places) -> Params:
    if "request and lane" not in places:
        return params
    return replace(params, request=places["request and lane"][0])


def lab(**params: Any) -> Lab:
    return Lab(
        Params(**params),
        predict,
        run,
        draw=draw,
        button=button_text("Measure on the GPU"),
        unused=_unused,
        click=click,
        click_hint="Click a cell to show its request, and to light its lane and its bank.",
    )


def _unused(params: Params) -> list[str]:
    return ["vector"] if params.pattern == "matrices" else []
