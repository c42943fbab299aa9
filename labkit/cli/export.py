"""`labkit export FOLDER`: write the course as static web pages."""

import argparse

from labkit.cli.folders import folder_argument, tidy_if_terminated
from labkit.course.export import export_course


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=folder_argument, metavar="FOLDER", help="where the pages go")


def run(args: argparse.Namespace) -> None:
    with tidy_if_terminated():
        print(*export_course(args.folder), sep="\n")
