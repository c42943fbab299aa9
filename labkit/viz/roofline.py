"""A roofline: the ceiling against operations a byte, with one problem marked on it."""

import html
import math
import textwrap

from labkit.analysis.roofline import Roofline
from labkit.viz.charts import BLUE, GREY, VERMILION
from labkit.viz.picture import Picture, draw

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 720, 70, 690, 56, 236
_X_DECADES, _Y_DECADES = range(6), range(6)  # 1 to 100,000 on both axes


@draw.register
def draw_roofline(line: Roofline) -> Picture:
    """Plain SVG, since a lab redraws it on every move of a control."""
    intensity = line.operations / line.nbytes
    slope = line.memory_gb_per_s / 1e3
    ridge = line.instruction_rate / slope
    parts = [
        _text(8, 18 + 16 * row, words) for row, words in enumerate(textwrap.wrap(str(line), 105))
    ]
    for decade in _X_DECADES:
        x = _x(10**decade)
        parts.append(f'<path d="M{x} {_TOP}V{_BOTTOM}" stroke="#e4e4e4"/>')
        parts.append(_text(x, _BOTTOM + 15, f"{10**decade:,}", "middle", 11))
    for decade in _Y_DECADES:
        y = _y(10**decade)
        parts.append(f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="#e4e4e4"/>')
        parts.append(_text(_LEFT - 6, y + 4, f"{10**decade:,}", "end", 11))

    roof_y = _y(line.instruction_rate)
    roof = f"M{_LEFT} {_y(slope)}L{_x(ridge)} {roof_y}H{_RIGHT}"
    x, y = _x(intensity), _y(line.ceiling)
    parts += [
        f'<path d="{roof}" fill="none" stroke="{BLUE}" stroke-width="2.5"/>',
        f'<path d="M{x} {y}V{_BOTTOM}" stroke="{GREY}" stroke-dasharray="4"/>',
        f'<circle cx="{x}" cy="{y}" r="6" fill="{VERMILION}"/>',
        _text(_RIGHT, roof_y - 9, f"{line.instruction}: {line.instruction_rate:,.0f}", "end"),
        _text(_LEFT + 8, _BOTTOM - 6, f"slope: memory, {line.memory_gb_per_s:,.0f} GB/s"),
        _text(_LEFT + 8, _TOP + 14, line.unit),
        _text(_WIDTH / 2, _BOTTOM + 32, f"operations a byte: {intensity:,.0f} here", "middle"),
    ]
    footer = textwrap.wrap(f"Predicted from rates {line.origin}", 125)
    parts += [_text(8, _BOTTOM + 52 + 13 * row, words, size=10) for row, words in enumerate(footer)]
    height = _BOTTOM + 48 + 13 * len(footer)
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'font-family="sans-serif"><rect width="100%" height="100%" fill="white"/>'
        f"{''.join(parts)}</svg>"
    )
    return Picture.from_svg(svg, str(line))


def _x(intensity: float) -> float:
    share = min(max(math.log10(intensity) / _X_DECADES[-1], 0), 1)
    return round(_LEFT + share * (_RIGHT - _LEFT), 1)


def _y(rate: float) -> float:
    share = min(max(math.log10(rate) / _Y_DECADES[-1], 0), 1)
    return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)


def _text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    style = f'text-anchor="{anchor}" font-size="{size}" fill="#222"'
    return f'<text x="{x}" y="{y}" {style}>{html.escape(words)}</text>'
