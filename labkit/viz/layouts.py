"""Pictures of layouts, swizzles and the working of the algebra."""

from collections.abc import Callable
from typing import Any

from labkit.analysis.banks.conflicts import WORD_BYTES
from labkit.analysis.coordinates import CoordinateReport
from labkit.analysis.explain import ASSUMED_ELEMENT_BITS
from labkit.arithmetic import as_integer
from labkit.errors import LabkitError
from labkit.layout import (
    AnyLayout,
    AnySwizzle,
    CoordinateLayout,
    Fragments,
    Layout,
    Steps,
    Swizzle,
    SwizzledLayout,
    XorMap,
    plain_part,
)
from labkit.layout.basis import entries_of
from labkit.layout.table import rows_and_columns, value_grid
from labkit.layout.tuples import leaves, spell
from labkit.viz.banks import bytes_of
from labkit.viz.canvas.colours import EMPTY, category_fill, ramp_fill
from labkit.viz.canvas.grid import Cell, Grid, grid_svg
from labkit.viz.canvas.links import link
from labkit.viz.canvas.window import Window, window
from labkit.viz.fragments import fragments_grid
from labkit.viz.picture import Picture, draw, text_html

COLOURINGS = ("offset", "bank", "thread")
_COORDINATE_COLUMNS = 16  # a tuple takes the room of several offsets

# A cell's label, its fill, the end of its hover text, and its groups.
Paint = tuple[str, str, str, tuple[str, ...]]
Painter = Callable[[int, int, Any], Paint]  # from its row, its column and its value


@draw.register(Layout)
@draw.register(CoordinateLayout)
@draw.register(SwizzledLayout)
def draw_layout(
    layout: AnyLayout,
    *,
    by: str | None = None,
    element_bits: int | None = None,
    banks: int = 32,
    threads: Layout | None = None,
    tile: tuple[int, int] | None = None,
    rows: Any = None,
    columns: Any = None,
) -> Picture:
    """Mode 0 runs down and the other modes across; each cell shows its offset or coordinate.

    by: colour by "offset", by the shared-memory "bank" of elements of `element_bits`, or by the
        "thread" that the thread-value layout `threads` gives each element to.
    tile: take `layout` itself as a thread-value layout, and draw the tile of this shape.
    rows, columns: the window, each a count or (start, stop). By default the first 64, or for
        coordinates the first 16 columns.
    """
    if tile is None:
        grid = layout_grid(
            layout,
            by=by,
            element_bits=element_bits,
            banks=banks,
            threads=threads,
            rows=rows,
            columns=columns,
        )
    elif by in (None, "thread") and threads is None:
        fragments = Fragments(layout, tile, element_bits=element_bits)
        grid = fragments_grid(fragments, rows=rows, columns=columns)
    else:
        raise LabkitError(
            "With tile=, the layout itself gives the threads. Leave by and threads out."
        )
    return Picture.from_svg(grid_svg(grid), str(layout))


