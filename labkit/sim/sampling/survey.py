"""From a launch of any size to the `Work` that the time model prices."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy import ndarray

from labkit.analysis.timing.touches import BURST_BYTES, LINE_BYTES, keyed
from labkit.analysis.timing.work import INACTIVE, Array, Requests, Sample, SourceLine, Step, Work
from labkit.hardware import WARP_LANES
from labkit.phrases import numbered
from labkit.sim.costs.assembled import MachineCode, assembled_width
from labkit.sim.costs.wavefronts import count_wavefronts
from labkit.sim.launch import LaunchShape
from labkit.sim.memory.contents import Argument, Memory
from labkit.sim.memory.trace import Recorder
from labkit.sim.ordering.clocks import Order
from labkit.sim.ptx.program import Instruction
from labkit.sim.run import Loaded
from labkit.sim.sampling.blocks import choose_blocks, count_busy_blocks
from labkit.sim.sampling.slices import UNSEEN
from labkit.sim.sampling.tracer import Outline, SiteKey, SiteLog, Tracer, outline_of
from labkit.sim.threads import Threads

# What a sample may take. Together they keep an estimate to about a second.
_MAX_ADDRESSES = 1_500_000
_MAX_THREAD_STEPS = 60_000_000
_MAX_THREADS = 2**16
_MAX_BLOCKS = 258
_PILOT_STEPS = 8_000
_GLANCE_STEPS, _GLANCE_ADDRESSES = 1000, 2**19
_GLANCED_BLOCKS = 1024  # about a wave
_MAX_BYTES = 2**26  # of shared and local memory
_ROWS_FOR_MEANS = 96  # of each access
_LOOP = re.compile(r"\b(?:for|while|do)\b")  # and not one inside a library's function
_BOOKKEEPING = ("add", "mov", "setp", "bra")  # which a loop needs even to find that it is empty
_WIDEST_BYTES = 16
_BLOCKS_APART = 2**20  # blocks that far apart may share local memory, which keeps addresses short


def survey(
    kernel: Loaded,
    launch: LaunchShape,
    args: Sequence[Argument],
    steps: Sequence[Step],
) -> Work:
    """`steps` is the machine code, which says how wide the shared accesses really are."""
    outline = outline_of(kernel)

    def start(numbers: Iterable[int], only_first_warps: bool = False) -> Tracer:
        chosen = replace(launch, chosen=tuple(numbers), only_first_warps=only_first_warps)
        memory = Memory(kernel.program, chosen, args, {}, borrows=True)
        recorder = Recorder(Order(chosen), is_rehearsal=True)
        return Tracer(outline, Threads(kernel, chosen, range(chosen.blocks), memory, recorder))

    def sharing() -> dict[int, float]:
        block_bytes = tracer.threads.memory.spaces["shared"].size_bytes
        count = min(busy_blocks, _GLANCED_BLOCKS, _MAX_BYTES // max(block_bytes, 1))
        first = (busy_blocks - count) // 2 // size * size
        glance = start(range(first, first + count // size * size), only_first_warps=True)
        glance.jumper.is_exact = False  # since the other warps have stored nothing
        glance.run(_GLANCE_STEPS, _GLANCE_ADDRESSES)
        return _sharing(glance)

    def are_busy(numbers: ndarray) -> ndarray:
        probe = start(numbers.tolist())
        probe.run(_GLANCE_STEPS, _GLANCE_ADDRESSES)
        return _are_busy(probe)

    # A pilot of three blocks shows how many more there is time for.
    size, last = launch.cluster_blocks, launch.grid_blocks - launch.cluster_blocks
    firsts = sorted({0, last // size // 2 * size, last})
    pilot = start(first + rank for first in firsts for rank in range(size))
    has_ended = pilot.run(_PILOT_STEPS, _MAX_ADDRESSES // 4)
    most_blocks = _affordable_blocks(pilot) if has_ended else 0
    is_busy, busy_blocks = _are_busy(pilot), launch.grid_blocks
    if size == 1 and launch.grid_blocks > most_blocks and is_busy[0] and not is_busy[-1]:
        busy_blocks = count_busy_blocks(launch.grid_blocks, are_busy)
    sample = choose_blocks(launch, most_blocks, busy_blocks)
    tracer = start(sample.numbers.tolist())
    tracer.run()
    opcodes = defaultdict(list)
    for step in steps:
        opcodes[step.ptx_line].append(step.opcode)
    return _work(tracer, sample, opcodes, cache(sharing))


def _are_busy(tracer: Tracer) -> ndarray:
    """For each block, whether it has touched global memory."""
    launch = tracer.threads.launch
    is_busy = np.zeros(launch.blocks, bool)
    for (_, space, _, _), site in tracer.sites.items():
        if space == "global":
            is_busy[np.concatenate(site.warps) // launch.block_warps] = True
    return is_busy


def _sharing(glance: Tracer) -> dict[int, float]:
    """See `Work`."""
    shares = {}
    for (op, space, _, _), site in glance.sites.items():
        if space == "global" and site.rows:
            rows, warps = np.concatenate(site.rows), np.concatenate(site.warps[: len(site.rows)])
            bursts = rows[rows != INACTIVE] // BURST_BYTES
            own = keyed(np.broadcast_to(warps[:, None], rows.shape)[rows != INACTIVE], bursts)
            shares[op.ptx_line] = len(np.unique(bursts)) / len(np.unique(own))
    return shares


def _affordable_blocks(pilot: Tracer) -> int:
    launch, spaces = pilot.threads.launch, pilot.threads.memory.spaces
    block_bytes = spaces["shared"].size_bytes + launch.block_lanes * spaces["local"].size_bytes
    steps = pilot.log.steps
    return min(
        _MAX_BLOCKS,
        _MAX_THREADS // launch.block_lanes,
        _MAX_BYTES // max(block_bytes, 1),
        _MAX_ADDRESSES * launch.blocks // max(pilot.addresses, 1),
        _MAX_THREAD_STEPS // (steps * launch.block_lanes),
    )


def _work(
    tracer: Tracer, sample: Sample, opcodes: MachineCode, sharing: Callable[[], Mapping[int, float]]
) -> Work:
    launch, spaces = tracer.threads.launch, tracer.threads.memory.spaces
    outline, weights = tracer.outline, tracer.log.weights()
    starts = np.array(tracer.log.starts)
    runs: dict[int, ndarray] = defaultdict(lambda: np.zeros(weights.shape[1]))
    for start, stretch in outline.stretches.items():
        total = weights[starts == start].sum(axis=0, dtype=np.float64)
        for op in stretch.ops:
            runs[op.ptx_line] = runs[op.ptx_line] + total if op.ptx_line in runs else total
    entries: dict[int, ndarray] = {}
    for loop, firsts in tracer.jumper.entries.items():
        total = weights[firsts].sum(axis=0, dtype=np.float64)
        entries |= {op.ptx_line: total for op in loop.own}

    requests = [
        _requests(tracer, key, site, weights, opcodes)
        for key, site in tracer.sites.items()
        if key[1] != "parameter" and site.rows
    ]
    code = [op for op, _ in outline.kernel.code]
    return Work(
        launch.grid_blocks,
        launch.block_threads,
        launch.cluster_blocks,
        spaces["shared"].size_bytes,
        sample,
        dict(runs),
        entries,
        {op.ptx_line: SourceLine(op.place.line, op.place.text) for op in code},
        {op.ptx_line: op.opcode for op in code},
        tuple(requests),
        tuple(Array(each.name, each.start, each.size_bytes) for each in spaces["global"].buffers),
        tuple(_notes(tracer, outline, runs)),
        bool(tracer.jumper.abandoned or tracer.jumper.waits or _unpriced(outline, runs)),
        sharing,
    )


def _requests(
    tracer: Tracer, key: SiteKey, site: SiteLog, weights: ndarray, opcodes: MachineCode
) -> Requests:
    op, space, kind, width = key
    launch, sizes = tracer.threads.launch, [len(each) for each in site.warps]
    warps, rows = np.concatenate(site.warps), np.concatenate(site.rows)
    own = weights[np.repeat(site.entries, sizes), warps] * np.concatenate(site.weights).astype(
        np.float64
    )
    blocks = warps // launch.block_warps
    counts, times = np.bincount(blocks, own, launch.blocks), np.repeat(site.times, sizes)
    total = own.sum()
    warps, own, blocks, times = (each[: len(rows)] for each in (warps, own, blocks, times))
    own = own * total / own.sum()
    if space == "local":
        rows = _interleaved(tracer, rows, warps)
    if space == "shared" and op.name in ("ld", "st"):
        width = assembled_width(opcodes.get(op.ptx_line, ()), kind) or width
    # Rows are drawn in proportion to their weights, so those that are drawn weigh the same.
    marks = np.random.default_rng(0).random(_ROWS_FOR_MEANS) * own.sum()
    drawn = rows[np.searchsorted(np.cumsum(own), marks).clip(max=len(own) - 1)]
    means = _means(drawn, min(width, _WIDEST_BYTES), kind == "load" and op.name != "ldmatrix")
    return Requests(
        op.ptx_line, space, kind, op.opcode, width, counts, rows, own, blocks, times, *means
    )


def _means(rows: ndarray, width: int, pairs_up: bool) -> list[float]:
    """See `Requests`. L1 has the banks of shared memory."""
    is_active = rows != INACTIVE
    aligned = np.where(is_active, rows & -width, INACTIVE)
    wavefronts, _ = count_wavefronts(aligned, width, "load" if pairs_up else "store")
    lines = np.diff(np.sort(rows // LINE_BYTES), prepend=INACTIVE) != 0
    repeats = ((rows[:, :, None] == rows[:, None, :]).sum(axis=2) * is_active).max(axis=1)
    different = np.diff(np.sort(rows), prepend=INACTIVE) != 0
    # L1 looks up lines most quickly if they lie a power of two apart.
    gaps = np.diff(np.sort(np.where(is_active, rows, rows.max(axis=1)[:, None]) // LINE_BYTES))
    widest = gaps.max(axis=1, keepdims=True)
    is_even = ((gaps == 0) | (gaps == widest) & (widest & widest - 1 == 0)).all(axis=1)
    by_request = (
        wavefronts,
        lines.sum(axis=1),
        lines.sum(axis=1) * ~is_even,
        different.sum(axis=1),
        repeats,
    )
    return [float(each.mean()) for each in by_request]


def _interleaved(tracer: Tracer, rows: ndarray, warps: ndarray) -> ndarray:
    """Local memory lies after the arrays, with the same word of a warp's 32 lanes side by side."""
    launch, spaces = tracer.threads.launch, tracer.threads.memory.spaces
    start = (spaces["global"].size_bytes // 2**20 + 1) * 2**20
    blocks, within = np.divmod(warps, launch.block_warps)
    in_grid = np.array(launch.chosen)[blocks] % _BLOCKS_APART * launch.block_warps + within
    words = in_grid[:, None] * (spaces["local"].size_bytes // 4) + rows // 4
    addresses = start + 4 * (words * WARP_LANES + np.arange(WARP_LANES))
    return np.where(rows == INACTIVE, INACTIVE, addresses)


def _unpriced(outline: Outline, runs: Mapping[int, ndarray]) -> list[Instruction]:
    code = (op for op, _ in outline.kernel.code)
    return [op for op in code if op.name in ("nanosleep", "vprintf") and runs[op.ptx_line].any()]


def _unrun_loops(tracer: Tracer, runs: Mapping[int, ndarray]) -> list[Instruction]:
    """The last instruction of each. An unrolled loop's first few turns are copies outside it."""
    outline = tracer.outline
    entered = {loop.body[-1].place.line for loop in tracer.jumper.entries}
    ran = {(op.place.line, op.opcode) for op, _ in outline.kernel.code if runs[op.ptx_line].any()}
    unrun = []
    for loop in outline.loops.values():
        end = loop.body[-1]
        work = {(op.place.line, op.opcode) for op in loop.body if op.name not in _BOOKKEEPING}
        has_run = end.place.line in entered or (work and work <= ran)
        if _LOOP.search(end.place.text) and not has_run:
            unrun.append(end)
    return unrun


def _notes(tracer: Tracer, outline: Outline, runs: Mapping[int, ndarray]) -> Iterator[str]:
    def lines(ops: Iterable[Instruction]) -> str:
        return numbered("line", sorted({op.place.line for op in ops}))

    sliced, jumper = outline.slice, tracer.jumper
    reads_arrays = {op for op, space, _, _ in tracer.sites if space == "global"}
    for decided, loads in (("Branches", sliced.branch_data), ("Addresses", sliced.address_data)):
        ran = [op for op in loads if runs[op.ptx_line].any()]
        unseen = [op for op in ran if op.name in UNSEEN or "bulk" in op.words]
        if seen := [op for op in ran if op not in unseen and op in reads_arrays]:
            yield (
                f"{decided} depend on the data read at {lines(seen)}. The sample sees only part "
                "of that data, and the estimate takes the rest to be like it."
            )
        if unseen:
            yield (
                f"{decided} depend on the data from {lines(unseen)}, which the sample cannot see "
                "and takes to be zeros."
            )
    for loops, text in (
        (jumper.assumed, "may end early, depending on data. It is taken to run to its limit."),
        (jumper.waits, "waits for another thread or block. The wait is not counted."),
        (jumper.abandoned, "had not ended when the sample stopped, so the time is a lower bound."),
    ):
        if loops:
            yield f"The loop at {lines(loop.body[-1] for loop in loops)} {text}"
    unrun = _unrun_loops(tracer, runs)
    if unrun and tracer.threads.launch.blocks < tracer.threads.launch.grid_blocks:
        yield f"No sampled block runs the loop at {lines(unrun)}. If others do, it is not counted."
    if unpriced := _unpriced(outline, runs):
        yield f"The time of the sleep or the printf at {lines(unpriced)} is not counted."
    if swaps := [op for op, _, _, _ in tracer.sites if "cas" in op.words]:
        yield f"The compare-and-swap at {lines(swaps)} is taken to succeed at the first try."
    if tracer.strays:
        yield (
            f"The access at {lines(tracer.strays)} may be out of bounds or misaligned, or the "
            "sample may have guessed its address wrongly. Simulate a smaller size to find out."
        )
