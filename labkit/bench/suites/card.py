"""The constants of the time model. Saved, they are a file for `Kernel.estimate(card=...)`."""

from collections.abc import Iterator

from labkit.analysis.timing.card import FIGURES, PIPE_TABLES, UNITS
from labkit.bench.results import Measurement
from labkit.bench.suite import Suite
from labkit.cuda import cupy, current_gpu
from labkit.cuda.kernel import default_sm
from labkit.hardware import WARP_LANES
from labkit.ops.card import CHASE, PIPES, SWEEP, measure_memory, measure_pipes


def measure() -> Iterator[Measurement]:
    pipes = measure_pipes()
    memory = measure_memory(pipes.others["clock"], pipes.latencies["multiply"])
    values = _stated() | pipes.others | memory
    for name, figure in FIGURES.items():
        case, label, unit = (figure.metadata[key] for key in ("case", "name", "unit"))
        yield Measurement(case, label, "ceiling", _rounded(values[name] / UNITS[unit]), unit)
    for case, by_kind in zip(
        PIPE_TABLES, (pipes.cycles, pipes.latencies, pipes.slots), strict=True
    ):
        for kind, cycles in by_kind.items():
            yield Measurement(case, kind, "ceiling", _rounded(cycles), "cycles")


def _stated() -> dict[str, float]:
    """What the driver says."""
    gpu, attributes = current_gpu(), cupy().cuda.Device().attributes
    return {
        "sm": default_sm(),
        "multiprocessors": gpu.multiprocessors,
        "max_warps": attributes["MaxThreadsPerMultiProcessor"] // WARP_LANES,
        "max_blocks": attributes["MaxBlocksPerMultiprocessor"],
        "registers": attributes["MaxRegistersPerMultiprocessor"],
        "shared_bytes": attributes["MaxSharedMemoryPerMultiprocessor"],
        "block_shared_bytes": gpu.shared_bytes_per_block,
        "memory_bytes": gpu.memory_bytes,
        "l2_bytes": gpu.l2_bytes,
    }


def _rounded(value: float) -> float:
    return round(value) if value >= 1000 else float(f"{value:.4g}")


SUITE = Suite(
    "card",
    "The card, as the time model knows it",
    "The constants behind [estimates](estimates.md). Each is the time that one more instruction, "
    "access or block adds to a kernel that does nothing else, starting with a cold cache. Cycles "
    "are those of one multiprocessor, and times hold for the whole card.",
    measure,
    (PIPES, SWEEP, CHASE),
)
