"""A benchmark suite: run it now, or read what was recorded for it."""

import datetime
import importlib
import os
import pkgutil
import platform
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from labkit.bench import suites
from labkit.bench.results import Measurement, Results
from labkit.cuda import KernelRecord, current_gpu
from labkit.cuda.cache import digest
from labkit.cuda.device import driver_name
from labkit.errors import LabkitError

RECORDED_DIR = Path(__file__).parent / "recorded"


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
    names = sorted(module.name for module in pkgutil.iter_modules(suites.__path__))
    return [importlib.import_module(f"{suites.__name__}.{name}").SUITE for name in names]


def find_suite(name: str) -> Suite:
    known = {suite.name: suite for suite in all_suites()}
    if name not in known:
        raise LabkitError(f"There is no benchmark {name!r}. Choose from {', '.join(known)}.")
    return known[name]


def recorded(name: str) -> Results:
    """The results that ship with the kit for the suite called `name`."""
    return find_suite(name).recorded()
