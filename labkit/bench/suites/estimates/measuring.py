"""The GPU's part: check each case's result, and time it with a cold cache."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from labkit.bench.checks import require_right
from labkit.bench.results import Measurement
from labkit.bench.suites.estimates.case import Case
from labkit.cuda import time_side_by_side, to_cpu, to_gpu

# NumPy's answers take far longer than the kernels, so this many cases are prepared at once.
_BATCH = 15


def measure(cases: Sequence[Case]) -> Iterator[Measurement]:
    """A case that fails gets a warning and no time, and the others go on."""
    with ThreadPoolExecutor(_BATCH) as pool:
        for case in {case.kind: case for case in cases}.values():
            pool.submit(case.kernel.ptx)  # a failure comes up again, for each case of that file
    for first in range(0, len(cases), _BATCH):
        with ThreadPoolExecutor(_BATCH) as pool:
            launches = {case: pool.submit(_checked, case) for case in cases[first:][:_BATCH]}
        for case, launch in launches.items():
            try:
                timing = time_side_by_side({"": launch.result()}, rounds=3, cold=True)[""]
            except Exception as error:
                warnings.warn(f"{case.name} was not timed: {error!r}", stacklevel=2)
                continue
            median, low, high = (
                round(1e3 * ms, 2) for ms in (timing.median_ms, timing.low_ms, timing.high_ms)
            )
            yield Measurement(case.kind, case.name, "ours", median, "us", low, high)


def _checked(case: Case) -> Callable[[], None]:
    """The case's launch, with its data on the GPU, once it has given the right result."""
    job = case.job()
    copies = {id(arg): to_gpu(arg) for arg in job.args if isinstance(arg, np.ndarray)}
    args = tuple(copies.get(id(arg), arg) for arg in job.args)
    launch = partial(case.kernel.launch, job.grid, job.block, args)
    launch()
    require_right(job.is_right(to_cpu(copies[id(job.output)]), job.expected()), case.name)
    return launch
