"""Lab: match image patches with the 1-bit GEMM, and compare its rungs or its tiles."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from labkit.analysis.roofline import Roofline
from labkit.bench.estimates import Timed, estimate_all, with_estimates
from labkit.bench.gemm_shared import Shape, shape_text
from labkit.bench.suites.gemm_b1 import (
    SHAPES,
    SUITE,
    TILE_SHAPES,
    UNIT,
    compare,
    compare_tiles,
    tile_case,
)
from labkit.cuda import current_gpu, find_rung, gpu_available, to_gpu
from labkit.cuda.simulator.backend import H100_MULTIPROCESSORS
from labkit.formats import bytes_needed
from labkit.labs import patches
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, number
from labkit.labs.gemm_shared import (
    card_lacks,
    check_shape,
    chosen_rung,
    kernel_choice,
    limits_of_this_card,
    nearest_shape,
    recorded_roofline,
    simulated_rung,
)
from labkit.labs.no_gpu import button_text, stand_in
from labkit.ops import instruction_rates as loops
from labkit.ops.estimated import estimate_gemm_b1
from labkit.ops.gemm.b1 import OPERATIONS
from labkit.ops.gemm.b1.ladder import DIRECT, LADDER, TUNED, WGMMA
from labkit.ops.gemm.b1.tiling import (
    SECTOR_RESULTS,
    STEP_BITS,
    Demand,
    Tiling,
    choose_tiling,
    has_ragged_rows,
)
from labkit.ops.gemm.hopper import PLAIN_PIPELINE
from labkit.ops.simulated.checks import LARGEST_SIDE, check_gemm_b1
from labkit.progress import stage
from labkit.viz import Picture, show
from labkit.viz.bit_rungs import Cut, Feeding, shared_tile_grid, steps_grid, tiles_grid
from labkit.viz.canvas.grid import grid_svg
from labkit.viz.charts import Comparison
from labkit.viz.picture import SECTION_BREAK
from labkit.viz.stand_in import StandIn

_INSTRUCTIONS = {
    "naive": loops.POPCOUNT,
    "tiled": loops.POPCOUNT,
    "mma_xor": loops.MMA_XOR,
    "mma_and": loops.MMA_AND,
    "pipelined": loops.MMA_AND,
    "wgmma": loops.WGMMA_AND,
    "tuned": loops.WGMMA_AND,
}

_TAKES_TURNS = "takes turns: the whole block waits for each load, and then reads it"
_RUNG_4 = Feeding("Rung 4", False, False, f"{_TAKES_TURNS} a word a lane.")
_RUNG_5 = Feeding(
    "Rung 5",
    loads_ahead=True,
    is_swizzled=True,
    words="loads two steps ahead with cp.async, and reads four words a lane with ldmatrix.",
)
# Rungs 4 and 5 have the same instruction and the same tiles, so each is drawn beside the other.
_FEEDINGS = {
    "tiled": [Feeding("Rung 2", False, False, f"{_TAKES_TURNS} 16 bytes a lane.")],
    "mma_xor": [replace(_RUNG_4, name="Rung 3")],
    "mma_and": [_RUNG_4, _RUNG_5],
    "pipelined": [_RUNG_4, _RUNG_5],
}


@dataclass(frozen=True)
class Params:
    m: int = number(8192, "M: patches")
    n: int = number(8192, "N: patches")
    k: int = number(8192, "K: bits")
    op: str = choice("xor", OPERATIONS, "operation")
    kernel: str = kernel_choice(LADDER)
    compare: str = choice("rungs", ("rungs", "tiles"), "compare")


@dataclass(frozen=True)
class RungAtWork(Roofline):
    """A roofline, with the way that its rung cuts the problem up."""

    shape: Shape
    rung: str
    cut: Cut


def predict(params: Params) -> RungAtWork:
    """The most that the rung's instruction, and memory, allow on the recorded card."""
    shape = check_shape(params.m, params.n, params.k)
    m, n, k = shape
    nbytes = bytes_needed((m + n) * k, 1) + 4 * m * n
    rung = chosen_rung(LADDER, params.kernel)
    roofline = recorded_roofline(SUITE, shape, nbytes, _INSTRUCTIONS[rung], UNIT)
    if rung == TUNED.name:
        problem = f"{roofline.problem} (tile: {_tiling(shape, params.op)})"
        roofline = replace(roofline, problem=problem)
    return RungAtWork(**vars(roofline), shape=shape, rung=rung, cut=_cut(rung, shape, params.op))


def rungs_4_and_5(k: int = 8192) -> Picture:
    """What differs between them: when a step is loaded, and how it lies in shared memory."""
    return _feedings_picture([_RUNG_4, _RUNG_5], check_shape(1, 1, k)[2])


