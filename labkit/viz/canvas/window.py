"""Which rows and columns of a large grid are drawn."""

import reprlib
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from labkit.errors import LabkitError

DEFAULT_WINDOW_SIDE = 64
MAX_WINDOW_CELLS = 2**16


@dataclass(frozen=True)
class Window:
    """The part of a large grid that is drawn, and the notes that say so."""

    rows: range
    columns: range
    notes: tuple[str, ...]


def window(height: int, width: int, rows: Any = None, columns: Any = None) -> Window:
    """The rows and columns to draw: those asked for, or the first 64 of each.

    `rows` and `columns` are each a count, a (start, stop) pair, a range or a slice.

    >>> window(1000, 8, rows=(16, 32)).notes[0]
    'Rows 16..31 of 1000, columns 0..7 of 8. lk.show takes rows= and columns= for more.'
    """
    shown_rows, shown_columns = _span(height, rows, "rows"), _span(width, columns, "columns")
    tall, wide = (part.stop - part.start for part in (shown_rows, shown_columns))
    if tall * wide > MAX_WINDOW_CELLS:
        raise LabkitError(
            f"A picture holds at most {MAX_WINDOW_CELLS:,} cells, but {tall} rows of {wide} were "
            "asked for. Choose a smaller window."
        )
    if (tall, wide) == (height, width):
        return Window(shown_rows, shown_columns, ())
    note = (
        f"Rows {shown_rows[0]}..{shown_rows[-1]} of {height}, columns {shown_columns[0]}.."
        f"{shown_columns[-1]} of {width}. lk.show takes rows= and columns= for more."
    )
    return Window(shown_rows, shown_columns, (note,))


def block_around(position: int, side: int) -> range:
    """The aligned run of `side` rows or columns that holds `position`."""
    start = position - position % side
    return range(start, start + side)


def _span(count: int, wanted: Any, name: str) -> range:
    start: Any
    stop: Any
    match wanted:
        case None:
            return range(min(count, DEFAULT_WINDOW_SIDE))
        case Integral():
            start, stop = 0, wanted
        case range(step=1) | slice(step=None | 1):
            start, stop = wanted.start or 0, count if wanted.stop is None else wanted.stop
        case (start, stop):
            pass
        case _:
            start, stop = None, None
    is_whole = isinstance(start, Integral) and isinstance(stop, Integral)
    if not is_whole or not 0 <= start < min(stop, count):
        raise LabkitError(
            f"{name}={reprlib.repr(wanted)} picks none of the {name} 0..{count - 1}. "
            "Give a count, or (start, stop)."
        )
    return range(start, min(stop, count))
