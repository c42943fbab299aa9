"""What can be told about a program's registers without running it."""

from collections import defaultdict
from collections.abc import Sequence

from labkit.sim.program import Instruction, Label, Register


def read_before_set(instructions: Sequence[Instruction]) -> frozenset[Register]:
    """The registers that some path reads before it sets them. That is how PTX spells `undef`."""
    bits: dict[Register, int] = defaultdict(lambda: 1 << len(bits))
    reads = [sum(bits[register] for register in set(op.sources)) for op in instructions]
    sets = [
        0 if op.guard else sum(bits[register] for register in set(op.results))
        for op in instructions
    ]
    needed = [0] * (len(instructions) + 1)  # before each instruction, as a set of bits
    changed = True
    while changed:
        changed = False
        for position in reversed(range(len(instructions))):
            after = 0
            for follower in _followers(instructions[position], position):
                after |= needed[follower]
            before = reads[position] | after & ~sets[position]
            changed |= before != needed[position]
            needed[position] = before
    return frozenset(register for register, bit in bits.items() if needed[0] & bit)


def _followers(op: Instruction, position: int) -> list[int]:
    targets = [operand.position for operand in op.operands if isinstance(operand, Label)]
    goes_on = op.guard is not None or op.name not in ("bra", "exit", "trap")
    return targets + [position + 1] * goes_on
