import re
from xml.etree import ElementTree

import numpy as np
import pytest

import labkit as lk
from labkit.analysis.roofline import Roofline
from labkit.bench import recorded
from labkit.viz.charts import _key

PAGE_PIXELS = 860  # of a notebook's output, in a 1280-pixel window with the file browser open


def svg_of(thing):
    return ElementTree.fromstring(lk.show(thing).content)


@pytest.mark.parametrize("operations", [1, 10**3, 10**6, 5 * 10**6, 10**12])
def test_the_rooflines_axes_hold_the_problem(operations):
    line = Roofline("A GEMM", operations, 1000, "wgmma", 15_000, "TOP/s", 3000, "recorded")
    svg = lk.show(line).html
    *ticks, _ = (float(x) for x in re.findall(r'd="M([\d.]+) \d+V', svg))
    (dot, _legend) = re.findall(r'd="M(\d+) \d+m-6 0a', svg)
    labels = re.findall(r'"middle">([\d,.]+)<', svg)
    powers = np.log10([float(label.replace(",", "")) for label in labels])
    at_the_dot = np.interp(int(dot), ticks, powers)
    assert at_the_dot == pytest.approx(np.log10(operations / 1000), abs=0.02)


@pytest.mark.filterwarnings("error")
def test_a_case_of_zeros_still_has_an_axis():
    assert lk.show(recorded("fragments")).content


def test_an_unknown_option_is_refused_with_the_known_ones():
    with pytest.raises(lk.LabkitError, match=r"no option 'row'\. It takes .*rows, columns"):
        lk.show(lk.Layout(4), row=4)


def test_the_key_names_only_what_is_drawn():
    loops = recorded("gemm_b1").only("one instruction in a loop")
    assert "Hatched" in _key(loops, None)
    assert not any(colour in _key(loops, None) for colour in ("Green", "Blue", "Orange"))
    assert "Green" in _key(loops, "mma.sync XOR")


@pytest.mark.parametrize(
    "thing", [lk.bank_conflicts([128 * lane for lane in range(32)]), lk.pack([1] * 128, "uint1")]
)
def test_all_32_banks_or_bits_fit_a_page(thing):
    assert int(svg_of(thing).get("width")) <= PAGE_PIXELS
