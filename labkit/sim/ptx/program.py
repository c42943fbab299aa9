"""A kernel as the simulator holds it: instructions, their operands, and their source lines."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

# How each PTX type sits in a register. Floats are kept as their bits; see floats.py.
STORAGE: dict[str, np.dtype] = {
    "pred": np.dtype(bool),
    **{f"{kind}{bits}": np.dtype(f"uint{bits}") for kind in "bu" for bits in (8, 16, 32, 64)},
    **{f"s{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **dict.fromkeys(("f16", "bf16", "e4m3x2", "e5m2x2"), np.dtype(np.uint16)),
    **dict.fromkeys(("f32", "tf32", "f16x2", "bf16x2", "u16x2", "s16x2"), np.dtype(np.uint32)),
    "f64": np.dtype(np.uint64),
}
_SPACES = {
    "global": "global",
    "shared": "shared",
    "shared::cta": "shared",
    "shared::cluster": "shared",
    "local": "local",
    "const": "constant",
}


@dataclass(frozen=True)
class Place:
    """A line of the kernel's own file. `inside` is the header's line, if it came from one."""

    file: str
    line: int
    text: str = ""
    inside: str = ""

    def __str__(self) -> str:
        quoted = f" `{textwrap.shorten(self.text, 120, placeholder=' ...')}`" if self.text else ""
        return f"{self.file}:{self.line}{quoted}" + (f" (in {self.inside})" if self.inside else "")


@dataclass(frozen=True, eq=False)
class Register:
    name: str
    dtype: np.dtype


@dataclass(frozen=True)
class Special:
    """A register that the hardware fills, such as %tid.x."""

    name: str


@dataclass(frozen=True, eq=False)
class Variable:
    """Named memory. As an operand it stands for its address. Dynamic shared memory has size 0."""

    name: str
    space: str  # "global", "shared", "local", "constant" or "parameter"
    size_bytes: int
    align_bytes: int
    initial: bytes = b""
    addresses: tuple["AddressByte", ...] = ()  # what `initial` lacks until memory is laid out


@dataclass(frozen=True)
class AddressByte:
    """Byte `at` of an initial value is byte `index` of the address `target + offset`."""

    at: int
    target: Variable
    offset: int
    index: int


@dataclass(frozen=True)
class Address:
    """`[base + offset]`, or `[map, {x, y}]` for a box of the tensor map at that address."""

    base: "Operand"
    offset: int = 0
    coordinates: tuple["Operand", ...] = ()


@dataclass(frozen=True)
class Negated:
    """`!predicate`."""

    predicate: "Operand"


@dataclass(eq=False)
class Label:
    position: int = -1  # of the instruction that follows it


# A tuple is a vector `{a, b}` or a pair of results `a|b`. None is `_`, a result thrown away.
Operand = Register | Special | Variable | Address | Negated | Label | int | float | tuple | None


def as_tuple(operand: Operand) -> tuple[Operand, ...]:
    """The registers of a vector, or one register alone."""
    return operand if isinstance(operand, tuple) else (operand,)


def registers_in(operand: Operand) -> Iterator[Register]:
    match operand:
        case Register():
            yield operand
        case Address(base, _, coordinates):
            yield from registers_in((base, *coordinates))
        case Negated(inner):
            yield from registers_in(inner)
        case tuple():
            for part in operand:
                yield from registers_in(part)


@dataclass(frozen=True, eq=False)
class Instruction:
    """`@guard opcode operands;` with the result, if there is one, as the first operand."""

    opcode: str
    operands: tuple[Operand, ...]
    place: Place
    guard: Operand = None
    ptx_line: int = 0

    @cached_property
    def name(self) -> str:
        return self.opcode.split(".")[0]

    @cached_property
    def words(self) -> tuple[str, ...]:
        """What follows the name: modifiers and types."""
        return tuple(self.opcode.split(".")[1:])

    @cached_property
    def types(self) -> tuple[str, ...]:
        return tuple(word for word in self.words if word in STORAGE)

    @property
    def type(self) -> str:
        return self.types[-1]

    @cached_property
    def results(self) -> tuple[Register, ...]:
        """The registers that it sets."""
        only_waits = self.name in ("bar", "barrier", "nanosleep") and "red" not in self.words
        if only_waits or not self.operands or isinstance(self.operands[0], Address):
            return ()
        return tuple(registers_in(self.operands[0]))

    @cached_property
    def sources(self) -> tuple[Register, ...]:
        """The registers that it reads, its guard among them."""
        return tuple(registers_in((self.guard, *self.operands[bool(self.results) :])))

    @cached_property
    def space(self) -> str:
        """The first address space that it names, or "" if its addresses are generic."""
        return _SPACES.get(self.choice(*_SPACES), "")

    @cached_property
    def is_atomic(self) -> bool:
        """An atomic update, load or store."""
        is_ordered = self.name in ("ld", "st") and self.choice("relaxed", "acquire", "release")
        return self.name in ("atom", "red") or bool(is_ordered)

    @cached_property
    def may_poll(self) -> bool:
        """Whether it reads memory afresh each time, so that a loop can wait on it."""
        return bool(self.results) and (self.is_atomic or "volatile" in self.words)

    @property
    def targets(self) -> list[int]:
        """The positions that it may branch to."""
        return [operand.position for operand in self.operands if isinstance(operand, Label)]

    @property
    def falls_through(self) -> bool:
        """Whether a thread may go on to the next instruction."""
        return self.guard is not None or self.name not in ("bra", "exit", "trap")

    def choice(self, *options: str) -> str:
        """Which of these modifiers it has, or "" for none."""
        return next((word for word in self.words if word in options), "")


@dataclass(frozen=True)
class Program:
    """One kernel, with the functions that it calls written out in place."""

    instructions: tuple[Instruction, ...]
    parameters: tuple[Variable, ...]
    variables: tuple[Variable, ...]
    register_bytes: int  # of one thread
    max_threads: int  # of one block
    cluster: tuple[int, ...] | None = None  # its blocks along x, y and z, if the kernel fixes them
