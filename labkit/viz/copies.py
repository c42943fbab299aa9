"""The picture of a copy plan: its vectors on both sides, and what limits their width."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from labkit.analysis import CopyPlan
from labkit.analysis.copy.limits import SIDES, WIDEST_BITS
from labkit.analysis.copy.vectors import MAX_COUNTED_VECTORS, Traffic, group_elements
from labkit.layout import AnyLayout
from labkit.layout.table import offset_grid, rows_and_columns
from labkit.viz.canvas.colours import ALARM, EMPTY, HUES, category_fill
from labkit.viz.canvas.grid import Cell, Grid, grid_svg
from labkit.viz.canvas.links import link
from labkit.viz.canvas.window import window
from labkit.viz.picture import Picture, draw

_WINDOW = (4, 16)
_LONGEST_DRAWN_RUN = 24
_ALLOWED = category_fill(5)


@draw.register
def draw_plan(
    plan: CopyPlan, *, reasons: bool = True, rows: Any = None, columns: Any = None
) -> Picture:
    """Both tiles, coloured by vector; the widths that each limit allows; with `reasons`, why."""
    grids = [
        _tile(plan, side, layout, rows, columns)
        for side, layout in zip(SIDES, (plan.src, plan.dst), strict=True)
    ]
    if plan.src == plan.dst:
        grids = [replace(grids[0], title=f"source and destination {plan.src}")]
    if plan.body_and_tail and plan.common_run <= _LONGEST_DRAWN_RUN and plan.vectors.per_group == 1:
        grids.append(_one_run(plan))
    limits = _limits(plan)
    grids.append(replace(limits, notes=plan.findings) if reasons else limits)
    return Picture.from_svg(grid_svg(*grids), plan.summary)


def draw_plans(plans: Mapping[str, CopyPlan]) -> Picture:
    """A table of several plans: the width, what limits it, and the sectors a request."""

    def sectors(traffic: Traffic) -> Cell:
        return Cell(f"{traffic.sectors:.3g} (ideal {traffic.ideal:.3g})", fill(traffic.coalesced))

    def fill(is_best: bool) -> str:
        return _ALLOWED if is_best else EMPTY

    cells = [
        [
            Cell(str(plan.vector_bits), fill(not plan.limits)),
            Cell(", ".join(plan.limited_by)),
            sectors(plan.reads),
            sectors(plan.writes),
        ]
        for plan in plans.values()
    ]
    headings = ["vector bits", "limited by", "sectors read", "sectors written"]
    grid = Grid(cells, "Predicted, for a warp's request", list(plans), headings)
    return Picture.from_svg(grid_svg(grid), grid.title)


def _tile(plan: CopyPlan, side: str, layout: AnyLayout, rows: Any, columns: Any) -> Grid:
    height, width = rows_and_columns(layout)
    group = group_elements(plan.vector_bits, plan.element_bits)
    rows = min(max(_WINDOW[0], group), 8) if rows is None else rows
    shown = window(height, width, rows, _WINDOW[1] if columns is None else columns)
    indices = np.add.outer(np.array(shown.rows), height * np.array(shown.columns))
    # Vectors are aligned, so the destination's offset says which one an element travels in.
    vectors = plan.dst(indices) // group
    colours = np.unique(vectors, return_inverse=True)[1].reshape(vectors.shape)
    colours += colours // HUES  # or rows of 8 or 16 vectors would draw columns of one hue
    offsets = offset_grid(layout, shown.rows, shown.columns)

    movers, source_height = _movers(plan, group, vectors), rows_and_columns(plan.src)[0]

    def cell(offset: int, colour: int, index: int, vector: int) -> Cell:
        fill = category_fill(colour) if group > 1 else EMPTY
        shows = (link("element", index % source_height, index // source_height),)
        hover = f"index {index}: {side} offset {offset}"
        return Cell(str(offset), fill, hover, shows=shows, groups=movers.get(vector, ()))

    tables = (table.tolist() for table in (offsets, colours, indices, vectors))
    cells = [
        [cell(*element) for element in zip(*row, strict=True)] for row in zip(*tables, strict=True)
    ]
    moves = "Neighbours of one colour move together." if group > 1 else "Each element moves alone."
    notes = [f"A cell shows its offset. {moves}", *shown.notes]
    return Grid(
        cells,
        title=f"{side} {layout}",
        row_labels=shown.rows if layout.rank > 1 else (),
        column_labels=shown.columns,
        notes=notes if side == SIDES[0] else (),
    )


def _movers(plan: CopyPlan, group: int, wanted: Any) -> dict[int, tuple[str, ...]]:
    """The thread that moves each of the `wanted` vectors, which are numbered by their place."""
    vectors = plan.vectors
    places = vectors.dst(np.arange(min(vectors.dst.size, MAX_COUNTED_VECTORS))) // group
    threads = vectors.threads or len(places)
    return {
        int(places[turn]): (link("copying thread", turn % threads),)
        for turn in np.flatnonzero(np.isin(places, wanted)).tolist()
    }


def _one_run(plan: CopyPlan) -> Grid:
    """A run cut three ways: all wide, which fails; as planned; and as a body with a tail."""
    assert plan.body_and_tail
    run, bits = plan.common_run, plan.element_bits
    wide, narrow = (group_elements(part.bits, bits) for part in plan.body_and_tail)
    body, overshoot = run - run % wide, -run % wide

    def vectors(elements: int, each: int, first_colour: int = 0) -> list[Cell]:
        return [
            Cell(f"{each * bits}", category_fill(first_colour + number), span=each)
            for number in range(elements // each)
        ]

    failing = Cell("overruns", ALARM, f"{overshoot} elements past the end", span=wide)
    return Grid(
        [
            [*vectors(body, wide), failing],
            vectors(run, narrow),
            [*vectors(body, wide), *vectors(run - body, narrow, body // wide)],
        ],
        title=f"One run of {run} elements, in vectors of so many bits",
        row_labels=[f"recast to {wide * bits}", "as planned", "body and tail"],
        column_labels=[*range(run), *["-"] * overshoot],
        column_width=36,
    )


def _limits(plan: CopyPlan) -> Grid:
    narrowest = min(8, plan.vector_bits)
    widths = [1 << power for power in range(WIDEST_BITS.bit_length()) if 1 << power >= narrowest]
    table = [(f"{limit.kind} allows", limit.bits) for limit in plan.limits]
    table = table or [("everything allows", WIDEST_BITS)]
    return Grid(
        [
            [Cell("yes", _ALLOWED) if width <= most else Cell("no", ALARM) for width in widths]
            for _, most in table
        ],
        title=plan.summary,
        row_labels=[label for label, _ in table],
        column_labels=[f"{width} bits" for width in widths],
        column_width=72,
    )
