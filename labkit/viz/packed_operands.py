"""The picture of a packed operand in global memory, shared memory and registers."""

from labkit.hardware import WARP_LANES
from labkit.packed.operand_path import REGISTERS, TILE_ROWS, Memory, OperandPath
from labkit.viz.colours import EMPTY, category_fill
from labkit.viz.grid import Cell, Grid, grid_svg
from labkit.viz.picture import Picture, draw

_WORDS_IN_A_ROW = 8
_IN_TILE, _WANTED = category_fill(24), category_fill(1)


@draw.register
def draw_operand_path(path: OperandPath) -> Picture:
    """Each cell is 32 bits; a number says how many of the chosen register's elements it holds."""
    rows, ks = path.elements
    wanted = _slice_text(rows, ks)
    registers = [
        Cell(str(len(ks)), _WANTED, wanted, outlined=True)
        if held == path.elements
        else Cell("", _IN_TILE, _slice_text(*held))
        for held in path.registers
    ]
    register_grid = Grid(
        _in_rows(registers, 2 * REGISTERS),
        title="3. Registers: 4 in each of 32 lanes",
        row_labels=[f"lanes {lane}, {lane + 1}" for lane in range(0, WARP_LANES, 2)],
        column_labels=[*range(REGISTERS)] * 2,
        rule_every=(0, REGISTERS),
        legend=[(_WANTED, f"holds that many of {wanted}"), (_IN_TILE, "the rest of the tile")],
        notes=[f"Register {path.register} of lane {path.lane} must hold {wanted}."],
    )
    grids = (
        _memory_grid(path.global_memory, f"1. Global: {path.major}-major {path.dtype}"),
        _memory_grid(path.shared_memory, f"2. Shared: a copy of A[0:{TILE_ROWS}]"),
        register_grid,
    )
    description = f"A {path.major}-major {path.dtype} operand on its way to registers"
    return Picture.from_svg(grid_svg(*grids, side_by_side=True), description)


def _memory_grid(memory: Memory, title: str) -> Grid:
    cells = []
    for (rows, ks), count in zip(memory.contents, memory.wanted, strict=True):
        unwanted = _IN_TILE if rows[0] < TILE_ROWS else EMPTY
        fill = _WANTED if count else unwanted
        cells.append(Cell(str(count or ""), fill, _slice_text(rows, ks), outlined=count > 0))
    reads = "One word fills" if memory.words_read == 1 else f"{memory.words_read} words fill"
    return Grid(
        _in_rows(cells, _WORDS_IN_A_ROW),
        title=title,
        row_labels=[f"byte {4 * word}" for word in range(0, len(cells), _WORDS_IN_A_ROW)],
        legend=[(EMPTY, "outside the tile")] if any(cell.fill == EMPTY for cell in cells) else [],
        notes=[f"Layout {memory.layout}.", f"{reads} the register."],
    )


def _in_rows(cells: list[Cell], width: int) -> list[list[Cell]]:
    return [cells[start : start + width] for start in range(0, len(cells), width)]


def _slice_text(rows: range, ks: range) -> str:
    parts = [str(part[0]) if len(part) == 1 else f"{part.start}:{part.stop}" for part in (rows, ks)]
    return f"A[{', '.join(parts)}]"
