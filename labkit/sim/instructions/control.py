"""Branches, barriers and fences. The executor moves the threads; here is what else they do."""

import numpy as np

from labkit.sim.instructions.table import defines
from labkit.sim.ptx.program import Instruction
from labkit.sim.threads import Threads


def _is_block_barrier(op: Instruction) -> bool:
    """Named barriers, which hold only some of a block's warps, are not simulated."""
    return op.operands == (0,) or ("red" in op.words and op.operands[1:-1] == (0,))


@defines("bra", "uni", kind="branch")
@defines("exit", kind="exit")
@defines("bar barrier", "cta sync aligned", kind="barrier", only_if=_is_block_barrier)
@defines("nanosleep", "u32")
@defines("prefetch", "global L1 L2")
def nothing_more(threads: Threads, op: Instruction) -> None:
    pass


@defines("bar barrier", "cta red aligned popc and or u32 pred", "barrier", _is_block_barrier)
def barrier_with_vote(threads: Threads, op: Instruction) -> None:
    """__syncthreads_count, __syncthreads_and and __syncthreads_or."""
    blocks = threads.block[threads.active]
    votes = np.bincount(blocks, threads.read(op.operands[-1], "pred"))[blocks].astype(np.uint32)
    results = {"popc": votes, "or": votes > 0, "and": votes == np.bincount(blocks)[blocks]}
    threads.write(op.operands[0], results[op.choice(*results)])


@defines("membar fence", "cta gl gpu sys sc acq_rel")
def fence(threads: Threads, op: Instruction) -> None:
    order, is_grid_wide = threads.recorder.order, "cta" not in op.words
    order.fence(threads.ids, is_grid_wide)
    if is_grid_wide:
        order.acquire(threads.ids)


@defines("trap", "by_compiler")
def trap(threads: Threads, op: Instruction) -> None:
    if "by_compiler" in op.words and "trap" not in op.place.text:
        what = (
            "uses a pointer that is null or was never set. The compiler could tell, and put a "
            "trap in place of the access. Point it at an array first."
        )
        raise threads.fault("out of bounds", op, threads.ids[0], what)
    raise threads.fault("trap", op, threads.ids[0], "stopped the kernel with __trap().")
