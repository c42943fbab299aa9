"""`simulate`: from PTX and arguments to a `Simulation`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise, starmap

import numpy as np

from labkit.errors import LabkitError
from labkit.layout.tuples import whole_number
from labkit.sim.executor import Executor
from labkit.sim.flow import in_meeting_order
from labkit.sim.instructions import Definition, look_up
from labkit.sim.launch import Launch
from labkit.sim.memory import Argument, Memory
from labkit.sim.merging import merging_notes
from labkit.sim.parser import parse
from labkit.sim.program import Instruction, Program
from labkit.sim.races import find_races
from labkit.sim.report import Simulation
from labkit.sim.sites import gather_sites
from labkit.sim.threads import Threads
from labkit.sim.trace import Recorder

SIMULATED_SM = 89  # the first with all of cp.async, ldmatrix, and 1-bit and FP8 mma.sync
DEFAULT_BUDGET = 100_000  # instructions a thread
MAX_THREADS = 2**24

# Blocks run in batches: enough threads to keep NumPy busy, few enough to bound the memory.
_BATCH_THREADS = 2**14
_BATCH_BYTES = 2**27
_FIRST_BATCH_THREADS = 2**10  # fewer, so that an endless loop reaches its budget soon


@lru_cache(maxsize=64)
def load(
    ptx: str, symbol: str, source: str
) -> tuple[Program, list[tuple[Instruction, Definition]]]:
    """A kernel and its code, ready to run. Raises UnsupportedError for what the table lacks."""
    program = parse(ptx, symbol, source)
    return program, look_up(in_meeting_order(program.instructions))


def simulate(
    ptx: str,
    symbol: str,
    launch: Launch,
    args: Sequence[Argument],
    *,
    name: str = "",
    source: str = "",
    budget: int = DEFAULT_BUDGET,
    sass_opcodes: Callable[[], Mapping[str, int]] | None = None,
) -> Simulation:
    """Run the kernel `symbol` of `ptx`. An argument is a parameter's bytes, or a `Pointer`.

    The arrays are updated when the kernel has finished; after a fault they are as they were.
    """
    program, code = load(ptx, symbol, source)
    name = name or symbol
    budget = whole_number("budget", budget, 1, 2**62)
    _check_launch(name, program, launch)
    memory, recorder = Memory(program, launch, args), Recorder()

    with np.errstate(all="ignore"):  # a GPU overflows and divides by zero in silence
        for blocks in _batches(program, launch, memory):
            Executor(code, Threads(launch, blocks, memory, recorder), budget).run()
            recorder.phase += 1
    memory.copy_back()

    problems = (*find_races(recorder, launch, memory), *recorder.problems.values())
    trace = gather_sites(recorder.events)

    def find_notes() -> tuple[str, ...]:
        if sass_opcodes is None or not any(site.space == "shared" for site in trace):
            return ()
        return tuple(merging_notes(program.instructions, sass_opcodes()))

    return Simulation(name, launch, source, trace, problems, "".join(recorder.printed), find_notes)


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
    thread_bytes = program.register_bytes + memory.spaces["local"].size_bytes
    block_bytes = launch.block_lanes * thread_bytes + 2 * memory.spaces["shared"].size_bytes
    blocks = max(1, min(_BATCH_THREADS // launch.block_lanes, _BATCH_BYTES // max(block_bytes, 1)))
    first = min(blocks, _FIRST_BATCH_THREADS // launch.block_lanes)
    return starmap(range, pairwise([0, *range(first, launch.blocks, blocks), launch.blocks]))
