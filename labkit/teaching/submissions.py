"""What students sent, as they sent it: a file, a folder or a zip each. It is only ever read."""

import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from labkit.errors import LabkitError
from labkit.teaching.assignment import read_cells
from labkit.teaching.limits import MAX_SUBMISSION_BYTES

# Left by Jupyter, macOS, Windows and Python, beside the hidden files.
_LITTER = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini", "venv", "site-packages"}


@dataclass(frozen=True)
class Submission:
    student: str
    path: Path


def find_submissions(folder: Path) -> list[Submission]:
    """One for each file or folder in it, named after that."""
    if not folder.is_dir():
        raise LabkitError(
            f"{folder} is not a folder. If it is a zip of the class's work, unzip it."
        )
    paths = sorted(filter(_is_work, folder.iterdir()), key=lambda path: path.name.casefold())
    if not paths:
        raise LabkitError(f"{folder} is empty. It needs a file or a folder for each student.")
    return [Submission(_student_of(path), path) for path in paths]


def unpack(submission: Submission, copy: Path) -> list[str]:
    """Copy its files into this empty folder, and open its zips. Returns what went wrong."""
    is_folder = submission.path.is_dir()
    root = submission.path if is_folder else submission.path.parent
    problems, room_bytes = [], MAX_SUBMISSION_BYTES
    for path in _files_under(root) if is_folder else [submission.path]:
        target = copy / path.relative_to(root)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            room_bytes -= _copy(path, target, room_bytes)
        except (OSError, zipfile.BadZipFile, RuntimeError, zlib.error, LabkitError) as error:
            problems.append(f"{path.name} cannot be opened: {error}.")
    return problems


def answer_files(copy: Path) -> list[Path]:
    """Its notebooks, whatever they are called, or with none, its Python scripts."""
    files = list(_files_under(copy))
    notebooks = [path for path in files if ".ipynb" in path.name.lower() or _has_cells(path)]
    notebooks = [path for path in notebooks if path.suffix.lower() not in (".pdf", ".html", ".py")]
    return notebooks or [path for path in files if path.suffix.lower() == ".py"]


def code_cells(path: Path) -> list[str]:
    """Only the code counts. Saved outputs and metadata are never looked at."""
    if path.suffix.lower() == ".py":
        return [path.read_text("utf-8-sig", errors="replace")]
    return [cell["source"] for cell in read_cells(path) if cell["cell_type"] == "code"]


def _copy(path: Path, target: Path, room_bytes: int) -> int:
    """Returns the bytes that it took."""
    if path.suffix.lower() != ".zip":
        size = _within(path.stat().st_size, room_bytes)
        shutil.copyfile(path, target)
        return size
    with zipfile.ZipFile(path) as archive:
        size = _within(sum(member.file_size for member in archive.infolist()), room_bytes)
        archive.extractall(target.with_name(f"{target.stem} (unzipped)"))
    return size


def _within(size: int, room_bytes: int) -> int:
    if size > room_bytes:
        raise LabkitError(f"a submission may hold {MAX_SUBMISSION_BYTES:,} bytes")
    return size


def _student_of(path: Path) -> str:
    if path.is_dir():
        return path.name
    end = path.name.lower().find(".ipynb")  # as in ada.ipynb.txt
    return path.name[:end] if end > 0 else path.stem


def _is_work(path: Path) -> bool:
    return not path.name.startswith(".") and path.name not in _LITTER


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if _is_work(Path(name)))
        paths = (Path(parent, name) for name in sorted(files))
        yield from (path for path in paths if _is_work(path) and path.is_file())


def _has_cells(path: Path) -> bool:
    try:
        return path.suffix.lower() != ".py" and bool(read_cells(path))
    except LabkitError:
        return False
