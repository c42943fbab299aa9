"""The estimate of one launch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from labkit import sim
from labkit.analysis.timing.card import Card
from labkit.analysis.timing.model import price
from labkit.analysis.timing.report import Estimate
from labkit.analysis.timing.work import Step
from labkit.cuda.compile.assembler import defining_text
from labkit.cuda.compile.machine_code import read_resources, read_steps
from labkit.cuda.compile.source import Source
from labkit.cuda.simulator.architecture import Build
from labkit.cuda.simulator.loaded_kernel import simulated_arguments
from labkit.errors import LabkitError, UnavailableError
from labkit.progress import stage
from labkit.sim.run import checked_launch
from labkit.sim.sampling.check import Verdict, check
from labkit.sim.sampling.plain_steps import plain_steps
from labkit.sim.sampling.survey import survey

_ONLY_PTX = (
    "There is no machine code here, so this estimate counts PTX and is rougher than usual. It "
    "knows nothing of unrolling, spills, or how many registers a thread takes."
)


def estimate_launch(
    name: str,
    source: Source,
    build: Build,
    launch: sim.LaunchShape,
    args: Sequence[Any],
    card: Card,
) -> Estimate:
    """`build` is the one for the card's architecture."""
    compiled, signature = build
    symbol = signature.symbol
    kernel = sim.load(compiled.ptx, symbol, defining_text(source, compiled.ptx, symbol))
    launch = checked_launch(name, kernel.program, launch)
    arguments = simulated_arguments(name, signature, args)
    steps, notes = _machine_steps(compiled.cubin, symbol), []
    if not steps:
        steps, notes = plain_steps(kernel), [_ONLY_PTX]
    registers = read_resources(compiled.log, symbol).registers if compiled.cubin else None
    try:
        with stage(f"estimating {name}"):
            # labkit's own kernels are checked by its tests, on every shape that matters.
            verdict = Verdict() if source.is_shipped else check(kernel, launch, arguments)
            estimate = price(name, steps, registers, survey(kernel, launch, arguments, steps), card)
    except MemoryError:
        raise LabkitError(
            f"This computer has too little memory to estimate this launch of {name}. "
            "Use a smaller size."
        ) from None
    notes = [*estimate.notes, *verdict.notes, *notes]
    return replace(estimate, problems=verdict.problems, notes=tuple(notes))


@lru_cache(maxsize=64)
def _machine_steps(cubin: bytes, symbol: str) -> tuple[Step, ...]:
    """Empty on a machine that has no assembler, or nothing to read its code with."""
    try:
        return read_steps(cubin, symbol) if cubin else ()
    except UnavailableError:
        return ()
