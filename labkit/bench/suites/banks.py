"""The bank model's predictions beside the cycles that the GPU takes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from labkit.analysis import BankReport, bank_conflicts
from labkit.bench.results import Measurement
from labkit.bench.suite import Suite
from labkit.cuda import current_gpu, gpu_available
from labkit.errors import UnavailableError
from labkit.layout import Swizzle
from labkit.ops.bank_probe import KERNELS, BankMeasurement, measure_banks, random_requests

RANDOM_REQUESTS = 2000
PREDICTED, MEASURED = "predicted", "measured"


def classic_requests() -> dict[str, BankReport]:
    """The requests that the course talks about, by name."""
    lanes = range(32)

    def strided(stride_bytes: int, width: int = 4, op: str = "load") -> BankReport:
        return bank_conflicts([stride_bytes * lane for lane in lanes], width, op)

    # A 16 x 16 block of a 64-wide half tile: 16 rows down, then the next 16 bytes across.
    matrix_rows = [128 * (lane % 16) + 16 * (lane // 16) for lane in lanes]
    return {
        "float row": strided(4),
        "float column": strided(128),
        "float column, padded": strided(132),
        "float column, swizzled": bank_conflicts([4 * Swizzle(5, 0, 5)(32 * i) for i in lanes]),
        "every second float": strided(8),
        "one float for all": strided(0),
        "float4 row": strided(16, 16),
        "float4 row, store": strided(16, 16, "store"),
        "float4 column": strided(128, 16),
        "one float4 for all, load": strided(0, 16),
        "one float4 for all, store": strided(0, 16, "store"),
        "float4 row, store, swizzled": bank_conflicts(
            [Swizzle(3, 4, 3)(16 * lane) for lane in lanes], 16, "store"
        ),
        "ldmatrix.x4": bank_conflicts(matrix_rows, op="ldmatrix.x4"),
        "ldmatrix.x4, swizzled": bank_conflicts(map(Swizzle(3, 4, 3), matrix_rows), op="ldmatrix"),
    }


def measure() -> Iterator[Measurement]:
    classics = classic_requests()
    for (name, request), cycles in zip(
        classics.items(), measure_banks(classics.values()).cycles, strict=True
    ):
        yield Measurement(PREDICTED, name, "ceiling", request.cycles, "cycles")
        yield Measurement(MEASURED, name, "ours", cycles, "cycles")
    fresh = measure_banks(random_requests(RANDOM_REQUESTS, sm=current_gpu().sm))
    case = f"{RANDOM_REQUESTS:,} fresh random requests"
    yield Measurement(case, "largest gap to the prediction", "ours", 100 * fresh.worst_error, "%")


def measured_or_recorded(requests: Mapping[str, BankReport]) -> BankMeasurement:
    """Labelled requests, measured now; or with no GPU, as recorded if all are classic ones."""
    names = {request: name for name, request in classic_requests().items()}
    listed = tuple(requests.values())
    if gpu_available():
        return replace(measure_banks(listed), labels=tuple(requests))
    if not all(request in names for request in listed):
        raise UnavailableError(
            "Measuring needs a GPU, and these addresses are not among the recorded ones. The "
            "prediction needs none; `labkit doctor` says what this machine lacks."
        )
    results = SUITE.recorded()
    cycles = tuple(results.value(MEASURED, names[request]) for request in listed)
    return BankMeasurement(listed, cycles, results.provenance, tuple(requests))


SUITE = Suite(
    name="banks",
    title="Bank conflicts, predicted and measured",
    method=(
        "Cycles for one shared-memory request, from `clock64` around 16 warps that each issue it "
        "4,096 times. The tiles are 128 bytes wide. The random requests are drawn anew for each "
        "run, over every width and instruction, with broadcasts and inactive lanes. The target is "
        "a gap under 5%."
    ),
    measure=measure,
    kernels=KERNELS,
)
