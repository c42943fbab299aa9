"""Lab: how many bits your card's FP8 accumulator keeps."""

from dataclasses import dataclass
from typing import Any

from labkit.cuda import cupy
from labkit.labs.binder import Lab
from labkit.labs.controls import choice
from labkit.labs.gemm_shared import FASTEST, chosen_rung
from labkit.ops.accumulator_probe import AccumulatorReport, probe_accumulator
from labkit.ops.gemm.fp8_ladder import LADDER


@dataclass(frozen=True)
class Params:
    format: str = choice("e4m3", ("e4m3", "e5m2"), "format")
    kernel: str = choice(FASTEST, (FASTEST, *(rung.name for rung in LADDER)), "kernel")


def predict(params: Params) -> AccumulatorReport:
    return probe_accumulator("cpu", format=params.format)


def run(params: Params) -> AccumulatorReport:
    cupy()  # with no GPU, this says why
    return probe_accumulator("gpu", chosen_rung(LADDER, params.kernel), params.format)


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict, run, button="Measure on my GPU")
