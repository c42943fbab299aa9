"""Lab: how many bits your card's FP8 accumulator keeps."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from labkit.cuda import gpu_available
from labkit.labs.binder import Lab
from labkit.labs.controls import choice
from labkit.labs.gemm_shared import card_lacks, chosen_rung, kernel_choice, simulated_rung
from labkit.labs.no_gpu import button_text, stand_in
from labkit.ops.accumulator_probe import MOST_BITS, AccumulatorReport, probe_accumulator
from labkit.ops.gemm.fp8_ladder import LADDER
from labkit.ops.simulated.checks import check_gemm_fp8
from labkit.viz.stand_in import StandIn

_NEEDS_A_CARD = (
    "The simulator adds as an H100 does, like the prediction above, so only a GPU can show how "
    "many bits another card keeps."
)

# An H100 has no FP8 mma.sync. Its assembler multiplies halves, and adds on the CUDA cores.
_ADD_IN_FLOAT32 = ("cores", "mma")


@dataclass(frozen=True)
class Params:
    format: str = choice("e4m3", ("e4m3", "e5m2"), "format")
    kernel: str = kernel_choice(LADDER)


def predict(params: Params) -> AccumulatorReport:
    """What the chosen rung keeps on an H100."""
    rung = chosen_rung(LADDER, params.kernel)
    origin = f'Predicted for kernel "{rung}" on an H100'
    if rung in _ADD_IN_FLOAT32:
        return AccumulatorReport(origin, survives=(True,) * MOST_BITS, agreement=None)
    return replace(probe_accumulator("cpu", format=params.format), origin=origin)


def run(params: Params) -> AccumulatorReport | StandIn:
    lacks = card_lacks(LADDER, chosen_rung(LADDER, params.kernel))
    if lacks or not gpu_available():
        rung = simulated_rung(LADDER, params.kernel)
        job = partial(check_gemm_fp8, rung, (16, 16, 64), params.format)
        return stand_in([job], notes=[*lacks, _NEEDS_A_CARD])
    return probe_accumulator("gpu", chosen_rung(LADDER, params.kernel), params.format)


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict, run, button=button_text("Measure on my GPU"))
