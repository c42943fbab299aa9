"""Some weights of a row, among the levels to which a format can round them."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from html import escape

import numpy as np

from labkit.packed import Quantized
from labkit.viz.canvas.colours import BLUE, EMPTY, INK, MUTED_INK, VERMILION
from labkit.viz.canvas.grid import svg_card
from labkit.viz.picture import Picture, draw

COLUMNS_SHOWN = 128
_WIDTH, _LEFT, _TOP, _BOTTOM, _PITCH, _LINE = 850, 66, 54, 374, 6, 17
_NOTE_COLUMNS = 125


@dataclass(frozen=True, eq=False, repr=False)
class Levels:
    """A matrix and its quantised form. `values` are those that a code can have."""

    name: str
    format: str
    weights: np.ndarray
    quantized: Quantized
    values: np.ndarray

    @cached_property
    def rounded(self) -> np.ndarray:
        return self.quantized.dequantize()

    @property
    def bits(self) -> float:
        """For each weight, with its share of the scales."""
        return 8 * self.quantized.nbytes / self.weights.size

    @property
    def error(self) -> float:
        """The length of (rounded - exact), over the length of exact."""
        exact = self.weights.astype(np.float64)
        return float(np.linalg.norm(self.rounded - exact) / (np.linalg.norm(exact) or 1))

    @property
    def became_zero(self) -> float:
        return float(np.mean((self.rounded == 0) & (self.weights != 0)))

    def __repr__(self) -> str:
        return (
            f"{self.format}: {self.bits:.2f} bits a weight, an error of {self.error:.1%}, and "
            f"{self.became_zero:.0%} of the weights became 0"
        )


@draw.register
def draw_levels(levels: Levels) -> Picture:
    """The columns around the largest weight, since that one sets its group's scale."""
    rows, columns = levels.weights.shape
    row, largest = divmod(int(abs(levels.weights).argmax()), columns)
    first = largest - largest % COLUMNS_SHOWN
    shown = range(first, min(first + COLUMNS_SHOWN, columns))
    exact, rounded = levels.weights[row, shown], levels.rounded[row, shown]
    reach = 1.15 * float(abs(exact).max()) or 1.0

    def heights(values: np.ndarray) -> np.ndarray:
        return np.round(_TOP + (_BOTTOM - _TOP) * (1 - values / reach) / 2, 1)

    places = _LEFT + _PITCH * (np.arange(len(shown)) + 0.5)
    points = list(zip(places, heights(exact), heights(rounded), strict=True))
    moves = "".join(f"M{x} {before:.1f}V{after:.1f}" for x, before, after in points)
    dots = "".join(f"M{x} {before:.1f}h0" for x, before, _ in points)
    parts = []
    for number, (start, stop, values) in enumerate(_groups(levels, row, shown)):
        x, width = _LEFT + _PITCH * (start - first), _PITCH * (stop - start)
        if number % 2 == 0:
            parts.append(f'<path d="M{x} {_TOP}h{width}V{_BOTTOM}H{x}z" fill="{EMPTY}"/>')
        lines = "".join(f"M{x} {y:.1f}h{width}" for y in heights(values[abs(values) <= reach]))
        parts.append(f'<path d="{lines}" stroke="#999" stroke-width="0.7"/>')
    parts += [
        f'<path d="{moves}" stroke="{VERMILION}" stroke-width="2"/>',
        f'<path d="{dots}" stroke="{BLUE}" stroke-width="4.5" stroke-linecap="round"/>',
    ]
    ticks = np.array([-1, 0, 1]) * abs(exact).max()
    for tick, y in zip(ticks, heights(ticks), strict=True):
        parts.append(_text(_LEFT - 6, y + 4, f"{tick:.3g}", 'text-anchor="end"'))

    about = f"{levels.name:.80}, row {row}, columns {shown[0]} to {shown[-1]}"
    note = (
        "Each blue dot is a weight, and its red line leads to the level that it is rounded to. "
        "Grey lines are the levels, and each band is a group with its own scale. The figures are "
        f"for the layer's first {rows} rows and {columns:,} columns."
    )
    notes = textwrap.wrap(note, _NOTE_COLUMNS)
    parts += [_text(10, 22, repr(levels), 'font-weight="bold"', INK), _text(10, 42, about)]
    parts += [_text(10, _BOTTOM + 22 + _LINE * at, line) for at, line in enumerate(notes)]
    height, font = _BOTTOM + 16 + _LINE * len(notes), 'font-family="sans-serif" font-size="13"'
    svg = svg_card(parts, _WIDTH, height, repr(levels), font, f"{levels}\n{about}\n{note}")
    return Picture.from_svg(svg, repr(levels))


def _groups(levels: Levels, row: int, shown: range) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each group's first column in view, the column after its last, and its levels."""
    quantized = levels.quantized
    scales, width = quantized.float_scales()[row], quantized.blocks.width or shown.stop
    zeros = None if quantized.zero_points is None else quantized.zero_points.unpack()[row]
    for group in range(shown[0] // width, shown[-1] // width + 1):
        values = levels.values.astype(float) - (0 if zeros is None else zeros[group])
        start, stop = max(group * width, shown.start), min((group + 1) * width, shown.stop)
        yield start, stop, values * scales[group]


def _text(x: float, y: float, words: str, style: str = "", ink: str = MUTED_INK) -> str:
    printable = "".join(each if each.isprintable() else "?" for each in words)
    return f'<text x="{x}" y="{y:.1f}" fill="{ink}" {style}>{escape(printable)}</text>'
