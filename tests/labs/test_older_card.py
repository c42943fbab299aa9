"""On a T4, a lab whose kernel needs a newer card says so, and simulates it."""

import pytest

from labkit.cuda import Gpu
from labkit.labs import accumulator, fragments, gemm_b1, gemm_fp8, gemm_shared, no_gpu

T4 = Gpu("Tesla T4", 75, 40, 15 * 2**30, 2**22, 2**16)


@pytest.mark.parametrize(
    ("module", "params", "needs"),
    [
        (gemm_b1, {"kernel": "mma_and"}, "sm_80 or newer"),
        (gemm_fp8, {"kernel": "mma"}, "sm_89 or newer"),
        (accumulator, {"kernel": "wgmma"}, "sm_90"),
        (fragments, {}, "sm_80 or newer"),
    ],
)
def test_the_button_falls_back_to_the_simulator(module, params, needs, monkeypatch):
    for each in (module, gemm_shared, no_gpu):
        monkeypatch.setattr(each, "gpu_available", lambda: True)
        monkeypatch.setattr(each, "current_gpu", lambda: T4, raising=False)
    result = module.run(module.Params(**params))
    assert [run.is_right for run in result.runs] == [True]
    assert f"needs {needs}, but Tesla T4 is sm_75" in result.notes[0]
