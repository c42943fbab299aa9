"""What every lab's button does with no GPU: estimate, simulate, and fetch the recorded figures."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from labkit.analysis import BankReport
from labkit.analysis.timing.card import find_card
from labkit.analysis.timing.table import TimeTable
from labkit.bench.suites.banks import measured_or_recorded
from labkit.cuda import current_gpu, gpu_available
from labkit.errors import LabkitError, UnavailableError
from labkit.hardware import WARP_LANES
from labkit.ops.bank_probe import BankMeasurement
from labkit.ops.hopper.trial import hopper_available
from labkit.ops.simulated.checks import CheckedRun, check_request
from labkit.phrases import counted
from labkit.progress import track
from labkit.sim import KernelFault
from labkit.viz.stand_in import StandIn

Job = Callable[[], CheckedRun]


def stand_in(
    jobs: Iterable[Job],
    recorded: Any = None,
    notes: Iterable[str] = (),
    estimates: TimeTable | None = None,
) -> StandIn:
    """Run each job. One that is refused (as too large, say) leaves a note instead."""
    runs, refusals = [], []
    for job in track(list(jobs), "simulating"):
        try:
            runs.append(job())
        except KernelFault:
            raise
        except LabkitError as refusal:
            refusals.append(f"Not simulated: {refusal}")
    for run in runs:
        if not run.is_right:
            raise LabkitError(f"Simulating {run.label} gave a wrong result. Please report this.")
    return StandIn(tuple(runs), tuple(dict.fromkeys([*refusals, *notes])), recorded, estimates)


def too_new(what: str, needs: str) -> str:
    gpu = current_gpu()
    return f"{what} needs {needs}, but {gpu.name} is sm_{gpu.sm}. So it did not run on the GPU."


def button_text(with_a_gpu: str) -> str:
    return with_a_gpu if gpu_available() else "Run without a GPU"


def hopper_button_text(action: str) -> str:
    return f"{action} on the {'GPU' if hopper_available() else 'simulator'}"


def probe_jobs(requests: Mapping[str, BankReport]) -> list[Job]:
    return [partial(check_request, label, request) for label, request in requests.items()]


def probe_estimates(requests: Mapping[str, BankReport]) -> list[str]:
    """A request's time is too short for a launch to show it, so it is given in cycles."""
    card = find_card("H100")
    return [
        f"Estimated for {card.name}: {label} keeps shared memory busy for "
        f"{counted(request.cycles, 'cycle')}, or {request.cycles / card.clock * 1e9:.3g} ns."
        for label, request in requests.items()
        if len(request.addresses) == WARP_LANES
    ]


def probe(requests: Mapping[str, BankReport]) -> BankMeasurement | StandIn:
    """Labelled shared-memory requests, timed on the GPU or else simulated."""
    if gpu_available():
        return measured_or_recorded(requests)
    try:
        recorded, notes = measured_or_recorded(requests), []
    except UnavailableError:
        recorded, notes = None, ["No cycles are recorded for these addresses: that needs a GPU."]
    return stand_in(probe_jobs(requests), recorded, [*probe_estimates(requests), *notes])
