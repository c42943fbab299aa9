"""Instructions in which the lanes of a warp work together: shuffles, votes and reductions."""

import numpy as np
from numpy import ndarray

from labkit.hardware import WARP_LANES
from labkit.sim.instructions.table import defines
from labkit.sim.lanes import ALL_LANES, lane_bits, lanes_in
from labkit.sim.ptx.program import Instruction, as_tuple
from labkit.sim.threads import Threads

_REDUCTIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_ABSENT_LANE = (
    "reads lane {}, which is not in the mask or has exited. "
    "The value is undefined on a GPU, and 0 here: do not use it."
)


def members(threads: Threads, op: Instruction) -> ndarray:
    """The lanes that each active thread waits for: its mask, or all for a matrix instruction."""
    masks = threads.read(ALL_LANES if "aligned" in op.words else op.operands[-1], "b32")
    included = masks >> threads.ids % WARP_LANES & 1
    if not included.all():
        first = included.argmin()
        what = f"runs {op.opcode}, but its mask {masks[first]:#010x} leaves out its own lane."
        raise threads.fault("bad mask", op, threads.ids[first], what)
    return masks


@defines("bar", "warp sync", kind="warp", only_if=lambda op: "warp" in op.words)
def sync_warp(threads: Threads, op: Instruction) -> None:
    threads.recorder.order.sync_warps(threads.ids, members(threads, op))


@defines("activemask", "b32")
def active_mask(threads: Threads, op: Instruction) -> None:
    threads.write(op.operands[0], lane_bits(threads.mask)[threads.ids // WARP_LANES])


@defines("shfl", "sync up down bfly idx b32", kind="warp")
def shuffle(threads: Threads, op: Instruction) -> None:
    """`bounds` splits the warp into segments. A lane whose source is outside reads itself."""
    values, argument, bounds = (threads.read(operand, "s32") for operand in op.operands[1:4])
    lane, argument = threads.ids % WARP_LANES, argument & 31
    segment_bits = bounds >> 8 & 31
    first = lane & segment_bits
    edge = first | bounds & 31 & ~segment_bits
    source = {
        "up": lane - argument,
        "down": lane + argument,
        "bfly": lane ^ argument,
        "idx": first | argument & ~segment_bits,
    }[op.choice("up", "down", "bfly", "idx")]
    inside = source >= edge if "up" in op.words else source <= edge
    source = np.where(inside, source, lane)

    present = _present(threads, op) >> source & 1
    shuffled = threads.by_warp(values)[threads.ids // WARP_LANES, source] * present
    for register, result in zip(as_tuple(op.operands[0]), (shuffled, inside), strict=False):
        threads.write(register, result)
    if not present.all():
        garbage = [(as_tuple(op.operands[0])[0], np.where(present, 0, 0xFFFFFFFF))]
        lanes = np.where(present, -1, source)
        threads.unset.suspect("undefined shuffle", op, _ABSENT_LANE.format, lanes, garbage)


@defines("vote", "sync all any uni ballot pred b32", kind="warp")
def vote(threads: Threads, op: Instruction) -> None:
    present = _present(threads, op)
    votes = lane_bits(threads.by_warp(threads.read(op.operands[1], "pred")))
    ayes = votes[threads.ids // WARP_LANES] & present
    results = {
        "ballot": ayes,
        "any": ayes != 0,
        "all": ayes == present,
        "uni": (ayes == 0) | (ayes == present),
    }
    threads.write(op.operands[0], results[op.choice(*results)])


@defines("match", "sync any all b32 b64", kind="warp")
def match(threads: Threads, op: Instruction) -> None:
    values, present = threads.read(op.operands[1], op.type), _present(threads, op)
    equal = lane_bits(_whole_warp(threads, values) == values[:, None]) & present
    agree = equal == present
    results = (equal,) if "any" in op.words else (present * agree, agree)
    for register, result in zip(as_tuple(op.operands[0]), results, strict=False):
        threads.write(register, result)


@defines("redux", f"sync u32 s32 b32 {' '.join(_REDUCTIONS)}", kind="warp")
def reduce(threads: Threads, op: Instruction) -> None:
    values, how = threads.read(op.operands[1], op.type), op.choice(*_REDUCTIONS)
    counted = lanes_in(_present(threads, op))
    neutral = 0 if how in ("add", "xor") else values[:, None]
    terms = np.where(counted, _whole_warp(threads, values), neutral)
    threads.write(op.operands[0], _REDUCTIONS[how].reduce(terms, axis=1))


def _present(threads: Threads, op: Instruction) -> ndarray:
    """The lanes of each thread's mask that have not exited."""
    return members(threads, op) & lane_bits(threads.mask)[threads.ids // WARP_LANES]


def _whole_warp(threads: Threads, values: ndarray) -> ndarray:
    """For each active thread, the 32 values of its warp."""
    return threads.by_warp(values)[threads.ids // WARP_LANES]