def draw(report: RungAtWork | Comparison | StandIn) -> Picture:
    if not isinstance(report, RungAtWork):
        return show(report)
    m, n, k = report.shape
    tiles = tiles_grid(m, n, report.cut, _multiprocessors())
    sections = [show(report).content.decode(), grid_svg(tiles)]
    if report.rung in _FEEDINGS:
        sections.insert(0, _feedings_picture(_FEEDINGS[report.rung], k).content.decode())
    return Picture.from_html(SECTION_BREAK.join(sections), str(report))


def _feedings_picture(feedings: list[Feeding], k: int) -> Picture:
    tiles = grid_svg(*map(shared_tile_grid, feedings), side_by_side=True)
    description = "how a rung loads its operands, and how they lie in shared memory"
    return Picture.from_html(grid_svg(steps_grid(feedings, k)) + tiles, description)


def _cut(rung: str, shape: Shape, op: str) -> Cut:
    if rung == WGMMA.name:
        return Cut((PLAIN_PIPELINE.tile_m, PLAIN_PIPELINE.tile_n))
    if rung != TUNED.name:
        return Cut(find_rung(LADDER, rung).tile)
    if (pipeline := _tiling(shape, op).pipeline) is None:
        return Cut(DIRECT.tile)
    overlaps = pipeline.splits == 1 and has_ragged_rows(shape[1])
    return Cut((pipeline.tile_m, pipeline.tile_n), pipeline.splits, SECTOR_RESULTS * overlaps)


def _last_corner(m: int, n: int, k: int) -> Shape:
    """The last tile and the last two steps, which is where a shape's ragged edges are.

    >>> _last_corner(5001, 7003, 12345)
    (9, 91, 1081)
    """
    last_step = (k - 1) % STEP_BITS + 1
    return (m - 1) % LARGEST_SIDE + 1, (n - 1) % LARGEST_SIDE + 1, min(k, STEP_BITS + last_step)


def _multiprocessors() -> int:
    """Of this card, or else of the recorded one."""
    return current_gpu().multiprocessors if gpu_available() else H100_MULTIPROCESSORS


def _tiling(shape: Shape, op: str) -> Tiling:
    return choose_tiling(Demand(*shape, op in TUNED.needs_ones_for), _multiprocessors())


def _recorded(shape: Shape, rung: str, by_tile: bool) -> Comparison:
    note = 'These figures are for the nearest recorded shape, with op="xor".'
    if not by_tile:
        case = shape_text(nearest_shape(shape, SHAPES))
        return Comparison(SUITE.recorded().only(case), rung, note)
    nearest = nearest_shape(shape, TILE_SHAPES)
    return Comparison(SUITE.recorded().only(tile_case(nearest)), str(_tiling(nearest, "xor")), note)


def run(params: Params) -> Comparison | StandIn:
    """Every rung and peer, or some tiles, on descriptors of the photograph: checked, then timed.

    The chosen rung is estimated too. With no GPU, it is simulated on the problem's last corner.
    """
    shape = check_shape(params.m, params.n, params.k)
    m, n, k = shape
    by_tile = params.compare == "tiles"
    rung = chosen_rung(LADDER, TUNED.name if by_tile else params.kernel)
    problem = f'{shape_text(shape)}, op="{params.op}"'
    place = (
        (tile_case(shape), str(_tiling(shape, params.op))) if by_tile else (shape_text(shape), rung)
    )
    timed = [Timed(partial(estimate_gemm_b1, shape, rung, params.op), *place, 2 * m * n * k, rung)]
    if (lacks := card_lacks(LADDER, rung)) or not gpu_available():
        corner = _last_corner(*shape)
        job = partial(check_gemm_b1, simulated_rung(LADDER, params.kernel), corner, params.op)
        recorded = _recorded(shape, rung, by_tile)
        same_op = recorded.results if params.op == "xor" else None
        return stand_in([job], recorded, lacks, estimate_all(problem, timed, same_op, rung))

    with stage("describing the patches"):
        a = patches.descriptors(to_gpu(patches.patches(patches.second_photograph(), m)), k)
        b = patches.descriptors(to_gpu(patches.patches(patches.photograph(), n)), k)
    if by_tile:
        with stage("checking the tiles"):
            results = SUITE.label(compare_tiles(a, b, params.op))
        note = f'op="{params.op}". All tiles gave the same result.'
        return Comparison(with_estimates(results, problem, timed, rung), place[1], note)
    limits = limits_of_this_card(loops.BIT_LOOPS, UNIT)
    with stage("checking the rungs"):
        results = SUITE.label(compare(a, b, params.op, *limits))
    note = f'op="{params.op}". All rungs gave the same result, and sampled rows match the CPU.'
    return Comparison(with_estimates(results, problem, timed, rung), rung, note)


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict, run, draw=draw, button=button_text("Run on the GPU"))
