"""`labkit bench`: run suites, print their tables, and save them."""

from collections.abc import Sequence
from pathlib import Path

from labkit.bench.suite import all_suites, find_suite
from labkit.cuda import gpu_problem
from labkit.errors import LabkitError, UnavailableError


def run_benchmarks(names: Sequence[str], save_to: Path | None, record: bool) -> None:
    """A suite that lacks its GPU or browser prints its recorded results, and says so."""
    chosen = [find_suite(name) for name in names] or all_suites()
    if save_to is not None:
        try:
            save_to.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise LabkitError(f"--save needs a folder to write to ({error}).") from error
    for suite in chosen:
        print(f"\n## {suite.title}\n", flush=True)
        problem = gpu_problem() if suite.kernels else None
        if problem is not None and record:
            raise UnavailableError(f"Cannot record {suite.name}. {problem}")
        problem = problem or suite.problem()
        if problem is not None:
            print(f"Not run. {problem}\n\n{suite.recorded()}")
            continue
        results = suite.run()
        print(results, flush=True)
        if record:
            results.save(suite.recorded_path)
        if save_to is not None:
            results.save(_unused_path(save_to, suite.name))


def _unused_path(folder: Path, name: str) -> Path:
    """Earlier results are never overwritten."""
    path, copy = folder / f"{name}.json", 1
    while path.exists():
        copy += 1
        path = folder / f"{name}-{copy}.json"
    return path
