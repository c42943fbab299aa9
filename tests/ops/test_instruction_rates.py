import ml_dtypes
import numpy as np
import pytest

from labkit.cuda import current_gpu
from labkit.ops import instruction_rates as loops


@pytest.mark.gpu
@pytest.mark.parametrize("loop", [*loops.BIT_LOOPS, loops.WGMMA_FP8], ids=lambda loop: loop.name)
def test_a_loop_does_the_work_that_it_is_credited_with(loop):
    """Of random bit pairs, half differ and a quarter are both 1."""
    if not loop.supports(current_gpu().sm):
        pytest.skip(f"needs {loop.needs}")
    run, operations = loops.instruction_loop(loop, rounds=4)
    sums = run().get().astype(np.int64)
    if loop is loops.WGMMA_FP8:
        once = loops.instruction_loop(loop, rounds=1)[0]().get()
        assert once.any()
        assert abs(sums - 4 * once).max() <= 4  # each is cut to a whole number
        return
    share = 1 / 2 if loop in (loops.POPCOUNT, loops.MMA_XOR) else 1 / 4
    sums_kept = 1 / 128 if loop is loops.WGMMA_AND else 1
    assert sums.sum() == pytest.approx(operations / 2 * share * sums_kept, rel=0.1)


def one_block(loop, rounds, on_gpu):
    if on_gpu:
        if not loop.supports(current_gpu().sm):
            pytest.skip(f"needs {loop.needs}")
        return loops.instruction_loop(loop, rounds)[0]().get()[0]
    totals = np.zeros(loop.threads, np.int32)
    loop.kernel().simulate(1, loop.threads, (loops.random_operands(loop), rounds, totals))
    return totals


on_both = pytest.mark.parametrize(
    "on_gpu",
    [pytest.param(False, marks=pytest.mark.nvrtc), pytest.param(True, marks=pytest.mark.gpu)],
)


@on_both
def test_the_multiply_add_loop_sums_32_products_a_thread_and_round(on_gpu):
    values = loops.random_operands(loops.FMA).view(np.float32).reshape(-1, 256)
    wanted = 8 * values[:32].sum(axis=0) * values[32]
    assert one_block(loops.FMA, 8, on_gpu) == pytest.approx(wanted, abs=1.01)  # cut to integers


@on_both
def test_the_fp8_loop_multiplies_eight_tiles_a_warp_and_round(on_gpu):
    words = loops.random_operands(loops.MMA_FP8).view(np.uint32).reshape(-1, 256)
    b = words[32:34].copy()
    for half in (0, 1):
        b[half] = (b[0] + b[1]) & 0x3F3F3F3F
    # Summed over their rows, both are (half of K, warp, four words of four values).
    a_sums, b_sums = (
        each.view(ml_dtypes.float8_e4m3fn).astype(float).reshape(shape).sum(axis=(0, 2, 4))
        for each, shape in ((words[:32], (8, 2, 2, 8, 8, 16)), (b, (1, 2, 1, 8, 8, 16)))
    )
    by_warp = one_block(loops.MMA_FP8, 1, on_gpu).reshape(8, 32).sum(axis=1)
    assert by_warp == pytest.approx((a_sums * b_sums).sum(axis=(0, 2)), abs=16)
