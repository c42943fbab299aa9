"""The shape of machine code: its basic blocks, its loops, and which blocks always run together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from labkit.analysis.timing.work import Step

_JUMPS = ("BRA", "BRX", "BRXU", "JMP")
_ENDS = ("EXIT", "RET", "BPT", "KILL")

Graph = Mapping[int, Sequence[int]]


@dataclass(frozen=True)
class Flow:
    """A block is named by its first position. Blocks that cannot be reached are left out."""

    ends: dict[int, int]  # each block comes after all that must run before it
    roots: tuple[int, ...]  # of the kernel, and of each function that it calls
    loops: dict[int, frozenset[int]]  # by their heads
    above: dict[int, int]  # the last block that must run before it, in its loop or round that
    leaders: dict[int, int]  # the first of the blocks that run exactly as often as it does
    regions: dict[int, int]  # the head of its innermost loop, or of its caller's, or else -1


def find_flow(steps: Sequence[Step]) -> Flow:
    starts = {0, len(steps)}
    for position, step in enumerate(steps):
        if step.name in (*_JUMPS, *_ENDS, "CALL"):
            starts |= {position + 1, *step.targets}
    ends = dict(pairwise(sorted(starts)))
    graph = {block: _followers(steps[end - 1], end, len(steps)) for block, end in ends.items()}
    called = (target for step in steps if step.name == "CALL" for target in step.targets)
    roots = tuple(dict.fromkeys([0, *called]))
    order = [block for root in roots for block in _in_order(graph, root)]
    before: dict[int, list[int]] = {block: [] for block in order}
    for block in order:
        for follower in graph[block]:
            before[follower].append(block)

    dominators = _unavoidable(order, before, roots)
    lasts = [block for block in order if steps[ends[block] - 1].name in _ENDS or not graph[block]]
    later = _unavoidable(order[::-1], graph, lasts)
    loops = _loops(order, before, dominators)
    innermost: dict[int, int] = {}
    for head in sorted(loops, key=lambda head: -len(loops[head])):
        innermost |= dict.fromkeys(loops[head], head)
    above, leaders = {}, {}
    for block in order:
        leaders[block] = block
        for other in sorted(dominators[block] - {block}, key=lambda each: -len(dominators[each])):
            if other not in innermost or block in loops[innermost[other]]:
                above[block] = other
                if block not in loops and block in later[other]:
                    leaders[block] = leaders[other]
                break
    regions: dict[int, int] = {}
    for block in order:
        outside = regions[above[block]] if block in above else regions.get(block, -1)
        regions[block] = innermost.get(block, outside)
        if (last := steps[ends[block] - 1]).name == "CALL":
            regions = dict.fromkeys(last.targets, regions[block]) | regions
    return Flow({block: ends[block] for block in order}, roots, loops, above, leaders, regions)


def _followers(last: Step, end: int, length: int) -> list[int]:
    if ".DIV" in last.opcode:  # taken only by a warp that has come apart at a shuffle or a vote
        return [end]
    goes_on = last.is_guarded or last.name not in (*_JUMPS, *_ENDS)
    return [*(last.targets if last.name in _JUMPS else ()), *[end] * (goes_on and end < length)]


def _in_order(graph: Graph, root: int) -> list[int]:
    """Reverse postorder, which keeps the order of the listing where it can."""
    finished, seen, path = [], {root}, [root]
    while path:
        fresh = [each for each in graph[path[-1]] if each not in seen]
        if fresh:
            path.append(max(fresh))
            seen.add(path[-1])
        else:
            finished.append(path.pop())
    return finished[::-1]


def _unavoidable(order: Sequence[int], edges: Graph, roots: Sequence[int]) -> dict[int, set[int]]:
    """For each block, those on every path to it from a root. `edges` point towards the roots."""
    found = {root: {root} for root in roots}
    changed = True
    while changed:
        changed = False
        for block in order:
            known = [found[each] for each in edges[block] if each in found]
            if known and block not in roots:
                common = set.intersection(*known) | {block}
                changed |= common != found.get(block)
                found[block] = common
    return {block: found.get(block, {block}) for block in order}


def _loops(
    order: Sequence[int], before: Graph, dominators: Mapping[int, set[int]]
) -> dict[int, frozenset[int]]:
    loops = {}
    for head in order:
        pending = [block for block in before[head] if head in dominators[block]]
        members = {head} if pending else set()
        while pending:
            if (block := pending.pop()) not in members:
                members.add(block)
                pending += before[block]
        if members:
            loops[head] = frozenset(members)
    return loops
