"""Exercises that check themselves: `task(name)` sets one, and `check(name)` judges the answer.

Each lesson has a module here, lesson_NN.py, with a tuple `EXERCISES`, and perhaps `GUESSES`.
"""

import importlib
import inspect
import pkgutil
import runpy
import sys
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from labkit.cell_history import HISTORY
from labkit.cuda import Kernel
from labkit.errors import LabkitError
from labkit.exercises import record
from labkit.exercises.attempt import blank
from labkit.exercises.checks_file import read_checks
from labkit.exercises.exercise import Exercise, cuda_exercise, python_exercise
from labkit.exercises.guesses import Guess, Reply, folded
from labkit.exercises.verdict import Verdict
from labkit.magic import cell_of
from labkit.paths import NOTEBOOK_DIR, typed_path
from labkit.short_errors import current_shell, shorten

__all__ = [
    "Exercise",
    "Verdict",
    "blank",
    "by_lesson",
    "check",
    "cuda_exercise",
    "folded",
    "guess",
    "load",
    "progress",
    "python_exercise",
    "task",
]

_LOADED: dict[str, dict[str, Exercise]] = {}  # what `load` has read, by the file's stem

# A notebook with exercises is a learner's, whose own slips should read as plainly as a check's.
shorten(Exception, KeyboardInterrupt)


@cache
def by_lesson() -> dict[str, tuple[Exercise, ...]]:
    """Every exercise, under its notebook's number, such as "02"."""
    return {number: module.EXERCISES for number, module in _lessons().items()}


def of_the_course() -> dict[str, Exercise]:
    return {exercise.name: exercise for lesson in by_lesson().values() for exercise in lesson}


def guesses_by_lesson() -> dict[str, tuple[Guess, ...]]:
    return {number: getattr(module, "GUESSES", ()) for number, module in _lessons().items()}


def guess(name: str, letter: str = "?") -> Reply:
    """Commit to an answer to one of a lesson's questions, and hear why it is right or wrong.

    >>> guess("missing_tile", "a")  # doctest: +ELLIPSIS
    Not this one. ...
    """
    known = {each.name: each for lesson in guesses_by_lesson().values() for each in lesson}
    if not isinstance(name, str) or name not in known:
        raise LabkitError(f"There is no question called {name!r}. Choose from: {', '.join(known)}.")
    return known[name].reply_to(letter)


def task(name: str) -> Exercise:
    """The exercise of that name. In a notebook it shows its task, hints and solution, folded."""
    known = of_the_course()
    for loaded in _LOADED.values():
        known |= loaded
    if not isinstance(name, str):
        raise LabkitError(f'Name the exercise in quotes, as in "sign_extend", not as {name!r}.')
    if name not in known:
        nearest = ", ".join(get_close_matches(name, known) or known)
        raise LabkitError(f"There is no exercise called {name!r}. Choose from: {nearest}.")
    return known[name]


def check(name: str, answer: Callable[..., Any] | Kernel | None = None) -> Verdict:
    """Judge `answer`, by default the notebook's function or kernel called `name`.

    A wrong or missing answer raises nothing, so Run All goes on.

    >>> check("sign_extend", lambda code, bits: code)
    Not yet. sign_extend(code=2, bits=2) gives 2, but should give -2.
    """
    exercise = task(name)
    if answer is None:
        answer = getattr(sys.modules["__main__"], name, None)
        if _is_left_over(answer):
            return exercise.not_found("The cell that defined it has been changed or deleted. ")
    verdict = exercise.check(answer)
    if verdict.status != "unattempted" and current_shell() is not None:
        try:
            record.note(_key_of(name), record.PASSED if verdict else record.TRIED)
        except OSError as error:
            problem = f"Your progress could not be saved in {error.filename}: {error.strerror}."
            return replace(verdict, message=f"{verdict.message}\n{problem}")
    return verdict


def progress() -> record.Progress:
    """Which exercises you have passed, in each lesson and in any handout that is loaded."""
    lessons = {}
    for number, lesson in by_lesson().items():
        notebook = min(NOTEBOOK_DIR.glob(f"{number}_*.ipynb"), default=Path(number))
        keys = {exercise.name: exercise.name for exercise in lesson}
        lessons[notebook.stem.replace("_", " ")] = keys
    for stem, loaded in _LOADED.items():
        lessons[stem] = {name: _key_of(name) for name in loaded}
    return record.Progress(
        {
            title: {name: record.state_of(key) for name, key in keys.items()}
            for title, keys in lessons.items()
            if keys
        }
    )


def load(file: str | Path) -> None:
    """Let `task` and `check` find the exercises of a handout's .json file, or of your .py file."""
    path = typed_path(file)
    if not path.is_file():
        raise LabkitError(
            f"There is no {path.name} in {path.absolute().parent}. It holds the checks of these "
            "exercises, so keep it in the same folder as this notebook."
        )
    if path.suffix == ".py":
        found = runpy.run_path(str(path)).get("EXERCISES", ())
    else:
        found = read_checks(path, of_the_course())
    _LOADED.pop(path.stem, None)  # the latest comes last, and so wins a clash of names
    _LOADED[path.stem] = {exercise.name: exercise for exercise in found}


def _key_of(name: str) -> str:
    """Its name in the learner's record. A lecturer may reuse a name that the course has."""
    exercise, original = task(name), of_the_course().get(name)
    if original is not None and original.judge is exercise.judge:
        return name
    stem = next(stem for stem in reversed(_LOADED) if name in _LOADED[stem])
    return f"{stem}.{name}"


def _lessons() -> dict[str, ModuleType]:
    modules = (module.name for module in pkgutil.iter_modules(__path__))
    return {
        name.removeprefix("lesson_"): importlib.import_module(f"{__name__}.{name}")
        for name in sorted(modules)
        if name.startswith("lesson_")
    }


def _is_left_over(answer: Any) -> bool:
    """Whether it comes from a cell that no longer defines it."""
    if isinstance(answer, Kernel):
        return HISTORY.has_lost(cell_of(answer))
    try:
        return HISTORY.has_lost(inspect.getsource(answer))
    except (OSError, TypeError):  # it has no source, so no cell made it
        return False
