"""What a lab shows around its pictures: progress, failures, and sections that change in place."""

import html
import threading
import traceback
from collections.abc import Callable
from typing import Any, Self

import ipywidgets as widgets

from labkit.errors import LabkitError
from labkit.progress import Progress
from labkit.viz.picture import SECTION_BREAK

STALE = "<b>Stale.</b> A control has moved since this run. Run again to bring it up to date."

_OVERLAY = "position:absolute;z-index:1;padding:2px 12px;background:var(--jp-layout-color2, #eee)"
_ALERT = "white-space:pre-wrap;line-height:1.4;border-left:4px solid #D55E00;padding:6px 10px"


class ProgressView:
    """Within `with`, `status` shows what was last told, from `after_seconds` on.

    Quick work sends the browser nothing: each update would cost it a frame, and would flicker.
    """

    def __init__(
        self, status: Any, as_html: Callable[[Progress], str], after_seconds: float = 0
    ) -> None:
        self.latest = Progress()
        self._status, self._as_html, self._after_seconds = status, as_html, after_seconds
        self._is_shown = False
        self._lock = threading.RLock()
        self._timer = threading.Timer(after_seconds, self._begin_showing)

    def tell(self, progress: Progress) -> None:
        with self._lock:
            self.latest = progress
            if self._is_shown:
                self._status.value = self._as_html(progress)

    def __enter__(self) -> Self:
        if self._after_seconds:
            self._timer.start()
        else:
            self._begin_showing()
        return self

    def __exit__(self, *_: object) -> None:
        if self._after_seconds:
            self._timer.cancel()
            self._timer.join()  # or it might show the bar after the lab has taken it away

    def _begin_showing(self) -> None:
        with self._lock:
            self._is_shown = True
            self.tell(self.latest)


class SectionsView:
    """`value` is the whole HTML. An unchanged section also stays as the user folded it."""

    def __init__(self) -> None:
        self.widget = widgets.VBox()
        self._value = ""

    @property
    def value(self) -> str:
        return self._value

    @value.setter
    def value(self, markup: str) -> None:
        self._value = markup
        sections = markup.split(SECTION_BREAK)
        missing = len(sections) - len(self.widget.children)
        self.widget.children += tuple(widgets.HTML(layout={"margin": "0"}) for _ in range(missing))
        for number, view in enumerate(self.widget.children):
            view.value = sections[number] if number < len(sections) else ""


def working(progress: Progress) -> str:
    """A bar with no value keeps moving by itself, however busy the kernel is."""
    filled = f' value="{progress.done}" max="{progress.total}"' if progress.total > 1 else ""
    doing = html.escape(str(progress) or "working")
    return (
        f'<span role="status"><progress{filled} style="vertical-align:middle"></progress> '
        f"{doing[0].upper()}{doing[1:]}… To stop, press ■ in the toolbar.</span>"
    )


def working_overlay(progress: Progress) -> str:
    return f'<div style="{_OVERLAY}">{working(progress)}</div>'


def interrupted(progress: Progress, way_on: str) -> str:
    when = f" while {html.escape(str(progress))}" if str(progress) else ""
    return f'<span role="alert"><b>Interrupted</b>{when}. {way_on}</span>'


def failure(error: BaseException) -> str:
    """A refusal is its message alone. Anything else is a fault, and keeps its traceback."""
    is_refusal = isinstance(error, LabkitError)
    message = str(error) if is_refusal else "".join(traceback.format_exception(error))
    return f'<pre role="alert" style="{_ALERT}">{html.escape(message)}</pre>'
