import re

import numpy as np
import pytest

import labkit as lk
from labkit.viz.canvas.colours import category_fill
from labkit.viz.sketches import sketch


def labels(picture):
    return re.findall(r"<tspan[^>]*>([^<]*)", picture.html)


def test_a_layout_is_drawn_row_by_row():
    assert labels(sketch({"": lk.Layout((2, 3))})) == list("024135")


def test_a_group_has_its_colour_in_every_panel():
    html = sketch({"one": [1, 2, 3], "two": [[3], [4]]}, groups=[[9], [2, 3]]).html
    paths = re.findall(rf'<path d="([^"]*)" fill="{category_fill(1)}"', html)
    assert [path.count("M") for path in paths] == [2, 1]
    assert category_fill(0) not in html


def test_text_stays_text():
    assert "<b>" not in sketch({"<b>": ["<b>"]}, rows=["<b>"]).html


def test_a_large_array_is_cut_and_a_deep_one_refused():
    assert len(labels(sketch({"": np.arange(1000)}))) == 64
    with pytest.raises(lk.LabkitError, match=r"\(2, 2, 2\)"):
        sketch({"": np.zeros((2, 2, 2))})
