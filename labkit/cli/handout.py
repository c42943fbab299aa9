"""`labkit handout FOLDER HANDOUT`: make the students' notebooks from a lecturer's exercises."""

import argparse

from labkit.cli.folders import folder_argument
from labkit.teaching.assignment import read_assignment
from labkit.teaching.handout import write_handout


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=folder_argument, metavar="FOLDER", help="your exercises")
    parser.add_argument(
        "handout", type=folder_argument, metavar="HANDOUT", help="a new folder, for the students"
    )


def run(args: argparse.Namespace) -> None:
    lines = write_handout(read_assignment(args.folder), args.handout)
    print(*lines, f"Give your students all that is in {args.handout}", sep="\n")
