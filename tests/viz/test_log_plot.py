from xml.etree import ElementTree

import pytest

from labkit.viz.canvas.log_plot import Axis, Series, decades, log_plot_svg


def test_each_decade_takes_the_same_room_and_the_ends_hold_the_rest():
    axis = Axis("x", decades([1, 100]))
    assert axis.pixels([0, 1, 10, 100, 1e9], 0, 200).tolist() == [0, 0, 100, 200, 200]


@pytest.mark.parametrize("values", [[1], [3e-45, 3e38], [0.5, 0.6]])
def test_a_few_decades_enclose_any_values(values):
    ticks = decades(values)
    assert min(ticks) <= min(values) and max(values) <= max(ticks) and len(ticks) <= 10


def test_text_stays_text():
    axis = Axis("<x>", {1: "<1>", 10: "10"})
    series = Series("<s>", [1, 10], [10, 1], "red", "square", joined=True)
    svg = ElementTree.fromstring(log_plot_svg('"<t>', axis, axis, [series], "<n>"))
    assert {"<x>", "<1>", "<s>", '"<t>', "<n>"} <= set(svg.itertext())
