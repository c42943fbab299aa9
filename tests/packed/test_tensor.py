"""Views, copies and comparisons."""

import pickle

import numpy as np
import pytest

from labkit import LabkitError
from labkit.cuda import to_cpu
from labkit.layout import Layout
from labkit.packed import PackedTensor, pack


def test_an_element_lies_where_its_layout_and_bit_offset_say(random_values):
    storage = random_values("uint8", 30)
    layout = Layout((4, (2, 3)), (2, (1, 8)))
    tensor = PackedTensor(storage, "uint6", layout, bit_offset=5)
    stream = int.from_bytes(storage.tobytes(), "little")
    expected = [[stream >> 5 + 6 * layout(row, col) & 63 for col in range(6)] for row in range(4)]
    assert tensor.unpack().tolist() == expected
    assert (tensor.layout, tensor.bit_offset) == (layout, 5)


@pytest.mark.parametrize(
    ("layout", "bit_offset", "message"),
    [
        (Layout(8, 1), 1, "uses bits 1..32, but the storage has 32"),
        (Layout(2, -1), 0, "uses bits -4..3"),
        ((2, 4), 0, "plain Layout"),
        (Layout(2, 1), 0.5, "whole number"),
    ],
)
def test_a_view_cannot_leave_its_storage(layout, bit_offset, message):
    with pytest.raises(LabkitError, match=message):
        PackedTensor(bytes(4), "int4", layout, bit_offset)


def test_contiguous_copies_only_when_it_must(device, random_values, reference_bytes):
    values = random_values("uint1", (37, 45))
    tensor = pack(values, "uint1").to(device)
    for dense in (tensor, tensor[:5], tensor[None], tensor[:1].T):
        assert dense.contiguous() is dense
    for view, expected in [(tensor.T, values.T), (tensor[1:], values[1:])]:
        copy = view.contiguous()
        assert (copy.bit_offset, copy.layout.stride) == (0, (expected.shape[1], 1))
        assert to_cpu(copy.storage).tobytes() == reference_bytes(expected, 1)


@pytest.mark.gpu
def test_moving_keeps_the_layout_and_takes_only_the_bytes_in_use(random_values):
    view = pack(random_values("uint6", (100, 7)), "uint6")[51:48:-1].T
    moved = view.to("gpu")
    assert (moved.device, moved.layout, moved.storage.size) == ("gpu", view.layout, 16)
    assert moved.to("gpu") is moved.to("cuda") is moved
    assert np.array_equal(moved.to("cpu").unpack(), view.unpack())
    assert "on the GPU" in repr(moved)


def test_a_tensor_is_not_taken_for_storage():
    with pytest.raises(LabkitError, match="PackedTensor already"):
        PackedTensor(pack([1, 2], "int4"), "int4", Layout(2))


def test_an_empty_tensor_has_no_layout():
    with pytest.raises(LabkitError, match="no elements"):
        _ = pack([], "int4").layout


def test_an_unknown_device():
    with pytest.raises(LabkitError, match='"cpu" or "gpu"'):
        pack([1], "int4").to("tpu")


@pytest.mark.parametrize(
    ("shape", "is_view"), [((24,), True), ((3, 2, -1), True), ((12, 2), True), ((4, 6), False)]
)
def test_reshaping_a_transposed_view(random_values, shape, is_view):
    values = random_values("int3", (4, 6))
    tensor = pack(values, "int3")
    reshaped = tensor.T.reshape(shape)
    assert np.array_equal(reshaped.unpack(), values.T.reshape(shape))
    assert (reshaped.storage is tensor.storage) == is_view
    with pytest.raises(LabkitError, match="24 elements"):
        tensor.reshape(5, -1)


def test_tiles_are_views(random_values):
    values = random_values("int3", (4, 12))
    tensor = pack(values, "int3")
    assert np.array_equal(tensor.tile((2, 4)).unpack(), values.reshape(2, 2, 3, 4).swapaxes(1, 2))
    assert np.array_equal(tensor.tile((4, Layout(4, 3)))[0, 1].unpack(), values[:, 1::3])
    assert np.array_equal(tensor[1].tile(3)[2].unpack(), values[1, 6:9])
    assert np.array_equal(tensor.tile(Layout((2, 2), (1, 4)))[1].unpack(), values[2:, :2])
    tensor.tile((2, 4))[1, 2] = values[2:, 8:] = -4
    assert np.array_equal(tensor.unpack(), values)


@pytest.mark.parametrize("tiler", [(3, 4), (2,), (8, 4), (2, Layout(2, 5)), Layout(96)], ids=str)
def test_tiles_must_fit(tiler):
    with pytest.raises(LabkitError):
        pack(np.zeros((4, 12)), "int3").tile(tiler)


def test_recasting_keeps_the_bits(random_values):
    tensor = pack(random_values("uint2", (4, 24)), "uint2")
    for view, is_view in [(tensor, True), (tensor[::-2, 1:7], True), (tensor[:3].T, False)]:
        recast = view.recast("int6")
        assert recast.shape == (len(view), view.shape[1] // 3)
        assert recast.tobytes() == view.tobytes()
        assert (recast.storage is tensor.storage) == is_view
    with pytest.raises(LabkitError, match="multiple of 3 elements"):
        tensor[:, :4].recast("int6")


@pytest.mark.parametrize(
    ("key", "is_view"),
    [
        (np.s_[:], True),
        (np.s_[::-2, 8:16], True),
        (np.s_[:, 2:10], False),
        (np.s_[:, 1:9], False),
        (np.s_[:, ::3], False),
    ],
)
def test_words_are_views_where_they_are_aligned(device, random_values, key, is_view):
    view = pack(random_values("uint4", (5, 24)) | 1, "uint4").to(device)[key]
    words = view.words()
    assert (words.dtype, words.shape) == (np.uint32, (len(view), view.shape[1] // 8))
    assert to_cpu(words).tobytes() == view.tobytes()
    words[0, 0] = 0
    assert (view[0, 0] == 0) == is_view


def test_words_of_nothing_and_of_the_wrong_kind():
    assert pack(np.zeros((0, 64)), "uint1").words("uint64_t").shape == (0, 1)
    with pytest.raises(LabkitError, match="integers of 8, 16, 32 or 64 bits"):
        pack(np.zeros(64), "uint1").words("float32")


def test_comparison_is_by_value():
    signed = pack([-1, 1, 7], "int4")
    assert (signed < 1).tolist() == [True, False, False]
    assert (signed == signed.recast("uint4")).tolist() == [False, True, True]
    assert (signed >= [-1, 2, 300]).tolist() == [True, False, False]
    assert (signed != 300).all()
    with pytest.raises(LabkitError, match="truth value"):
        bool(signed)
    with pytest.raises(LabkitError, match=r"\(3,\) and \(2,\)"):
        _ = signed == [1, 2]


def test_a_view_survives_pickling():
    view = pickle.loads(pickle.dumps(pack([[1, 2], [3, -4]], "int3").T))
    assert repr(view) == "PackedTensor(int3, shape=(2, 2), nbytes=2,\n[[ 1,  3],\n [ 2, -4]])"
