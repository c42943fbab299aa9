"""A lecturer's folder: Python files with `EXERCISES`, and notebooks that set exercises."""

import json
import re
import runpy
import sys
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import labkit as lk
from labkit import exercises
from labkit.errors import LabkitError
from labkit.exercises import Exercise, Verdict
from labkit.magic import kernel_in
from labkit.short_errors import described

DATA_FOLDER = "data"  # the only other files that students get

_SETS_ONE = re.compile(r"""(?m)^[^#\n]*\bexercises\.(?:check|task)\(\s*["'](\w+)["']""")


@dataclass(frozen=True)
class Sheet:
    """One notebook of the handout. `cells` are the lecturer's, and there may be none."""

    name: str
    cells: tuple[dict[str, Any], ...]
    exercises: tuple[Exercise, ...]


@dataclass(frozen=True)
class Assignment:
    folder: Path
    sheets: tuple[Sheet, ...]
    own: Mapping[str, dict[str, Any]]  # for each exercise of the lecturer's, its file's variables

    @property
    def exercises(self) -> dict[str, Exercise]:
        return {exercise.name: exercise for sheet in self.sheets for exercise in sheet.exercises}


def read_assignment(folder: Path) -> Assignment:
    """An exercise that no notebook sets goes in the notebook that is named after its file."""
    if not folder.is_dir():
        raise LabkitError(f"{folder} is not a folder. Name the one that holds your exercises.")
    known, own, unset = exercises.of_the_course(), {}, {}
    for path in _files(folder, ".py"):
        variables = _run(path) if b"EXERCISES" in path.read_bytes() else {}
        for exercise in _listed_in(path, variables):
            if exercise.name in own:
                raise LabkitError(f"Two exercises are called {exercise.name}. Rename one.")
            known[exercise.name], own[exercise.name] = exercise, variables
            unset[exercise.name] = path.stem

    cells = {path.stem: read_cells(path) for path in _files(folder, ".ipynb")}
    names = {stem: names_set_in(each) for stem, each in cells.items()}
    for stem, listed in names.items():
        for name in listed:
            if name not in known:
                raise LabkitError(f"{stem}.ipynb sets {name}, which is in no file's EXERCISES.")
            unset.pop(name, None)
    for name, stem in unset.items():
        names.setdefault(stem, []).append(name)
    if not any(names.values()):
        raise LabkitError(
            f"{folder} has no exercises. Give it a Python file with a list called EXERCISES, or a "
            "copy of a lesson's notebook. docs/teaching.md has an example."
        )
    sheets = (
        Sheet(stem, tuple(cells.get(stem, ())), tuple(known[name] for name in names[stem]))
        for stem in sorted(names)
    )
    return Assignment(folder, tuple(sheets), own)


def read_cells(path: Path) -> list[dict[str, Any]]:
    """Each with its `cell_type` and its `source` as text. The rest of the file may be invalid."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return [
            {**cell, "cell_type": cell["cell_type"], "source": "".join(cell.get("source") or "")}
            for cell in cells
        ]
    except json.JSONDecodeError as error:
        cause = f"its JSON is broken at line {error.lineno}"
    except (ValueError, KeyError, TypeError, RecursionError):
        cause = "it has no list of cells"
    except OSError as error:
        cause = str(error.strerror)
    raise LabkitError(f"{path.name} cannot be read as a notebook: {cause}.")


def names_set_in(cells: list[dict[str, Any]]) -> list[str]:
    code = "\n".join(cell["source"] for cell in cells if cell["cell_type"] == "code")
    return list(dict.fromkeys(_SETS_ONE.findall(code)))


def verify(assignment: Assignment) -> None:
    """Refuse an exercise whose solution fails, or whose stub or one of whose mistakes passes."""
    for name, variables in assignment.own.items():
        exercise = assignment.exercises[name]
        # A stub's unused variables would draw warnings.
        with _told_by_line(Path(variables["__file__"])), warnings.catch_warnings(action="ignore"):
            verdict = _check_cell(exercise, exercise.solution, variables)
            if not verdict:
                raise LabkitError(f"The solution of {name} does not pass. {verdict.message}")
            if _check_cell(exercise, exercise.stub, {"np": np, "lk": lk}):
                raise LabkitError(
                    f"The stub of {name} passes as it is. Add a case that it gets wrong, or a cost."
                )
            for old, new in exercise.mistakes:
                if old not in exercise.solution:
                    raise LabkitError(
                        f"A mistake of {name} edits {old!r}, which its solution lacks."
                    )
                if _check_cell(exercise, exercise.solution.replace(old, new), variables):
                    raise LabkitError(f"{name} passes with {new!r} for {old!r}. Add a case.")


def _check_cell(exercise: Exercise, cell: str, variables: dict[str, Any]) -> Verdict:
    if exercise.language == "cuda":
        return exercise.check(kernel_in(cell, exercise.name))
    variables = dict(variables)
    exec(cell, variables)
    return exercise.check(variables[exercise.name])


def _files(folder: Path, suffix: str) -> list[Path]:
    return sorted(path for path in folder.glob(f"*{suffix}") if not path.name.startswith("."))


def _run(path: Path) -> dict[str, Any]:
    """As `python FILE` would in its folder, so that it finds its helpers and its data."""
    sys.path.insert(0, str(path.parent))
    try:
        with _told_by_line(path), chdir(path.parent):
            return runpy.run_path(str(path))
    finally:
        sys.path.remove(str(path.parent))


def _listed_in(path: Path, variables: dict[str, Any]) -> list[Exercise]:
    listed = variables.get("EXERCISES", [])
    listed = list(listed) if isinstance(listed, list | tuple) else [listed]
    if not all(isinstance(each, Exercise) for each in listed):
        raise LabkitError(
            f"EXERCISES in {path.name} must list what python_exercise and cuda_exercise return."
        )
    return listed


@contextmanager
def _told_by_line(path: Path) -> Iterator[None]:
    try:
        yield
    except SyntaxError as error:
        place = f"{Path(error.filename or path).name}, line {error.lineno}"
        raise LabkitError(f"{place}: SyntaxError: {error.msg}") from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        message = str(error) if isinstance(error, LabkitError) else described(error)
        raise LabkitError(f"{path.name}{''.join(lines[-1:])}: {message}") from None
