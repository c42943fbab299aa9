"""A Quantized as other programs store it, bit by bit, and how the bits become numbers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from labkit.errors import LabkitError
from labkit.formats import FloatType
from labkit.layout import Layout, scale_tiles
from labkit.layout.blackwell import TILE_BYTES, TILE_COLUMNS, TILE_ROWS
from labkit.packed import PackedTensor, Quantized
from labkit.packed.bit_map import BitMap, map_bits
from labkit.packed.foreign.block_types import BLOCK_TYPES, BlockType, block_type_named
from labkit.packed.foreign.blocks import write_blocks
from labkit.packed.foreign.layers import (
    CONVENTIONS,
    Convention,
    convention_named,
    stored_zero_points,
    write_layer,
)
from labkit.viz.canvas.colours import EMPTY, PAPER, category_fill
from labkit.viz.canvas.grid import Cell, Grid
from labkit.viz.minifloats import FIELD_FILLS
from labkit.viz.packed import BIT_PIXELS, element_fill, words_grid

_WORKED_ELEMENTS = 8
_LINE_BYTES = 16  # of a tile of scales
_BIT_ORDER = "Each band is a 32-bit word. As in a written number, bit 0 is on the right."


def stored_grids(tensor: Quantized, name: Any, row: int, column: int, words: int) -> list[Grid]:
    """The part of the stored tensor that holds one element. Leading axes all count as rows."""
    if kind := block_type_named(name):
        return _block_grids(tensor, kind, row * tensor.blocks.columns + column, words)
    if convention := convention_named(name):
        return _layer_grids(tensor, convention, row, column, words)
    if str(name).strip().lower() == "blackwell":
        return _tile_grids(tensor, row, column)
    choices = ", ".join([*BLOCK_TYPES, *CONVENTIONS, "blackwell"])
    raise LabkitError(f"stored_as is one of {choices}, but got {name!r:.60}.")


def _block_grids(tensor: Quantized, kind: BlockType, index: int, words: int) -> list[Grid]:
    data, number = write_blocks(tensor, kind), index // kind.width
    start = number * kind.record.itemsize
    fields: Any = kind.record.fields
    codes_at, code_bytes = start + fields["codes"][1], fields["codes"][0].itemsize
    scale_at = data.size - kind.tail_bytes if kind.tail_bytes else start + fields["scale"][1]
    scale = np.frombuffer(data, kind.scale_dtype, 1, scale_at)

    bits = kind.dtype.bits
    is_signed = kind.bias == 0 and not isinstance(kind.dtype, FloatType)
    codes = PackedTensor(
        data[codes_at:][:code_bytes],
        kind.dtype if is_signed else f"uint{bits}",
        Layout((kind.layout.shape,), (kind.layout.stride,)),
        bit_offset=int(kind.places[0]) * bits,
    )
    bit_map = _moved(map_bits(codes, words=words), lambda byte: codes_at + byte)
    row, column = divmod(number * kind.width, tensor.blocks.columns)
    title = f"{kind.name}: the {kind.width} codes of block {number}, from element [{row}, {column}]"
    offset = f"{kind.places[0]} + " if kind.places[0] else ""
    notes = [
        f"They take bytes {codes_at} to {codes_at + code_bytes - 1}. [i]=c says that the block's "
        f"element i has the code c. Its place among the codes is {offset}{kind.layout}."
    ]
    code_grid = _words(bit_map, title, notes, is_whole=bit_map.is_complete)
    owner = "the whole tensor" if kind.tail_bytes else f"block {number}"
    scale_grid = _scale_grid(scale, f"{kind.name}: the scale of {owner}", scale_at)

    elements, stored = _first_elements(bit_map)
    steps: dict[str, Any] = {"code": stored}
    if isinstance(kind.dtype, FloatType):
        steps[f"as {kind.dtype}"] = kind.dtype.decode(stored.astype(np.uint8))
    elif kind.bias:
        steps[f"less {kind.bias}"] = stored - kind.bias
    *_, values = steps.values()
    steps["times the scale"] = _product(values, scale)
    parts = [scale_grid, code_grid] if scale_at < codes_at else [code_grid, scale_grid]
    return [*parts, _sums_grid(elements, steps)]


def _layer_grids(tensor: Quantized, kind: Convention, n: int, k: int, words: int) -> list[Grid]:
    arrays, bits = write_layer(tensor, kind), tensor.values.dtype.bits
    qweight, qzeros, scales = arrays["qweight"], arrays["qzeros"], arrays["scales"]
    (outputs, inputs), dtype = tensor.shape, f"uint{bits}"
    group_of_input = arrays.get("g_idx", np.arange(inputs) * len(scales) // inputs)
    group, row_bytes = int(group_of_input[k]), qweight[0].nbytes
    in_words = 32 // int(np.gcd(32, bits))  # the fewest codes that fill whole words

    if kind.weight_order == "awq":
        line = PackedTensor.frombuffer(qweight[k], dtype, outputs, "awq")
        bit_map = map_bits(line, first=n - n % in_words, words=words)
        bit_map = _moved(bit_map, lambda byte: k * row_bytes + byte)
        title = f"{kind.name}: row {k} of qweight, the codes of input {k}"
        note = "[n]=c says that output n has the code c. The even outputs of a word come first."
    else:
        line = PackedTensor.frombuffer(qweight[:, n], dtype, inputs)
        bit_map = map_bits(line, first=k - k % in_words, words=words)
        bit_map = _moved(bit_map, lambda byte: byte // 4 * row_bytes + 4 * n)
        title = f"{kind.name}: column {n} of qweight, the codes of output {n}"
        note = "[k]=c says that input k has the code c. These words are a row of qweight apart."

    zeros = PackedTensor.frombuffer(qzeros[group], dtype, outputs, kind.zeros_order)
    zeros_map = map_bits(zeros, first=n - n % in_words, words=in_words * bits // 32)
    zeros_map = _moved(zeros_map, lambda byte: group * qzeros[0].nbytes + byte)
    less = ", less one" if kind.zeros_less_one else ""
    zeros_note = f"[n]=z says that z is the zero point of output n{less}."

    elements, codes = _first_elements(bit_map)
    ns, ks = (elements, k) if kind.weight_order == "awq" else (n, elements)
    groups = np.broadcast_to(group_of_input[ks], elements.shape)
    zero_points = stored_zero_points(qzeros, kind, bits).unpack()[groups, ns].astype(int)
    steps = {
        "code": codes,
        "group": groups,
        "its zero point": zero_points,
        "its scale": scales[groups, ns].astype(np.float32),
        "(code - zero) * scale": _product(codes - zero_points, scales[groups, ns]),
    }
    return [
        _words(bit_map, title, [note], is_whole=bit_map.is_complete),
        _words(zeros_map, f"Row {group} of qzeros, the zero points of group {group}", [zeros_note]),
        _scale_grid(
            scales[group, n : n + 1],
            f"scales[{group}, {n}]",
            (group * outputs + n) * scales.itemsize,
        ),
        _sums_grid(elements, steps),
    ]


def _tile_grids(tensor: Quantized, row: int, column: int) -> list[Grid]:
    blocks = tensor.blocks
    if not isinstance(tensor.scales, PackedTensor):
        raise LabkitError(
            f"Blackwell's tiles hold one-byte scales, but these are {tensor.scales.dtype}. "
            'Quantise with "mx" or "nvfp4".'
        )
    scales = tensor.scales.reshape(blocks.grid)
    row, column = row // (blocks.height or blocks.rows), column // (blocks.width or blocks.columns)
    layout, data = scale_tiles(*blocks.grid), scales.to("cpu").tobuffer("blackwell")
    top, left = row - row % TILE_ROWS, column - column % TILE_COLUMNS
    start = layout(top, left)
    cells = [Cell()] * TILE_BYTES
    for down, across in np.ndindex(TILE_ROWS, TILE_COLUMNS):
        place = (top + down, left + across)
        byte, label = layout(*place), "{},{}".format(*place)
        if place[0] < blocks.grid[0] and place[1] < blocks.grid[1]:
            hover = f"byte {byte} = {data[byte]:#04x} is scales[{label}]"
            cell = Cell(label, category_fill(down // 32), hover, outlined=place == (row, column))
        else:
            cell = Cell("", EMPTY, f"byte {byte} is padding")
        cells[byte - start] = cell
    lines = range(0, TILE_BYTES, _LINE_BYTES)
    has_padding = not all(cell.label for cell in cells)
    tile = Grid(
        [cells[line : line + _LINE_BYTES] for line in lines],
        title=f"Blackwell: tile {start // TILE_BYTES} of the {scales.dtype} scales, a byte a cell",
        row_labels=[f"byte {start + line}" for line in lines],
        column_labels=[f"+{byte}" for byte in range(_LINE_BYTES)],
        legend=[(EMPTY, "padding, which is zero")] if has_padding else [],
        notes=[f"A cell gives the row and the column of its scale. The layout is {layout}."],
        rule_every=(0, TILE_COLUMNS),
    )
    byte = layout(row, column)
    scale = data[byte : byte + 1].view(scales.dtype.ml_dtype)
    return [tile, _scale_grid(scale, f"scales[{row}, {column}]", byte)]


def _moved(bit_map: BitMap, place: Callable[[int], int]) -> BitMap:
    """With its bytes numbered as in the whole array."""
    words = [replace(word, first_byte=place(word.first_byte)) for word in bit_map.words]
    return replace(bit_map, words=tuple(words))


def _words(bit_map: BitMap, title: str, notes: Sequence[str], is_whole: bool = True) -> Grid:
    more = [] if is_whole else ["For more words, pass words=. For another part, pass at=."]
    return replace(words_grid(bit_map, title), notes=[*notes, _BIT_ORDER, *more])


def _first_elements(bit_map: BitMap) -> tuple[np.ndarray, np.ndarray]:
    """The numbers and the codes of the elements that are stored first, in rising order."""
    owners = (owner for word in bit_map.words for owner in word.owners if owner)
    codes = {owner.index: owner.value for owner in owners}
    elements = sorted(list(codes)[:_WORKED_ELEMENTS])
    return np.array(elements), np.array([codes[element] for element in elements])


def _product(values: np.ndarray, scales: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(np.float32) * scales.astype(np.float32) + 0  # with no "-0"


def _scale_grid(scale: np.ndarray, name: str, first_byte: int) -> Grid:
    """`scale` is an array of one element."""
    info = ml_dtypes.finfo(scale.dtype)
    widths = (info.bits - info.nexp - info.nmant, info.nexp, info.nmant)
    digits = iter(f"{int.from_bytes(scale.tobytes(), 'little'):0{info.bits}b}")
    names, bits = [], []
    for (field, fill), width in zip(FIELD_FILLS.items(), widths, strict=True):
        if width:
            names.append(Cell(field if width > 1 else "±", fill, field, span=width))
            bits += [Cell(next(digits), fill, field) for _ in range(width)]
    data = [
        Cell(f"byte {at} = {byte}", EMPTY, f"{byte:#04x}", span=8)
        for at, byte in enumerate(scale.tobytes(), first_byte)
    ]
    return Grid(
        [names, bits, data[::-1]],
        title=f"{name} is {float(scale[0]):.5g}, as {scale.dtype.name}",
        row_labels=["field", "bits", ""],
        column_width=BIT_PIXELS,
    )


def _sums_grid(elements: np.ndarray, steps: dict[str, Any]) -> Grid:
    rows = [
        [
            Cell(f"{number:.4g}", element_fill(element) if step == "code" else PAPER, str(number))
            for element, number in zip(elements.tolist(), numbers.tolist(), strict=True)
        ]
        for step, numbers in steps.items()
    ]
    labels = [f"[{element}]" for element in elements]
    return Grid(rows, "From codes to numbers", row_labels=list(steps), column_labels=labels)
