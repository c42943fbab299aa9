"""The part of a kernel that decides its branches and its addresses. The rest need not run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from labkit.sim.ptx.program import Address, Instruction, Operand, Register, Variable, registers_in

LOADS = ("ld", "ldu", "atom")
_WRITES = ("st", "atom", "red")
_MOVES = (*LOADS, *_WRITES, "ldmatrix", "stmatrix", "cp", "wmma")
# Their results are not worth the time that they take, and count as zeros.
UNSEEN = ("mma", "wgmma", "wmma", "ldmatrix", "movmatrix")

BRANCHES = ("bra", "exit", "trap")


@dataclass(frozen=True)
class Slice:
    needed: frozenset[Instruction]  # those whose results, or stored values, matter
    for_addresses: frozenset[Instruction]
    # The loads of the arrays' contents that a branch depends on, and those that an address does.
    branch_data: frozenset[Instruction]
    address_data: frozenset[Instruction]


def moves_memory(op: Instruction) -> bool:
    if op.name not in _MOVES or op.choice("prefetch", "mbarrier"):
        return False
    return any(isinstance(operand, Address) for operand in op.operands)


def find_slice(instructions: Sequence[Instruction]) -> Slice:
    origins = _Origins(instructions)
    homes = _Homes(instructions, origins)

    def needed_for(uses: Iterable[tuple[Instruction, Register]]) -> set[Instruction]:
        found: set[Instruction] = set()
        pending = [setter for use in uses for setter in origins.of(*use)]
        while pending:
            if (op := pending.pop()) not in found:
                found.add(op)
                pending += homes.writers(op)
                pending += [
                    setter for each in _value_sources(op) for setter in origins.of(op, each)
                ]
        return found

    moves = [op for op in instructions if moves_memory(op)]
    deciding = [op for op in instructions if op.name in BRANCHES] + moves
    for_branches = needed_for((op, each) for op in deciding for each in registers_in(op.guard))
    for_addresses = needed_for((op, each) for op in moves for each in _address_sources(op))
    return Slice(
        frozenset(for_branches | for_addresses),
        frozenset(for_addresses),
        frozenset(filter(_brings_data, for_branches)),
        frozenset(filter(_brings_data, for_addresses)),
    )


def stretch_starts(instructions: Sequence[Instruction]) -> list[int]:
    """Where each straight run of code starts, and where the last one ends."""
    starts = {0, len(instructions)}
    for position, op in enumerate(instructions):
        if op.name in BRANCHES:
            starts |= {position + 1, *op.targets}
    return sorted(starts)


class _Origins:
    """Which instructions may have set a register where it is read. PTX sets many more than once."""

    def __init__(self, code: Sequence[Instruction]) -> None:
        starts = stretch_starts(code)
        self._places: dict[Instruction, tuple[int, int]] = {}  # its stretch, and its position
        self._setters: dict[tuple[int, Register], list[Instruction]] = defaultdict(list)
        self._everywhere: dict[Register, list[Instruction]] = defaultdict(list)
        self._at_starts: dict[tuple[int, Register], list[Instruction]] = {}
        self._before: dict[int, list[int]] = defaultdict(list)
        for start, end in pairwise(starts):
            for follower in code[end - 1].targets + [end] * code[end - 1].falls_through:
                self._before[follower].append(start)
            for position, op in enumerate(code[start:end], start):
                self._places[op] = start, position
                for register in op.results:
                    self._setters[start, register].append(op)
                    self._everywhere[register].append(op)

    def of(self, reader: Instruction, register: Register) -> list[Instruction]:
        if len(self._everywhere[register]) < 2:
            return self._everywhere[register]
        start, position = self._places[reader]
        found, is_settled = self._within(start, position, register)
        if not is_settled and (start, register) not in self._at_starts:
            self._at_starts[start, register] = self._coming_into(start, register)
        return found if is_settled else found + self._at_starts[start, register]

    def _within(self, start: int, end: int, register: Register) -> tuple[list[Instruction], bool]:
        """The last setters in a stretch before `end`, and whether one of them always runs."""
        found = []
        for op in reversed(self._setters.get((start, register), ())):
            if self._places[op][1] < end:
                found.append(op)
                if op.guard is None:
                    return found, True
        return found, False

    def _coming_into(self, start: int, register: Register) -> list[Instruction]:
        found, pending = [], list(seen := set(self._before[start]))
        while pending:
            own, is_settled = self._within(start := pending.pop(), len(self._places), register)
            found += own
            for earlier in () if is_settled else self._before[start]:
                if earlier not in seen:
                    seen.add(earlier)
                    pending.append(earlier)
        return found


def _brings_data(op: Instruction) -> bool:
    reads_arrays = op.name in LOADS and op.space in ("", "global") and "param" not in op.words
    return reads_arrays or op.name == "cp" or op.name in UNSEEN


def _value_sources(op: Instruction) -> tuple[Register, ...]:
    return () if op.name in UNSEEN or op.name == "mbarrier" else op.sources


def _address_sources(op: Instruction) -> Iterator[Register]:
    if op.name == "cp":  # its sizes count too
        return iter(op.sources)
    addresses = tuple(operand for operand in op.operands if isinstance(operand, Address))
    return registers_in((addresses, op.operands[2:] if op.name == "wmma" else ()))


class _Homes:
    """Which stores a load may read from, judged by the variable or argument that both start at."""

    def __init__(self, instructions: Sequence[Instruction], origins: _Origins) -> None:
        self._origins = origins
        self._writes = [
            op for op in instructions if moves_memory(op) and op.name in (*_WRITES, "cp")
        ]
        self._roots = cache(self._find_roots)

    def writers(self, load: Instruction) -> list[Instruction]:
        if load.name not in LOADS or "nc" in load.words or load.space == "constant":
            return []
        roots = self._roots(load)
        if any(isinstance(root, Variable) and root.space == "parameter" for root in roots):
            return []
        return [
            op
            for op in self._writes
            if (load.space == op.space or not (load.space and op.space))
            and (not roots or not self._roots(op) or roots & self._roots(op))
        ]

    def _find_roots(self, op: Instruction) -> set[object]:
        """Empty if the pointer may be anything."""
        address = next(each for each in op.operands if isinstance(each, Address))
        pending: list[tuple[Instruction, Operand]] = [(op, address)]
        roots: set[object] = set()
        seen: set[Instruction] = set()
        while pending:
            reader, operand = pending.pop()
            match operand:
                case Address(base):
                    pending.append((reader, base))
                case Variable(space=space, size_bytes=0):
                    roots.add(space)  # all dynamic shared memory is one
                case Variable():
                    roots.add(operand)
                case Register():
                    for setter in set(self._origins.of(reader, operand)) - seen:
                        seen.add(setter)
                        if setter.name not in LOADS:
                            pending += [(setter, each) for each in setter.operands[1:]]
                        elif "param" in setter.words and operand.dtype.itemsize == 8:
                            roots.add(setter.operands[1])
        return roots
