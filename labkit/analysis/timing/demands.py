"""What a launch asks of each part of the card, and which lines ask for it."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from labkit.analysis.banks.conflicts import WORD_BYTES
from labkit.analysis.timing.atomics import atomic_seconds
from labkit.analysis.timing.card import Card
from labkit.analysis.timing.flow import Flow
from labkit.analysis.timing.latency import Access
from labkit.analysis.timing.occupancy import SCHEDULERS, Occupancy
from labkit.analysis.timing.pipes import SHARED, kind_of, pipe_cycles
from labkit.analysis.timing.touches import LINE_BYTES, LINE_SECTORS
from labkit.analysis.timing.traffic import SiteTraffic, find_traffic
from labkit.analysis.timing.work import Requests, Step, Work
from labkit.hardware import WARP_LANES

DRAM, L2, LINK, L1, CONSTANT = "DRAM", "L2", "link to L2", "L1", "constant memory"
ATOMICS, ISSUE = "atomics", "issue slots"

_MEMORY = re.compile(r"LD(G|S|SM|L|C|GSTS)?$|ST(G|S|SM|L)?$|ATOM[GS]?$|REDG?$|UTMA|UBLK")
_WGMMA_STEP_BYTES = 32  # of each row of an operand


class Cycles(NamedTuple):
    """Time that a multiprocessor's `resource` spends on a line of PTX, for each sampled block."""

    resource: str
    line: int
    region: int  # see `Flow`
    by_block: ndarray


class BulkLoad(NamedTuple):
    """What TMA loads for one line of PTX."""

    line: int
    by_block: ndarray  # bytes
    copy_bytes: float
    cycles: float  # until a copy has landed


class _Made(NamedTuple):
    """A machine instruction that moves memory."""

    position: int
    basic_block: int
    runs: ndarray  # by block of the sample


class Demands:
    def __init__(
        self,
        steps: Sequence[Step],
        flow: Flow,
        runs: Mapping[int, ndarray],
        work: Work,
        occupancy: Occupancy,
        card: Card,
    ) -> None:
        self._steps, self._flow, self._work, self._card = steps, flow, work, card
        self._made_of: dict[int, list[_Made]] = defaultdict(list)  # by line of PTX
        self.cycles: list[Cycles] = []
        # Of the resources that the whole card shares, by line of PTX.
        self.seconds: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        self.accesses: dict[int, Access] = {}  # by position
        self.dram_bytes = 0.0
        self.bulk_loads: list[BulkLoad] = []

        for block, by_warp in runs.items():
            if by_warp.any():
                self._add_code(block, by_warp.reshape(len(work.sample.numbers), -1).sum(axis=1))
        sites = [site for site in work.requests if site.ptx_line in self._made_of]
        for site in sites:
            if site.space == "shared":
                self._add_shared(site)
            elif site.space == "constant":
                self._add_constant(site)
        sites = [site for site in sites if site.space in ("global", "local")]
        for site, traffic in zip(sites, find_traffic(sites, work, occupancy, card), strict=True):
            self._add_global(site, traffic)
        self._add_atomics([site for site in sites if site.op == "atomic"], max(occupancy.waves, 1))
        self._add_spills({site.ptx_line for site in sites if site.space == "local"})

    def _add_code(self, block: int, runs: ndarray) -> None:
        costs: dict[tuple[str, int], float] = defaultdict(float)
        for position in range(block, self._flow.ends[block]):
            step = self._steps[position]
            for resource, cycles in _cycles(step, self._card).items():
                costs[resource, step.ptx_line] += cycles
            if _MEMORY.match(step.name):
                self._made_of[step.ptx_line].append(_Made(position, block, runs))
        region = self._flow.regions[block]
        self.cycles += [Cycles(*key, region, cycles * runs) for key, cycles in costs.items()]

    def _add(self, resource: str, site: Requests, by_block: ndarray) -> None:
        busiest = max(self._made_of[site.ptx_line], key=lambda made: made.runs.sum())
        region = self._flow.regions[busiest.basic_block]
        self.cycles.append(Cycles(resource, site.ptx_line, region, by_block))

    def _time(self, site: Requests, access: Access) -> None:
        self.accesses |= {made.position: access for made in self._made_of[site.ptx_line]}

    def _add_shared(self, site: Requests) -> None:
        card, made = self._card, self._made_of[site.ptx_line]
        opcodes = " ".join(self._steps[each.position].opcode for each in made)
        requests, wavefronts = np.sum([each.runs for each in made], axis=0), site.wavefronts
        if "CAST" in opcodes:  # a load and a compare-and-swap, in a loop
            wavefronts *= card.pipe_cycles["shared float add"] / 2
        else:  # the assembler may have merged accesses or guarded them, so the smaller count holds
            requests = np.minimum(requests, site.counts)
            if site.op == "atomic" and "POPC" not in opcodes and not self._is_merged(site):
                wavefronts = max(wavefronts, site.repeats)
        self._add(SHARED, site, requests * wavefronts)
        if not site.opcode.startswith("cp"):
            conflicts = (wavefronts - 1) * (card.bank_conflict - 1)
            self._time(site, Access(wavefronts, card.pipe_latencies["shared load"] - 1 + conflicts))

    def _add_constant(self, site: Requests) -> None:
        """It serves one address at a time. The measured instruction had 32."""
        made = self._made_of[site.ptx_line]
        requests = np.minimum(np.sum([each.runs for each in made], axis=0), site.counts)
        cycles = site.places * self._card.pipe_cycles["constant load"] / WARP_LANES
        self._add(CONSTANT, site, requests * cycles)
        self._time(site, Access(0, self._card.pipe_latencies["shared load"] + cycles))

    def _add_global(self, site: Requests, traffic: SiteTraffic) -> None:
        card, way = self._card, "read" if site.op == "load" else "write"
        link, l2 = (
            np.maximum(
                traffic.l2_sectors * getattr(card, f"{level}_{way}_sector"),
                traffic.l2_lines * getattr(card, f"{level}_{way}_line"),
            )
            for level in ("port", "l2")
        )
        self._add(LINK, site, link)
        self.seconds[L2][site.ptx_line] += self._work.sample.total(l2) * (site.op != "atomic")
        self.seconds[DRAM][site.ptx_line] += traffic.dram_seconds
        self.dram_bytes += traffic.dram_bytes
        if site.is_bulk:
            if site.op == "load":
                self.bulk_loads.append(_bulk_load(site, traffic, self._work, card))
            self._add(SHARED, site, traffic.l2_sectors / LINE_SECTORS)
            return
        look_ups = (
            site.lines - site.odd_lines
        ) * card.l1_line + site.odd_lines * card.l1_scattered_line
        wavefronts = max(site.wavefronts, look_ups)
        if not site.opcode.startswith("cp"):  # whose other end has paid
            fills = traffic.l2_lines * (not site.skips_l1)
            self._add(L1, site, site.counts * wavefronts + fills)
        if site.op != "store":
            made = self._made_of[site.ptx_line]
            for each in made:
                copies = [other.position for other in made if other.basic_block == each.basic_block]
                turn = copies.index(each.position), len(copies)
                self.accesses[each.position] = _load(site, traffic, wavefronts, *turn, card)

    def _add_atomics(self, sites: Sequence[Requests], waves: float) -> None:
        if sites:
            merged = [self._is_merged(site) for site in sites]
            shares = atomic_seconds(sites, merged, self._work.sample, waves, self._card)
            for site, seconds in zip(sites, shares.tolist(), strict=True):
                self.seconds[ATOMICS][site.ptx_line] += seconds

    def _add_spills(self, traced_lines: set[int]) -> None:
        """A spilt register is taken to stay in L1, though its store goes on to L2 as well."""
        card = self._card
        for line in self._made_of.keys() - traced_lines:
            for position, block, runs in self._made_of[line]:
                step, region = self._steps[position], self._flow.regions[block]
                if step.name not in ("LDL", "STL"):
                    continue
                bits = re.search(r"\.(64|128)", step.opcode)
                words = int(bits[1]) // 8 // WORD_BYTES if bits else 1
                self.cycles.append(Cycles(L1, line, region, runs * words))
                self.accesses[position] = Access(words, card.l1_latency - 1)
                if step.name == "STL":
                    sectors = runs * words * LINE_SECTORS
                    self.cycles.append(Cycles(LINK, line, region, sectors * card.port_write_sector))
                    self.seconds[L2][line] += (
                        self._work.sample.total(sectors) * card.l2_write_sector
                    )

    def _is_merged(self, site: Requests) -> bool:
        """Whether the assembler has one lane make the whole warp's update."""
        own = (step for step in self._steps if step.ptx_line == site.ptx_line)
        return site.places == 1 and any(step.name.startswith("VOTE") for step in own)


