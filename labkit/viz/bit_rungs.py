"""Pictures of what the 1-bit GEMM's rungs do with a problem: its tiles, and the steps along K."""

from dataclasses import dataclass

from labkit.analysis.banks.conflicts import WORD_BYTES
from labkit.arithmetic import ceil_div
from labkit.ops.gemm.alignment import CHUNK_BYTES
from labkit.ops.gemm.b1.tiling import STEP_BITS
from labkit.phrases import counted
from labkit.viz.canvas.colours import EMPTY, PAPER, category_fill
from labkit.viz.canvas.grid import Cell, Grid
from labkit.viz.canvas.links import link

_MOST_TILES = (6, 12)  # down and across
_MOST_STEPS = 4
_CHUNKS = STEP_BITS // 8 // CHUNK_BYTES  # in a row of one step
_BANKS_IN_CHUNK = CHUNK_BYTES // WORD_BYTES
_ROWS = 8  # that one request reads
_WHOLE, _PARTIAL = category_fill(24), category_fill(1)


@dataclass(frozen=True)
class Feeding:
    """How a rung brings its operands to the multiplier."""

    name: str
    loads_ahead: bool
    is_swizzled: bool  # or else padded
    words: str


@dataclass(frozen=True)
class Cut:
    """How a rung cuts a problem up. Neighbouring tiles share `overlap` columns."""

    tile: tuple[int, ...]
    parts_of_k: int = 1
    overlap: int = 0


def tiles_grid(m: int, n: int, cut: Cut, multiprocessors: int) -> Grid:
    """The result, cut into tiles. The middle of a large one is left out."""
    tile, parts, pitch = cut.tile, cut.parts_of_k, cut.tile[1] - cut.overlap
    down, across = ceil_div(m, tile[0]), max(ceil_div(n - cut.overlap, pitch), 1)
    rows, columns = _ends(down, _MOST_TILES[0]), _ends(across, _MOST_TILES[1])

    def cell(row: int | None, column: int | None) -> Cell:
        if row is None or column is None:
            return Cell("…", PAPER)
        top, left = row * tile[0], column * pitch
        inside = min(tile[0], m - top), min(tile[1], n - left)
        hover = f"rows {top}..{top + inside[0] - 1}, columns {left}..{left + inside[1] - 1}"
        return Cell(f"{inside[0]}x{inside[1]}", _WHOLE if inside == tile else _PARTIAL, hover)

    jobs = down * across * parts
    used = m * n / (down * across * tile[0] * tile[1])
    work = f"{jobs:,} jobs, with K in {parts} parts," if parts > 1 else counted(jobs, "tile")
    return Grid(
        [[cell(row, column) for column in columns] for row in rows],
        title=f"The {m} x {n} result, in {down} x {across} tiles of {tile[0]} x {tile[1]}",
        row_labels=["" if row is None else row * tile[0] for row in rows],
        column_labels=["" if column is None else column * pitch for column in columns],
        legend=[(_WHOLE, "a whole tile"), (_PARTIAL, "a tile that hangs over the edge")],
        notes=[
            f"That is {work} for {multiprocessors} multiprocessors. "
            f"Results fill {used:.1%} of their area.",
            *([f"Neighbouring tiles share {cut.overlap} columns."] if cut.overlap else []),
        ],
    )


def steps_grid(feedings: list[Feeding], k: int) -> Grid:
    """For each rung, the order in which a block loads and multiplies its first steps along K."""
    steps = ceil_div(k, STEP_BITS)
    shown = min(steps, _MOST_STEPS)
    cells, labels = [], []
    for feeding in feedings:
        turns = _turns(feeding, steps, shown)
        cells += [[_step_cell(verb, each) for each in row] for verb, row in turns.items()]
        labels += [f"{feeding.name} {verb}" for verb in turns]
    return Grid(
        cells,
        title=f"K = {k} is {counted(steps, 'step')} of {STEP_BITS} bits. Time runs to the right.",
        row_labels=labels,
        notes=[
            *(f"{feeding.name} {feeding.words}" for feeding in feedings),
            f"This is one block's order of work for {counted(shown, 'step')}, and not to scale.",
        ],
        rule_every=(2, 0),
        column_width=84,
    )


def shared_tile_grid(feeding: Feeding) -> Grid:
    """The first rows of an operand's tile as they lie in shared memory, coloured by bank."""
    pitch = _CHUNKS + (not feeding.is_swizzled)

    def cell(row: int, place: int) -> Cell:
        chunk = place ^ row if feeding.is_swizzled else place
        group = (row * pitch + place) % _CHUNKS
        banks = range(group * _BANKS_IN_CHUNK, (group + 1) * _BANKS_IN_CHUNK)
        if chunk == _CHUNKS:
            return Cell("pad", EMPTY)
        return Cell(
            str(chunk),
            category_fill(group),
            f"{feeding.name}: row {row}, chunk {chunk}, in banks {banks[0]}..{banks[-1]}",
            outlined=chunk == 0,
            shows=(link("row and chunk", row, chunk),),
            groups=(link(f"{feeding.name} bank", banks),),
        )

    how = "swizzled" if feeding.is_swizzled else "padded"
    return Grid(
        [[cell(row, place) for place in range(pitch)] for row in range(_ROWS)],
        title=f"{feeding.name}: {how} rows of {pitch * CHUNK_BYTES} bytes",
        row_labels=[f"row {row}" for row in range(_ROWS)],
        notes=[
            f"A cell is a chunk of {CHUNK_BYTES} bytes, and a colour is four banks. "
            "Chunk 0 is outlined: no two of its rows share a bank."
        ],
        column_width=32,
    )


def _ends(count: int, most: int) -> list[int | None]:
    """The first few and the last, with None for those between."""
    return list(range(count)) if count <= most else [*range(most - 2), None, count - 1]


def _turns(feeding: Feeding, steps: int, shown: int) -> dict[str, list[range]]:
    """The steps that are being loaded, and multiplied, at each turn."""
    if feeding.loads_ahead:
        loading = [range(turn, min(turn + 2, steps)) for turn in range(shown + 1)]
        multiplying = [range(max(turn - 1, 0), turn) for turn in range(shown + 1)]
    else:
        alone, idle = [range(step, step + 1) for step in range(shown)], range(0)
        loading = [turn for step in alone for turn in (step, idle)]
        multiplying = [turn for step in alone for turn in (idle, step)]
    return {"loads": loading, "multiplies": multiplying}


def _step_cell(verb: str, steps: range) -> Cell:
    if not steps:
        return Cell("waits" if verb == "multiplies" else "", EMPTY)
    label = f"step {steps[0]}" if len(steps) == 1 else f"steps {steps[0]}, {steps[1]}"
    return Cell(label, category_fill(8 + steps[0]), f"{verb} {label}", shows=(link("step", steps),))
