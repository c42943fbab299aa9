"""Packing single bits on the CPU, beside `np.packbits`: time and temporary memory."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from labkit.bench.checks import require_right
from labkit.bench.on_cpu import peak_bytes, time_in_turns
from labkit.bench.results import Measurement, Role
from labkit.bench.suite import Suite
from labkit.formats import bytes_needed
from labkit.packed import pack

_RUNS = 15


def measure() -> Iterator[Measurement]:
    bits = np.random.default_rng(0).integers(0, 2, 10**8, np.uint8)
    inputs = {
        f"10^{exponent} {dtype}": bits[: 10**exponent].view(dtype)
        for exponent in (7, 8)
        for dtype in ("uint8", "bool")
    }
    for case, values in inputs.items():
        yield from _measure_speed(f"pack {case}", values)
    for case, values in inputs.items():
        share = 100 * _temporary_bytes(values) / values.nbytes
        yield Measurement(f"temporaries, {case}", "labkit", "ours", share, "% of the input")


def _measure_speed(case: str, values: np.ndarray) -> Iterator[Measurement]:
    expected = np.packbits(values, bitorder="little")
    require_right(np.array_equal(pack(values, "uint1").storage, expected), "Packing uint1")
    calls: dict[str, Callable[[], Any]] = {
        "labkit": partial(pack, values, "uint1"),
        "np.packbits": partial(np.packbits, values),
    }
    for name, timing in time_in_turns(calls, _RUNS).items():
        role: Role = "ours" if name == "labkit" else "peer"
        yield Measurement.rate(case, name, role, values.nbytes, "GB/s", timing)


def _temporary_bytes(values: np.ndarray) -> int:
    return peak_bytes(partial(pack, values, "uint1")) - bytes_needed(values.size, 1)


SUITE = Suite(
    name="packing_cpu",
    title="Packing bits on the CPU",
    method=(
        '`lk.pack(values, "uint1")`, range check included, and `np.packbits(values)`, which checks '
        "nothing, in turns on the same random bits. Rates count the input's bytes. Temporaries are "
        "the peak that `tracemalloc` sees, less the result."
    ),
    measure=measure,
)
