"""A benchmark suite: run it now, or read what was recorded for it."""

import datetime
import os
import pkgutil
import platform
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

from labkit.bench.results import Measurement, Results
from labkit.cuda import KernelRecord, current_gpu
from labkit.cuda.compile.cache import digest
from labkit.cuda.device import driver_name
from labkit.errors import LabkitError

RECORDED_DIR = Path(__file__).parent / "recorded"
_PACKAGES_WITH_SUITES = ("labkit.bench.suites", "labkit.labs.benchmarks")


@dataclass(frozen=True)
class Suite:
    name: str
    title: str
    method: str  # Markdown for the docs: what is timed, on what data, beside what
    measure: Callable[[], Iterable[Measurement]]  # checks each result before it times it
    kernels: tuple[KernelRecord, ...] = ()  # empty for a suite that needs no GPU
    problem: Callable[[], str | None] = lambda: None  # what else this machine lacks for it

    @property
    def recorded_path(self) -> Path:
        return RECORDED_DIR / f"{self.name}.json"

    def source_hash(self) -> str:
        sources = [record.kernel().source.digest() for record in self.kernels]
        return digest(sources)[:12] if sources else ""

    def run(self) -> Results:
        return self.label(self.measure())

    def label(self, measurements: Iterable[Measurement]) -> Results:
        """Figures measured on this machine, with what a reader needs to know about it."""
        if self.kernels:
            machine, driver = current_gpu().name, driver_name()
        else:
            machine = f"{os.cpu_count()}-core {platform.machine()} CPU"
            machine, driver = f"{machine}, Python {platform.python_version()}", ""
        today = datetime.date.today().isoformat()
        return Results(self.name, machine, driver, today, self.source_hash(), tuple(measurements))

    def recorded(self) -> Results:
        """The results that ship with the kit."""
        results = Results.load(self.recorded_path)
        if results.source_hash != self.source_hash():
            return replace(results, origin="recorded before the kernels last changed")
        return results


def all_suites() -> list[Suite]:
    found = (getattr(import_module(module), "SUITE", None) for module in _modules().values())
    return [suite for suite in found if suite is not None]


def find_suite(name: str) -> Suite:
    module = _modules().get(name)
    suite = module and getattr(import_module(module), "SUITE", None)
    if not suite:
        known = ", ".join(each.name for each in all_suites())
        raise LabkitError(f"There is no benchmark {name!r}. Choose from {known}.")
    return suite


def _modules() -> dict[str, str]:
    """The modules that may hold a `SUITE`, by their last names, which are those of the suites."""
    modules = {
        found.name: f"{package}.{found.name}"
        for package in _PACKAGES_WITH_SUITES
        for found in pkgutil.iter_modules(import_module(package).__path__)
    }
    return dict(sorted(modules.items()))


def recorded(name: str) -> Results:
    """The results that ship with the kit for the suite called `name`."""
    return find_suite(name).recorded()
