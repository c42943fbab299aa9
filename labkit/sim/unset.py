"""Follows values that were never set, through registers and local memory, to where they are used.

Each such value has a *shadow*: which of its bits are unknown, and which variable they came from.
Moving it about is no mistake, since a shuffle or a `?:` may yet discard it. It is one to store it
where others can see it, to branch on it, or to make an address of it.

The same goes for shared memory that nothing has written, and for a shuffle from an absent lane.
The compiler turns `if (i > 0) sum += carry;` into a load that always runs, and a choice.

A wgmma may multiply unwritten rows at a matrix's edge. Those sums are *spoilt*, and are followed
through shared memory too, since they often wait there for a copy that leaves them out.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy import ndarray

from labkit.sim.memory.contents import UNWRITTEN
from labkit.sim.ptx.program import (
    STORAGE,
    Address,
    Instruction,
    Negated,
    Operand,
    Register,
    as_tuple,
)

if TYPE_CHECKING:
    from labkit.sim.threads import Threads

Run = Callable[["Threads", Instruction], None]

_UNNAMED = -1  # the origin of bits that no mark made
_EVERY_BIT = np.uint64(2**64 - 1)
# These only move bits, so run on shadows they move those alike. The numbers are the operands moved.
_MOVED_OPERANDS = {
    "mov": (1,),
    "selp": (1, 2),
    "shl": (1,),
    "shr": (1,),
    "shf": (1, 2),
    "prmt": (1, 2),
    "bfe": (1,),
    "bfi": (1, 2),
    "brev": (1,),
    "shfl": (1,),
    "cvt": (1,),
}
_USES_AT_ONCE = frozenset({
    "atom", "red", "cp", "bar", "barrier", "mbarrier", "vote", "match", "redux",
    "mma", "wmma", "wgmma", "ldmatrix", "stmatrix", "movmatrix",
})  # fmt: skip


@dataclass(frozen=True)
class MarkedBuild:
    """The kernel's PTX again, with `unset` for each variable that may be read before it is set."""

    ptx: str  # empty if the source does not compile with marks
    variables: tuple[str, ...]  # what to call each, by its mark's number


class Shadow(NamedTuple):
    bits: ndarray  # uint64 for a register, uint8 for memory; a one is an unknown bit
    origins: ndarray  # the number of the mark that they came from


@dataclass(frozen=True)
class Suspect:
    """An instruction that has given garbage to some threads. It is at fault once that is used."""

    origin: int
    kind: str
    op: Instruction
    explain: Callable[[int], str]  # what a thread did, given its place
    places: ndarray  # by thread: the byte or lane that its garbage came from, or -1 if it got none


