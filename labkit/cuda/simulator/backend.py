"""The back end that runs a plan on the simulator, and what such a run gives."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from labkit.cuda.border.owners import array_of, on_gpu
from labkit.cuda.device import Gpu
from labkit.cuda.plan import Address, Launch, Plan, Scalar, Struct, TensorMap
from labkit.cuda.record import Rung, find_rung
from labkit.errors import LabkitError
from labkit.hardware import MAX_SHARED_BYTES
from labkit.sim import SIMULATED_SM, Pointer, Simulation, UnsupportedError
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

    gpu = SIMULATED_GPU

    def __init__(self) -> None:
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
            args = [_argument(launch, argument, named) for argument in launch.args]
            simulation = launch.kernel.simulate(
                launch.blocks, launch.threads, args, shared_bytes=launch.shared_bytes
            )
            (self.preparations if launch.prepares else self.simulations).append(simulation)

    def raises_flag(self, plan: Plan, **named: Any) -> bool:
        flag = np.zeros(1, np.uint32)
        self.run(plan, flag=flag, **named)
        return bool(flag[0])


def _argument(launch: Launch, argument: Any, named: dict[str, Any]) -> Any:
    if isinstance(argument, Address):
        array = array_of(named[argument.name])
        require_on_cpu(array)
        return Pointer(array, argument.offset_bytes)
    if isinstance(argument, Scalar):
        return argument.dtype(named[argument.name])
    if isinstance(argument, Struct | TensorMap):
        raise UnsupportedError(
            f"{launch.kernel.name} takes a struct or a tensor map, and the simulator has no TMA."
        )
    return argument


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


def simulate(operation: Callable[..., Any], *args: Any, **options: Any) -> SimulatedRun:
    """Run `operation(backend, *args, **options)` with the simulator as its back end."""
    simulator = SimulatorBackend()
    result = operation(simulator, *args, **options)
    if not simulator.simulations:
        raise LabkitError("There is no data, so no kernel would run. Make each size at least 1.")
    return SimulatedRun(result, (*simulator.simulations, *simulator.preparations))


def portable(ladder: Sequence[Rung]) -> tuple[Rung, ...]:
    """The rungs that the simulator runs."""
    return tuple(rung for rung in ladder if rung.supports(SIMULATED_SM))


def choose_portable(ladder: Sequence[Rung], name: str | None) -> Rung:
    """The rung called `name`, or for None the highest that the simulator runs."""
    usable = portable(ladder)
    rung = usable[-1] if name is None else find_rung(ladder, name)
    if rung not in usable:
        names = ", ".join(f'"{each.name}"' for each in usable)
        raise LabkitError(
            f'The "{name}" kernel needs {rung.needs}, but the simulator runs sm_{SIMULATED_SM}. '
            f"Choose from {names}."
        )
    return rung
