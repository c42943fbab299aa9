"""`pack` and `frombuffer`, on input as people bring it."""

import array
import re

import numpy as np
import pytest

from labkit import LabkitError
from labkit.formats import bitstream
from labkit.formats.integers import INTEGER_TYPES
from labkit.packed import PackedTensor, pack

CLEAN = np.array([[1, 0, 1], [0, 1, 1]], np.uint8)


@pytest.mark.parametrize("kind", INTEGER_TYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (13,), (9, 31), (3, 2, 77)])
def test_blocks_join_up_at_every_width(kind, shape, monkeypatch, random_values, reference_bytes):
    monkeypatch.setattr(bitstream, "BLOCK_ELEMENTS", 40)
    for values in (random_values(kind, shape), random_values(kind, shape).T):
        tensor = pack(values, kind)
        assert tensor.storage.tobytes() == reference_bytes(values, kind.bits)
        assert (tensor.shape, tensor.nbytes) == (values.shape, tensor.storage.size)
        assert tensor.unpack().dtype == values.dtype
        assert np.array_equal(tensor.unpack(), values)


@pytest.mark.parametrize("dtype", ["uint1", "int3", "uint8", "bool"])
@pytest.mark.parametrize(
    "values",
    [
        CLEAN.tolist(),
        tuple(map(tuple, CLEAN)),
        CLEAN.astype(bool),
        (CLEAN * 255).view(bool),
        CLEAN.astype(float).tolist(),
        CLEAN.astype(">i4"),
        CLEAN.astype(">f2"),
        CLEAN.astype(np.longdouble),
        CLEAN.astype(object),
        np.asfortranarray(CLEAN),
        CLEAN.repeat(2, axis=1)[:, ::2],
        CLEAN[::-1].copy()[::-1],
        np.ma.array(CLEAN),
        pack(CLEAN, "int5"),
    ],
    ids=lambda values: type(values).__name__,
)
def test_any_form_gives_the_clean_result(values, dtype):
    tensor = pack(values, dtype)
    assert (tensor.shape, tensor.tobytes()) == (CLEAN.shape, pack(CLEAN, dtype).tobytes())


def test_results_share_no_memory_with_their_source():
    values = CLEAN.copy()
    tensor = pack(values, "uint8")
    assert not np.shares_memory(tensor.storage, values)
    assert not np.shares_memory(tensor.storage, tensor.unpack())


@pytest.mark.parametrize(
    ("values", "dtype", "options", "message"),
    [
        ([[0, 1], [9, 2]], "int4", {}, "int4 holds -8..7, but values[1, 0] is 9."),
        ([9], "int4", {}, 'or as "uint4"'),
        ([0, 2], "uint1", {}, "values[1] is 2."),
        (300, "uint8", {}, "the value is 300."),
        ([1, 2.5], "int4", {}, "values[1] is 2.5. Round"),
        ([1, np.nan], "int4", {"overflow": "clip"}, "values[1] is nan."),
        ([np.inf], "int4", {"overflow": "wrap"}, "values[0] is inf."),
        ([1, -1], "uint1", {}, "by_sign=True"),
        ([1.0, -1.0], "bool", {}, "by_sign=True"),
        ([1, -1], "int1", {}, "by_sign=True"),
        ([1, -1], "uint1", {"overflow": "wrap"}, "by_sign=True"),
        ([-1, -1], "uint1", {"overflow": "wrap"}, "by_sign=True"),
        ([1, np.nan], "uint1", {"by_sign": True}, "values[1] is nan, which has no sign"),
        ([1], "int4", {"by_sign": True}, 'pack as "uint1"'),
        ([1], "int4", {"overflow": "round"}, '"raise", "wrap" or "clip"'),
        ([1], None, {}, "Say what to pack"),
        ([[1], [1, 2]], "int4", {}, "cannot be read as an array"),
        (["1"], "int4", {}, "real numbers"),
        ([1, None], "int4", {}, "such as None"),
        ([1j], "int4", {}, "real numbers"),
        ([2**70], "int4", {}, "at most 64 bits"),
        (b"\x01", "uint1", {}, "frombuffer"),
        (np.ma.array([1, 2], mask=[0, 1]), "int4", {}, "masked"),
    ],
)
def test_refusals(values, dtype, options, message):
    with pytest.raises(LabkitError, match=re.escape(message)):
        pack(values, dtype, **options)


def test_the_first_misfit_is_named_in_a_later_block():
    values = np.zeros((700, 1000), np.int16)
    values[650, 3] = values[699, 0] = -1
    with pytest.raises(LabkitError, match=r"values\[650, 3\] is -1"):
        pack(values, "uint1")


def test_a_long_array_of_single_bits():
    values = np.resize(np.array([1, 0, 1], np.uint8), 2**24 + 5)
    assert np.array_equal(pack(values, "uint1").storage, np.packbits(values, bitorder="little"))
    values[-1] = 2
    with pytest.raises(LabkitError, match=rf"values\[{values.size - 1}\] is 2"):
        pack(values, "uint1")


def test_wrapping_clipping_and_signs():
    assert list(pack([9, -9, 2.5], "int4", overflow="wrap")) == [-7, 7, 2]
    assert list(pack([9, -np.inf, 3.5], "int4", overflow="clip")) == [7, -8, 4]
    assert list(pack([0.1, -0.1, 0.0, -0.0, np.inf], "uint1", by_sign=True)) == [1, 0, 0, 0, 1]


@pytest.mark.parametrize(
    "buffer",
    [
        b"\x10\x32\x54\x76",
        bytearray(b"\x10\x32\x54\x76"),
        memoryview(b"\x10\x32\x54\x76"),
        [0x10, 0x32, 0x54, 0x76],
        array.array("H", [0x3210, 0x7654]),
        np.array([[0x10, 0x32], [0x54, 0x76]], np.int8),
        np.array([0x10, 0, 0x32, 0, 0x54, 0, 0x76, 0], np.uint8)[::2],
        np.array([0x76543210], ">u4"),
        np.int32(0x76543210),
    ],
    ids=lambda buffer: type(buffer).__name__,
)
def test_buffers(buffer):
    tensor = PackedTensor.frombuffer(buffer, "uint4", [2, 4])
    assert tensor.unpack().tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]


@pytest.mark.parametrize(
    ("buffer", "shape", "message"),
    [
        (bytes(3), (2, 4), "takes 4 bytes, but the buffer has 3"),
        (bytes(5), 8, "takes 4 bytes, but the buffer has 5"),
        (np.zeros(8, np.uint8), 8, "one value an entry: use pack"),
        (np.zeros(1, np.float32), 8, "holds float32"),
        ("10325476", 8, "bytes.fromhex"),
        ([0x76543210], 8, "np.uint32"),
        (bytes(4), (-1, 4), "cannot be negative"),
        (bytes(4), 8.0, "made of integers"),
    ],
)
def test_bad_buffers(buffer, shape, message):
    with pytest.raises(LabkitError, match=message):
        PackedTensor.frombuffer(buffer, "uint4", shape)
