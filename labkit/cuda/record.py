"""One record per kernel in kernels/. It feeds dispatch, tests, benchmarks, menus and the docs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

from labkit.arithmetic import ceil_div
from labkit.cuda.device import OLDEST_SM, Gpu
from labkit.cuda.kernel import Kernel
from labkit.cuda.plan import Launch
from labkit.errors import LabkitError
from labkit.paths import KERNEL_DIR

# The generations that every kernel is compiled for, as far as it claims them.
ARCHITECTURES = (75, 80, 89, 90, 100, 120)


@dataclass(frozen=True, eq=False)
class KernelRecord:
    name: str  # what a user passes as `kernel=`
    file: str  # under kernels/
    entry: str
    idea: str  # the one thing that it adds, in a few words
    instructions: tuple[str, ...]  # the starts of the SASS opcodes that it is about
    threads: int = 256
    tile: tuple[int, ...] = ()
    min_sm: int = OLDEST_SM
    max_sm: int | None = None
    defines: Mapping[str, int | str] = field(default_factory=dict)  # defaults for `kernel`
    instructions_on: Mapping[int, tuple[str, ...]] = field(
        default_factory=dict
    )  # where they differ

    def supports(self, sm: int) -> bool:
        return self.min_sm <= sm and (self.max_sm is None or sm <= self.max_sm)

    @property
    def architectures(self) -> tuple[int, ...]:
        return tuple(sm for sm in ARCHITECTURES if self.supports(sm))

    @property
    def needs(self) -> str:
        """The cards that it runs on, in words."""
        if self.max_sm is None:
            return f"sm_{self.min_sm} or newer"
        if self.max_sm == self.min_sm:
            return f"sm_{self.min_sm}"
        return f"sm_{self.min_sm} to sm_{self.max_sm}"

    def kernel(self, **defines: int | str) -> Kernel:
        """This kernel specialised by `-D` options. Equal calls share one compiled `Kernel`."""
        return _specialise(self, tuple(defines.items()))

    def launch(self, threads: int, args: tuple[Any, ...], **defines: int | str) -> Launch:
        """A plan's launch of enough blocks for this many threads in all."""
        return Launch(self.kernel(**defines), ceil_div(threads, self.threads), self.threads, args)


class ShippedKernel(Kernel):
    """A kernel of kernels/, which knows its record."""

    def __init__(self, record: KernelRecord, defines: Mapping[str, int | str]) -> None:
        super().__init__(KERNEL_DIR / record.file, record.entry, {**record.defines, **defines})
        self.record = record


@cache
def _specialise(record: KernelRecord, defines: tuple[tuple[str, int | str], ...]) -> Kernel:
    return ShippedKernel(record, dict(defines))


Rung = TypeVar("Rung", bound=KernelRecord)


def find_rung(ladder: Sequence[Rung], name: str) -> Rung:
    for rung in ladder:
        if rung.name == name:
            return rung
    names = ", ".join(f'"{rung.name}"' for rung in ladder)
    raise LabkitError(f"There is no kernel {name!r}. Choose from {names}, or None for the fastest.")


def choose_rung(ladder: Sequence[Rung], name: str | None, gpu: Gpu) -> Rung:
    """The rung called `name`, or for None the highest that the card supports."""
    usable = [rung for rung in ladder if rung.supports(gpu.sm)]
    if not usable:
        raise LabkitError(
            f"{gpu.name} is sm_{gpu.sm}, but these kernels need {ladder[0].needs}. "
            "NumPy input runs on the CPU."
        )
    rung = usable[-1] if name is None else find_rung(ladder, name)
    if rung not in usable:
        raise LabkitError(
            f'The "{rung.name}" kernel needs {rung.needs}, but {gpu.name} is sm_{gpu.sm}. '
            f'Use kernel="{usable[-1].name}", or leave `kernel` out.'
        )
    return rung
