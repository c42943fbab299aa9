"""All the memory of one launch: its arguments and variables, each placed in its address space."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from labkit.errors import LabkitError
from labkit.hardware import MAX_SHARED_BYTES
from labkit.sim.launch import LaunchShape, Pointer, WithPointers
from labkit.sim.memory.spaces import PAGE_BYTES, BorrowedGlobal, Buffer, HopperShared, Space
from labkit.sim.ptx.program import Program, Variable
from labkit.write_back import write_back

Argument = bytes | Pointer | WithPointers

MAX_GLOBAL_BYTES = 2**30

# A byte of shared memory. It may await a cp.async, or hold what a wgmma made of unwritten bytes.
UNWRITTEN, WRITTEN, ARRIVING, SPOILT = range(4)

_GARBAGE_BYTE = 0xFF  # NaN as a float, -1 as an integer
_BYTES_AT_ONCE = 2**24


class Memory:
    """All that a launch can address. Arrays are copied in here, and out again by `copy_back`."""

    def __init__(
        self,
        program: Program,
        launch: LaunchShape,
        args: Sequence[Argument],
        device_variables: Mapping[str, bytes],
        borrows: bool = False,
    ) -> None:
        """`device_variables` has what earlier launches left in `__device__` variables, by name.

        With `borrows`, the arrays may have any size, and nothing can be copied back.
        """
        self._borrows = borrows
        self.spaces = {
            "global": BorrowedGlobal(1) if borrows else Space("global", 1, spacing_bits=36),
            "shared": Space("shared", 2, spacing_bits=22),  # its addresses must fit 32 bits
            "local": Space("local", 3, spacing_bits=36),
            "constant": Space("constant", 4, spacing_bits=36),
            "parameter": Space("parameter", 5, spacing_bits=22),  # and Triton keeps these in 32
        }
        names = {op.name for op in program.instructions}
        if launch.cluster_blocks > 1 or names & {"wgmma", "mapa", "getctarank"}:
            self.spaces["shared"] = HopperShared(2, launch.cluster_blocks)
        self.addresses: dict[Variable, int] = {}
        self._arrays: dict[int, tuple[np.ndarray, int, Buffer]] = {}  # by id
        # Variables come first, so that a pointer to one is still good in the next launch.
        self._place_variables((*program.parameters, *program.variables), launch.shared_bytes)
        structs = [_as_struct(argument) for argument in args]
        homes = {
            position: np.zeros(len(struct.data), np.uint8)
            for position, struct in enumerate(structs)
            if struct.is_in_global
        }
        for position, home in homes.items():
            self._place_array(f"the tensor map args[{position}]", home)
        for position, struct in enumerate(structs):
            for at, pointer in struct.pointers:
                name = f"args[{position}]"
                if len(struct.pointers) > 1:
                    name = f"the array at byte {at} of {name}"
                self._place_array(name, pointer.array)
        self._check_sizes()

        for name in ("global", "constant", "parameter"):
            self.spaces[name].reset()
        for array, _, buffer in self._arrays.values():
            self.spaces["global"].hold(buffer, array)
        for variable in program.variables:
            if variable.name in device_variables:
                self._fill(variable, device_variables[variable.name])
            elif variable.initial:
                self._fill(variable, self._initial_bytes(variable))
        for position, (parameter, struct) in enumerate(
            zip(program.parameters, structs, strict=True)
        ):
            content = self._with_addresses(struct)
            if position in homes:
                home, _, buffer = self._arrays[id(homes[position])]
                home[:] = np.frombuffer(content, np.uint8)
                self.spaces["global"].hold(buffer, home)
                content = self._with_addresses(_as_struct(Pointer(home)))
            self._fill(parameter, content)
        if not borrows:
            self._before = self.spaces["global"].data.copy()

    def start_blocks(self, blocks: int, lanes: int) -> None:
        """Give new blocks their own shared memory, and their threads local memory."""
        self.spaces["shared"].reset(blocks, _GARBAGE_BYTE)
        self.spaces["local"].reset(lanes, _GARBAGE_BYTE)
        self.shared_states = np.full(self.spaces["shared"].data.size, UNWRITTEN, np.uint8)
        by_block = self.shared_states.reshape(blocks, -1)
        for buffer in self.spaces["shared"].buffers:
            if buffer.name.startswith("%reserved_smem"):  # CUDA's own, which copes with garbage
                by_block[:, buffer.start : buffer.start + buffer.size_bytes] = WRITTEN

    def copy_back(self) -> None:
        """Update the arrays that the kernel changed."""
        changed = []
        for array, _, buffer in self._arrays.values():
            if self._has_changed(buffer):
                changed.append((buffer.name, array, self.spaces["global"].view(buffer, array)))
        write_back(changed)

    def device_variables(self) -> dict[str, bytes]:
        """What the `__device__` variables hold now."""
        return {
            variable.name: self._bytes_of(variable)[: variable.size_bytes].tobytes()
            for variable in self.addresses
            if variable.space == "global"
        }

    def _with_addresses(self, struct: WithPointers) -> bytes:
        content = bytearray(struct.data)
        for at, pointer in struct.pointers:
            address = self._arrays[id(pointer.array)][1] + pointer.offset_bytes
            content[at : at + 8] = int(address).to_bytes(8, "little")
        return bytes(content)

    def _has_changed(self, buffer: Buffer) -> bool:
        end = buffer.start + buffer.size_bytes
        before, after = self._before[:end], self.spaces["global"].data[:end]
        spans = (slice(at, at + _BYTES_AT_ONCE) for at in range(buffer.start, end, _BYTES_AT_ONCE))
        return not all(np.array_equal(before[span], after[span]) for span in spans)

    def _place_array(self, name: str, array: np.ndarray) -> None:
        if array.dtype.hasobject:
            raise LabkitError(f"{name} holds Python objects. Give it a numeric dtype.")
        if id(array) not in self._arrays:
            space = self.spaces["global"]
            address = space.allocate(name, array.nbytes, PAGE_BYTES, array.itemsize)
            self._arrays[id(array)] = array, address, space.buffers[-1]

    def _place_variables(self, variables: Sequence[Variable], dynamic_bytes: int) -> None:
        dynamic = [each for each in variables if each.space == "shared" and not each.size_bytes]
        for variable in variables:
            if variable not in dynamic:
                self.addresses[variable] = self.spaces[variable.space].allocate(
                    _source_name(variable.name), variable.size_bytes, variable.align_bytes
                )
        # All `extern __shared__` arrays are the same memory.
        align_bytes = max([16, *(variable.align_bytes for variable in dynamic)])
        name = "dynamic shared memory (set by shared_bytes=)"
        address = self.spaces["shared"].allocate(name, dynamic_bytes, align_bytes)
        self.addresses.update(dict.fromkeys(dynamic, address))

    def _check_sizes(self) -> None:
        for name, limit in (("global", MAX_GLOBAL_BYTES), ("shared", MAX_SHARED_BYTES)):
            if self.spaces[name].size_bytes > limit and not (self._borrows and name == "global"):
                raise LabkitError(
                    f"This launch takes {self.spaces[name].size_bytes:,} bytes of {name} memory, "
                    f"but the simulator has {limit:,}. Use a smaller size."
                )

    def _initial_bytes(self, variable: Variable) -> bytes:
        initial = bytearray(variable.initial)
        for byte in variable.addresses:
            initial[byte.at] = (self.addresses[byte.target] + byte.offset) >> 8 * byte.index & 0xFF
        return bytes(initial)

    def _fill(self, variable: Variable, content: bytes) -> None:
        self._bytes_of(variable)[: len(content)] = np.frombuffer(content, np.uint8)

    def _bytes_of(self, variable: Variable) -> np.ndarray:
        """Its space, from where it starts."""
        space = self.spaces[variable.space]
        (start,), _ = space.locate(np.array([self.addresses[variable]]), 1)
        return space.data[start:]


def _as_struct(argument: Argument) -> WithPointers:
    if isinstance(argument, Pointer):
        return WithPointers(bytes(8), ((0, argument),))
    return argument if isinstance(argument, WithPointers) else WithPointers(argument, ())


def _source_name(symbol: str) -> str:
    """A variable's name as its author wrote it.

    >>> _source_name("_ZZ9transposeE4tile"), _source_name("__local_depot0")
    ('tile', "the thread's local arrays")
    >>> _source_name("_ZZ1kPiE4sums_$_1")  # the compiler has split a small array
    'a part of sums'
    """
    if symbol.startswith("__local_depot"):
        return "the thread's local arrays"
    mangled = re.fullmatch(r"_ZZ.*E(\d+)(\D[\w$]*)", symbol)
    if mangled is None:
        return symbol
    name = mangled[2][: int(mangled[1])]
    return f"a part of {name}" if "_$_" in symbol else name
