"""What the text of lesson 01 claims, with each prompt followed as it is written."""

import numpy as np

import labkit as lk


def table(layout):
    return layout.offsets().reshape(layout[0].size, -1, order="F")


def listed(numbers):
    return ", ".join(map(str, numbers))


def test_the_first_row_of_the_mystery(lesson):
    assert table(lesson.mystery).shape == (4, 6)
    assert lesson.right_option("first_row") == listed(table(lesson.mystery)[0])
    assert "17" in lesson.output("the whole mystery")
    assert "17" not in lesson.in_sight_of("first_row").partition("Guess:")[2]
    assert np.diff(table(lesson.mystery)[0, :4]).tolist() == [1, 7, 1]


def test_strides_and_sizes(lesson):
    assert np.zeros((4, 6), np.int8).strides == lesson.row_major.stride
    assert [lk.cosize(each) for each in lesson.arrangements.values()] == [24, 30, 6]


def test_an_index_and_its_offset(lesson):
    mystery = lesson.mystery
    assert lesson.indices(1, 5) == 21 and mystery(21) == mystery(1, 5)
    assert lesson.says(f"Index 21 is in row 1 and column 5, and lies at offset {mystery(21)}")
    assert "coalesces to 24:1" in lesson.output("lk.coalesce")


def test_the_stride_for_blocks(lesson):
    lab = lesson.lab("layouts").set("index", 15).set("stride", "((2,8),(1,4))")
    blocks = table(lab.prediction.layout).reshape(2, 2, 2, 2).swapaxes(1, 2)
    assert blocks.ravel().tolist() == list(range(16))
    assert lesson.says("One is `((2,8),(1,4))`")


def test_composition_is_a_view(lesson):
    assert np.array_equal(table(lesson.picked), table(lesson.row_major)[::2, ::2])


def test_the_corner_and_the_transpose(lesson):
    lab, matrix = lesson.lab("algebra", 'a="(4,6):(6,1)"'), table(lesson.row_major)
    assert lab.prediction.steps.result == lesson.picked
    for b, wanted in [("(3,2):(1,4)", matrix[:3, :2]), ("(6,4):(4,1)", matrix.T)]:
        result = lab.set("B", b).prediction.steps.result
        assert np.array_equal(table(result), wanted)
        assert lesson.says(f"`{b}`") and lesson.says(f"`{result}`")


def test_the_copies_cover_the_array(lesson):
    assert lesson.right_option("tile_starts") == listed(lesson.starts.offsets())
    assert sorted(np.ravel(lesson.copies)) == list(range(12))
    assert str(lesson.starts) not in lesson.in_sight_of("tile_starts")


def test_each_column_is_a_tile(lesson):
    tiles = table(lesson.row_major).reshape(2, 2, 2, 3).transpose(2, 0, 3, 1).reshape(4, 6)
    assert np.array_equal(table(lesson.tiles).T, tiles)
    assert np.array_equal(lesson.corner + lesson.last_tile.offsets(), tiles[3])


def test_the_products(lesson):
    lab = lesson.lab("algebra", 'operation="blocked_product"')
    assert lab.prediction.steps.result == lesson.blocked
    raked = lab.set("operation", "raked_product").prediction.steps.result
    assert np.argwhere(table(raked) < 4).tolist() == [[0, 0], [0, 2], [2, 0], [2, 2]]

    lab.set("operation", "blocked_product").set("A", "(4,2):(2,1)").set("B", "(1,3)")
    assert np.array_equal(table(lab.prediction.steps.result), table(lesson.mystery))
    assert lesson.says("A is `(4,2):(2,1)` and B is `(1,3)`")


def test_each_thread_takes_three_neighbours(lesson):
    assert np.array_equal(table(lesson.held), np.arange(24).reshape(8, 3))
    assert np.array_equal(lesson.each_thread, table(lesson.held))


def test_what_is_said_of_cute(lesson):
    assert {lk.parse_layout(text) for text in lesson.spellings} == {lesson.mystery}
    *first, last = lesson.padded(lesson.every_third.offsets())
    assert lesson.says(f"They lie at {listed(first)} and {last}")
    assert "Refused" in lesson.output("every_third")
