"""Each way that the tuned 1-bit rung can take a shape, and the rule that chooses among them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labkit as lk
from labkit.cuda import gpu_backend
from labkit.cuda.simulator.backend import card_for, simulate
from labkit.ops.gemm.b1 import gemm_b1_on
from labkit.ops.gemm.b1.ladder import TUNED, tuned_with
from labkit.ops.gemm.b1.tiling import FULL_TILES, Demand, Tiling, choose_tiling

SMALL = replace(FULL_TILES, tile_m=64, tile_n=32, cluster_size=1)
WAYS = {
    "direct": Tiling(None),
    "counted in the tile": Tiling(FULL_TILES),
    "counted once": Tiling(FULL_TILES, counts_in_tile=False),
    "small": Tiling(SMALL),
    "split": Tiling(replace(FULL_TILES, tile_n=64, splits=2)),
    "by columns": Tiling(replace(FULL_TILES, cluster_size=1), by_columns=True),
}


def operands(m, n, k):
    """Rows from nearly empty to nearly full, so that a wrong row count cannot cancel out."""
    rng = np.random.default_rng(0)
    bits = (rng.random((rows, k), np.float32) < rng.random((rows, 1)) for rows in (m, n))
    return [lk.pack(each, "uint1") for each in bits]


@pytest.mark.parametrize(
    ("sizes", "way"),
    [
        ((2**20, 16, 1024), "no pipeline"),
        ((1024, 1024, 1024), "no pipeline"),
        ((1024, 2**18, 1024), "128 x 256, by columns"),
        ((8192, 8192, 65536), "128 x 256, rows counted once"),
        ((256, 2**20, 4096), "128 x 256"),
        ((1500, 1500, 2**18), "128 x 256, K in 5 parts"),
        ((1000, 1000, 2000), "128 x 64, rows counted once"),
    ],
)
def test_the_way_suits_the_shape(sizes, way):
    assert str(choose_tiling(Demand(*sizes), 132)) == way


sizes = st.builds(lambda base, shift: base << shift, st.integers(1, 99), st.integers(0, 20))


@given(st.builds(Demand, sizes, sizes, sizes, st.booleans(), st.booleans()), st.integers(1, 144))
def test_each_part_of_k_has_a_step_and_only_long_ones_wait_for_a_multiprocessor(
    demand, multiprocessors
):
    tiling = choose_tiling(demand, multiprocessors)
    if tiling.pipeline is not None and (splits := tiling.pipeline.splits) > 1:
        assert tiling.counts_in_tile
        assert (splits - 1) * 1024 < demand.k
        blocks = splits * tiling.pipeline.tiles(demand.m, demand.n)
        assert blocks <= multiprocessors * (3 if demand.k > splits * 47 * 1024 else 1)


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("way", "n", "threshold"),
    [
        ("direct", 75, None),
        ("direct", 75, 0),
        ("small", 75, None),
        ("small", 75, 0),
        ("split", 75, None),
        ("split", 75, 0),
        ("by columns", 72, None),
    ],
)
def test_on_the_simulator(way, n, threshold):
    a, b = operands(133, n, 1100)
    rungs, gpu = (tuned_with(WAYS[way]),), card_for([TUNED], 2)
    run = simulate(gemm_b1_on, rungs, a, b, "dot", threshold, gpu=gpu)
    expected = lk.gemm_b1(a, b, "dot", threshold=threshold)
    if threshold is None:
        np.testing.assert_array_equal(run.result, expected)
    else:
        assert run.result.tobytes() == expected.tobytes()
        assert run.result.layout == lk.Layout((133, 75), (96, 1))  # rows of whole words
    assert not any(launch.problems for launch in run.launches)


def ragged_views(m, n, k, device="cpu"):
    """One operand ends with its storage. The other starts within a byte, and skips rows."""
    a, b = (each.to(device) for each in operands(m, 2 * n, k + 3))
    return a[:, 3:].contiguous(), b[::2, 3:]


@pytest.mark.nvrtc
@pytest.mark.parametrize("k", [5, 97, 1000])
def test_rows_that_are_counted_as_they_are_copied_on_the_simulator(k):
    a, b = ragged_views(9, 8, k)
    rungs = (tuned_with(Tiling(SMALL, counts_in_tile=False)),)
    run = simulate(gemm_b1_on, rungs, a, b, "dot", gpu=card_for([TUNED], 2))
    np.testing.assert_array_equal(run.result, lk.gemm_b1(a, b, "dot"))
    assert [launch.problems for launch in run.launches] == [(), ()]


@pytest.mark.nvrtc
@pytest.mark.parametrize("option", ["RAGGED", "FUSED", "COUNT_IN_TILE"])
def test_the_variants_with_the_fewest_registers_to_spare_spill_none(option):
    kernel = TUNED.kernel(**{option: 1})
    assert kernel.resources(90).spill_bytes == 0


@pytest.mark.gpu
@pytest.mark.hopper
@pytest.mark.parametrize("k", [5, 97, 1000, 4099, 40001, 70001, 3328])
def test_rows_that_are_counted_once_on_hopper(k):
    """With more rows than one band has, part of B is marked to stay in the cache."""
    a, b = ragged_views(2100, 32, k, "gpu")
    with gpu_backend(a, b) as backend:
        result = gemm_b1_on(backend, (tuned_with(WAYS["counted once"]),), a, b, "dot")
    np.testing.assert_array_equal(result.get(), lk.gemm_b1(a, b, "dot", "tiled").get())


@pytest.mark.gpu
@pytest.mark.hopper
@pytest.mark.parametrize("way", WAYS)
class TestOnHopper:
    def multiply(self, way, a, b, *options, **named):
        a, b = a.to("gpu"), b.to("gpu")
        with gpu_backend(a, b) as backend:
            return gemm_b1_on(backend, (tuned_with(WAYS[way]),), a, b, *options, **named)

    @pytest.mark.parametrize(("n", "op"), [(264, "and"), (264, "dot"), (777, "dot")])
    def test_counts(self, guarded, way, n, op):
        widths = (1, 33, 65, 249, 250, 257, 500, 505, n) if n % 8 else (8, 100, 256, n)
        a, b = operands(301, n, 3333)
        expected = lk.gemm_b1(a, b, op)
        for width in widths:
            out = self.multiply(way, a, b[:width], op, out=guarded((301, width), np.int32))
            np.testing.assert_array_equal(out.get(), expected[:, :width], f"N = {width}")

    @pytest.mark.parametrize("offset", [1, 4])
    def test_an_output_that_starts_within_a_sector(self, guarded, way, offset):
        a, b = operands(70, 512, 2048)
        out = guarded((70 * 512 + offset,), np.int32)[offset:].reshape(70, 512)
        self.multiply(way, a, b, "dot", out=out)
        np.testing.assert_array_equal(out.get(), lk.gemm_b1(a, b, "dot"))

    def test_thresholds(self, way):
        a, b = operands(301, 333, 3333)
        multiply = partial(self.multiply, way, a, b, "dot")
        for threshold in (7, lk.gemm_b1(a[:1], b, "dot")[0]):
            expected = lk.gemm_b1(a, b, "dot", threshold=threshold)
            assert multiply(threshold).tobytes() == expected.tobytes()
