"""Lab: match image patches with the 1-bit GEMM, and compare its rungs."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from labkit.analysis.roofline import Roofline
from labkit.bench.gemm_shared import shape_text
from labkit.bench.suites.gemm_b1 import SHAPES, SUITE, UNIT, compare
from labkit.cuda import gpu_available, to_gpu
from labkit.formats import bytes_needed
from labkit.labs import patches
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, number
from labkit.labs.gemm_shared import (
    check_shape,
    chosen_rung,
    kernel_choice,
    limits_of_this_card,
    nearest_shape,
    recorded_roofline,
    simulated_rung,
)
from labkit.labs.no_gpu import button_text, stand_in
from labkit.ops import instruction_rates as loops
from labkit.ops.gemm.b1 import OPERATIONS
from labkit.ops.gemm.b1.ladder import LADDER
from labkit.ops.simulated.checks import check_gemm_b1
from labkit.progress import stage
from labkit.viz.charts import Comparison
from labkit.viz.stand_in import StandIn

_INSTRUCTIONS = {
    "naive": loops.POPCOUNT,
    "tiled": loops.POPCOUNT,
    "mma_xor": loops.MMA_XOR,
    "mma_and": loops.MMA_AND,
    "pipelined": loops.MMA_AND,
    "wgmma": loops.WGMMA_AND,
    "tuned": loops.WGMMA_AND,
}


@dataclass(frozen=True)
class Params:
    m: int = number(8192, "M: patches")
    n: int = number(8192, "N: patches")
    k: int = number(8192, "K: bits")
    op: str = choice("xor", OPERATIONS, "operation")
    kernel: str = kernel_choice(LADDER)


def predict(params: Params) -> Roofline:
    """The most that the rung's instruction, and memory, allow on the recorded card."""
    shape = check_shape(params.m, params.n, params.k)
    m, n, k = shape
    nbytes = bytes_needed((m + n) * k, 1) + 4 * m * n
    instruction = _INSTRUCTIONS[chosen_rung(LADDER, params.kernel)]
    return recorded_roofline(SUITE, shape, nbytes, instruction, UNIT)


def run(params: Params) -> Comparison | StandIn:
    """Every rung and peer on descriptors of the photograph, each checked before it is timed.

    With no GPU, the chosen rung is simulated on a corner of the problem.
    """
    shape = check_shape(params.m, params.n, params.k)
    m, n, k = shape
    rung = chosen_rung(LADDER, params.kernel)
    if not gpu_available():
        case = shape_text(nearest_shape(shape, SHAPES))
        note = 'These figures are for the nearest recorded shape, with op="xor".'
        job = partial(check_gemm_b1, simulated_rung(LADDER, params.kernel), shape, params.op)
        return stand_in([job], Comparison(SUITE.recorded().only(case), rung, note))

    with stage("describing the patches"):
        a = patches.descriptors(to_gpu(patches.patches(patches.second_photograph(), m)), k)
        b = patches.descriptors(to_gpu(patches.patches(patches.photograph(), n)), k)
    limits = limits_of_this_card(loops.BIT_LOOPS, UNIT)
    with stage("checking the rungs"):
        results = SUITE.label(compare(a, b, params.op, *limits))
    note = f'op="{params.op}". All rungs gave the same result, and sampled rows match the CPU.'
    return Comparison(results, rung, note)


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict, run, button=button_text("Run on the GPU"))
