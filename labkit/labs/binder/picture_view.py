"""The widget that shows a lab's picture, and lets its cells be clicked or reached by keys."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from labkit.viz.canvas.links import Places, places_of


class PictureView(anywidget.AnyWidget):
    """`value` is HTML. Cells light up in the browser, and only a press is sent back to Python.

    While the view is on the page, it hides the element whose class is `replaces`.
    """

    # As text: given a path, anywidget would watch a checkout's files for changes.
    _esm = Path(__file__).with_suffix(".js").read_text("utf-8")
    _css = Path(__file__).with_suffix(".css").read_text("utf-8")

    value = traitlets.Unicode().tag(sync=True)
    hint = traitlets.Unicode().tag(sync=True)  # what a press does
    replaces = traitlets.Unicode().tag(sync=True)

    def on_press(self, callback: Callable[[Places], None]) -> None:
        """After a click, Enter or Space, call with the places of the cell's links."""

        def receive(_view: Any, message: dict[str, Any], _buffers: Any) -> None:
            callback(places_of(message["pressed"]))

        self.on_msg(receive)
