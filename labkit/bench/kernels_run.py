"""The evidence behind "run" in docs/kernels.md: which kernels the GPU tests have launched.

The tests log their launches, and `.ci/gpu` keeps the log only if all of them pass. A line names the
kernel's source by its hash, so it stops counting once the kernel or one of its headers changes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from labkit.bench.suite import RECORDED_DIR
from labkit.cuda import Kernel, KernelRecord, Plan
from labkit.cuda.gpu.backend import GpuBackend
from labkit.cuda.record import ShippedKernel

KERNELS_RUN = RECORDED_DIR / "kernels_run.txt"


def has_run(record: KernelRecord, sm: int, log: Path = KERNELS_RUN) -> bool:
    """Whether the kernel, as it is now, was launched on a card of this generation."""
    return log.exists() and _line(record, sm) in log.read_text(encoding="utf-8").splitlines()


@contextmanager
def logging_launches(log: Path, sm: int) -> Iterator[None]:
    """Afterwards, add a line to `log` for each record whose kernel the block launched."""
    launch, run = Kernel.launch, GpuBackend.run
    launched: set[Kernel] = set()

    def noted_launch(kernel: Kernel, *args: Any, **options: Any) -> None:
        launch(kernel, *args, **options)
        launched.add(kernel)

    def noted_run(backend: GpuBackend, plan: Plan, **named: Any) -> None:
        run(backend, plan, **named)
        launched.update(each.kernel for each in plan.launches)

    with patch.object(Kernel, "launch", noted_launch), patch.object(GpuBackend, "run", noted_run):
        yield
    records = {kernel.record for kernel in launched if isinstance(kernel, ShippedKernel)}
    lines = "".join(f"{_line(record, sm)}\n" for record in records)
    with log.open("a", encoding="utf-8") as stream:
        stream.write(lines)  # at once, since several test processes share the file


def _line(record: KernelRecord, sm: int) -> str:
    return f"sm_{sm} {record.file} ({record.name}) {record.kernel().source.digest()[:12]}"
