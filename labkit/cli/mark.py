"""`labkit mark FOLDER SUBMISSIONS`: mark a class's notebooks, into a table."""

import argparse
import importlib.util
from pathlib import Path
from typing import TextIO

from labkit.cli.folders import folder_argument, tidy_if_terminated
from labkit.errors import LabkitError
from labkit.teaching.assignment import read_assignment, verify
from labkit.teaching.limits import MEMORY_GIB, SECONDS
from labkit.teaching.submissions import find_submissions
from labkit.teaching.table import Table, one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "This runs your students' code with your rights. See docs/teaching.md."
    add = parser.add_argument
    add("folder", type=folder_argument, metavar="FOLDER", help="your exercises, not the handout")
    add("submissions", type=folder_argument, metavar="SUBMISSIONS", help="a file or folder each")
    add("--to", type=folder_argument, default="marks.csv", help="the table (default: %(default)s)")
    add(
        "--seconds",
        type=positive_integer,
        default=SECONDS,
        help="the time for one statement or one exercise (default: %(default)s)",
    )
    add(
        "--memory",
        type=positive_integer,
        default=MEMORY_GIB,
        metavar="GIB",
        help="the memory for one student (default: %(default)s)",
    )


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def run(args: argparse.Namespace) -> None:
    if importlib.util.find_spec("nbgrader") is None:
        raise LabkitError(
            "Marking needs nbgrader. Install labkit again with its `teaching` extra, as "
            "docs/teaching.md shows."
        )
    from labkit.teaching.marking import Marker, scratch_folder

    assignment, submissions = read_assignment(args.folder), find_submissions(args.submissions)
    if args.to.is_relative_to(args.submissions):
        raise LabkitError(f"{args.to} would lie among the submissions. Choose another with --to.")
    verify(assignment)
    full = sum(exercise.points for exercise in assignment.exercises.values())
    with tidy_if_terminated(), scratch_folder() as scratch:
        marker = Marker(assignment, scratch, args.seconds, args.memory)
        with _new_file(args.to) as file:
            table = Table(file, list(assignment.exercises))
            for row in map(marker.mark, submissions):
                table.add(row)
                notes = "".join(f"\n    {one_line(note)}" for note in row.notes)
                print(f"{one_line(row.student)}: {row.total:g} of {full:g}{notes}", flush=True)
    print(f"The marks are in {args.to}")


def _new_file(path: Path) -> TextIO:
    """Excel reads a file as UTF-8 only if it starts with the mark."""
    try:
        return path.open("x", encoding="utf-8-sig", errors="backslashreplace", newline="")
    except OSError as error:
        raise LabkitError(
            f"Cannot write the marks to {path} ({error.strerror}). Choose another with --to."
        ) from None
