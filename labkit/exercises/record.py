"""A learner's progress: which exercises they have passed, kept between restarts.

Each exercise has a small file of its own, so two open notebooks cannot undo each other's record.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from pathlib import Path

import platformdirs

from labkit.paths import typed_path

PASSED, TRIED, NEW = "passed", "tried", "not tried"

_MARK_AND_COLOUR = {PASSED: ("✓", "#44bb99"), TRIED: ("…", "#ee8866"), NEW: ("", "#999999")}


@dataclass(frozen=True, repr=False)
class Progress:
    """For each lesson, whether each exercise is "passed", "tried" or "not tried"."""

    lessons: Mapping[str, Mapping[str, str]]

    @property
    def passed(self) -> int:
        return sum(_count_passed(states) for states in self.lessons.values())

    @property
    def headline(self) -> str:
        return f"You have passed {self.passed} of {sum(map(len, self.lessons.values()))} exercises."

    def __repr__(self) -> str:
        lines = (f"{name}: {_score(states)}" for name, states in self.lessons.items())
        return "\n".join([self.headline, *lines])

    def _repr_html_(self) -> str:
        rows = ""
        for lesson, states in self.lessons.items():
            tags = " ".join(_tag(name, state) for name, state in states.items())
            cells = (escape(lesson), _score(states).replace(" ", "&nbsp;"), tags)
            row = "".join(f'<td style="text-align:left">{cell}</td>' for cell in cells)
            rows += f"<tr>{row}</tr>"
        key = "A ✓ marks those that you have passed, and … those that you have tried."
        table = f'<table style="table-layout:auto;margin-left:0">{rows}</table>'
        return f"<p><b>{self.headline}</b> {key}</p>{table}"


def record_folder() -> Path:
    """In the learner's copy of the course, or with none, among their own data."""
    if chosen := os.environ.get("LABKIT_PROGRESS_DIR"):
        return typed_path(chosen)
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / ".labkit.json").is_file():
            return folder / ".labkit-progress"
    return platformdirs.user_data_path("labkit") / "progress"


def note(key: str, state: str) -> None:
    """A pass is never taken back, so a learner can go on experimenting."""
    folder = record_folder()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{key}.{state}").touch()


def state_of(key: str) -> str:
    with suppress(OSError):
        for state in (PASSED, TRIED):
            if (record_folder() / f"{key}.{state}").exists():
                return state
    return NEW


def _count_passed(states: Mapping[str, str]) -> int:
    return list(states.values()).count(PASSED)


def _score(states: Mapping[str, str]) -> str:
    return f"{_count_passed(states)} of {len(states)}"


def _tag(name: str, state: str) -> str:
    mark, colour = _MARK_AND_COLOUR[state]
    style = f"display:inline-block;margin:1px;padding:0 6px;border:1px solid {colour};"
    style += "border-radius:9px" + (f";background:{colour}44" if mark else "")
    return f'<span style="{style}" title="{state}">{mark} {escape(name)}</span>'
