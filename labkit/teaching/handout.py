"""The students' copy of an assignment, built afresh so that no solution can come along."""

import json
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from labkit.errors import LabkitError
from labkit.exercises import Exercise
from labkit.exercises.checks_file import checks_text
from labkit.teaching.assignment import DATA_FOLDER, Assignment, Sheet, verify

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
IMPORTS = "import numpy as np\n\nimport labkit as lk\nfrom labkit import exercises\n"

_SOLUTION_FOLD = re.compile(
    r"<details[^>]*>\s*<summary[^>]*>(?:(?!</summary>).)*?solution.*?(?:</details>|\Z)",
    re.DOTALL | re.IGNORECASE,
)
_LOAD = re.compile(r"(?m)^exercises\.load\(.*\n?")
_HOW_TO = (
    "Run the cell above first. Write each answer in the cell under its task, and run the check "
    "that follows it. When you are done, save this notebook and hand it in."
)


def write_handout(assignment: Assignment, folder: Path) -> list[str]:
    """A notebook and a file of checks for each sheet. Returns a line about each."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise LabkitError(
            f"{folder} is not an empty folder, and what is in it might hold a solution. "
            "Delete it, or name a new folder."
        )
    verify(assignment)
    files = {}
    for sheet in assignment.sheets:
        own = [each for each in sheet.exercises if each.name in assignment.own]
        from_course = [each for each in sheet.exercises if each.name not in assignment.own]
        notebook = _notebook(sheet)
        _refuse_a_leak(sheet.name, notebook, list(assignment.exercises.values()))
        files[f"{sheet.name}.ipynb"] = nbformat.writes(notebook)
        files[f"{sheet.name}.json"] = checks_text(own, from_course)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text + "\n", encoding="utf-8")
        copy_data(assignment, folder)
    except OSError as error:
        raise LabkitError(f"Cannot write the handout to {folder} ({error}).") from None
    return [
        f"{sheet.name}.ipynb: {', '.join(each.name for each in sheet.exercises) or 'no exercises'}"
        for sheet in assignment.sheets
    ]


def copy_data(assignment: Assignment, folder: Path) -> None:
    if (data := assignment.folder / DATA_FOLDER).is_dir():
        shutil.copytree(data, folder / DATA_FOLDER, dirs_exist_ok=True)


def _notebook(sheet: Sheet) -> NotebookNode:
    cells = [cell for each in sheet.cells for cell in _cleaned(each, sheet.exercises)]
    if not cells:
        cells = [new_markdown_cell(f"# {sheet.name}"), new_markdown_cell(_HOW_TO)]
    quoted_file = json.dumps(f"{sheet.name}.json", ensure_ascii=False)
    opening = new_code_cell(f"{IMPORTS}\nexercises.load({quoted_file})")
    cells.insert(1 if cells[0].cell_type == "markdown" else 0, opening)
    for exercise in sheet.exercises:
        _complete(cells, exercise)
    for index, cell in enumerate(cells):
        cell.id = f"cell-{index}"
    return new_notebook(cells=cells, metadata={"kernelspec": KERNEL})


def _cleaned(cell: dict, exercises: Sequence[Exercise]) -> list[NotebookNode]:
    """Only its text is kept. A cell that answers an exercise becomes that exercise's stub."""
    if cell["cell_type"] != "code":
        text = _SOLUTION_FOLD.sub("", cell["source"])
        shown = {name: each for name, each in cell.get("attachments", {}).items() if name in text}
        extra = {"attachments": shown} if shown else {}
        is_kept = cell["cell_type"] == "markdown" and text.strip()
        return [new_markdown_cell(text, **extra)] if is_kept else []
    if answered := [each for each in exercises if defines(cell["source"], each)]:
        return [
            _stub_cell(each, has_check=_calls(cell["source"], "check", each)) for each in answered
        ]
    code = _LOAD.sub("", cell["source"]).strip()
    return [new_code_cell(code)] if code else []


def _stub_cell(exercise: Exercise, has_check: bool) -> NotebookNode:
    if has_check and exercise.language == "python":
        return new_code_cell(f'{exercise.stub}\n\nexercises.check("{exercise.name}")')
    return new_code_cell(exercise.stub.rstrip())


def _calls(code: str, call: str, exercise: Exercise) -> bool:
    return bool(re.search(rf"""exercises\.{call}\(\s*["']{exercise.name}["']""", code))


def defines(code: str, exercise: Exercise) -> bool:
    if exercise.language == "cuda":
        head = rf"__global__[^;{{]*\b{exercise.name}\s*\("
        return code.lstrip().startswith("%%cuda") and bool(re.search(head, code))
    return bool(re.search(rf"(?m)^(def\s+{exercise.name}\s*\(|{exercise.name}\s*=[^=])", code))


def _complete(cells: list[NotebookNode], exercise: Exercise) -> None:
    """Give it whichever it lacks of its three cells: the task, the stub and the check."""

    def place_of(call: str) -> int | None:
        code = (at for at, cell in enumerate(cells) if cell.cell_type == "code")
        return next((at for at in code if _calls(cells[at].source, call, exercise)), None)

    stub = exercise.stub.rstrip()
    if not any(cell.source.startswith(stub) for cell in cells):
        task, check = place_of("task"), place_of("check")
        place = check if check is not None else len(cells) if task is None else task + 1
        cells.insert(place, _stub_cell(exercise, has_check=check is None))
    place = [cell.source.startswith(stub) for cell in cells].index(True)
    if place_of("check") is None:
        cells.insert(place + 1, new_code_cell(f'exercises.check("{exercise.name}")'))
    if (task := place_of("task")) is None:
        cells.insert(task := place, new_code_cell(f'exercises.task("{exercise.name}")'))
    # Saved, so that the task can be read before anything has run.
    for part in replace(exercise, shows_solution=False).sheet():
        data = {"text/markdown": part} if isinstance(part, str) else {"text/html": part.html}
        cells[task].outputs.append(new_output("display_data", data))


def _refuse_a_leak(name: str, notebook: NotebookNode, exercises: Sequence[Exercise]) -> None:
    """A hint or a cell may quote a line, but not every line that the student is to write."""
    for exercise in exercises:
        given = _bare_lines(exercise.stub)
        to_write = [line for line in _bare_lines(exercise.solution) if line not in given]
        for cell in notebook.cells:
            shown = (output.data.get("text/markdown", "") for output in cell.get("outputs", ()))
            text = "".join("".join([cell.source, *shown]).split())
            if to_write and all(line in text for line in to_write):
                raise LabkitError(
                    f"{name}.ipynb would show the whole solution of {exercise.name}, in or under "
                    f"the cell that starts {cell.source[:50]!r}. Take it out of that cell or hint."
                )


def _bare_lines(code: str) -> list[str]:
    """With no comments, no spaces, and no `def`, which a stub may wrap in another way."""
    lines = (re.sub(r"\s|(^|\s)(#|//) .*", "", line) for line in code.splitlines())
    return [line for line in lines if len(line) > 1 and not line.startswith("def")]
