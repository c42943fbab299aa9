"""Loops of one instruction, whose rates are the ceilings of the GEMM rungs."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from labkit.cuda import KernelRecord, cupy, current_gpu, gpu_empty, to_gpu

_POPCOUNTS_A_CLOCK = 16  # for each multiprocessor, from sm_75 on
_DATA_BYTES = (64 + 256) * 128


def _loop(name: str, instruction: str, **fields: Any) -> KernelRecord:
    return KernelRecord(
        name=name,
        file="ceilings/instruction_loop.cu",
        entry="instruction_loop",
        idea=f"nothing but {name}",
        defines={"INSTRUCTION": instruction, "A_FORMAT": "e4m3", "B_FORMAT": "e4m3"},
        **fields,
    )


# A loop's `tile` is the M x N x K that one block multiplies in a round. Blackwell is left out of
# the 1-bit loops, having no such instruction to measure.
POPCOUNT = _loop("popcount", "POPCOUNT", tile=(256, 8, 32), instructions=("POPC",))
MMA_XOR = _loop(
    "mma.sync XOR", "MMA_XOR", tile=(8 * 16, 8 * 8, 256), instructions=("BMMA",), max_sm=90
)
MMA_AND = _loop(
    "mma.sync AND",
    "MMA_AND",
    tile=(8 * 16, 8 * 8, 256),
    instructions=("BMMA.168256.AND",),
    min_sm=80,
    max_sm=90,
)
WGMMA_AND = _loop(
    "wgmma AND", "WGMMA_AND", tile=(128, 256, 1024), instructions=("BGMMA",), min_sm=90, max_sm=90
)
FMA = _loop("float32 multiply-add", "FMA", tile=(256, 32, 1), instructions=("FFMA",))
MMA_FP8 = _loop(
    "mma.sync E4M3",
    "MMA_FP8",
    tile=(8 * 16, 8 * 8, 32),
    instructions=("QMMA.16832",),
    instructions_on=dict.fromkeys((90, 100), ("HMMA.16816",)),
    min_sm=89,
)
WGMMA_FP8 = _loop(
    "wgmma E4M3", "WGMMA_FP8", tile=(128, 256, 128), instructions=("QGMMA",), min_sm=90, max_sm=90
)
BIT_LOOPS = (POPCOUNT, MMA_XOR, MMA_AND, WGMMA_AND)
FP8_LOOPS = (FMA, MMA_FP8, WGMMA_FP8)
KERNELS = (*BIT_LOOPS, *FP8_LOOPS)

# Blocks for each multiprocessor, and rounds for each block. A run of milliseconds hides the cost of
# the launch, and many short blocks leave no multiprocessor idle at the end. The tensor cores' runs
# are shorter, since a long one would lower the clocks.
_SIZES = {
    POPCOUNT.name: (512, 256),
    MMA_XOR.name: (128, 256),
    MMA_AND.name: (128, 256),
    WGMMA_AND.name: (4, 512),
    FMA.name: (512, 256),
    MMA_FP8.name: (128, 256),
    WGMMA_FP8.name: (4, 512),
}


def random_operands(loop: KernelRecord) -> np.ndarray:
    """The bytes that the loop multiplies, the same on every call."""
    rng = np.random.default_rng(0)
    if loop is FMA:
        return rng.standard_normal(_DATA_BYTES // 4, np.float32).view(np.uint8)
    if loop in FP8_LOOPS:
        return rng.standard_normal(_DATA_BYTES).astype(ml_dtypes.float8_e4m3fn).view(np.uint8)
    return rng.integers(0, 256, _DATA_BYTES, np.uint8)


def hardware_rate(loop: KernelRecord) -> float:
    """The operations a second that the card's units can do, or 0 where that is not known.

    A loop keeps the popcount units 98% busy, and the tiled rung 99%, so the loop is no ceiling.
    """
    if loop is not POPCOUNT:
        return 0
    clocks_a_second = 1e3 * cupy().cuda.Device().attributes["ClockRate"]
    words_a_second = _POPCOUNTS_A_CLOCK * current_gpu().multiprocessors * clocks_a_second
    return 2 * 32 * words_a_second


def instruction_loop(
    loop: KernelRecord, rounds: int | None = None
) -> tuple[Callable[[], Any], int]:
    """A call that runs the loop on the whole card, and its operations: two a multiply-add."""
    blocks_each, full_rounds = _SIZES[loop.name]
    rounds = rounds or full_rounds
    blocks = blocks_each * current_gpu().multiprocessors
    operands, results = to_gpu(random_operands(loop)), gpu_empty((blocks, loop.threads), np.int32)

    def run() -> Any:
        loop.kernel().launch(blocks, loop.threads, (operands, rounds, results))
        return results

    m, n, k = loop.tile
    return run, 2 * m * n * k * rounds * blocks
