"""`try_kernel`: the simulator first, and a GPU only for a kernel that it finds no mistake in."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from labkit.cuda import Kernel, current_gpu, gpu_available
from labkit.cuda.border.owners import array_of
from labkit.cuda.gpu.loaded_kernel import Dimensions
from labkit.cuda.user_arguments import leaves
from labkit.phrases import counted
from labkit.provenance import fresh_provenance
from labkit.sim import HOPPER_SM, KernelFault, Problem, Timeline


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """Where a kernel ran, and what was wrong with it. In Jupyter it draws its timeline."""

    name: str
    timeline: Timeline | None = None
    problems: tuple[Problem, ...] = ()  # a fault comes last
    has_faulted: bool = False
    gpu: str = ""  # the card and the day, if it ran on one
    gpu_agrees: bool = False  # with the simulator, in every byte of every array
    why_no_gpu: str = ""
    finding: str = ""  # what a caller has checked in the results

    @property
    def summary(self) -> str:
        found = counted(len(self.problems), "problem") if self.problems else "no problems"
        simulated = f"{self.name} was simulated on the CPU, with {found}."
        if self.gpu:
            results = "the same results" if self.gpu_agrees else "different results"
            return f"{simulated} Then it ran on a GPU, with {results} ({self.gpu})."
        return f"{simulated} {self.why_no_gpu}".rstrip()

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self.summary, self.finding, *map(str, self.problems)]))


def hopper_available() -> bool:
    """Whether the GPU at hand has TMA and wgmma. Newer cards have no wgmma."""
    return gpu_available() and current_gpu().sm == HOPPER_SM


def simulate_kernel(
    kernel: Kernel, grid: Dimensions, block: Dimensions, args: Sequence[Any], shared_bytes: int = 0
) -> Trial:
    """The first half of `try_kernel`."""
    try:
        simulation = kernel.simulate(grid, block, args, shared_bytes)
    except KernelFault as fault:
        problems = (*fault.problems, fault.problem)
        return Trial(kernel.name, fault.timeline, problems, has_faulted=True)
    return Trial(kernel.name, simulation.timeline(), simulation.problems)


def try_kernel(
    kernel: Kernel,
    grid: Dimensions,
    block: Dimensions,
    args: Sequence[Any],
    shared_bytes: int = 0,
    *,
    despite: Collection[str] = (),
) -> Trial:
    """Simulate a kernel and, if that finds nothing wrong, run it on a Hopper GPU if there is one.

    The arguments are those of `Kernel.simulate`. The arrays keep the results of the last run.
    A fault is reported and not raised, and leaves the arrays as they were. `despite` names kinds
    of problem that are meant, and do not stop the launch.
    """
    stored = map(array_of, leaves(args))
    arrays = [each for each in stored if isinstance(each, np.ndarray) and each.flags.writeable]
    before = [array.copy() for array in arrays]
    trial = simulate_kernel(kernel, grid, block, args, shared_bytes)
    if trial.has_faulted:
        return replace(trial, why_no_gpu="It would hang or crash a GPU, so it was not launched.")
    if any(problem.kind not in despite for problem in trial.problems):
        return replace(trial, why_no_gpu="A kernel with a problem is not launched on a GPU.")
    if not hopper_available():
        return replace(trial, why_no_gpu="There is no Hopper GPU here to run it on.")

    simulated = [array.tobytes() for array in arrays]
    for array, values in zip(arrays, before, strict=True):
        array[...] = values
    kernel.launch(grid, block, args, shared_bytes)
    agrees = simulated == [array.tobytes() for array in arrays]
    return replace(trial, gpu=fresh_provenance(current_gpu().name), gpu_agrees=agrees)
