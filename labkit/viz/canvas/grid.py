"""Labelled, coloured grids as SVG: what every picture of a layout, a bank or a bit is made of.

A grid lies on its own light card with dark text, so it reads the same in light and dark themes.
"""

import html
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from labkit.viz.canvas.colours import ALARM, EMPTY, INK, MUTED_INK, PAPER
from labkit.viz.canvas.links import SEPARATOR

_FONT = 12
_CHARACTER = 7.3  # the width of one monospace character at that size
_LINE = 15
_MARGIN = 10
_LEAST_SCALE = 0.75  # a picture shrinks this far to fit a narrow page, and then scrolls
_TEXT_COLUMNS = range(88, 121)  # text wraps to the grid's width, within these limits
_TEXT_COLUMNS_SIDE_BY_SIDE = range(44, 121)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True, slots=True)
class Cell:
    """One box, `span` columns wide. A newline in `label` starts a second line.

    `shows` and `groups` hold links (see links.py). In a lab, a click lights the cell's partners,
    which show the same thing, and the other members of its groups, such as its thread and its bank.
    """

    label: str = ""
    fill: str = EMPTY
    hover: str = ""
    outlined: bool = False
    span: int = 1
    shows: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


@dataclass(frozen=True)
class Grid:
    """Rows of cells, with a title above and a legend and notes below. `None` leaves a cell out.

    `legend` holds (fill, meaning) pairs. `rule_every` draws a heavier line after so many (rows,
    columns); 0 draws none. Cells are as wide as the longest label, unless `column_width` gives
    pixels; a label that does not fit is then left to the hover text.
    """

    cells: Sequence[Sequence[Cell | None]]
    title: str = ""
    row_labels: Sequence[object] = ()
    column_labels: Sequence[object] = ()
    legend: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()
    rule_every: tuple[int, int] = (0, 0)
    column_width: int | None = None


def grid_svg(*grids: Grid, side_by_side: bool = False) -> str:
    """One SVG document of the grids, stacked or side by side. All text is escaped.

    >>> cells = [[Cell(str(bank), hover=f"bank {bank}") for bank in range(4)]]
    >>> grid_svg(Grid(cells, title="four banks")).count("<title>bank")
    4
    """
    text_columns = _TEXT_COLUMNS_SIDE_BY_SIDE if side_by_side else _TEXT_COLUMNS
    panels = []
    x = y = width = height = _MARGIN
    for grid in grids:
        markup, panel_width, panel_height = _panel(grid, text_columns)
        panels.append(f'<g transform="translate({x} {y})">{markup}</g>')
        width, height = max(width, x + panel_width), max(height, y + panel_height)
        x, y = (width + 2 * _MARGIN, y) if side_by_side else (x, height + _MARGIN)
    width, height = width + _MARGIN, height + _MARGIN
    description = "; ".join(grid.title for grid in grids if grid.title) or "grid"
    font = f'font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="{_FONT}"'
    words = [line for grid in grids for line in (grid.title, *grid.notes) if line]
    return svg_card(panels, width, height, description, font, "\n".join(dict.fromkeys(words)))


def svg_card(
    parts: Sequence[str], width: int, height: int, description: str, font: str, caption: str = ""
) -> str:
    """The parts as one SVG document. It shrinks, so as not to lose its edge beside a sidebar.

    `caption` is not drawn. It repeats the picture's sentences, for a screen reader or a phone.
    """
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" aria-label="{_escape(description)}" '
        f'fill="{INK}" {font} '
        f'style="max-width:100%;min-width:{_LEAST_SCALE * width:.0f}px;height:auto">'
        f"<desc>{_escape(caption)}</desc>"
        f'<rect width="{width}" height="{height}" rx="6" fill="{PAPER}"/>{"".join(parts)}</svg>'
    )


def _panel(grid: Grid, text_columns: range) -> tuple[str, int, int]:
    """One grid's markup, width and height."""
    cells = [cell for row in grid.cells for cell in row if cell is not None]
    label_lines = [label.split("\n") for label in {cell.label for cell in cells}]
    longest = max((len(line) for lines in label_lines for line in lines), default=0)
    longest = max([longest, *(len(str(label)) for label in grid.column_labels)])
    cell_width = grid.column_width or max(24, _text_width(longest) + 8)
    cell_height = 9 + _LINE * max(map(len, label_lines), default=1)
    columns = max((sum(cell.span if cell else 1 for cell in row) for row in grid.cells), default=0)
    left = max((_text_width(len(str(label))) + 6 for label in grid.row_labels), default=0)
    left += 4 if left else 0
    width = left + columns * cell_width

    wrap = min(max(int(width / _CHARACTER), text_columns[0]), text_columns[-1])
    title = textwrap.wrap(grid.title, wrap)
    notes = [line for note in grid.notes for line in _hanging(note, wrap)]
    top = _LINE * len(title) + (4 if title else 0) + (_LINE + 2 if grid.column_labels else 0)
    bottom = top + len(grid.cells) * cell_height
    legend, legend_width, legend_height = _legend(grid.legend, bottom + 6, _text_width(wrap))
    notes_top = bottom + legend_height + 4

    parts = [
        _lines(title, 0, 'font-weight="bold"'),
        f'<g transform="translate({left} {top})" text-anchor="middle">',
        _axis_labels(grid, cell_width, cell_height),
        _boxes(grid, cell_width, cell_height),
        _rules(grid, columns, cell_width, cell_height),
        "</g>",
        legend,
        _lines(notes, notes_top, f'fill="{MUTED_INK}"'),
    ]
    width = max(width, legend_width, *(_text_width(len(line)) for line in title + notes))
    return "".join(parts), width, notes_top + _LINE * len(notes)


