"""From a launch of any size to the `Work` that the time model prices."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray

from labkit.analysis.timing.touches import LINE_BYTES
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
from labkit.sim.sampling.blocks import choose_blocks
from labkit.sim.sampling.jumps import MAX_STEPS
from labkit.sim.sampling.slices import UNSEEN
from labkit.sim.sampling.tracer import Outline, SiteKey, SiteLog, Tracer, outline_of
from labkit.sim.threads import Threads

# What a sample may take. Together they keep an estimate to about a second.
_MAX_ADDRESSES = 1_500_000
_MAX_THREAD_STEPS = 60_000_000
_MAX_THREADS = 2**16
_MAX_BLOCKS = 258
_MAX_BYTES = 2**26  # of shared and local memory
_ROWS_FOR_MEANS = 96  # of each access
_WIDEST_BYTES = 16


def survey(
    kernel: Loaded,
    launch: LaunchShape,
    args: Sequence[Argument],
    steps: Sequence[Step],
) -> Work:
    """`steps` is the machine code, which says how wide the shared accesses really are."""
    outline = outline_of(kernel)

    def trace(numbers: Iterable[int]) -> Tracer:
        chosen = replace(launch, chosen=tuple(numbers))
        memory = Memory(kernel.program, chosen, args, {}, borrows=True)
        recorder = Recorder(Order(chosen), is_rehearsal=True, max_requests=2**62)
        tracer = Tracer(outline, Threads(kernel, chosen, range(chosen.blocks), memory, recorder))
        with np.errstate(all="ignore"):
            tracer.run()
        return tracer

    size, last = launch.cluster_blocks, launch.grid_blocks - launch.cluster_blocks
    firsts = sorted({0, last // size // 2 * size, last})
    tracer = trace(first + rank for first in firsts for rank in range(size))
    sample = choose_blocks(launch, _affordable_blocks(tracer))
    if len(sample.numbers) > tracer.threads.launch.blocks:
        tracer = trace(sample.numbers.tolist())
    opcodes = defaultdict(list)
    for step in steps:
        opcodes[step.ptx_line].append(step.opcode)
    return _work(tracer, sample, opcodes)


def _affordable_blocks(pilot: Tracer) -> int:
    launch, spaces = pilot.threads.launch, pilot.threads.memory.spaces
    block_bytes = spaces["shared"].size_bytes + launch.block_lanes * spaces["local"].size_bytes
    steps = pilot.log.steps
    return min(
        _MAX_BLOCKS,
        _MAX_THREADS // launch.block_lanes,
        _MAX_BYTES // max(block_bytes, 1),
        _MAX_ADDRESSES * launch.blocks // max(pilot.addresses, 1),
        _MAX_THREAD_STEPS // (steps * launch.block_lanes) * (steps < MAX_STEPS / 4),
    )


def _work(tracer: Tracer, sample: Sample, opcodes: MachineCode) -> Work:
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
        if key[1] != "parameter" and any(map(len, site.warps))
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
        tuple(requests),
        tuple(Array(each.name, each.start, each.size_bytes) for each in spaces["global"].buffers),
        tuple(_notes(tracer, outline, runs)),
        bool(tracer.jumper.abandoned),
    )


def _requests(
    tracer: Tracer, key: SiteKey, site: SiteLog, weights: ndarray, opcodes: MachineCode
) -> Requests:
    op, space, kind, width = key
    launch, sizes = tracer.threads.launch, [len(each) for each in site.warps]
    warps, rows = np.concatenate(site.warps), np.concatenate(site.rows)
    own = weights[np.repeat(site.entries, sizes), warps].astype(np.float64)
    blocks = warps // (launch.block_lanes // WARP_LANES)
    counts, times = np.bincount(blocks, own, launch.blocks), np.repeat(site.times, sizes)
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


def _means(rows: ndarray, width: int, pairs_up: bool) -> tuple[float, float, float]:
    """See `Requests`. L1 has the banks of shared memory."""
    is_active = rows != INACTIVE
    aligned = np.where(is_active, rows & -width, INACTIVE)
    wavefronts, _ = count_wavefronts(aligned, width, "load" if pairs_up else "store")
    lines = np.diff(np.sort(rows // LINE_BYTES), prepend=INACTIVE) != 0
    repeats = ((rows[:, :, None] == rows[:, None, :]).sum(axis=2) * is_active).max(axis=1)
    return float(wavefronts.mean()), float(lines.sum(axis=1).mean()), float(repeats.mean())


def _interleaved(tracer: Tracer, rows: ndarray, warps: ndarray) -> ndarray:
    """Local memory lies after the arrays, with the same word of a warp's 32 lanes side by side."""
    spaces = tracer.threads.memory.spaces
    start = (spaces["global"].size_bytes // 2**20 + 1) * 2**20
    words = warps[:, None] * (spaces["local"].size_bytes // 4) + rows // 4
    addresses = start + 4 * (words * WARP_LANES + np.arange(WARP_LANES))
    return np.where(rows == INACTIVE, INACTIVE, addresses)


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
    if tracer.strays:
        yield (
            f"The access at {lines(tracer.strays)} may be out of bounds or misaligned, or the "
            "sample may have guessed its address wrongly. Simulate a smaller size to find out."
        )
