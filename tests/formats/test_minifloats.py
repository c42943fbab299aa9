from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from labkit.errors import LabkitError
from labkit.formats import FLOAT_TYPES, float_type
from labkit.packed import decode, encode

EVERY_FLOAT16 = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
each_format = pytest.mark.parametrize("kind", FLOAT_TYPES, ids=str)


def ladder(kind):
    """The finite values that are not negative, in order."""
    return kind.values[: kind.max_code + 1].astype(np.float64)


@each_format
def test_every_code_has_the_value_that_its_fields_spell(kind):
    for code in range(kind.max_code + 1):
        field, mantissa = divmod(code, 1 << kind.mantissa_bits)
        is_subnormal = field == 0 and kind.signed
        significand = (not is_subnormal) + Fraction(mantissa, 1 << kind.mantissa_bits)
        exponent = kind.min_exponent if is_subnormal else field - kind.bias
        assert Fraction(float(decode(code, kind))) == significand * Fraction(2) ** exponent


@each_format
def test_limits_agree_with_ml_dtypes(kind):
    limits = ml_dtypes.finfo(kind.ml_dtype)
    assert kind.max == float(limits.max)
    assert kind.smallest_normal == float(limits.smallest_normal)
    assert kind.smallest_positive == float(limits.smallest_subnormal)


@each_format
@pytest.mark.parametrize("rounding", ["nearest_even", "toward_zero", "stochastic"])
def test_every_code_survives_a_round_trip(kind, rounding):
    codes = np.flatnonzero(~np.isnan(kind.values))
    back = encode(decode(codes, kind), kind, saturate=False, rounding=rounding, seed=1)
    assert (back == codes).all()


@each_format
@pytest.mark.parametrize("source", [np.float16, np.float32, np.float64])
def test_every_float16_rounds_as_in_ml_dtypes(kind, source):
    values = EVERY_FLOAT16 if kind.nan_code else EVERY_FLOAT16[~np.isnan(EVERY_FLOAT16)]
    with np.errstate(all="ignore"):
        expected = values.astype(np.float32).astype(kind.ml_dtype).view(np.uint8)
        values = values.astype(source)
    assert (encode(values, kind, saturate=False) == expected).all()


@each_format
def test_saturation_is_clipping(kind):
    values = EVERY_FLOAT16[~np.isnan(EVERY_FLOAT16)].astype(np.float64)
    clipped = values.clip(-kind.max, kind.max)
    wanted = values != 0
    assert (encode(values, kind) == encode(clipped, kind, saturate=False))[wanted].all()


@each_format
@pytest.mark.parametrize("source", [np.float32, np.float64, np.longdouble])
def test_a_value_next_to_a_tie_is_rounded_once(kind, source):
    ties = ((ladder(kind)[:-1] + ladder(kind)[1:]) / 2).astype(source)
    below = np.arange(kind.max_code)
    assert (encode(np.nextafter(ties, source(0)), kind) == below).all()
    assert (encode(np.nextafter(ties, source(np.inf)), kind) == below + 1).all()


def test_long_integers_are_rounded_once():
    assert decode(encode([2**63 - 1], "e8m0", rounding="toward_zero"), "e8m0") == 2.0**62
    assert decode(encode([3 * 2**60 - 1], "e8m0"), "e8m0") == 2.0**61
    assert decode(encode([-(2**63), -3, 2**63 - 1], "e4m3"), "e4m3").tolist() == [-448, -3, 448]


@each_format
@pytest.mark.parametrize("saturate", [True, False])
def test_toward_zero_takes_the_code_below_and_never_overflows(kind, saturate):
    values = EVERY_FLOAT16[1:0x7C00]
    expected = np.searchsorted(ladder(kind), values, side="right") - 1
    assert (encode(values, kind, saturate, rounding="toward_zero") == expected).all()
    if kind.signed:
        negated = encode(-values, kind, saturate, rounding="toward_zero")
        assert (negated == expected + (1 << kind.bits - 1)).all()


def test_the_cast_that_gives_nan_in_one_library_and_448_in_another():
    values = np.array([448, 464, 465, 1000, -1000], np.float32)
    saturated = decode(encode(values, "e4m3fn"), "e4m3fn")
    np.testing.assert_array_equal(saturated, [448, 448, 448, 448, -448])
    overflowed = decode(encode(values, "e4m3fn", saturate=False), "e4m3fn")
    np.testing.assert_array_equal(overflowed, [448, 448, np.nan, np.nan, np.nan])


