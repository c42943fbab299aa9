"""`simulate`: from PTX and arguments to a `Simulation`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise, starmap

import numpy as np

from labkit.errors import LabkitError
from labkit.layout.tuples import whole_number
from labkit.sim.dataflow import read_before_set
from labkit.sim.executor import Executor
from labkit.sim.flow import in_meeting_order
from labkit.sim.instructions import Definition, look_up
from labkit.sim.launch import Launch
from labkit.sim.memory import Argument, Memory
from labkit.sim.merging import merging_notes
from labkit.sim.parser import parse
from labkit.sim.problems import KernelFault, Problem
from labkit.sim.program import Instruction, Program, Register
from labkit.sim.races import find_races
from labkit.sim.report import Simulation
from labkit.sim.sites import gather_sites
from labkit.sim.threads import Threads
from labkit.sim.trace import Recorder
from labkit.sim.unset import MarkedBuild

SIMULATED_SM = 89  # the first with all of cp.async, ldmatrix, and 1-bit and FP8 mma.sync
DEFAULT_BUDGET = 100_000  # instructions a thread
MAX_THREADS = 2**24

# Blocks run in batches: enough threads to keep NumPy busy, few enough to bound the memory.
_BATCH_THREADS = 2**14
_BATCH_BYTES = 2**27
_FIRST_BATCH_THREADS = 2**10  # fewer, so that an endless loop reaches its budget soon

_NO_MARKS = (
    "The simulator could not read this source's declarations, so it may miss a variable that is "
    "read before it is set."
)


@dataclass(frozen=True)
class Loaded:
    """A kernel, ready to run."""

    program: Program
    code: list[tuple[Instruction, Definition]]
    unset_registers: frozenset[Register]


@lru_cache(maxsize=64)
def load(ptx: str, symbol: str, source: str) -> Loaded:
    """Raises UnsupportedError for what the table of instructions lacks."""
    program = parse(ptx, symbol, source)
    ordered = in_meeting_order(program.instructions)
    return Loaded(program, look_up(ordered), read_before_set(ordered))


def simulate(
    ptx: str,
    symbol: str,
    launch: Launch,
    args: Sequence[Argument],
    *,
    name: str = "",
    source: str = "",
    budget: int = DEFAULT_BUDGET,
    marked: MarkedBuild | None = None,
    sass_opcodes: Callable[[], Mapping[str, int]] | None = None,
) -> Simulation:
    """Run the kernel `symbol` of `ptx`. An argument is a parameter's bytes, or a `Pointer`.

    The arrays are updated when the kernel has finished; after a fault they are as they were.
    """
    loaded = load(ptx, symbol, source)
    program = loaded.program
    name = name or symbol
    budget = whole_number("budget", budget, 1, 2**62)
    _check_launch(name, program, launch)

    # Marks change the code, so their build is only rehearsed, and the costs come from the real one.
    rehearsal = Recorder(is_rehearsal=True)
    if marked is not None and "unset.b32" in marked.ptx:
        with_marks = load(marked.ptx, symbol, source)
        with suppress(KernelFault):
            memory = Memory(with_marks.program, launch, args)
            _run(with_marks, launch, memory, rehearsal, budget, marked.variables)

    memory, recorder = Memory(program, launch, args), Recorder()
    try:
        _run(loaded, launch, memory, recorder, budget)
    except KernelFault as fault:
        unset_reads = rehearsal.unset_reads or recorder.unset_reads
        raise _with_cause(fault, list(unset_reads.values())) from None
    memory.copy_back()

    unset_reads = rehearsal.unset_reads or recorder.unset_reads
    races = find_races(recorder, launch, memory)
    problems = (*unset_reads.values(), *races, *recorder.problems.values())
    trace = gather_sites(recorder.events)

    def find_notes() -> tuple[str, ...]:
        notes = [_NO_MARKS] if marked is not None and not marked.ptx else []
        if sass_opcodes is not None and any(site.space == "shared" for site in trace):
            notes += merging_notes(program.instructions, sass_opcodes())
        return tuple(notes)

    return Simulation(name, launch, source, trace, problems, "".join(recorder.printed), find_notes)


def _run(
    loaded: Loaded,
    launch: Launch,
    memory: Memory,
    recorder: Recorder,
    budget: int,
    marked_variables: Sequence[str] = (),
) -> None:
    with np.errstate(all="ignore"):  # a GPU overflows and divides by zero in silence
        for blocks in _batches(loaded.program, launch, memory):
            threads = Threads(
                launch, blocks, memory, recorder, loaded.unset_registers, marked_variables
            )
            Executor(loaded.code, threads, budget).run()
            recorder.phase += 1


def _with_cause(fault: KernelFault, unset_reads: Sequence[Problem]) -> KernelFault:
    """An unset index or pointer explains a fault better than the fault itself does."""
    if not unset_reads:
        return fault
    detail = f"{fault.problem.detail} This may be the cause. {unset_reads[0]}"
    return KernelFault(replace(fault.problem, detail=detail))


def _check_launch(name: str, program: Program, launch: Launch) -> None:
    if launch.block_threads > program.max_threads:
        raise LabkitError(
            f"A block of {launch.block} has {launch.block_threads} threads, "
            f"but {name} can have at most {program.max_threads}."
        )
    if launch.blocks * launch.block_lanes > MAX_THREADS:
        raise LabkitError(
            f"This launch has {launch.blocks * launch.block_lanes:,} threads, counting whole "
            f"warps, but the simulator runs at most {MAX_THREADS:,}. Use a smaller size."
        )


def _batches(program: Program, launch: Launch, memory: Memory) -> Iterator[range]:
    thread_bytes = program.register_bytes + 4 * memory.spaces["local"].size_bytes
    block_bytes = launch.block_lanes * thread_bytes + 2 * memory.spaces["shared"].size_bytes
    blocks = max(1, min(_BATCH_THREADS // launch.block_lanes, _BATCH_BYTES // max(block_bytes, 1)))
    first = min(blocks, _FIRST_BATCH_THREADS // launch.block_lanes)
    return starmap(range, pairwise([0, *range(first, launch.blocks, blocks), launch.blocks]))