def _cycles(step: Step, card: Card) -> dict[str, float]:
    kind = kind_of(step.opcode)
    cycles = {ISSUE: card.issue_slots.get(kind, 1) / SCHEDULERS, **pipe_cycles(step.opcode, card)}
    if kind == "shuffle":  # which passes through the banks
        cycles[SHARED] = card.pipe_cycles["shared load"]
    if kind == "wgmma" and (shape := re.search(r"\.(64)x(\d+)", step.opcode)):
        is_a_shared = bool(re.match(r"R\d+, gdesc", step.operands))
        rows = int(shape[2]) + int(shape[1]) * is_a_shared
        cycles[SHARED] = rows * _WGMMA_STEP_BYTES / LINE_BYTES / SCHEDULERS
    return cycles


def _bulk_load(site: Requests, traffic: SiteTraffic, work: Work, card: Card) -> BulkLoad:
    by_block = traffic.l2_sectors * site.width
    copy_bytes = by_block.sum() / work.runs[site.ptx_line].sum()
    late = card.dram_spread * math.log2(max(copy_bytes / LINE_BYTES, 1))
    past_l2 = traffic.l2_miss * (card.dram_latency + late - card.l2_latency)
    return BulkLoad(site.ptx_line, by_block, copy_bytes, card.l2_latency + past_l2)


def _load(
    site: Requests, traffic: SiteTraffic, wavefronts: float, copy: int, copies: int, card: Card
) -> Access:
    """Of the `copies` that unrolling has made of a load, the first ones take all the misses."""
    past_l1, past_l2 = (
        min(max(chance * copies - copy, 0), 1) for chance in (traffic.l1_miss, traffic.l2_miss)
    )
    cycles = (
        card.l1_latency
        + past_l1 * (card.l2_latency - card.l1_latency + (site.lines - 1) * card.port_read_line)
        + past_l2 * (card.dram_latency - card.l2_latency)
    )
    return Access(wavefronts, cycles - 1, past_l1 > 0, past_l2, traffic.dram_lines)
