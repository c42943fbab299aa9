import numpy as np
import pytest

from labkit.cuda import current_gpu
from labkit.ops import instruction_rates as loops


@pytest.mark.gpu
@pytest.mark.parametrize("loop", loops.KERNELS, ids=lambda loop: loop.name)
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
