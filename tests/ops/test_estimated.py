"""Our own ladders, estimated from shapes alone, against the results that were recorded."""

from itertools import permutations

import pytest

import labkit as lk
from labkit.bench import recorded
from labkit.bench.suites import copies, gemm_fp8, gemm_weights
from labkit.bench.suites.transpose import LADDER_PROBLEM, case_name
from labkit.ops import estimated, transpose
from labkit.ops.gemm import b1, fp8_ladder
from labkit.ops.gemm.weights import ladder as weights_ladder

pytestmark = pytest.mark.nvrtc


def assert_same_order(suite, case, rates, power=1):
    """Wherever two differ by a quarter, the faster is estimated to be the faster.

    `power` is -1 for a suite that records times, and not rates.
    """
    results = recorded(suite)
    if "H100" not in results.machine:
        pytest.skip(f"the results are those of {results.machine}")
    measured = {name: results.value(case, name) ** power for name in rates}
    pairs = [(a, b) for a, b in permutations(rates, 2) if measured[a] >= 1.25 * measured[b]]
    assert pairs
    assert [(a, b) for a, b in pairs if rates[a] <= rates[b]] == []


def test_the_transposes_are_in_the_measured_order():
    *shape, dtype = LADDER_PROBLEM
    rates = {
        rung.name: 1 / estimated.estimate_transpose(shape, dtype, rung.name).seconds
        for rung in transpose.LADDER
    }
    assert_same_order("transpose", case_name(*LADDER_PROBLEM), rates)


@pytest.mark.parametrize(
    ("sweep", "names"),
    [("width", ["8-bit", "128-bit"]), ("stride", [f"float stride {n}" for n in (2, 8, 32)])],
)
def test_the_copies_are_in_the_measured_order(sweep, names):
    plans = copies.sweep_plans(sweep)
    rates = {
        name: copies.payload_bytes(plans[name]) / copies.estimate_plan(plans[name]).seconds
        for name in names
    }
    assert_same_order("copies", sweep, rates)


def test_the_one_bit_gemms_are_in_the_measured_order():
    shape = 4096, 4096, 4096
    rates = {r.name: 1 / estimated.estimate_gemm_b1(shape, r.name).seconds for r in b1.LADDER}
    assert_same_order("gemm_b1", "4096 x 4096 x 4096", rates)


def test_the_fp8_gemms_are_in_the_measured_order():
    shape, options = (128, 8192, 8192), {"accumulate": "fast", "out_dtype": "bfloat16"}
    rates = {
        rung.name: 1 / estimated.estimate_gemm_fp8(shape, rung.name, **options).seconds
        for rung in fp8_ladder.LADDER
    }
    assert_same_order("gemm_fp8", gemm_fp8.case_name(shape, "fast"), rates)


@pytest.mark.skipif(not gemm_weights.SUITE.recorded_path.exists(), reason="nothing is recorded")
def test_the_weight_gemms_are_in_the_measured_order():
    shape = 16, *gemm_weights.LARGE
    rates = {
        rung.name: 1 / estimated.estimate_gemm(shape, rung.name, dtype="bfloat16").seconds
        for rung in weights_ladder.LADDER
    }
    assert_same_order("gemm_weights", gemm_weights.case_name(shape, "ladder"), rates, power=-1)


@pytest.mark.parametrize("estimate", [estimated.estimate_pack, estimated.estimate_unpack])
def test_packing_moves_each_byte_once(estimate):
    found = estimate(2**30, "int4")
    assert found.limit == "DRAM"
    assert found.main.dram_bytes == pytest.approx(1.5 * 2**30, rel=0.02)


def test_a_warm_gemm_reads_the_packed_weights_once_and_does_not_reorder_them():
    n, k = 28672, 8192
    found = estimated.estimate_gemm((1, n, k), format="int4")
    assert sum(each.dram_bytes for each in found.launches) == pytest.approx(n * k / 2, rel=0.1)
    assert "estimate" in str(found)


def test_a_strided_copy_reads_what_it_spans():
    plan = lk.plan_copy(lk.Layout(2**22, 2), lk.Layout(2**22), element_bits=32)
    assert estimated.estimate_copy(plan).main.dram_bytes == pytest.approx(12 * 2**22, rel=0.02)


@pytest.mark.parametrize(
    ("shape", "kernel"),
    [((4, 4), None), ((0, 4, 4), None), ((4, 4, 1.5), None), ((4, 4, 4), "best")],
)
def test_a_bad_problem_is_refused(shape, kernel):
    with pytest.raises(lk.LabkitError):
        estimated.estimate_gemm_b1(shape, kernel)
