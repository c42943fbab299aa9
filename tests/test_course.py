import hashlib
import json
import subprocess
import sys

import nbformat
import pytest
from nbformat.sign import NotebookNotary

from labkit import course
from labkit.cli import main

LESSON = "notebooks/01_lesson.ipynb"


def notebook(text):
    cell = nbformat.v4.new_markdown_cell(text, id="only")
    return nbformat.writes(nbformat.v4.new_notebook(cells=[cell]))


@pytest.fixture
def ship(tmp_path, monkeypatch):
    """Sets what the kit's one lesson says."""
    source = tmp_path / "lesson.ipynb"
    monkeypatch.setattr(course, "course_files", lambda: [(LESSON, source)])
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))
    return lambda text: source.write_text(notebook(text))


def lessons(folder):
    return sorted(nbformat.read(path, 4).cells[0].source for path in folder.rglob("*.ipynb"))


def test_an_untouched_lesson_follows_the_kit(ship, tmp_path):
    folder = tmp_path / "my course"
    for version in ("one", "two"):
        ship(version)
        assert course.copy_course(folder) == []
        assert lessons(folder) == [version]
    (folder / LESSON).unlink()
    course.copy_course(folder)
    assert lessons(folder) == ["two"]


@pytest.mark.parametrize("manifest", [None, "", "[]"])
def test_a_changed_lesson_is_never_replaced(ship, tmp_path, manifest):
    folder = tmp_path / "course"
    ship("one")
    course.copy_course(folder)
    (folder / LESSON).write_text(notebook("mine"))
    assert course.copy_course(folder) == []
    assert lessons(folder) == ["mine"]

    if manifest is not None:
        (folder / ".labkit.json").write_text(manifest)
    ship("two")
    (note,) = course.copy_course(folder)
    assert f"Kept your {LESSON}" in note
    assert course.copy_course(folder) == []
    assert lessons(folder) == ["mine", "two"]
    assert nbformat.read(folder / LESSON, 4).cells[0].source == "mine"


@pytest.mark.parametrize("name", ["file", "loop"])
def test_a_folder_that_cannot_be_written_is_named(tmp_path, capsys, name):
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    assert main(["--folder", str(tmp_path / name)]) == 1
    assert "Choose another with --folder" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "name"), [([], "labkit-course"), (["--folder='~/a b'"], "a b")]
)
def test_copy_stops_before_jupyterlab(ship, tmp_path, monkeypatch, options, name):
    monkeypatch.setenv("HOME", str(tmp_path))
    ship("one")
    assert main(["copy", *options]) == 0
    assert lessons(tmp_path / name) == ["one"]


def test_an_empty_name_is_not_the_current_folder(capsys):
    with pytest.raises(SystemExit):
        main(["copy", "--folder", ""])
    assert "the name is empty" in capsys.readouterr().err


STOPPED = """
import os, signal, sys
from pathlib import Path
from labkit import course
from labkit.cli import main

source, folder, signal_name = sys.argv[1:]
course.course_files = lambda: [(name, Path(source)) for name in ("a.md", "docs/b.md")]
replace = Path.replace

def stop_at_the_second(draft, target):
    if target.name == "b.md":
        os.kill(os.getpid(), getattr(signal, signal_name))
    return replace(draft, target)

Path.replace = stop_at_the_second
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(main(["copy", "--folder", folder]))
"""


@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_copy_that_is_stopped_leaves_no_drafts(tmp_path, monkeypatch, signal_name):
    source, folder = tmp_path / "page.md", tmp_path / "course"
    source.write_text("one")
    command = [sys.executable, "-c", STOPPED, source, folder, signal_name]
    stopped = subprocess.run(command, capture_output=True, text=True)

    def files():
        return {path.name for path in folder.rglob("*") if path.is_file()}

    if signal_name == "SIGKILL":
        assert any(name.endswith("draft") for name in files())
    else:
        assert (stopped.returncode, stopped.stderr.strip()) == (130, "Stopped.")
        assert files() == {"a.md", ".labkit.json"}
        source.write_text("two")  # which must replace the a.md of the stopped run
    monkeypatch.setattr(course, "course_files", lambda: [("a.md", source), ("docs/b.md", source)])
    assert course.copy_course(folder) == []
    assert files() == {"a.md", "b.md", ".labkit.json"}


@pytest.mark.parametrize("variable", ["JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"])
def test_jupyters_folder_is_named_if_it_cannot_be_written(
    ship, tmp_path, monkeypatch, capsys, variable
):
    (tmp_path / "file").touch()
    monkeypatch.setenv(variable, str(tmp_path / "file/jupyter"))
    assert main(["--folder", str(tmp_path / "course")]) == 1
    assert f"file/jupyter (Not a directory). Set {variable} to" in capsys.readouterr().err


def test_lessons_are_copied_unsigned_and_signed_once_that_is_possible(ship, tmp_path):
    folder = tmp_path / "course"
    ship("one")
    (tmp_path / "jupyter").touch()
    (note,) = course.copy_course(folder)
    assert "Set JUPYTER_DATA_DIR" in note
    assert lessons(folder) == ["one"]
    (tmp_path / "jupyter").unlink()
    assert course.copy_course(folder) == []
    assert NotebookNotary().check_signature(nbformat.read(folder / LESSON, 4))


def test_a_released_manifest_is_read(ship, tmp_path):
    folder = tmp_path / "course"
    (folder / "notebooks").mkdir(parents=True)
    (folder / LESSON).write_text(notebook("one"))
    files = {LESSON: hashlib.sha256(notebook("one").encode()).hexdigest()}
    (folder / ".labkit.json").write_text(json.dumps({"format": 1, "files": files}))
    ship("two")
    assert course.copy_course(folder) == []
    assert lessons(folder) == ["two"]
