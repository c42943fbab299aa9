"""From what a launch does to how long it takes.

Each resource needs some time, and they all work at once. But a block also has its own chain of
waits, and only so many blocks are under way together. So a wave of blocks takes the time of that
chain, lengthened by the queues that it meets, and never less than its busiest resource needs.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from labkit.analysis.timing.card import Card
from labkit.analysis.timing.counts import count_runs, with_callers_lines, with_retries
from labkit.analysis.timing.demands import CONSTANT, DRAM, L1, LINK, BulkLoad, Demands
from labkit.analysis.timing.flow import find_flow
from labkit.analysis.timing.latency import Paths, find_paths
from labkit.analysis.timing.occupancy import SCHEDULERS, Occupancy, find_occupancy
from labkit.analysis.timing.pipes import SHARED
from labkit.analysis.timing.report import LATENCY, LAUNCH, RESOURCES, Estimate, LineShare
from labkit.analysis.timing.work import Step, Work
from labkit.arithmetic import ceil_div, round_up
from labkit.hardware import WARP_LANES

# A multiprocessor has one of each of these. Its other pipes are split among its schedulers.
_UNDIVIDED = (SHARED, L1, LINK, CONSTANT, "shuffles", "barriers")
_NEIGHBOURS = 8  # in the sample, on each side, that must be idle too for a block to be in a run
_BISECTIONS = 40


def price(
    name: str, steps: Sequence[Step], registers: int | None, work: Work, card: Card
) -> Estimate:
    occupancy = find_occupancy(card, work.blocks, work.block_threads, registers, work.shared_bytes)
    flow, warps = find_flow(steps), ceil_div(work.block_threads, WARP_LANES)
    runs = with_retries(count_runs(steps, flow, work), steps, flow, work)
    steps = with_callers_lines(steps, flow)
    demands = Demands(steps, flow, runs, work, occupancy, card)
    paths = find_paths(steps, flow, runs, demands.accesses, warps, card)
    launch = _Launch(work, occupancy, card, demands, paths)
    return Estimate(
        name=name,
        card=card,
        seconds=launch.seconds(),
        times=dict.fromkeys(RESOURCES, 0.0) | launch.times(),
        occupancy=occupancy,
        lines=_lines(steps, work, demands, paths),
        blocks=work.blocks,
        sampled_blocks=len(work.sample.numbers),
        dram_bytes=round(demands.dram_bytes),
        notes=work.notes,
        is_lower_bound=work.is_cut_short,
    )


class _Launch:
    """Arrays have an element for each block of the sample, and count cycles."""

    def __init__(
        self, work: Work, occupancy: Occupancy, card: Card, demands: Demands, paths: Paths
    ) -> None:
        self._work, self._occupancy, self._card, self._paths = work, occupancy, card, paths
        self._turns = ceil_div(work.blocks, card.multiprocessors)  # on the busiest multiprocessor
        self._warps = occupancy.warps // occupancy.blocks
        self._of_card = {name: float(sum(each.values())) for name, each in demands.seconds.items()}
        self._gap = card.block_gap * (occupancy.waves > 1)

        nothing = np.zeros(len(work.sample.numbers))
        self._demands: dict[str, ndarray] = defaultdict(nothing.copy)
        self._pipes: dict[str, ndarray] = defaultdict(nothing.copy)
        by_region: dict[int, dict[str, ndarray]] = defaultdict(lambda: defaultdict(nothing.copy))
        # With five warps, one scheduler has two and the others wait for it.
        lopsided = round_up(occupancy.warps, SCHEDULERS) / occupancy.warps
        for resource, _, region, cycles in demands.cycles:
            cycles = cycles * (1 if resource in _UNDIVIDED else lopsided)
            pipe = SHARED if resource == L1 else resource  # they are one memory
            self._demands[resource] += cycles
            self._pipes[pipe] += cycles
            by_region[region][pipe] += cycles

        # A block alone: in each loop, its slowest warp's chain, or the work of all its warps.
        self._chain, self._alone = sum(paths.cycles.values(), nothing), nothing.copy()
        for region, chain in paths.cycles.items():
            busy = np.max([nothing, *by_region[region].values()], axis=0) * (chain > 0)
            self._alone += np.maximum(chain, busy + paths.idle[region])
        if demands.bulk_loads:
            self._chain, self._alone = (
                _behind_a_ring(each, demands.bulk_loads, work, card)
                for each in (self._chain, self._alone)
            )

    def times(self) -> dict[str, float]:
        """What each resource would need if nothing else took any time."""
        card, waves = self._card, ceil_div(self._turns, self._occupancy.blocks)
        cycles = {
            resource: max(self._mean(each) * self._turns, each.max())
            for resource, each in self._demands.items()
        }
        cycles[LATENCY] = max(waves * (self._mean(self._chain) + self._gap), self._chain.max())
        seconds = {resource: float(each / card.clock) for resource, each in cycles.items()}
        return (
            seconds | self._of_card | {LAUNCH: card.launch + self._work.blocks * card.block_start}
        )

    def seconds(self) -> float:
        card, resident = self._card, self._occupancy.blocks
        full, rest = divmod(self._turns, resident)
        in_full = min(resident * card.multiprocessors, self._work.blocks)
        cycles = full * self._wave(resident, in_full)
        if rest:
            cycles += self._wave(rest, self._work.blocks - full * in_full)
        cycles = max(cycles + self._idle_starts(cycles), self._last_block(cycles))
        return float(card.launch + cycles / card.clock)

    def _wave(self, resident: int, blocks: int) -> float:
        """The cycles for `blocks` in all, with `resident` on the busiest multiprocessor."""
        card, share = self._card, blocks / self._work.blocks
        of_card = {name: each * share * card.clock for name, each in self._of_card.items()}
        demands = np.array([self._mean(each) * resident for each in self._pipes.values()])
        # Who queues at a pipe: whole blocks if they move in step, or else warps.
        parts = np.array([1 if pipe in _UNDIVIDED else SCHEDULERS for pipe in self._pipes])
        rivals = np.maximum(resident * self._warps / parts, 1)
        alone, waits = self._mean(self._chain), self._mean(self._paths.dram_waits)
        if self._paths.is_in_step:
            rivals, alone = np.full(len(parts), resident), self._mean(self._alone)

        def with_queues(cycles: float) -> float:
            busy, dram_busy = demands / cycles * (1 - 1 / rivals), of_card.get(DRAM, 0) / cycles
            at_pipes = demands / rivals * busy / (2 * (1 - busy))
            at_dram = waits * card.dram_queue * dram_busy / max(1 - dram_busy, 1e-9)
            return alone + self._gap + float(at_pipes.sum()) + at_dram

        starts = blocks * card.block_start * card.clock
        low = max(demands.max(), *of_card.values(), starts, self._mean(self._alone))
        high = with_queues(2 * low) + 2 * low
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (middle, high) if with_queues(middle) > middle else (low, middle)
        return high

    def _idle_starts(self, cycles: float) -> float:
        """A long run of blocks that do next to nothing goes no faster than blocks can start."""
        sample, start = self._work.sample, self._card.block_start * self._card.clock
        padded = np.pad(self._alone, _NEIGHBOURS, mode="edge")
        nearby = np.lib.stride_tricks.sliding_window_view(padded, 2 * _NEIGHBOURS + 1).max(axis=1)
        allowed = cycles * nearby / sample.total(self._alone)
        return sample.total(np.maximum(start - allowed, 0))

    def _last_block(self, cycles: float) -> float:
        """A heavy block that starts late ends after all the others."""
        sample, first_wave = self._work.sample, self._occupancy.blocks * self._card.multiprocessors
        alone = np.max([self._alone, *self._pipes.values()], axis=0)
        before = np.cumsum(alone * sample.weights) - alone * sample.weights
        under_way = min(first_wave, self._work.blocks) * np.minimum(alone, self._mean(alone))
        starts = cycles * np.maximum(before - under_way, 0) / sample.total(alone)
        return float((starts * (sample.numbers >= first_wave) + alone).max())

    def _mean(self, by_block: ndarray) -> float:
        return self._work.sample.total(by_block) / self._work.blocks


def _behind_a_ring(cycles: ndarray, loads: Sequence[BulkLoad], work: Work, card: Card) -> ndarray:
    """A stage is filled by TMA, used, and only then filled again. Shared memory is all stages."""
    # Unrolling repeats a line of source as several of PTX, which fill different stages.
    copies = {(work.lines[each.line], round(each.copy_bytes)) for each in loads}
    stage_bytes = max(sum(nbytes for _, nbytes in copies), 1)
    stages = max(work.shared_bytes // stage_bytes, 1)
    fills = np.sum([each.by_block for each in loads], axis=0) / stage_bytes
    wait = max(loads, key=lambda each: each.by_block.sum()).cycles
    in_turns = (fills * wait + cycles) / stages
    return np.maximum(cycles + card.dram_latency * (fills > 0), in_turns)


def _lines(
    steps: Sequence[Step], work: Work, demands: Demands, paths: Paths
) -> dict[str, tuple[LineShare, ...]]:
    amounts = [
        *((each.resource, each.line, work.sample.total(each.by_block)) for each in demands.cycles),
        *((name, *item) for name, by_line in demands.seconds.items() for item in by_line.items()),
        *((LATENCY, steps[at].ptx_line, cycles) for at, cycles in paths.by_step.items()),
    ]
    totals: dict[str, dict[tuple[int, str], float]] = defaultdict(lambda: defaultdict(float))
    for resource, ptx_line, amount in amounts:
        if (line := work.lines.get(ptx_line)) and amount:
            totals[resource][line.number, line.text] += float(amount)
    lines: dict[str, tuple[LineShare, ...]] = dict.fromkeys(RESOURCES, ())
    for resource, by_line in totals.items():
        shares = (LineShare(*line, part / sum(by_line.values())) for line, part in by_line.items())
        lines[resource] = tuple(sorted(shares, key=lambda each: -each.share))
    return lines
