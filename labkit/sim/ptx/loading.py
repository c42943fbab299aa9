"""From PTX to a kernel that is ready to run, with all that can be known of it beforehand."""

from dataclasses import dataclass
from functools import lru_cache

from labkit.sim.instructions import Definition, look_up
from labkit.sim.ptx.dataflow import Roles, find_roles, read_before_set
from labkit.sim.ptx.flow import in_meeting_order
from labkit.sim.ptx.parser import parse
from labkit.sim.ptx.program import Instruction, Program, Register


@dataclass(frozen=True)
class Loaded:
    program: Program
    code: list[tuple[Instruction, Definition]]
    roles: Roles
    unset_registers: frozenset[Register]
    marked_variables: tuple[str, ...] = ()  # see `MarkedBuild`


@lru_cache(maxsize=64)
def load(ptx: str, symbol: str, source: str) -> Loaded:
    """Raises UnsupportedError for what the table of instructions lacks."""
    program = parse(ptx, symbol, source)
    ordered = in_meeting_order(program.instructions, source)
    return Loaded(program, look_up(ordered), find_roles(ordered), read_before_set(ordered))
