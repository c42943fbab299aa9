"""Loads that the source may not make, and that race only if their value is used.

A load from a fixed address cannot fault. So the compiler turns `if (t == 0) v += carry;` into a
load by every thread, and a choice. If such loads race, the kernel runs again with garbage in place
of the bytes that they raced for, and unset.py tells whether any of it is used.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from labkit.sim.ptx.program import Address, Instruction, Variable


class RacedFor(NamedTuple):
    """These threads, numbered through the grid, raced for these bytes of what they loaded."""

    threads: ndarray
    part: slice


# By a load and the number of its event in the trace.
RacyLoads = dict[tuple[Instruction, int], list[RacedFor]]
# Runs the kernel again, and gives the lines of those loads whose garbage was used.
Rerun = Callable[[RacyLoads], set[int]]


def may_be_hoisted(op: Instruction) -> bool:
    if op.name != "ld" or op.may_poll:
        return False
    address = op.operands[1]
    return isinstance(address, Address) and isinstance(address.base, Variable)


def lines_that_matter(racy_loads: RacyLoads, rerun: Rerun) -> set[int]:
    """A value that mixes the garbage of two loads blames one, so it may take several runs."""
    lines: set[int] = set()
    while loads := {key: v for key, v in racy_loads.items() if key[0].place.line not in lines}:
        if not (found := rerun(loads)):
            break
        lines |= found
    return lines


def garbage_bits(raced_for: Iterable[RacedFor], threads: ndarray, width: int) -> ndarray:
    """(threads, width) bytes, with ones in those that were raced for. `threads` is ascending."""
    bits = np.zeros((len(threads), width), np.uint8)
    for each in raced_for:
        bits[np.searchsorted(threads, each.threads), each.part] = 0xFF
    return bits
