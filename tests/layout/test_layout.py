import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit import LabkitError
from labkit.layout import Layout, Swizzle, SwizzledLayout, XorMap, layout_table
from tests.layout.support import extended, layouts, listed, read, swizzled_layouts, swizzles

any_layouts = st.one_of(layouts(lowest_stride=-8), swizzled_layouts(lowest_stride=-8))


@given(layouts(lowest_stride=-8))
def test_offsets_follow_the_definition(layout):
    offsets = listed(layout)
    assert offsets == [extended(layout, index) for index in range(layout.size)]
    assert layout.cosize == max(offsets) - min(offsets) + 1


@given(any_layouts, st.data())
def test_an_index_its_coordinate_and_an_array_agree(layout, data):
    index = data.draw(st.integers(0, layout.size - 1))
    assert layout(index) == layout(layout.coordinate(index)) == listed(layout)[index]
    assert layout(np.arange(layout.size)).tolist() == listed(layout)


@given(any_layouts)
def test_a_slice_and_its_offset_give_the_same_elements(layout):
    fixed = [mode.size - 1 for mode in layout][1:]
    part, offset = layout.slice_and_offset(None, *fixed)
    assert part == layout(None, *fixed)
    rows = range(layout[0].size)
    assert [offset + part(row) for row in rows] == [layout(row, *fixed) for row in rows]


def test_numpy_spelling_slices_too():
    layout = read("(4,(2,3)):(2,(1,8))")
    assert layout[:, 3] == layout(None, 3) == read("(4):(2)")
    assert layout[1:] == read("((2,3)):((1,8))")


@given(any_layouts)
def test_layouts_are_values(layout):
    copy = pickle.loads(pickle.dumps(layout))
    assert copy == layout and hash(copy) == hash(layout)


def test_lists_and_numpy_integers_are_accepted():
    assert Layout([np.int32(4), [2, 3]]) == Layout((4, (2, 3)), (1, (4, 8)))
    assert Layout((16, 16), (1000, 1))(np.array([15], np.uint8), 0).tolist() == [15000]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: Layout((4, 4), (4, 1, 2)), "nest differently"),
        (lambda: Layout((4, (2, 2)), (4, 1)), "nest differently"),
        (lambda: Layout((4, 0)), "at least 1"),
        (lambda: Layout((4, 2.0)), "integer"),
        (lambda: Layout(True), "integer"),
        (lambda: Layout("4:1"), "parse_layout"),
        (lambda: Layout((2,) * 10_000), "more than 256"),
        (lambda: Layout(10**5000), "limit is 128"),
        (lambda: Layout((4, 4))(16), "0..15"),
        (lambda: Layout((4, 4))(-1), "-1 is out of range"),
        (lambda: Layout((4, 4))(4, 0), "0..3"),
        (lambda: Layout((4, 4))(np.array([0, 4]), 0), "4 is out of range"),
        (lambda: Layout((4, 4))(1, 1, 1), "does not nest"),
        (lambda: Layout((4, 4))((1, 1), 1), "does not nest"),
        (lambda: Layout((4, 4))[2], "not mode 2"),
        (lambda: Layout((2**20, 2**20)).offsets(), "can be listed"),
        (lambda: Layout(4, 2**62).offsets(), "64-bit"),
        (lambda: Swizzle(2, 0, 0), "no permutation"),
        (lambda: Swizzle(3, 0, 2), "overlap"),
        (lambda: Swizzle(-1, 0, 2), "negative"),
        (lambda: Swizzle(3, 10**9, 3), "limit"),
        (lambda: XorMap([1, 2, 3]), "both 0 and 7"),
        (lambda: XorMap([-1]), "is -1"),
        (lambda: layout_table(Layout((2**12, 2**12))), "at most"),
    ],
)
def test_bad_input_is_refused_with_the_reason(make, reason):
    with pytest.raises(LabkitError, match=reason):
        make()


def test_deep_nesting_is_refused():
    shape = 2
    for _ in range(5000):
        shape = (shape,)
    with pytest.raises(LabkitError, match="more than 32 deep"):
        Layout(shape)


def test_huge_layouts_evaluate_exactly():
    assert Layout((2**60, 2**60), (2**60, 1))(2**60 - 1, 5) == 2**120 - 2**60 + 5


@given(swizzles())
def test_a_swizzle_is_its_own_inverse_and_equals_its_xor_map(swizzle):
    offsets = np.arange(4096)
    assert (swizzle(swizzle(offsets)) == offsets).all()
    assert (XorMap(swizzle.images)(offsets) == swizzle(offsets)).all()


@given(st.lists(st.integers(0, 15), min_size=4, max_size=4))
def test_an_xor_map_is_accepted_exactly_if_it_permutes(images):
    table = [0]
    for image in images:
        table += [image ^ entry for entry in table]
    if len(set(table)) < 16:
        with pytest.raises(LabkitError, match="no permutation"):
            XorMap(images)
        return
    mapping = XorMap(images)
    assert mapping(np.arange(32)).tolist() == table + [16 + entry for entry in table]
    assert mapping.inverse()(np.array(table)).tolist() == list(range(16))
    assert mapping == XorMap([*images, 16, 32])


@given(swizzled_layouts(lowest_stride=-8))
def test_a_swizzled_cosize_holds_every_offset(layout):
    assert layout.cosize == max(listed(layout)) - min(0, *listed(layout)) + 1


def test_a_huge_swizzled_cosize_needs_no_listing():
    assert SwizzledLayout(Swizzle(3, 3, 3), Layout((2**30, 2**20))).cosize == 2**50


def test_the_table_is_cutes():
    assert layout_table(read("(2,(2,2)):(4,(2,8))")).splitlines() == [
        "(2,(2,2)):(4,(2,8))",
        "       0    1    2    3",
        "    +----+----+----+----+",
        " 0  |  0 |  2 |  8 | 10 |",
        "    +----+----+----+----+",
        " 1  |  4 |  6 | 12 | 14 |",
        "    +----+----+----+----+",
    ]
