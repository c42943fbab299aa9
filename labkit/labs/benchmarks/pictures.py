"""Drawing a layout, beside tensor-layouts."""

import importlib
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path

from labkit.bench.checks import optional_peer, require_right
from labkit.bench.on_cpu import wall_time
from labkit.bench.results import Measurement
from labkit.bench.suite import Suite
from labkit.layout import Layout
from labkit.viz import show


def measure() -> Iterator[Measurement]:
    case, shape, stride = "a labelled 64 x 64 picture", (64, 64), (64, 1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "picture.svg"

        def ours() -> None:
            show(Layout(shape, stride)).save(path)

        ours()
        require_right(path.read_text().count(": offset ") == 64 * 64, "Drawing a layout")
        yield wall_time(case, "labkit", ours, runs=27)
        if peer := optional_peer("tensor_layouts", "pip install tensor-layouts"):
            draw = importlib.import_module("tensor_layouts.viz").draw_layout
            seconds = timeit.timeit(lambda: draw(peer.Layout(shape, stride), str(path)), number=1)
            yield Measurement(case, "tensor-layouts", "peer", seconds * 1e3, "ms")


SUITE = Suite(
    "pictures",
    "Drawing a layout",
    "Wall time to draw a layout and save it as SVG. tensor-layouts is timed only once.",
    measure,
)
