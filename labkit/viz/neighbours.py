"""A nearest-neighbour search's recall, memory and speed, as a table."""

from datetime import date
from html import escape

from labkit.bench.results import figure_text
from labkit.ops.neighbours import Footprint, SearchReport
from labkit.provenance import FRESH
from labkit.viz.picture import Picture, draw

_CELL = 'style="padding:2px 14px 2px 0;text-align:left"'


@draw.register
def draw_footprint(footprint: Footprint) -> Picture:
    return Picture.from_html(f"<p>{footprint}</p>", str(footprint))


@draw.register
def draw_search(report: SearchReport) -> Picture:
    size = report.footprint
    reranked = f"the codes' best {report.shortlist:,}, reranked in float32"
    rows = [
        ("recall", "by the codes alone", f"{report.recall:.1%}"),
        ("", reranked, f"{report.reranked_recall:.1%}"),
        ("memory", f"{size.dimensions:,} float32 an item", f"{size.float_bytes:,} bytes"),
        ("", f"{size.bits:,} bits an item", f"{size.code_bytes:,} bytes"),
    ]
    for index, (name, speed) in enumerate(report.pairs_per_second.items()):
        figure = f"{figure_text(speed / 1e6)} million pairs a second"
        rows.append(("" if index else "speed", name, figure))
    body = "".join(
        f"<tr><th {_CELL}>{heading}</th><td {_CELL}>{escape(name)}</td>"
        f"<td {_CELL}>{figure}</td></tr>"
        for heading, name, figure in rows
    )
    title = f"The {report.neighbours} nearest of {size.items:,} items, for {report.queries} queries"
    return Picture.from_html(
        f'<p><b>{title}</b></p><table style="margin:0;table-layout:auto">{body}</table>'
        f"<p>Speeds {FRESH}, on {date.today()}. "
        "They include choosing the best rows, but not making the codes.</p>"
        + (draw(report.estimates).html if report.estimates else ""),
        title,
    )
