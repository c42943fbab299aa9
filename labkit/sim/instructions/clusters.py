"""Clusters: their barrier, the addresses of each other's shared memory, and stores that signal."""

from functools import partial

import numpy as np
from numpy import ndarray

from labkit.sim.asynchronous.jobs import Job, cell_set
from labkit.sim.instructions.mbarriers import barrier_places
from labkit.sim.instructions.table import defines
from labkit.sim.lanes import grouped
from labkit.sim.memory.access import generic_addresses
from labkit.sim.memory.contents import SPOILT, WRITTEN
from labkit.sim.memory.ranges import locate_shared
from labkit.sim.memory.reductions import REDUCTIONS, reduced
from labkit.sim.memory.spaces import NO_SUCH_RANK, RANK_BITS
from labkit.sim.ptx.program import Instruction, as_tuple
from labkit.sim.threads import Threads

_SIGNALS = "async weak relaxed cluster shared::cluster mbarrier::complete_tx::bytes"


@defines(
    "barrier", "cluster arrive release relaxed aligned", only_if=lambda op: "cluster" in op.words
)
def arrive_in_cluster(threads: Threads, op: Instruction) -> None:
    threads.machinery.cluster_barrier.arrive(op, threads.ids)


@defines("barrier", "cluster wait acquire aligned", kind="wait")
def wait_for_cluster(threads: Threads, op: Instruction) -> None:
    threads.held[threads.ids] = ~threads.machinery.cluster_barrier.wait(threads.ids)


@defines("mapa", "shared::cluster u32 u64")
def map_address(threads: Threads, op: Instruction) -> None:
    """The same place in the shared memory of another block."""
    addresses, ranks = threads.read(op.operands[1], "u64"), threads.read(op.operands[2], "u32")
    # Libraries map first and ask later, so a rank that does not exist faults only if it is used.
    rank_field = np.uint64(0xFF << RANK_BITS)
    ranks = np.minimum(ranks, NO_SUCH_RANK).astype(np.uint64)
    threads.write(op.operands[0], addresses & ~rank_field | ranks << RANK_BITS)


@defines("getctarank", "shared::cluster u32 u64")
def rank_of_address(threads: Threads, op: Instruction) -> None:
    threads.write(op.operands[0], threads.read(op.operands[1], "u32") >> RANK_BITS)


def _signals(op: Instruction) -> bool:
    return "mbarrier::complete_tx::bytes" in op.words


@defines("st", f"{_SIGNALS} v2 v4 b32 b64 u32 u64 s32 s64 f32 f64", only_if=_signals)
@defines("red", f"{_SIGNALS} {' '.join(REDUCTIONS)} b32 u32 u64 s32", only_if=_signals)
def store_and_signal(threads: Threads, op: Instruction) -> None:
    """st.async and red.async: like a small bulk copy, from registers."""
    if not threads.launch.has_clusters:
        what = "needs a cluster, even if of one block. Declare __cluster_dims__, or pass cluster=."
        raise threads.fault("no cluster", op, threads.ids[0], what)
    target, values, barrier = op.operands
    data = np.stack([threads.read(each, op.type) for each in as_tuple(values)], axis=1).view(
        np.uint8
    )
    width, machinery, shared = data.shape[1], threads.machinery, threads.memory.spaces["shared"]
    addresses = generic_addresses(threads, target, is_shared=bool(op.space))
    owners, offsets = locate_shared(threads, op, threads.ids, addresses, width, width, True)
    if threads.unset.is_storing_shadows:
        places = (owners * shared.size_bytes + offsets)[:, None] + np.arange(width)
        threads.memory.shared_states[places[data != 0]] = SPOILT
        return
    barrier_owners, barrier_offsets = barrier_places(threads, op, barrier)
    if (apart := owners != barrier_owners).any():
        what = "signals an mbarrier in one block, but writes to another. They must be the same."
        raise threads.fault("wrong space", op, threads.ids[apart.argmax()], what)

    for _, rows in grouped((threads.block[threads.ids] << 16 | owners) << 32 | barrier_offsets):
        ids, owner = threads.ids[rows], int(owners[rows[0]])
        signalled = machinery.mbarriers.find(op, ids, owner, int(barrier_offsets[rows[0]]))
        machinery.lifetimes.visit(op, ids, owner)
        places = offsets[rows, None] + np.arange(width)
        cells = cell_set(places // threads.kernel.cell_bytes)
        job = Job(op, ids[0], True, cells, signalled.agent, signalled.ended + 1, signalled)
        job.stage = signalled.stage
        machinery.ledgers[owner].start(job, [(cells, machinery.order.known_to(ids))])
        places += owner * shared.size_bytes
        threads.memory.shared_states[places] = WRITTEN
        land = partial(_land, op, shared.data, places, data[rows])
        machinery.mbarriers.add_copy(signalled, op, ids, places.size, land)
        machinery.note("fill", op, ids, barrier=signalled)


def _land(op: Instruction, memory: ndarray, places: ndarray, data: ndarray) -> None:
    if op.name == "st":
        memory[places] = data
        return
    for place, value in zip(places, data, strict=True):
        memory[place] = reduced(op.choice(*REDUCTIONS), op.type, memory[place], value)
