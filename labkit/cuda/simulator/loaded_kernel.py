"""A kernel loaded on the simulator. It accepts the arguments that a real launch accepts."""

import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from labkit import sim
from labkit.arithmetic import whole_number
from labkit.cuda.border.arrays import on_gpu
from labkit.cuda.compile.compiler import Compiled
from labkit.cuda.compile.machine_code import opcodes_by_ptx_line
from labkit.cuda.compile.signature import Parameter, Signature
from labkit.cuda.compile.source import Source
from labkit.cuda.compile.unset_marks import build_with_marks
from labkit.cuda.gpu.loaded_kernel import MAX_BLOCK, MAX_GRID, Dimensions, dimensions
from labkit.errors import CompileError, LabkitError
from labkit.hardware import MAX_SHARED_BYTES
from labkit.sim import LaunchShape, Pointer
from labkit.sim.memory.contents import Argument

_HOPPER_SM = 90


class SimulatedKernel:
    def __init__(
        self, name: str, source: Source, compile_for: Callable[[int], tuple[Compiled, Signature]]
    ) -> None:
        self._name = name
        try:
            compiled, self._signature = compile_for(sim.SIMULATED_SM)
        except CompileError:
            # If the kernel compiles for Hopper, let the simulator name what it lacks, and the line.
            with suppress(CompileError):
                compiled, signature = compile_for(_HOPPER_SM)
                try:
                    sim.load(compiled.ptx, signature.symbol, source.text)
                except sim.UnsupportedError as refusal:
                    raise refusal from None
            raise
        symbol = self._signature.symbol
        self._simulator = sim.Simulator(
            compiled.ptx,
            symbol,
            name=name,
            source=source.text,
            marked=build_with_marks(source, name if compiled.symbol else "", compiled),
            machine_code=lambda: opcodes_by_ptx_line(compiled.cubin, symbol),
        )

    def run(
        self,
        grid: Dimensions,
        block: Dimensions,
        args: Sequence[Any],
        shared_bytes: int,
        budget: int,
    ) -> sim.Simulation:
        launch = simulated_launch(grid, block, shared_bytes)
        arguments = simulated_arguments(self._name, self._signature, args)
        return self._simulator.run(launch, arguments, budget)


def simulated_launch(grid: Dimensions, block: Dimensions, shared_bytes: int) -> LaunchShape:
    return LaunchShape(
        tuple(map(int, dimensions("grid", grid, MAX_GRID))),
        tuple(map(int, dimensions("block", block, MAX_BLOCK))),
        whole_number("shared_bytes", shared_bytes, 0, MAX_SHARED_BYTES),
    )


def simulated_arguments(name: str, signature: Signature, args: Sequence[Any]) -> list[Argument]:
    if not isinstance(args, tuple | list):
        raise LabkitError(
            f"args is a {type(args).__name__}, but must be a tuple or a list. "
            "Write a single argument as (x,)."
        )
    if len(args) != len(signature.parameters):
        raise LabkitError(
            f"{name} takes {len(signature.parameters)} arguments, but was given {len(args)}."
        )
    converted = []
    for position, (parameter, value) in enumerate(zip(signature.parameters, args, strict=True)):
        try:
            converted.append(_convert(parameter, value))
        except LabkitError as error:
            raise LabkitError(f"args[{position}] of {name} {error}.") from None
    return converted


def _convert(parameter: Parameter, value: Any) -> Argument:
    if on_gpu(value):
        raise LabkitError("is on the GPU, but the simulator takes NumPy arrays. Copy it to the CPU")
    if parameter.size_bytes == 8 and parameter.kind == "integer":
        if isinstance(value, np.ndarray | Pointer):
            pointer = value if isinstance(value, Pointer) else Pointer(value)
            if not pointer.array.dtype.hasobject:  # which `Memory` refuses in plainer words
                parameter.check_array(pointer.array.dtype.name)
            return pointer
        value = 0 if value is None else value
    return struct.pack(f"={parameter.struct_code}", parameter.convert(value))
