"""Pictures of estimated times: one launch by resource, and several beside their measurements."""

import textwrap
from collections.abc import Iterable
from html import escape

from labkit.analysis.timing.by_hand import ByHand
from labkit.analysis.timing.report import Estimate, PlanEstimate, time_text
from labkit.analysis.timing.table import TimeRow, TimeTable
from labkit.phrases import counted, numbered
from labkit.viz.canvas.colours import ALARM, BLUE, GREY, INK, MUTED_INK, ORANGE, PAPER, VERMILION
from labkit.viz.picture import Picture, draw

_BAR_PIXELS = 280
_SMALLEST_SHOWN = 0.02  # of the whole time
_QUOTED_CHARACTERS = 100
_CELL = "padding:1px 12px 1px 0;text-align:left;border:0;white-space:nowrap"


@draw.register
def draw_estimate(estimate: Estimate) -> Picture:
    """A bar for each resource, the lines behind the longest, and the occupancy."""
    return _picture([_heading(estimate), *_launch(estimate), *_remarks(estimate)], estimate.summary)


@draw.register
def draw_plan_estimate(plan: PlanEstimate) -> Picture:
    """The longest launch in full, and a line for each other."""
    parts = [*_plan(plan), *(part for each in plan.launches for part in _remarks(each))]
    return _picture(parts, plan.main.summary)


@draw.register
def draw_time_table(table: TimeTable) -> Picture:
    """A bar for each estimate and each measurement. Under them, each estimate unfolds."""
    times = [row.estimate.seconds for row in table.rows if row.estimate]
    longest = max([*times, *(row.measured_seconds or 0 for row in table.rows)], default=0)
    rows = [line for row in table.rows for line in _time_rows(row, longest, table.chosen)]
    parts = [_paragraph(table.headline, "font-weight:bold"), _table(rows)]
    parts += [_paragraph(table.conclusion)] if table.conclusion else []
    parts += [_paragraph(note, f"color:{MUTED_INK}") for note in table.notes]
    for row in table.rows:
        if row.launches and not row.is_brief:
            summary = f"<summary>Where the time goes: {escape(row.label)}</summary>"
            inside = "".join(_plan(PlanEstimate(row.launches)))
            state = " open" * (row.label == table.chosen)
            inside = f'<div style="margin:0 0 8px 1.2em">{inside}</div>'
            parts.append(f"<details{state}>{summary}{inside}</details>")
    return _picture(parts, table.headline)


@draw.register
def draw_by_hand(by_hand: ByHand) -> Picture:
    rows = []
    for resource, working in by_hand.rules.items():
        colour = VERMILION if resource == by_hand.limit else GREY
        bar = _bar(working.seconds / by_hand.seconds, colour)
        rows.append(_row(resource, time_text(working.seconds), bar, str(working)))
    whole = f"the longest, and {time_text(by_hand.launch_seconds)} for the launch"
    rows.append(
        _row("all together", time_text(by_hand.seconds), _bar(1, BLUE), whole, gap_pixels=5)
    )
    parts = [_heading(by_hand), _table(rows), _paragraph(f"Occupancy: {by_hand.occupancy}.")]
    return _picture(parts, by_hand.summary)


def _time_rows(row: TimeRow, longest: float, chosen: str) -> list[str]:
    label = f"<b>{escape(row.label)}</b>" if row.label == chosen else escape(row.label)
    bar, limit = "", ""
    if row.estimate is not None:
        bar = _bar(row.estimate.seconds / longest, BLUE)
        limit = escape(f"limited by {row.estimate.limit}")
    rows = [_row(label, "estimate", row.estimate_text, bar, limit, gap_pixels=5)]
    if (measured := row.measured_seconds) is not None:
        rows.append(_row("", "measured", time_text(measured), _bar(measured / longest, ORANGE), ""))
    return rows


def _plan(plan: PlanEstimate) -> list[str]:
    parts = [_heading(plan.main), *_launch(plan.main)]
    if others := [each for each in plan.launches if each is not plan.main]:
        whole = f"An estimate of {time_text(plan.seconds)} for {len(plan.launches)} launches."
        listed = ", ".join(f"{each.name} ({time_text(each.seconds)})" for each in others)
        parts.insert(0, _paragraph(f"{whole} Beside the longest, drawn here: {listed}."))
    return parts


