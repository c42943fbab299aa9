"""Lab: choose a tile, a write and a read, and let the solver derive the swizzle."""

from dataclasses import dataclass
from typing import Any

from labkit.analysis import SwizzleSolution, find_swizzle
from labkit.analysis.banks.patterns import ELEMENT_BITS
from labkit.labs.binder import Lab
from labkit.labs.controls import choice
from labkit.labs.no_gpu import button_text, probe
from labkit.labs.tile_access import PATTERNS, SIDES, VECTORS, make_access
from labkit.layout import Layout
from labkit.ops.bank_probe import BankMeasurement
from labkit.viz import Picture, show
from labkit.viz.picture import text_html
from labkit.viz.stand_in import StandIn


@dataclass(frozen=True)
class Params:
    rows: int = choice(64, SIDES, "rows")
    columns: int = choice(64, (*SIDES, 512, 1024), "columns")
    element_bits: int = choice(16, ELEMENT_BITS, "element bits")
    write: str = choice("rows", PATTERNS, "write walks")
    write_vector: int = choice(8, VECTORS, "write vector")
    read: str = choice("matrices", PATTERNS, "read walks")
    read_vector: int = choice(1, VECTORS, "read vector")


def predict(params: Params) -> SwizzleSolution:
    tile = Layout((params.rows, params.columns), (params.columns, 1))
    write = make_access(tile, params.write, params.write_vector, "store", params.element_bits)
    read = make_access(tile, params.read, params.read_vector, "load", params.element_bits)
    return find_swizzle(tile, [write, read], params.element_bits)


def run(params: Params) -> BankMeasurement | StandIn:
    """The worst request of each access, before and after."""
    solution = predict(params)
    requests = {}
    for role, *reports in zip(("write", "read"), solution.before, solution.after, strict=True):
        for when, report in zip(("before", "after"), reports, strict=True):
            requests[f"{role}, {when}"] = report.request(report.worst_request)
    return probe(requests)


def draw(thing: SwizzleSolution | BankMeasurement | StandIn) -> Picture:
    if not isinstance(thing, SwizzleSolution):
        return show(thing)
    # As text, so that the code can be copied.
    text = text_html(str(thing))
    return Picture.from_html(show(thing, steps=False).html + text, thing.summary)


def lab(**params: Any) -> Lab:
    return Lab(
        Params(**params),
        predict,
        run,
        draw=draw,
        button=button_text("Measure on the GPU"),
        unused=_unused,
    )


def _unused(params: Params) -> list[str]:
    return [f"{role}_vector" for role in ("write", "read") if getattr(params, role) == "matrices"]
