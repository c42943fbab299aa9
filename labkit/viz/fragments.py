"""Pictures of who holds what: thread-value layouts, atoms, and checks of them."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.layout import CopyAtom, Fragments, MmaAtom, Tiling
from labkit.layout.atoms import REGISTER_BITS
from labkit.layout.tuples import spell
from labkit.ops.atoms import AtomCheck
from labkit.viz.canvas.colours import ALARM, EMPTY, category_fill
from labkit.viz.canvas.grid import Cell, Grid, grid_svg
from labkit.viz.canvas.links import Links, link
from labkit.viz.canvas.window import block_around, window
from labkit.viz.picture import Picture, draw

_REGISTER_PIXELS = 64  # the width of one register's worth of narrow elements
_NARROW_BITS = 8
_NARROW_COLUMNS = 32
_SCATTERED_COLUMNS = 12
_MOST_THREAD_LINKS = 16  # of one cell
_RIGHT = "#cfe3f4"
_NOT_CHOSEN = "#e3e8ee"


@dataclass
class _Run:
    """Neighbouring elements of a row that are consecutive values of one thread, or of none."""

    column: int
    holders: int
    thread: int
    value: int
    length: int = 1

    def goes_on_with(self, holders: int, thread: int, value: int) -> bool:
        following = self.value + self.length if self.holders else 0
        return (holders, thread, value) == (self.holders, self.thread, following)


def fragments_grid(
    fragments: Fragments,
    *,
    thread: int | None = None,
    rows: Any = None,
    columns: Any = None,
    operand: str = "",
) -> Grid:
    """The tile, each element labelled with its thread and value. `thread` picks one out.

    An `operand` of an MMA is linked to the rows or columns of the result that it goes into.
    Elements of 8 bits or fewer are drawn a register's worth to a box, except in a narrow window
    or where the layout scatters a register's elements.
    """
    if thread is not None and thread not in range(fragments.threads):
        raise LabkitError(f"The threads are 0..{fragments.threads - 1}, not {thread!r}.")
    bits = fragments.element_bits or 0
    per_box = REGISTER_BITS // bits if 0 < bits <= _NARROW_BITS else 1
    if per_box > 1 and not _boxes_are_whole(fragments, per_box):
        per_box = 1  # slivers would be too thin for their labels and outlines
        if columns is None:
            columns = _columns_of_thread(fragments, thread or 0)
    if columns is None and per_box > 1:
        columns = 16 * per_box
    shown = window(*fragments.shape, rows, columns)
    if len(shown.columns) < _NARROW_COLUMNS:
        per_box = 1

    # In a broadcast every element is repeated alike; any other repeat is an accident.
    is_clash = fragments.repeated > 0 and bool(fragments.holders.min() != fragments.holders.max())
    chosen = set() if thread is None else set(fragments.held_by(thread))

    threads_at = _thread_links(fragments, shown.rows, shown.columns)

    def cell(row: int, run: _Run) -> Cell:
        shows, lines = _element_links(operand, row, range(run.column, run.column + run.length))
        plain = _cell(fragments, row, run, shows, (*threads_at[row, run.column], *lines))
        if run.holders > 1 and is_clash:
            plain = replace(plain, fill=ALARM)
        elif run.holders and chosen and (row, run.column) not in chosen:
            plain = replace(plain, fill=_NOT_CHOSEN)
        return replace(plain, outlined=True) if (row, run.column) in chosen else plain

    cells = [
        [cell(row, run) for run in _runs(fragments, row, shown.columns, per_box)]
        for row in shown.rows
    ]
    legend, notes = [], []
    if is_clash:
        legend.append((ALARM, f"held more than once: {fragments.repeated}"))
    if fragments.missing:
        legend.append((EMPTY, f"held by no thread: {fragments.missing}"))
    if fragments.outside:
        notes.append(f"{fragments.outside} values point outside the tile.")
    if fragments.repeated and not is_clash:
        notes.append(f"+: {fragments.holders.max()} threads share each element.")
    height, width = fragments.shape
    return Grid(
        cells,
        title=f"{fragments.name} {height} x {width}: {fragments.layout}".strip(),
        row_labels=shown.rows,
        column_labels=[column if column % per_box == 0 else "" for column in shown.columns],
        legend=legend,
        notes=[*notes, *shown.notes],
        column_width=_REGISTER_PIXELS // per_box if per_box > 1 else None,
    )


@draw.register
def draw_fragments(
    fragments: Fragments, *, thread: int | None = None, rows: Any = None, columns: Any = None
) -> Picture:
    grid = fragments_grid(fragments, thread=thread, rows=rows, columns=columns)
    return Picture.from_svg(grid_svg(grid), grid.title)


@draw.register
def draw_tiling(
    tiling: Tiling, *, thread: int | None = None, rows: Any = None, columns: Any = None
) -> Picture:
    """The tile, with the thread T and the value V that hold each element."""
    grid = fragments_grid(tiling.fragments(), thread=thread, rows=rows, columns=columns)
    name = tiling.origin.name if tiling.origin else ""
    title = f"{name} {spell(tiling.shape)}: {tiling.threads} threads, {tiling.values} values each"
    notes = list(grid.notes)
    if len(tiling.shape) > 2:
        notes.insert(0, f"The matrices, of {tiling.shape[-2]} rows each, lie below one another.")
    grid = replace(grid, title=title.strip(), notes=notes)
    return Picture.from_svg(grid_svg(grid), grid.title)


@draw.register(MmaAtom)
@draw.register(CopyAtom)
def draw_atom(
    atom: MmaAtom | CopyAtom, *, thread: int | None = None, rows: Any = None, columns: Any = None
) -> Picture:
    """Each operand of the atom, side by side: T is the thread and V its value."""
    operands = ("a", "b", "c") if isinstance(atom, MmaAtom) else ("src", "dst")
    grids = [
        fragments_grid(
            atom.fragments(operand), thread=thread, rows=rows, columns=columns, operand=operand
        )
        for operand in operands
    ]
    return Picture.from_svg(grid_svg(*grids, side_by_side=True), atom.name)


def check_grid(check: AtomCheck, rows: Any = None, columns: Any = None) -> Grid:
    """The instruction's output, with the right value under each wrong one."""
    height, width = check.got.shape
    shown = window(height, width, rows, columns)
    threads_at = _thread_links(check.fragments[-1], shown.rows, shown.columns)
    operand = "c" if isinstance(check.atom, MmaAtom) else ""

    def cell(row: int, column: int) -> Cell:
        got, expected = check.got[row, column], check.expected[row, column]
        label = "-" if math.isnan(got) else f"{got:g}"
        hover = f"({row},{column}): got {label}, expected {expected:g}"
        label, fill = (label, _RIGHT) if got == expected else (f"{label}\n({expected:g})", ALARM)
        shows, lines = _element_links(operand, row, column)
        return Cell(label, fill, hover, shows=shows, groups=(*threads_at[row, column], *lines))

    return Grid(
        [[cell(row, column) for column in shown.columns] for row in shown.rows],
        title=f"{check.wrong} of {check.got.size} results wrong",
        row_labels=shown.rows,
        column_labels=shown.columns,
        legend=[(_RIGHT, "right"), (ALARM, "wrong, with the right value in brackets")],
        notes=[f"{check.atom.name}, {check.origin}.", *shown.notes],
    )


