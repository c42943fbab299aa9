from xml.etree import ElementTree

import numpy as np
import pytest

from labkit import LabkitError
from labkit.viz.canvas import colours
from labkit.viz.canvas.colours import category_fill, ramp_fill
from labkit.viz.canvas.grid import Cell, Grid, grid_svg
from labkit.viz.canvas.window import window


def luminance(colour):
    channels = [value / 255 for value in bytes.fromhex(colour[1:])]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def contrast(first, second):
    darker, lighter = sorted([luminance(first), luminance(second)])
    return (lighter + 0.05) / (darker + 0.05)


def test_labels_meet_the_wcag_contrast_on_every_fill():
    fills = [category_fill(n) for n in range(32)] + [ramp_fill(n / 64) for n in range(65)]
    assert min(contrast(fill, colours.INK) for fill in fills) >= 4.5
    assert contrast(colours.ALARM, colours.PAPER) >= 4.5
    assert len(set(fills[:32])) == 32


def test_the_ramp_reads_by_brightness_alone():
    brightness = [luminance(ramp_fill(n / 16)) for n in range(17)]
    assert brightness == sorted(set(brightness), reverse=True)


def test_text_stays_text():
    text = '"><script>&\x00'
    cells = [[Cell(text, text, text), None]]
    svg = grid_svg(Grid(cells, text, [text], [text], [(text, text)], [text]))
    elements = list(ElementTree.fromstring(svg).iter())
    assert {element.tag.split("}")[1] for element in elements} == {
        "svg",
        "desc",
        "g",
        "path",
        "rect",
        "tspan",
        "text",
        "title",
    }
    assert sum(element.text == '"><script>&\ufffd' for element in elements) == 8


@pytest.mark.parametrize("rows", [(8, 16), [8, 16], range(8, 16), slice(8, 16)])
def test_a_window_is_spelled_many_ways(rows):
    assert window(10**30, 4, rows=rows).rows == range(8, 16)


def test_a_count_may_be_a_numpy_integer():
    assert window(100, 4, rows=np.int64(4)).rows == range(4)


def test_cells_that_say_nothing_share_an_element():
    def elements(side):
        return len(list(ElementTree.fromstring(grid_svg(Grid([[Cell()] * side]))).iter()))

    assert elements(64) == elements(1)


def test_a_window_says_when_it_hides_something():
    assert window(64, 64).notes == ()
    assert "Rows 0..63 of 65" in window(65, 64).notes[0]


@pytest.mark.parametrize("rows", [(-1, 4), (5, 5), (2000, 2001), "all", 0, (0.5, 4), 2000])
def test_a_bad_window_is_refused(rows):
    with pytest.raises(LabkitError, match=r"picks none|at most"):
        window(2000, 64, rows=rows)
