"""The memory instructions of a sample: note the addresses, and move only the bytes that matter."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from labkit.analysis.banks.conflicts import MATRIX_ROW_BYTES, MATRIX_ROWS
from labkit.analysis.coalescing import SECTOR_BYTES
from labkit.analysis.hopper.geometry import MAP_BYTES
from labkit.analysis.timing.work import INACTIVE
from labkit.arithmetic import ceil_div, round_up
from labkit.hardware import MAX_SHARED_BYTES, WARP_LANES
from labkit.sim.hopper.tensor_maps import decode_map
from labkit.sim.instructions.wmma import fragment_accesses
from labkit.sim.lanes import grouped
from labkit.sim.memory.access import MemoryAccess, generic_addresses
from labkit.sim.memory.ranges import read_bytes
from labkit.sim.memory.spaces import Space
from labkit.sim.ptx.program import STORAGE, Address, Instruction, as_tuple
from labkit.sim.threads import Threads

_ROWS_OF_A_BOX = 8


class Rows(NamedTuple):
    """Requests, each with its warp, its 32 offsets, and how many it stands for."""

    warps: ndarray
    offsets: ndarray
    weights: ndarray | float = 1


@dataclass(frozen=True)
class Part:
    """The threads of an access that reach one space, within its bounds."""

    access: MemoryAccess
    space: Space
    chosen: ndarray | slice  # among the access's threads
    offsets: ndarray

    @property
    def ids(self) -> ndarray:
        return self.access.ids[self.chosen]

    def rows(self) -> Rows:
        threads = self.access.threads
        if len(self.offsets) == threads.count:
            return Rows(
                np.arange(threads.count // WARP_LANES), self.offsets.reshape(-1, WARP_LANES)
            )
        by_lane = np.full(threads.count, INACTIVE)
        by_lane[self.ids] = self.offsets
        rows = by_lane.reshape(-1, WARP_LANES)
        warps = np.flatnonzero(rows.max(axis=1) != INACTIVE)
        return Rows(warps, rows[warps])

    def cells(self) -> tuple[ndarray, ndarray]:
        """The space's data in rows as wide as the access, and the row of each thread."""
        width, space = self.access.width, self.space
        space.fetch(self.offsets, width)
        owners = {"shared": self.access.threads.block[self.ids], "local": self.ids}
        starts = self.offsets + owners.get(space.name, 0) * space.size_bytes
        return space.data.reshape(-1, width), starts // width


def accesses_of(threads: Threads, op: Instruction) -> list[MemoryAccess]:
    """Those of any instruction but a bulk copy. A cp.async has two."""
    if op.name == "wmma":
        return fragment_accesses(threads, op)
    if op.name == "cp":
        return _copy_ends(threads, op)
    is_store = op.name in ("st", "red", "stmatrix")
    address, values = op.operands[:2] if is_store else op.operands[1::-1]
    kind = "atomic" if op.name in ("atom", "red") else "store" if is_store else "load"
    if op.name in ("ldmatrix", "stmatrix"):
        access = MemoryAccess.of(threads, op, kind, MATRIX_ROW_BYTES, address)
        return [_only(access, threads.ids % WARP_LANES < MATRIX_ROWS * len(as_tuple(values)))]
    width = len(as_tuple(values)) * STORAGE[op.type].itemsize
    return [MemoryAccess.of(threads, op, kind, width, address)]


def _copy_ends(threads: Threads, op: Instruction) -> list[MemoryAccess]:
    target, source, width, *limit = op.operands[: -1 if "L2::cache_hint" in op.words else None]
    assert isinstance(width, int)
    wanted = threads.read(limit[0] if limit else width, "u32")
    if limit and getattr(limit[0], "dtype", None) == STORAGE["pred"]:  # "ignore the source"
        wanted = np.where(wanted, 0, width)
    sources = generic_addresses(threads, source, is_shared=False)
    reading = _only(MemoryAccess(threads, op, "load", width, threads.ids, sources), wanted > 0)
    writing = MemoryAccess.of(threads, op, "store", width, target)
    return [replace(reading, needed_bytes=wanted[wanted > 0]), writing]


def _only(access: MemoryAccess, chosen: ndarray) -> MemoryAccess:
    return replace(access, ids=access.ids[chosen], addresses=access.addresses[chosen])