@draw.register
def draw_check(check: AtomCheck, *, rows: Any = None, columns: Any = None) -> Picture:
    return Picture.from_svg(grid_svg(check_grid(check, rows, columns)), repr(check))


def _thread_links(fragments: Fragments, rows: range, columns: range) -> dict[Any, list[str]]:
    """For each (row, column), the threads that hold it. Consecutive ones share a link."""
    height, pitch = fragments.shape[0], fragments.threads + 1  # the gap ends a run at each element
    drawn = np.add.outer(np.array(rows), height * np.array(columns))
    threads, values = np.nonzero(np.isin(fragments.indices, drawn))
    pairs = np.unique(fragments.indices[threads, values] * pitch + threads)
    firsts = pairs[np.diff(pairs, prepend=-2) > 1]
    lasts = pairs[np.diff(pairs, append=pairs.max(initial=0) + 2) > 1]
    links: dict[tuple[int, int], list[str]] = defaultdict(list)
    for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True):
        column, row = divmod(first // pitch, height)
        if len(links[row, column]) < _MOST_THREAD_LINKS:
            links[row, column].append(link("thread", range(first % pitch, last % pitch + 1)))
    return links


def _element_links(operand: str, row: int, columns: int | range) -> tuple[Links, Links]:
    """What a cell shows, and the lines of an MMA's result that it belongs to. B is (N, K)."""
    if operand in ("a", "b"):
        line = link("result row" if operand == "a" else "result column", row)
        return (link(f"{operand.upper()} element", row, columns),), (line,)
    lines = (link("result row", row), link("result column", columns)) if operand == "c" else ()
    return (link("element", row, columns),), lines


def _boxes_are_whole(fragments: Fragments, per_box: int) -> bool:
    """Whether each register holds neighbours in a row, from a multiple of `per_box` on."""
    if fragments.values % per_box:
        return False
    height = fragments.shape[0]
    registers = fragments.indices.reshape(-1, per_box)
    first_columns = registers[:, 0] // height
    return bool((np.diff(registers) == height).all() and (first_columns % per_box == 0).all())


def _columns_of_thread(fragments: Fragments, thread: int) -> range:
    """A few columns, among them that of the thread's first value if it is in the tile."""
    height, width = fragments.shape
    column = int(fragments.indices[thread, 0]) // height
    return block_around(column if 0 <= column < width else 0, _SCATTERED_COLUMNS)


def _runs(fragments: Fragments, row: int, columns: range, longest: int) -> list[_Run]:
    runs: list[_Run] = []
    for column in columns:
        holders = int(fragments.holders[row, column])
        thread, value = fragments.first_holder(row, column) or (0, 0)
        if runs and column % longest and runs[-1].goes_on_with(holders, thread, value):
            runs[-1].length += 1
        else:
            runs.append(_Run(column, holders, thread, value))
    return runs


def _cell(fragments: Fragments, row: int, run: _Run, shows: Links, groups: Links) -> Cell:
    def stretch(first: int) -> str:
        return str(first) if run.length == 1 else f"{first}-{first + run.length - 1}"

    place = f"({row},{stretch(run.column)})"
    if not run.holders:
        return Cell("", EMPTY, f"{place}: held by no thread", span=run.length, shows=shows)

    hover = f"{place}: thread {run.thread}, value {stretch(run.value)}"
    if fragments.element_bits:
        register, bit = divmod(run.value * fragments.element_bits, REGISTER_BITS)
        hover += f"; its word {register}, from bit {bit}"
    thread = f"T{run.thread}"
    if run.holders > 1:
        thread += "+"
        hover += f"; and {run.holders - 1} more"
    label = f"{thread}\nV{stretch(run.value)}"
    return Cell(
        label, category_fill(run.thread), hover, span=run.length, shows=shows, groups=groups
    )
