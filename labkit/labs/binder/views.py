"""What a lab shows around its pictures: progress and failures."""

import html
import re
import threading
import traceback
from collections.abc import Callable
from typing import Any, Self

import ipywidgets as widgets

from labkit.errors import LabkitError
from labkit.progress import Progress

STALE = "<b>Stale.</b> A control has moved since this run. Run again to bring it up to date."

_OVERLAY = "position:absolute;z-index:1;padding:2px 12px;background:var(--jp-layout-color2, #eee)"
_ALERT = (
    "font-family:monospace;white-space:pre-wrap;word-break:normal;overflow-wrap:anywhere;"
    "line-height:1.4;border-left:4px solid #D55E00;padding:6px 10px"
)
_WITH_CARET = re.compile(r"^(.*)\n([ \u3000]*)\^$", re.MULTILINE)
_CULPRIT = "display:inline-block;vertical-align:top;text-align:center;white-space:pre"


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


class LabBox(widgets.VBox):
    """Jupyter saves a widget's repr, which would otherwise hold all of its children's."""

    def __repr__(self) -> str:
        return ""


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
    markup, done = "", 0
    for found in _WITH_CARET.finditer(message):
        markup += html.escape(message[done : found.start()]) + _pointed(found[1], len(found[2]))
        done = found.end()
    markup += html.escape(message[done:])
    classes = "tex2jax_ignore mathjax_ignore"
    return f'<pre role="alert" class="{classes}" style="{_ALERT}">{markup}</pre>'


def _pointed(line: str, column: int) -> str:
    """The caret hangs from its character, so it stays there in any font, and if the line wraps."""
    line = line.ljust(column + 1)
    before, culprit, after = map(html.escape, (line[:column], line[column], line[column + 1 :]))
    return f'{before}<span style="{_CULPRIT}"><mark>{culprit}</mark>\n<b>^</b></span>{after}'
