"""labkit agrees with CuTe where CuTe is right, and only there."""

import pytest

import labkit.layout as algebra
from labkit.layout import NoLayoutError, make_layout
from tests.layout.support import argument, cases, extended, listed, read


def name(case):
    return f"{case['op']}{case['args']}"


@pytest.mark.parametrize("case", cases("algebra"), ids=name)
def test_algebra_agrees_with_cute(case):
    arguments = [argument(value) for value in case["args"]]
    result = getattr(algebra, case["op"])(*arguments)
    expected = argument(case["result"])

    if isinstance(expected, int) or case["op"] in ("coalesce", "filter"):
        assert result == expected
    elif case["op"] == "left_inverse":
        offsets = arguments[0].offsets()
        assert result(offsets).tolist() == expected(offsets).tolist()
    else:
        assert [mode.size for mode in result] == [mode.size for mode in expected]
        assert listed(result) == listed(expected)


@pytest.mark.parametrize("case", cases("swizzle"), ids=lambda case: case["layout"])
def test_swizzled_offsets_agree_with_cute(case):
    layout = read(case["layout"])
    assert listed(layout) == case["offsets"]
    assert [layout(index) for index in range(layout.size)] == case["offsets"]
    assert layout.cosize == max(case["offsets"]) + 1


def disagreements(*operations):
    found = [case for case in cases("disagreements") if case["op"] in operations]
    return pytest.mark.parametrize("case", found, ids=name)


@disagreements("composition", "logical_divide")
def test_cutes_wrong_compositions_are_put_right_or_refused(case):
    a, b = map(argument, case["args"])
    if case["args"] == ["((4,8),8):((3,6),16)", "6:12"]:  # the one that has an answer
        assert listed(algebra.composition(a, b)) == listed(read("(3,2):(18,22)"))
        assert a(b.offsets()).tolist() == listed(read("(3,2):(18,22)"))
        return
    with pytest.raises(NoLayoutError) as refusal:
        getattr(algebra, case["op"])(a, b)
    if case["op"] == "logical_divide":
        b = make_layout(b, algebra.complement(b, a.size))
    error = refusal.value
    assert error.expected == extended(a, b(error.index)) != error.candidate(error.index)
    assert f"index {error.index}" in str(error)


@disagreements("complement")
def test_cutes_short_complements_are_refused_at_an_offset_that_they_miss(case):
    layout, target = map(argument, case["args"])
    with pytest.raises(NoLayoutError) as refusal:
        algebra.complement(layout, target)
    with_holes = algebra.complement(layout, target, allow_holes=True)
    assert with_holes == read(case["result"])
    assert refusal.value.index < target
    assert refusal.value.index not in listed(make_layout(layout, with_holes))


@disagreements("downcast")
def test_downcast_widens_one_mode_only(case):
    layout, factor = map(argument, case["args"])
    pieces = [offset * factor + piece for offset in listed(layout) for piece in range(factor)]
    assert sorted(listed(algebra.downcast(layout, factor))) == sorted(pieces)


@disagreements("logical_product")
def test_cutes_overlapping_product_is_refused(case):
    with pytest.raises(NoLayoutError) as refusal:
        algebra.logical_product(*map(argument, case["args"]))
    assert (refusal.value.index, refusal.value.expected) == (3, 36)


def test_a_stride_that_does_not_divide_the_mode_is_refused():
    with pytest.raises(NoLayoutError) as refusal:
        algebra.composition(read("(4,6,8):(2,3,5)"), read("6:3"))
    assert refusal.value.expected == [0, 6, 7, 8, 9, 15][refusal.value.index]


def test_a_composition_that_strict_divisibility_rules_out_is_found():
    result = algebra.composition(read("(10,2):(16,4)"), read("(3,4):(1,5)"))
    assert str(result) == "(3,(2,2)):(16,(80,4))"


def test_the_complement_of_4_2_in_24_covers_24():
    assert str(algebra.complement(read("4:2"), 24)) == "(2,3):(1,8)"


def test_a_product_with_an_integer_multiplies():
    assert str(algebra.logical_product(read("(2,5):(5,1)"), 4)) == "((2,5),4):((5,1),10)"
