"""Pictures of shared-memory requests: what each bank hands out, and what was measured."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.analysis import AccessReport, BankReport
from labkit.analysis.banks.conflicts import WORD_BYTES, LaneGroup, instruction_name, words_of
from labkit.analysis.banks.lane_table import INACTIVE
from labkit.analysis.banks.patterns import contiguous_leaf
from labkit.arithmetic import ceil_div, whole_number
from labkit.layout.table import rows_and_columns
from labkit.ops.bank_probe import BankMeasurement
from labkit.phrases import numbered
from labkit.viz.canvas.colours import ALARM, BLUE, GREY, WANTED, category_fill
from labkit.viz.canvas.grid import Cell, Grid, grid_svg
from labkit.viz.canvas.links import link
from labkit.viz.canvas.window import block_around, window
from labkit.viz.charts import add_provenance, new_figure
from labkit.viz.picture import Picture, draw


@draw.register
def draw_request(report: BankReport, *, rows: Any = None, columns: Any = None) -> Picture:
    """A column for each bank and a row for each wavefront, with the lanes that are served."""
    return Picture.from_svg(grid_svg(wavefront_grid(report, rows, columns)), report.summary)


@draw.register
def draw_access(
    report: AccessReport, *, request: int | None = None, rows: Any = None, columns: Any = None
) -> Picture:
    """The tile by bank with one request outlined, the worst by default; then its wavefronts."""
    count = len(report.placement.indices)
    number = report.worst_request if request is None else request
    number = whole_number("request", number, 0, count - 1)
    tile = tile_grid(report, number, rows, columns)
    title = f"{report.label} on {report.layout}: {report.verdict} in all (ideal {report.ideal:,})"
    served = wavefront_grid(report.request(number), side=8)
    served = replace(served, title=f"Request {number} of 0..{count - 1}, {served.title}")
    return Picture.from_svg(grid_svg(replace(tile, title=title), served), title)


def wavefront_grid(
    report: BankReport, rows: Any = None, columns: Any = None, side: int = 64
) -> Grid:
    """What each bank hands out in each wavefront. At most `side` rows, unless `rows` says."""
    passes = [each for group in report.groups for each in _wavefronts(report, group)]
    shown = window(max(len(passes), 1), report.banks, side if rows is None else rows, columns)
    passes = passes[shown.rows.start : shown.rows.stop]
    hidden = report.wavefronts - len(passes)
    return Grid(
        [_wavefront_cells(each, shown.columns) for each in passes],
        title=report.summary,
        row_labels=[f"wavefront {row + 1}" for row in shown.rows[: len(passes)]],
        column_labels=shown.columns,
        legend=[(WANTED, "served at once"), (ALARM, "delayed by a conflict")],
        notes=[
            "Columns are banks. A cell names the lane that it serves; + means several lanes.",
            *([f"{hidden} more wavefronts are not shown."] if hidden else shown.notes),
        ],
        column_width=23,  # 32 banks fit a page
    )


def tile_grid(
    report: AccessReport,
    request: int,
    rows: Any,
    columns: Any,
    size: tuple[int, int] = (16, 32),
    memory: str = "",
) -> Grid:
    """The bank of each element or vector. The default window has `size` and holds the request.

    `memory` goes before the names of its bytes and banks, to tell them from another tile's.
    """
    placed, layout = report.placement, report.layout
    plain = layout.plain
    height, width = rows_and_columns(layout)
    steps = [1, 1]  # elements in a cell, down and across
    if placed.vector > 1 and contiguous_leaf(plain) in ((0, 1), (1, 1)):
        steps[1 if plain.rank == 1 else contiguous_leaf(plain)[0]] = placed.vector
    down, across = range(0, height, steps[0]), range(0, width, steps[1])

    lanes_at = defaultdict(list)
    for lane, index in enumerate(placed.indices[request].tolist()):
        if index != INACTIVE:
            lanes_at[index % height // steps[0], index // height // steps[1]].append(lane)
    top, left = min(lanes_at, default=(0, 0))
    shown = window(
        len(down),
        len(across),
        block_around(top, size[0]) if rows is None else rows,
        block_around(left, size[1]) if columns is None else columns,
    )
    indices = np.add.outer(
        [down[row] for row in shown.rows], [height * across[column] for column in shown.columns]
    )
    banks_in_cell = max(1, placed.width // WORD_BYTES)

    takers = _takers(report, request, indices)

    def cell(row: int, column: int, offset: int) -> Cell:
        bank = offset * placed.element_bits // (8 * WORD_BYTES) % placed.banks
        taken = bytes_of(offset - offset % max(steps), max(steps), placed.element_bits)
        lanes = lanes_at.get((row, column))
        hover = f"({down[row]},{across[column]}): offset {offset}"
        hover += f", {numbered('lane', lanes)}" if lanes else ""
        element = (
            range(at, at + step)
            for at, step in zip((down[row], across[column]), steps, strict=True)
        )
        shows = [link("element", *element), link(f"{memory}byte", taken)]
        groups = [link(f"{memory}bank", _banks_of(taken, placed.banks))]
        if taker := takers.get(down[row] + height * across[column]):
            shows.append(link(f"{memory}request and lane", *taker))
            groups.append(link("lane", taker[1]))
        fill = category_fill(bank // banks_in_cell)
        return Cell(str(bank), fill, hover, bool(lanes), shows=tuple(shows), groups=tuple(groups))

    cells = [
        [cell(row, column, offset) for column, offset in zip(shown.columns, offsets, strict=True)]
        for row, offsets in zip(shown.rows, layout(indices).tolist(), strict=True)
    ]
    unit = "an element's bank" if max(steps) == 1 else f"the first bank of {max(steps)} elements"
    return Grid(
        cells,
        row_labels=[down[row] for row in shown.rows],
        column_labels=[across[column] for column in shown.columns],
        notes=[f"A cell shows {unit}. Request {request} is outlined.", *shown.notes],
    )


def _takers(report: AccessReport, request: int, indices: Any) -> dict[int, tuple[int, int]]:
    """For those of `indices` that a lane points at, the request and the lane. `request` wins."""
    table = report.placement.indices
    found = np.argwhere(np.isin(table, indices)).tolist()
    found.sort(key=lambda taker: (taker[0] != request, taker), reverse=True)
    return {int(table[number, lane]): (number, lane) for number, lane in found}


def _banks_of(taken: range, banks: int) -> range:
    first = taken.start // WORD_BYTES % banks
    return range(first, first + ceil_div(len(taken), WORD_BYTES))


def bytes_of(offset: int, elements: int, element_bits: int) -> range:
    """The bytes that hold so many elements from `offset` on."""
    return range(offset * element_bits // 8, ceil_div((offset + elements) * element_bits, 8))


def lanes_label(lanes: Sequence[int]) -> str:
    return f"{lanes[0]}+" if len(lanes) > 1 else str(lanes[0])


@dataclass(frozen=True)
class _Wavefront:
    served: dict[int, tuple[int, tuple[int, ...]]]  # bank -> (word, the lanes that get it)
    is_extra: bool


def _wavefronts(report: BankReport, group: LaneGroup) -> Iterator[_Wavefront]:
    """One way to serve a group: each bank takes its words in lane order."""
    queues: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for lane in group.lanes:
        if (address := report.addresses[lane]) is not None:
            for word in words_of(address, report.width):
                queues[word % report.banks][word].append(lane)
    in_order = {
        bank: [(word, tuple(lanes)) for word, lanes in queue.items()]
        for bank, queue in queues.items()
    }
    for turn in range(group.wavefronts):
        served = {bank: queue[turn] for bank, queue in in_order.items() if turn < len(queue)}
        yield _Wavefront(served, is_extra=turn >= group.ideal)


def _wavefront_cells(wavefront: _Wavefront, banks: range) -> list[Cell]:
    def lanes_of(bank: int) -> tuple[int, ...]:
        return wavefront.served[bank][1] if bank in wavefront.served else ()

    cells = []
    # A wide lane's neighbouring banks make one cell.
    for lanes, neighbours in groupby(banks, key=lanes_of):
        run = list(neighbours)
        if not lanes:
            cells += [Cell()] * len(run)
            continue
        address = WORD_BYTES * wavefront.served[run[0]][0]
        hover = f"{numbered('bank', run)}, from byte {address}: {numbered('lane', lanes)}"
        fill = ALARM if wavefront.is_extra else WANTED
        shows = (link("byte", range(address, address + WORD_BYTES * len(run))),)
        groups = (link("bank", range(run[0], run[-1] + 1)), *(link("lane", n) for n in lanes))
        label = lanes_label(lanes)
        cells.append(Cell(label, fill, hover, span=len(run), shows=shows, groups=groups))
    return cells


if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 16


@draw.register
def draw_measurement(measurement: BankMeasurement) -> Picture:
    """Pairs of bars for a few requests; for many, measured against predicted."""
    count = len(measurement.requests)
    as_bars = count <= _MOST_BARS
    figure = new_figure(8, 1.5 + 0.45 * count if as_bars else 4)
    axes = figure.subplots()
    predicted = [request.cycles for request in measurement.requests]
    if as_bars:
        _draw_bars(axes, measurement, predicted)
    else:
        axes.axline((0, 0), slope=1, color=GREY, linewidth=1, label="as predicted")
        axes.plot(predicted, measurement.cycles, "o", color=BLUE, label=f"{count:,} requests")
        axes.set(xlabel="predicted cycles", ylabel="measured cycles")
    title = (
        f"Clock cycles for one request: at worst {measurement.worst_error:.1%} from the prediction"
    )
    figure.suptitle(title, fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    add_provenance(figure, measurement.provenance)
    return Picture.from_figure(figure, str(measurement))


def _draw_bars(axes: "Axes", measurement: BankMeasurement, predicted: list[int]) -> None:
    rows = np.arange(len(predicted))
    guessed = axes.barh(rows - 0.2, predicted, 0.4, color=GREY, hatch="//", label="predicted")
    for bar in guessed:
        bar.set_edgecolor("white")
    found = axes.barh(rows + 0.2, measurement.cycles, 0.4, color=BLUE, label="measured")
    axes.bar_label(guessed, padding=3, fontsize=9)
    axes.bar_label(found, fmt="%.2f", padding=3, fontsize=9)
    names = [instruction_name(request.op, request.width) for request in measurement.requests]
    axes.set_yticks(rows, measurement.labels or names, parse_math=False)
    axes.invert_yaxis()
    axes.margins(x=0.12)
