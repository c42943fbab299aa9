"""Pictures of what TMA writes to shared memory, and of what wgmma reads from it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from labkit.analysis.banks.conflicts import WORD_BYTES
from labkit.analysis.hopper.descriptors import CORE_ROWS, DescriptorFields
from labkit.analysis.hopper.swizzles import CHUNK_BYTES, LINE_BYTES, repeat_bytes
from labkit.analysis.hopper.tiles import swizzle_phrase
from labkit.analysis.hopper.wgmma import Descriptor
from labkit.arithmetic import whole_number
from labkit.cuda import TensorMap
from labkit.errors import LabkitError
from labkit.ops.hopper.boxes import BoxLoad, Chunk
from labkit.ops.hopper.tile_reads import CHUNK_HALVES, ROWS, Piece, TileRead
from labkit.viz.canvas.colours import ALARM, EMPTY, HUES, WANTED, category_fill
from labkit.viz.canvas.grid import Cell, Grid, grid_svg
from labkit.viz.canvas.links import link
from labkit.viz.picture import Picture, draw

_CHUNKS_IN_LINE = LINE_BYTES // CHUNK_BYTES
_MOST_ROWS, _MOST_LINES = 16, 32
_MOST_CHUNKS_SIDE_BY_SIDE = 8
_TILE_LINES = 8
_PALE = 3 * HUES  # the first of the lightest colours
_UNUSED = Cell(fill=EMPTY)
_LINES_NOTE = "A line is 128 bytes, and covers all 32 banks once."


@draw.register
def draw_tensor_map(
    map: TensorMap, *, corner: Sequence[int] | None = None, tile_address: int = 0
) -> Picture:
    """Where a load of the box at `corner` puts its chunks, if the tile is at `tile_address`."""
    grids = _load_grids(BoxLoad.of(map, corner, tile_address))
    headline, *facts = (line.strip() for line in repr(map).split("\n"))
    grids[1] = replace(grids[1], notes=[*grids[1].notes, *facts])
    grids[0] = replace(grids[0], notes=[f"{headline}.", *grids[0].notes])
    return Picture.from_svg(_load_svg(grids), headline)


@draw.register
def draw_load(load: BoxLoad) -> Picture:
    return Picture.from_svg(_load_svg(_load_grids(load)), repr(load))


@draw.register
def draw_descriptor(descriptor: Descriptor, *, rows: int = 16) -> Picture:
    """Where one instruction finds the first `rows` rows of M or N."""
    if whole_number("rows", rows, CORE_ROWS, 256) % CORE_ROWS:
        raise LabkitError(f"rows is {rows}, but wgmma reads rows in groups of {CORE_ROWS}.")
    addresses = DescriptorFields.from_bits(descriptor.bits).chunk_addresses(rows, descriptor.major)
    cells: dict[int, Cell] = {}
    for number, address in enumerate(addresses.tolist()):
        if descriptor.major == "k":
            row, half = divmod(number, 2)
            group, label = row // CORE_ROWS, f"row {row}\nchunk {half}"
        else:
            group, k = divmod(number, 2 * CORE_ROWS)
            label = f"rows {CORE_ROWS * group}-{CORE_ROWS * group + CORE_ROWS - 1}\nk = {k}"
        cells.setdefault(address, Cell(label, category_fill(group)))
    headline, *fields = repr(descriptor).split("\n")
    notes = [f"A cell is a chunk of 16 bytes. {_LINES_NOTE} A colour is a group of 8 rows."]
    notes += [field.strip().replace(" ", "\N{NO-BREAK SPACE}") for field in fields]
    title = f"{headline}: the first {rows} rows of one instruction"
    return Picture.from_svg(grid_svg(_memory_grid(cells, title, notes)), headline)


@draw.register
def draw_tile_read(read: TileRead) -> Picture:
    """What wgmma takes for each row, over the start of the tile's memory."""
    taken = [
        _taken_cell(*each) for each in zip(read.found, read.wanted, read.addresses, strict=True)
    ]
    operand = Grid(
        _in_rows(taken, 2 * CORE_ROWS),
        title=repr(read),
        row_labels=[f"rows {row}-{row + CORE_ROWS - 1}" for row in range(0, ROWS, CORE_ROWS)],
        column_labels=[label for row in range(CORE_ROWS) for label in (f"+{row}", "")],
        legend=[(WANTED, "the right chunk"), (ALARM, "another chunk, or ? outside the tile")],
        notes=["Each row is two chunks of 8 halves. A cell says row,k of the first half it finds."],
        rule_every=(0, 2),
        column_width=44,
    )
    addresses = set(read.addresses)
    cells = {
        address: Cell(f"{row},{k}", category_fill(k // CHUNK_HALVES), outlined=address in addresses)
        for address, (row, k) in read.tile.items()
        if address < _TILE_LINES * LINE_BYTES
    }
    title = (
        f"The first {_TILE_LINES} lines of the tile: {ROWS} x {read.tile_k} halves, written with "
        f"{swizzle_phrase(read.tile_swizzle_bytes)}"
    )
    memory = _memory_grid(cells, title, ["wgmma reads the outlined chunks."])
    return Picture.from_svg(grid_svg(operand, memory), repr(read))


def _in_rows(cells: Sequence[Cell], across: int) -> list[Sequence[Cell]]:
    return [cells[first : first + across] for first in range(0, len(cells), across)]


def _taken_cell(found: Piece | None, wanted: Piece, address: int) -> Cell:
    label = "?" if found is None else f"{found.row},{found.k}"
    hover = f"wants {wanted.row},{wanted.k} and finds {label}"
    return Cell(label, WANTED if found == wanted else ALARM, hover, shows=_chunk_at(address))


def _chunk_at(address: int) -> tuple[str]:
    return (link("byte", range(address, address + CHUNK_BYTES)),)


def _load_svg(grids: Sequence[Grid]) -> str:
    first = grids[0].cells[0]
    is_narrow = len(first) <= _MOST_CHUNKS_SIDE_BY_SIDE and all(
        len(cell.label) <= len("-4,-16") for cell in first if cell
    )
    return grid_svg(*grids, side_by_side=is_narrow)


def _load_grids(load: BoxLoad) -> list[Grid]:
    geometry = load.geometry
    across = geometry.box[-1] * geometry.element_bytes // CHUNK_BYTES
    shown = load.chunks[: across * min(_MOST_ROWS, max(_MOST_LINES * _CHUNKS_IN_LINE // across, 1))]
    notes = [
        f"A cell is a chunk of 16 bytes, or {CHUNK_BYTES // geometry.element_bytes} elements, and "
        "has the coordinate of its first. Its colour is its column."
    ]
    if any(chunk.inside_bytes < CHUNK_BYTES for chunk in shown):
        fill = "NaN" if geometry.nan_fill else "zeros"
        notes.append(f"A * marks a chunk that reaches outside the array, where it gets {fill}.")
    if len(shown) < len(load.chunks):
        notes.append(f"These are its first {len(shown) // across} rows.")
    rows = _in_rows([_chunk_cell(chunk) for chunk in shown], across)
    box = Grid([row[: 2 * _CHUNKS_IN_LINE] for row in rows], repr(load), notes=notes)
    if across > 2 * _CHUNKS_IN_LINE:
        box = replace(box, notes=[*notes, f"A row has {across} chunks, and this is its start."])

    notes = [_LINES_NOTE]
    if load.tile_address % repeat_bytes(geometry.swizzle_bytes):
        notes.append("The swizzle follows the address, so this tile starts in mid-pattern.")
    if geometry.shared_bytes > geometry.box_bytes:
        notes.append("Rows lie as far apart as the swizzle is wide. Grey chunks are not written.")
    cells = {chunk.address: _chunk_cell(chunk) for chunk in shown}
    return [box, _memory_grid(cells, "Shared memory", notes)]


def _chunk_cell(chunk: Chunk) -> Cell:
    label = ",".join(map(str, chunk.first)) + "*" * (chunk.inside_bytes < CHUNK_BYTES)
    fill = category_fill(chunk.column if chunk.inside_bytes else _PALE + chunk.column % HUES)
    return Cell(label, fill, f"the chunk from {label}", shows=_chunk_at(chunk.address))


def _memory_grid(cells: Mapping[int, Cell], title: str, notes: Sequence[str]) -> Grid:
    """The lines of shared memory that hold any of `cells`, which are given by address."""
    lines = sorted({address - address % LINE_BYTES for address in cells})
    if len(lines) > _MOST_LINES:
        notes = [*notes, f"These are the first {_MOST_LINES} of {len(lines)} lines."]
    offsets = range(0, LINE_BYTES, CHUNK_BYTES)

    def cell(address: int) -> Cell:
        if address not in cells:
            return _UNUSED
        bank = address % LINE_BYTES // WORD_BYTES
        banks = link("bank", range(bank, bank + CHUNK_BYTES // WORD_BYTES))
        hover = f"byte {address}: {' '.join(cells[address].label.split())}"
        return replace(cells[address], hover=hover, shows=_chunk_at(address), groups=(banks,))

    return Grid(
        [[cell(line + at) for at in offsets] for line in lines[:_MOST_LINES]],
        title,
        row_labels=[f"{line:,}" for line in lines[:_MOST_LINES]],
        column_labels=[f"+{at}" for at in offsets],
        notes=notes,
    )
