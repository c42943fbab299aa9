"""The ceiling of a kernel that only moves memory: a device copy, timed in the same run."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.bench.results import Measurement, Role
from labkit.cuda import cupy, gpu_empty, time_side_by_side

COPY = "device copy"

Calls = dict[str, tuple[Role, Callable[[], Any]]]


def random_bytes(nbytes: int) -> Any:
    """A uint8 array on the GPU, the same on every run."""
    # CuPy 13 draws from at most 31 bits. A product with a large odd number spreads them over 32.
    words = cupy().random.default_rng(0).integers(0, 2**31 - 1, ceil_div(nbytes, 4), np.uint32)
    words *= np.uint32(0x9E3779B1)
    return words.view(np.uint8)[:nbytes]


def device_copy(nbytes: int) -> Callable[[], None]:
    """A call that copies `nbytes` of random data on the GPU, so moves twice that many."""
    source, target = random_bytes(nbytes), gpu_empty((nbytes,), np.uint8)
    return lambda: target.data.copy_from_device_async(source.data, nbytes)


def beside_a_copy(case: str, calls: Calls, moved_bytes: int) -> Iterator[Measurement]:
    """Time the calls in turns with a device copy that moves as many bytes."""
    calls = {**calls, COPY: ("ceiling", device_copy(moved_bytes // 2))}
    timings = time_side_by_side({name: call for name, (_, call) in calls.items()})
    for name, (role, _) in calls.items():
        yield Measurement.rate(case, name, role, moved_bytes, "GB/s", timings[name])
