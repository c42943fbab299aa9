"""The picture of a solved swizzle: the offset's bits, the tile before and after, and why."""

from dataclasses import replace
from typing import Any

from labkit.analysis import SwizzleSolution
from labkit.analysis.swizzle.code import xor_pairs
from labkit.analysis.swizzle.derivation import AccessBits, Derivation
from labkit.viz.banks import tile_grid
from labkit.viz.canvas.colours import ALARM, WANTED, category_fill
from labkit.viz.canvas.grid import Cell, Grid, grid_svg
from labkit.viz.picture import Picture, draw

_BANK, _SWIZZLE = category_fill(2), category_fill(13)
_MOST_COLUMNS = 16  # of each tile, so that the two fit side by side


@draw.register
def draw_solution(
    solution: SwizzleSolution, *, steps: bool = True, rows: Any = None, columns: Any = None
) -> Picture:
    """The bit diagram, the worst request before and after, and, with `steps`, the derivation."""
    tiles = _before_and_after(solution, rows, columns)
    if steps:
        why = [
            *str(solution.derivation).splitlines(),
            "print() the solution for its C++ and DSL code.",
        ]
        tiles = replace(tiles, notes=[*tiles.notes, *why])
    return Picture.from_svg(grid_svg(_bit_diagram(solution), tiles), solution.summary)


def _bit_diagram(solution: SwizzleSolution) -> Grid:
    derivation = solution.derivation
    bits = range(max(derivation.offset_bits, derivation.bank_bits.stop))[::-1]
    table = [("chooses", [_role(derivation, bit) for bit in bits])]
    table += [(each.label, [_varies(each, bit) for bit in bits]) for each in derivation.accesses]
    if solution.swizzle is not None:
        pairs = xor_pairs(solution.swizzle)
        incoming = [[f"^{source}" for source, target in pairs if target == bit] for bit in bits]
        cells = [Cell("\n".join(terms), _SWIZZLE) if terms else Cell() for terms in incoming]
        table.append(("XORed with bit", cells))
    return Grid(
        [cells for _, cells in table],
        title=solution.summary,
        row_labels=[label for label, _ in table],
        column_labels=bits,
        legend=[(WANTED, "x: varies among lanes"), (ALARM, "!: varies, unseen by the bank")],
        notes=["Columns are the bits of an element offset. A line is one word of every bank."],
    )


def _role(derivation: Derivation, bit: int) -> Cell:
    if bit < derivation.vector_bits:
        return Cell("vec", hover="the place inside a vector, which must not move")
    if bit in derivation.bank_bits:
        return Cell("bank", _BANK)
    return Cell("word" if bit < derivation.bank_bits.start else "line")


def _varies(access: AccessBits, bit: int) -> Cell:
    if access.ways > 1 and any(mask >> bit & 1 for mask in access.lost):
        return Cell("!", ALARM)
    return Cell("x", WANTED) if any(mask >> bit & 1 for mask in access.varying) else Cell()


def _before_and_after(solution: SwizzleSolution, rows: Any, columns: Any) -> Grid:
    pairs = zip(solution.before, solution.after, strict=True)
    before, after = max(pairs, key=lambda pair: pair[0].ways)
    # Triton may move the cured tile with other instructions, and so in other requests.
    same_request = before.worst_request if after.label == before.label else after.worst_request
    left, right = (
        tile_grid(report, request, rows, columns, (8, _MOST_COLUMNS), memory)
        for report, request, memory in (
            (before, before.worst_request, ""),
            (after, same_request, "new "),
        )
    )
    return Grid(
        [[*old, None, *new] for old, new in zip(left.cells, right.cells, strict=True)],
        title=f"{before.label}. Left, before: {before.verdict}. Right, after: {after.verdict}.",
        row_labels=left.row_labels,
        column_labels=[*left.column_labels, "", *right.column_labels],
        notes=left.notes,
    )
