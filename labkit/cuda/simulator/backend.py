"""The back end that runs a plan on the simulator, and what such a run gives."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from labkit.arithmetic import whole_number
from labkit.cuda.border.owners import array_of, on_gpu
from labkit.cuda.device import Gpu
from labkit.cuda.plan import Address, Plan, Scalar, Struct, TensorMap, size_and_alignment
from labkit.cuda.record import Rung, find_rung
from labkit.errors import LabkitError
from labkit.hardware import MAX_SHARED_BYTES
from labkit.sim import HOPPER_SM, SIMULATED_SM, Pointer, Simulation, WithPointers
from labkit.sim.hopper.tensor_maps import encode_map
from labkit.sim.launch import H100_MULTIPROCESSORS
from labkit.sim.memory.contents import MAX_GLOBAL_BYTES

SIMULATED_GPU = Gpu(
    name="the simulator",
    sm=SIMULATED_SM,
    multiprocessors=1,
    memory_bytes=MAX_GLOBAL_BYTES,
    l2_bytes=0,
    shared_bytes_per_block=MAX_SHARED_BYTES,
)
_GARBAGE_BYTE = 0xA5  # as on a GPU, a kernel cannot count on fresh memory being zero


class SimulatorBackend:
    """Runs plans on NumPy arrays, and keeps the simulation of each launch."""

    def __init__(self, gpu: Gpu = SIMULATED_GPU) -> None:
        self.gpu = gpu
        self.simulations: list[Simulation] = []
        self.preparations: list[Simulation] = []

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        if (nbytes := math.prod(shape) * np.dtype(dtype).itemsize) > MAX_GLOBAL_BYTES:
            raise LabkitError(
                f"An array of shape {shape} takes {nbytes:,} bytes, but the simulator has "
                f"{MAX_GLOBAL_BYTES:,}. Use a smaller size."
            )
        array = np.empty(shape, dtype)
        array.reshape(-1).view(np.uint8).fill(_GARBAGE_BYTE)
        return array

    def take(self, array: Any) -> np.ndarray:
        require_on_cpu(array)
        return np.asarray(array, order="C")

    def address(self, array: Any) -> int:
        return 0  # each array becomes an aligned allocation of its own

    def run(self, plan: Plan, **named: Any) -> None:
        for launch in reversed(plan.launches):
            launch.kernel._on_simulator()  # which names an instruction that it lacks, if any
        for name, nbytes in plan.workspace.items():
            named[name] = self.empty((nbytes,), np.uint8)
        for launch in plan.launches:
            args = [simulated_argument(argument, named) for argument in launch.args]
            simulation = launch.kernel.simulate(
                launch.blocks, launch.threads, args, shared_bytes=launch.shared_bytes
            )
            (self.preparations if launch.prepares else self.simulations).append(simulation)

    def raises_flag(self, plan: Plan, **named: Any) -> bool:
        flag = np.zeros(1, np.uint32)
        self.run(plan, flag=flag, **named)
        return bool(flag[0])


def simulated_argument(argument: Any, named: dict[str, Any]) -> Any:
    if isinstance(argument, Address):
        array = array_of(named[argument.name])
        require_on_cpu(array)
        return Pointer(array, argument.offset_bytes)
    if isinstance(argument, Scalar):
        return argument.dtype(named[argument.name])
    if isinstance(argument, Struct | TensorMap):
        data = bytearray(size_and_alignment(argument)[0])
        pointers = tuple(_lay_out(argument, named, memoryview(data), 0))
        return WithPointers(bytes(data), pointers)
    return argument


def _lay_out(
    field: Any, named: dict[str, Any], data: memoryview, at: int
) -> list[tuple[int, Pointer]]:
    """Write a struct's field at its place, and give the places of the pointers in it."""
    if isinstance(field, Struct):
        parts = (
            _lay_out(value, named, data, at + field.offsets[name])
            for name, value in field.fields.items()
        )
        return [pointer for part in parts for pointer in part]
    if isinstance(field, TensorMap):
        if field.start is not None:
            encoded = encode_map(0, field.geometry)
            data[at : at + len(encoded)] = encoded
        field = field.start
    if isinstance(field, Address):
        return [(at, simulated_argument(field, named))]
    if field is not None:
        number = simulated_argument(field, named).tobytes()
        data[at : at + len(number)] = number
    return []


def require_on_cpu(*arrays: Any) -> None:
    if any(map(on_gpu, arrays)):
        raise LabkitError("The simulator takes data on the CPU, but this is on the GPU. Move it.")


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedRun:
    """What a rung computed, and the simulation of each of its launches, the main one first."""

    result: Any
    launches: tuple[Simulation, ...]

    @property
    def simulation(self) -> Simulation:
        return self.launches[0]

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.launches))


def simulate(
    operation: Callable[..., Any], *args: Any, gpu: Gpu = SIMULATED_GPU, **options: Any
) -> SimulatedRun:
    """Run `operation(backend, *args, **options)` with the simulator as its back end."""
    simulator = SimulatorBackend(gpu)
    result = operation(simulator, *args, **options)
    if not simulator.simulations:
        raise LabkitError("There is no data, so no kernel would run. Make each size at least 1.")
    return SimulatedRun(result, (*simulator.simulations, *simulator.preparations))


def portable(ladder: Sequence[Rung]) -> tuple[Rung, ...]:
    """The rungs that need no Hopper."""
    return tuple(rung for rung in ladder if rung.supports(SIMULATED_SM))


def choose_portable(ladder: Sequence[Rung], name: str | None) -> Rung:
    """The rung called `name`, or for None the highest that needs no Hopper."""
    return portable(ladder)[-1] if name is None else find_rung(ladder, name)


def card_for(rungs: Sequence[Rung], multiprocessors: int = H100_MULTIPROCESSORS) -> Gpu:
    """The card to plan for. Hopper's kernels choose their tiles by its `multiprocessors`."""
    multiprocessors = whole_number("multiprocessors", multiprocessors, 1, 1024)
    if portable(rungs):
        return SIMULATED_GPU
    return replace(SIMULATED_GPU, sm=HOPPER_SM, multiprocessors=multiprocessors)
