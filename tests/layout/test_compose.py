import random

import pytest
from hypothesis import given, settings

from labkit import LabkitError
from labkit.layout import Layout, NoLayoutError, Swizzle, composition, make_layout
from tests.layout.support import (
    extended,
    layout_with_offsets,
    layouts,
    listed,
    read,
    swizzled_layouts,
    swizzles,
)


def check_against_brute_force(a, b):
    """A result must be right, and a refusal must be both needed and true. Says which it was."""
    wanted = [extended(a, index) for index in listed(b)]
    modes = [
        layout_with_offsets([extended(a, count * stride) for count in range(extent)])
        for extent, stride in b.leaves
    ]
    exists = None not in modes and listed(make_layout(*modes)) == wanted
    if exists:
        result = composition(a, b)
        assert listed(result) == wanted
        assert result(b.coordinate(b.size - 1)) == wanted[-1]
    else:
        with pytest.raises(NoLayoutError) as refusal:
            composition(a, b)
        error = refusal.value
        assert error.expected == wanted[error.index] != error.candidate(error.index)
    return exists


@settings(max_examples=300)
@given(layouts(lowest_stride=-4), layouts())
def test_composition_is_right_or_impossible(a, b):
    check_against_brute_force(a, b)


def test_composition_is_right_or_impossible_when_carries_cancel():
    rng = random.Random(0)
    outcomes = []
    for _ in range(1500):
        extents = [rng.randint(2, 5) for _ in range(rng.randint(3, 4))]
        strides = [rng.randint(0, 3)]
        for extent in extents[:-1]:
            strides.append(extent * strides[-1] + rng.choice([-1, 1]))
        leaves = [Layout(rng.randint(2, 6), rng.randint(1, 30)) for _ in range(rng.randint(1, 2))]
        outcomes.append(check_against_brute_force(Layout(extents, strides), make_layout(*leaves)))
    assert 100 < sum(outcomes) < 1400


def test_carries_that_cancel_give_a_layout():
    # 3 + 3 carries out of both the first mode (+1) and the second (-1).
    assert str(composition(read("(2,2,8):(1,3,5)"), read("3:3"))) == "3:4"


def test_huge_layouts_are_composed_without_listing():
    side = 2**40
    transposed = composition(Layout((side, side), (side + 8, 1)), Layout((side, side), (side, 1)))
    assert transposed == Layout((side, side), (1, side + 8))


@pytest.mark.parametrize(
    "b", [Layout(2**50, 3), Layout((2**39 + 1, 2**39 + 1), (1, 1)), Layout(2**40 + 1, 1)]
)
def test_huge_layouts_are_refused_with_a_true_counterexample(b):
    a = Layout((2**40, 2**40), (1, 2**41))
    with pytest.raises(NoLayoutError) as refusal:
        composition(a, b)
    error = refusal.value
    assert error.expected == extended(a, b(error.index)) != error.candidate(error.index)


def test_huge_carries_that_always_cancel_are_proved():
    # A step of 4 is 1/3 of the way round both the digit of 3 and the digit of 12.
    a = Layout((3, 4, 2**60), (1, 4, 15))
    assert composition(a, Layout((2**30, 2**20), (4, 4))) == Layout((2**30, 2**20), (5, 5))


def test_a_tuple_acts_by_mode_and_drops_the_rest():
    a = read("(12,(4,8),5):(59,(13,1),1000)")
    assert str(composition(a, (Layout(3, 4), 8))) == "(3,(4,2)):(236,(13,1))"
    assert str(composition(a, (None, (2, 4)))) == "(12,(2,4)):(59,(13,1))"
    with pytest.raises(LabkitError, match="has 4 entries"):
        composition(a, (1, 1, 1, 1))


def test_a_negative_index_is_refused_unless_the_outer_layout_is_one_line():
    assert composition(Layout(8, 2), Layout(4, -1)) == Layout(4, -2)
    with pytest.raises(NoLayoutError, match="-1 at index 2"):
        composition(read("(4,4):(1,10)"), read("(2,2):(4,-1)"))


@given(swizzled_layouts())
def test_a_swizzle_stays_outside(a):
    assert listed(composition(a, Layout(a.size))) == listed(a)


@given(swizzles(), swizzled_layouts())
def test_two_swizzles_make_an_xor_map(outer, inner):
    assert listed(composition(outer, inner)) == [outer(offset) for offset in listed(inner)]


def test_bad_arguments_are_named():
    swizzled = composition(Swizzle(1, 1, 2), Layout(16))
    for b, text in [(swizzled, "outside"), ("4:1", "parse_layout"), (2.5, "2.5")]:
        with pytest.raises(LabkitError, match=text):
            composition(Layout(16), b)
