"""`Simulator`: from PTX and arguments to a `Simulation`."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import pairwise, starmap

import numpy as np

from labkit.arithmetic import round_up, whole_number
from labkit.errors import LabkitError
from labkit.phrases import numbered
from labkit.sim.costs.assembled import MachineCode, as_assembled
from labkit.sim.costs.merging import predicted_machine_code
from labkit.sim.costs.sites import Site, gather_sites
from labkit.sim.executor import Executor
from labkit.sim.instructions import Definition, look_up
from labkit.sim.launch import MAX_CLUSTER_BLOCKS, LaunchShape
from labkit.sim.memory.contents import Argument, Memory
from labkit.sim.memory.trace import Recorder
from labkit.sim.ordering.clocks import Order
from labkit.sim.ordering.hoisted import RacyLoads
from labkit.sim.ordering.races import find_races
from labkit.sim.problems import KernelFault, Problem
from labkit.sim.ptx.dataflow import Roles, find_roles, ignored_waits, read_before_set
from labkit.sim.ptx.flow import in_meeting_order
from labkit.sim.ptx.parser import parse
from labkit.sim.ptx.program import Instruction, Program, Register
from labkit.sim.report import Costs, Simulation
from labkit.sim.threads import Threads
from labkit.sim.timeline import timeline_of
from labkit.sim.unset import MarkedBuild

SIMULATED_SM = 89  # the first with all of cp.async, ldmatrix, and 1-bit and FP8 mma.sync
HOPPER_SM = 90  # for a kernel that needs more
MAX_THREADS = 2**24

# Blocks run in batches: enough threads to keep NumPy busy, few enough to bound the memory.
_BATCH_THREADS = 2**14
_BATCH_BYTES = 2**27
_FIRST_BATCH_THREADS = 2**10  # fewer, so that an endless loop reaches its budget soon

_IN_DOUBT = (
    "The assembler has rearranged the shared accesses of {} in a way that the simulator cannot "
    "follow, so a GPU may count other wavefronts there."
)
_PREDICTED = (
    "There is no machine code here, so the simulator has predicted which shared accesses of {} "
    "the assembler would merge. A GPU may count other wavefronts there."
)
_COSTLY_COPY = (
    "The cp.async at {} takes more wavefronts than it could. Its global addresses count too: it is "
    "cheapest when each 128 aligned bytes go to 128 aligned bytes, in order or swizzled by an XOR."
)
_NOT_COUNTED = "The counts leave out what TMA and wgmma read and write."
_NO_MARKS = (
    "The simulator could not read this source's declarations, so it may miss a variable that is "
    "read before it is set."
)


@dataclass(frozen=True, eq=False)
class Loaded:
    """A kernel that is ready to run, with all that can be known of it beforehand."""

    program: Program
    code: list[tuple[Instruction, Definition]]
    roles: Roles
    unset_registers: frozenset[Register]
    is_asynchronous: bool  # whether it needs what is in asynchronous/
    cell_bytes: int  # its smallest asynchronous access to shared memory, or 0 if it has none
    ignored_waits: frozenset[Instruction]
    marked_variables: tuple[str, ...] = ()  # see `MarkedBuild`


@lru_cache(maxsize=64)
def load(ptx: str, symbol: str, source: str) -> Loaded:
    """Raises UnsupportedError for what the table of instructions lacks."""
    program = parse(ptx, symbol, source)
    ordered = in_meeting_order(program.instructions, source)
    code, roles = look_up(ordered), find_roles(ordered)
    is_asynchronous = math.prod(program.cluster or ()) > 1 or any(
        definition.kind == "wait" or op.choice("bulk", "mbarrier") or op.name == "mapa"
        for op, definition in code
    )
    unset, ignored = read_before_set(ordered), ignored_waits(ordered)
    return Loaded(program, code, roles, unset, is_asynchronous, _cell_bytes(ordered), ignored)


def _cell_bytes(instructions: Sequence[Instruction]) -> int:
    if any(op.name in ("st", "red") and "async" in op.words for op in instructions):
        return 4
    copies = [op for op in instructions if op.name == "cp" and "bulk" not in op.words]
    if any("mbarrier" in op.words for op in copies):
        widths = [op.operands[2] for op in copies if "global" in op.words]
        return min([16, *(width for width in widths if isinstance(width, int))])
    return 16 * any(map(_is_uncounted, instructions))


def _is_uncounted(op: Instruction) -> bool:
    return op.name == "wgmma" or "bulk" in op.words


class Simulator:
    """Runs the kernel `symbol` of `ptx`. As on a GPU, `__device__` variables outlast a launch."""

    def __init__(
        self,
        ptx: str,
        symbol: str,
        *,
        name: str,
        source: str,
        marked: MarkedBuild | None,
        machine_code: Callable[[], MachineCode | None],
    ) -> None:
        self._name, self._source, self._machine_code = name, source, cache(machine_code)
        self._kernel = load(ptx, symbol, source)
        self._device_variables: dict[str, bytes] = {}
        self._lacks_marks = marked is not None and not marked.ptx
        self._with_marks = None
        if marked is not None and "unset.b32" in marked.ptx:
            with_marks = load(marked.ptx, symbol, source)
            if any(op.name == "unset" for op, _ in with_marks.code):
                self._with_marks = replace(with_marks, marked_variables=marked.variables)

    def run(self, launch: LaunchShape, args: Sequence[Argument], budget: int) -> Simulation:
        """An argument is a parameter's bytes, or a `Pointer`.

        The arrays are updated when the kernel has finished; after a fault they are as they were.
        """
        budget = whole_number("budget", budget, 1, 2**62)
        launch = checked_launch(self._name, self._kernel.program, launch)
        if launch.blocks * launch.block_lanes > MAX_THREADS:
            raise LabkitError(
                f"This launch has {launch.blocks * launch.block_lanes:,} threads, counting whole "
                f"warps, but the simulator runs at most {MAX_THREADS:,}. Use a smaller size."
            )
        try:
            return self._simulate(launch, args, budget)
        except MemoryError:
            raise LabkitError(
                f"This computer has too little memory to simulate this launch of {self._name}. "
                "Use a smaller size."
            ) from None

    def _simulate(self, launch: LaunchShape, args: Sequence[Argument], budget: int) -> Simulation:
        kernel, unset_reads = self._kernel, self._rehearse(launch, args, budget)
        memory = Memory(kernel.program, launch, args, self._device_variables)
        recorder = Recorder(Order(launch))
        try:
            _execute(kernel, launch, memory, recorder, budget)
        except KernelFault as fault:
            causes = [*(unset_reads or recorder.unset_reads.values())]
            if kernel.is_asynchronous:
                causes += own_problems(recorder)
            raise with_cause(fault, causes, recorder) from None

        rerun = partial(self._rerun, launch, args, budget)
        problems = (
            *(unset_reads or recorder.unset_reads.values()),
            *find_races(recorder, launch, memory, kernel.roles, rerun),
            *own_problems(recorder),
        )
        costs = partial(self._costs, gather_sites(recorder.events))
        printed, steps = "".join(recorder.printed), tuple(recorder.steps)
        memory.copy_back()
        self._device_variables = memory.device_variables()
        run = Simulation(self._name, launch, self._source, problems, printed, costs, steps)
        arrays = tuple(memory.spaces["shared"].buffers[1:])
        return replace(run, shared_arrays=arrays, instructions=recorder.instructions)

    def _rehearse(
        self, launch: LaunchShape, args: Sequence[Argument], budget: int
    ) -> list[Problem]:
        """The reads of unset variables. Marks change the code, so nothing else is taken from it."""
        if self._with_marks is None:
            return []
        memory = Memory(self._with_marks.program, launch, args, self._device_variables)
        recorder = Recorder(Order(launch), is_rehearsal=True)
        with suppress(KernelFault):
            _execute(self._with_marks, launch, memory, recorder, budget)
        return list(recorder.unset_reads.values())

    def _rerun(
        self, launch: LaunchShape, args: Sequence[Argument], budget: int, racy_loads: RacyLoads
    ) -> set[int]:
        """The lines of those racy loads whose values are used."""
        memory = Memory(self._kernel.program, launch, args, self._device_variables)
        recorder = Recorder(Order(launch), is_rehearsal=True, racy_loads=racy_loads)
        _execute(self._kernel, launch, memory, recorder, budget)
        return {problem.line for problem in recorder.problems.values() if problem.kind == "race"}

    def _costs(self, sites: Mapping[tuple[Instruction, str], Site]) -> Costs:
        trace = [site for site in sites.values() if site.space == "global"]
        shared = {op: site for (op, space), site in sites.items() if space == "shared"}
        notes = [_NO_MARKS] if self._lacks_marks else []
        notes += [_NOT_COUNTED] if any(_is_uncounted(op) for op, _ in self._kernel.code) else []
        if shared:
            used = {register for op, _ in self._kernel.code for register in op.sources}
            if (machine_code := self._machine_code()) is None:
                code = [op for op, _ in self._kernel.code]
                machine_code, choices = predicted_machine_code(code, shared, used)
                notes += [_PREDICTED.format(numbered("line", choices))] if choices else []
            assembled, doubtful = as_assembled(shared, machine_code, used)
            trace += assembled
            notes += [_IN_DOUBT.format(numbered("line", doubtful))] if doubtful else []
            copies = [site for site in assembled if site.other_ends is not None]
            if costly := sorted({site.line for site in copies if site.cost > site.ideal}):
                notes.append(_COSTLY_COPY.format(numbered("line", costly)))
        trace.sort(key=lambda site: (site.line, site.op == "store"))
        return Costs(tuple(trace), tuple(notes))


def _execute(
    kernel: Loaded, launch: LaunchShape, memory: Memory, recorder: Recorder, budget: int
) -> None:
    with np.errstate(all="ignore"):  # a GPU overflows and divides by zero in silence
        for blocks in _batches(kernel, launch, memory):
            threads = Threads(kernel, launch, blocks, memory, recorder)
            Executor(threads, budget).run()
            recorder.instructions += int(threads.executed.sum())
            # Their parts point back at them, and the cycles would keep the registers in memory.
            vars(threads.machinery).clear()
            vars(threads).clear()


def own_problems(recorder: Recorder) -> list[Problem]:
    """A read that comes too early finds nothing written, which is not worth saying twice."""
    # An arrival that is early mostly follows from another mistake, so it comes last.
    found = sorted(recorder.problems.values(), key=lambda each: each.kind == "early arrival")
    early = {
        place
        for each in found
        if each.kind in ("early read", "wrong parity")
        for place in (each.place, each.other)
    }
    return [each for each in found if each.kind != "unwritten read" or each.place not in early]


def with_cause(fault: KernelFault, causes: Sequence[Problem], recorder: Recorder) -> KernelFault:
    """An unset index, or a stage that was overrun, explains a fault better than it does itself."""
    problem = fault.problem
    if causes:
        gap = "\n" if "\n" in problem.detail else " "
        problem = replace(
            problem, detail=f"{problem.detail}{gap}This may be the cause. {causes[0]}"
        )
    steps = recorder.steps
    timeline = timeline_of(steps, steps[-1].block) if steps else None
    return KernelFault(problem, tuple(causes), timeline)


def checked_launch(name: str, program: Program, launch: LaunchShape) -> LaunchShape:
    """The launch with the kernel's own cluster, once it is known that a GPU would take it."""
    if program.cluster and launch.cluster_blocks == 1:
        launch = replace(launch, cluster=program.cluster, has_clusters=True)
    if launch.block_threads > program.max_threads:
        raise LabkitError(
            f"A block of {launch.block} has {launch.block_threads} threads, "
            f"but {name} can have at most {program.max_threads}."
        )
    if launch.cluster_blocks > MAX_CLUSTER_BLOCKS or program.cluster not in (None, launch.cluster):
        raise LabkitError(
            f"{name} cannot run in clusters of {launch.cluster} blocks. A cluster has at most "
            f"{MAX_CLUSTER_BLOCKS}, and the shape that the kernel declares, if it declares one."
        )
    if any(size % step for size, step in zip(launch.grid, launch.cluster, strict=True)):
        raise LabkitError(
            f"{name} runs in clusters of {launch.cluster} blocks, so a grid of {launch.grid} does "
            "not fit it. Make each size of the grid a multiple of the cluster's."
        )
    return launch


def _batches(kernel: Loaded, launch: LaunchShape, memory: Memory) -> Iterator[range]:
    """Whole clusters."""
    thread_bytes = kernel.program.register_bytes + 4 * memory.spaces["local"].size_bytes
    block_bytes = launch.block_lanes * thread_bytes + 2 * memory.spaces["shared"].size_bytes
    blocks = max(1, min(_BATCH_THREADS // launch.block_lanes, _BATCH_BYTES // max(block_bytes, 1)))
    first = min(blocks, _FIRST_BATCH_THREADS // launch.block_lanes)
    if kernel.is_asynchronous:  # such a grid often has all its blocks running at once
        first = blocks
    first, blocks = (round_up(count, launch.cluster_blocks) for count in (first, blocks))
    return starmap(range, pairwise([0, *range(first, launch.blocks, blocks), launch.blocks]))
