"""Each named order against a plain loop written from its specification."""

import numpy as np
import pytest

from labkit import LabkitError
from labkit.cuda import to_cpu
from labkit.packed import PackedTensor, pack


def awq_words(codes):
    words = np.zeros((len(codes), codes.shape[1] // 8), np.uint32)
    for nibble, element in enumerate([0, 2, 4, 6, 1, 3, 5, 7]):
        words |= codes[:, element::8].astype(np.uint32) << 4 * nibble
    return words.view(np.int32)


def gptq_words(codes, bits):
    words = np.zeros((len(codes) * bits // 32, codes.shape[1]), np.uint32)
    for column in range(codes.shape[1]):
        stream = sum(int(code) << bits * row for row, code in enumerate(codes[:, column]))
        words[:, column] = [stream >> 32 * row & 0xFFFFFFFF for row in range(len(words))]
    return words.view(np.int32)


def check_both_ways(values, dtype, order, expected, device):
    buffer = pack(values, dtype).to(device).tobuffer(order)
    assert buffer.dtype == expected.dtype
    assert np.array_equal(to_cpu(buffer), expected)
    tensor = PackedTensor.frombuffer(buffer, dtype, values.shape, order)
    assert np.array_equal(to_cpu(tensor.unpack()), values)
    assert tensor.tobytes(order) == expected.tobytes()


@pytest.mark.parametrize("shape", [(0,), (5,), (3, 7), (4, 16)])
def test_numpy_order_is_packbits(device, random_values, shape):
    values = random_values("uint1", shape)
    check_both_ways(values, "uint1", "numpy", np.packbits(values), device)


def test_numpy_order_puts_the_first_nibble_high():
    assert pack([1, 2, 3], "uint4").tobytes("numpy").hex() == "1230"


@pytest.mark.parametrize("shape", [(3, 24), (1, 8), (0, 8), (2, 0)])
def test_awq(device, random_values, shape):
    values = random_values("uint4", shape)
    check_both_ways(values, "uint4", "awq", awq_words(values), device)


@pytest.mark.parametrize("bits", [2, 3, 4, 8])
@pytest.mark.parametrize("shape", [(64, 5), (32, 1), (0, 3)])
def test_gptq(device, random_values, bits, shape):
    values = random_values(f"uint{bits}", shape)
    check_both_ways(values, f"uint{bits}", "gptq", gptq_words(values, bits), device)


def test_awq_and_gptq_are_layouts():
    words = np.zeros(32, np.int32)
    awq = PackedTensor.frombuffer(words, "uint4", (16, 16), "AWQ")
    gptq = PackedTensor.frombuffer(words, "uint4", (16, 16), "gptq")
    assert str(awq.layout) == "(16,(2,4,2)):(16,(4,1,8))"
    assert str(gptq.layout) == "((8,2),16):((1,128),8)"
    assert np.shares_memory(awq.storage, words) and np.shares_memory(gptq.storage, words)


def test_padded_packbits_rows_are_read_as_the_message_says(random_values):
    values = random_values("uint1", (6, 13))
    padded = np.packbits(values, axis=-1)
    with pytest.raises(LabkitError, match=r"read shape \(6, 16\) and slice \[..., :13\]"):
        PackedTensor.frombuffer(padded, "uint1", (6, 13), "numpy")
    tensor = PackedTensor.frombuffer(padded, "uint1", (6, 16), "numpy")[..., :13]
    assert np.array_equal(tensor.unpack(), values)


def test_rows_of_bytes_are_not_taken_for_one_stream():
    padded = np.packbits(np.ones((2, 7), bool), axis=-1)  # 2 bytes, as long as 14 dense bits
    with pytest.raises(LabkitError, match=r"read shape \(2, 8\) and slice \[..., :7\]"):
        PackedTensor.frombuffer(padded, "uint1", (2, 7), "numpy")


def test_gptq_words_are_not_read_as_awq():
    words = pack(np.zeros((16, 32)), "uint4").tobuffer("gptq")
    with pytest.raises(LabkitError, match=r"shape \(16, 4\), but the buffer has shape \(2, 32\)"):
        PackedTensor.frombuffer(words, "uint4", (16, 32), "awq")


@pytest.mark.parametrize(
    ("dtype", "shape", "order", "message"),
    [
        ("uint4", (8,), "marlin", "Choose from cute, numpy, awq, gptq"),
        ("uint4", (2, 12), "awq", "multiple of 8"),
        ("uint2", (16,), "awq", "4-bit"),
        ("uint3", (16, 2), "gptq", "multiple of 32"),
        ("uint6", (8,), "numpy", "1, 2, 4 or 8 bits"),
    ],
)
def test_what_an_order_cannot_hold(dtype, shape, order, message):
    with pytest.raises(LabkitError, match=message):
        pack(np.zeros(shape), dtype).tobytes(order)
