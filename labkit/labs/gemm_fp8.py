"""Lab: the FP8 GEMM's rungs and cuBLASLt, where a shape stands on the roofline, and its tile."""

import math
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from labkit.analysis.roofline import Roofline
from labkit.bench.estimates import Timed, estimate_all, with_estimates
from labkit.bench.suites.gemm_fp8 import SHAPES, SUITE, UNIT, case_name, compare, random_operands
from labkit.cuda import gpu_available
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, number
from labkit.labs.gemm_shared import (
    card_lacks,
    check_shape,
    chosen_rung,
    kernel_choice,
    limits_of_this_card,
    nearest_shape,
    recorded_roofline,
    simulated_rung,
)
from labkit.labs.no_gpu import button_text, stand_in
from labkit.ops.estimated import estimate_gemm_fp8
from labkit.ops.gemm.fp8_ladder import LADDER
from labkit.ops.gemm.fp8_relay import Relay, choose_relay
from labkit.ops.gemm.fp8_tiles import TileCost, rank_tiles
from labkit.ops.instruction_rates import FMA, FP8_LOOPS, MMA_FP8, WGMMA_FP8
from labkit.ops.simulated.checks import check_gemm_fp8
from labkit.progress import stage
from labkit.viz.charts import Comparison
from labkit.viz.stand_in import StandIn

_INSTRUCTIONS = {"cores": FMA, "mma": MMA_FP8, "wgmma": WGMMA_FP8, "tuned": WGMMA_FP8}


@dataclass(frozen=True)
class Params:
    m: int = number(4096, "M")
    n: int = number(4096, "N")
    k: int = number(4096, "K")
    accumulate: str = choice("promoted", ("promoted", "fast"), "accumulate")
    kernel: str = kernel_choice(LADDER)


@dataclass(frozen=True)
class TiledRoofline(Roofline):
    tile: TileCost | Relay

    def __str__(self) -> str:
        return f"{super().__str__()} The tuned rung takes {self.tile}."


def predict(params: Params) -> Roofline:
    """The most that the rung's instruction, and memory, allow on the recorded card."""
    shape = check_shape(params.m, params.n, params.k)
    m, n, k = shape
    nbytes = (m + n) * k + 2 * m * n  # the results are bfloat16
    rung = chosen_rung(LADDER, params.kernel)
    line = recorded_roofline(SUITE, shape, nbytes, _INSTRUCTIONS[rung], UNIT)
    if rung != "tuned":
        return line
    relay = choose_relay(*shape) if params.accumulate == "promoted" else None
    return TiledRoofline(**asdict(line), tile=relay or rank_tiles(*shape)[0])


def run(params: Params) -> Comparison | StandIn:
    """Every rung and cuBLASLt on random E4M3 values, each checked before it is timed.

    The chosen rung is estimated too. With no GPU, it is simulated on a corner of the problem.
    """
    shape = check_shape(params.m, params.n, params.k)
    rung = chosen_rung(LADDER, params.kernel)
    problem = case_name(shape, params.accumulate)
    estimate = partial(
        estimate_gemm_fp8, shape, rung, accumulate=params.accumulate, out_dtype="bfloat16"
    )
    timed = [Timed(estimate, problem, rung, work=2 * math.prod(shape))]
    if (lacks := card_lacks(LADDER, rung)) or not gpu_available():
        case = case_name(nearest_shape(shape, SHAPES), params.accumulate)
        note = "These figures are for the nearest recorded shape."
        job = partial(check_gemm_fp8, simulated_rung(LADDER, params.kernel), shape)
        recorded = SUITE.recorded().only(case)
        estimates = estimate_all(problem, timed, recorded, rung)
        return stand_in([job], Comparison(recorded, rung, note), lacks, estimates)

    limits = limits_of_this_card(FP8_LOOPS, UNIT)
    with stage("checking the rungs"):
        results = SUITE.label(compare(*random_operands(shape), params.accumulate, *limits))
    results = with_estimates(results, problem, timed, rung)
    return Comparison(results, rung, "Each result was checked against float32 sums.")


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict, run, button=button_text("Run on the GPU"))
