"""The tile that a shape gets, and that no tile or relay changes a result's bits."""

from itertools import product

import numpy as np
import pytest

import labkit as lk
from labkit.bench.suites.gemm_fp8 import MODEL_SHAPES
from labkit.cuda import to_cpu
from labkit.hardware import MAX_SHARED_BYTES
from labkit.ops.gemm.fp8_relay import choose_relay, relay_pipeline
from labkit.ops.gemm.fp8_tiles import NO_SCALES, TileScales, rank_tiles, tuned_pipeline
from labkit.ops.gemm.simulated import simulate_gemm_fp8

BLOCKS = TileScales(each_step=True, b_block_rows=128)
BY_COLUMN = TileScales(each_step=True, b_block_rows=1)


def operands(shape, b_block, extreme_step=None):
    """`b_block` is None for no scales. From `extreme_step` on, a product of scales is subnormal."""
    m, n, k = shape
    rng = np.random.default_rng(0)
    x, w = (rng.standard_normal((rows, k), np.float32) for rows in (m, n))
    if b_block is None:
        return lk.pack(x, "e4m3"), lk.pack(w, "e4m3")
    if extreme_step is not None:
        x[-1], w[-256:] = x[-1] * 1e-16, w[-256:] * 1e-16
        x[-1, 128 * extreme_step :] *= 1e-3
    return lk.quantize(x, "e4m3", "block"), lk.quantize(w, "e4m3", "block", block=b_block)


def tile_of(pipeline):
    return pipeline.tile_m, pipeline.tile_n


def test_a_tile_that_divides_the_result_beats_a_wider_one():
    best = rank_tiles(4096, 2112, 7168)[0]
    assert str(best) == "384 tiles of 128 x 176 in 3 waves"


def test_few_rows_are_spread_over_the_whole_card():
    best = rank_tiles(64, 2112, 7168)[0]
    assert str(best) == "132 tiles of 64 x 16 in 1 wave"


@pytest.mark.parametrize("scales", [TileScales(), BLOCKS, BY_COLUMN, TileScales(False, 1)])
def test_every_choice_fits_a_multiprocessor(scales):
    sides = [1, 7, 64, 65, 130, 576, 1000, 2112, 4096, 28672, 2**20]
    shapes = [(m, n, 4096) for m in sides for n in sides]
    for shape in [*shapes, *MODEL_SHAPES]:
        pipeline = tuned_pipeline(*shape, 132, scales, result_bytes=2)
        assert pipeline.shared_bytes <= MAX_SHARED_BYTES
        assert pipeline.stages >= max(4, 2 * pipeline.steps_at_once), shape


# Shape, multiprocessors, B's block, the first extreme step, the results' type, and the tile.
SIMULATED = [
    ((3, 29, 700), 2, None, None, "float32", (64, 16)),
    ((5, 150, 2200), 2, (128, 128), None, "bfloat16", (64, 80)),
    ((70, 340, 1100), 2, (128, 128), None, "bfloat16", (128, 176)),
    ((70, 40, 1300), 1, (1, 128), 5, "float32", (128, 48)),
    ((150, 60, 200), 6, None, None, "float16", (64, 32)),
]


@pytest.mark.nvrtc
@pytest.mark.parametrize("case", SIMULATED, ids=lambda case: str(case[0]))
def test_simulated_tiles_give_the_bits_of_the_cpu(case):
    shape, multiprocessors, b_block, extreme_step, out_dtype, tile = case
    a, b = operands(shape, b_block, extreme_step)
    scales = TileScales(True, b_block[0]) if b_block else TileScales()
    assert tile_of(tuned_pipeline(*shape, multiprocessors, scales, 4)) == tile
    run = simulate_gemm_fp8(a, b, "tuned", out_dtype=out_dtype, multiprocessors=multiprocessors)
    assert run.simulation.problems == ()
    expected = lk.gemm_fp8(a, b, out_dtype=out_dtype)
    np.testing.assert_array_equal(np.float32(run.result), np.float32(expected))


# Ragged on every side. Between them they have both heights, each way of writing results, tiles of
# one part and of two, and clusters.
ON_AN_H100 = [
    ((1, 1000, 2500), None, None, "bfloat16"),
    ((17, 4090, 2900), (128, 128), None, "float32"),
    ((61, 7001, 2200), (128, 128), 17, "bfloat16"),
    ((100, 12010, 1300), (1, 128), 5, "float16"),
    ((130, 5000, 1200), (64, 256), None, "bfloat16"),
    ((2040, 570, 1200), (128, 128), None, "bfloat16"),
    ((1000, 2104, 1200), (128, 128), 9, "bfloat16"),
    ((500, 7160, 1100), (128, 128), None, "bfloat16"),
    ((1500, 1930, 700), None, None, "float32"),
    ((4090, 4088, 1100), (128, 128), 3, "bfloat16"),
]


