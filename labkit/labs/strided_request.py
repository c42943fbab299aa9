"""Lab: one request whose lanes are evenly spaced, on a real or a toy memory."""

from dataclasses import dataclass
from typing import Any

from labkit.analysis import BankReport, bank_conflicts
from labkit.analysis.banks.conflicts import WIDTHS_BYTES
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, slider
from labkit.labs.no_gpu import button_text, probe
from labkit.ops.bank_probe import BankMeasurement
from labkit.viz.stand_in import StandIn


@dataclass(frozen=True)
class Params:
    stride: int = slider(2, 0, 40, "stride")  # in accesses, so that every lane stays aligned
    width: int = choice(4, WIDTHS_BYTES, "bytes a lane")
    op: str = choice("load", ("load", "store"), "instruction")
    banks: int = choice(32, (4, 8, 16, 32), "banks and lanes")


def predict(params: Params) -> BankReport:
    addresses = [lane * params.stride * params.width for lane in range(params.banks)]
    return bank_conflicts(addresses, params.width, params.op, params.banks)


def run(params: Params) -> BankMeasurement | StandIn:
    return probe({f"stride {params.stride}": predict(params)})


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict, run, button=button_text("Measure on the GPU"))
