"""What the GEMM benchmarks share: cold operands, ceilings, host time and workspace."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from labkit.bench.ceilings import COPY, device_copy
from labkit.bench.host_time import host_time
from labkit.bench.results import Measurement
from labkit.cuda import KernelRecord, cupy, current_gpu, time_on_gpu
from labkit.ops.instruction_rates import hardware_rate, instruction_loop
from labkit.packed import PackedTensor

Shape = tuple[int, int, int]

INSTRUCTION_CASE = "one instruction in a loop"
COPY_CASE = "memory, read plus written"
HOST_CASE = "host time of a warm call"
WORKSPACE_CASE = "workspace"

_MOST_COPIES = 16


def shape_text(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape))


def cold_copies(a: PackedTensor, b: PackedTensor) -> list[tuple[PackedTensor, PackedTensor]]:
    """Enough copies of the operands that, used in turn, none is still in the L2 cache."""
    count = min(2 * current_gpu().l2_bytes // (a.nbytes + b.nbytes) + 1, _MOST_COPIES)
    return [(a, b), *((a.copy(), b.copy()) for _ in range(count - 1))]


def in_turn(function: Callable[..., Any], operand_sets: Sequence[Any]) -> Callable[[], Any]:
    """A call of `function` that takes the next set of operands each time."""
    turns = itertools.cycle(operand_sets)
    return lambda: function(*next(turns))


def instruction_rates(loops: Sequence[KernelRecord], unit: str) -> list[Measurement]:
    """The rate of each loop that this card can run."""
    rates = []
    for loop in loops:
        if loop.supports(current_gpu().sm):
            run, operations = instruction_loop(loop)
            timing = time_on_gpu(run)
            rate = Measurement.rate(
                INSTRUCTION_CASE, loop.name, "ceiling", operations, unit, timing
            )
            most = hardware_rate(loop) / 1e12
            rates.append(
                replace(rate, value=most, low=None, high=None) if most > rate.value else rate
            )
    return rates


def copy_bandwidth() -> Measurement:
    nbytes = min(2**30, current_gpu().memory_bytes // 16)
    timing = time_on_gpu(device_copy(nbytes))
    return Measurement.rate(COPY_CASE, COPY, "ceiling", 2 * nbytes, "GB/s", timing)


def ceiling(
    case: str, operations: int, nbytes: int, instruction: Measurement, copy: Measurement
) -> Measurement:
    """The lower of an instruction's rate and what moving `nbytes` once allows."""
    memory_rate = operations / nbytes * copy.value / 1e3
    value = min(instruction.value, memory_rate)
    return replace(instruction, case=case, name="ceiling", value=value, low=None, high=None)


def overheads(
    name: str, call: Callable[[], Any], a: PackedTensor, b: PackedTensor
) -> Iterator[Measurement]:
    """What a call costs the host, and the GPU memory that it takes beyond its result."""
    yield host_time(HOST_CASE, name, call)

    pool = cupy().cuda.MemoryPool()  # a new pool keeps all it hands out, so its size is the peak
    with cupy().cuda.using_allocator(pool.malloc):
        result = call()
    cupy().cuda.get_current_stream().synchronize()
    share = (pool.total_bytes() - result.nbytes) / (a.nbytes + b.nbytes)
    yield Measurement(WORKSPACE_CASE, name, "ours", share, "times the operands")
