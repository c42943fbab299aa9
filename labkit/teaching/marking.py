"""Marks by nbgrader. Each notebook is recast as a submission to a course in a scratch folder."""

import io
import logging
import os
import re
import shutil
import sysconfig
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_notebook
from nbgrader.api import Gradebook
from nbgrader.converters import Autograde, GenerateAssignment, NbGraderException
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import SaveAutoGrades
from traitlets.config import Config

from labkit.errors import LabkitError
from labkit.teaching.assignment import Assignment
from labkit.teaching.handout import IMPORTS, KERNEL, copy_data, defines
from labkit.teaching.running import STOPPED, ExecuteWithRestarts
from labkit.teaching.steps import Step, steps_of
from labkit.teaching.submissions import Submission, answer_files, code_cells, unpack
from labkit.teaching.table import Mark, Row

_NAME = "labkit_marking"  # of nbgrader's assignment, and of its one notebook
_STUDENT = "student"  # nbgrader takes a name for a pattern, so it is told none
_MOST_NOTES_ON_CELLS = 3


class Marker:
    """Runs students' code, with this user's rights, on copies of their files."""

    def __init__(
        self, assignment: Assignment, scratch: Path, seconds: int, memory_gib: float
    ) -> None:
        self._assignment, self._course = assignment, scratch / "course"
        self._config = Config()
        self._config.ExecuteWithRestarts = Config(timeout=seconds, memory_gib=memory_gib)
        self._config.Autograde.autograde_preprocessors = [ExecuteWithRestarts, SaveAutoGrades]
        # nbgrader runs `alembic`, which is not on the PATH unless this environment was activated.
        os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])

        source = self._course / "source" / _NAME
        self._write(source, [])
        copy_data(assignment, source)
        self._convert(GenerateAssignment, self._course)
        self._grade([], beside=source)  # a failure here is no student's fault, so none gets a 0

    def mark(self, submission: Submission) -> Row:
        with scratch_folder() as scratch:
            notes, files = unpack(submission, scratch), answer_files(scratch)
            results = []
            for path in files:
                try:
                    steps = steps_of(code_cells(path), list(self._assignment.exercises.values()))
                    if len(files) == 1 or self._has_an_answer(steps):  # a lesson may come along
                        marks, remarks = self._grade(steps, beside=path.parent)
                        results.append((path.name, marks))
                        notes += [f"{path.name}, {remark}" for remark in remarks]
                except (LabkitError, OSError) as error:
                    notes.append(str(error))
        if len(results) > 1:
            notes.append(f"Each mark is the best in {', '.join(name for name, _ in results)}.")
        elif not results and not notes:
            notes.append(
                "None of the notebooks has an answer." if files else "No notebook was found."
            )
        best = {
            name: max((marks[name] for _, marks in results), key=_merit, default=Mark(0))
            for name in self._assignment.exercises
        }
        return Row(submission.student, best, tuple(notes))

    def _has_an_answer(self, steps: Sequence[Step]) -> bool:
        exercises = self._assignment.exercises.values()
        return any(defines(step.code, exercise) for step in steps for exercise in exercises)

    def _grade(self, steps: Sequence[Step], beside: Path) -> tuple[dict[str, Mark], list[str]]:
        """The marks, and remarks on the student's cells, whose code finds the files `beside`."""
        with scratch_folder() as root:  # a course each, so that no student's code meets another's
            shutil.copytree(self._course, root, dirs_exist_ok=True)
            submitted = root / "submitted" / _STUDENT / _NAME
            shutil.copytree(beside, submitted, ignore=shutil.ignore_patterns("*.ipynb"))
            self._write(submitted, steps)
            self._convert(Autograde, root)
            graded = nbformat.read(root / "autograded" / _STUDENT / _NAME / f"{_NAME}.ipynb", 4)
            opening, *cells = graded.cells
            if opening.outputs:
                raise LabkitError(f"Marking could not start. {_error_in(opening)}")
            marks = {}
            with Gradebook(CourseDirectory(root=str(root)).db_url) as gradebook:
                for number, name in enumerate(self._assignment.exercises):
                    grade = gradebook.find_grade(f"exercise_{number}", _NAME, _NAME, _STUDENT)
                    marks[name] = Mark(grade.score, _error_in(cells[len(steps) + number]))
        return marks, _remarks_on(steps, cells)

    def _convert(self, converter: Any, root: Path) -> None:
        log, errors = logging.Logger(_NAME, logging.ERROR), io.StringIO()
        log.addHandler(logging.StreamHandler(errors))
        folders = CourseDirectory(root=str(root), assignment_id=_NAME)
        try:
            with warnings.catch_warnings(action="ignore"):  # SQLAlchemy's, about nbgrader
                converter(coursedir=folders, config=self._config, log=log).start()
        except NbGraderException as error:
            causes = re.findall(r"(?m)^[\w.]+(?:Error|Exception)\b.*", errors.getvalue())
            raise LabkitError(f"nbgrader failed: {causes[-1] if causes else error}") from None

    def _write(self, folder: Path, steps: Sequence[Step]) -> None:
        kernel_side = "from labkit.teaching import in_kernel as _labkit\n_labkit"
        opening = f"{IMPORTS}{kernel_side}.begin({str(self._assignment.folder)!r})"
        cells = [new_code_cell(opening), *(new_code_cell(step.code) for step in steps)]
        for number, exercise in enumerate(self._assignment.exercises.values()):
            grading: dict[str, Any] = {
                "grade": True,
                "solution": False,
                "locked": True,
                "schema_version": 3,
            }
            grading |= {"grade_id": f"exercise_{number}", "points": exercise.points}
            code = f"{kernel_side}.require_pass({exercise.name!r})"
            cells.append(new_code_cell(code, metadata={"nbgrader": grading}))
        folder.mkdir(parents=True, exist_ok=True)
        notebook = new_notebook(cells=cells, metadata={"kernelspec": KERNEL})
        nbformat.write(notebook, folder / f"{_NAME}.ipynb")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="labkit-", ignore_cleanup_errors=True) as folder:
        yield Path(folder).resolve()


def _merit(mark: Mark) -> tuple[float, int]:
    """Of two failures, the longer reason is that of the real attempt."""
    return mark.points, len(mark.reason)


def _remarks_on(steps: Sequence[Step], cells: Sequence[NotebookNode]) -> list[str]:
    """The first few of the student's own errors, with hangs and crashes first."""
    failed = [(step, cell) for step, cell in zip(steps, cells, strict=False) if cell.outputs]
    failed.sort(key=lambda pair: pair[1].outputs[0].ename != STOPPED)
    remarks = dict.fromkeys(f"code cell {step.cell}: {_error_in(cell)}" for step, cell in failed)
    return list(remarks)[:_MOST_NOTES_ON_CELLS]


def _error_in(cell: NotebookNode) -> str:
    for error in cell.outputs[:1]:
        is_ours = error.ename in (STOPPED, "LabkitError", "CellError")
        return str(error.evalue) if is_ours else f"{error.ename}: {error.evalue}"
    return ""
