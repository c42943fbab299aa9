"""How the lanes of a warp meet at a shuffle, a vote or the like.

A thread waits until each lane of its mask has exited, or waits with the same mask at an instruction
with the same modifiers. That need not be the same line: the two arms of an `if` can meet.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray

from labkit.hardware import WARP_LANES
from labkit.sim.instructions.table import Run
from labkit.sim.instructions.warp import members
from labkit.sim.lanes import lane_bits
from labkit.sim.ptx.program import STORAGE, Instruction, Register, as_tuple
from labkit.sim.threads import Threads

Party = tuple[Instruction, ndarray]  # an instruction, and which threads stand at it

_SOURCES = tuple(Register(f"source {n}", STORAGE["b64"]) for n in range(4))
_RESULTS = (Register("result", STORAGE["b32"]), Register("flag", STORAGE["pred"]))


def can_meet(one: Instruction, other: Instruction) -> bool:
    if "aligned" in one.words:  # a matrix instruction meets only itself
        return one is other
    return one.name == other.name and set(one.words) == set(other.words)


def all_present(threads: Threads, parties: Sequence[Party]) -> ndarray:
    """Which threads of parties that can meet have nobody left to wait for."""
    masks = np.zeros(threads.count, np.uint32)  # 0 for a thread that is not here
    for instruction, waiting in parties:
        threads.select(waiting)
        masks[threads.active] = members(threads, instruction)
    by_warp = masks.reshape(-1, WARP_LANES)
    if ((masks == 0) | (masks == masks.max())).all():  # the usual case, and much quicker
        agreeing = lane_bits(masks != 0)[:, None]
    else:
        agreeing = lane_bits(by_warp[:, :, None] == by_warp[:, None, :]).reshape(by_warp.shape)
    absent = by_warp & lane_bits(threads.alive)[:, None] & ~agreeing
    return (masks != 0) & (absent.ravel() == 0)


def run_together(threads: Threads, parties: Sequence[Party], run: Run) -> None:
    """Run the parties' instructions as one, though each names its own registers."""
    first, everyone = parties[0][0], np.logical_or.reduce([going for _, going in parties])
    if len(parties) == 1:
        threads.select(everyone)
        threads.unset.run(run, first)
        return

    results = 0 if first.name == "bar" else 1  # __syncwarp() has only a mask
    sources = _SOURCES[: len(first.operands) - results]
    for instruction, going in parties:
        threads.select(going)
        for register, operand in zip(sources, instruction.operands[results:], strict=True):
            threads.write(register, threads.read(operand, first.choice("b64") or "b32"))
            threads.unset.copy(register, operand)

    threads.select(everyone)
    result = _RESULTS if first.name in ("shfl", "match") else _RESULTS[0]
    threads.unset.run(run, replace(first, operands=(result,) * results + sources))

    for instruction, going in parties if results else ():
        threads.select(going)
        for operand, register in zip(as_tuple(instruction.operands[0]), _RESULTS, strict=False):
            threads.write(operand, threads.read(register, "b32"))
            threads.unset.copy(operand, register)


def vote_together(threads: Threads, parties: Sequence[tuple[Instruction, ndarray, Run]]) -> None:
    """Run barriers that count votes. A block may have reached one by several lines."""
    for instruction, going, _ in parties:
        threads.select(going)
        threads.unset.check(instruction, *instruction.sources)
        threads.write(_RESULTS[1], threads.read(instruction.operands[-1], "pred"))
    for instruction, going, run in parties:
        threads.select(np.logical_or.reduce([each for _, each, _ in parties]))
        run(threads, replace(instruction, operands=(_RESULTS[0], 0, _RESULTS[1]), guard=None))
        threads.select(going)
        threads.write(instruction.operands[0], threads.read(_RESULTS[0], "b32"))
