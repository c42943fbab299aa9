"""The `labkit` command."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from labkit.bench.command import run_benchmarks
from labkit.errors import LabkitError


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="labkit")
    commands = parser.add_subparsers(dest="command")
    bench = commands.add_parser("bench")
    bench.add_argument("suites", nargs="*")
    bench.add_argument("--save", type=Path)
    args = parser.parse_args(argv)
    try:
        run_benchmarks(args.suites, args.save)
    except LabkitError as error:
        print(error, file=sys.stderr)
        return 1
    return 0
