"""ml_dtypes, DLPack and torch."""

import copy

import ml_dtypes
import numpy as np
import pytest

from labkit import LabkitError
from labkit.packed import PackedTensor, pack


@pytest.mark.parametrize("name", ["int2", "uint2", "int4", "uint4"])
def test_ml_dtypes_both_ways(random_values, name):
    values = random_values(name, (5, 7))
    theirs = values.astype(getattr(ml_dtypes, name))
    tensor = pack(theirs)
    assert (tensor.dtype.name, tensor.tobytes()) == (name, pack(values, name).tobytes())
    assert tensor.to_ml_dtypes().dtype == theirs.dtype
    assert np.array_equal(tensor.to_ml_dtypes(), theirs)


def test_ml_dtypes_floats_are_numbers():
    assert list(pack(np.array([-3, 7], ml_dtypes.bfloat16), "int4")) == [-3, 7]


def test_a_type_that_ml_dtypes_lacks():
    with pytest.raises(LabkitError, match="ml_dtypes has no int6"):
        pack([1], "int6").to_ml_dtypes()


def test_dlpack_shares_the_packed_bytes():
    tensor = pack(np.zeros((3, 8)), "uint4")
    shared = np.from_dlpack(tensor[1:, 2:6])
    tensor[2, 2:4] = [1, 2]
    assert shared.tolist() == [[0, 0], [0x21, 0]]
    assert np.from_dlpack(pack(np.ones((3, 3)), "uint1")).tolist() == [0xFF, 0x01]
    with pytest.raises(LabkitError, match="contiguous"):
        np.from_dlpack(tensor.T)


def test_dlpack_refuses_with_a_buffer_error_and_copies_on_request():
    tensor = pack([[1, 2], [3, 4]], "uint4")
    with pytest.raises(BufferError):
        np.from_dlpack(tensor.T)
    assert np.from_dlpack(tensor.T, copy=True).tolist() == [[0x31], [0x42]]
    assert not np.shares_memory(np.from_dlpack(tensor, copy=True), tensor.storage)


def test_a_reversed_view_is_exported_only_as_a_copy():
    tensor = pack([[1, 2], [3, 4]], "uint4")[::-1]
    with pytest.raises(BufferError, match="rising order"):
        np.from_dlpack(tensor)
    assert np.from_dlpack(tensor, copy=True).tolist() == [[0x43], [0x21]]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_pythons_copies_have_storage_of_their_own(duplicate):
    tensor = pack([[1, 2], [3, 4]], "uint4").T
    other = duplicate(tensor)
    other[0, 0] = 9
    assert (tensor[0, 0], other.unpack().tolist()) == (1, [[9, 3], [2, 4]])


@pytest.mark.gpu
def test_dlpack_copies_on_the_gpu_too(cp):
    tensor = pack(cp.array([[1, 2], [3, 4]]), "uint4")
    assert cp.from_dlpack(tensor.T, copy=True).tolist() == [[0x31], [0x42]]
    copy = cp.from_dlpack(tensor, copy=True)
    assert copy.tolist() == [[0x21], [0x43]] and copy.data.ptr != tensor.storage.data.ptr


def test_dlpack_keeps_bytes_read_only():
    assert not np.from_dlpack(PackedTensor.frombuffer(b"\x21", "uint4", 2)).flags.writeable


def test_numpy_sees_values_and_never_raw_bytes():
    assert np.asarray(pack([1] * 8, "uint1")).tolist() == [1] * 8


@pytest.mark.gpu
@pytest.mark.parametrize(("torch_device", "device"), [("cpu", "cpu"), ("cuda", "gpu")])
def test_torch_both_ways_without_a_copy(torch_device, device):
    torch = pytest.importorskip("torch")
    words = torch.tensor([[0x75316420]], dtype=torch.int32, device=torch_device)
    tensor = PackedTensor.frombuffer(words, torch.uint4, (1, 8), "awq")
    assert (tensor.device, list(tensor[0])) == (device, list(range(8)))
    tensor[0, 0] = 15
    assert words.item() == 0x7531642F

    stored = torch.tensor([0x21, 0x43], dtype=torch.uint8, device=torch_device)
    shared = torch.from_dlpack(PackedTensor.frombuffer(stored, "uint4", 4))
    assert (shared.data_ptr(), shared.tolist()) == (stored.data_ptr(), [0x21, 0x43])

    weights = torch.tensor([0.5, -2, 3], device=torch_device, requires_grad=True)
    for values in (weights, weights.bfloat16()):
        assert pack(values, "uint1", by_sign=True).tobytes() == b"\x05"
