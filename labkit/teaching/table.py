"""The table of marks, as CSV that a spreadsheet opens safely."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TextIO

_STARTS_OF_A_FORMULA = ("=", "+", "-", "@")
_MOST_CHARACTERS_OF_A_NOTE = 200


@dataclass(frozen=True)
class Mark:
    points: float
    reason: str = ""  # why it is not full


@dataclass(frozen=True)
class Row:
    student: str
    marks: Mapping[str, Mark]  # by exercise
    notes: tuple[str, ...] = ()  # about the submission as a whole

    @property
    def total(self) -> float:
        return sum(mark.points for mark in self.marks.values())


class Table:
    """Written a row at a time, so that stopping loses only the student in hand."""

    def __init__(self, file: TextIO, exercises: Sequence[str]) -> None:
        self._file, self._writer = file, csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        self._writer.writerow(["student", *exercises, "total", "notes"])

    def add(self, row: Row) -> None:
        reasons = (f"{name}: {mark.reason}" for name, mark in row.marks.items() if mark.reason)
        notes = " | ".join(one_line(note) for note in (*row.notes, *reasons))
        points = [*(mark.points for mark in row.marks.values()), row.total]
        numbers = [int(each) if each == int(each) else round(each, 6) for each in points]
        self._writer.writerow([_as_text(row.student), *numbers, _as_text(notes)])
        self._file.flush()


def one_line(note: str) -> str:
    """Short, and with nothing that a terminal would obey."""
    line = " ".join("".join(each if each.isprintable() else " " for each in note).split())
    is_long = len(line) > _MOST_CHARACTERS_OF_A_NOTE
    return f"{line[:_MOST_CHARACTERS_OF_A_NOTE]}..." if is_long else line


def _as_text(text: str) -> str:
    """
    >>> _as_text("=1+1"), _as_text("Ada")
    ("'=1+1", 'Ada')
    """
    return f"'{text}" if text.lstrip().startswith(_STARTS_OF_A_FORMULA) else text
