"""The Workbench's page: an explanation's pictures and text, and what confirmed it."""

import html
from collections.abc import Mapping
from typing import Any

from labkit.analysis.explain import Explanation, TilingReport
from labkit.bench.confirm import Confirmation
from labkit.layout import Tiling
from labkit.layout.table import rows_and_columns
from labkit.viz.canvas.links import qualified
from labkit.viz.picture import SECTION_BREAK, Picture, draw, text_html

# The page is several screens long, and a browser need not lay out those that are out of view.
_WHEN_IN_VIEW = "content-visibility:auto;contain-intrinsic-size:auto 700px"


@draw.register
def draw_explanation(explanation: Explanation, *, rows: Any = 8, columns: Any = 16) -> Picture:
    """The verdicts, then a section for each question. Source code stays text, to be copied.

    `rows` and `columns` are the window of the layout's offsets.
    """
    texts, banks = explanation.sections, explanation.banks
    tile, bits = explanation.tile, explanation.element_bits if banks else None
    sections = {"Offsets": draw(tile, element_bits=bits, rows=rows, columns=columns).html}
    if explanation.tilings:
        sections["Threads"] = _tilings_html(explanation.tilings, rows, columns)
    if banks:
        worst = max(banks.before, key=lambda report: report.ways)
        sections["Banks"] = text_html(texts["Banks"]) + draw(worst).html
    if "Fix" in texts:
        sections["Fix"] = draw(banks, steps=False).html + text_html(texts["Fix"])
    if copy := explanation.copy:
        sides = draw(copy, reasons=False).html
        if tile not in (copy.src, copy.dst) or rows_and_columns(tile) != rows_and_columns(copy.src):
            sides = qualified(sides, "element", "copied")  # its coordinates are not the tile's
        sections["Copy"] = sides + text_html(texts["Copy"])
    return _page(explanation.headlines, explanation.notes, sections)


@draw.register
def draw_tiling_report(report: TilingReport, *, rows: Any = 16, columns: Any = 32) -> Picture:
    sections = {"Threads": _tilings_html(report.tilings, rows, columns)}
    return _page(report.verdicts, report.notes, sections)


def _tilings_html(tilings: Mapping[str, Tiling], rows: Any, columns: Any) -> str:
    parts = []
    for name, tiling in tilings.items():
        holders, role = draw(tiling, rows=rows, columns=columns).html, name.partition(" ")[0]
        is_an_access = role in ("write", "read")
        if is_an_access:
            holders = qualified(holders, "thread", role)
        # An MMA's operands are different matrices, and a stack is drawn with other coordinates.
        if len(tiling.shape) > 2 or (len(tilings) > 2 and not is_an_access):
            holders = qualified(holders, "element", html.escape(name))
        parts += [text_html(name), holders]
    return "".join(parts)


def _page(verdicts: list[str], notes: tuple[str, ...], sections: dict[str, str]) -> Picture:
    parts = [f"<b>{text_html(line)}</b>" for line in verdicts]
    parts += [f"<div>{html.escape(note)}</div>" for note in notes]
    parts += [
        f'{SECTION_BREAK}<details open style="{_WHEN_IN_VIEW}">'
        f"<summary><b>{heading}</b></summary>{body}</details>"
        for heading, body in sections.items()
    ]
    return Picture.from_html("".join(parts), verdicts[0])


@draw.register
def draw_confirmation(confirmation: Confirmation) -> Picture:
    parts = [draw(confirmation.banks).html] if confirmation.banks else []
    parts.append(text_html("\n".join(confirmation.lines)))
    if confirmation.estimates:
        parts.append(draw(confirmation.estimates).html)
    if confirmation.bandwidth:
        parts.append(draw(confirmation.bandwidth).html)
    return Picture.from_html("".join(parts), "predictions beside the SASS and the measurements")
