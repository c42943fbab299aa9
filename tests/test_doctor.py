import subprocess
import sys

import pytest

from labkit.cli import main
from labkit.cli.doctor import kernel_support
from labkit.cuda import Gpu, current_gpu
from labkit.cuda.device import diagnose


@pytest.mark.parametrize(
    ("driver", "toolkit", "devices", "fix"),
    [
        (0, 13, 0, "install driver 580"),
        (11080, 12, 0, "supports only CUDA 11"),
        (12040, 13, 0, "--no-group cuda --extra cuda12"),
        (13000, 13, 0, "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_each_fault_has_its_fix(driver, toolkit, devices, fix):
    assert fix in diagnose(driver, toolkit, devices)


@pytest.mark.parametrize(("driver", "toolkit"), [(13000, 13), (13000, 12), (12020, 12)])
def test_a_working_machine_has_no_fault(driver, toolkit):
    assert diagnose(driver, toolkit, 1) is None


def test_lists_what_an_old_card_lacks():
    text = "\n".join(kernel_support(Gpu("T4", 75, 40, 2**34, 2**22, 2**16)))
    assert "runs naive, tiled, mma_xor, count_row_ones" in text
    assert "tuned (needs sm_90)" in text


def test_with_no_cuda_packages_at_all():
    code = """
import sys
sys.modules["cuda"] = sys.modules["cupy"] = None
from labkit.cli import main
main(["doctor"])
"""
    text = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "MISSING  NVRTC" in text
    assert 'pip install ".[cuda13]"' in text
    assert "ok       clang" in text and "check every exercise" in text
    assert "The course still works" in text


@pytest.mark.gpu
def test_names_the_card(capsys):
    assert main(["doctor"]) == 0
    text = capsys.readouterr().out
    assert f"ok       GPU       {current_gpu().name}" in text
    assert "MISSING" not in text
