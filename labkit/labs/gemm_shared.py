"""What the GEMM labs share: limits on the shape, and figures from this card or from the record."""

import math
from functools import cache

from labkit.analysis.roofline import Roofline
from labkit.bench import Measurement, Results, Suite
from labkit.bench.ceilings import COPY
from labkit.bench.gemm_shared import (
    COPY_CASE,
    INSTRUCTION_CASE,
    Shape,
    copy_bandwidth,
    instruction_rates,
    shape_text,
)
from labkit.cuda import KernelRecord, choose_rung, current_gpu, find_rung, gpu_available
from labkit.cuda.simulator.backend import portable
from labkit.errors import LabkitError
from labkit.labs import controls
from labkit.labs.no_gpu import too_new

FASTEST = "fastest here"

# They keep a run of the slowest rung within seconds. The GEMMs themselves take far more.
LARGEST_SIDE, LARGEST_K = 16384, 131072


def check_shape(m: int, n: int, k: int) -> Shape:
    for name, size, limit in (("M", m, LARGEST_SIDE), ("N", n, LARGEST_SIDE), ("K", k, LARGEST_K)):
        if not 1 <= size <= limit:
            raise LabkitError(f"{name} is {size:,}, but this lab takes 1 to {limit:,}.")
    return m, n, k


def nearest_shape(shape: Shape, shapes: tuple[Shape, ...]) -> Shape:
    """
    >>> nearest_shape((100, 9000, 8000), ((4096, 4096, 4096), (128, 8192, 8192)))
    (128, 8192, 8192)
    """

    def distance(other: Shape) -> float:
        return sum(abs(math.log(x / y)) for x, y in zip(shape, other, strict=True))

    return min(shapes, key=distance)


@cache
def limits_of_this_card(
    loops: tuple[KernelRecord, ...], unit: str
) -> tuple[list[Measurement], Measurement]:
    return instruction_rates(loops, unit), copy_bandwidth()


@cache
def _recorded(suite: Suite) -> Results:
    """Read once: checking the record against the kernels' sources takes longer than a redraw."""
    return suite.recorded()


def recorded_roofline(
    suite: Suite, shape: Shape, nbytes: int, loop: KernelRecord, unit: str
) -> Roofline:
    recorded = _recorded(suite)
    return Roofline(
        problem=shape_text(shape),
        operations=2 * math.prod(shape),
        nbytes=nbytes,
        instruction=loop.name,
        instruction_rate=recorded.value(INSTRUCTION_CASE, loop.name),
        unit=unit,
        memory_gb_per_s=recorded.value(COPY_CASE, COPY),
        origin=recorded.provenance,
    )


def kernel_choice(ladder: tuple[KernelRecord, ...]) -> str:
    """The field of a lab's parameters that chooses a rung."""
    return controls.choice(FASTEST, (FASTEST, *(rung.name for rung in ladder)), "kernel")


def simulated_rung(ladder: tuple[KernelRecord, ...], choice: str) -> str:
    """The name of the rung to simulate for a menu's choice."""
    return portable(ladder)[-1].name if choice == FASTEST else choice


def chosen_rung(ladder: tuple[KernelRecord, ...], choice: str) -> str:
    """The name of the rung that a menu's choice stands for, even if the card lacks it."""
    if choice != FASTEST:
        return find_rung(ladder, choice).name
    return (choose_rung(ladder, None, current_gpu()) if gpu_available() else ladder[-1]).name


def card_lacks(ladder: tuple[KernelRecord, ...], name: str) -> list[str]:
    """A note, if there is a GPU and it cannot run this rung. A lab then does as with no GPU."""
    rung = find_rung(ladder, name)
    if not gpu_available() or rung.supports(current_gpu().sm):
        return []
    return [too_new(f'The "{name}" kernel', rung.needs)]
