"""Shows the progress of a lab's work in a widget, once the work has turned out to be slow."""

import threading
from collections.abc import Callable
from typing import Any, Self

from labkit.progress import Progress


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
