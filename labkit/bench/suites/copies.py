"""The planned copy beside a device copy, by vector width, pointer alignment and stride."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from labkit.analysis import CopyPlan, plan_copy
from labkit.analysis.coalescing import SECTOR_BYTES
from labkit.analysis.copy.modes import swizzle_block
from labkit.analysis.copy.vectors import LINE_BYTES, byte_span, group_elements, origin_on_a_line
from labkit.analysis.timing.card import CardName
from labkit.analysis.timing.report import PlanEstimate
from labkit.arithmetic import ceil_div, round_up
from labkit.bench.ceilings import COPY, device_copy, random_bytes
from labkit.bench.checks import require_right
from labkit.bench.estimates import Timed
from labkit.bench.results import Measurement, Role
from labkit.bench.suite import Suite
from labkit.cuda import Plan, cupy, gpu_backend, gpu_empty, time_side_by_side
from labkit.cuda.estimator.backend import blank, estimate
from labkit.errors import LabkitError
from labkit.layout import AnyLayout, Layout, Swizzle, SwizzledLayout
from labkit.ops.copy import KERNELS, launches_for, parts_of

PAYLOAD_BYTES = 2**29  # ten times the L2 cache of an H100
MAX_FOOTPRINT_BYTES = 2**31
CHECKED_ELEMENTS = 2**14
SWEEPS = ("width", "alignment", "stride", "layouts")

_ROW = Layout(4096)


def sweep_plans(sweep: str) -> dict[str, CopyPlan]:
    """The copies of one sweep, by name. Each is a tile that is repeated to fill memory."""
    if sweep == "width":
        widths = (8, 16, 32, 64, 128)
        return {f"{bits}-bit": plan_copy(_ROW, _ROW, 8, max_bits=bits) for bits in widths}
    if sweep == "alignment":
        return {f"{n}-byte aligned": plan_copy(_ROW, _ROW, 8, n) for n in (1, 2, 4, 8, 16)}
    if sweep == "stride":
        strides = (1, 2, 4, 8, 16, 32)
        return {f"float stride {n}": plan_copy(Layout(4096, n), _ROW, 32) for n in strides}
    if sweep == "layouts":
        rows = Layout((64, 64), (64, 1))
        targets: dict[str, AnyLayout] = {
            "the same rows": rows,
            "rows padded to 65": Layout((64, 64), (65, 1)),
            "rows padded to 72": Layout((64, 64), (72, 1)),
            "Sw<3,3,3>": SwizzledLayout(Swizzle(3, 3, 3), rows),
            "Sw<3,1,5>": SwizzledLayout(Swizzle(3, 1, 5), rows),
            "columns": Layout((64, 64)),
        }
        return {f"halves to {name}": plan_copy(rows, dst, 16) for name, dst in targets.items()}
    raise LabkitError(f"There is no sweep {sweep!r}. Choose from {', '.join(SWEEPS)}.")


def measure() -> Iterator[Measurement]:
    for sweep in SWEEPS:
        yield from measure_plans(sweep, sweep_plans(sweep))


def measure_plans(
    case: str, plans: Mapping[str, CopyPlan], *, split: Sequence[str] = ()
) -> Iterator[Measurement]:
    """Each plan's bandwidth and a device copy's. Those named in `split` use a body and a tail."""
    tilings = {name: _Tiling(plan) for name, plan in plans.items()}
    src_bytes, dst_bytes = (max(each.nbytes[side] for each in tilings.values()) for side in (0, 1))
    src, dst = random_bytes(src_bytes), gpu_empty((dst_bytes,), np.uint8)

    calls: dict[str, Callable[[], None]] = {}
    for name, tiling in tilings.items():
        calls[name] = tiling.call(src, dst, tail=name in split)
        dst.fill(0)
        calls[name]()
        require_right(tiling.is_copied(src, dst), f"The copy {name!r}")
    calls[COPY] = device_copy(PAYLOAD_BYTES)
    for name, timing in time_side_by_side(calls, rounds=3).items():
        role: Role = "ceiling" if name == COPY else "ours"
        moved = PAYLOAD_BYTES if name == COPY else tilings[name].payload_bytes
        yield Measurement.rate(case, name, role, 2 * moved, "GB/s", timing)


def estimate_plan(plan: CopyPlan, *, tail: bool = False, card: CardName = "H100") -> PlanEstimate:
    """What `measure_plans` would time. It moves `payload_bytes(plan)` each way."""
    tiling = _Tiling(plan)
    src, dst = (blank((nbytes,), np.uint8) for nbytes in tiling.nbytes)
    launches = tiling.launches(tail)
    return estimate(lambda backend: backend.run(launches, src=src, dst=dst), card=card)


def timed_plans(
    case: str, plans: Mapping[str, CopyPlan], *, split: Sequence[str] = ()
) -> list[Timed]:
    """The figures that `measure_plans` gives for the same arguments."""
    return [
        Timed(
            partial(estimate_plan, plan, tail=name in split),
            case,
            name,
            work=2 * payload_bytes(plan),
            label=f"{name}, {payload_bytes(plan) / 2**20:,.4g} MiB",
        )
        for name, plan in plans.items()
    ]


def payload_bytes(plan: CopyPlan) -> float:
    return _Tiling(plan).payload_bytes


class _Tiling:
    """A plan repeated tile after tile, until no cache holds it. Pairs are (src, dst)."""

    def __init__(self, plan: CopyPlan) -> None:
        self.plan = plan
        bits = plan.element_bits
        self.pitches, self.origins = [], []
        for layout, skew in zip((plan.src, plan.dst), plan.skew_bytes, strict=True):
            span = byte_span(layout, bits)
            # Each tile starts on a cache line (a sector, if tiny), and where the swizzle repeats.
            unit_bits = 8 * (LINE_BYTES if len(span) > LINE_BYTES else SECTOR_BYTES)
            unit = math.lcm(swizzle_block(layout), group_elements(unit_bits, bits))
            self.pitches.append(round_up(ceil_div(8 * len(span), bits), unit))
            self.origins.append(origin_on_a_line(span, skew))
        pitch_bytes = [pitch * bits // 8 for pitch in self.pitches]
        if max(pitch_bytes) > 4 * MAX_FOOTPRINT_BYTES:
            raise LabkitError(
                f"A side of this copy spans {max(pitch_bytes) / 2**30:,.0f} GiB, but at most "
                f"{4 * MAX_FOOTPRINT_BYTES // 2**30} are measured. Measure a tile of it."
            )
        tile_bytes = plan.copies * plan.vector_bits / 8
        wanted = min(PAYLOAD_BYTES // tile_bytes, MAX_FOOTPRINT_BYTES // max(pitch_bytes))
        self.tiles = max(1, int(wanted))
        self.payload_bytes = self.tiles * tile_bytes
        self.nbytes = [self.tiles * pitch + 2 * LINE_BYTES for pitch in pitch_bytes]

    def launches(self, tail: bool) -> Plan:
        parts = [part.repeated(self.tiles, *self.pitches) for part in parts_of(self.plan, tail)]
        return launches_for(parts, self.origins)

    def call(self, src: Any, dst: Any, tail: bool) -> Callable[[], None]:
        launches = self.launches(tail)

        def run() -> None:
            with gpu_backend(src, dst) as backend:
                backend.run(launches, src=src, dst=dst)

        return run

    def is_copied(self, src: Any, dst: Any) -> bool:
        """Whether the first, the last and some random elements arrived, by the layouts alone."""
        plan, random = self.plan, np.random.default_rng(0)
        indices = np.r_[0, plan.src.size - 1, random.integers(plan.src.size, size=CHECKED_ELEMENTS)]
        tiles = np.r_[0, self.tiles - 1, random.integers(self.tiles, size=CHECKED_ELEMENTS)]
        found = []
        for layout, array, pitch, origin in zip(
            (plan.src, plan.dst), (src, dst), self.pitches, self.origins, strict=True
        ):
            first_bits = 8 * origin + (layout(indices) + tiles * pitch) * plan.element_bits
            bits = first_bits[:, None] + np.arange(plan.element_bits)
            found.append(array[cupy().asarray(bits // 8)].get() >> bits % 8 & 1)
        return np.array_equal(*found)


SUITE = Suite(
    name="copies",
    title="Planned copies",
    method=(
        "Wanted bytes read plus written, per second, on random bits. Each plan is a tile of 4,096 "
        "elements, repeated to 512 MiB, or until a side spans 2 GiB. Before it is timed, 16,384 "
        "random elements are checked against the layouts. *Width* caps the vector of a contiguous "
        "copy; *alignment* moves both its pointers; *stride* gathers every n-th float; *layouts* "
        "copies row-major 64 x 64 tiles. The device copy moves 512 MiB, in the same run. The "
        "target for the 128-bit copy is 95% of it."
    ),
    measure=measure,
    kernels=KERNELS,
)