def _heading(estimate: Estimate | ByHand) -> str:
    return _paragraph(f"{estimate.summary}.", "font-weight:bold")


def _launch(estimate: Estimate) -> list[str]:
    sample = f"{estimate.sampled_blocks:,} of {counted(estimate.blocks, 'block')}"
    origin = f"Estimated for a cold cache, from {sample} and rates measured {estimate.card.date}."
    return [
        _paragraph("The resources work at the same time. Each alone would need:"),
        _table(_resource_rows(estimate)),
        *_blamed_lines(estimate),
        _paragraph(f"Occupancy: {estimate.occupancy}."),
        _paragraph(origin, f"color:{MUTED_INK}"),
    ]


def _resource_rows(estimate: Estimate) -> list[str]:
    longest = max(estimate.seconds, *estimate.times.values())
    rows = []
    for resource, seconds in sorted(estimate.times.items(), key=lambda item: -item[1]):
        is_limit = resource == estimate.limit
        if is_limit or seconds >= _SMALLEST_SHOWN * estimate.seconds:
            name = f"<b>{resource}</b> (the limit)" if is_limit else resource
            bar = _bar(seconds / longest, VERMILION if is_limit else GREY)
            rows.append(_row(name, time_text(seconds), bar, _line_numbers(estimate, resource)))
    whole = _bar(estimate.seconds / longest, BLUE)
    return [*rows, _row("all together", time_text(estimate.seconds), whole, "", gap_pixels=5)]


def _line_numbers(estimate: Estimate, resource: str) -> str:
    """Their text shows under the pointer."""
    if not (shares := estimate.largest_lines(resource)):
        return ""
    hover = escape("\n".join(map(str, shares)))
    numbers = numbered("line", sorted(each.line for each in shares))
    return f'<span title="{hover}" style="color:{MUTED_INK}">{numbers}</span>'


def _blamed_lines(estimate: Estimate) -> list[str]:
    rows = []
    for each in estimate.largest_lines(estimate.limit):
        text = escape(textwrap.shorten(each.text, _QUOTED_CHARACTERS, placeholder=" ..."))
        code = f'<span style="font-family:monospace;white-space:normal">{text}</span>'
        rows.append(_row(f"{each.share:.0%}", f"line {each.line}", code))
    return [_paragraph(f"The time of {estimate.limit} comes from:"), _table(rows)] if rows else []


def _remarks(estimate: Estimate) -> list[str]:
    problems = [_paragraph(str(each), f"color:{ALARM}") for each in estimate.problems]
    return [*problems, *map(_paragraph, estimate.notes)]


def _bar(fraction: float, colour: str) -> str:
    pixels = max(round(_BAR_PIXELS * fraction), 1)
    bar = f'<div style="width:{pixels}px;height:12px;background:{colour}"></div>'
    return f'<div style="width:{_BAR_PIXELS}px">{bar}</div>'


def _paragraph(text: str, style: str = "") -> str:
    return f'<p style="margin:6px 0 2px;white-space:pre-wrap;{style}">{escape(text)}</p>'


def _row(*cells: str, gap_pixels: int = 0) -> str:
    style = f"{_CELL};padding-top:{gap_pixels}px" if gap_pixels else _CELL
    markup = "".join(f'<td style="{style}">{cell}</td>' for cell in cells)
    return f'<tr style="background:{PAPER}">{markup}</tr>'


def _table(rows: Iterable[str]) -> str:
    style = "border-collapse:collapse;table-layout:auto;margin:0 0 0 1em;font:inherit;color:inherit"
    return f'<table style="{style}">{"".join(rows)}</table>'


def _picture(parts: Iterable[str], description: str) -> Picture:
    style = f"background:{PAPER};color:{INK};padding:4px 10px 8px;font:13px/1.35 sans-serif"
    markup = f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{"".join(parts)}</div>'
    return Picture.from_html(markup, description)
