"""The Hopper rung of `lk.gemm`: its choice of tiling, and each way of sharing the work out."""

import numpy as np
import pytest

import labkit as lk
from labkit.cuda import count_opcodes, to_gpu
from labkit.hardware import MAX_SHARED_BYTES
from labkit.ops.gemm import weights
from labkit.ops.gemm.simulated import simulate_gemm
from labkit.ops.gemm.weights import tuned
from labkit.ops.gemm.weights.problem import EXAMPLE, format_of
from labkit.ops.gemm.weights.tuned_tiles import Tiling, choose_tiling, chunks_of
from tests.ops.gemm_weights.cases import FORMATS, activations, assert_product, random_weights

TAKEN = [name for name in FORMATS if name not in ("odd blocks", "blocks of 24")]

# The format, the activations, (M, N, K), and the tiling: panels, tokens, teams, splits and turns.
CASES = {
    "teams, two with no last turn": ("int4", "bfloat16", (3, 70, 700), (1, 8, 4, 2, 2)),
    "a team with no turn at all": ("awq", "float16", (20, 129, 384), (2, 16, 2, 2, 2)),
    "long turns": ("tq2_0", "float16", (1, 66, 2048), (2, 8, 1, 1, 8)),
    "blocks that own no strip": ("nvfp4", "bfloat16", (33, 64, 1024), (1, 48, 1, 8, 2)),
    "many tiles a block": ("int4", "float16", (170, 330, 200), (2, 160, 1, 1, 1)),
}


@pytest.fixture
def force(monkeypatch):
    """Call it with a tiling's sizes. The ring is as short as can be, so that it goes round."""

    def use(*sizes):
        monkeypatch.setattr(tuned, "choose_tiling", lambda job, _: Tiling(job.weights, *sizes))
        weights._prepare.cache_clear()

    yield use
    weights._prepare.cache_clear()


def problem_of(name, m, n, k):
    w = random_weights(name, 96, 768)
    return EXAMPLE._replace(m=m, n=n, k=k, weights=format_of(w.values.dtype, w.blocks, w.parts))


@pytest.mark.parametrize("name", ["int4", "uint2", "nvfp4", "ternary", "uint7"])
def test_every_shape_gets_a_tiling_that_the_kernel_can_run(name):
    rng, example = np.random.default_rng(0), problem_of(name, 1, 1, 1)
    for _ in range(40):
        m, n, k = np.exp2(rng.uniform(0, [13, 17, 16])).astype(int).tolist()
        problem, multiprocessors = example._replace(m=m, n=n, k=k), int(rng.choice([1, 78, 132]))
        tiling = choose_tiling(problem, multiprocessors)
        assert tiling.stages >= 3 and tiling.shared_bytes <= MAX_SHARED_BYTES
        assert chunks_of(problem) % tiling.turn_chunks == 0
        assert tiling.splits <= tiling.steps(problem)
        assert tiling.blocks(problem, multiprocessors) <= multiprocessors


@pytest.mark.parametrize("shape", [(4096, 4096), (1024, 8192), (11008, 4096), (3584, 18944)])
@pytest.mark.parametrize("m", [1, 40, 300])
def test_a_models_layer_keeps_most_of_the_card_busy(m, shape):
    problem = problem_of("int4", m, *shape)
    assert choose_tiling(problem, 132).blocks(problem, 132) >= 64


def test_it_leaves_only_the_shortest_products_to_the_rung_below():
    assert not tuned.TUNED.is_preferred(problem_of("int4", 1, 4096, 4096))
    for shape in [(16, 4096, 4096), (1, 28672, 8192), (1, 512, 7168)]:
        assert tuned.TUNED.is_preferred(problem_of("int4", *shape))


@pytest.mark.nvrtc
@pytest.mark.parametrize(("name", "m"), [("tq2_0", 1), ("int4", 64), ("int4", 2048)])
def test_the_fullest_tilings_neither_spill_nor_wait_for_each_product(name, m):
    problem = problem_of(name, m, 28672, 8192)
    defines = tuned.TUNED.defines_for(problem) | choose_tiling(problem, 132).defines
    kernel = tuned.TUNED.kernel(**defines)
    assert kernel.resources(90).spill_bytes == 0
    opcodes = count_opcodes(kernel.sass(90))
    products = sum(count for opcode, count in opcodes.items() if opcode.startswith("HGMMA"))
    assert opcodes["WARPGROUP.ARRIVE"] == products // 2


@pytest.mark.nvrtc
@pytest.mark.parametrize("case", CASES)
def test_on_the_simulator(case, force):
    name, dtype, (m, n, k), sizes = CASES[case]
    force(*sizes)
    x, w, bias = activations((m, k), dtype), random_weights(name, n, k), activations(n, dtype, 2)
    run = simulate_gemm(x, w, "tuned", bias=bias, multiprocessors=2)
    assert_product(run.result, x, w, bias.astype(float))
    assert not run.simulation.problems


@pytest.mark.hopper
@pytest.mark.parametrize("case", CASES)
def test_on_the_gpu(case, force):
    name, dtype, (m, n, k), sizes = CASES[case]
    force(*sizes)
    x, w = to_gpu(activations((m, k), dtype)), random_weights(name, n, k).to("gpu")
    assert_product(lk.gemm(x, w, kernel="tuned"), x, w)


@pytest.mark.hopper
@pytest.mark.parametrize("name", TAKEN)
def test_every_format_in_a_wide_tile(name):
    x, w = to_gpu(activations((200, 1099))), random_weights(name, 203, 1099).to("gpu")
    assert_product(lk.gemm(x, w, "float32", "tuned"), x, w)


@pytest.mark.hopper
def test_nan_and_infinity_stay_in_their_token_and_their_row():
    x, w = activations((5, 2048)), random_weights("int4", 200, 2048)
    x[1, 7], x[3, 2047] = np.nan, np.inf
    w.scales[77, 15] = np.nan
    x, w = to_gpu(x), w.to("gpu")
    assert_product(lk.gemm(x, w, "float32", "tuned"), x, w)
