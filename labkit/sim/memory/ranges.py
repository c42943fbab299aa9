"""The memory that an mbarrier or a bulk copy names: a range of bytes, checked as a whole."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from labkit.sim.memory.access import shared_owners
from labkit.sim.memory.spaces import Space
from labkit.sim.memory.trace import Event
from labkit.sim.ptx.program import Instruction
from labkit.sim.threads import Threads

_GLOBAL_ALIGN_BYTES = 16


@dataclass(frozen=True)
class GlobalPieces:
    """The global end of one thread's bulk copy."""

    threads: Threads
    op: Instruction
    thread: int
    offsets: ndarray
    piece_bytes: int

    @property
    def places(self) -> ndarray:
        return self.offsets[:, None] + np.arange(self.piece_bytes)

    def trace(self, op: str, data: ndarray | None) -> None:
        """For the race check. It is no request, and costs nothing."""
        threads, order = self.threads, self.threads.recorder.order
        if len(self.offsets):
            ids = np.full(len(self.offsets), self.thread, np.int32)
            event = Event(
                instruction=self.op,
                space="global",
                op=op,
                width=self.piece_bytes,
                threads=ids + np.int32(threads.first),
                batch_start=threads.first,
                offsets=self.offsets.astype(np.int32),
                data=data,
                is_request=False,
                other_ends=None,
                phase=order.phase,
                stamp=order.stamp(ids),
            )
            threads.recorder.add(event)


def locate_shared(
    threads: Threads,
    op: Instruction,
    ids: ndarray,
    addresses: ndarray,
    nbytes: int,
    align_bytes: int,
    reaches_cluster: bool,
) -> tuple[ndarray, ndarray]:
    """For each thread, the block whose memory it names, and the offset there."""
    shared = threads.memory.spaces["shared"]
    offsets = _checked(threads, op, ids, shared, addresses, nbytes, align_bytes)
    return shared_owners(threads, op, ids, addresses, reaches_cluster), offsets


def locate_global(
    threads: Threads, op: Instruction, thread: int, start: int, steps: ndarray, piece_bytes: int
) -> GlobalPieces:
    """The pieces that lie `steps` bytes after the address `start`."""
    space, nbytes = (
        threads.memory.spaces["global"],
        int(steps.max(initial=-piece_bytes)) + piece_bytes,
    )
    ids, addresses = np.array([thread]), np.array([start])
    (offset,) = _checked(threads, op, ids, space, addresses, nbytes, _GLOBAL_ALIGN_BYTES)
    return GlobalPieces(threads, op, thread, offset + steps, piece_bytes)


def read_bytes(
    threads: Threads, op: Instruction, thread: int, address: int, nbytes: int, align_bytes: int
) -> bytes:
    """A tensor map, which may be a parameter, a constant or in global memory."""
    spaces = threads.memory.spaces
    if spaces["local"].contains(address) or spaces["shared"].contains(address):
        what = (
            "gives a copy a tensor map in local or shared memory, where TMA cannot read it. "
            "Declare the parameter `const __grid_constant__`, and pass it on by reference."
        )
        raise threads.fault("wrong space", op, thread, what)
    holders = (spaces[name] for name in ("parameter", "constant") if spaces[name].contains(address))
    space = next(holders, spaces["global"])
    ids, addresses = np.array([thread]), np.array([address])
    (offset,) = _checked(threads, op, ids, space, addresses, nbytes, align_bytes)
    return space.data[offset : offset + nbytes].tobytes()


def _checked(
    threads: Threads,
    op: Instruction,
    ids: ndarray,
    space: Space,
    addresses: ndarray,
    nbytes: int,
    align_bytes: int,
) -> ndarray:
    offsets, inside = space.locate(addresses, nbytes)
    is_sound = inside & (offsets % align_bytes == 0)
    if is_sound.all():
        space.fetch(offsets, nbytes)
        return offsets
    first = int(is_sound.argmin())
    name = ".".join([op.name, *op.words[:2]]) if op.name != "mbarrier" else op.name
    if any(
        each.contains(addresses[first])
        for each in threads.memory.spaces.values()
        if each is not space
    ):
        what = f"gives {name} an address that is not in {space.name} memory."
        raise threads.fault("wrong space", op, ids[first], what)
    what = f"gives {name} {nbytes:,} bytes from {space.describe_address(addresses[first])}."
    if not inside[first]:
        raise threads.fault(
            "out of bounds", op, ids[first], f"{what} Check the address and the size."
        )
    what += (
        f" The address must be a multiple of {align_bytes}, but is {offsets[first] % align_bytes} "
        f"past one. Align it, as with alignas({align_bytes})."
    )
    raise threads.fault("misaligned", op, ids[first], what)
