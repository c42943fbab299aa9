"""The questions in tests/data/banks/reported_faults.jsonl, each with its right answer."""

import json
from pathlib import Path

from labkit.analysis import Access, find_swizzle
from labkit.layout import Layout, Swizzle, SwizzledLayout

FILE = Path(__file__).parents[1] / "data" / "banks" / "reported_faults.jsonl"
TOY, HALF_TILE, COLUMN = map(json.loads, FILE.read_text().splitlines())


def test_two_by_two_blocks_on_four_banks():
    given, right = TOY["input"], TOY["right"]
    access = Access(given["phases_row_col"])
    tile = Layout((4, 4), (4, 1))
    solution = find_swizzle(tile, [access], 8 * given["element_bytes"], given["banks"])
    assert solution.swizzle == Swizzle(*right["swizzle"])
    assert solution.layout.offsets().reshape(4, 4).T.tolist() == right["grid"]
    assert solution.before[0].ways == right["ways_before"]
    assert solution.after[0].ways == right["ways_after"]


def test_choosing_b_m_and_s_for_a_half_tile():
    tile = Layout((8, 64), (64, 1))
    matrix = Access([[(row, 0) for row in range(8)]], op="ldmatrix.x1")
    swizzles = [Swizzle(1, 3, 3), Swizzle(2, 3, 3), Swizzle(3, 3, 3), Swizzle(3, 4, 3)]
    layouts = {"none": tile} | {str(each): SwizzledLayout(each, tile) for each in swizzles}
    ways = {name: matrix.conflicts(layout, 16).ways for name, layout in layouts.items()}
    assert ways == HALF_TILE["right"]["ways"]


def test_a_column_read_under_padding_and_swizzles():
    given = COLUMN["input"]
    layouts = {f"stride{pitch}": Layout((32, 16), (pitch, 1)) for pitch in given["row_strides"]}
    for swizzle in (Swizzle(*numbers) for numbers in given["swizzles_on_stride_32"]):
        layouts[f"stride32 {swizzle}"] = SwizzledLayout(swizzle, layouts["stride32"])
    column = Access([[(lane, 0) for lane in range(32)]])
    ways = {name: column.conflicts(layout, 32).ways for name, layout in layouts.items()}
    assert ways == COLUMN["right"]["ways"]
