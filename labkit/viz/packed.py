"""Pictures of packed tensors: their bits and bytes, and their way into a tensor core."""

from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from labkit.hardware import WARP_LANES
from labkit.packed import PackedTensor
from labkit.packed.bit_map import BitMap, Owner, StoredWord, map_bits
from labkit.packed.operand_path import REGISTERS, TILE_ROWS, Memory, OperandPath
from labkit.viz.canvas.colours import ALARM, EMPTY, PAPER, category_fill
from labkit.viz.canvas.grid import Cell, Grid, grid_svg
from labkit.viz.canvas.links import link
from labkit.viz.picture import Picture, draw

BIT_PIXELS = 23  # three digits fit, and 32 of them fit a page
_BYTE_FILL = "#dddddd"


@draw.register
def draw_packed_tensor(
    tensor: PackedTensor,
    *,
    order: str | None = None,
    first: int = 0,
    words: int = 4,
    misread: bool = True,
) -> Picture:
    """The first `words` words from element number `first` on, as stored or in a named order.

    `misread` adds what a plain byte pointer would make of the same memory.
    """
    return draw_bit_map(map_bits(tensor, order, first, words), misread=misread)


@draw.register
def draw_bit_map(bit_map: BitMap, *, misread: bool = True) -> Picture:
    title = f"{bit_map.dtype} of shape {bit_map.shape}, {bit_map.arrangement}"
    if not bit_map.words:
        return Picture.from_svg(grid_svg(Grid([], title=title)), title)
    grids = [words_grid(bit_map, title)]
    if misread:
        grids.append(_readings_grid(bit_map))
    return Picture.from_svg(grid_svg(*grids), title)


def words_grid(bit_map: BitMap, title: str) -> Grid:
    rows: list[list[Cell | None]] = []
    labels = []
    width = max(len(word.owners) for word in bit_map.words)
    for word in bit_map.words:
        absent: list[Cell | None] = [None] * (width - len(word.owners))
        for cells in (_element_cells(word, bit_map), _bit_cells(word, bit_map), _byte_cells(word)):
            rows.append([*absent, *reversed(cells)])
        labels += ["element", "bits", f"0x{word.data[::-1].hex()}"]
    notes = ["Each band is a 32-bit word. As in a written number, bit 0 is on the right."]
    if len(bit_map.shape) > 1:
        notes.append("Elements are numbered with the last axis fastest; hover for coordinates.")
    if any(None in word.owners for word in bit_map.words):
        notes.append("Uncoloured bits belong to no element drawn here.")
    if not bit_map.is_complete:
        notes.append("This is a part of the tensor. Choose another with first= and words=.")
    return Grid(
        rows,
        title=title,
        row_labels=labels,
        column_labels=[bit % 8 for bit in reversed(range(width))],
        notes=notes,
        rule_every=(3, 0),
        column_width=BIT_PIXELS,
    )


def _element_cells(word: StoredWord, bit_map: BitMap) -> list[Cell]:
    cells = []
    for _, group in groupby(word.owners, key=lambda owner: owner and owner.index):
        owner, *others = group
        width = 1 + len(others)
        if owner is None:
            cells.append(Cell(fill=PAPER, span=width))
            continue
        labels = (f"[{owner.index}]={_number(owner.value)}", f"[{owner.index}]")
        fitting = [text for text in labels if width > 1 and len(text) <= 3 * width]
        label = fitting[0] if fitting else str(owner.index)
        hover, shows = _describe(owner, bit_map), (link("element", owner.index),)
        cells.append(Cell(label, _fill(owner), hover, span=width, shows=shows))
    return cells


def _bit_cells(word: StoredWord, bit_map: BitMap) -> list[Cell]:
    bits = int.from_bytes(word.data, "little")
    cells = []
    for position, owner in enumerate(word.owners):
        byte = word.first_byte + position // 8
        hover, groups = f"bit {position % 8} of byte {byte}", [link("byte", byte)]
        if owner is not None:
            hover += f" is bit {owner.bit} of {_describe(owner, bit_map)}"
            groups.append(link("element", owner.index))
        digit, shows = bits >> position & 1, (link("bit", 8 * word.first_byte + position),)
        hover += f". It is {digit}"
        cells.append(Cell(str(digit), _fill(owner), hover, shows=shows, groups=tuple(groups)))
    return cells


def _byte_cells(word: StoredWord) -> list[Cell]:
    return [
        Cell(f"byte {at} = {byte}", _BYTE_FILL, f"0x{byte:02x}", span=8, shows=(link("byte", at),))
        for at, byte in enumerate(word.data, word.first_byte)
    ]


def _readings_grid(bit_map: BitMap) -> Grid:
    indices = range(bit_map.first_index, bit_map.first_index + len(bit_map.packed_reading))
    packed = [
        Cell(_number(value), element_fill(index), shows=(link("element", index),))
        for index, value in zip(indices, bit_map.packed_reading, strict=True)
    ]
    raw = [
        Cell(str(byte), EMPTY if byte == value else ALARM)
        for byte, value in zip(bit_map.raw_reading, bit_map.packed_reading, strict=False)
    ]
    past_the_end = [Cell("?", ALARM, "past the end of the storage")] * (len(packed) - len(raw))
    return Grid(
        [packed, raw + past_the_end],
        title="The same memory, read two ways",
        row_labels=["as packed elements", "through a uint8_t*"],
        column_labels=indices,
        legend=[(ALARM, "differs from the element")],
        notes=["? lies past the end of the storage."] if past_the_end else [],
    )


def element_fill(index: int) -> str:
    """The fills repeat after 32, which is just how far apart ternary types' neighbours are."""
    return category_fill(index + 3 * (index // 32))


def _fill(owner: Owner | None) -> str:
    return EMPTY if owner is None else element_fill(owner.index)


def _describe(owner: Owner, bit_map: BitMap) -> str:
    coordinate = ", ".join(map(str, np.unravel_index(owner.index, bit_map.shape)))
    return f"[{coordinate}] = {_number(owner.value)}"


def _number(value: Any) -> str:
    return f"{value:g}"


_WORDS_IN_A_ROW = 8
_IN_TILE, _WANTED = category_fill(24), category_fill(1)


@draw.register
def draw_operand_path(path: OperandPath) -> Picture:
    """Each cell is 32 bits; a number says how many of the chosen register's elements it holds."""
    rows, ks = path.elements
    wanted = _slice_text(rows, ks)
    registers = []
    for number, held in enumerate(path.registers):
        lane, register = divmod(number, REGISTERS)
        shows = (link("element", *held), link("lane and register", lane, register))
        cell = Cell("", _IN_TILE, _slice_text(*held), shows=shows, groups=(link("lane", lane),))
        if held == path.elements:
            cell = replace(cell, label=str(len(ks)), fill=_WANTED, outlined=True)
        registers.append(cell)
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
        hover, shows = _slice_text(rows, ks), (link("element", rows, ks),)
        cells.append(Cell(str(count or ""), fill, hover, outlined=count > 0, shows=shows))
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
