"""From what a launch does to how long it takes.

Each resource needs some time, and they all work at once. But a block also has its own chain of
waits, and only so many blocks are under way together. So a wave of blocks takes the time of that
chain, lengthened by the queues that it meets, and never less than its busiest resource needs.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from labkit.analysis.timing.card import Card
from labkit.analysis.timing.counts import count_runs
from labkit.analysis.timing.demands import DRAM, L1, PORT, Demands, find_demands
from labkit.analysis.timing.flow import find_flow
from labkit.analysis.timing.latency import Paths, find_paths
from labkit.analysis.timing.occupancy import SCHEDULERS, Occupancy, find_occupancy
from labkit.analysis.timing.pipes import SHARED
from labkit.analysis.timing.report import LATENCY, LAUNCH, RESOURCES, Estimate, LineShare
from labkit.analysis.timing.work import Step, Work
from labkit.arithmetic import ceil_div
from labkit.hardware import WARP_LANES

_UNDIVIDED = (SHARED, L1, PORT, "shuffles", "barriers")  # the others are split among the schedulers
_BISECTIONS = 40


def price(
    name: str, steps: Sequence[Step], registers: int | None, work: Work, card: Card
) -> Estimate:
    occupancy = find_occupancy(card, work.blocks, work.block_threads, registers, work.shared_bytes)
    flow, warps = find_flow(steps), ceil_div(work.block_threads, WARP_LANES)
    runs = count_runs(steps, flow, work)
    demands = find_demands(steps, flow, runs, work, occupancy, card)
    paths = find_paths(steps, flow, runs, demands.accesses, warps, card)
    barriers = sum(
        runs[block].mean() * sum(step.name == "BAR" for step in steps[block:end])
        for block, end in flow.ends.items()
    )
    launch = _Launch(work, occupancy, card, demands, paths, in_step=barriers >= 1)
    times = launch.times()
    return Estimate(
        name=name,
        card=card,
        seconds=launch.seconds(),
        times={resource: times.get(resource, 0.0) for resource in RESOURCES},
        occupancy=occupancy,
        lines=_lines(steps, work, demands, paths),
        blocks=work.blocks,
        sampled_blocks=len(work.sample.numbers),
        dram_bytes=round(demands.dram_bytes),
        notes=work.notes,
        is_lower_bound=work.is_cut_short,
    )


@dataclass
class _Launch:
    work: Work
    occupancy: Occupancy
    card: Card
    demands: Demands
    paths: Paths
    in_step: bool  # whether barriers keep a block's warps together

    def __post_init__(self) -> None:
        card, blocks = self.card, len(self.work.sample.numbers)
        self.turns = ceil_div(self.work.blocks, card.multiprocessors)  # on the busiest one
        self.warps = len(self.paths.cycles) // blocks
        # With five warps, one scheduler has two and the others wait for it.
        resident = self.occupancy.warps
        lopsided = ceil_div(resident, SCHEDULERS) * SCHEDULERS / resident
        self.cycles = {
            resource: np.sum([*by_line.values()], axis=0)
            * (1 if resource in _UNDIVIDED else lopsided)
            for resource, by_line in self.demands.cycles.items()
        }
        self.shared_seconds = {
            resource: sum(by_line.values()) for resource, by_line in self.demands.seconds.items()
        }
        self.path = self.paths.cycles.reshape(blocks, -1).max(axis=1)
        self.dram_waits = self.paths.dram_waits.reshape(blocks, -1).max(axis=1)
        # What TMA has in flight must fit in shared memory, and the first bytes take a whole trip.
        bulk_bytes = self.demands.bulk_bytes + np.zeros(blocks)
        trips = bulk_bytes / max(self.work.shared_bytes, 1)
        self.path = np.maximum(self.path, trips * card.l2_latency) + card.dram_latency * (trips > 0)
        self.gap = card.block_gap * (self.occupancy.waves > 1)

    def times(self) -> dict[str, float]:
        """What each resource would need if nothing else took any time."""
        card, waves = self.card, ceil_div(self.turns, self.occupancy.blocks)
        cycles = {
            resource: max(self._mean(each) * self.turns, each.max())
            for resource, each in self.cycles.items()
        }
        cycles[LATENCY] = max(waves * (self._mean(self.path) + self.gap), self.path.max())
        seconds = {resource: float(each / card.clock) for resource, each in cycles.items()}
        launch = card.launch + self.work.blocks * card.block_start
        return seconds | self.shared_seconds | {LAUNCH: launch}

    def seconds(self) -> float:
        card, resident = self.card, self.occupancy.blocks
        full, rest = divmod(self.turns, resident)
        in_full = min(resident * card.multiprocessors, self.work.blocks)
        cycles = full * self._wave(resident, in_full) if full else 0
        if rest:
            cycles += self._wave(rest, self.work.blocks - full * in_full)
        return card.launch + max(cycles, self._last_block(cycles)) / card.clock

    def _wave(self, resident: int, blocks: int) -> float:
        """The cycles for `blocks` in all, with `resident` on the busiest multiprocessor."""
        card, share = self.card, blocks / self.work.blocks
        of_card = {name: each * share * card.clock for name, each in self.shared_seconds.items()}
        floor = max([*of_card.values(), blocks * card.block_start * card.clock])
        resource, by_block = max(self._pipes().items(), key=lambda item: self._mean(item[1]))
        demand = self._mean(by_block) * resident
        # Who queues at the busiest pipe: whole blocks if they move in step, or else warps.
        warps = resident * self.warps / (1 if resource in _UNDIVIDED else SCHEDULERS)
        rivals = max(resident if self.in_step else warps, 1)
        own = demand / rivals
        alone = self._mean(self.path) + self.gap + own - demand / max(warps, 1)
        waits = self._mean(self.dram_waits)

        def with_queues(cycles: float) -> float:
            busy = demand / cycles * (1 - 1 / rivals)
            dram_busy = of_card.get(DRAM, 0) / cycles
            at_dram = waits * card.dram_queue * dram_busy / max(1 - dram_busy, 1e-9)
            return alone + own * busy / (2 * (1 - busy)) + at_dram

        low = max(floor, demand)
        high = with_queues(2 * low) + 2 * low
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (middle, high) if with_queues(middle) > middle else (low, middle)
        return high

    def _last_block(self, cycles: float) -> float:
        """A heavy block that starts late ends after all the others."""
        sample, first_wave = self.work.sample, self.occupancy.blocks * self.card.multiprocessors
        alone = np.max([self.path, *self._pipes().values()], axis=0)
        before = np.cumsum(alone * sample.weights) - alone * sample.weights
        under_way = min(first_wave, self.work.blocks) * np.minimum(alone, self._mean(alone))
        starts = cycles * np.maximum(before - under_way, 0) / sample.total(alone)
        return float((starts * (sample.numbers >= first_wave) + alone).max())

    def _pipes(self) -> dict[str, ndarray]:
        """L1 and shared memory are one memory, so their times add up."""
        pipes = dict(self.cycles)
        pipes[SHARED] = pipes.get(SHARED, 0) + pipes.pop(L1, 0 * self.path)
        return pipes

    def _mean(self, by_block: ndarray) -> float:
        return self.work.sample.total(by_block) / self.work.blocks


def _lines(
    steps: Sequence[Step], work: Work, demands: Demands, paths: Paths
) -> dict[str, tuple[LineShare, ...]]:
    amounts: dict[str, Mapping[int, float]] = dict(demands.seconds)
    for resource, by_line in demands.cycles.items():
        amounts[resource] = {line: work.sample.total(each) for line, each in by_line.items()}
    waited: dict[int, float] = defaultdict(float)
    amounts[LATENCY] = waited
    for position, cycles in paths.by_step.items():
        waited[steps[position].ptx_line] += cycles

    lines = {}
    for resource, by_ptx_line in amounts.items():
        by_source: dict[tuple[int, str], float] = defaultdict(float)
        for ptx_line, amount in by_ptx_line.items():
            if (line := work.lines.get(ptx_line)) and amount:
                by_source[line.number, line.text] += amount / sum(by_ptx_line.values())
        shares = (LineShare(*line, share) for line, share in by_source.items())
        lines[resource] = tuple(sorted(shares, key=lambda each: -each.share))
    return lines
