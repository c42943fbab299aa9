from xml.etree import ElementTree

import numpy as np
import pytest

from labkit import pack, show
from labkit.packed.operand_path import trace_operand


def texts(picture, tag=None):
    root = ElementTree.fromstring(picture.content)
    if tag:
        return [node.text for node in root.iterfind(f".//{{*}}{tag}")]
    return [text for node in root.iterfind(".//{*}text") for text in node.itertext()]


def test_ones_are_shown_beside_their_raw_reading():
    labels = texts(show(pack(np.ones((1024, 128)), "uint1")))
    assert labels.count("255") == 16
    assert "byte 0 = 255" in labels


def test_awq_nibbles_read_as_the_word_is_written():
    labels = texts(show(pack(range(8), "uint4"), order="awq"))
    assert "0x75316420" in labels
    assert "".join(label[1] for label in labels if label.startswith("[")) == "75316420"


def test_hovering_names_byte_bit_and_element():
    hovers = texts(show(pack([[0, -3], [0, 0]], "int6")), "title")
    assert "bit 0 of byte 1 is bit 2 of [0, 1] = -3. It is 1" in hovers


@pytest.mark.parametrize("values", [[], True, np.zeros((0, 3)), np.zeros((2000, 2000), bool)])
def test_any_size_draws_small(values):
    picture = show(pack(values, "bool").T)
    assert texts(picture)[0].startswith("bool of shape")
    assert len(picture.content) < 100_000


def test_the_operand_picture_counts_words():
    assert "32 words fill the register." in texts(show(trace_operand("uint1", "MN")))
