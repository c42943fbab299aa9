"""How large a layout or a shape is."""

from typing import Any

from labkit.layout.kinds import AnyLayout
from labkit.layout.layout import Layout


def size(layout: Any) -> int:
    """How many coordinates a layout or a shape has.

    >>> size(Layout((4, (2, 3)))), size((4, 8))
    (24, 32)
    """
    return _as_layout(layout).size


def cosize(layout: Any) -> int:
    """How many elements of memory a layout spans, gaps included.

    >>> cosize(Layout((4, 4), (1, 5)))
    19
    """
    return _as_layout(layout).cosize


def _as_layout(layout: Any) -> AnyLayout:
    return layout if isinstance(layout, AnyLayout) else Layout(layout)
