"""What a launch asks of each part of the card, and which lines ask for it."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy import ndarray

from labkit.analysis.banks.conflicts import WORD_BYTES
from labkit.analysis.timing.atomics import atomic_seconds
from labkit.analysis.timing.card import Card
from labkit.analysis.timing.flow import Flow
from labkit.analysis.timing.latency import Access
from labkit.analysis.timing.occupancy import SCHEDULERS, Occupancy
from labkit.analysis.timing.pipes import SHARED, kind_of, pipe_cycles
from labkit.analysis.timing.touches import LINE_BYTES
from labkit.analysis.timing.traffic import SiteTraffic, find_traffic
from labkit.analysis.timing.work import Requests, Step, Work

DRAM, L2, PORT, L1, ATOMICS, ISSUE = "DRAM", "L2", "link to L2", "L1", "atomics", "issue slots"

_MEMORY = re.compile(r"LD(G|S|SM|L|GSTS)?$|ST(G|S|SM|L)?$|ATOM[GS]?$|REDG?$")
_WGMMA_STEP_BYTES = 32  # of each row of an operand


@dataclass
class Demands:
    # Each by resource, and then by line of PTX.
    cycles: dict[str, dict[int, ndarray]] = field(default_factory=lambda: defaultdict(dict))
    seconds: dict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    accesses: dict[int, Access] = field(default_factory=dict)  # by position in the code
    dram_bytes: float = 0
    bulk_bytes: ndarray | float = 0  # that TMA loads for each block

    def of_multiprocessor(self, resource: str, line: int, by_block: ndarray) -> None:
        self.cycles[resource][line] = self.cycles[resource].get(line, 0) + by_block

    def of_card(self, resource: str, line: int, seconds: float) -> None:
        self.seconds[resource][line] = self.seconds[resource].get(line, 0) + seconds


def find_demands(
    steps: Sequence[Step],
    flow: Flow,
    runs: Mapping[int, ndarray],
    work: Work,
    occupancy: Occupancy,
    card: Card,
) -> Demands:
    demands, blocks = Demands(), len(work.sample.numbers)
    made_of: dict[int, list[tuple[int, ndarray]]] = defaultdict(list)  # a line's memory steps
    for block, end in flow.ends.items():
        if not runs[block].any():
            continue
        by_block = runs[block].reshape(blocks, -1).sum(axis=1)
        costs: dict[tuple[str, int], float] = defaultdict(float)
        for position in range(block, end):
            step = steps[position]
            for resource, cycles in _cycles(step, card).items():
                costs[resource, step.ptx_line] += cycles
            if _MEMORY.match(step.name):
                made_of[step.ptx_line].append((position, by_block))
        for (resource, line), cycles in costs.items():
            demands.of_multiprocessor(resource, line, cycles * by_block)

    for site in work.requests:
        if site.space == "shared" and site.ptx_line in made_of:
            _add_shared(demands, site, made_of[site.ptx_line], steps, card)
    _add_global(demands, made_of, steps, work, occupancy, card)
    traced = {site.ptx_line for site in work.requests if site.space == "local"}
    for line, made in made_of.items():
        for position, by_block in made:
            if steps[position].name in ("LDL", "STL") and line not in traced:
                _add_spill(demands, position, steps[position], by_block, card)
    return demands


def _cycles(step: Step, card: Card) -> dict[str, float]:
    cycles = {ISSUE: 1 / SCHEDULERS, **pipe_cycles(step.opcode, card)}
    if step.name == "SHFL":  # which passes through the banks
        cycles[SHARED] = card.pipe_cycles["shared load"]
    if kind_of(step.opcode) == "wgmma" and (shape := re.search(r"\.(64)x(\d+)", step.opcode)):
        is_a_shared = bool(re.match(r"R\d+, gdesc", step.operands))
        rows = int(shape[2]) + int(shape[1]) * is_a_shared
        cycles[SHARED] = rows * _WGMMA_STEP_BYTES / LINE_BYTES / SCHEDULERS
    return cycles


def _add_shared(
    demands: Demands,
    site: Requests,
    made: Sequence[tuple[int, ndarray]],
    steps: Sequence[Step],
    card: Card,
) -> None:
    """The assembler may have merged accesses or guarded them, so the smaller count holds."""
    issued = sum(by_block for _, by_block in made)
    opcodes = " ".join(steps[position].opcode for position, _ in made)
    wavefronts, cycles = site.wavefronts, card.pipe_latencies["shared load"] - 1
    if site.op == "atomic" and "CAS" in opcodes:  # a loop, whose turns the code's counts include
        requests, resource = np.asarray(issued), SHARED
        wavefronts *= card.pipe_cycles["shared float add"] / 2
    else:
        requests, resource = np.minimum(issued, site.counts), SHARED
        if site.op == "atomic" and "POPC" not in opcodes and not is_merged(site, steps):
            wavefronts = max(wavefronts, site.repeats)
    demands.of_multiprocessor(resource, site.ptx_line, requests * wavefronts)
    for position, _ in made:
        demands.accesses[position] = Access(wavefronts, cycles)


def _add_global(
    demands: Demands,
    made_of: Mapping[int, Sequence[tuple[int, ndarray]]],
    steps: Sequence[Step],
    work: Work,
    occupancy: Occupancy,
    card: Card,
) -> None:
    sites = [
        site
        for site in work.requests
        if site.space in ("global", "local") and (site.is_bulk or site.ptx_line in made_of)
    ]
    for site, traffic in zip(sites, find_traffic(sites, work, occupancy, card), strict=True):
        line, total = site.ptx_line, work.sample.total
        demands.of_card(DRAM, line, traffic.dram_seconds)
        demands.dram_bytes += traffic.dram_bytes
        way = "read" if site.op == "load" else "write"
        port, l2 = (
            np.maximum(
                traffic.l2_sectors * getattr(card, f"{level}_{way}_sector"),
                traffic.l2_lines * getattr(card, f"{level}_{way}_line"),
            )
            for level in ("port", "l2")
        )
        demands.of_multiprocessor(PORT, line, port)
        demands.of_card(L2, line, total(l2) * (site.op != "atomic"))
        wavefronts = max(site.wavefronts, site.lines * card.l1_line)
        if site.is_bulk:
            nbytes = traffic.l2_sectors * site.width
            demands.bulk_bytes = demands.bulk_bytes + nbytes * (site.op == "load")
            demands.of_multiprocessor(SHARED, line, nbytes / LINE_BYTES)
            continue
        if not site.opcode.startswith("cp"):  # whose other end has paid
            demands.of_multiprocessor(L1, line, site.counts * wavefronts)
        made = made_of[line]
        copies = max(Counter(id(by_block) for _, by_block in made).values())
        for position, _ in made if site.op != "store" else ():
            demands.accesses[position] = _access(site, traffic, wavefronts, copies, card)

    if atomics := [site for site in sites if site.op == "atomic"]:
        merged = [is_merged(site, steps) for site in atomics]
        shares = atomic_seconds(atomics, merged, work.sample, card)
        for site, seconds in zip(atomics, shares.tolist(), strict=True):
            demands.of_card(ATOMICS, site.ptx_line, seconds)


def _access(
    site: Requests, traffic: SiteTraffic, wavefronts: float, copies: int, card: Card
) -> Access:
    """Of the `copies` that unrolling has made of a load, some miss each time if any often does."""
    past_l1, past_l2 = (min(each * copies, 1) for each in (traffic.l1_miss, traffic.l2_miss))
    cycles = (
        card.l1_latency
        + past_l1 * (card.l2_latency - card.l1_latency + (site.lines - 1) * card.port_read_line)
        + past_l2 * (card.dram_latency - card.l2_latency)
    )
    lines = traffic.dram_lines * traffic.l2_miss / (past_l2 or 1)
    return Access(wavefronts, cycles - 1, past_l2, lines)


def _add_spill(demands: Demands, position: int, step: Step, by_block: ndarray, card: Card) -> None:
    """A spilt register is taken to stay in L1, though its store goes on to L2 as well."""
    bits = re.search(r"\.(64|128)", step.opcode)
    lines = int(bits[1]) // 8 // WORD_BYTES if bits else 1
    demands.of_multiprocessor(L1, step.ptx_line, by_block * lines)
    demands.accesses[position] = Access(lines, card.l1_latency - 1)
    if step.name == "STL":
        cycles = lines * max(4 * card.port_write_sector, card.port_write_line)
        demands.of_multiprocessor(PORT, step.ptx_line, by_block * cycles)


def is_merged(site: Requests, steps: Sequence[Step]) -> bool:
    """Whether the assembler has one lane make the whole warp's update."""
    return any(step.ptx_line == site.ptx_line and step.name.startswith("VOTE") for step in steps)
