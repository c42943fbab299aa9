"""Lab: a layer's time as its tokens grow, for 16-bit and quantised weights, and its rungs."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from labkit.analysis.timing.card import find_card
from labkit.analysis.timing.table import TimeRow, TimeTable
from labkit.bench import Results
from labkit.bench.gemm_shared import shape_text
from labkit.bench.results import figure_text
from labkit.bench.suites import gemm_weights as suite
from labkit.cuda import cupy, current_gpu, gpu_available
from labkit.errors import LabkitError
from labkit.labs.binder import Lab
from labkit.labs.controls import choice
from labkit.labs.gemm_shared import FASTEST, card_lacks, kernel_choice
from labkit.labs.no_gpu import button_text, stand_in
from labkit.ops.estimated import estimate_gemm
from labkit.ops.gemm.weights import gemm
from labkit.ops.gemm.weights.ladder import LADDER
from labkit.packed import quantize
from labkit.progress import stage
from labkit.viz.canvas.colours import BLUE, ORANGE, VERMILION
from labkit.viz.canvas.log_plot import Axis, Series, decades, log_plot_svg
from labkit.viz.charts import Comparison
from labkit.viz.picture import Picture, draw
from labkit.viz.stand_in import StandIn

LAYERS = {shape_text(shape): shape for shape in (suite.LARGE, suite.SMALL, (1536, 576))}
FORMATS: dict[str, dict[str, Any]] = {
    suite.INT4: {"format": "int4", "scale": "block"},
    "NVFP4": {"format": "e2m1", "scale": "nvfp4"},
    "ternary": {"format": "ternary", "scale": "tensor"},
}
PLAIN = "16-bit weights"

_BITS = {suite.INT4: 4 + 16 / 128, "NVFP4": 4 + 8 / 16, "ternary": 2}  # as the kernels read them
_WGMMA_OPERATIONS = 2 * 16 * 256 * 16  # of one warp, in the instruction that the card's file times
_TOKEN_TICKS = {4.0**power: f"{4**power:,}" for power in range(7)}


@dataclass(frozen=True)
class Params:
    tokens: int = choice(1, suite.TOKENS, "tokens")
    layer: str = choice(next(iter(LAYERS)), tuple(LAYERS), "layer")
    format: str = choice(suite.INT4, tuple(FORMATS), "format")
    kernel: str = kernel_choice(LADDER)


@dataclass(frozen=True)
class LeastTimes:
    """No kernel on an H100 can beat these: the time to move the bytes, or to do the arithmetic."""

    shape: tuple[int, int, int]
    format: str

    def microseconds(self, bits: float, tokens: Any) -> Any:
        (_, n, k), (bytes_a_second, operations_a_second) = self.shape, _rates()
        moving = (n * k * bits / 8 + 2 * tokens * (n + k)) / bytes_a_second
        return 1e6 * np.maximum(moving, 2 * tokens * n * k / operations_a_second)

    @property
    def gain(self) -> float:
        """How many times faster the format could be than 16-bit weights."""
        plain, ours = (self.microseconds(bits, self.shape[0]) for bits in (16, _BITS[self.format]))
        return float(plain / ours)

    def __str__(self) -> str:
        gain = f"{self.gain:.1f} times as fast as {PLAIN}"
        return f"At M = {self.shape[0]:,}, {self.format} can be {gain}"


@cache
def _rates() -> tuple[float, float]:
    card = find_card("H100")
    instructions = card.multiprocessors * card.clock / card.pipe_cycles["wgmma"]
    return 32 / card.dram_read_sector, instructions * _WGMMA_OPERATIONS


def predict(params: Params) -> LeastTimes:
    if params.layer not in LAYERS or params.format not in FORMATS:
        raise LabkitError(f"layer is one of {[*LAYERS]}, and format one of {[*FORMATS]}.")
    if not (isinstance(params.tokens, int) and 1 <= params.tokens <= max(_TOKEN_TICKS)):
        raise LabkitError(f"tokens is {params.tokens!r:.60}, but this lab takes 1 to 4,096.")
    return LeastTimes((params.tokens, *LAYERS[params.layer]), params.format)


@draw.register
def draw_least_times(times: LeastTimes) -> Picture:
    tokens, m = np.geomspace(1, max(_TOKEN_TICKS), 97), times.shape[0]
    plain, ours = (partial(times.microseconds, bits) for bits in (16, _BITS[times.format]))
    series = [
        Series(PLAIN, tokens, plain(tokens), ORANGE, "none", joined=True),
        Series(times.format, tokens, ours(tokens), BLUE, "dot", joined=True),
        Series(f"M = {m:,}", [m, m], [plain(m), ours(m)], VERMILION, "disc"),
    ]
    bytes_a_second, operations_a_second = _rates()
    note = (
        f"At least {figure_text(ours(m))} µs, against {figure_text(plain(m))} µs. "
        "The launch adds a few more.\n"
        f"Flat: memory, {bytes_a_second / 1e9:,.0f} GB/s. "
        f"Rising: the tensor cores, {operations_a_second / 1e12:,.0f} TFLOP/s.\n"
        "Predicted from the rates recorded on an H100."
    )
    up = Axis("least time, in µs", decades([ours(1), plain(tokens[-1])]))
    svg = log_plot_svg(str(times), Axis("tokens, M", _TOKEN_TICKS), up, series, note)
    return Picture.from_svg(svg, str(times))


def run(params: Params) -> Comparison | StandIn:
    """Every rung, each checked before it is timed. With no GPU, the chosen one is estimated."""
    shape, kernel = predict(params).shape, None if params.kernel == FASTEST else params.kernel
    lacks = card_lacks(LADDER, kernel) if kernel else []
    if gpu_available() and not lacks:
        with stage("checking the rungs"):
            timed = _measured(shape, params.format)
        return Comparison(timed, kernel or suite.OURS, "Each was checked against float32 sums.")

    label, results = kernel or suite.OURS, _recorded(shape, params.format, kernel)
    with stage("estimating"):
        row = TimeRow.attempt(
            label, partial(estimate_gemm, shape, kernel, **FORMATS[params.format])
        )
    table = TimeTable(f"{shape_text(shape)}, {params.format}", (row,), chosen=label)
    if results is None:
        return stand_in([], None, [*lacks, "Nothing is recorded for these settings."], table)
    chosen = label if params.format == suite.INT4 else params.format
    microseconds = results.value(results.cases[0], chosen)
    table = table.beside({label: microseconds / 1e6}, results.machine, results.provenance)
    return stand_in([], Comparison(results, chosen, "Shorter is faster."), lacks, table)


def _measured(shape: tuple[int, int, int], format: str) -> Results:
    numbers = cupy().random.default_rng(0).standard_normal(shape[1:], np.float32)
    weights, case = quantize(numbers, **FORMATS[format]), suite.case_name(shape, format)
    del numbers
    x, sample = suite._activations(shape[0], weights), suite._sample(weights)
    rungs = [rung.name for rung in LADDER if rung.supports(current_gpu().sm)]
    calls: suite.Calls = {name: partial(gemm, x, weights, kernel=name) for name in rungs}
    calls[suite.OURS] = partial(gemm, x, weights)
    calls[PLAIN] = partial(gemm, x, weights.dequantize().astype(x.dtype))
    for name, call in calls.items():
        suite._check(name, call(), x, sample)
    return suite.SUITE.label(suite._time(case, calls))


def _recorded(shape: tuple[int, int, int], format: str, kernel: str | None) -> Results | None:
    """The recorded case that has these very settings, if there is one."""
    if kernel and format != suite.INT4:
        return None
    topic = "ladder" if kernel else suite.INT4 if format == suite.INT4 else "formats"
    results, case = suite.SUITE.recorded(), suite.case_name(shape, topic)
    return results.only(case) if case in results.cases else None


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict, run, button=button_text("Run on the GPU"))
