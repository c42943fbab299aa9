"""The form that all committed notebooks share. tests/lessons/ runs them."""

import json
import re

import jupytext
import nbformat
import pytest

from labkit.course import copy_course
from labkit.paths import NOTEBOOK_DIR

PATHS = sorted(NOTEBOOK_DIR.glob("*.ipynb"))
COURSE = [path for path in PATHS if path.name[0].isdigit()]
START, *LESSONS = COURSE

HEADER = re.compile(
    r"# .+\n\n- \*\*You need:\*\* (?P<needs>(?:.|\n  )+)\n"
    r"- \*\*It takes:\*\* about (?P<minutes>\d+) minutes\.(?:.|\n  )*\n- \*\*With no GPU:\*\* "
)
LINK = re.compile(r"\]\((?!https:)([^)#]+)(?:#([^)]+))?\)")
MACHINE_PATH = re.compile(r"(?<![\w.~])/(?:home|root|Users|tmp|work|opt|usr|mnt)/|site-packages")
PICTURES = {"image/svg+xml", "image/png", "text/html"}


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def cells_of(path):
    return nbformat.read(path, as_version=4).cells


def prose(path):
    """From the source, so that a slip shows before the notebook is rebuilt."""
    cells = jupytext.read(NOTEBOOK_DIR / "src" / f"{path.stem}.py").cells
    return "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")


def shown(cell):
    """The cell's rich outputs, each a dictionary by MIME type."""
    return [output.data for output in cell.get("outputs", []) if "data" in output]


@each(PATHS)
def test_it_says_what_it_needs_and_shows_something_at_once(path):
    cells = cells_of(path)
    assert HEADER.match(cells[0].source)
    assert any(cell.get("outputs") for cell in cells[:3])
    assert "**Next:**" in cells[-1].source


@each(COURSE)
def test_it_builds_on_earlier_lessons_and_leads_to_the_next(path):
    needs = HEADER.match(prose(path))["needs"]
    assert all(name < path.name for name, _ in LINK.findall(needs))
    following = PATHS[PATHS.index(path) + 1]
    assert f"({following.name})" in prose(path).partition("**Next:**")[2]


@each(LESSONS)
def test_it_follows_the_lesson_plan(path):
    steps = ["**Guess:**", "**Your turn.**", "## Exercises", "## The same in CuTe C++", "```cpp"]
    assert re.search(".*".join(map(re.escape, steps)), prose(path), re.DOTALL)


@each(LESSONS)
def test_the_first_notebook_lists_it_with_its_time(path):
    (row,) = [line for line in prose(START).splitlines() if f"({path.name}) |" in line]
    assert row.endswith(f"| {HEADER.match(prose(path))['minutes']} |")


@each(PATHS)
def test_each_lab_keeps_a_picture(path):
    """A code host shows no widgets."""
    for cell in cells_of(path):
        if cell.cell_type == "code" and ".lab(" in cell.source:
            assert any(PICTURES & data.keys() for data in shown(cell)), cell.source


@each(PATHS)
def test_its_outputs_hold_no_errors_widgets_or_paths(path):
    for cell in cells_of(path):
        for output in cell.get("outputs", []):
            assert output.output_type != "error" and output.get("name") != "stderr", cell.source
            data = output.get("data", {})
            assert not any("widget" in kind for kind in data)
            texts = [output.get("text"), *(data[kind] for kind in data if kind != "image/png")]
            without_images = re.sub(r"base64,[\w+/=]+", "", json.dumps(texts))
            assert not MACHINE_PATH.search(without_images), cell.source
            assert not re.search(r"(?i)\b(measured|run) now\b", without_images), cell.source


def test_links_resolve_in_a_users_copy(tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))
    copy_course(tmp_path / "course")
    folder = tmp_path / "course" / "notebooks"
    for path in PATHS:
        tasks = [data.get("text/markdown", "") for cell in cells_of(path) for data in shown(cell)]
        for name, anchor in LINK.findall("\n".join([prose(path), *tasks])):
            assert (folder / name).is_file(), f"{path.name} links to {name}"
            if anchor:
                heading = f"# {anchor.replace('-', '[- ]')}\n"
                assert re.search(heading, (folder / name).read_text("utf-8").lower())
