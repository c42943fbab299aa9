"""Integers, zero points, ternary, NVFP4 and MX rounded up, against their definitions."""

import json
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import labkit as lk
from labkit.formats import element_type

RECIPES = {
    "nvfp4": {"format": "e2m1", "scale": "nvfp4"},
    "mxfp8-up": {"format": "e4m3", "scale": "mx", "scale_rounding": "up"},
    "mxfp4-up": {"format": "e2m1", "scale": "mx", "scale_rounding": "up"},
    "uint4-zero-point": {"format": "uint4", "scale": "block", "zero_point": True},
    "int8-zero-point": {"format": "int8", "scale": "row", "zero_point": True},
    "int4": {"format": "int4", "scale": "block"},
    "int8": {"format": "int8", "scale": "row"},
    "int2": {"format": "int2", "scale": "row"},
    "ternary": {"format": "ternary", "scale": "row"},
}
_LINES = (Path(__file__).parents[1] / "data/packing/quantize.jsonl").read_text().splitlines()
RECORDED = [json.loads(line) for line in _LINES]
each_recipe = pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("case", RECORDED, ids=lambda case: f"{case['recipe']}: {case['case']}")
def test_other_libraries_give_the_same_numbers(case, device):
    values = np.float32(case["input"]).reshape(case["shape"])
    values = lk.cuda.to_gpu(values) if device == "gpu" else values
    found = lk.cuda.to_cpu(lk.quantize(values, **RECIPES[case["recipe"]]).dequantize())
    np.testing.assert_array_equal(found.ravel(), np.float32(case["dequantized"]).ravel())


@pytest.mark.parametrize("bits", range(2, 9))
def test_signed_integers_scale_the_largest_magnitude_to_the_largest_value(bits):
    values = normal(5, 45)
    quantized = lk.quantize(values, f"int{bits}", "block", block=32)
    for block, where in enumerate((np.s_[:, :32], np.s_[:, 32:])):
        scales = np.abs(values[where]).max(1, keepdims=True) / (2 ** (bits - 1) - 1)
        assert (quantized.scales[:, [block]] == scales).all()
        assert (quantized.values[where] == np.rint(values[where] / scales)).all()
    assert quantized.nbytes == -(-5 * 45 * bits // 8) + 10 * 4


@pytest.mark.parametrize("name", [f"{u}int{bits}" for u in ("", "u") for bits in range(2, 9)])
def test_a_zero_point_spans_the_range_and_keeps_zero_exact(name):
    values, kind = normal(3, 50) + np.float32([[0], [9], [-9]]), element_type(name)
    values[0, 0] = 0
    quantized = lk.quantize(values, name, "row", zero_point=True)
    spans = values.max(1).clip(min=0) - values.min(1).clip(max=0)
    assert (quantized.scales[:, 0] == spans / (2**kind.bits - 1)).all()
    assert quantized.zero_points[1:, 0].unpack().tolist() == [kind.min, kind.max]
    restored = quantized.dequantize()
    assert restored[0, 0] == 0
    assert (np.abs(restored - values) <= 0.5001 * quantized.scales).all()
    assert quantized.nbytes == quantized.values.nbytes + 3 * 4 + -(-3 * kind.bits // 8)


def test_unsigned_codes_are_the_signed_ones_raised_even_beside_a_tie():
    values = np.float32([-1, 14, np.nextafter(np.float32(0.5), 1), 0.5 + 2**-22])
    signed, unsigned = (lk.quantize(values, name, zero_point=True) for name in ("int4", "uint4"))
    assert (unsigned.values == signed.values.unpack() + 8).all()


@pytest.mark.parametrize(
    ("keywords", "where"),
    [
        ({}, np.s_[:, :]),
        ({"scale": "row"}, np.s_[-1, :]),
        ({"scale": "block"}, np.s_[-1, 896:]),
        ({"scale": "block", "block": (256, 600)}, np.s_[256:, 600:]),
    ],
)
def test_ternarys_scale_is_the_mean_magnitude(keywords, where):
    values = normal(400, 1000)
    values[-1, -1] = 1e4
    quantized = lk.quantize(values, "ternary", **keywords)
    scale = quantized.scales.flat[-1]
    assert scale == pytest.approx(np.abs(values[where]).mean(dtype=float), rel=1e-7)
    assert (quantized.values[where] == np.rint(values[where] / scale).clip(-1, 1)).all()


def test_ternarys_mean_does_not_depend_on_the_order():
    values = normal(600_000) ** 7
    orders = (values, values[::-1], np.sort(values).reshape(600, 1000))
    assert len({lk.quantize(each, "ternary").scales.item() for each in orders}) == 1


@pytest.mark.parametrize("name", ["e4m3", "e5m2", "e2m3", "e3m2", "e2m1"])
def test_a_scale_rounded_up_is_the_least_that_does_not_clip(name):
    largest = np.float32(element_type(name).max)
    values = np.append(normal(99), [largest, np.nextafter(largest, np.inf)])[:, None]
    scales = lk.quantize(values, name, "mx", scale_rounding="up").scales.unpack()
    assert ((largest / 2 < abs(values) / scales) & (abs(values) / scales <= largest)).all()


@each_recipe
def test_zeros_stay_zeros_and_nan_spoils_only_its_block(recipe):
    values = np.zeros((4, 140), np.float32)
    quantized = lk.quantize(values, **recipe)
    assert (quantized.dequantize() == 0).all()
    assert (quantized.float_scales() > 0).all()
    values[3] = normal(140)
    expected = lk.quantize(values, **recipe).dequantize()
    values[0, 139], values[1, 0] = np.nan, -np.inf
    restored = lk.quantize(values, **recipe).dequantize()
    assert np.isnan(restored[[0, 1], [139, 0]]).all()
    assert (restored[2:] == expected[2:]).all()


@each_recipe
@pytest.mark.parametrize("size", [np.finfo(np.float32).max, 1e30, 1e-30, 1e-45, 1e300])
def test_finite_values_stay_finite(recipe, size):
    values = np.array([[size, size], [size, -size], [-size, 0]])
    restored = lk.quantize(values, **recipe).dequantize()
    assert np.isfinite(restored).all()
    if 1e-38 < size < 1e38:
        np.testing.assert_allclose(restored, values, rtol=0.51)


@each_recipe
@pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0), (33,), (2, 3, 33)])
def test_any_shape(recipe, shape):
    values = normal(*shape)
    restored = lk.quantize(values, **recipe).dequantize()
    assert restored.shape == shape
    assert np.linalg.norm(restored - values) <= 0.8 * np.linalg.norm(values)


