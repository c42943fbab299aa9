"""What the time model is told about a launch: its code, and what a sample of its blocks did."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

INACTIVE = -1  # the address of a lane that takes no part


@dataclass(frozen=True)
class SourceLine:
    number: int
    text: str


@dataclass(frozen=True)
class Step:
    """A machine instruction, with what the assembler has decided about its timing.

    A warp pauses for `stall` cycles after it. A result that takes an unknown time, such as a
    load's, `sets` a scoreboard, and the instruction that needs the result `waits` for that.
    """

    opcode: str
    ptx_line: int
    stall: int = 1
    sets: object = None
    waits: tuple[object, ...] = ()
    is_guarded: bool = False
    targets: tuple[int, ...] = ()  # the positions that it may branch to, or that it calls
    operands: str = ""

    @property
    def name(self) -> str:
        return self.opcode.partition(".")[0]


@dataclass(frozen=True, eq=False)
class Requests:
    """What one line of PTX asked of one kind of memory. A row is one warp's request."""

    ptx_line: int
    space: str  # "global", "local", "shared" or "constant"
    op: str  # "load", "store" or "atomic"
    opcode: str
    width: int  # bytes a lane
    counts: ndarray  # for each block of the sample, how many requests it makes in all
    addresses: ndarray  # (rows, 32), in bytes. All arrays lie in one range
    weights: ndarray  # how many of its block's requests each row stands for
    blocks: ndarray  # the block of each row, counted through the sample
    times: ndarray  # when each row was asked for, in no particular unit
    # Means for one request: turns at the banks, lines of 128 bytes, such lines at odd distances,
    # different addresses, and the most lanes on one address.
    wavefronts: float
    lines: float
    odd_lines: float
    places: float
    repeats: float

    @property
    def is_bulk(self) -> bool:
        """Whether it is TMA's. A lane then stands for a sector."""
        return "bulk" in self.opcode

    @property
    def skips_l1(self) -> bool:
        words = set(self.opcode.split("."))
        is_coherent = bool(words & {"cg", "cv", "volatile", "relaxed", "acquire"})
        return self.op != "load" or self.is_bulk or is_coherent


@dataclass(frozen=True)
class Array:
    name: str
    start: int
    size_bytes: int


@dataclass(frozen=True, eq=False)
class Sample:
    """The blocks that were traced. A *patch* is a few neighbours, which may read the same data."""

    numbers: ndarray  # in the order in which the card starts blocks
    weights: ndarray  # how many blocks of the grid each stands for
    patches: ndarray

    def total(self, by_block: ndarray) -> float:
        """Over the whole grid."""
        return float(np.dot(self.weights, by_block))


@dataclass(frozen=True, eq=False)
class Work:
    blocks: int
    block_threads: int
    cluster_blocks: int
    shared_bytes: int  # static and dynamic
    sample: Sample
    # For each line of PTX, how often each warp of the sample ran it, and entered the loop round it.
    runs: Mapping[int, ndarray]
    entries: Mapping[int, ndarray]
    lines: Mapping[int, SourceLine]
    opcodes: Mapping[int, str]
    requests: tuple[Requests, ...]
    arrays: tuple[Array, ...]
    notes: tuple[str, ...]
    is_cut_short: bool  # whether a wait, or the end of a loop, was left out
    # For each line of PTX, the part of what a wave of blocks asks for that is not the same as
    # another block's. It takes a second look at the kernel, so it is put off until it is needed.
    sharing: Callable[[], Mapping[int, float]]
