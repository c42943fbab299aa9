"""A lab's two views that change in place: the progress of long work, and a picture's sections."""

import threading
from collections.abc import Callable
from typing import Any, Self

import ipywidgets as widgets

from labkit.progress import Progress
from labkit.viz.picture import SECTION_BREAK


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
