"""What marking runs in a student's kernel, before and after the student's own code."""

import inspect
import sys
from pathlib import Path
from typing import Any

from labkit import exercises
from labkit.cuda import Kernel
from labkit.errors import LabkitError
from labkit.exercises import Exercise, Verdict
from labkit.short_errors import current_shell
from labkit.teaching.assignment import read_assignment

_EXERCISES: dict[str, Exercise] = {}
_PASSED_WITH: dict[str, Any] = {}  # what each exercise's name stood for when it passed


def begin(folder: str) -> None:
    """Read the lecturer's exercises, and put them in place of the handout's."""
    modules = set(sys.modules)
    _EXERCISES.update(read_assignment(Path(folder)).exercises)
    for name in (
        set(sys.modules) - modules
    ):  # or else a student's helpers.py would be the lecturer's
        if Path(getattr(sys.modules[name], "__file__", None) or "").parent == Path(folder):
            del sys.modules[name]
    # Jupyter's `exit()` ends the kernel a moment later, when some other cell would get the blame.
    current_shell().ask_exit = sys.exit
    exercises.check = _check_on_the_way  # type: ignore[assignment]
    for call in ("load", "progress", "task"):
        setattr(exercises, call, lambda *args, **options: None)


def require_pass(name: str) -> None:
    """nbgrader gives a cell its points if it raises nothing."""
    answer = _variable(name)
    is_another = isinstance(answer, Kernel) or inspect.isfunction(answer)
    if name in _PASSED_WITH and (answer is _PASSED_WITH[name] or not is_another):
        return
    verdict = _EXERCISES[name].check(answer)
    if verdict.status == "unattempted":
        raise LabkitError("No answer has this name." if answer is None else "Not attempted.")
    if not verdict:
        raise LabkitError(verdict.message)


def _check_on_the_way(name: str, answer: Any = None) -> Verdict | None:
    """A pass counts where the student checked, since later cells may reuse the answer's names."""
    if name not in _EXERCISES:
        return None
    verdict = _EXERCISES[name].check(_variable(name) if answer is None else answer)
    if verdict:
        _PASSED_WITH[name] = _variable(name)
    return Verdict(verdict.status, verdict.message)  # with nothing to draw or to estimate


def _variable(name: str) -> Any:
    return getattr(sys.modules["__main__"], name, None)
