import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import labkit as lk
from labkit.cuda import current_gpu, to_cpu
from labkit.ops.accumulator_probe import AccumulatorReport, probe_accumulator
from labkit.ops.gemm.fp8_ladder import LADDER

MEASURED = Path(__file__).parents[1] / "data/accumulation/fp8_accumulation_hopper.jsonl"
FORMAT_PAIRS = [("e4m3", "e4m3"), ("e5m2", "e5m2"), ("e4m3", "e5m2"), ("e5m2", "e4m3")]
OUT_TYPES = {"float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
SCALE_KINDS = ["none", "tensor", "row", "1 x 128", "128 x 128"]


def normal(rows, k, format, seed):
    return lk.pack(np.random.default_rng(seed).standard_normal((rows, k)), format)


def any_finite_codes(rows, k, format, seed):
    """Every exponent, with zeros and subnormals; each row stays below a limit of its own."""
    rng = np.random.default_rng(seed)
    limits = rng.integers(2, 0x7C, (rows, 1))
    codes = rng.integers(0, limits, (rows, k)) | rng.integers(0, 2, (rows, k)) << 7
    return lk.PackedTensor.frombuffer(codes.astype(np.uint8).tobytes(), format, (rows, k))


def make_scales(kind, rows, k, seed):
    """Scales as a user passes them, and spelled out for each element."""
    steps = -(-k // 128)
    shape, block = {
        "none": ((), (rows, k)),
        "tensor": ((), (rows, k)),
        "row": ((rows,), (1, k)),
        "1 x 128": ((rows, steps), (1, 128)),
        "128 x 128": ((-(-rows // 128), steps), (128, 128)),
    }[kind]
    if kind == "none":
        return None, 1.0
    given = np.float32(np.random.default_rng(seed).uniform(0.1, 2, shape))
    grid = given.reshape(shape[0] if shape else 1, -1).astype(np.float64)
    return given, np.kron(grid, np.ones(block))[:rows, :k]


def assert_within_bound(result, a, b, accumulate):
    """Each element against float64, for true values `a` and `b`.

    In one instruction 33 terms, and then their sum, each lose under 2^-13 of the largest. That is
    at most the largest product, or the running sum.
    """
    k = a.shape[1]
    exact = a @ b.T
    bound = (k + 4) * 2.0**-24 * (abs(a) @ abs(b).T)
    running = np.zeros_like(exact)
    for first in range(0, k if accumulate != "float32" else 0, 32):
        if accumulate == "promoted" and first % 128 == 0:
            running = np.zeros_like(exact)
        products = a[:, None, first : first + 32] * b[None, :, first : first + 32]
        largest = np.maximum(abs(products).max(axis=2), abs(running))
        running += products.sum(axis=2)
        bound += 2.0**-13 * (33 * largest + abs(running))
    info = ml_dtypes.finfo(result.dtype)
    bound += float(info.eps) * abs(exact) + float(info.smallest_subnormal)
    assert (abs(result.astype(np.float64) - exact) <= bound).all()


def check(device, shape, formats, accumulate, kinds, out_type="float32", **options):
    """Run one problem, bound its error, and return its result with the CPU's."""
    m, n, k = shape
    a, b = normal(m, k, formats[0], 1), normal(n, k, formats[1], 2)
    a_scale, a_full = make_scales(kinds[0], m, k, 3)
    b_scale, b_full = make_scales(kinds[1], n, k, 4)
    shared = {
        "accumulate": accumulate,
        "out_dtype": out_type,
        "a_scale": a_scale,
        "b_scale": b_scale,
    }
    result = to_cpu(lk.gemm_fp8(a.to(device), b.to(device), **shared, **options))
    assert result.dtype == OUT_TYPES[out_type]
    true_a, true_b = a.unpack().astype(np.float64) * a_full, b.unpack().astype(np.float64) * b_full
    assert_within_bound(result, true_a, true_b, accumulate)
    return result, lambda: lk.gemm_fp8(a, b, **shared)


@pytest.mark.parametrize("accumulate", ["fast", "promoted"])
@pytest.mark.parametrize("line", range(len(MEASURED.read_text().splitlines())))
def test_cpu_equals_cublaslt_on_hopper(line, accumulate):
    case = json.loads(MEASURED.read_text().splitlines()[line])
    a, b = (
        lk.PackedTensor.frombuffer(bytes.fromhex("".join(rows)), "e4m3", (len(rows), case["k"]))
        for rows in (case["a"], case["b"])
    )
    np.testing.assert_array_equal(lk.gemm_fp8(a, b, accumulate), np.float32(case[accumulate]))


@settings(max_examples=60)
@given(
    st.tuples(st.integers(1, 140), st.integers(1, 140), st.integers(1, 400)),
    st.sampled_from(FORMAT_PAIRS),
    st.sampled_from(["promoted", "float32"]),
    st.tuples(*[st.sampled_from(SCALE_KINDS)] * 2),
    st.sampled_from(list(OUT_TYPES)),
)
def test_cpu_error_is_bounded(shape, formats, accumulate, kinds, out_type):
    check("cpu", shape, formats, accumulate, kinds, out_type)


@pytest.mark.parametrize("accumulate", ["fast", "promoted", "float32"])
def test_cpu_across_its_blocks(accumulate):
    for shape in [(2, 3, 9000), (1100, 2, 70)]:
        a, b = (np.random.default_rng(0).integers(-1, 2, (rows, shape[2])) for rows in shape[:2])
        result = lk.gemm_fp8(lk.pack(a, "e4m3"), lk.pack(b, "e5m2"), accumulate, b_scale=0.5)
        np.testing.assert_array_equal(result, a @ b.T / 2)


def test_fast_sums_stall_where_promoted_ones_go_on():
    ones = lk.pack(np.ones((1, 20000)), "e4m3")
    assert lk.gemm_fp8(ones, ones, "fast").item() == 2**14
    assert lk.gemm_fp8(ones, ones).item() == 20000


SPECIAL = np.array([[1, 2, 3], [np.nan, 0, 0], [np.inf, 1, 1], [0, 0, 0], [-np.inf, np.inf, 1]])


def assert_specials_pass_through(device, accumulate, kernel=None):
    a = lk.pack(SPECIAL, "e5m2", saturate=False)
    b = lk.pack(SPECIAL[[0, 1, 3]], "e4m3")
    result = to_cpu(lk.gemm_fp8(a.to(device), b.to(device), accumulate, kernel=kernel))
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(result, (SPECIAL[:, None] * SPECIAL[[0, 1, 3]]).sum(axis=2))


@pytest.mark.parametrize("accumulate", ["fast", "promoted", "float32"])
def test_nan_and_infinity_reach_the_output(accumulate):
    assert_specials_pass_through("cpu", accumulate)


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_e5m2_sums_take_scales_an_output_type_and_a_rounding(device):
    ones = lk.pack(np.ones((2, 1024)), "e5m2").to(device)
    result = lk.gemm_fp8(ones, ones, "e5m2", "bfloat16", a_scale=[1, 2], b_scale=0.5)
    assert result.dtype == ml_dtypes.bfloat16
    assert np.float32(to_cpu(result)).tolist() == [[16, 16], [32, 32]]
    a, b = (lk.pack([[value]], "e5m2").to(device) for value in (1.25, 1.5))  # 1.875
    assert lk.gemm_fp8(a, b, "e5m2").item() == 2
    assert lk.gemm_fp8(a, b, "e5m2", rounding="toward_zero").item() == 1.75


A = lk.pack(np.ones((4, 300)), "e4m3")


@pytest.mark.parametrize("spelling", ["bfloat16", " BF16", "torch.bfloat16", ml_dtypes.bfloat16])
def test_out_dtype_spellings(spelling):
    assert lk.gemm_fp8(A, A, out_dtype=spelling).dtype == ml_dtypes.bfloat16


def test_empty_operands():
    assert lk.gemm_fp8(A[:, :0], A[:2, :0], a_scale=2).tolist() == [[0, 0]] * 4
    assert lk.gemm_fp8(A[:0], A).shape == (0, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"a_scale": np.ones(3)}, r"a_scale has shape \(3,\).*\(4,\).*\(4, 3\).*\(1, 3\)"),
        ({"b_scale": "big"}, "b_scale must be a number"),
        ({"a_scale": np.ones((4, 3)), "accumulate": "fast"}, 'Use "promoted"'),
        ({"b": lk.quantize(np.ones((4, 300)), "e4m3"), "b_scale": 2}, "leave b_scale out"),
        ({"b": lk.quantize(np.ones((4, 300)), "e2m1", "mx")}, "holds e2m1"),
        ({"a_scale": np.ones((4, 10))}, "MX scales must be e8m0"),
        ({"a_scale": 1e60, "b_scale": 1e-60}, r"cannot hold the 1e\+60 in a_scale"),
        ({"a_scale": 1j}, "a_scale must be a number"),
        ({"accumulate": "slow"}, '"promoted", "fast"'),
        ({"accumulate": "e5m2"}, "holds e4m3, but this call takes e5m2"),
        ({"rounding": "toward_zero"}, 'is for accumulate="e5m2"'),
        ({"out_dtype": "int32"}, "bfloat16"),
        ({"accumulate": "float32", "kernel": "tuned"}, 'kernel="cores"'),
        ({"b": lk.pack(np.ones((4, 300)), "int4")}, "takes e4m3 or e5m2"),
        ({"b": np.ones((4, 300))}, r'lk\.pack\(b, "e4m3"\)'),
    ],
)
def test_bad_input_says_what_would_be_right(options, message):
    with pytest.raises(lk.LabkitError, match=message):
        lk.gemm_fp8(**{"a": A, "b": A, **options})


def test_scales_whose_shape_has_two_meanings_are_refused():
    ones = lk.pack(np.ones((2, 256)), "e4m3")
    with pytest.raises(lk.LabkitError, match="could be one scale for each row, or"):
        lk.gemm_fp8(ones, ones, a_scale=[[1.0, 2.0]])
    assert lk.gemm_fp8(ones, ones, a_scale=[1.0, 2.0])[:, 0].tolist() == [256, 512]
    assert lk.gemm_fp8(ones, ones, a_scale=[[1.0, 2.0]] * 2)[:, 0].tolist() == [384, 384]


def test_a_card_that_differs_from_the_model_is_told_so():
    same_bits = probe_accumulator("cpu").survives
    assert "It follows" in str(AccumulatorReport("Here", same_bits, 1.0))
    assert "It differs" in str(AccumulatorReport("Here", same_bits, 0.99))
    assert "keeps 23" in str(AccumulatorReport("Here", (True,) * 23, 0.0))


# Between them, these use each format pair, output type and kind of scale.
GPU_CASES = [
    ((1, 1, 1), FORMAT_PAIRS[0], "promoted", ("none", "none"), "float32"),
    ((130, 72, 700), FORMAT_PAIRS[1], "fast", ("row", "row"), "bfloat16"),
    ((67, 261, 129), FORMAT_PAIRS[2], "fast", ("tensor", "none"), "float16"),
    ((200, 260, 400), FORMAT_PAIRS[3], "promoted", ("1 x 128", "128 x 128"), "float32"),
    ((140, 136, 513), FORMAT_PAIRS[0], "promoted", ("128 x 128", "1 x 128"), "bfloat16"),
]


@pytest.mark.gpu
@pytest.mark.parametrize("rung", LADDER, ids=lambda rung: rung.name)
class TestEachRung:
    @pytest.fixture(autouse=True)
    def _supported(self, rung):
        if not rung.supports(current_gpu().sm):
            pytest.skip(f"needs {rung.needs}")

    @pytest.mark.parametrize("case", GPU_CASES, ids=lambda case: str(case[0]))
    def test_error_is_bounded_and_hopper_equals_the_model(self, guarded, rung, case):
        out = guarded(case[0][:2], OUT_TYPES[case[4]])
        result, on_cpu = check("gpu", *case, kernel=rung.name, out=out)
        if rung.name in ("wgmma", "tuned"):
            np.testing.assert_array_equal(np.float32(result), np.float32(on_cpu()))

    def test_small_integers_are_exact(self, rung):
        a = np.random.default_rng(0).integers(-3, 4, (150, 333))
        packed = lk.pack(a, "e4m3").to("gpu")
        result = lk.gemm_fp8(packed[::2], packed.T.contiguous().T, kernel=rung.name)
        np.testing.assert_array_equal(result.get(), a[::2] @ a.T)

    @pytest.mark.parametrize("step", [2, -1])
    def test_scales_may_be_views(self, cp, rung, step):
        ones = lk.pack(np.ones((4, 8)), "e4m3").to("gpu")
        scales = cp.arange(8, dtype=np.float32)[::step][:4]
        result = lk.gemm_fp8(ones, ones, kernel=rung.name, a_scale=scales)
        assert result[:, 0].tolist() == (8 * scales).tolist()

    def test_nan_and_infinity_reach_the_output(self, rung):
        assert_specials_pass_through("gpu", "promoted", rung.name)


@pytest.mark.gpu
@pytest.mark.hopper
class TestOnHopper:
    @pytest.mark.parametrize("accumulate", ["fast", "promoted"])
    @pytest.mark.parametrize("formats", FORMAT_PAIRS, ids="-".join)
    def test_model_on_all_exponents(self, formats, accumulate):
        a, b = any_finite_codes(96, 300, formats[0], 1), any_finite_codes(64, 300, formats[1], 2)
        result = lk.gemm_fp8(a.to("gpu"), b.to("gpu"), accumulate)
        np.testing.assert_array_equal(result.get(), lk.gemm_fp8(a, b, accumulate))

    @pytest.mark.parametrize(
        ("n", "accumulate", "kinds", "out_type"),
        [
            (3504, "fast", ("row", "row"), "bfloat16"),
            (3501, "fast", ("none", "none"), "float16"),
            (3500, "fast", ("none", "tensor"), "float32"),
            (3504, "promoted", ("1 x 128", "128 x 128"), "bfloat16"),
            (3500, "promoted", ("row", "1 x 128"), "float32"),
        ],
    )
    def test_blocks_that_work_through_several_tiles(self, guarded, n, accumulate, kinds, out_type):
        m, k = 2200, 300
        a, b = normal(m, k, "e4m3", 1).to("gpu"), normal(n, k, "e4m3", 2).to("gpu")
        scales = make_scales(kinds[0], m, k, 3)[0], make_scales(kinds[1], n, k, 4)[0]
        options = {"a_scale": scales[0], "b_scale": scales[1]}
        out = guarded((m, n), OUT_TYPES[out_type])
        result = np.float32(lk.gemm_fp8(a, b, accumulate, out_type, out=out, **options).get())
        expected = lk.gemm_fp8(a, b, "float32", **options).get()
        assert abs(result - expected).max() < 2**-7 * abs(expected).max()
        plain = lk.gemm_fp8(a, b, accumulate, out_type, "wgmma", **options)
        np.testing.assert_array_equal(result, np.float32(plain.get()))

    def test_probe_tells_wgmma_from_the_emulated_instruction(self):
        assert probe_accumulator(kernel="tuned").matches_model
        emulated = probe_accumulator(kernel="mma")
        assert emulated.fraction_bits > 13
        assert not emulated.matches_model

    def test_bfloat16_goes_to_torch_without_a_copy(self):
        torch = pytest.importorskip("torch")
        values = torch.randn(32, 64, device="cuda").to(torch.float8_e4m3fn)
        a, one = lk.pack(values), torch.ones((), device="cuda")
        ours = torch.from_dlpack(lk.gemm_fp8(a, a, out_dtype=torch.bfloat16, a_scale=one))
        theirs = torch._scaled_mm(values, values.T, one, one, out_dtype=torch.bfloat16)
        assert torch.equal(ours, theirs)
