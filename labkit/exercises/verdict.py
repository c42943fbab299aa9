"""`Verdict`: what a check found."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from typing import Literal

from labkit.analysis.timing.table import TimeTable
from labkit.viz.canvas.colours import ALARM
from labkit.viz.picture import Picture, draw

Status = Literal["passed", "wrong", "costly", "unattempted"]

_HEADLINE_AND_COLOUR = {
    "passed": ("Passed.", "#44bb99"),
    "wrong": ("Not yet.", ALARM),
    "costly": ("Right, but it costs too much.", "#ee8866"),
    "unattempted": ("Not attempted.", "#999999"),
}


@dataclass(frozen=True, repr=False)
class Verdict:
    """True if passed. Otherwise the message and pictures show the smallest case that failed."""

    status: Status
    message: str
    pictures: tuple[Picture, ...] = ()
    estimate_times: Callable[[], TimeTable] | None = field(default=None, compare=False)

    @cached_property
    def times(self) -> TimeTable | None:
        """For a right answer to an exercise about speed. It is worked out only when it is shown."""
        return self.estimate_times() if self.estimate_times else None

    def __bool__(self) -> bool:
        return self.status == "passed"

    def __repr__(self) -> str:
        return f"{_HEADLINE_AND_COLOUR[self.status][0]} {self.message}"

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display({"text/html": _banner(self), "text/plain": repr(self)}, raw=True)
        for picture in self.pictures:
            display(picture)
        if self.times is not None:
            display(draw(self.times))


@draw.register
def draw_verdict(verdict: Verdict) -> Picture:
    pictures = "".join(picture.html for picture in verdict.pictures)
    pictures += draw(verdict.times).html if verdict.times else ""
    return Picture.from_html(_banner(verdict) + pictures, repr(verdict))


def _banner(verdict: Verdict) -> str:
    headline, colour = _HEADLINE_AND_COLOUR[verdict.status]
    style = f"border-left:6px solid {colour};padding:4px 10px;white-space:pre-wrap"
    message = re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(verdict.message))
    return (
        f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">'
        f"<b>{headline}</b> {message}</div>"
    )
