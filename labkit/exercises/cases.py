"""A judge made from a list of inputs: an answer must do with each what the solution does.

Once the solution has run, the judge is plain data. So a handout can carry it and hold no code.
"""

import copy
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from labkit.cuda import Kernel
from labkit.errors import LabkitError
from labkit.exercises.attempt import Attempt, Stop, as_numbers, busiest_thread_bytes
from labkit.layout import AnyLayout
from labkit.sim import Simulation

Case = Mapping[str, Any]

COSTS = ("conflicts", "sectors", "width")
_LAUNCH = ("grid", "block", "shared_bytes")
_OPS = ("load", "store")


@dataclass(frozen=True)
class Checks:
    """Cases with their results: all that is needed to judge an answer."""

    cases: Sequence[Case]
    results: Sequence[Any]  # for a kernel, the arrays that it changed and what it cost
    is_cuda: bool
    tolerance: float = 0
    costs: Sequence[str] = ()
    instruction: str = ""

    def __call__(self, attempt: Attempt) -> None:
        for case, wanted in zip(self.cases, self.results, strict=True):
            if self.is_cuda:
                self._judge_kernel(attempt, case, wanted)
            else:
                self._compare(attempt, _call(attempt, case, wanted), wanted)
        if self.instruction:
            attempt.expect_instruction(self.instruction)
        if self.is_cuda:
            attempt.expect_shared_work([result["busiest_bytes"] for result in self.results])

    def _judge_kernel(self, attempt: Attempt, case: Case, wanted: Mapping[str, Any]) -> None:
        run, arguments = _simulate(attempt, case)
        for name, array in wanted["arrays"].items():
            self._compare(attempt, arguments[name], array, name)
        if "conflicts" in self.costs:
            attempt.expect_no_conflicts(run)
        if "sectors" in self.costs:
            attempt.expect_sectors(run, wanted["sectors"])
        if "width" in self.costs:
            for op, (width_bytes, spare_bytes) in wanted["widths"].items():
                attempt.expect_width(run, op, width_bytes, spare_bytes)

    def _compare(self, attempt: Attempt, got: Any, wanted: Any, what: str = "") -> None:
        if isinstance(wanted, AnyLayout):
            extents = [mode.size for mode in wanted]
            attempt.expect_layout(got, wanted.offsets().reshape(extents, order="F"))
        elif as_numbers(wanted) is not None:
            attempt.expect(got, wanted, what, tolerance=self.tolerance)
        elif isinstance(wanted, np.ndarray):  # of ml_dtypes, as bfloat16 is
            floats = got.astype(np.float64) if isinstance(got, np.ndarray) else got
            self._compare(attempt, floats, wanted.astype(np.float64), what)
        elif _are_alike(got, wanted):
            for key in wanted if isinstance(wanted, dict) else range(len(wanted)):
                self._compare(attempt, got[key], wanted[key], f"{what or 'result'}[{key!r}]")
        elif (
            isinstance(got, np.ndarray) or isinstance(wanted, list | tuple | dict) or got != wanted
        ):
            place = f"{what} = " if what else ""
            attempt.fail(f"gives {place}{reprlib.repr(got)}, but should give {wanted!r:.200}.")


@dataclass(frozen=True)
class CaseJudge:
    """The author's side of `Checks`: it has the solution, and what students are not shown."""

    name: str
    solution: Callable[..., Any] | Kernel
    cases: Sequence[Case]
    hidden_cases: Sequence[Case] = ()
    then: Callable[[Attempt], None] | None = None
    rules: Mapping[str, Any] = field(default_factory=dict)  # the other fields of `Checks`

    def __post_init__(self) -> None:
        launch = ("grid", "block") if isinstance(self.solution, Kernel) else ()
        for case in (*self.cases, *self.hidden_cases):
            if not isinstance(case, Mapping) or any(name not in case for name in launch):
                example = "dict(grid=1, block=32, out=out, n=5)" if launch else "dict(count=5)"
                raise LabkitError(
                    f"A case of {self.name} is {reprlib.repr(case)}, but must name its values, "
                    f"as in {example}."
                )
        for cost in self.rules.get("costs", ()):
            if cost not in COSTS:
                raise LabkitError(f"{self.name} has the cost {cost!r}. Choose from {COSTS}.")

    def __call__(self, attempt: Attempt) -> None:
        self._all(attempt)
        if self.then is not None:
            self.then(attempt)

    @cached_property
    def for_students(self) -> Checks:
        return self._solved(self.cases)

    @cached_property
    def _all(self) -> Checks:
        return self._solved((*self.cases, *self.hidden_cases))

    def _solved(self, cases: Sequence[Case]) -> Checks:
        is_cuda, attempt = isinstance(self.solution, Kernel), Attempt(self.name, self.solution)
        try:
            results = [
                _kernel_result(attempt, case) if is_cuda else attempt.call(**case) for case in cases
            ]
        except Stop as stop:
            raise LabkitError(
                f"The solution of {self.name} fails. {stop.verdict.message}"
            ) from None
        if is_cuda:
            _keep_only_outputs(self.name, cases, results)
        return Checks(cases, results, is_cuda, **self.rules)


def _call(attempt: Attempt, case: Case, wanted: Any) -> Any:
    return attempt.layout(**case) if isinstance(wanted, AnyLayout) else attempt.call(**case)


def _are_alike(got: Any, wanted: Any) -> bool:
    """Whether they are containers whose parts can be compared one by one."""
    if isinstance(wanted, dict):
        return isinstance(got, dict) and got.keys() == wanted.keys()
    are_sequences = isinstance(wanted, list | tuple) and isinstance(got, list | tuple)
    return are_sequences and len(got) == len(wanted)


def _simulate(attempt: Attempt, case: Case) -> tuple[Simulation, dict[str, Any]]:
    """The run, and the kernel's arguments as it left them."""
    arguments = {name: copy.deepcopy(value) for name, value in case.items() if name not in _LAUNCH}
    numbers = {name: value for name, value in arguments.items() if np.isscalar(value)}
    named = numbers or {"grid": case["grid"], "block": case["block"]}
    words = " and ".join(f"{name} = {value!s}" for name, value in named.items())
    args, shared_bytes = list(arguments.values()), case.get("shared_bytes", 0)
    return attempt.simulate(words, case["grid"], case["block"], args, shared_bytes), arguments


def _keep_only_outputs(kernel: str, cases: Sequence[Case], results: Sequence[Any]) -> None:
    """An output is an array that the solution changes in some case."""
    outputs = {
        name
        for case, result in zip(cases, results, strict=True)
        for name, array in result["arrays"].items()
        if array.tobytes() != case[name].tobytes()
    }
    if not outputs:
        raise LabkitError(f"The solution of {kernel} changes no array, so nothing can be checked.")
    for result in results:
        result["arrays"] = {
            name: each for name, each in result["arrays"].items() if name in outputs
        }


def _kernel_result(attempt: Attempt, case: Case) -> dict[str, Any]:
    run, arguments = _simulate(attempt, case)
    arrays = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
    widths = {}
    for op in _OPS:
        sites = run.sites(space="global", op=op)
        widest = max((site.width for site in sites), default=0)
        narrow = (site for site in sites if site.width < widest)
        widths[op] = (widest, sum(site.width * int((site.addresses >= 0).sum()) for site in narrow))
    return {
        "arrays": arrays,
        "sectors": int(sum(site.cost for site in run.sites(space="global"))),
        "widths": widths,
        "busiest_bytes": busiest_thread_bytes(run),
    }
