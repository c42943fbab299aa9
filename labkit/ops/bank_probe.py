"""Measures on the GPU what `bank_conflicts` predicts, with kernels/banks/probe.cu."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from labkit.analysis.banks.conflicts import (
    MATRIX_OPS,
    WIDTHS_BYTES,
    BankReport,
    bank_conflicts,
    instruction_name,
)
from labkit.cuda import Address, Backend, Gpu, KernelRecord, Launch, Plan, gpu_backend, to_cpu
from labkit.errors import LabkitError
from labkit.hardware import WARP_LANES
from labkit.phrases import counted
from labkit.provenance import fresh_provenance

PROBE = KernelRecord(
    name="bank probe",
    file="banks/probe.cu",
    entry="bank_probe",
    idea="times a shared-memory request whose addresses are data",
    instructions=("LDS", "STS", "LDSM"),
    threads=512,
)
KERNELS = (PROBE,)

# (op, width in bytes), in the order of the kernel's enum.
INSTRUCTIONS = (
    *((op, width) for op in ("load", "store") for width in WIDTHS_BYTES),
    *((op, 16) for op in MATRIX_OPS),
)
FEWEST_REPEATS = 8  # IN_FLIGHT in the kernel
REPEATS = 4096  # starting and stopping then add about 1% to the cheapest request
MAX_REQUESTS = 2**13  # about ten seconds, if every one is a 32-way conflict
_FIRST_SM_WITH_STMATRIX = 90


@dataclass(frozen=True, repr=False)
class BankMeasurement:
    """Requests with the cycles that each took. `provenance` says where; `labels` name them."""

    requests: tuple[BankReport, ...]
    cycles: tuple[float, ...]
    provenance: str
    labels: tuple[str, ...] = ()

    @property
    def worst_error(self) -> float:
        """The largest gap between measured and predicted cycles, as a share of the prediction."""
        pairs = zip(self.requests, self.cycles, strict=True)
        return max(abs(cycles / request.cycles - 1) for request, cycles in pairs)

    def __repr__(self) -> str:
        predicted = sum(request.cycles for request in self.requests)
        return (
            f"{counted(len(self.requests), 'request')}: {counted(predicted, 'cycle')} predicted, "
            f"{sum(self.cycles):,.2f} measured; at worst {self.worst_error:.1%} apart "
            f"({self.provenance})"
        )


def measure_banks(
    requests: BankReport | Iterable[BankReport], *, repeats: int = REPEATS
) -> BankMeasurement:
    """Run each request on the GPU, `repeats` times in each of 16 warps, and count its cycles.

    `requests` are reports from `bank_conflicts`, or the `.requests` of an access's report.
    """
    listed = tuple(requests) if isinstance(requests, Iterable) else (requests,)
    if not 1 <= len(listed) <= MAX_REQUESTS or not all(isinstance(r, BankReport) for r in listed):
        raise LabkitError(
            f"The probe measures 1 to {MAX_REQUESTS:,} reports from bank_conflicts. "
            "Call measure_banks(bank_conflicts(addresses))."
        )
    if repeats not in range(FEWEST_REPEATS, 2 * REPEATS + 1, FEWEST_REPEATS):
        raise LabkitError(f"repeats is {repeats!r}, but must be a multiple of 8 up to 8192.")
    with gpu_backend() as backend:
        elapsed, gpu = probe_on(backend, listed, repeats), backend.gpu

    issued = repeats * PROBE.threads // WARP_LANES
    return BankMeasurement(listed, tuple((elapsed / issued).tolist()), fresh_provenance(gpu.name))


def probe_on(backend: Backend, requests: Sequence[BankReport], repeats: int) -> np.ndarray:
    """The cycles that each request's repeats took in all."""
    shared_bytes = max(shared_bytes_needed(request, backend.gpu) for request in requests)
    addresses = np.array([_lane_addresses(request) for request in requests], np.int32)
    instructions = np.array([INSTRUCTIONS.index((r.op, r.width)) for r in requests], np.int32)
    inputs = (Address("addresses"), Address("instructions"), len(requests), repeats, 0)
    args = (*inputs, Address("elapsed"), Address("checksums"))
    launch = Launch(PROBE.kernel(), 1, PROBE.threads, args, shared_bytes)
    elapsed = backend.empty((len(requests),), np.int64)
    backend.run(
        Plan.of(launch, checksums=4 * PROBE.threads),
        addresses=backend.take(addresses),
        instructions=backend.take(instructions),
        elapsed=elapsed,
    )
    return to_cpu(elapsed)


def shared_bytes_needed(request: BankReport, gpu: Gpu) -> int:
    """The shared memory that the request reaches into. Refuses one that `gpu` cannot run."""
    if request.banks != 32 or len(request.addresses) != WARP_LANES:
        raise LabkitError(
            f"The request is for {request.banks} banks and {len(request.addresses)} lanes, but "
            "the GPU has 32 of each. A toy memory can only be predicted."
        )
    if (request.op, request.width) not in instructions_of(gpu.sm):
        raise LabkitError(
            f"{instruction_name(request.op, request.width)} needs sm_90 or newer, but {gpu.name} "
            f"is sm_{gpu.sm}. Measure the ldmatrix with the same addresses: it costs the same."
        )
    active = [address for address in request.addresses if address is not None]
    if not active:
        raise LabkitError("The request has no active lane, so there is nothing to measure.")
    needed = max(active) + request.width
    if needed > gpu.shared_bytes_per_block:
        raise LabkitError(
            f"The address {max(active):,} lies past the {gpu.shared_bytes_per_block:,} bytes of "
            f"shared memory that a block can have on {gpu.name}. Use a smaller tile or stride."
        )
    return needed


def instructions_of(sm: int) -> list[tuple[str, int]]:
    """The entries of `INSTRUCTIONS` that a GPU of this generation has."""
    has_stmatrix = sm >= _FIRST_SM_WITH_STMATRIX
    return [each for each in INSTRUCTIONS if has_stmatrix or not each[0].startswith("stmatrix")]


def random_requests(count: int, seed: int | None = None, sm: int = 90) -> list[BankReport]:
    """Requests of every instruction, with conflicts, broadcasts and inactive lanes mixed in."""
    rng = random.Random(seed)
    requests = []
    for _ in range(count):
        op, width = rng.choice(instructions_of(sm))
        slots, step = rng.choice([2, 8, 32, 256]), width * rng.choice([1, 1, 2, 8])
        drawn = [step * rng.randrange(slots) for _ in range(WARP_LANES)]
        # Lanes that differ only in these bits of their number share an address.
        sharing = rng.choice([0, 0, 0, 1, 2, 3, 4, 16])
        addresses: list[int | None] = [drawn[lane & ~sharing] for lane in range(WARP_LANES)]
        if op not in MATRIX_OPS and rng.random() < 0.3:
            idle = rng.randrange(WARP_LANES)
            scattered, last = rng.sample(range(WARP_LANES), idle), range(-idle, 0)
            for lane in scattered if rng.random() < 0.5 else last:
                addresses[lane] = None
        requests.append(bank_conflicts(addresses, width, op))
    return requests


def _lane_addresses(request: BankReport) -> list[int]:
    # Every lane must run a matrix instruction, even those whose address it ignores.
    unused = 0 if request.op in MATRIX_OPS else -1
    return [unused if address is None else address for address in request.addresses]
