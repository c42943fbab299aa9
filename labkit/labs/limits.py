"""Lab: choose a kernel and its grid, work its time out by hand, and then ask the model."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from labkit.analysis.coalescing import SECTOR_BYTES
from labkit.analysis.timing.by_hand import ByHand, Working
from labkit.analysis.timing.card import Card, find_card
from labkit.analysis.timing.occupancy import find_occupancy
from labkit.analysis.timing.table import TimeTable
from labkit.arithmetic import ceil_div
from labkit.bench.suites.limits import BLOCKS, THREADS, compare
from labkit.hardware import WARP_LANES
from labkit.labs.binder import Lab
from labkit.labs.controls import choice
from labkit.labs.no_gpu import button_text
from labkit.ops.limits import KERNELS, SCORES, SINGLE, LossLaunch

_NBYTES = 4 * SCORES


@dataclass(frozen=True)
class Params:
    kernel: str = choice("floats", [rung.name for rung in KERNELS], "kernel")
    blocks: int = choice(132, BLOCKS, "blocks")
    threads: int = choice(256, THREADS, "threads a block")


def predict(params: Params) -> ByHand:
    """Three of the model's rules. They know nothing of the kernel's arithmetic."""
    launch, card = LossLaunch(params.kernel, params.blocks, params.threads), _h100()
    blocks, warps = launch.grid(), launch.grid() * launch.threads // WARP_LANES
    occupancy = find_occupancy(card, blocks, launch.threads, registers=None, shared_bytes=0)
    waves = ceil_div(blocks, occupancy.blocks * card.multiprocessors)
    loads = ceil_div(_NBYTES, blocks * launch.threads * launch.load_bytes)
    trip, sectors = card.dram_latency / card.clock, _NBYTES // SECTOR_BYTES
    rules = {
        "DRAM": Working(((sectors, "sector"),), card.dram_read_sector),
        "atomics": Working(((warps, "update"),), card.atomic_float),
        "latency": Working(((waves, "wave"), (loads, "load")), trip),
    }
    return ByHand(str(launch), card.name, rules, card.launch, occupancy)


def run(params: Params) -> TimeTable:
    """The whole model, beside the time on this machine's GPU, or else on the recorded one."""
    launch = LossLaunch(params.kernel, params.blocks, params.threads)
    return compare({str(launch): launch}, chosen=str(launch))


def lab(**params: Any) -> Lab:
    button = button_text("Estimate it, and time it")
    return Lab(Params(**params), predict, run, button=button, unused=_unused)


def _unused(params: Params) -> tuple[str, ...]:
    return ("blocks",) if params.kernel == SINGLE.name else ()


@cache
def _h100() -> Card:
    return find_card("H100")