@pytest.mark.parametrize("rounding", ["nearest_even", "toward_zero", "stochastic"])
def test_special_values(rounding):
    def through(name, saturate):
        values = [np.inf, -np.inf, np.nan, -0.0]
        return str(decode(encode(values, name, saturate, rounding=rounding, seed=0), name).tolist())

    assert through("e5m2", False) == "[inf, -inf, nan, -0.0]"
    assert through("e5m2", True) == "[57344.0, -57344.0, nan, -0.0]"
    assert through("e4m3", False) == "[nan, nan, nan, -0.0]"
    assert through("e4m3", True) == "[448.0, -448.0, nan, -0.0]"


def test_e8m0_has_no_zero_and_no_sign():
    assert encode([0.0, 1e-60, -1.0, 1e60], "e8m0").tolist() == [0, 0, 255, 254]
    assert encode([0.0, 1e-60, -1.0, 1e60], "e8m0", saturate=False).tolist() == [255, 0, 255, 255]


@each_format
def test_stochastic_rounding_picks_a_neighbour_and_is_right_on_average(kind):
    for low, high in (ladder(kind)[:2], ladder(kind)[-2:]):
        values = np.full(20_000, low + 0.3 * (high - low))
        rounded = decode(encode(values, kind, rounding="stochastic", seed=5), kind)
        assert set(rounded.tolist()) == {low, high}
        assert (rounded == high).mean() == pytest.approx(0.3, abs=0.015)


def test_draws_depend_on_the_seed_and_the_index_alone():
    values = np.full((700, 900), 17.0, np.float32)  # more than one block
    codes = encode(values, "e4m3", rounding="stochastic", seed=1)
    in_other_blocks = encode(np.asfortranarray(values), "e4m3", rounding="stochastic", seed=1)
    assert (codes == in_other_blocks).all()
    other_seed = encode(values, "e4m3", rounding="stochastic", seed=2)
    assert (codes == other_seed).mean() == pytest.approx(0.5, abs=0.01)


def test_bytes_are_codes():
    assert decode(b"\x38\x00", "e4m3").tolist() == [1, 0]


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (3, 5)])
def test_shapes_are_kept(shape):
    codes = encode(np.ones(shape), "e2m1")
    assert (codes.shape, codes.dtype) == (shape, np.uint8)
    assert (decode(codes, "e2m1").shape, decode(codes, "e2m1").dtype) == (shape, np.float32)


@pytest.mark.parametrize(
    "spelling",
    [
        " E4M3 ",
        "e4m3fn",
        "FP8-E4M3",
        "torch.float8_e4m3fn",
        "cutlass::float_e4m3_t",
        "__nv_fp8_e4m3",
        ml_dtypes.float8_e4m3fn,
        np.dtype(ml_dtypes.float8_e4m3fn),
    ],
)
def test_spellings(spelling):
    assert float_type(spelling).name == "e4m3"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: encode([1], "fp8"), "Choose from e4m3, e5m2, e2m3, e3m2, e2m1, e8m0"),
        (lambda: encode([1], "int4"), "not a floating-point format"),
        (lambda: encode([1], "float8_e4m3fnuz"), "another bias"),
        (lambda: encode([1], ml_dtypes.float8_e4m3), "ends at 240"),
        (lambda: encode([1], "e4m3", rounding="up"), "toward_zero"),
        (lambda: encode([1], "e4m3", rounding="stochastic"), "needs a seed"),
        (lambda: encode([1], "e4m3", "toward_zero"), "saturate is True or False"),
        (lambda: encode([1], "e4m3", np.ones(2)), "saturate is True or False"),
        (lambda: encode([[1, np.nan]], "e2m1"), r"no code for NaN, but values\[0, 1\]"),
        (lambda: encode([1j], "e4m3"), "real numbers"),
        (lambda: decode([3, 16], "e2m1"), r"0..15, but codes\[1\] is 16"),
        (lambda: decode([-1], "e4m3"), "0..255"),
        (lambda: decode([1.5], "e4m3"), "use encode"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(LabkitError, match=message):
        call()