@pytest.mark.parametrize(("name", "zero_point"), [("int4", False), ("uint4", True)])
def test_the_other_roundings_of_integers(name, zero_point):
    values = np.float32([-7, 8 if zero_point else 7, *[-1.75, 1.75] * 20_000])
    cut = lk.quantize(values, name, zero_point=zero_point, rounding="toward_zero")
    assert cut.dequantize()[2:4].tolist() == [-1, 1]
    drawn = lk.quantize(values, name, zero_point=zero_point, rounding="stochastic", seed=1)
    means = drawn.dequantize()[2:].reshape(-1, 2).mean(0)
    assert means == pytest.approx([-1.75, 1.75], abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (("uint4",), {}, "zero_point=True"),
        (("int1",), {}, "2 to 8 bits"),
        (("int9",), {}, "int2 to int8"),
        (("NVFP4",), {}, '"e2m1", "nvfp4"'),
        (("int4", "mx"), {}, "floating-point formats, not int4"),
        (("e4m3", "nvfp4"), {}, 'for "e2m1", not e4m3'),
        (("ternary",), {"zero_point": True}, "not ternary"),
        (("e4m3",), {"zero_point": True}, "not e4m3"),
        (("uint4",), {"zero_point": 8}, "from_parts"),
        (("e4m3", "block"), {"scale_rounding": "up"}, 'for scale="mx"'),
        (("e4m3", "mx"), {"scale_rounding": "nearest"}, '"down" or "up"'),
    ],
)
def test_refusals(arguments, keywords, message):
    with pytest.raises(lk.LabkitError, match=message):
        lk.quantize(np.ones((2, 32)), *arguments, **keywords)


def test_a_mean_of_too_many_values_is_refused():
    with pytest.raises(lk.LabkitError, match="at most 8,589,934,592"):
        lk.quantize(np.broadcast_to(np.float32(1), (2**17, 2**17)), "ternary")


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("nvfp4", bfloat16),
        ("uint4-zero-point", np.float16),
        ("int8-zero-point", np.float32),
        ("ternary", bfloat16),
    ],
)
def test_the_gpu_gives_the_same_parts(library, name, source):
    for columns in (272, 77):
        values = normal(70, columns).astype(source)
        given = lk.cuda.to_gpu(values)
        if library == "torch":
            torch = pytest.importorskip("torch")
            given = torch.tensor(values.astype(np.float32), device="cuda")
            given = given.to(getattr(torch, values.dtype.name))
        found, expected = (lk.quantize(each, **RECIPES[name]) for each in (given, values))
        for part, wanted in zip(
            found.to("cpu").parts.values(), expected.parts.values(), strict=True
        ):
            assert part.tobytes() == wanted.tobytes()
        np.testing.assert_array_equal(found.dequantize().get(), expected.dequantize())
        np.testing.assert_array_equal(found.float_scales().get(), expected.float_scales())
