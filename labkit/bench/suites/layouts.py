"""Listing and composing layouts on the CPU, beside pycute and tensor-layouts."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from labkit.bench.checks import optional_peer, require_right
from labkit.bench.on_cpu import time_in_turns
from labkit.bench.results import Measurement, Role
from labkit.bench.suite import Suite
from labkit.layout import Layout, composition

OURS, PYCUTE, TENSOR_LAYOUTS = "labkit", "pycute", "tensor-layouts"

LISTED = {
    "offsets, 1024 x 1024": ((1024, 1024), (1024, 1)),
    "offsets, 1024 x 1024 in tiles": (((32, 32), (32, 32)), ((32, 32768), (1, 1024))),
}

# (A, B) as (shape, stride): pairs that all three libraries get right.
COMPOSED = (
    ((20, 2), (5, 4)),
    (((6, 2), (8, 2)), ((4, 3), (3, 1))),
    (((10, 2), (16, 4)), ((5, 4), (1, 5))),
    (((16, 16), (72, 1)), (((4, 8), (2, 2, 2)), ((32, 1), (16, 8, 128)))),
    (((128, 64), (64, 1)), (((8, 16), 8), ((1024, 1), 128))),
    ((((8, 16), (64, 2)), ((64, 512), (1, 8192))), ((32, 32), (1, 128))),
)

_SECONDS_A_ROUND = 0.05
_ROUNDS = 9


def measure() -> Iterator[Measurement]:
    peers = {
        PYCUTE: optional_peer("pycute", "pip install nvidia-cutlass"),
        TENSOR_LAYOUTS: optional_peer("tensor_layouts", "pip install tensor-layouts"),
    }
    for case, (shape, stride) in LISTED.items():
        yield from _offsets(case, shape, stride, peers[PYCUTE])
    yield from _compositions(peers)


def _offsets(case: str, shape: Any, stride: Any, pycute: Any) -> Iterator[Measurement]:
    layout = Layout(shape, stride)
    indices = np.arange(layout.size)
    calls: dict[str, Callable[[], Any]] = {OURS: layout.offsets}
    if pycute:
        theirs = pycute.Layout(shape, stride)
        calls[f"{PYCUTE} on an index array"] = lambda: theirs(indices)
    expected = layout(indices)
    for name, call in calls.items():
        require_right(np.array_equal(call(), expected), f"Listing offsets with {name}")
    yield from _side_by_side(case, calls)


def _compositions(peers: dict[str, Any]) -> Iterator[Measurement]:
    libraries = {OURS: (Layout, composition)}
    for name, function in ((PYCUTE, "composition"), (TENSOR_LAYOUTS, "compose")):
        if peers[name]:
            libraries[name] = (peers[name].Layout, getattr(peers[name], function))

    def checked_call(name: str, make: Any, compose: Any) -> Callable[[], Any]:
        pairs = [(make(*a), make(*b)) for a, b in COMPOSED]
        for a, b in pairs:
            result = compose(a, b)
            indices = range(Layout(b.shape).size)
            require_right(all(result(i) == a(b(i)) for i in indices), f"Composing with {name}")
        return lambda: [compose(a, b) for a, b in pairs]

    calls = {name: checked_call(name, *library) for name, library in libraries.items()}
    yield from _side_by_side("one composition", calls, "µs", 1e3 / len(COMPOSED))


def _side_by_side(
    case: str, calls: dict[str, Callable[[], Any]], unit: str = "ms", per_ms: float = 1
) -> Iterator[Measurement]:
    """`per_ms` turns a call's milliseconds into `unit`."""
    for name, timing in time_in_turns(calls, _ROUNDS, _SECONDS_A_ROUND).items():
        role: Role = "ours" if name == OURS else "peer"
        median, low, high = (
            per_ms * ms for ms in (timing.median_ms, timing.low_ms, timing.high_ms)
        )
        yield Measurement(case, name, role, median, unit, low, high)


SUITE = Suite(
    "layouts",
    "Layouts on the CPU",
    "Wall time; lower is better. Offsets: every offset of the layout as a NumPy array, where "
    "pycute is given the index array ready-made. Composition: the mean over six pairs, with "
    "labkit's proof included. pycute comes with the `nvidia-cutlass` wheel.",
    measure,
)