@pytest.mark.gpu
@pytest.mark.hopper
@pytest.mark.parametrize("case", ON_AN_H100, ids=lambda case: str(case[0]))
def test_a_row_has_the_same_bits_in_any_batch_and_on_the_cpu(guarded, case):
    shape, b_block, extreme_step, out_dtype = case
    a, b = operands(shape, b_block, extreme_step)
    on_gpu = a.to("gpu"), b.to("gpu")
    plain = to_cpu(lk.gemm_fp8(*on_gpu, out_dtype=out_dtype, kernel="wgmma"))
    out = guarded(plain.shape, plain.dtype)
    result = to_cpu(lk.gemm_fp8(*on_gpu, out_dtype=out_dtype, out=out))
    assert result.tobytes() == plain.tobytes()

    last_row, scale = (a[-1:], None) if b_block is None else (a.values[-1:], a.scales[-1:].copy())
    alone = lk.gemm_fp8(last_row, b, out_dtype=out_dtype, a_scale=scale)
    assert result[-1:].tobytes() == alone.tobytes()


@pytest.mark.parametrize("scales", [NO_SCALES, BLOCKS])
def test_of_the_models_shapes_only_the_small_result_gets_a_relay(scales):
    relayed = [shape for shape in MODEL_SHAPES if choose_relay(*shape, 132, scales)]
    assert relayed == [(16, 512, 32768)]


@pytest.mark.parametrize("scales", [NO_SCALES, BLOCKS, BY_COLUMN])
def test_all_runners_fit_on_the_card_and_have_a_leg(scales):
    sides, steps = [1, 17, 64, 130, 576, 1500], [1, 39, 40, 41, 56, 257, 2**20]
    for m, n, count, multiprocessors in product(sides, sides, steps, [1, 2, 78, 114, 132]):
        if relay := choose_relay(m, n, 128 * count, multiprocessors, scales):
            pipeline = relay_pipeline(relay, scales)
            assert pipeline.tiles(m, n) * relay.runners <= multiprocessors
            assert (relay.runners - 1) * relay.leg_steps < count
            assert pipeline.shared_bytes <= MAX_SHARED_BYTES


@pytest.mark.nvrtc
def test_a_simulated_relay_gives_the_bits_of_the_cpu():
    """Two blocks run two legs each. The first is short, and the last has extreme scales."""
    a, b = operands((20, 13, 6300), (128, 128), extreme_step=40)
    run = simulate_gemm_fp8(a, b, "tuned", multiprocessors=2)
    assert run.simulation.kernel.name == "gemm_fp8_relay"
    assert run.simulation.problems == ()
    assert run.result.tobytes() == lk.gemm_fp8(a, b).tobytes()


# Between them they have each width, each number of runners, and each kind of scale.
RELAYS_ON_AN_H100 = [
    ((16, 512, 32768), None, None, "bfloat16"),
    ((1, 509, 20001), (128, 128), 100, "float32"),
    ((70, 61, 16500), (1, 128), 5, "float16"),
    ((130, 310, 19000), (128, 128), None, "bfloat16"),
    ((100, 570, 30000), None, None, "float32"),
    ((33, 1000, 9000), (64, 256), None, "bfloat16"),
]


@pytest.mark.gpu
@pytest.mark.hopper
class TestRelaysOnHopper:
    @pytest.mark.parametrize("case", RELAYS_ON_AN_H100, ids=lambda case: str(case[0]))
    def test_a_relay_gives_the_bits_of_one_block(self, guarded, case):
        shape, b_block, extreme_step, out_dtype = case
        a, b = (each.to("gpu") for each in operands(shape, b_block, extreme_step))
        plain = to_cpu(lk.gemm_fp8(a, b, out_dtype=out_dtype, kernel="wgmma"))
        result = lk.gemm_fp8(a, b, out_dtype=out_dtype, out=guarded(plain.shape, plain.dtype))
        assert to_cpu(result).tobytes() == plain.tobytes()

    def test_scales_at_the_end_give_the_bits_of_the_cpu(self):
        a, b = operands((5, 37, 9000), None)
        scales = {"a_scale": np.linspace(0.1, 3, 5), "b_scale": np.linspace(0.3, 2, 37)}
        result = lk.gemm_fp8(a.to("gpu"), b.to("gpu"), **scales)
        assert result.get().tobytes() == lk.gemm_fp8(a, b, **scales).tobytes()
