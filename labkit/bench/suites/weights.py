"""Comparing formats on a checkpoint: time and memory as the file grows."""

import math
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import ml_dtypes
import numpy as np

from labkit.bench.checks import require_right
from labkit.bench.results import Measurement
from labkit.bench.suite import Suite
from labkit.ops.weights.compare import compare_formats
from labkit.ops.weights.recipes import USUAL_RECIPES, Recipe
from labkit.packed import quantize

COLUMNS = 4096
ROWS = (512, 2048, 8192)
# A fixed set, so that figures can be compared whatever the usual recipes become.
SEVEN_RECIPES = (
    *(Recipe(name, "tensor") for name in ("e4m3", "e5m2")),
    *(Recipe(name, "mx") for name in ("e4m3", "e2m3", "e2m1")),
    *(Recipe("int4", scale) for scale in ("block", "row")),
)


def measure() -> Iterator[Measurement]:
    from safetensors.numpy import save_file

    block = np.random.default_rng(0).standard_normal((ROWS[0], COLUMNS)).astype(ml_dtypes.bfloat16)
    exact = block.astype(np.float64)
    error = np.linalg.norm(quantize(block, "e2m1", "mx").dequantize() - exact)
    expected = error / np.linalg.norm(exact)
    runs = [*((rows, SEVEN_RECIPES) for rows in ROWS), (ROWS[1], USUAL_RECIPES)]
    for rows, recipes in runs:
        with tempfile.TemporaryDirectory() as folder:
            save_file({"w": np.tile(block, (rows // len(block), 1))}, Path(folder, "w.safetensors"))
            tracemalloc.start()
            try:
                started = time.perf_counter()
                report = compare_formats(folder, recipes)
                seconds = time.perf_counter() - started
                peak_bytes = tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()
        found = report.totals["e2m1 mx 32"].error
        require_right(math.isclose(found, expected, rel_tol=1e-6), "Comparing formats")
        name = f"{rows} x {COLUMNS}, {report.stored_bytes / 1e6:.0f} MB"
        name += ", all the usual recipes" * (recipes is USUAL_RECIPES)
        yield Measurement("speed", name, "ours", report.size / seconds / 1e6, "million weights/s")
        yield Measurement("peak memory", name, "ours", peak_bytes / 1e6, "MB")


SUITE = Suite(
    name="weights",
    title="Comparing formats on a checkpoint",
    method=(
        "One call of `compare_formats` on a file of one random bfloat16 matrix, with seven recipes "
        "(FP8, MX and int4) unless a row says otherwise. Memory is the peak that `tracemalloc` "
        "sees during the timed call."
    ),
    measure=measure,
)
