"""Turns the PTX's shared accesses into those of the machine code.

The simulator runs PTX. The assembler works after that: it may merge four neighbouring 4-byte loads
into one of 16 bytes, or drop the unused half of a vector. Its debugging table says which line of
PTX each machine instruction came from, so none of its choices has to be guessed.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from labkit.sim.costs.sites import Site
from labkit.sim.costs.wavefronts import INACTIVE
from labkit.sim.ptx.program import STORAGE, Instruction, Register, as_tuple

# A line of PTX -> the opcodes of the machine instructions that were made of it.
MachineCode = Mapping[int, Sequence[str]]

_NAMES = {"load": "LDS", "store": "STS"}
_WIDTHS = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16}


def as_assembled(
    sites: Mapping[Instruction, Site], machine_code: MachineCode, used: Collection[Register]
) -> tuple[list[Site], list[int]]:
    """The machine code's sites for these shared ones, and the source lines that are in doubt."""
    kept: list[Site] = []
    merged: list[Site] = []
    doubtful = set()
    wide = defaultdict(list)  # by op, and by the number of requests in the PTX
    for op, site in sites.items():
        opcodes = [opcode.split(".") for opcode in machine_code.get(op.ptx_line, ())]
        widths = Counter(_width(words) for name, *words in opcodes if name == _NAMES.get(site.op))
        if op.name == "cp":
            kept.append(replace(site, fills_zeros=any("ZFILL" in words for words in opcodes)))
        elif not widths:
            (merged if op.name in ("ld", "st") and op.space == "shared" else kept).append(site)
        else:
            if len(widths) > 1:  # as when the assembler unrolls a loop, but not its last turns
                doubtful.add(site.line)
            ((width, _),) = widths.most_common(1)
            if width < site.width:
                kept += _narrowed(site, op, width, used)
            else:
                kept.append(_widened(site, width))
                wide[site.op, site.requests].append(kept[-1])

    for site in merged:
        if not any(_covers(other, site) for other in wide[site.op, site.requests]):
            kept.append(site)
            doubtful.add(site.line)
    return kept, sorted(doubtful)


def assembled_width(opcodes: Sequence[str], op: str) -> int | None:
    """The bytes that most of these instructions load or store, if any of them is such an `op`."""
    split = [opcode.split(".") for opcode in opcodes]
    widths = [_width(words) for name, *words in split if name == _NAMES[op]]
    return max(widths, key=widths.count, default=None)


def _width(words: Sequence[str]) -> int:
    return next((_WIDTHS[word] for word in words if word in _WIDTHS), 4)


def _aligned_down(addresses: np.ndarray, width: int) -> np.ndarray:
    return np.where(addresses == INACTIVE, INACTIVE, addresses & -width)


def _widened(site: Site, width: int) -> Site:
    if width == site.width:
        return site
    addresses = _aligned_down(site.addresses, width)
    # If the assembler has unrolled a loop, the neighbours may be the same instruction's next turns.
    order = np.argsort(site.warps, kind="stable")
    before, after = order[:-1], order[1:]
    is_repeat = np.zeros(site.requests, bool)
    is_repeat[after] = (
        (site.warps[before] == site.warps[after])
        & (addresses[before] == addresses[after]).all(axis=1)
        & (site.addresses[before] != site.addresses[after]).any(axis=1)
    )
    return replace(site, width=width, addresses=addresses[~is_repeat], warps=site.warps[~is_repeat])


def _narrowed(site: Site, op: Instruction, width: int, used: Collection[Register]) -> list[Site]:
    """A piece for each part of a vector that is needed."""
    starts = range(0, site.width, width)
    if site.op == "load" and len(items := as_tuple(op.operands[0])) > 1:
        item_bytes = STORAGE[op.type].itemsize
        needed = {n * item_bytes & -width for n, item in enumerate(items) if item in used}
    else:
        needed = set(starts)
    is_active = site.addresses != INACTIVE
    return [
        replace(site, width=width, addresses=site.addresses + start * is_active)
        for start in starts
        if start in needed
    ]


def _covers(wide: Site, narrow: Site) -> bool:
    """Whether the requests of `wide` move the bytes of `narrow` too."""
    # Most differ in their first request, which is quicker to see.
    first = _aligned_down(narrow.addresses[0], wide.width)
    if not np.array_equal(wide.addresses[0], first):
        return False
    return np.array_equal(wide.addresses, _widened(narrow, wide.width).addresses)
