import pickle

import ml_dtypes
import numpy as np
import pytest

import labkit as lk

CODES = np.array([[0, 15, 7, 9, 3], [1, 2, 3, 4, 5]])
SCALES = np.array([[0.5, 2, 4], [1, 0.25, 8]])
ZEROS = np.array([[1, 8, 15], [0, 2, 4]])
ORDER = [4, 0, 3, 1, 2]
SCALE_TYPES = [
    np.float32,
    np.float16,
    ml_dtypes.bfloat16,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e8m0fnu,
]


def from_parts(scales=SCALES, block=2, **others):
    return lk.Quantized.from_parts(lk.pack(CODES, "uint4"), scales, block, **others)


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("scale_type", SCALE_TYPES)
def test_every_part_counts(scale_type, device):
    values, scales = lk.pack(CODES, "uint4").to(device), SCALES.astype(scale_type)
    others = {"zero_points": ZEROS, "tensor_scale": -3, "column_order": ORDER}
    quantized = lk.Quantized.from_parts(values, scales, 2, **others)
    expected = np.empty(CODES.shape)
    expected[:, ORDER] = (CODES - ZEROS.repeat(2, 1)[:, :5]) * -3 * SCALES.repeat(2, 1)[:, :5]
    for each in (quantized, pickle.loads(pickle.dumps(quantized.to("cpu")))):
        np.testing.assert_array_equal(lk.cuda.to_cpu(each.dequantize()), expected)
        np.testing.assert_array_equal(lk.cuda.to_cpu(each.float_scales()), -3 * SCALES)
        assert each.nbytes == 5 + scales.nbytes + 3 + 4 + 20
    assert quantized.to(device) is quantized


@pytest.mark.parametrize(
    ("scales", "name"), [(2, "tensor"), ([2], "tensor"), ([2, 2], "row"), ([[2], [2]], "row")]
)
def test_one_scale_or_one_for_each_row_needs_no_block(scales, name):
    quantized = from_parts(scales, None)
    assert quantized.scale == name
    assert (quantized.dequantize() == 2 * CODES).all()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"block": None}, "as in block=128"),
        ({"scales": SCALES.T}, r"shape \(2, 3\).*Pass scales.T"),
        ({"scales": np.uint8(SCALES)}, "numbers or codes"),
        ({"zero_points": ZEROS + 0.5}, "zero_points cannot be packed"),
        ({"zero_points": ZEROS[0]}, "zero_points must have shape"),
        ({"tensor_scale": [1, 2]}, "one number"),
        ({"column_order": [0, 0, 1, 1, 2]}, "argsort"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(lk.LabkitError, match=message):
        from_parts(**keywords)


@pytest.mark.parametrize("part", [{"tensor_scale": 2}, {"column_order": ORDER}])
def test_the_fp8_gemm_names_the_part_that_it_cannot_apply(part):
    values = lk.pack(CODES, "e4m3")
    with pytest.raises(lk.LabkitError, match=f"b holds e4m3 values with {next(iter(part))}"):
        lk.gemm_fp8(values, lk.Quantized.from_parts(values, 1, **part))


def test_the_fp8_gemm_refuses_zero_points_and_integers():
    values = lk.pack(CODES, "e4m3")
    with pytest.raises(lk.LabkitError, match="uint4 values with zero_points"):
        lk.gemm_fp8(values, from_parts(zero_points=ZEROS))
    with pytest.raises(lk.LabkitError, match=r"holds int4.*lk\.gemm"):
        lk.gemm_fp8(values, lk.quantize(CODES, "int4"))


@pytest.mark.parametrize("scale_type", SCALE_TYPES)
def test_the_fp8_gemm_takes_scales_of_each_type(scale_type):
    quantized = lk.Quantized.from_parts(lk.pack(CODES, "e4m3"), SCALES.astype(scale_type), 2)
    exact = quantized.dequantize()
    np.testing.assert_array_equal(lk.gemm_fp8(quantized, quantized), exact @ exact.T)
