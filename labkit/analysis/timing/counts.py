"""How often each machine instruction runs, given how often each line of PTX did.

The assembler unrolls loops, moves work out of them, and turns one division into twenty
instructions. But it says which line of PTX each instruction came from. So among instructions that
always run together, each *votes*: the runs of its line, over the copies of that line. The median
vote wins, which outvotes the few that were moved.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy import ndarray

from labkit.analysis.timing.flow import Flow
from labkit.analysis.timing.work import INACTIVE, Step, Work
from labkit.arithmetic import ceil_div
from labkit.hardware import WARP_LANES

# The assembler puts these wherever it needs them, whatever their line.
_PLACED_FREELY = re.compile(
    r"U?MOV|IMAD\.MOV|U?LDC|BSSY|BSYNC|BRA|NOP|S2U?R|CS2R|R2UR|WARPSYNC|YIELD|PLOP3|HFMA2\.MMA"
)
# A division or a square root calls one of these for a zero, an infinity or a subnormal.
_RARELY_CALLED = re.compile(r"\$__internal.*(?:slowpath|mediumpath|_full)")
# These may become several instructions of one kind, which look like copies.
_SPLIT = re.compile(r"w?mma|(and|or|xor|not|selp)\..64")
_ROUNDING = 0.01


def count_runs(steps: Sequence[Step], flow: Flow, work: Work) -> dict[int, ndarray]:
    """For each basic block, how often each warp of the sample runs it."""
    groups: dict[int, list[Step]] = defaultdict(list)
    for block, end in flow.ends.items():
        groups[flow.leaders[block]] += steps[block:end]
    helpers = _helper_blocks(steps, flow)
    # The assembler's own functions have no lines, so only their straight paths count.
    voters = {leader: () if leader in helpers else group for leader, group in groups.items()}
    ballot = _Ballot(work, voters, flow)
    once = np.ones_like(next(iter(work.runs.values())))
    runs: dict[int, ndarray] = {}
    calls: dict[int, ndarray] = defaultdict(lambda: 0 * once, {0: once})
    for block, end in flow.ends.items():
        last = steps[end - 1]
        if flow.leaders[block] != block:
            runs[block] = runs[flow.leaders[block]]
        else:
            if block in flow.roots:
                runs[block] = calls[block]
            elif any(_is_rare_call(step) and not step.is_guarded for step in groups[block]):
                runs[block] = 0 * once
            elif block in flow.loops:
                runs[block] = ballot.vote(block)
            else:
                runs[block] = np.minimum(ballot.vote(block), runs[flow.above[block]])
            ballot.spend(block, runs[block])
        if last.name == "CALL" and last.targets and not _is_rare_call(last):
            calls[last.targets[0]] = calls[last.targets[0]] + runs[block]
    return runs


def with_callers_lines(steps: Sequence[Step], flow: Flow) -> list[Step]:
    """The assembler's own functions count as part of a line that calls them."""
    steps = list(steps)
    for block, line in _helper_blocks(steps, flow).items():
        for position in range(block, flow.ends[block]):
            steps[position] = replace(steps[position], ptx_line=line)
    return steps


def with_retries(
    runs: Mapping[int, ndarray], steps: Sequence[Step], flow: Flow, work: Work
) -> dict[int, ndarray]:
    """A float is added to shared memory by a loop, which one lane of an address leaves each turn.

    If the whole block has one address, a lane loses to the other warps' half of the time too.
    """
    runs, warps = dict(runs), ceil_div(work.block_threads, WARP_LANES)
    sites = {site.ptx_line: site for site in work.requests if site.space == "shared"}
    for members in flow.loops.values():
        body = [step for block in members for step in steps[block : flow.ends[block]]]
        swaps = [step for step in body if step.opcode.startswith("ATOMS.CAST")]
        if len(members) <= 2 and swaps and (site := sites.get(swaps[0].ptx_line)):
            rows = site.addresses[site.blocks == site.blocks[0]]
            hottest = np.unique(rows[rows != INACTIVE], return_counts=True)[1].max() / len(rows)
            turns = site.repeats + (warps - 1) * hottest / 2
            runs |= {block: runs[block] * turns for block in members}
    return runs


def _helper_blocks(steps: Sequence[Step], flow: Flow) -> dict[int, int]:
    """Each with the line of a caller."""
    calls = (step for step in steps if step.name == "CALL" and "$__internal" in step.operands)
    lines = {to: step.ptx_line for step in calls for to in step.targets}
    for block, above in flow.above.items():
        if above in lines:
            lines[block] = lines[above]
    return lines


def _is_rare_call(step: Step) -> bool:
    return step.name == "CALL" and bool(_RARELY_CALLED.search(step.operands))


class _Ballot:
    """A line's runs are shared out among the groups that hold it, in the order of the code."""

    def __init__(self, work: Work, groups: Mapping[int, Sequence[Step]], flow: Flow) -> None:
        self._work, self._groups, self._loops = work, groups, flow.loops
        self._left = dict(work.runs)
        holders: dict[tuple[int, str], Counter[int]] = defaultdict(Counter)
        for leader, group in groups.items():
            for step in group:
                if step.ptx_line in work.runs and not _PLACED_FREELY.match(step.opcode):
                    holders[step.ptx_line, step.opcode][leader] += 1
        # A line's copies are counted by the opcode that is in most groups, and least often in each.
        ranked = sorted(holders.items(), key=lambda item: (len(item[1]), -item[1].total()))
        self._copies = {line: copies for (line, _), copies in ranked}  # in the groups yet to vote

    def vote(self, leader: int) -> ndarray:
        """An `if` may have become guards, so guarded instructions vote only if no others do."""
        known = [step for step in self._groups[leader] if step.ptx_line in self._left]
        voters = [step for step in known if leader in self._copies.get(step.ptx_line, ())]
        voters = [step for step in voters if not step.is_guarded] or voters
        opcodes = self._work.opcodes
        voters = [step for step in voters if not _SPLIT.match(opcodes[step.ptx_line])] or voters
        shares = {line: self._share(leader, line) for line in {step.ptx_line for step in voters}}
        votes = [shares[step.ptx_line] for step in voters]
        votes = votes or [self._work.runs[step.ptx_line] for step in known]
        if not votes:
            return np.zeros_like(next(iter(self._left.values())))
        return np.sort(votes, axis=0)[len(votes) // 2]

    def spend(self, leader: int, runs: ndarray) -> None:
        for line in {step.ptx_line for step in self._groups[leader]} & self._copies.keys():
            copies = self._copies[line].pop(leader, 0)
            self._left[line] = np.maximum(self._left[line] - copies * runs, 0)

    def _share(self, leader: int, line: int) -> ndarray:
        """The most unrolled version of a loop takes all the turns that it can."""
        holders, left = self._copies[line], self._left[line]
        copies = holders[leader]
        longest = max((count for each, count in holders.items() if each in self._loops), default=0)
        if len(holders) == 1 or line not in self._work.entries or max(copies, longest) == 1:
            return left / copies
        entries = self._work.entries[line]
        turns = left / np.maximum(entries, 1) + _ROUNDING
        return entries * ((turns % longest if longest > copies else turns) // copies)
