"""Puts instructions in an order in which divergent threads meet again.

The executor always runs the threads that are furthest behind. That reunites a warp after an `if`
or a loop only if every block comes after all that lead to it, and every loop's exits come after
its body. The compiler's own order promises neither.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from labkit.sim.ptx.program import Instruction, Label, Place

Graph = Mapping[int, Sequence[int]]  # a block, named by its first position -> those that follow it

_LOOP_WORD = re.compile(r"\b(?:for|while|do)\b")


def in_meeting_order(instructions: Sequence[Instruction], source: str) -> list[Instruction]:
    """The same program, with its blocks rearranged and its dead code left out."""
    starts = {0, len(instructions)}
    for position, instruction in enumerate(instructions):
        if instruction.name in ("bra", "exit", "trap"):
            starts |= {position + 1, *instruction.targets}
    ends = dict(pairwise(sorted(starts)))
    lasts = {block: instructions[end - 1] for block, end in ends.items()}
    graph = {block: op.targets + [ends[block]] * op.falls_through for block, op in lasts.items()}
    ordered: list[Instruction] = []
    bottoms: set[Instruction] = set()
    labels = {block: Label() for block in graph}

    def lay_out(entries: Sequence[int], blocks: set[int]) -> None:
        for head, members in _components(graph, entries, blocks):
            top = labels[head]
            top.position = len(ordered)
            is_loop = len(members) > 1 or head in graph[head]
            if is_loop:
                # Threads that go round again wait at the bottom for the rest of this turn.
                labels[head] = bottom = Label()
            copy_block(head)
            if is_loop:
                lay_out(graph[head], members - {head})
                bottom.position = len(ordered)
                deciding = [each for each in members if set(graph[each]) - (members - {head})]
                tests = [lasts[block].place for block in deciding]
                body = ordered[top.position :]
                inner = {op.place.line for op in body if op in bottoms}
                ordered.append(Instruction("bra", (top,), _loop_head(tests, body, inner, source)))
                bottoms.add(ordered[-1])

    def copy_block(block: int) -> None:
        for instruction in instructions[block : ends[block]]:
            targets = tuple(labels[target] for target in instruction.targets)
            ordered.append(replace(instruction, operands=targets) if targets else instruction)
        if lasts[block].falls_through:
            ordered.append(Instruction("bra", (labels[ends[block]],), ordered[-1].place))

    lay_out([0], set(graph))
    return ordered


def _loop_head(
    tests: Sequence[Place], body: Sequence[Instruction], inner_heads: set[int], source: str
) -> Place:
    """The line of a loop's `for` or `while`. `tests` are the branches that repeat or end it."""
    lines = source.split("\n")
    # A loop that never tests its condition has no code on that line, so look above its body too.
    top = min((op.place.line for op in body if op.place.line), default=0)
    for line in (*sorted(place.line for place in tests), *range(top, 0, -1)):
        text = lines[line - 1].strip() if 0 < line <= len(lines) else ""
        if line not in inner_heads and _LOOP_WORD.search(text.split("//")[0]):
            return Place(tests[0].file, line, text)
    return tests[0]


def _components(
    graph: Graph, entries: Sequence[int], blocks: set[int]
) -> Iterator[tuple[int, set[int]]]:
    """Each loop or lone block, with its first block, before those that it leads to (Kosaraju)."""
    reached = _finishing_order(graph, entries, set(blocks))
    backwards: dict[int, list[int]] = {block: [] for block in graph}
    for block in reached:
        for follower in graph[block]:
            backwards[follower].append(block)
    unplaced = set(reached)
    for head in reversed(reached):
        if head in unplaced:
            yield head, set(_finishing_order(backwards, [head], unplaced))


def _finishing_order(graph: Graph, entries: Iterable[int], unvisited: set[int]) -> list[int]:
    """Blocks as a depth-first search finishes with them. It removes them from `unvisited`."""
    finished = []
    path = [(-1, iter(entries))]
    while path:
        block, followers = path[-1]
        follower = next((each for each in followers if each in unvisited), None)
        if follower is None:
            finished.append(block)
            path.pop()
        else:
            unvisited.remove(follower)
            path.append((follower, iter(graph[follower])))
    return finished[:-1]
