import ml_dtypes
import numpy as np
import pytest

from labkit import LabkitError
from labkit.formats import element_type
from labkit.formats.integers import INTEGER_TYPES


@pytest.mark.parametrize("kind", INTEGER_TYPES, ids=str)
def test_every_code_is_its_twos_complement_value(kind):
    codes = np.arange(2**kind.bits, dtype=np.uint8)
    top = 2 ** (kind.bits - 1)
    expected = [code - 2 * top if kind.signed and code >= top else code for code in codes.tolist()]
    values = kind.decode(codes)
    assert values.tolist() == expected
    assert (kind.min, kind.max) == (min(expected), max(expected))
    assert kind.first_misfit(values, "raise") is None
    assert np.array_equal(kind.encode(values, "raise"), codes)


@pytest.mark.parametrize("kind", INTEGER_TYPES, ids=str)
@pytest.mark.parametrize("source", ["i1", "u1", "i2", "u4", "i8", "u8", "f2", "f4", "f8", "?"])
def test_refusing_wrapping_and_clipping_agree_with_python(kind, source):
    if source == "?":
        numbers = [False, True]
    elif source[0] == "f":
        numbers = [-0.0, 0.5, 1.5, -2.5, -129, 255, 256, 1001, np.finfo(source).max]
    else:
        limits = np.iinfo(source)
        near = [kind.min - 1, kind.min, kind.max, kind.max + 1, limits.min, limits.max]
        numbers = [number for number in near if limits.min <= number <= limits.max]
    for value in np.array(numbers, source):
        array, whole = np.array([0, value], source), round(value.item())
        fits = whole == value.item() and kind.min <= whole <= kind.max
        assert kind.first_misfit(array, "raise") == (None if fits else 1)
        assert kind.encode(array, "wrap")[1] == whole % 2**kind.bits
        assert kind.decode(kind.encode(array, "clip"))[1] == min(max(whole, kind.min), kind.max)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("uint1b_t", "uint1"),
        ("cutlass::int2b_t", "int2"),
        ("::cute::uint4b_t", "uint4"),
        ("cutlass::integer_subbyte<6, true>", "int6"),
        ("bin1_t", "bool"),
        ("uint8_t", "uint8"),
        ("b1", "uint1"),
        ("s4", "int4"),
        (" INT4\N{NO-BREAK SPACE}", "int4"),
        ("torch.uint4", "uint4"),
        ("ml_dtypes.int2", "int2"),
        (ml_dtypes.uint4, "uint4"),
        (np.dtype(ml_dtypes.int4), "int4"),
        (np.int8, "int8"),
        (bool, "bool"),
    ],
)
def test_spellings(spelling, name):
    assert element_type(spelling).name == name


@pytest.mark.parametrize(
    "spelling", ["int9", "uint0", "i4", "", None, 4, int, np.float32, np.integer]
)
def test_unknown_types_list_the_known(spelling):
    with pytest.raises(LabkitError, match=r"not an element type\. Choose from uint1, int1"):
        element_type(spelling)
