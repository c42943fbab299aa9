"""One memory instruction: find each thread's bytes, check them, trace them and move them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.sim.asynchronous.jobs import Job
from labkit.sim.memory.contents import ARRIVING, SPOILT, UNWRITTEN, WRITTEN
from labkit.sim.memory.spaces import WINDOW_BITS, Space
from labkit.sim.memory.trace import Event, verb
from labkit.sim.ordering.hoisted import garbage_bits
from labkit.sim.ptx.program import Address, Instruction, Operand
from labkit.sim.threads import Threads

_NEVER_WRITTEN = "which nothing has written. Shared memory starts as garbage: write it first."


@dataclass(frozen=True)
class MemoryAccess:
    """The threads `ids` each reach for `width` bytes at a generic address."""

    threads: Threads
    instruction: Instruction
    op: str  # "load", "store", "atomic", or "ldmatrix" with its count
    width: int
    ids: np.ndarray
    addresses: np.ndarray
    needed_bytes: np.ndarray | None = None  # if only so many of each thread's must be in bounds
    other_ends: np.ndarray | None = None  # see `Event`

    @classmethod
    def of(
        cls, threads: Threads, instruction: Instruction, op: str, width: int, operand: Operand
    ) -> "MemoryAccess":
        """By the active threads, in the space that the instruction names."""
        addresses = generic_addresses(threads, operand, is_shared=instruction.space == "shared")
        return cls(threads, instruction, op, width, threads.ids, addresses)

    def load(self) -> np.ndarray:
        """Each thread's bytes, as (threads, width)."""
        data = np.empty((len(self.ids), self.width), np.uint8)
        for space, chosen, slots in self.parts():
            data[chosen] = space.data.reshape(-1, self.width).take(slots, axis=0)
        return data

    def load_into(self, registers: Sequence[Operand], dtype: np.dtype) -> None:
        """Shared bytes that nothing has written are no mistake yet, but only once they are used."""
        threads, data = self.threads, np.empty((len(self.ids), self.width), np.uint8)
        unwritten, spoilt = None, None  # with a one for each such bit of `data`
        for space, chosen, slots in self.parts(allows_unwritten=True):
            data[chosen] = space.data.reshape(-1, self.width).take(slots, axis=0)
            if space.name == "shared":
                is_unwritten = self._shared_states().take(slots, axis=0) == UNWRITTEN
                if is_unwritten.any():
                    unwritten = np.zeros_like(data)
                    unwritten[chosen] = is_unwritten * 0xFF
                if threads.unset.spoiler is not None:
                    spoilt = np.zeros_like(data)
                    spoilt[chosen] = (self._shared_states().take(slots, axis=0) == SPOILT) * 0xFF
        for register, values in zip(registers, data.view(dtype).T, strict=True):
            threads.write(register, values)
        if spoilt is not None:
            threads.unset.spoil(zip(registers, spoilt.view(f"u{dtype.itemsize}").T, strict=True))
        recorder = threads.recorder
        if raced_for := recorder.racy_loads.get((self.instruction, recorder.event_count - 1)):
            bits = garbage_bits(raced_for, self.ids + threads.first, self.width)
            garbage = zip(registers, bits.view(f"u{dtype.itemsize}").T, strict=True)
            threads.unset.suspect("race", self.instruction, str, np.zeros_like(self.ids), garbage)
        elif unwritten is not None:
            shared = threads.memory.spaces["shared"]
            first_bytes = shared.locate(self.addresses, 1)[0] + unwritten.argmax(axis=1)
            threads.unset.suspect(
                "unwritten read",
                self.instruction,
                lambda offset: f"reads {shared.describe_offset(offset)}, {_NEVER_WRITTEN}",
                np.where(unwritten.any(axis=1), first_bytes, -1),
                zip(registers, unwritten.view(f"u{dtype.itemsize}").T, strict=True),
            )

    def store(self, data: np.ndarray, is_request: bool = True) -> None:
        if self.threads.unset.is_storing_shadows:
            self._mark_spoilt(data != 0)
            return
        whole = np.dtype((np.void, self.width))
        for space, chosen, slots in self.parts(data, is_request):
            space.data.view(whole)[slots] = data[chosen].view(whole)[:, 0]
            if space.name == "shared":
                self._shared_states()[slots] = WRITTEN

    def _mark_spoilt(self, is_spoilt: np.ndarray) -> None:
        shared = self.threads.memory.spaces["shared"]
        starts = shared.locate(self.addresses, 1)[0] + self._owners(slice(None)) * shared.size_bytes
        places = starts[:, None] + np.arange(self.width)
        self.threads.memory.shared_states[places[is_spoilt]] = SPOILT

    def announce(self, data: np.ndarray) -> None:
        """A store to shared memory that may land at any moment from now on."""
        for _, _, slots in self.parts(data):
            self._shared_states()[slots] = ARRIVING

    def parts(
        self,
        data: np.ndarray | None = None,
        is_request: bool = True,
        allows_unwritten: bool = False,
    ) -> Iterator[tuple[Space, Any, np.ndarray]]:
        """Check and trace the access. For each space that it reaches, yield the space, which of
        the threads go there, and where: as indices into the space's data, in units of `width`.
        """
        for space, chosen in self.spaces():
            ids = self.ids[chosen]
            offsets = self._checked_offsets(space, chosen)
            space.fetch(offsets, self.width)
            self._check_space(space, ids)
            owners = self._owners(chosen) if space.name == "shared" else None
            copy = {"shared": owners, "local": ids}.get(space.name, 0)
            slots = (offsets + copy * space.size_bytes) // self.width
            if space.name == "shared" and self.op != "store":
                self._check_written(ids, offsets, slots, allows_unwritten)
            elif space.name == "shared" and is_request and self.threads.copies:
                self._check_not_arriving(ids, offsets, slots)
            if space.name in ("global", "shared"):
                self._trace(space, chosen, offsets, data, is_request, owners)
            if owners is not None and self.threads.kernel.is_asynchronous:
                self.threads.machinery.note_access(self, ids, owners, offsets)
            yield space, chosen, slots

    def spaces(self) -> Iterator[tuple[Space, Any]]:
        """A generic pointer can point to shared memory in one thread and global in the next."""
        spaces = list(self.threads.memory.spaces.values())
        numbers = self.addresses >> WINDOW_BITS
        if len(numbers) and 1 <= numbers[0] <= len(spaces) and (numbers == numbers[0]).all():
            yield spaces[numbers[0] - 1], slice(None)
            return
        numbers = numbers.clip(1, len(spaces))  # wild pointers fail any space's bounds check
        for number in np.unique(numbers):
            yield spaces[number - 1], numbers == number

    def _checked_offsets(self, space: Space, chosen: Any) -> np.ndarray:
        ids, addresses = self.ids[chosen], self.addresses[chosen]
        needed = self.width if self.needed_bytes is None else self.needed_bytes[chosen]
        offsets, inside = space.locate(addresses, needed)
        aligned = (offsets & (self.width - 1)) == 0
        if (inside & aligned).all():
            return offsets
        first = int(np.argmin(inside & aligned))
        what = f"{verb(self.op)} {self.width} bytes at {space.describe_address(addresses[first])}."
        if not inside[first]:
            advice = "Check the index, and guard the edges."
            raise self.threads.fault(
                "out of bounds", self.instruction, ids[first], f"{what} {advice}"
            )
        what += (
            f" The address must be a multiple of {self.width}, but is "
            f"{offsets[first] % self.width} past one. Align it, or use a narrower access."
        )
        raise self.threads.fault("misaligned", self.instruction, ids[first], what)

    def _owners(self, chosen: Any) -> np.ndarray:
        op = self.instruction
        reaches_cluster = not op.space or "shared::cluster" in op.words
        return shared_owners(
            self.threads, op, self.ids[chosen], self.addresses[chosen], reaches_cluster
        )

    def _check_space(self, space: Space, ids: np.ndarray) -> None:
        """All spaces share one range of addresses here, but on a GPU an instruction has its own."""
        allowed = self._allowed_spaces()
        # Parameters and constants can be read as global memory, and the compiler does so.
        as_global = space.name in ("parameter", "constant") and self.op == "load"
        if allowed and space.name not in allowed and not (as_global and "global" in allowed):
            names = ", ".join([*allowed[:-2], " and ".join(allowed[-2:])])
            what = (
                f"gives {self.instruction.opcode} an address in {space.name} memory, but it works "
                f"only on {names} memory. Check where the pointer comes from."
            )
            raise self.threads.fault("wrong space", self.instruction, ids[0], what)

    def _allowed_spaces(self) -> tuple[str, ...]:
        """Empty if any will do."""
        instruction = self.instruction
        if instruction.name == "cp":  # which names both
            return ("global",) if self.op == "load" else ("shared",)
        if instruction.space:
            return (instruction.space,)
        if instruction.name in ("ldmatrix", "stmatrix"):
            return ("shared",)
        if instruction.is_atomic:
            return ("global", "shared")
        return ("global", "shared", "local") if self.op == "store" else ()

    def _shared_states(self) -> np.ndarray:
        return self.threads.memory.shared_states.reshape(-1, self.width)

    def _check_written(
        self, ids: np.ndarray, offsets: np.ndarray, slots: np.ndarray, allows_unwritten: bool
    ) -> None:
        states = self._shared_states().take(slots, axis=0)
        is_early = (states == ARRIVING) | (states == UNWRITTEN) & (not allows_unwritten)
        if is_early.any():
            first, byte = np.argwhere(is_early)[0]
            where = self.threads.memory.spaces["shared"].describe_offset(offsets[first] + byte)
            why = _NEVER_WRITTEN
            if states[first, byte] == ARRIVING:
                why = self._why_still_arriving(slots[first] * self.width + byte)
            what = f"reads {where}, {why}"
            self.threads.report("unwritten read", self.instruction, ids[first], what)

    def _check_not_arriving(self, ids: np.ndarray, offsets: np.ndarray, slots: np.ndarray) -> None:
        """Not even one thread's copies are in order, with each other or with its stores."""
        arriving = self._shared_states().take(slots, axis=0) == ARRIVING
        if arriving.any():
            first, byte = np.argwhere(arriving)[0]
            where = self.threads.memory.spaces["shared"].describe_offset(offsets[first] + byte)
            what = f"writes {where}, {self._why_still_arriving(slots[first] * self.width + byte)}"
            self.threads.report("overwritten copy", self.instruction, ids[first], what)

    def _why_still_arriving(self, byte: int) -> str:
        return f"where a cp.async is still under way. {_copy_into(self.threads, byte)[1]}"

    def _trace(
        self,
        space: Space,
        chosen: Any,
        offsets: np.ndarray,
        data: np.ndarray | None,
        is_request: bool,
        owners: np.ndarray | None,
    ) -> None:
        threads, recorder, ids = self.threads, self.threads.recorder, self.ids[chosen]
        other_ends = None if self.other_ends is None else self.other_ends[chosen].astype(np.int32)
        in_cluster = threads.launch.cluster_blocks > 1
        event = Event(
            instruction=self.instruction,
            space=space.name,
            op=self.op,
            width=self.width,
            threads=(ids + threads.first).astype(np.int32),
            batch_start=threads.first,
            offsets=offsets.astype(np.int32),
            data=None if data is None else data[chosen],
            is_request=is_request,
            other_ends=other_ends,
            phase=recorder.order.phase,
            stamp=recorder.order.stamp(ids),
            owners=owners.astype(np.int32) if owners is not None and in_cluster else None,
        )
        recorder.add(event)

    def synchronize(self, writes: np.ndarray) -> None:
        """After a volatile or atomic access: pass order through the flags that it has touched.

        `writes` says which of the threads wrote. A compare-and-swap that fails does not.
        """
        op, threads = self.instruction, self.threads
        order, is_grid_wide = threads.recorder.order, "cta" not in op.words
        if op.choice("release", "acq_rel"):
            order.fence(self.ids, is_grid_wide)
        reads = op in threads.kernel.roles.observers
        if order.flags.are_in_use and (reads or writes.any()):
            # Each cluster's shared memory has the same addresses.
            is_shared = threads.memory.spaces["shared"].contains(self.addresses)
            owners = np.where(
                is_shared, (threads.first + self.ids) // threads.launch.cluster_lanes, 0
            )
            flags = list(zip(self.addresses.tolist(), owners.tolist(), strict=True))
            order.use_flags(self.ids, flags, reads, writes, is_update=self.op == "atomic")
        if threads.kernel.is_asynchronous:
            threads.machinery.pass_through_flags(self, reads, writes)
        if op.choice("acquire", "acq_rel") and is_grid_wide:
            order.acquire(self.ids)


