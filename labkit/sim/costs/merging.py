"""What the assembler would make of the shared accesses, for a machine that has no assembler.

It merges neighbours in a straight run of code, but only where it can prove that the wider access is
aligned. So the trace tells which accesses are neighbours, and the PTX what can be proved.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from labkit.sim.costs.assembled import MachineCode
from labkit.sim.costs.sites import Site
from labkit.sim.costs.wavefronts import INACTIVE
from labkit.sim.ptx.program import Address, Instruction, Operand, Register, Variable, as_tuple

_WIDEST = 16
_NAMES = {"load": "LDS", "store": "STS"}
_SUFFIXES = {1: ".U8", 2: ".U16", 4: "", 8: ".64", 16: ".128"}
_ENDS_A_RUN = ("bra", "bar", "barrier", "membar", "fence", "mbarrier", "atom", "red", "cp")


class Residue(NamedTuple):
    """A value is `rest`, plus some multiple of `step`, which divides 16."""

    step: int
    rest: int = 0


_UNKNOWN = Residue(1)


def predicted_machine_code(
    code: Sequence[Instruction], sites: Mapping[Instruction, Site], used: Collection[Register]
) -> tuple[MachineCode, list[int]]:
    """The opcodes of each plain shared access, and the source lines where it had a choice."""
    residues = _Residues(code)
    opcodes: dict[int, list[str]] = {}
    lines = set()
    for group in _neighbours(code, sites):
        starts = {op: residues.of(op.operands[op.name == "ld"]) for op in group}
        wanted = {op: _wanted_bytes(op, sites[op], used) for op in group}
        covered: set[int] = set()
        for op in group:
            site = sites[op]
            width = site.width
            if len(group) > 1 or len(wanted[op]) < width:
                lines.add(site.line)
                proved = max(site.width, min(each.step for each in starts.values()))
                width = _width(wanted[op], set().union(*wanted.values()), proved, site.op)
            if not wanted[op] <= covered or width < site.width:
                opcodes[op.ptx_line] = [_NAMES[site.op] + _SUFFIXES[width]]
                start = min(wanted[op], default=0) & -width
                covered.update(range(start, start + width) if width > site.width else ())
    return opcodes, sorted(lines)


def _width(own: set[int], wanted: set[int], proved: int, op: str) -> int:
    """A store must fill what it covers. A load may also fetch one unwanted word in four."""
    width = proved
    while width > 1 and own:
        start = min(own) & -width
        missing = len(set(range(start, start + width)) - wanted)
        if missing <= (4 if op == "load" and width == _WIDEST else 0):
            break
        width //= 2
    return width


def _wanted_bytes(op: Instruction, site: Site, used: Collection[Register]) -> set[int]:
    """Where in their aligned 16 bytes its first thread's useful bytes lie."""
    start = int(site.addresses[0][site.addresses[0] != INACTIVE][0]) % _WIDEST
    items = as_tuple(op.operands[0]) if site.op == "load" else (None,)
    item_bytes = site.width // len(items)
    is_wanted = [len(items) == 1 or item in used for item in items]
    return {start + byte for byte in range(site.width) if is_wanted[byte // item_bytes]}


def _neighbours(
    code: Sequence[Instruction], sites: Mapping[Instruction, Site]
) -> Iterator[list[Instruction]]:
    """Groups of loads, or of stores, that always touch the same aligned 16 bytes."""
    targets = {target for op in code for target in op.targets}
    groups: dict[tuple[object, ...], list[Instruction]] = defaultdict(list)
    for position, op in enumerate(code):
        if position in targets or op.name in _ENDS_A_RUN:
            yield from groups.values()
            groups.clear()
        if op not in sites or op.name not in ("ld", "st") or op.space != "shared":
            continue
        if op.is_atomic or "volatile" in op.words:
            yield [op]
            continue
        for key in [key for key, group in groups.items() if _may_clash(group[0], op, sites)]:
            yield groups.pop(key)
        groups[op.name, op.guard, (sites[op].addresses // _WIDEST).tobytes()].append(op)
    yield from groups.values()


def _may_clash(first: Instruction, second: Instruction, sites: Mapping[Instruction, Site]) -> bool:
    """Whether one reads what the other may write, for all that the assembler can tell."""
    if first.name == second.name:
        return False
    one, other = (op.operands[op.name == "ld"] for op in (first, second))
    if isinstance(one, Address) and isinstance(other, Address) and one.base is other.base:
        return False
    a, b = (sites[op].addresses[sites[op].addresses != INACTIVE] for op in (first, second))
    return bool(a.min() <= b.max() and b.min() <= a.max())


class _Residues:
    """What is sure of the low four bits of each register, wherever in the kernel it is read."""

    def __init__(self, code: Sequence[Instruction]) -> None:
        self._known: dict[Register, Residue] = {}
        operands = (each for op in code for each in op.operands)
        bases = (each.base if isinstance(each, Address) else each for each in operands)
        shared = {each for each in bases if isinstance(each, Variable) and each.space == "shared"}
        # The assembler lays the arrays out, so it knows where each starts.
        self._are_aligned = sum(each.size_bytes % _WIDEST != 0 for each in shared) == 0
        self._are_aligned |= len(shared) == 1
        changed = True
        while changed:
            before = dict(self._known)
            for op in code:
                for register in op.results:
                    new = self._result(op)
                    self._known[register] = _either(self._known.get(register, new), new)
            changed = before != self._known

    def of(self, operand: Operand) -> Residue:
        match operand:
            case Register():
                return self._known.get(operand, _UNKNOWN)
            case int():
                return _residue(_WIDEST, operand)
            case Variable():
                return _residue(_WIDEST if self._are_aligned else operand.align_bytes, 0)
            case Address(base, offset):
                return _sum(self.of(base), self.of(offset))
        return _UNKNOWN

    def _result(self, op: Instruction) -> Residue:
        is_integer = all(each[0] in "bus" and each[1:].isdigit() for each in op.types)
        if len(op.results) > 1 or len(op.operands) < 2 or not is_integer or op.choice("hi", "sat"):
            return _UNKNOWN
        a, b, c, *_ = (*map(self.of, op.operands[1:]), _UNKNOWN, _UNKNOWN)
        match op.name, op.operands[-1]:
            case "mov" | "cvt" | "cvta", _:
                return a
            case "add", _:
                return _sum(a, b)
            case "sub", _:
                return _sum(a, Residue(b.step, -b.rest))
            case "mul", _:
                return _product(a, b)
            case "mad", _:
                return _sum(_product(a, b), c)
            case "shl", bits:
                return _product(a, self.of(1 << min(bits, 4))) if isinstance(bits, int) else _low(a)
            case "and", _:
                step = max(min(a.step, b.step), _low(a).step, _low(b).step)
                return _residue(step, a.rest & b.rest)
            case "or", _:
                return _residue(min(a.step, b.step), a.rest | b.rest)
            case "xor", _:
                return _residue(min(a.step, b.step), a.rest ^ b.rest)
            case "selp", _:
                return _either(a, b)
        return _UNKNOWN


def _residue(step: int, rest: int) -> Residue:
    step = math.gcd(step, _WIDEST)
    return Residue(step, rest % step)


def _low(value: Residue) -> Residue:
    """Only its low bits that are surely zero."""
    return Residue(math.gcd(value.step, value.rest))


def _either(a: Residue, b: Residue) -> Residue:
    return _residue(math.gcd(a.step, b.step, a.rest - b.rest), a.rest)


def _sum(a: Residue, b: Residue) -> Residue:
    return _residue(min(a.step, b.step), a.rest + b.rest)


def _product(a: Residue, b: Residue) -> Residue:
    return _residue(math.gcd(a.step * b.step, a.step * b.rest, b.step * a.rest), a.rest * b.rest)