def parts_of(access: MemoryAccess) -> tuple[list[Part], bool]:
    """One for each space, and whether every thread is in bounds and aligned."""
    parts, is_sound = [], True
    for space, chosen in access.spaces():
        needed = access.width if access.needed_bytes is None else access.needed_bytes[chosen]
        offsets, inside = space.locate(access.addresses[chosen], needed)
        inside &= offsets & access.width - 1 == 0
        if not inside.all():
            is_sound, offsets = False, offsets[inside]
            chosen = np.arange(len(access.ids))[chosen][inside]
        if len(offsets):
            parts.append(Part(access, space, chosen, offsets))
    return parts, is_sound


def load(access: MemoryAccess, parts: list[Part]) -> ndarray:
    """(threads, width), with zeros for those out of bounds."""
    data = np.zeros((len(access.ids), access.width), np.uint8)
    for part in parts:
        cells, rows = part.cells()
        data[part.chosen] = cells.take(rows, axis=0)
    return data


def store(parts: list[Part], data: ndarray) -> None:
    for part in parts:
        cells, rows = part.cells()
        cells[rows] = data[part.chosen]


def count_up(part: Part, amounts: ndarray, times: int) -> ndarray:
    """Add each thread's amount so many `times`. Gives the sum of those before it there."""
    cells, rows = part.cells()
    np.add.at(
        cells.view(amounts.dtype)[:, 0], rows, amounts * np.array(times).astype(amounts.dtype)
    )
    order = np.argsort(rows, kind="stable")
    sums = np.cumsum(amounts[order], dtype=amounts.dtype) - amounts[order]
    before = np.empty_like(amounts)
    before[order] = sums - sums[np.searchsorted(rows[order], rows[order])]
    return before


def bulk_sectors(threads: Threads, op: Instruction) -> Iterator[Rows]:
    """The global sectors that a bulk copy moves, or for a box those of some of its rows."""
    far_end = op.operands[0 if "bulk_group" in op.words else 1]
    assert isinstance(far_end, Address)
    space = threads.memory.spaces["global"]
    addresses = generic_addresses(threads, far_end, is_shared=False)
    operands = far_end.coordinates[::-1] or op.operands[2:3]
    extents = np.stack([threads.read(each, "s32") for each in operands], axis=1).astype(np.int64)
    for key, own in grouped(addresses if far_end.coordinates else extents[:, 0]):
        if far_end.coordinates:
            places, weights = _box(threads, op, threads.ids[own[0]], key, extents[own])
        else:
            places = addresses[own, None] + np.arange(0, min(key, MAX_SHARED_BYTES), SECTOR_BYTES)
            weights = np.ones(len(own))
        offsets, is_held = space.locate(places, 1)
        sectors = np.full((len(own), round_up(places.shape[1], WARP_LANES)), INACTIVE)
        sectors[:, : places.shape[1]] = np.where(is_held, offsets & -SECTOR_BYTES, INACTIVE)
        rows = sectors.reshape(-1, WARP_LANES)
        used = np.flatnonzero(rows.max(axis=1, initial=INACTIVE) != INACTIVE)
        copies = used // max(sectors.shape[1] // WARP_LANES, 1)
        yield Rows(threads.ids[own[copies]] // WARP_LANES, rows[used], weights[copies])


def _box(
    threads: Threads, op: Instruction, thread: int, map_address: int, corners: ndarray
) -> tuple[ndarray, ndarray]:
    """The addresses of some sectors for each corner, 0 beyond the tensor, and their weight."""
    decoded = decode_map(read_bytes(threads, op, thread, int(map_address), MAP_BYTES, 1))
    if decoded is None or decoded[1].rank != corners.shape[1]:
        what = "gives a copy no tensor map of its rank. Pass an lk.TensorMap."
        raise threads.fault("bad tensor map", op, thread, what)
    start, geometry = decoded
    strides = (*geometry.steps[:-1], SECTOR_BYTES // geometry.element_bytes)
    along = [np.arange(0, size, step) for size, step in zip(geometry.box, strides, strict=True)]
    firsts = corners[:, :1] + along[0]
    is_inside = (firsts >= 0) & (firsts < geometry.shape[0])
    thinning = ceil_div(len(along[0]), _ROWS_OF_A_BOX) if geometry.rank > 1 else 1
    weights = is_inside.sum(axis=1) / np.maximum(is_inside[:, ::thinning].sum(axis=1), 1)
    kept = np.meshgrid(along[0][::thinning], *along[1:], indexing="ij")
    coordinates = corners[:, None] + np.stack(kept, axis=-1).reshape(-1, geometry.rank)
    is_inside = ((coordinates >= 0) & (coordinates < geometry.shape)).all(axis=2)
    return (start + coordinates @ geometry.strides_bytes) * is_inside, weights
