import numpy as np
import pytest

from labkit import LabkitError
from labkit.packed import pack
from labkit.packed.bit_map import map_bits


def codes_spelled_by(bit_map, count):
    codes = np.zeros(count, int)
    for word in bit_map.words:
        for position, owner in enumerate(word.owners):
            if owner is not None:
                stored_bit = int.from_bytes(word.data, "little") >> position & 1
                codes[owner.index] += stored_bit << owner.bit
    return codes


@pytest.mark.parametrize(
    ("dtype", "shape", "order"),
    [
        ("uint6", (7,), "cute"),
        ("uint1", (13,), "numpy"),
        ("uint4", (2, 16), "awq"),
        ("uint3", (32, 2), "gptq"),
    ],
)
def test_the_owned_bits_spell_the_values(random_values, dtype, shape, order):
    values = random_values(dtype, shape)
    tensor = pack(values, dtype)
    bit_map = map_bits(tensor, order)
    assert bit_map.is_complete
    assert b"".join(word.data for word in bit_map.words) == tensor.tobytes(order)
    assert np.array_equal(codes_spelled_by(bit_map, values.size), values.ravel())


def test_a_view_is_mapped_in_its_own_storage(device, random_values):
    values = random_values("uint6", (4, 5))
    bit_map = map_bits(pack(values, "uint6").to(device)[::-1, 1:].T)
    assert np.array_equal(codes_spelled_by(bit_map, 16), values[::-1, 1:].T.ravel())


def test_a_window_into_a_large_tensor():
    tensor = pack(np.ones((1024, 128)), "uint1")
    bit_map = map_bits(tensor, first=100_000, words=2)
    assert [word.first_byte for word in bit_map.words] == [12_500, 12_504]
    assert (set(bit_map.packed_reading), set(bit_map.raw_reading)) == ({1}, {255})
    assert not bit_map.is_complete
    for options in ({"first": 131_072}, {"words": 0}, {"order": "numpy"}):
        with pytest.raises(LabkitError):
            map_bits(tensor, **options)
