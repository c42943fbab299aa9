"""The files of the course, and the user's own copy of them."""

from collections.abc import Iterator
from pathlib import Path

from labkit.course.user_folder import update_folder
from labkit.paths import DOCS_DIR, KERNEL_DIR, NOTEBOOK_DIR


def copy_course(folder: Path) -> list[str]:
    """Bring `folder` up to date, and return notes for the user. A changed file is never replaced.

    The lessons link to the kernels and the docs, so those are copied too.
    """
    files = {name: source.read_bytes() for name, source in course_files()}
    return update_folder(folder, files, way_out="Choose another with --folder.")


def course_files() -> Iterator[tuple[str, Path]]:
    """The lessons, kernels and docs, each with its name in a copy of the course."""
    kinds = ((NOTEBOOK_DIR, "*.ipynb"), (KERNEL_DIR, "**/*.cu*"), (DOCS_DIR, "*.md"))
    for root, pattern in kinds:
        for path in sorted(root.glob(pattern)):
            yield path.relative_to(root.parent).as_posix(), path
