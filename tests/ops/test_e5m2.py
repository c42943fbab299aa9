import ml_dtypes
import numpy as np
import pytest

from labkit.errors import LabkitError
from labkit.formats.minifloats import E5M2
from labkit.ops import e5m2
from labkit.ops.gemm.e5m2 import LADDER
from labkit.ops.gemm.fp8 import gemm_fp8
from labkit.packed import decode, pack

A_CODES, B_CODES = np.indices((256, 256), np.uint8).reshape(2, -1)
each_rounding = pytest.mark.parametrize("rounding", ["nearest_even", "toward_zero"])


def rounded(exact, rounding):
    """Exact float64 values as E5M2 values, without labkit's own rounding."""
    exact = np.asarray(exact, np.float64)
    if rounding == "nearest_even":
        return exact.astype(ml_dtypes.float8_e5m2).astype(np.float64)
    ladder = E5M2.values[:0x7D].astype(np.float64)
    below = ladder[np.searchsorted(ladder, np.abs(exact), side="right") - 1]
    return np.where(np.isnan(exact), np.nan, np.copysign(below, exact))


def assert_same_values(found, expected):
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


def operands(m, n, k):
    """Normal data, with rows of tiny values, of overflows, of -0 and with a NaN."""
    random = np.random.default_rng(k)
    a, b = random.normal(size=(m, k)), random.normal(size=(n, k))
    a[1::7] *= 2.0**-14
    a[2::7] *= 2.0**14
    a[3::7] = -0.0
    a[4::7, k // 2] = np.nan
    return pack(a, "e5m2", saturate=False), pack(b, "e5m2")


@each_rounding
@pytest.mark.parametrize(("ours", "exact"), [(e5m2.add, np.add), (e5m2.multiply, np.multiply)])
def test_all_pairs_on_the_cpu(ours, exact, rounding):
    codes = ours(A_CODES.view(np.uint32), B_CODES.view(np.uint32), rounding).view(np.uint8)
    with np.errstate(invalid="ignore"):
        values = exact(E5M2.values[A_CODES].astype(np.float64), E5M2.values[B_CODES])
        assert_same_values(decode(codes, E5M2), rounded(values, rounding))


def test_multiply_add_rounds_the_product_first():
    a, b, c = pack([[1.25] * 4, [1.25] * 4, [-1.5] * 4], "e5m2").words()
    assert e5m2.multiply_add(a, b, c).tolist() == [0]  # fused, it would be 0.0625


def test_lanes_are_summed_in_pairs():
    words = pack([[1, 1, 8, 0], [8, 1, 1, 0]], "e5m2").words()
    assert decode(e5m2.sum_lanes(words), E5M2).tolist() == [[10], [8]]


def test_refusals():
    words = np.zeros(2, np.uint32)
    with pytest.raises(LabkitError, match=r"\.words\(\)"):
        e5m2.add(words, np.zeros(2))
    with pytest.raises(LabkitError, match="one shape"):
        e5m2.add(words, words[:1])
    with pytest.raises(LabkitError, match="for conversions"):
        e5m2.add(words, words, "stochastic")
    with pytest.raises(LabkitError, match='"scalar", "vectorized"'):
        e5m2.add(words, words, kernel="fast")


@pytest.mark.gpu
@each_rounding
@pytest.mark.parametrize("kernel", ["scalar", "vectorized"])
@pytest.mark.parametrize(
    ("operation", "arity"),
    [(e5m2.add, 2), (e5m2.multiply, 2), (e5m2.multiply_add, 3), (e5m2.sum_lanes, 1)],
)
def test_all_pairs_in_every_lane_on_the_gpu(cp, operation, arity, kernel, rounding):
    random = np.random.default_rng(0)
    # Each lane meets the pairs in an order of its own, so a carry between lanes would show.
    pairs = np.stack([random.permutation(1 << 16) for _ in range(4)], axis=1)
    codes = (A_CODES[pairs], B_CODES[pairs], random.integers(0, 256, pairs.shape, np.uint8))
    words = [each.view(np.uint32) for each in codes[:arity]]
    found = operation(*map(cp.array, words), rounding, kernel)
    np.testing.assert_array_equal(found.get(), operation(*words, rounding))


@each_rounding
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (7, 3, 6), (9, 5, 131), (5, 17_000, 3), (150, 140, 9)]
)
def test_the_gemm_follows_its_documented_order(shape, rounding):
    a, b = operands(*shape)
    sums = np.zeros((4, *shape[:2]))
    with np.errstate(invalid="ignore"):
        for k in range(shape[2]):
            products = np.outer(a[:, k].unpack().astype(np.float64), b[:, k].unpack())
            sums[k % 4] = rounded(sums[k % 4] + rounded(products, rounding), rounding)
        pairs = rounded(sums[0] + sums[1], rounding) + rounded(sums[2] + sums[3], rounding)
    assert_same_values(gemm_fp8(a, b, "e5m2", rounding=rounding), rounded(pairs, rounding))


@pytest.mark.gpu
@each_rounding
@pytest.mark.parametrize("rung", LADDER, ids=lambda rung: rung.name)
@pytest.mark.parametrize("shape", [(1, 1, 1), (33, 65, 7), (64, 64, 128), (70, 131, 301)])
def test_the_gpu_gemm_gives_the_same_bits(guarded, shape, rung, rounding):
    a, b = operands(*shape)
    out = guarded(shape[:2], np.float32)
    gemm_fp8(a.to("gpu"), b.to("gpu"), "e5m2", kernel=rung.name, rounding=rounding, out=out)
    assert out.get().tobytes() == gemm_fp8(a, b, "e5m2", rounding=rounding).tobytes()
