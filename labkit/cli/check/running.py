"""Simulates as much of a launch as is quick, and runs it again for each cure."""

import gc
import hashlib
import math
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from labkit.arithmetic import round_up
from labkit.cli.check.arrays import Data
from labkit.cli.check.request import Request, make_arguments
from labkit.cli.check.values import Number
from labkit.cuda.cures import Cures, find_cures
from labkit.cuda.kernel import Kernel
from labkit.errors import LabkitError
from labkit.hardware import WARP_LANES
from labkit.sim import KernelFault, Simulation
from labkit.sim.memory.trace import MAX_REQUESTS

# A launch is simulated whole if it stays within these, which is a few seconds' work.
QUICK_THREADS = 2**20
QUICK_REQUESTS = 2**17
QUICK_INSTRUCTIONS = 2**27
_PILOT_THREADS = 2**10  # a larger launch is first measured on so many
_SHORT_LOOP = 256
_LARGE_BYTES = 2**24


class TooLargeError(LabkitError):
    """The simulation was given up, so nothing is known against the kernel."""

    def __init__(self, message: str, command: str | None = None) -> None:
        super().__init__(f"{message}\n\n  {command}" if command else message)
        self.command = command


class _MayBeWaitingError(TooLargeError):
    """For a block that the sample leaves out."""


class OutOfTime(BaseException):
    """Not an `Exception`, so that nothing on the way out takes it for its own."""


@dataclass(frozen=True)
class Ran:
    simulation: Simulation
    data: Data


def simulate(request: Request) -> Ran:
    args = request.args
    try:
        with time_limit(args.seconds):
            return _sampled(request)
    except OutOfTime:
        raise TooLargeError(
            f"The simulation took over {args.seconds} seconds of CPU time. Give smaller sizes, "
            "fewer blocks with --sample, or more time with --seconds."
        ) from None


def cures_of(request: Request, ran: Ran) -> Cures:
    run, results = ran.simulation, _digest(ran.data)

    def recheck(kernel: Kernel, shared_bytes: int) -> tuple[Simulation, bool]:
        again = _run(request, kernel, run.launch.blocks, shared_bytes, 2 * request.args.budget)
        return again.simulation, _digest(again.data) == results

    try:
        with time_limit(request.args.seconds):
            return find_cures(run, recheck if _has_telling_results(request, ran.data) else None)
    except OutOfTime:
        return find_cures(run)


def _sampled(request: Request) -> Ran:
    args = request.args
    blocks, lanes = math.prod(args.grid), round_up(math.prod(args.block), WARP_LANES)
    wanted = min(args.sample or blocks, blocks)
    if args.save and wanted < blocks:
        raise LabkitError("--save needs the results of all blocks, so leave --sample out.")
    try:
        pilot = _attempt(request, min(wanted, max(2, _PILOT_THREADS // lanes)))
    except _MayBeWaitingError:
        if not (args.sample or args.save):
            raise
        return _attempt(request, wanted)
    run = pilot.simulation
    done = run.launch.blocks
    if done >= wanted:
        return pilot
    requests = max(sum(site.requests for site in run.trace), 1)
    if args.sample or args.save:
        if (most := done * MAX_REQUESTS // requests) < wanted:
            raise TooLargeError(
                f"The trace has room for about {most:,} of these {wanted:,} blocks. Give smaller "
                f"sizes, or {'leave --save out' if args.save else 'fewer blocks with --sample'}."
            )
    else:
        growth = min(QUICK_REQUESTS / requests, QUICK_INSTRUCTIONS / max(run.instructions, 1))
        if wanted > min(done * growth, QUICK_THREADS // lanes):
            return pilot
    del pilot, run  # and with them their arrays
    return _attempt(request, wanted)


def _attempt(request: Request, blocks: int) -> Ran:
    args = request.args
    try:
        return _run(request, request.kernel, blocks, args.shared_bytes or 0, args.budget)
    except KernelFault as fault:
        problem, is_sample = fault.problem, blocks < math.prod(args.grid)
        if problem.kind != "over budget" or fault.problems:
            raise
        shorter = _shorter_loop(request, problem.place.text)
        is_trace_full = "memory requests" in problem.detail
        if not (is_sample or shorter or is_trace_full):
            raise
    limit = f"{args.budget:,} instructions a thread (--budget)"
    limit = f"{MAX_REQUESTS:,} memory requests" if is_trace_full else limit
    message = f"The simulation was stopped after {limit}, at {problem.place}."
    message += " Unless the loop is endless, make it shorter: each turn costs the same."
    if is_sample and not (shorter or is_trace_full):
        raise _MayBeWaitingError(f"{message} If it waits for another block, give --sample all.")
    raise TooLargeError(message, request.command(shorter) if shorter else None)


def _shorter_loop(request: Request, line: str) -> dict[str, str]:
    """Smaller values for the large integer arguments that a loop's line names."""
    named = [request.values.get(word) for word in re.findall(r"\w+", line)]
    return {
        name: str(_SHORT_LOOP)
        for name, value in request.values.items()
        if any(value is each for each in named)
        and isinstance(value, Number)
        and isinstance(value.value, int)
        and value.value > _SHORT_LOOP
    }


def _run(request: Request, kernel: Kernel, blocks: int, shared_bytes: int, budget: int) -> Ran:
    args = request.args
    if request.size_bytes > _LARGE_BYTES:
        gc.collect()  # the last run's copies of the arrays
    data, arguments = make_arguments(request)
    run = kernel.simulate(
        args.grid,
        args.block,
        arguments,
        shared_bytes,
        budget=budget,
        cluster=args.cluster,
        sample=blocks,
    )
    return Ran(run, data)


def _digest(data: Data) -> list[bytes]:
    """In place of a copy, as the arrays may be large."""
    return [hashlib.sha256(_bits(array).data).digest() for _, array in data.arrays.values()]


def _has_telling_results(request: Request, data: Data) -> bool:
    """If a kernel writes nothing, or one value everywhere, a wrong edit would go unnoticed."""
    fresh, _ = make_arguments(request)
    for name, (_, array) in data.arrays.items():
        before, after = _bits(fresh.arrays[name][1]), _bits(array)
        written = after[before != after]
        if (len(written) == 1 and written.any()) or (written != written[:1]).any():
            return True
    return False


def _bits(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(f"u{math.gcd(array.itemsize, 8)}")


@contextmanager
def time_limit(seconds: int) -> Iterator[None]:
    """In CPU time, so that a busy machine gives the same answer as an idle one."""

    def stop(*_: object) -> None:
        raise OutOfTime

    if not hasattr(signal, "SIGPROF"):  # Windows
        yield
        return
    earlier = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, min(seconds, 10**8), 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, earlier)
