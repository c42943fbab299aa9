"""A kernel loaded on the simulator. It accepts the arguments that a real launch accepts."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from labkit import sim
from labkit.analysis.hopper.geometry import MAP_BYTES
from labkit.arithmetic import whole_number
from labkit.cuda.border.arrays import on_gpu
from labkit.cuda.compile.assembler import defining_text
from labkit.cuda.compile.machine_code import opcodes_by_ptx_line
from labkit.cuda.compile.signature import Parameter, Signature
from labkit.cuda.compile.source import Source
from labkit.cuda.compile.unset_marks import build_with_marks
from labkit.cuda.gpu.loaded_kernel import MAX_BLOCK, MAX_GRID, Dimensions, dimensions
from labkit.cuda.mapped_memory import Place, map_places
from labkit.cuda.simulator.architecture import Build, choose_build
from labkit.cuda.tensor_map import TensorMap, check_takes_map
from labkit.cuda.user_arguments import Fields
from labkit.errors import LabkitError, UnavailableError
from labkit.hardware import MAX_SHARED_BYTES
from labkit.sim import LaunchShape, Pointer, WithPointers
from labkit.sim.hopper.tensor_maps import encode_map
from labkit.sim.launch import MAX_CLUSTER_BLOCKS
from labkit.sim.memory.contents import Argument

_ON_THE_GPU = "is on the GPU, but the simulator takes NumPy arrays. Copy it to the CPU"


class SimulatedKernel:
    def __init__(self, name: str, source: Source, compile_for: Callable[[int], Build]) -> None:
        self._name = name
        self.sm, (compiled, self._signature) = choose_build(source, compile_for)
        symbol = self._signature.symbol
        self._simulator = sim.Simulator(
            compiled.ptx,
            symbol,
            name=name,
            source=defining_text(source, compiled.ptx, symbol),
            marked=build_with_marks(source, name if compiled.symbol else "", compiled, self.sm),
            machine_code=lambda: _machine_code(compiled.cubin, symbol),
        )

    def run(
        self,
        grid: Dimensions,
        block: Dimensions,
        args: Sequence[Any],
        shared_bytes: int,
        budget: int,
        cluster: Dimensions | None = None,
        sample: int | None = None,
    ) -> sim.Simulation:
        launch = simulated_launch(grid, block, shared_bytes, cluster)
        if sample is not None:
            launch = replace(launch, sample=whole_number("sample", sample, 1, 2**63))
        arguments = simulated_arguments(self._name, self._signature, args)
        return self._simulator.run(launch, arguments, budget)


def _machine_code(cubin: bytes, symbol: str) -> dict[int, list[str]] | None:
    """None on a machine that has no assembler, or nothing to read its code with."""
    try:
        return opcodes_by_ptx_line(cubin, symbol) if cubin else None
    except UnavailableError:
        return None


def simulated_launch(
    grid: Dimensions, block: Dimensions, shared_bytes: int, cluster: Dimensions | None = None
) -> LaunchShape:
    sizes = dimensions("cluster", 1 if cluster is None else cluster, (MAX_CLUSTER_BLOCKS,) * 3)
    return LaunchShape(
        tuple(map(int, dimensions("grid", grid, MAX_GRID))),
        tuple(map(int, dimensions("block", block, MAX_BLOCK))),
        whole_number("shared_bytes", shared_bytes, 0, MAX_SHARED_BYTES),
        tuple(map(int, sizes)),
        has_clusters=cluster is not None,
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
    converted, places = [], map_places(args)
    for position, (parameter, value) in enumerate(zip(signature.parameters, args, strict=True)):
        try:
            converted.append(_convert(parameter, value, places))
        except LabkitError as error:
            raise LabkitError(f"args[{position}] of {name} {error}.") from None
    return converted


def _with_pointers(fields: Fields, places: dict[TensorMap, Place]) -> WithPointers:
    data, pointers = bytearray(fields.data), []
    for offset, field in fields.arrays:
        if isinstance(field, TensorMap) and not on_gpu(field):
            data[offset : offset + MAP_BYTES] = encode_map(0, field.geometry)
            field = Pointer(*places[field])
        pointers.append((offset, _pointer(field)))
    return WithPointers(bytes(data), tuple(pointers))


def _convert(parameter: Parameter, value: Any, places: dict[TensorMap, Place]) -> Argument:
    if isinstance(value, TensorMap):
        check_takes_map(parameter)
        encoded = _with_pointers(Fields(bytes(MAP_BYTES), ((0, value),)), places)
        return replace(encoded, is_in_global=parameter.kind != "struct")
    if isinstance(value, Fields):
        value = _with_pointers(value, places)
    if isinstance(value, WithPointers):
        parameter.convert(value.data)  # which checks the size
        return value
    if on_gpu(value):
        raise LabkitError(_ON_THE_GPU)
    if parameter.size_bytes == 8 and parameter.kind == "integer":
        if isinstance(value, np.ndarray | Pointer):
            pointer = _pointer(value)
            if not pointer.array.dtype.hasobject:  # which `Memory` refuses in plainer words
                parameter.check_array(pointer.array.dtype.name)
            return pointer
        value = 0 if value is None else value
    return struct.pack(f"={parameter.struct_code}", parameter.convert(value))


def _pointer(array: Any) -> Pointer:
    if on_gpu(array):
        raise LabkitError(_ON_THE_GPU)
    return array if isinstance(array, Pointer) else Pointer(array)