class UnsetValues:
    """The shadows of one batch of threads. A register that is wholly set has none."""

    def __init__(
        self, threads: "Threads", registers: frozenset[Register], names: Sequence[str]
    ) -> None:
        self._threads, self._names = threads, names
        self.shadows: dict[Register, Shadow] = {}
        self._suspects: dict[Instruction, Suspect] = {}
        self.spoiler: Suspect | None = None  # the wgmma whose spoilt sums were last stored
        self.is_storing_shadows = False
        for register in registers:
            self.mark(register, _UNNAMED)
        local_bytes = threads.memory.spaces["local"].data.size
        self._local = Shadow(
            np.full(local_bytes, 0xFF, np.uint8), np.full(local_bytes, _UNNAMED, np.int16)
        )

    def mark(self, register: Register, origin: int) -> None:
        count = len(self._threads.ids)
        self._keep(register, Shadow(np.full(count, _EVERY_BIT), np.full(count, origin)))

    def suspect(
        self,
        kind: str,
        op: Instruction,
        explain: Callable[[int], str],
        places: ndarray,
        garbage: Iterable[tuple[Operand, ndarray]],
    ) -> None:
        """`op` has just left garbage in these bits of these registers. See `Suspect`."""
        threads = self._threads
        if threads.recorder.racy_loads and kind != "race":
            return  # this run asks only about those, and other garbage could take their blame
        if op not in self._suspects:
            origin = len(self._names) + len(self._suspects)
            self._suspects[op] = Suspect(origin, kind, op, explain, np.full(threads.count, -1))
        suspect = self._suspects[op]
        suspect.places[threads.ids[places >= 0]] = places[places >= 0]
        for register, bits in garbage:
            self._keep(register, Shadow(bits.astype(np.uint64), np.full(len(bits), suspect.origin)))

    def forget(self, register: Register) -> None:
        """The active threads have set the register."""
        bits = self.shadows[register].bits
        bits[self._threads.active] = 0
        if not bits.any():
            del self.shadows[register]

    def copy(self, target: Operand, source: Operand) -> None:
        if source in self.shadows:
            self._keep(target, self._of(source))

    def run(self, run: Run, op: Instruction) -> None:
        """Run an instruction in the active threads, and carry the shadows along."""
        self._threads.steps += 1
        if self._threads.machinery.products.are_under_way:
            self._threads.machinery.products.check_registers(op)
        reaches_local = op.name in ("ld", "st") and op.space in ("", "local")
        if reaches_local and self._local.bits.size:
            self._access_local(run, op)
        elif not self.shadows or self.shadows.keys().isdisjoint(op.sources):
            run(self._threads, op)
        elif op.name in ("st", "stmatrix") and (spoiler := self._only_spoiler(op)):
            self.spoiler = spoiler
            run(self._threads, op)
            self._store_shadows(run, op)
        elif op.name == "st":
            self.check(op, op.operands[0])
            padding = self._copied_padding(op)
            if padding is None:
                self._check_stored(op, np.ones(len(self._threads.ids), bool))
            run(self._threads, op)
            if padding is not None:
                self._threads.memory.shared_states[padding] = UNWRITTEN
        elif op.name in _USES_AT_ONCE or op.name in ("ld", "ldu") or not op.results:
            self.check(op, *op.sources)
            run(self._threads, op)
        else:
            shadows = self._results(run, op)
            run(self._threads, op)
            for register, shadow in zip(op.results, shadows, strict=True):
                self._keep(register, shadow)

    def check(self, op: Instruction, *operands: Operand) -> None:
        """Report the use of any of these that is not set."""
        for operand in operands if self.shadows else ():
            self._report(op, self._threads.ids, self._of(operand))

    def check_local(self, op: Instruction, index: int, address: int, size_bytes: int) -> None:
        """The same for bytes that one thread reads from its local memory."""
        ids = np.array([index])
        inside, cells = self._local_cells(ids, np.array([address]), size_bytes)
        shadow = Shadow(*(each[cells].max(axis=1) for each in self._local))
        self._report(op, ids[inside], shadow)

    def set_local(self, addresses: ndarray, size_bytes: int) -> None:
        self._local.bits[self._local_cells(self._threads.ids, addresses, size_bytes)[1]] = 0

    def spoil(self, garbage: Iterable[tuple[Operand, ndarray]]) -> None:
        """These bits of these registers have just been loaded from spoilt bytes."""
        assert self.spoiler is not None
        for register, bits in garbage:
            origins = np.full(len(bits), self.spoiler.origin)
            self._keep(register, Shadow(bits.astype(np.uint64), origins))

    def blame_spoiler(self, user: int) -> None:
        assert self.spoiler is not None
        self._blame(self.spoiler, user)

    def _only_spoiler(self, op: Instruction) -> Suspect | None:
        """The wgmma that is to blame for all the garbage in this store to shared memory, if any."""
        if (op.space != "shared" and op.name == "st") or self._of(op.operands[0]).bits.any():
            return None
        spoilers = {
            each.origin: each for each in self._suspects.values() if each.op.name == "wgmma"
        }
        shadows = (self._of(item) for item in as_tuple(op.operands[1]) if spoilers)
        found = {origin for bits, origins in shadows for origin in origins[bits != 0].tolist()}
        return spoilers[min(found)] if found and found <= spoilers.keys() else None

    def _store_shadows(self, run: Run, op: Instruction) -> None:
        """The instruction knows best which byte goes where, so it runs again on the shadows."""
        items = as_tuple(op.operands[1])
        stand_ins = tuple(Register("shadow", STORAGE["b64"]) for _ in items)
        for stand_in, item in zip(stand_ins, items, strict=True):
            self._threads.write(stand_in, self._of(item).bits)
        self.is_storing_shadows = True
        run(self._threads, replace(op, operands=(op.operands[0], stand_ins, *op.operands[2:])))
        self.is_storing_shadows = False
        self._threads.discard(stand_ins)

    def _check_stored(self, op: Instruction, is_visible: ndarray) -> None:
        """Padding is copied with its struct, so unmarked bits count only if they fill a store."""
        if self.shadows.keys().isdisjoint(op.sources):
            return
        shadows = [self._of(item) for item in as_tuple(op.operands[1])]
        whole = np.uint64(256 ** STORAGE[op.type].itemsize - 1)
        is_all_unknown = np.all([bits & whole == whole for bits, _ in shadows], axis=0)
        for bits, origins in shadows:
            counts = is_visible & (is_all_unknown | (origins != _UNNAMED))
            self._report(op, self._threads.ids, Shadow((bits & whole) * counts, origins))

    def _copied_padding(self, op: Instruction) -> ndarray | None:
        """The bytes of shared memory that this store leaves unwritten, if that is all its garbage.

        `best[t] = best[t + 1]` copies a struct's padding too, from one unwritten place to another.
        """
        threads, items = self._threads, as_tuple(op.operands[1])
        load = next((each for each in self._suspects.values() if each.op.results == items), None)
        if op.space != "shared" or load is None or load.kind != "unwritten read":
            return None
        shared, item_bytes = threads.memory.spaces["shared"], STORAGE[op.type].itemsize
        bits = [self._of(item).bits[:, None].view(np.uint8)[:, :item_bytes] for item in items]
        rows, columns = np.nonzero(np.hstack(bits))
        addresses = threads.read(op.operands[0], "s32") + np.int64(shared.window)
        offsets, inside = shared.locate(addresses[rows] + columns, 1)
        ids = threads.ids[rows]
        if not (inside & shared.in_one_buffer(offsets, load.places[ids])).all():
            return None
        places = offsets + threads.block[ids] * shared.size_bytes
        return places if (threads.memory.shared_states[places] == UNWRITTEN).all() else None

    def _report(self, op: Instruction, ids: ndarray, shadow: Shadow) -> None:
        if not shadow.bits.any():
            return
        first = int(np.flatnonzero(shadow.bits)[0])
        origin = shadow.origins[first]
        if origin >= len(self._names):
            self._blame(list(self._suspects.values())[origin - len(self._names)], ids[first])
            return
        name = "a variable or an element of a local array" if origin < 0 else self._names[origin]
        what = (
            f"uses a value that comes from {name}, which is read before it is set. "
            "A local variable starts as garbage: give it a value first."
        )
        problem = self._threads.problem("unwritten read", op, ids[first], what)
        self._threads.recorder.unset_reads.setdefault(problem.line, problem)

    def _blame(self, suspect: Suspect, user: int) -> None:
        # The thread that uses the garbage may have got it from another, by a shuffle.
        index = user if suspect.places[user] >= 0 else int(np.argmax(suspect.places >= 0))
        what = suspect.explain(int(suspect.places[index]))
        self._threads.report(suspect.kind, suspect.op, index, what)

    def _of(self, operand: Operand) -> Shadow:
        """In the active threads."""
        if isinstance(operand, Negated | Address):
            return self._of(operand.predicate if isinstance(operand, Negated) else operand.base)
        if isinstance(operand, Register) and operand in self.shadows:
            return Shadow(*(each[self._threads.ids] for each in self.shadows[operand]))
        count = len(self._threads.ids)
        return Shadow(np.zeros(count, np.uint64), np.full(count, _UNNAMED))

    def _keep(self, register: Operand, shadow: Shadow) -> None:
        if not isinstance(register, Register):
            return
        width_bits = 1 if register.dtype == bool else 8 * register.dtype.itemsize
        bits = shadow.bits & np.uint64(2**width_bits - 1)
        if bits.any():
            count = self._threads.count
            empty = Shadow(np.zeros(count, np.uint64), np.full(count, _UNNAMED, np.int16))
            kept = self.shadows.setdefault(register, empty)
            ids = self._threads.ids[bits != 0]  # the others' bits went when they set the register
            kept.bits[ids] = bits[bits != 0]
            kept.origins[ids] = shadow.origins[bits != 0]

    def _results(self, run: Run, op: Instruction) -> list[Shadow]:
        """The shadow of each result, from the sources as they are before the instruction runs."""
        shadows = [self._of(register) for register in op.sources]
        origins = np.max([np.where(each.bits, each.origins, _UNNAMED) for each in shadows], axis=0)
        bits = np.bitwise_or.reduce([each.bits for each in shadows])
        is_integer = all(type[0] in "bus" and type[1].isdigit() for type in op.types)
        if op.name in _MOVED_OPERANDS and (op.name != "cvt" or is_integer):
            if op.name == "shfl":  # the origin may be another lane's
                origins = np.full_like(origins, origins.max())
            return [Shadow(moved, origins) for moved in self._moved(run, op)]
        if op.name in ("and", "or"):
            # A known 0 settles a bit of an AND, and a known 1 settles a bit of an OR.
            for operand in op.operands[1:]:
                values = self._threads.read(operand, op.type).astype(np.uint64)
                bits &= self._of(operand).bits | (values if op.name == "and" else ~values)
        elif op.name in ("add", "sub") and is_integer:
            bits |= -bits  # a carry goes only upwards
        elif op.name not in ("xor", "not"):
            bits = np.where(bits, _EVERY_BIT, np.uint64(0))
        return [Shadow(bits, origins)] * len(op.results)

    def _moved(self, run: Run, op: Instruction) -> list[ndarray]:
        threads = self._threads

        def stand_in(operand: Operand) -> Operand:
            if isinstance(operand, tuple):
                return tuple(map(stand_in, operand))
            if not isinstance(operand, Register):
                return None if operand is None else 0
            register = Register("shadow", operand.dtype)
            threads.write(register, self._of(operand).bits)
            stand_ins.append(register)
            return register

        stand_ins: list[Register] = []
        moved = (0, *_MOVED_OPERANDS[op.name])
        operands = [stand_in(each) if n in moved else each for n, each in enumerate(op.operands)]
        on_shadows = replace(op, operands=tuple(operands))
        run(threads, on_shadows)
        results = [threads.read(register, "u64") for register in on_shadows.results]
        threads.discard(stand_ins)
        if op.name == "shfl":  # its second result says only whether the source lane exists
            results[1:] = [np.zeros_like(each) for each in results[1:]]
        # Where a shift's count or a choice's condition is unknown, so is all of the result.
        steering = [self._of(each).bits for n, each in enumerate(op.operands) if n not in moved]
        is_lost = np.any(steering, axis=0)
        return [np.where(is_lost, _EVERY_BIT, each) for each in results]

    def _access_local(self, run: Run, op: Instruction) -> None:
        """A load or a store that may reach local memory, where shadows are kept by the byte."""
        threads, item_bytes = self._threads, STORAGE[op.type].itemsize
        address, values = op.operands[:2] if op.name == "st" else reversed(op.operands[:2])
        self.check(op, address)
        items = as_tuple(values)
        addresses = threads.read(address, "s64")
        inside, cells = self._local_cells(threads.ids, addresses, len(items) * item_bytes)
        if op.name == "st":
            self._check_stored(op, ~inside)
        run(threads, op)
        for item, part in zip(items, np.split(cells, len(items), axis=1), strict=True):
            if op.name == "st":
                bits, origins = self._of(item)
                self._local.bits[part] = bits[inside, None].view(np.uint8)[:, :item_bytes]
                self._local.origins[part] = origins[inside, None]
            elif (unknown := self._local.bits[part]).any():
                bits, origins = self._of(None)
                bits[inside] = unknown.view(f"u{item_bytes}")[:, 0]
                origins[inside] = np.where(unknown, self._local.origins[part], _UNNAMED).max(axis=1)
                self._keep(item, Shadow(bits, origins))

    def _local_cells(self, ids: ndarray, addresses: ndarray, width: int) -> tuple[ndarray, ndarray]:
        """Which threads point into local memory, and for each of those the indices of its bytes."""
        local = self._threads.memory.spaces["local"]
        offsets, inside = local.locate(addresses, width)
        inside &= local.contains(addresses)
        starts = (offsets + ids * local.size_bytes)[inside]
        return inside, starts[:, None] + np.arange(width)
