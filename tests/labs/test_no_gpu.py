"""What every lab's button shows with no GPU, and with no CUDA packages at all."""

import subprocess
import sys

import pytest

from labkit import LabkitError
from labkit.labs import gemm_b1, transpose
from labkit.labs.catalog import all_labs
from labkit.ops import simulated
from labkit.viz.stand_in import RECORDED, SIMULATED, StandIn

MODULES = all_labs()
LABS = list(MODULES)
# Three labs estimate and do not simulate, and the Hopper labs have a test file of their own.
ELSEWHERE = ("neighbours", "limits", "gemm_weights", "tensor_box", "descriptor_fields", "pipeline")
WITH_A_KERNEL = [name for name in LABS if hasattr(MODULES[name], "run") and name not in ELSEWHERE]
WITH_A_RECORD = {
    *("copy_sweep", "gemm_b1", "gemm_fp8", "packing_speed", "strided_request"),
    *("swizzle_solver", "tile_access", "transpose", "workbench"),
}

pytestmark = pytest.mark.usefixtures("no_gpu")


@pytest.mark.nvrtc
@pytest.mark.parametrize("name", WITH_A_KERNEL)
def test_the_button_simulates_above_the_record(name):
    lab = MODULES[name].lab()
    lab.button.click()
    assert lab.error is None
    assert isinstance(lab.result, StandIn) and lab.result.runs
    above, _, below = lab.result_view.value.partition(RECORDED)
    assert SIMULATED in above and "H100" not in above.partition(SIMULATED)[2].split("</table>")[0]
    assert ("H100" in below) == (name in WITH_A_RECORD)


@pytest.mark.nvrtc
def test_the_counts_are_those_of_the_chosen_rung():
    shared, padded = (transpose.run(transpose.Params(rung)) for rung in ("shared", "padded"))
    assert "16,896 shared wavefronts (ideal 1,024)" in shared.runs[0].counts
    assert "1,024 shared wavefronts (ideal 1,024)" in padded.runs[0].counts


@pytest.mark.nvrtc
def test_a_hopper_rung_is_simulated_and_shows_the_record():
    result = gemm_b1.run(gemm_b1.Params(kernel="wgmma"))
    assert result.runs[0].is_right
    assert result.recorded.chosen == "wgmma"


@pytest.mark.nvrtc
def test_a_wrong_simulated_result_is_an_error(monkeypatch):
    right = simulated.simulate_transpose
    monkeypatch.setattr(simulated, "simulate_transpose", lambda x, rung: right(x + 1, rung))
    with pytest.raises(LabkitError, match="wrong result"):
        transpose.run(transpose.Params())


def test_the_button_does_not_promise_a_gpu():
    assert transpose.lab().button.description == "Run without a GPU"


WITHOUT_CUDA = """
import importlib, sys
sys.modules.update({name: None for name in [*sys.modules, "cuda"] if name.split(".")[0] == "cuda"})
sys.modules["cupy"] = None
for name in sys.argv[1:]:
    lab = importlib.import_module(f"labkit.labs.{name}").lab()
    lab.button.click()
    assert lab.error is None, (name, lab.error)
    if getattr(lab.result, "runs", ()):
        print(name, "H100" in lab.result_view.value and lab.result.recorded is not None)
"""


def test_every_lab_runs_with_no_cuda_packages():
    command = [sys.executable, "-c", WITHOUT_CUDA, *LABS]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == [f"{name} {name in WITH_A_RECORD}" for name in WITH_A_KERNEL]
