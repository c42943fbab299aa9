"""Lines and points on logarithmic axes, as SVG.

These are the charts that a lab redraws at each move of a control. matplotlib alone would take
longer than a whole redraw may.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
from numpy.typing import ArrayLike

from labkit.viz.canvas.colours import INK, MUTED_INK
from labkit.viz.canvas.grid import svg_card

_WIDTH, _LINE = 820, 17
_LEFT, _RIGHT, _TOP, _BOTTOM = 84, 620, 36, 300  # of the plot's frame
_INSET = 8  # between the frame and the outermost ticks
_MOST_DECADES_LABELLED = 9

# Each is drawn from its centre. With the dashes, they tell series apart without colour.
_MARKERS = {
    "none": "",
    "dot": "h0",
    "circle": "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
    "disc": "m-6 0a6 6 0 1 0 12 0a6 6 0 1 0-12 0",
    "square": "m-3-3h6v6h-6z",
    "diamond": "m0-4l4 4-4 4-4-4z",
    "triangle": "m0-3l3 5h-6z",
    "cross": "m-3-3l6 6m0-6l-6 6",
}


@dataclass(frozen=True)
class Axis:
    """It runs from its least tick to its greatest. A value beyond them is drawn at that end."""

    label: str
    ticks: Mapping[float, str]

    def pixels(self, values: ArrayLike, start: int, end: int) -> np.ndarray:
        low, high = min(self.ticks), max(self.ticks)
        shares = np.log(np.clip(values, low, high) / low) / (math.log(high / low) or 1)
        return np.round(start + shares * (end - start), 1)


@dataclass(frozen=True, eq=False)
class Series:
    """Joined points have a line, which is dashed if they have no marker."""

    label: str
    x: ArrayLike
    y: ArrayLike
    colour: str
    marker: str
    joined: bool = False


def decades(values: ArrayLike) -> dict[float, str]:
    """Labelled powers of ten that enclose the positive `values`.

    >>> list(decades([0.02, 7]).values())
    ['0.01', '0.1', '1', '10']
    """
    powers = np.log10(values) if np.size(values) else np.zeros(1)
    low, high = math.floor(powers.min()), math.ceil(powers.max())
    step = max(1, math.ceil((high - low) / _MOST_DECADES_LABELLED))
    return {10.0**power: f"{10.0**power:g}" for power in range(low, high + step, step)}


def log_plot_svg(title: str, x: Axis, y: Axis, series: Sequence[Series], note: str) -> str:
    """One SVG document, with the legend at the right and the note below. All text is escaped."""
    across, up = (_LEFT + _INSET, _RIGHT - _INSET), (_BOTTOM - _INSET, _TOP + _INSET)
    parts = [_text(title, _LEFT, _TOP - 12, 'font-weight="bold"')]
    for tick, label in x.ticks.items():
        at = float(x.pixels(tick, *across))
        parts.append(f'<path d="M{at} {_TOP}V{_BOTTOM}" stroke="#e4e4e4"/>')
        parts.append(_text(label, at, _BOTTOM + _LINE, 'text-anchor="middle"'))
    for tick, label in y.ticks.items():
        at = float(y.pixels(tick, *up))
        parts.append(f'<path d="M{_LEFT} {at}H{_RIGHT}" stroke="#e4e4e4"/>')
        parts.append(_text(label, _LEFT - 6, at + 4, 'text-anchor="end"'))
    parts += [
        f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}" fill="none" stroke="{INK}"/>',
        _text(x.label, (_LEFT + _RIGHT) / 2, _BOTTOM + 2 * _LINE + 2, 'text-anchor="middle"'),
        _text(y.label, -(_TOP + _BOTTOM) / 2, 18, 'text-anchor="middle" transform="rotate(-90)"'),
    ]

    for row, each in enumerate(series):
        points = np.column_stack([x.pixels(each.x, *across), y.pixels(each.y, *up)])
        parts.append(_line(each, points) + _markers(each, points))
        level = _TOP + _INSET + row * (_LINE + 4)
        parts.append(_line(each, np.array([(_RIGHT + 10, level), (_RIGHT + 34, level)])))
        parts.append(_markers(each, np.array([(_RIGHT + 22, level)])))
        parts.append(_text(each.label, _RIGHT + 40, level + 4))

    height = _BOTTOM + 3 * _LINE + 8
    for line in note.splitlines():
        parts.append(_text(line, _LEFT, height, f'fill="{MUTED_INK}" font-size="12"'))
        height += _LINE
    font = 'font-family="DejaVu Sans,sans-serif" font-size="13"'
    return svg_card(parts, _WIDTH, height, title, font, f"{title}\n{' '.join(note.split())}")


def _text(text: str, x: float, y: float, attributes: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" {attributes}>{escape(text)}</text>'


def _line(series: Series, points: np.ndarray) -> str:
    if not series.joined:
        return ""
    dashes = "6 4" if series.marker == "none" else "none"
    return (
        f'<polyline points="{" ".join(f"{x:g},{y:g}" for x, y in points)}" fill="none" '
        f'stroke="{series.colour}" stroke-width="2" stroke-dasharray="{dashes}"/>'
    )


def _markers(series: Series, points: np.ndarray) -> str:
    # One path for all, and one marker a pixel, keep thousands of points small and quick.
    pixels = dict.fromkeys(map(tuple, np.rint(points).astype(int).tolist()))
    path = "".join(f"M{x} {y}{_MARKERS[series.marker]}" for x, y in pixels)
    return (
        f'<path d="{path}" fill="{series.colour}" stroke="{series.colour}" '
        f'stroke-width="{3 if series.marker == "dot" else 1}" stroke-linecap="round"/>'
    )
