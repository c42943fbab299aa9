"""What a click on a cell does to a lab, and what a lab keeps. test_touch.py clicks in a browser."""

import base64
import html
import re

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

import labkit as lk
from labkit.formats import ELEMENT_TYPES
from labkit.labs import (
    float_bits,
    fragments,
    gemm_b1,
    layouts,
    packed_bits,
    packed_operands,
    tile_access,
    workbench,
)
from labkit.labs.catalog import all_labs
from labkit.viz.canvas.links import places_of

pytestmark = pytest.mark.usefixtures("no_gpu")

CELL = re.compile(r"<path [^>]*data-(?:shows|groups)[^>]*>")


def cells(lab):
    """The links of each cell that can be clicked."""
    lists = (
        re.findall(r'data-\w+="([^"]*)"', tag) for tag in CELL.findall(lab.prediction_view.value)
    )
    return [html.unescape(";".join(each)).split(";") for each in lists]


def click(lab, link):
    lab.click(places_of(next(links for links in cells(lab) if link in links)))


def stored(lab):
    return int.from_bytes(b"".join(word.data for word in lab.prediction.words), "little")


@pytest.mark.parametrize("name", all_labs())
def test_any_cell_can_be_clicked(name):
    lab = all_labs()[name].lab()
    found = cells(lab)
    for links in found[:: len(found) // 5 + 1] + found[-1:]:
        lab.click(places_of(links))
        assert lab.error is None
        assert all(
            control.value == getattr(lab.params, name) for name, control in lab.controls.items()
        )


@pytest.mark.parametrize(
    "kind",
    [kind for kind in ELEMENT_TYPES if kind.bits < 5 or kind.name in ("e4m3", "e5m2")],
    ids=str,
)
def test_a_click_flips_that_bit_and_no_other_through_every_code(kind):
    lab = packed_bits.lab(values="-1, -1, -1", dtype=kind.name, overflow="clip")
    if lab.error:  # bool has no negative values
        lab = packed_bits.lab(values="1, 1, 1", dtype=kind.name)
    for step in range(1, 2**kind.bits):  # a Gray code, which meets each NaN and each zero
        position, before = kind.bits + (step & -step).bit_length() - 1, stored(lab)
        lab.click({"bit": (position,)})
        assert stored(lab) == before ^ 1 << position, lab.params


@pytest.mark.parametrize(
    "params",
    [
        {"values": "1 2 3 4 5 6 7 0; 0 1 2 3 4 5 6 7", "dtype": "uint4", "order": "awq"},
        {"values": "1, 0, 0, 1, 1, 1, 0, 0", "dtype": "uint1", "order": "numpy"},
        {"values": "0.5, -2, 0, 3, 1, 1, -1, 9", "dtype": "uint1", "by_sign": True},
        {"values": "100, -100", "overflow": "wrap"},
    ],
)
def test_a_bit_flips_in_any_order_and_any_way_of_packing(params):
    lab = packed_bits.lab(**params)
    shape = lab.prediction.shape
    for position in range(8):
        before = stored(lab)
        click(lab, f"bit {position}")
        assert (stored(lab), lab.prediction.shape) == (before ^ 1 << position, shape)


def test_a_bit_of_no_element_stays():
    lab = packed_bits.lab(values="1", dtype="int3")
    click(lab, "bit 7")
    assert lab.params.values == "1"


@pytest.mark.parametrize(("values", "dtype"), [("nan#0x01", "e5m2"), ("nan#0xff", "e2m1")])
def test_a_named_nan_must_be_one(values, dtype):
    assert isinstance(packed_bits.lab(values=values, dtype=dtype).error, lk.LabkitError)


def test_a_floats_bit_flips():
    lab = float_bits.lab()
    click(lab, "bit 7")
    assert lab.prediction.value == -1.5 and lab.controls["bit7"].value


def test_a_click_moves_the_control_that_chooses_the_cell():
    lab = layouts.lab()
    click(lab, "offset 13")
    assert lab.prediction.offset == 13

    lab = fragments.lab(operand="c")
    click(lab, "element 9,3")
    assert (9, 3) in lab.prediction.fragments.held_by(lab.params.thread)

    lab = packed_operands.lab(dtype="int8")
    click(lab, "element 9,20..23")
    assert lab.prediction.elements == (range(9, 10), range(20, 24))


def test_a_click_reaches_a_request_beyond_the_sliders_end():
    lab = tile_access.lab(rows=256, columns=256)
    click(lab, "element 3,30")
    assert lab.params.request > 63 and lab.controls["request"].value == lab.params.request
    assert lab.prediction.report.placement.indices[lab.params.request, 3] == 3 + 256 * 30


def test_the_workbench_links_one_element_through_all_its_pictures():
    found = cells(workbench.lab())
    assert ["element 2,3", "offset 131", "byte 262..263", "bank 1"] in found
    assert ["element 2,3", "copying thread 16"] in found
    vectors = [links for links in found if "element 2,0..7" in links]
    assert {links[-2] for links in vectors} == {"bank 0..3", "new bank 8..11"}


def test_an_element_is_linked_to_all_the_threads_that_share_it():
    found = cells(fragments.lab(atom="SM90_64x64x16_F32F16F16_SS", operand="b"))
    assert ["B element 2,3", "thread 0..127", "result column 2"] in found


def test_a_new_paste_clears_the_settings_and_offers_them_back():
    lab = workbench.lab(element_bits=16, read="columns")
    lab.controls["text"].value = "__shared__ float tile[32][33];"
    assert lab.prediction.element_bits == 32 and lab.controls["read"].value == ""
    assert "cleared:</b> element bits = 16; read = columns" in lab.subject.notice.value
    lab.subject.button.click()
    assert (lab.params.element_bits, lab.params.read) == (16, "columns")


def test_an_edit_keeps_the_settings_in_sight():
    lab = workbench.lab(text="(64,64):(64,1)", read="<b>")
    lab.controls["text"].value = "(64,64):(72,1)"
    assert "in force:</b> read = &lt;b&gt;" in lab.subject.notice.value
    lab.subject.button.click()
    assert lab.params == workbench.Params(text="(64,64):(72,1)") and not lab.subject.notice.value


def test_a_lab_leaves_a_picture_that_needs_no_kernel_and_no_trust(monkeypatch):
    monkeypatch.setattr(InteractiveShell, "_instance", InteractiveShell())
    with capture_output() as captured:
        layouts.lab(index=5)._ipython_display_()
    live, still = (output.data for output in captured.outputs)
    assert "application/vnd.jupyter.widget-view+json" in live
    (image,) = re.findall(r'base64,([^"]*)', still["text/html"])
    assert "Index 5 is" in base64.b64decode(image).decode() and "index = 5" in still["text/html"]


def test_the_tiles_follow_the_shape_and_the_rung():
    lab = gemm_b1.lab(m=5001, n=7003, k=12345, kernel="pipelined")
    for words in ("40 x 55 tiles of 128 x 128", "9x91", "13 steps", "Rung 4: padded"):
        assert words in lab.prediction_view.value
    lab.controls["kernel"].value = "tiled"
    assert "79 x 110 tiles of 64 x 64" in lab.prediction_view.value


def test_rungs_4_and_5_are_drawn_with_their_own_banks():
    pitch_bytes, swizzle = 144, lk.Swizzle(3, 4, 3)
    found = cells(gemm_b1.lab(kernel="mma_and"))
    for row, chunk in np.ndindex(8, 8):
        addresses = {4: row * pitch_bytes + 16 * chunk, 5: swizzle(row * 128 + 16 * chunk)}
        for rung, address in addresses.items():
            bank = address // 4 % 32
            assert [f"row and chunk {row},{chunk}", f"Rung {rung} bank {bank}..{bank + 3}"] in found