def layout_grid(
    layout: AnyLayout,
    *,
    title: str | None = None,
    by: str | None = None,
    element_bits: int | None = None,
    banks: int = 32,
    threads: Layout | None = None,
    rows: Any = None,
    columns: Any = None,
    element: str = "element",
) -> Grid:
    """The grid of `draw_layout`, for pictures that put several side by side.

    `element` is the kind of its cells' links. Grids with the same coordinates should share it.
    """
    by = by or ("offset" if threads is None else "thread")
    if by not in COLOURINGS:
        raise LabkitError(f'A layout is coloured by "offset", "bank" or "thread", not by {by!r}.')
    if element_bits is not None:
        _check_widths(element_bits, banks)
    if columns is None and isinstance(layout, CoordinateLayout):
        columns = _COORDINATE_COLUMNS
    shown = window(*rows_and_columns(layout), rows, columns)
    values = value_grid(layout, shown.rows, shown.columns)
    noun = "coordinate" if isinstance(layout, CoordinateLayout) else "offset"
    if by == "offset" and noun == "coordinate":
        paint, notes = _by_coordinate(values)
    elif by == "offset":
        paint, notes = _by_offset(min(map(min, values)), max(map(max, values)))
    elif by == "bank":
        plain_part(layout)  # refuses what has no offsets
        paint, notes = _by_bank(
            layout.element_bits if element_bits is None else element_bits, banks
        )
    else:
        paint, notes = _by_thread(layout, threads, noun)

    row_names, column_names = _coordinate_names(layout, shown)
    cells = []
    for row, row_name, row_values in zip(shown.rows, row_names, values, strict=True):
        line = []
        for column, name, value in zip(shown.columns, column_names, row_values, strict=True):
            label, fill, detail, groups = paint(row, column, value)
            content = f"{noun} {spell(value)}"
            shows: tuple[str, ...] = (link(element, row, column), content)
            if element_bits and noun == "offset":
                taken = bytes_of(value, 1, element_bits)
                shows += (link("byte", taken),)
                if by != "bank":
                    groups += (link("bank", taken.start // WORD_BYTES % banks),)
            hover = f"({row_name}{name}): {content}{detail}"
            line.append(Cell(label, fill, hover, shows=shows, groups=groups))
        cells.append(line)
    return Grid(
        cells,
        title=str(layout) if title is None else title,
        row_labels=shown.rows if layout.rank > 1 else (),
        column_labels=shown.columns,
        notes=[*notes, *shown.notes],
        rule_every=_rules(layout, shown),
    )


@draw.register(Swizzle)
@draw.register(XorMap)
def draw_swizzle(swizzle: AnySwizzle, *, rows: Any = None, columns: Any = None) -> Picture:
    """Where each run of offsets goes, coloured by the column that it goes to."""
    touched = swizzle.source_mask | swizzle.target_mask
    piece = touched & -touched or 1  # the lowest bit that it touches
    low_field = min(swizzle.source_mask, swizzle.target_mask)
    row_length = max(1 << low_field.bit_length(), piece)
    width, height = row_length // piece, (1 << touched.bit_length()) // row_length
    shown = window(height, width, rows, columns)

    def cell(offset: int) -> Cell:
        moved = swizzle(offset)
        return Cell(str(moved), category_fill(moved // piece % width), f"{offset} goes to {moved}")

    grid = Grid(
        [
            [cell(row * row_length + column * piece) for column in shown.columns]
            for row in shown.rows
        ],
        title=str(swizzle),
        row_labels=[row * row_length for row in shown.rows],
        column_labels=[f"+{column * piece}" for column in shown.columns],
        notes=[f"Where each offset goes. Runs of {piece} move together.", *shown.notes],
    )
    return Picture.from_svg(grid_svg(grid), str(swizzle))


@draw.register
def draw_steps(steps: Steps) -> Picture:
    """The working as text, and under it the result."""
    text = text_html(str(steps))
    if steps.result is not None:
        text += grid_svg(layout_grid(steps.result, rows=16, columns=32))
    return Picture.from_html(text, str(steps))


@draw.register
def draw_coordinate_report(report: CoordinateReport) -> Picture:
    """The report's words, and under them its values as a picture."""
    sections = [body for heading, body in report.sections.items() if heading != "Values"]
    text = text_html("\n\n".join(["\n".join(report.verdicts), *sections]))
    grid = layout_grid(report.layout, rows=16, columns=12)
    return Picture.from_html(text + grid_svg(grid), report.verdicts[0])


def _by_offset(lowest: int, highest: int) -> tuple[Painter, list[str]]:
    def paint(_row: int, _column: int, offset: int) -> Paint:
        return str(offset), ramp_fill((offset - lowest) / max(highest - lowest, 1)), "", ()

    return paint, []


def _by_coordinate(values: list[list[Any]]) -> tuple[Painter, list[str]]:
    def order(value: Any) -> list[int]:
        return list(entries_of(value).values())[::-1]

    in_order = sorted({value for row in values for value in row}, key=order)
    shares = {value: rank / max(len(in_order) - 1, 1) for rank, value in enumerate(in_order)}

    def paint(_row: int, _column: int, value: Any) -> Paint:
        return spell(value), ramp_fill(shares[value]), "", ()

    return paint, ["Coordinates, shaded in their order with the first entry fastest."]


def _check_widths(bits: int, banks: int) -> None:
    if min(as_integer(bits, "element_bits"), as_integer(banks, "banks")) < 1:
        raise LabkitError(f"element_bits and banks must be at least 1, not {bits} and {banks}.")


def _by_bank(element_bits: int | None, banks: int) -> tuple[Painter, list[str]]:
    bits = ASSUMED_ELEMENT_BITS if element_bits is None else element_bits
    _check_widths(bits, banks)

    def paint(_row: int, _column: int, offset: int) -> Paint:
        bank = offset * bits // (8 * WORD_BYTES) % banks
        detail = f", byte {offset * bits // 8}, bank {bank}"
        return f"{offset}\nb{bank}", category_fill(bank), detail, (link("bank", bank),)

    note = f"Offset, and the bank of {banks} in which a {bits}-bit element starts."
    if element_bits is None:
        note += " Set another width with element_bits=."
    return paint, [note]


def _by_thread(layout: AnyLayout, threads: Layout | None, noun: str) -> tuple[Painter, list[str]]:
    if threads is None:
        raise LabkitError(
            "To colour by thread, give threads=, a layout from (thread, value) to this one's "
            "index. If this layout is the thread-value layout, give tile=(rows, columns)."
        )
    fragments = Fragments(threads, rows_and_columns(layout))

    def paint(row: int, column: int, content: Any) -> Paint:
        holder = fragments.first_holder(row, column)
        if holder is None:
            return f"{spell(content)}\n-", EMPTY, ", held by no thread", ()
        thread, value = holder
        others = int(fragments.holders[row, column]) - 1
        label, detail = f"{spell(content)}\nT{thread}", f", thread {thread}, value {value}"
        if others:
            label, detail = f"{label}+", f"{detail}, and {others} more"
        return label, category_fill(thread), detail, (link("thread", thread),)

    notes = [f"{noun.capitalize()}, and the thread that holds it under {threads}."]
    if fragments.outside:
        notes.append(f"{fragments.outside} of the threads' values fall outside this layout.")
    return paint, notes


def _coordinate_names(layout: AnyLayout, shown: Window) -> tuple[list[str], list[str]]:
    """The two halves of each cell's nested coordinate, without its outer parentheses."""
    shape = Layout(layout.shape)
    if shape.rank < 2:
        names = [spell(shape.coordinate(column)) for column in shown.columns]
        return [""], names if isinstance(shape.shape, int) else [name[1:-1] for name in names]
    down, across = shape[0], shape[1:]
    return (
        [spell(down.coordinate(row)) + "," for row in shown.rows],
        [spell(across.coordinate(column))[1:-1] for column in shown.columns],
    )


def _rules(layout: AnyLayout, shown: Window) -> tuple[int, int]:
    """Lines where the first leaf of a nested mode starts again."""

    def period(shape: Any, start: int) -> int:
        extents = [extent for extent in leaves(shape) if extent > 1]
        return extents[0] if len(extents) > 1 and start % extents[0] == 0 else 0

    if layout.rank < 2:
        return 0, period(layout.shape, shown.columns.start)
    return period(layout.shape[0], shown.rows.start), period(layout.shape[1:], shown.columns.start)
