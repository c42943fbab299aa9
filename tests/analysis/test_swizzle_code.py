import numpy as np
import pytest

from labkit.analysis.swizzle import code as swizzle_code
from labkit.layout import Layout, Swizzle, SwizzledLayout, XorMap, parse_layout

MAPS = [Swizzle(3, 3, 3), Swizzle(2, 3, -4), XorMap([1, 2, 4, 16, 8, 40, 72])]
OFFSETS = np.arange(1024)


@pytest.mark.parametrize("swizzle", MAPS, ids=str)
def test_the_arithmetic_computes_the_map(swizzle):
    computed = eval(swizzle_code.expression(swizzle), {"offset": OFFSETS})
    assert (computed == swizzle(OFFSETS)).all()


@pytest.mark.parametrize("swizzle", MAPS, ids=str)
@pytest.mark.parametrize("element_bits", [1, 4, 8, 16, 128])
def test_the_byte_form_moves_elements_to_the_same_bytes(swizzle, element_bits):
    on_bytes = swizzle_code.on_bytes(swizzle, element_bits)
    assert (on_bytes(OFFSETS * element_bits // 8) == swizzle(OFFSETS) * element_bits // 8).all()


def test_a_swizzle_inside_bytes_has_no_byte_form():
    layout = SwizzledLayout(Swizzle(1, 0, 5), Layout(64))
    assert "no form on byte addresses" in swizzle_code.cpp_bytes(layout, 4)


def test_cpp_uses_only_the_integer_aliases_that_cute_has():
    text = swizzle_code.cpp(Layout((32, 32), (33, 1)))
    assert text == "auto layout = Layout<Shape<_32,_32>, Stride<Int<33>,_1>>{};"


@pytest.mark.parametrize("element_bits", [4, 16, 32])
@pytest.mark.parametrize(
    "layout",
    [
        SwizzledLayout(Swizzle(3, 3, 3), Layout((8, (8, 8)), (8, (1, 64)))),
        Layout((32, 32), (33, 1)),
    ],
    ids=str,
)
def test_the_source_text_reads_back_as_the_same_layout(layout, element_bits):
    assert parse_layout(swizzle_code.cpp(layout)) == layout
    assert parse_layout(swizzle_code.cute_dsl(layout)) == layout
    assert parse_layout(swizzle_code.cpp_bytes(layout, element_bits)) == layout
