"""Keeps a still of a lab in its notebook, and brings it up to date when the lab is at rest."""

import uuid
from collections.abc import Callable
from typing import Any

from IPython import get_ipython
from IPython.display import display

from labkit.viz.still import AS_TEXT, still_html

_REST_SECONDS = 0.5  # so that a slider being dragged does not send each picture twice


class Still:
    """An output of its own, since a change to the live lab's output would build that anew."""

    def __init__(self, content: Callable[[], tuple[str, str]]) -> None:
        """`content()` gives the settings as text, and the pictures as HTML."""
        self.own_class = f"labkit-still-{uuid.uuid4().hex}"
        self._content = content
        self._is_shown = False
        self._timeout: Any = None

    def show(self, update: bool = False) -> None:
        outputs = {"text/html": still_html(self.own_class, *self._content()), "text/plain": AS_TEXT}
        display(outputs, raw=True, display_id=self.own_class, update=update)
        self._is_shown = True

    def update_soon(self) -> None:
        loop = getattr(getattr(get_ipython(), "kernel", None), "io_loop", None)
        if not self._is_shown or loop is None:
            return
        if self._timeout is not None:
            loop.remove_timeout(self._timeout)
        self._timeout = loop.call_later(_REST_SECONDS, self.show, update=True)