def check_landed(threads: Threads, job: Job, places: np.ndarray) -> None:
    """TMA or wgmma reads these bytes, counted through the shared memory of the whole batch."""
    is_arriving = threads.memory.shared_states[places] == ARRIVING
    if is_arriving.any():
        machinery, byte = threads.machinery, int(places[is_arriving][0])
        copy, advice = _copy_into(threads, byte)
        where = machinery.where(byte % threads.memory.spaces["shared"].size_bytes)
        detail = f"{job.name} reads {where}, where a cp.async is still under way. {advice}"
        machinery.report("early read", job.op, job.thread, detail, copy)


def _copy_into(threads: Threads, byte: int) -> tuple[Instruction | None, str]:
    """The cp.async that has yet to fill a byte of the batch's shared memory, and some advice."""
    shared = threads.memory.spaces["shared"]
    for copy in reversed(threads.copies):
        starts = shared.locate(copy.addresses, 1)[0] + threads.block[copy.ids] * shared.size_bytes
        for row in np.flatnonzero((starts <= byte) & (byte < starts + copy.data.shape[1])):
            advice = copy.advice(int(row))
            if threads.kernel.is_asynchronous and not copy.misses[row]:
                advice += (
                    f" It starts at {copy.instruction.place}, and a barrier covers it only if its "
                    "thread has run cp.async.wait_all, or has run cp.async.mbarrier.arrive."
                )
            return copy.instruction, advice
    return None, "Wait for it first."


