"""Checks predictions against the compiler and the GPU, as far as this machine has them."""

from dataclasses import dataclass, replace

from labkit.analysis import CopyPlan
from labkit.analysis.explain import Explanation
from labkit.analysis.timing.table import TimeTable
from labkit.bench.estimates import estimate_all
from labkit.bench.results import Results
from labkit.bench.suites.banks import measured_or_recorded
from labkit.bench.suites.copies import SUITE, measure_plans, timed_plans
from labkit.cuda import gpu_available
from labkit.cuda.compile.machine_code import global_accesses
from labkit.cuda.kernel import default_sm
from labkit.errors import LabkitError, UnavailableError
from labkit.ops.bank_probe import BankMeasurement
from labkit.ops.copy import copy_kernel

WHOLE, SPLIT = "as planned", "body and tail"
_CASE = "this copy, tile after tile"


@dataclass(frozen=True, repr=False)
class Confirmation:
    """What was found out. `lines` hold the SASS, and say what could not be checked and why."""

    lines: tuple[str, ...]
    banks: BankMeasurement | None = None
    bandwidth: Results | None = None
    estimates: TimeTable | None = None

    def __repr__(self) -> str:
        parts = []
        if self.banks:
            rows = zip(self.banks.labels, self.banks.requests, self.banks.cycles, strict=True)
            cycles = [
                f"{label}: {request.cycles} cycles predicted, {measured:.2f} measured"
                for label, request, measured in rows
            ]
            parts.append("\n".join([*cycles, f"({self.banks.provenance})"]))
        parts.append("\n".join(self.lines))
        parts += [str(self.estimates or ""), str(self.bandwidth or "")]
        return "\n\n".join(filter(None, parts))


def confirm(explanation: Explanation) -> Confirmation:
    """Time the worst request of each access, before and after the fix, and confirm the copy."""
    copy = confirm_copy(explanation.copy) if explanation.copy else Confirmation(())
    if explanation.banks is None:
        return copy
    try:
        banks = measured_or_recorded(explanation.worst_requests)
    except LabkitError as error:
        return Confirmation((f"Banks are not measured. {error}", *copy.lines), None, copy.bandwidth)
    return Confirmation(copy.lines, banks, copy.bandwidth)


def confirm_copy(plan: CopyPlan) -> Confirmation:
    """The instructions that the plan compiles to, and its bandwidth, tile after tile."""
    try:
        lines = sass_lines(plan)
    except UnavailableError as error:
        return Confirmation((f"The copy is not compiled. {error}",))
    if not gpu_available():
        return Confirmation((*lines, "The copy is not timed: that needs a GPU."))
    try:
        measured = SUITE.label(measure_plans(_CASE, _ways_to_copy(plan), split=[SPLIT]))
    except LabkitError as error:
        return Confirmation((*lines, f"The copy is not timed. {error}"))
    return Confirmation(tuple(lines), bandwidth=measured)


def with_copy_estimates(confirmation: Confirmation, plan: CopyPlan | None) -> Confirmation:
    """With the estimate of what `confirm_copy` times, beside that time if it was measured."""
    if plan is None:
        return confirmation
    try:
        timed = timed_plans(_CASE, _ways_to_copy(plan), split=[SPLIT])
    except LabkitError as error:
        return replace(confirmation, lines=(*confirmation.lines, f"There is no estimate. {error}"))
    return replace(confirmation, estimates=estimate_all(_CASE, timed, confirmation.bandwidth))


def _ways_to_copy(plan: CopyPlan) -> dict[str, CopyPlan]:
    return dict.fromkeys([WHOLE, SPLIT] if plan.body_and_tail else [WHOLE], plan)


def sass_lines(plan: CopyPlan) -> list[str]:
    """The predicted width beside the global-memory instructions of each kernel. Needs no GPU."""
    parts = {"The copy": plan.vectors}
    parts.update(zip(("Its wide body", "Its tail"), plan.body_and_tail or (), strict=False))
    lines = []
    for name, vectors in parts.items():
        found = global_accesses(copy_kernel(vectors).sass())
        opcodes = ", ".join(f"{opcode} ({bits} bits)" for opcode, bits in found.items())
        lines.append(f"{name}: {vectors.bits} bits predicted; sm_{default_sm()} SASS has {opcodes}")
    return lines
