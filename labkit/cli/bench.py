"""`labkit bench`: run suites, print their tables, and save them."""

import argparse
from pathlib import Path

from labkit.bench.suite import RECORDED_DIR, all_suites, find_suite
from labkit.cli.folders import folder_argument, require_writable
from labkit.cuda import gpu_problem
from labkit.errors import UnavailableError

# The suites that run only when they are named, and why.
_ONLY_BY_NAME = {
    "labs_in_browser": "It drives a browser for ten minutes.",
    "perplexity": "It downloads a model of 270 MB.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"such as gemm_b1 (default: all but {', '.join(_ONLY_BY_NAME)})",
    )
    parser.add_argument(
        "--save", type=folder_argument, metavar="FOLDER", help="also write each as JSON"
    )
    parser.add_argument("--record", action="store_true", help="replace the results in the kit")


def run(args: argparse.Namespace) -> None:
    """A suite that is not run prints its recorded results, and says why."""
    chosen = [find_suite(name) for name in args.suites] or all_suites()
    if args.save is not None:
        require_writable(args.save, "results", "--save needs a folder to write to.")
    if args.record:
        require_writable(RECORDED_DIR, "results", "Use --save FOLDER in place of --record.")
    for suite in chosen:
        print(f"\n## {suite.title}\n", flush=True)
        problem = gpu_problem() if suite.kernels else None
        if problem is not None and args.record:
            raise UnavailableError(f"Cannot record {suite.name}. {problem}")
        if suite.name in _ONLY_BY_NAME and not args.suites:
            problem = f"{_ONLY_BY_NAME[suite.name]} To run it: labkit bench {suite.name}"
        problem = problem or suite.problem()
        if problem is not None:
            print(f"Not run. {problem}\n\n{suite.recorded()}")
            continue
        results = suite.run()
        print(results, flush=True)
        if args.record:
            results.save(suite.recorded_path)
        if args.save is not None:
            results.save(_unused_path(args.save, suite.name))


def _unused_path(folder: Path, name: str) -> Path:
    """Earlier results are never overwritten."""
    path, copy = folder / f"{name}.json", 1
    while path.exists():
        copy += 1
        path = folder / f"{name}-{copy}.json"
    return path
