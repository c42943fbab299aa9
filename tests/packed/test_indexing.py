"""Reading and writing through any index does what NumPy does with the unpacked values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from labkit import LabkitError
from labkit.cuda import to_cpu
from labkit.packed import PackedTensor, pack

DTYPES = st.sampled_from(["uint1", "int3", "int4", "uint6"])
SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=19)


def values_of(result):
    return to_cpu(result.unpack()) if isinstance(result, PackedTensor) else result


def check_key(tensor, values, key, random_values):
    assert np.array_equal(values_of(tensor[key]), values[key])
    new = random_values(tensor.dtype, np.shape(values[key]), seed=1)
    tensor[key] = values[key] = new
    assert np.array_equal(values_of(tensor), values)


@settings(max_examples=150)
@given(DTYPES, SHAPES, st.data())
def test_slices_of_slices(device, random_values, reference_bytes, dtype, shape, data):
    values = random_values(dtype, shape)
    tensor = pack(values, dtype).to(device)
    outer = data.draw(arrays.basic_indices(shape, allow_newaxis=True))
    check_key(tensor, values, outer, random_values)
    if np.ndim(values[outer]):
        view, expected = tensor[outer].T, values[outer].T
        check_key(view, expected, data.draw(arrays.basic_indices(view.shape)), random_values)
        assert view.tobytes() == reference_bytes(expected, tensor.dtype.bits)
    assert to_cpu(tensor.storage).tobytes() == reference_bytes(values, tensor.dtype.bits)


@pytest.mark.parametrize("dtype", ["uint1", "uint6"])
@pytest.mark.parametrize(
    "key",
    [
        [2, 0, -1],
        [],
        np.s_[[1, 1, 1], 2],
        np.s_[:, [[0], [4]], [1, 2, 3]],
        np.s_[[0, 3], :, [5, 6]],
        np.s_[1, ::2, [5, 6]],
        np.s_[None, [0, 1], ..., None, 2],
        np.s_[:, [0, 1], ..., [2, 3]],
        np.s_[:, np.arange(35).reshape(5, 7) % 3 == 0],
        np.s_[[True, False, False, True], 1:],
        np.s_[np.uint8(3), np.array([4], np.uint8)],
    ],
)
def test_index_arrays_and_masks(device, random_values, dtype, key):
    values = random_values(dtype, (4, 5, 7))
    check_key(pack(values, dtype).to(device), values, key, random_values)


@pytest.mark.parametrize("order", ["awq", "gptq"])
@given(key=arrays.basic_indices((16, 24)))
@settings(max_examples=60)
def test_nested_layouts(device, random_values, order, key):
    values = random_values("int4", (16, 24))
    words = pack(values, "int4").to(device).tobuffer(order)
    tensor = PackedTensor.frombuffer(words, "int4", (16, 24), order)
    check_key(tensor, values, key, random_values)
    assert to_cpu(words).tobytes() == pack(values, "int4").tobytes(order)


def test_a_column_of_a_wide_matrix(device, random_values):
    values = random_values("uint6", (9, 201))
    check_key(pack(values, "uint6").to(device), values, np.s_[:, 199:], random_values)


def test_assignment_leaves_spare_bits_alone(device):
    tensor = PackedTensor.frombuffer(bytearray(b"\xff\xff"), "int3", 3).to(device)
    tensor[:] = 0
    assert to_cpu(tensor.storage).tolist() == [0x00, 0xFE]
    assert tensor.tobytes() == b"\0\0"


def test_overlapping_assignment_reads_before_it_writes(device):
    tensor = pack(range(8), "uint6").to(device)
    tensor[1:] = tensor[:-1]
    assert values_of(tensor).tolist() == [0, 0, 1, 2, 3, 4, 5, 6]


def test_a_comparison_serves_as_a_mask(device):
    tensor = pack([3, -1, -8, 7], "int4").to(device)
    tensor[tensor < 0] = 0
    assert list(tensor) == [3, 0, 0, 7]


def test_a_refused_assignment_writes_nothing():
    tensor = pack([1, 2, 3], "int4")
    with pytest.raises(LabkitError, match=r"values\[2\] is 8"):
        tensor[:] = [0, 0, 8]
    with pytest.raises(LabkitError, match=r"shape \(2,\) do not broadcast .* \(3,\)"):
        tensor[:] = [0, 0]
    assert list(tensor) == [1, 2, 3]


def test_bytes_are_read_only():
    tensor = PackedTensor.frombuffer(b"\x21", "uint4", 2)
    with pytest.raises(LabkitError, match="read-only"):
        tensor[0] = 5


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (2, "Index 2 is outside axis 0, which has 2"),
        ((0, [0, -4]), "Index -4 is outside axis 1"),
        ((0, 0, 0), "Too many indices"),
        ((..., ...), "Too many indices"),
        (1.0, "not an index"),
        (True, "not an index"),
        ("0", "not an index"),
        (slice(None, None, 0), "not a valid slice"),
        (np.ones(3, bool), r"mask has shape \(3,\), but needs \(2,\)"),
        (([0, 1], [0, 1, 2]), "do not broadcast"),
    ],
)
def test_bad_indices(key, message):
    with pytest.raises(LabkitError, match=message) as caught:
        pack(np.zeros((2, 3)), "int4")[key]
    assert isinstance(caught.value, IndexError)
