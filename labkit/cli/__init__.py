"""The `labkit` command. Each subcommand is a module with `add_arguments` and `run`.

`check` has a `main` of its own, since even a usage error of its may have to be printed as JSON.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from labkit.errors import LabkitError

# Each one's line in the help. Only the module of the command that is asked for is imported.
_COMMANDS = {
    "course": "open the course in JupyterLab",
    "copy": "bring your copy of the course up to date, and stop",
    "export": "write the course as static web pages",
    "doctor": "say what this machine can run, and what it lacks",
    "bench": "time the kernels beside their peers",
    "explain": "picture, bank conflicts, swizzle and copy width of a pasted layout",
    "check": "simulate a kernel in a file: its problems, costs, and the cure of its conflicts",
    "handout": "make your students' notebooks, with no solutions, from your exercises",
    "mark": "mark your students' notebooks, into a table",
}
_INTERRUPTED = 130  # as shells report Ctrl-C


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help")):
        words.insert(0, "course")
    try:
        status = _run(words)
        sys.stdout.flush()
    except LabkitError as error:
        print(error, file=sys.stderr)
        return 1
    except BrokenPipeError:  # as in `labkit bench | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        print("\nStopped.", file=sys.stderr)
        return _INTERRUPTED
    return status


def _run(words: list[str]) -> int:
    if words[0] == "check":
        return int(importlib.import_module(f"{__name__}.check").main(words[1:]))
    args = _parse(words)
    args.run(args)
    return 0


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="labkit", description="With no command, opens the course in JupyterLab."
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if name == words[0]:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args, others = parser.parse_known_args(words)
    if others and args.command != "course":
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    args.jupyter_options = others
    return args
