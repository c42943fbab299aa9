"""The estimated time of the launch, and of the same launch with its bank conflicts cured."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from labkit.analysis.timing.card import Card
from labkit.analysis.timing.report import LAUNCH, Estimate, time_text
from labkit.analysis.timing.table import TimeRow, gain_text
from labkit.cli.check.request import Request, make_arguments
from labkit.cli.check.running import OutOfTime, time_limit
from labkit.cuda.cures import Cures
from labkit.cuda.kernel import Kernel
from labkit.errors import LabkitError
from labkit.sim import Problem

_TOO_SMALL = "This launch is so small that starting it takes the longest. Give your real sizes."


@dataclass(frozen=True)
class Times:
    as_it_is: TimeRow
    cured: TimeRow | None = None  # if there is an edit
    lacks_edits: bool = False  # whether some cure was only described

    def to_dict(self) -> dict[str, Any]:
        """Always the same keys."""
        found = self._estimate
        cured = self.cured and self.cured.estimate
        lines = found.lines.get(found.limit, ()) if found else ()
        return {
            "card": found and found.card.name,
            "seconds": found and found.seconds,
            "is_lower_bound": found and found.is_lower_bound,
            "limit": found and found.limit,
            "times": dict(found.times) if found else {},
            "lines": [asdict(each) for each in lines],
            "occupancy": found and found.occupancy.fraction,
            "occupancy_cause": found and found.occupancy.cause,
            "cured_seconds": cured and cured.seconds,
            "cured_limit": cured and cured.limit,
            "notes": list(found.notes) if found else [],
            "failure": self.as_it_is.failure or (self.cured.failure if self.cured else ""),
        }

    def __str__(self) -> str:
        if (found := self._estimate) is None:
            return f"The time was not estimated. {self.as_it_is.failure}"
        lines = [str(found), self._gain(found)]
        if found.limit == LAUNCH and found.occupancy.waves <= 1:  # its other times say nothing
            lines = [f"{found.summary}.", *map(str, found.problems), lines[1], _TOO_SMALL]
        return "\n".join(filter(None, lines))

    @property
    def _estimate(self) -> Estimate | None:
        return next(iter(self.as_it_is.launches), None)

    def _gain(self, before: Estimate) -> str:
        if self.cured is None:
            unpriced = "labkit has no edit for the conflicts, so it cannot estimate their cure."
            return unpriced * self.lacks_edits
        if (after := self.cured.estimate) is None:
            return f"The cured kernel's time was not estimated. {self.cured.failure}"
        gain = gain_text(before.seconds, after.seconds)
        return (
            f"With the edit above, the estimate is {time_text(after.seconds)}, limited by "
            f"{after.limit}: {gain}."
        )


def estimate_times(
    request: Request, card: Card, cures: Cures | None, known: Collection[Problem]
) -> Times:
    """It never raises, so the rest of the report stands. Problems that are `known` are left out."""
    places = {(problem.kind, problem.line) for problem in known}

    def estimate(kernel: Kernel, shared_bytes: int) -> Estimate:
        found = _estimate(request, card, kernel, shared_bytes)
        new = tuple(each for each in found.problems if (each.kind, each.line) not in places)
        return replace(found, problems=new)

    shared_bytes = request.args.shared_bytes or 0
    as_it_is = TimeRow.attempt("as it is", partial(estimate, request.kernel, shared_bytes))
    if cures is None or not cures.patch or as_it_is.estimate is None:
        has_cures = any(cure.kind != "none" for cure in cures.arrays) if cures else False
        return Times(as_it_is, lacks_edits=has_cures)

    def estimate_cured() -> Estimate:
        with request.origin.edited(cures.source) as kernel:
            return estimate(kernel, cures.shared_bytes)

    return Times(as_it_is, TimeRow.attempt("cured", estimate_cured))


def _estimate(request: Request, card: Card, kernel: Kernel, shared_bytes: int) -> Estimate:
    args = request.args
    try:
        with time_limit(args.seconds):
            _, arguments = make_arguments(request)
            return kernel.estimate(
                args.grid, args.block, arguments, shared_bytes, card, cluster=args.cluster
            )
    except OutOfTime:
        raise LabkitError(f"It took over {args.seconds} seconds of CPU time (--seconds).") from None