def _hanging(note: str, columns: int) -> list[str]:
    """Later lines are indented, so that each note's start shows. SVG drops ordinary spaces."""
    return textwrap.wrap(note, columns, subsequent_indent="\N{NO-BREAK SPACE}" * 3)


def _boxes(grid: Grid, cell_width: int, cell_height: int) -> str:
    """A browser's time goes by the element, so boxes and labels share one wherever they can."""
    silent = defaultdict(list)  # the boxes with no hover text, by their fill
    hovering, outlines, labels = [], [], []
    for row_number, row in enumerate(grid.cells):
        y = row_number * cell_height
        row_labels: list[str] = []
        for cell, x, width in _placed(row, cell_width):
            inside = max(width - 1, 1)
            box = f"M{x} {y}h{inside}v{cell_height - 1}h-{inside}z"
            if cell.hover or cell.shows or cell.groups:
                hovering.append(_own_box(cell, box))
            else:
                silent[cell.fill].append(box)
            if cell.outlined:
                outlines.append(box)
            if cell.label:
                row_labels += _label(cell, x, y, width, cell_height)
        labels.append(f"<text>{''.join(row_labels)}</text>")
    parts = [
        *(f'<path d="{"".join(boxes)}" fill="{_escape(fill)}"/>' for fill, boxes in silent.items()),
        *hovering,
        f'<g pointer-events="none">{"".join(labels)}</g>',  # so that the box below is hovered
        f'<path d="{"".join(outlines)}" fill="none" stroke="{INK}" stroke-width="2"/>',
    ]
    return "".join(parts)


def _own_box(cell: Cell, box: str) -> str:
    attributes = f'd="{box}" fill="{_escape(cell.fill)}"'
    if cell.shows:
        attributes += f' data-shows="{_escape(SEPARATOR.join(cell.shows))}"'
    if cell.groups:
        attributes += f' data-groups="{_escape(SEPARATOR.join(cell.groups))}"'
    return f"<path {attributes}><title>{_escape(cell.hover or cell.label)}</title></path>"


def _placed(row: Sequence[Cell | None], cell_width: int) -> Iterator[tuple[Cell, int, int]]:
    """Each cell, with its left edge and its width."""
    x = 0
    for cell in row:
        width = cell_width if cell is None else cell.span * cell_width
        if cell is not None:
            yield cell, x, width
        x += width


def _label(cell: Cell, x: int, y: int, width: int, height: int) -> Iterator[str]:
    lines = cell.label.split("\n")
    ink = f' fill="{PAPER}"' if cell.fill == ALARM else ""
    baseline = y + (height - _LINE * len(lines)) // 2 + 11
    for line in lines:
        if line and len(line) * _CHARACTER <= width:
            yield _text_at(x + width // 2, baseline, line, ink)
        baseline += _LINE


def _text_at(x: int, y: int, text: str, ink: str = "") -> str:
    """For use inside a <text>, where spaces at either end would shift it."""
    return f'<tspan x="{x}" y="{y}"{ink}>{_escape(text.strip(" "))}</tspan>'


def _axis_labels(grid: Grid, cell_width: int, cell_height: int) -> str:
    across = "".join(
        _text_at(number * cell_width + cell_width // 2, -5, str(label))
        for number, label in enumerate(grid.column_labels)
        if label != ""
    )
    middle = cell_height // 2 + 4
    down = "".join(
        _text_at(-8, number * cell_height + middle, str(label))
        for number, label in enumerate(grid.row_labels)
    )
    return f'<g fill="{MUTED_INK}"><text>{across}</text><text text-anchor="end">{down}</text></g>'


def _rules(grid: Grid, columns: int, cell_width: int, cell_height: int) -> str:
    rows = len(grid.cells)
    row_step, column_step = grid.rule_every[0] or rows + 1, grid.rule_every[1] or columns + 1
    path = [
        f"M0 {row * cell_height - 0.5}h{columns * cell_width - 1}"
        for row in range(row_step, rows, row_step)
    ]
    path += [
        f"M{column * cell_width - 0.5} 0v{rows * cell_height - 1}"
        for column in range(column_step, columns, column_step)
    ]
    return f'<path d="{"".join(path)}" stroke="{INK}" stroke-width="1.5"/>' if path else ""


def _legend(entries: Sequence[tuple[str, str]], top: int, room: int) -> tuple[str, int, int]:
    parts = []
    x, y, width = 0, top, 0
    for fill, meaning in entries:
        entry_width = 18 + _text_width(len(meaning))
        if x and x + entry_width > room:
            x, y = 0, y + _LINE + 3
        parts.append(
            f'<rect x="{x}" y="{y}" width="13" height="13" fill="{_escape(fill)}" stroke="#999"/>'
            f'<text x="{x + 18}" y="{y + 11}">{_escape(meaning)}</text>'
        )
        width = max(width, x + entry_width)
        x += entry_width + 14
    return "".join(parts), width, (y - top + _LINE + 6 if entries else 0)


def _lines(lines: list[str], top: int, style: str) -> str:
    return "".join(
        f'<text y="{top + 11 + number * _LINE}" {style}>{_escape(line)}</text>'
        for number, line in enumerate(lines)
    )


def _text_width(characters: int) -> int:
    return round(characters * _CHARACTER)


@lru_cache(maxsize=4096)  # fills and labels repeat
def _escape(text: str) -> str:
    return html.escape(text if text.isprintable() else _NOT_XML.sub("\ufffd", text))
