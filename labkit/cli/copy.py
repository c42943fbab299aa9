"""`labkit copy`: bring the user's copy of the course up to date."""

import argparse

from labkit.cli.folders import folder_argument, tidy_if_terminated
from labkit.course import copy_course


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--folder",
        type=folder_argument,
        default="~/labkit-course",
        help="where your copy of the course is kept (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> None:
    with tidy_if_terminated():
        notes = copy_course(args.folder)
    print(f"Your copy of the course is in {args.folder}", *notes, sep="\n", flush=True)
