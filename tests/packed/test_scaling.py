import dataclasses

import numpy as np
import pytest

from labkit.errors import LabkitError
from labkit.formats import float_type
from labkit.packed import decode, encode, pack, quantize
from labkit.packed.scale_marks import block_marks, marked_blocks

FORMATS = ["e4m3", "e5m2", "e2m3", "e3m2", "e2m1"]
# The keywords, and for a 130 x 301 matrix the block's sides and the scales' shape.
SCALINGS = [
    ({"scale": "tensor"}, (130, 301), ()),
    ({"scale": "row"}, (1, 301), (130, 1)),
    ({"scale": "block"}, (1, 128), (130, 3)),
    ({"scale": "block", "block": 7}, (1, 7), (130, 43)),
    ({"scale": "block", "block": (128, 128)}, (128, 128), (2, 3)),
    ({"scale": "mx"}, (1, 32), (130, 10)),
]


def spread_values(shape, dtype=np.float32):
    random = np.random.default_rng(0)
    return (random.normal(size=shape) * 2.0 ** random.integers(-6, 6, shape)).astype(dtype)


def scale_values(quantized):
    return quantized.scales.unpack() if quantized.scale == "mx" else quantized.scales


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(("keywords", "sides", "scale_shape"), SCALINGS)
def test_each_block_follows_the_definition(name, keywords, sides, scale_shape):
    values, kind = spread_values((130, 301)), float_type(name)
    quantized = quantize(values, name, **keywords)
    assert quantized.scales.shape == scale_shape
    scales, restored = np.atleast_2d(scale_values(quantized)), quantized.dequantize()
    assert scales.dtype == restored.dtype == np.float32
    for down, across in list(np.ndindex(scales.shape))[:: -max(1, scales.size // 40)]:
        where = np.s_[
            down * sides[0] : (down + 1) * sides[0], across * sides[1] : (across + 1) * sides[1]
        ]
        largest = np.abs(values[where]).max()
        scale = largest / np.float32(kind.max)
        if keywords["scale"] == "mx":
            scale = np.float32(2 ** (np.floor(np.log2(largest)) - np.floor(np.log2(kind.max))))
        assert scales[down, across] == scale
        assert (restored[where] == decode(encode(values[where] / scale, name), name) * scale).all()


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("scale", ["tensor", "row", "block", "mx"])
def test_zeros_stay_zeros_and_nan_and_infinity_never_turn_finite(name, scale):
    values = np.zeros((4, 40), np.float32)
    assert (quantize(values, name, scale).dequantize() == 0).all()
    assert (scale_values(quantize(values, name, scale)) > 0).all()
    values[0, :2], values[1, :2], values[2, 0] = (np.nan, 2), (-np.inf, 2), 2
    restored = quantize(values, name, scale).dequantize()
    assert np.isnan(restored[0, 0])
    assert not np.isfinite(restored[1, 0])
    if float_type(name).bits == 8:
        assert restored[:3].ravel()[[1, 41, 80]] == pytest.approx(2)
    elif scale != "tensor":
        assert restored[2, 0] == pytest.approx(2)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("scale", ["row", "mx"])
def test_the_ends_of_float32(name, scale):
    values = np.array([[np.finfo(np.float32).max], [2e-38], [1e-45]], np.float32)
    restored = quantize(values, name, scale).dequantize()
    np.testing.assert_allclose(restored, values, rtol=0.26, atol=1e-44)


@pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0), (33,), (2, 3, 33), (2, 300_000)])
@pytest.mark.parametrize("scale", ["tensor", "row", "block", "mx"])
def test_any_shape(shape, scale):
    values = spread_values(shape)
    restored = quantize(values, "e5m2", scale).dequantize()
    np.testing.assert_allclose(restored, values, rtol=0.13, atol=1e-6)


def test_stochastic_draws_are_those_of_encode():
    values = spread_values((700, 500))
    quantized = quantize(values, "e4m3", rounding="stochastic", seed=3)
    expected = encode(values / quantized.scales, "e4m3", rounding="stochastic", seed=3)
    assert quantized.values.tobytes() == expected.tobytes()


def test_mxfp4_takes_four_and_a_quarter_bits_a_value():
    assert quantize(np.ones((8, 64)), "e2m1", "mx").nbytes * 8 == 4.25 * 8 * 64


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"format": "fp8"}, "Choose from e4m3"),
        ({"format": "e8m0"}, "format for scales"),
        ({"scale": "channel"}, '"tensor", "row", "block", "mx" or "nvfp4"'),
        ({"scale": np.ones(3)}, "scale of your own"),
        ({"block": 16}, 'block is for scale="block"'),
        ({"scale": "block", "block": 0}, "at least 1"),
        ({"scale": "block", "block": (2, 2)}, "need a matrix"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(LabkitError, match=message):
        quantize(np.ones((2, 3, 4)), **{"format": "e4m3", **keywords})


def test_values_and_scales_each_remember_their_blocks():
    quantized = quantize(np.ones((6, 12)), "e4m3", "block", block=(2, 3))
    values, scales = quantized.values, quantized.scales

    def block(values, scales):
        marks = block_marks(values, scales, scales.dtype)
        blocks = marked_blocks(marks, values.shape, scales.shape, "a_scale")
        return blocks and (blocks.height, blocks.width)

    assert block(pack(values.unpack(), "e4m3"), scales) == (2, 3)
    assert block(values.copy()[2:], scales[1:] * 2) == (2, 3)
    assert block(values.T, scales.T) == (3, 2)
    assert block(values, np.ones(6)) is None
    with pytest.raises(LabkitError, match="a_scale was made by quantize for other values"):
        block(values.T, scales)


def test_scales_of_the_wrong_shape_are_refused_with_the_right_one():
    with pytest.raises(LabkitError, match=r"have shape \(3, 1\)"):
        dataclasses.replace(quantize(np.ones((3, 4)), "e4m3", "row"), scales=np.ones(4))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "shape", "source", "keywords"),
    [
        ("e4m3", (67, 301), np.float32, {"scale": "tensor"}),
        ("e5m2", (67, 301), np.float16, {"scale": "row"}),
        ("e4m3", (67, 300), np.float32, {"scale": "block", "rounding": "stochastic", "seed": 9}),
        ("e4m3", (259, 260), np.float64, {"scale": "block", "block": (128, 128)}),
        ("e2m3", (67, 5), np.float32, {"scale": "block", "block": (3, 2)}),
        ("e2m1", (67, 96), np.float32, {"scale": "mx"}),
        ("e3m2", (67, 33), np.float32, {"scale": "mx", "rounding": "toward_zero"}),
    ],
)
def test_the_gpu_gives_the_same_bits(cp, name, shape, source, keywords):
    values = spread_values(shape, source)
    values[3], values[5, 1], values[7, 2] = 0, np.nan, -np.inf
    values[9] *= source(1e-39)
    expected, found = (
        quantize(values, name, **keywords),
        quantize(cp.array(values), name, **keywords),
    )
    np.testing.assert_array_equal(scale_values(found).get(), scale_values(expected))
    assert found.values.tobytes() == expected.values.tobytes()
    np.testing.assert_array_equal(found.dequantize().get(), expected.dequantize())
