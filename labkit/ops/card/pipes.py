"""The clock, and the rate and the latency of each kind of instruction."""

import math
from dataclasses import dataclass

import numpy as np

from labkit.analysis.timing.occupancy import SCHEDULERS
from labkit.analysis.timing.pipes import kind_of, size_of
from labkit.cuda import Kernel, KernelRecord, count_opcodes, current_gpu, gpu_empty
from labkit.cuda.compile.machine_code import read_steps
from labkit.cuda.kernel import default_sm
from labkit.hardware import WARP_LANES
from labkit.ops.card.clock import seconds_each
from labkit.ops.instruction_rates import WGMMA_FP8, instruction_loop
from labkit.progress import track

REPEATS = 64
PIPES = KernelRecord(
    name="pipes",
    file="card/pipes.cu",
    entry="card_pipes",
    idea="one instruction over and over, for its rate and its latency",
    instructions=("FFMA",),
    threads=1024,
    defines={"OP": "FP32", "REPEATS": REPEATS, "FILLERS": 0},
)
KERNELS = (PIPES,)

# The kinds of analysis/timing/pipes.py, each with its -DOP and the architectures that have it.
_ALL = range(75, 1000)
OPS = {
    "FP32": ("FP32", _ALL),
    "integer": ("INTEGER", _ALL),
    "multiply": ("MULTIPLY", _ALL),
    "wide multiply": ("WIDE_MULTIPLY", _ALL),
    "FP16": ("FP16", _ALL),
    "FP64": ("FP64", _ALL),
    "special function": ("SPECIAL", _ALL),
    "double conversion": ("DOUBLE_CONVERSION", _ALL),
    "shuffle": ("SHUFFLE", _ALL),
    "reduction": ("REDUCTION", range(80, 1000)),
    "match": ("MATCH", _ALL),
    "barrier": ("BARRIER", _ALL),
    "shared load": ("SHARED_LOAD", _ALL),
    "shared float add": ("SHARED_FLOAT_ADD", _ALL),
    "constant load": ("CONSTANT_LOAD", _ALL),
    "HMMA": ("HMMA", _ALL),
    "IMMA": ("IMMA", _ALL),
    "BMMA": ("BMMA", range(75, 100)),
    "DMMA": ("DMMA", range(80, 1000)),
    "QMMA": ("QMMA", (89, *range(120, 1000))),
}
_MAY_TAKE_MORE_SLOTS = ("FP64", "wide multiply", "special function", "HMMA", "IMMA", "BMMA")
_FILLERS = 16
_FILLED_REPEATS = 16  # so that the loop stays in the instruction cache
_ROUNDS = 64
_BUSY_BITS = 0x3C3A3B39  # as any type, numbers near 1. Zeros would draw less power than real data
_WGMMA_MULTIPLY_ADDS = 16 * 256 * 32  # of one warp's instruction


@dataclass(frozen=True)
class PipeFigures:
    cycles: dict[str, float]
    latencies: dict[str, float]
    slots: dict[str, float]
    others: dict[str, float]  # by the fields of `Card`


def measure_pipes() -> PipeFigures:
    gpu, sm = current_gpu(), default_sm()
    results = gpu_empty((gpu.multiprocessors, PIPES.threads), np.uint32)

    def seconds(
        kernel: Kernel, warps: int, chains: int, operands: tuple[int, int] = (0, 0), rounds: int = 0
    ) -> float:
        """For each round."""

        def run(count: int) -> None:
            args = (chains, count, *operands, results)
            kernel.launch(gpu.multiprocessors, warps * WARP_LANES, args)

        return seconds_each(run, rounds or _ROUNDS * (1 if warps > 1 else 8))

    warps = PIPES.threads // WARP_LANES
    clock = REPEATS / seconds(PIPES.kernel(OP="CYCLE"), warps, 1, rounds=2**13)
    cycles, latencies = {}, {}
    for kind, (op, architectures) in track(OPS.items(), "timing instructions"):
        if sm in architectures:
            kernel, bits = PIPES.kernel(OP=op), _BUSY_BITS * kind.endswith("MMA")
            share = _product_size(kernel, kind) if bits else 1
            cycles[kind] = seconds(kernel, warps, 4, (bits, bits)) * clock / REPEATS / warps / share
            latencies[kind] = seconds(kernel, 1, 1, (bits, bits)) * clock / REPEATS

    def slots_with_fillers(kind: str) -> float:
        kernel = PIPES.kernel(OP=OPS[kind][0], FILLERS=_FILLERS, REPEATS=_FILLED_REPEATS)
        return seconds(kernel, warps, 4) * clock / _FILLED_REPEATS / warps * SCHEDULERS

    plain = slots_with_fillers("FP32")
    slots = {
        kind: max(slots_with_fillers(kind) - plain + 1, 1)
        for kind in _MAY_TAKE_MORE_SLOTS
        if cycles.get(kind, math.inf) * SCHEDULERS < _FILLERS  # or else its pipe would set the pace
    }
    if WGMMA_FP8.supports(sm):
        loops = {rounds: instruction_loop(WGMMA_FP8, rounds) for rounds in (8, 32)}
        each = seconds_each(lambda rounds: loops[rounds][0](), 32)
        instructions = loops[32][1] / 32 / 2 / _WGMMA_MULTIPLY_ADDS / gpu.multiprocessors
        cycles["wgmma"] = each * clock / instructions

    short_loop = PIPES.kernel(REPEATS=1)
    branch = seconds(short_loop, 1, 1, rounds=2**13) * clock - _stalls_of_a_turn(short_loop)
    barrier_warp = (cycles["barrier"] * warps - latencies["barrier"]) / (warps - 1)
    in_one_bank = (
        seconds(PIPES.kernel(OP="SHARED_LOAD"), 1, 1, (0, WARP_LANES - 1)) * clock / REPEATS
    )
    others = {
        "clock": clock,
        "branch": max(branch, 0),
        "barrier_warp": max(barrier_warp, 0),
        "bank_conflict": max((in_one_bank - latencies["shared load"]) / (WARP_LANES - 1), 1),
    }
    return PipeFigures(cycles, latencies, slots, others)


def _product_size(kernel: Kernel, kind: str) -> float:
    """An older card has only smaller products than the model counts in."""
    return size_of(
        next((each for each in count_opcodes(kernel.sass()) if kind_of(each) == kind), "")
    )


def _stalls_of_a_turn(kernel: Kernel) -> int:
    """What the assembler has planned for one turn of the kernel's shortest loop."""
    compiled, signature = kernel._compile(None)
    steps = read_steps(compiled.cubin, signature.symbol)
    loops = [steps[to : at + 1] for at, step in enumerate(steps) for to in step.targets if to < at]
    return min(sum(step.stall for step in loop) for loop in loops)