def shared_owners(
    threads: Threads, op: Instruction, ids: np.ndarray, addresses: np.ndarray, reaches_cluster: bool
) -> np.ndarray:
    """The blocks of the batch whose shared memory these addresses name."""
    blocks = threads.block[ids]
    if threads.launch.cluster_blocks == 1:
        return blocks
    ranks = threads.memory.spaces["shared"].ranks(addresses)
    owners = blocks - blocks % threads.launch.cluster_blocks + ranks
    if reaches_cluster:
        return owners
    if (is_foreign := (owners != blocks) & (ranks != 0)).any():
        what = (
            f"gives {op.opcode} an address in another block, but it works only on its own block's "
            "shared memory. Use the .shared::cluster form, if there is one."
        )
        raise threads.fault("wrong space", op, ids[is_foreign.argmax()], what)
    return blocks


def generic_addresses(threads: Threads, operand: Operand, is_shared: bool) -> np.ndarray:
    """Where an operand in brackets points, as addresses that name their space."""
    assert isinstance(operand, Address)
    if is_shared:
        return threads.read(operand, "s32") + np.int64(threads.memory.spaces["shared"].window)
    in_shared = getattr(operand.base, "space", "") == "shared"
    return generic_addresses(threads, operand, True) if in_shared else threads.read(operand, "s64")
