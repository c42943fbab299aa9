"""Copy the course into a folder of the user's, and open it in JupyterLab."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from labkit.paths import DOCS_DIR, KERNEL_DIR, NOTEBOOK_DIR
from labkit.user_folder import update_folder

DEFAULT_FOLDER = "~/labkit-course"


def copy_course(folder: Path) -> list[str]:
    """Bring `folder` up to date, and return notes for the user. A changed file is never replaced.

    The lessons link to the kernels and the docs, so those are copied too.
    """
    files = {name: source.read_bytes() for name, source in course_files()}
    return update_folder(folder, files, way_out="Choose another with --folder.")


def announce_copy(folder: Path) -> None:
    notes = copy_course(folder)
    print(f"Your copy of the course is in {folder}", *notes, sep="\n", flush=True)


def open_course(folder: Path, jupyter_options: Sequence[str]) -> int:
    announce_copy(folder)
    first_lesson = min(NOTEBOOK_DIR.glob("*.ipynb")).name
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={folder}"]
    command.append(f"--LabApp.default_url=/lab/tree/notebooks/{first_lesson}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")  # as in most GPU containers
    command += jupyter_options
    if sys.platform == "win32":
        return subprocess.call(command)
    os.execv(sys.executable, command)  # so that Ctrl-C reaches JupyterLab alone


def course_files() -> Iterator[tuple[str, Path]]:
    """The lessons, kernels and docs, each with its name in a copy of the course."""
    kinds = ((NOTEBOOK_DIR, "*.ipynb"), (KERNEL_DIR, "**/*.cu*"), (DOCS_DIR, "*.md"))
    for root, pattern in kinds:
        for path in sorted(root.glob(pattern)):
            yield path.relative_to(root.parent).as_posix(), path
