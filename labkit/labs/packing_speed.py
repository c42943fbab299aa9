"""Predict the time of packing from the bytes that it moves, then measure it."""

import html
from dataclasses import dataclass
from functools import partial
from typing import Any

from labkit.bench.ceilings import COPY
from labkit.bench.estimates import Timed, estimate_all, with_estimates
from labkit.bench.results import Results
from labkit.bench.suites.packing import (
    DTYPES,
    ELEMENTS,
    OURS,
    SUITE,
    measure_pack_and_unpack,
)
from labkit.cuda import gpu_available
from labkit.errors import LabkitError
from labkit.formats import bytes_needed, element_type
from labkit.formats.integers import INTEGER_TYPES
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, slider
from labkit.labs.no_gpu import button_text, stand_in
from labkit.ops.estimated import estimate_pack, estimate_unpack
from labkit.ops.simulated.checks import check_packing
from labkit.viz import Picture, show
from labkit.viz.stand_in import StandIn

_LOG2_ELEMENTS = range(10, 31)


@dataclass(frozen=True)
class Params:
    dtype: str = choice("uint1", [kind.name for kind in INTEGER_TYPES], "type")
    log2_elements: int = slider(30, _LOG2_ELEMENTS[0], _LOG2_ELEMENTS[-1], "log2 elements")


@dataclass(frozen=True)
class Traffic:
    unpacked_bytes: int
    packed_bytes: int
    copy_gigabytes_per_second: float
    provenance: str  # of the copy's rate

    @property
    def predicted_microseconds(self) -> float:
        return (self.unpacked_bytes + self.packed_bytes) / self.copy_gigabytes_per_second / 1e3

    def __str__(self) -> str:
        return (
            f"Packing reads {self.unpacked_bytes:,} bytes and writes {self.packed_bytes:,}; "
            f"unpacking does the opposite. Predicted: {self.predicted_microseconds:,.2f} µs "
            f"each, at the {self.copy_gigabytes_per_second:,.0f} GB/s of a large device copy "
            f"({self.provenance})."
        )


def predict(params: Params) -> Traffic:
    count = _element_count(params)
    packed_bytes = bytes_needed(count, element_type(params.dtype).bits)
    recorded = SUITE.recorded()
    return Traffic(count, packed_bytes, recorded.value("pack uint1", COPY), recorded.provenance)


def run(params: Params) -> Results | StandIn:
    dtype, count = element_type(params.dtype).name, _element_count(params)
    problem = f"{count:,} elements of {dtype}"
    nbytes = count + bytes_needed(count, element_type(dtype).bits)
    timed = [
        Timed(partial(estimate, count, dtype), f"{verb} {dtype}", OURS, nbytes, label=verb)
        for verb, estimate in (("pack", estimate_pack), ("unpack", estimate_unpack))
    ]
    if gpu_available():
        return with_estimates(SUITE.label(measure_pack_and_unpack(dtype, count)), problem, timed)
    jobs = [partial(check_packing, dtype, count, unpack=unpack) for unpack in (False, True)]
    if dtype in DTYPES and count == ELEMENTS:
        recorded = SUITE.recorded().only(f"pack {dtype}", f"unpack {dtype}")
        return stand_in(jobs, recorded, estimates=estimate_all(problem, timed, recorded))
    note = f"Speeds are recorded for 2^30 elements of {' and '.join(DTYPES)}; others need a GPU."
    return stand_in(jobs, notes=[note], estimates=estimate_all(problem, timed, None))


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict, run, button=button_text("Run on the GPU"), draw=_draw)


def _element_count(params: Params) -> int:
    if params.log2_elements not in _LOG2_ELEMENTS:
        raise LabkitError(f"log2_elements is 10 to 30, but got {params.log2_elements}.")
    return 2**params.log2_elements


def _draw(report: Traffic | Results | StandIn) -> Picture:
    if isinstance(report, Traffic):
        return Picture.from_html(f"<p>{html.escape(str(report))}</p>", "predicted traffic")
    return show(report)
