"""Every portable kernel on the simulator; and with a GPU, the same launches there."""

import copy
import csv
import pickle
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from labkit import Kernel
from labkit.cuda import current_gpu
from labkit.ops.catalog import all_kernels
from labkit.paths import KERNEL_DIR
from labkit.sim import SIMULATED_SM, Simulation, WithPointers
from tests.sim.portable_cases import CASES, RECORDS
from tests.sim.replay import launch_on_gpu

PROBE = "banks/probe.cu"  # reads unwritten memory on purpose, and its results are times
FILLED_BY_ATOMICS = "nearest/select.cu"  # so its shared addresses vary from run to run
MISCOUNTED = "gemm_weights/plain_mma.cu"  # by the profiler: see tests/data/simulator/README.md
ADDED_BY_FLOAT_ATOMICS = "limits/"  # so the last bits of their sums depend on the order


@dataclass
class Run:
    kernel: Kernel
    launch: tuple  # the grid, the block, the arguments beforehand, and the shared bytes
    after: list
    simulation: Simulation


@cache
def runs_of(file):
    """Run a kernel's checks, and note every launch that they simulate."""
    runs, simulate = [], Kernel.simulate

    def note(kernel, grid, block, args, shared_bytes=0, **options):
        launch = (grid, block, copy.deepcopy(args), shared_bytes)
        simulation = simulate(kernel, grid, block, args, shared_bytes=shared_bytes, **options)
        runs.append(Run(kernel, launch, copy.deepcopy(args), simulation))
        return simulation

    with mock.patch.object(Kernel, "simulate", note):
        for check in CASES[file]:
            check()
    return runs


def test_no_portable_kernel_is_left_out():
    records = all_kernels()
    files = {path.relative_to(KERNEL_DIR).as_posix() for path in KERNEL_DIR.rglob("*.cu")}
    portable = {record.file for record in records if record.supports(SIMULATED_SM)}
    unlisted = files - {record.file for record in records}
    assert not (portable | unlisted) - set(CASES), "add a check to portable_cases.py"


@pytest.mark.nvrtc
@pytest.mark.parametrize("file", sorted(CASES))
def test_a_kernel_matches_its_reference_with_no_problem_found(file):
    runs = runs_of(file)
    assert RECORDS[file].entry in {run.kernel.name for run in runs}
    if file != PROBE:
        assert [problem for run in runs for problem in run.simulation.problems] == []


def runs_here(file):
    if not RECORDS[file].supports(current_gpu().sm) or current_gpu().sm < 89:
        pytest.skip("needs a card with all the instructions of sm_89")
    return runs_of(file)


@pytest.mark.gpu
@pytest.mark.parametrize("file", sorted(CASES.keys() - {PROBE}))
def test_the_gpu_gives_the_same_bits(file):
    for run in runs_here(file):
        for on_gpu, simulated in zip(
            launch_on_gpu(run.kernel, *run.launch), run.after, strict=True
        ):
            if isinstance(simulated, WithPointers):
                pointed_to = [pointer.array.tobytes() for _, pointer in simulated.pointers]
                assert [array.tobytes() for array in on_gpu] == pointed_to
            simulated = getattr(simulated, "array", simulated)
            if isinstance(simulated, np.ndarray) and file.startswith(ADDED_BY_FLOAT_ATOMICS):
                np.testing.assert_allclose(on_gpu, simulated, rtol=1e-6)
            elif isinstance(simulated, np.ndarray):
                assert on_gpu.tobytes() == simulated.tobytes()


@pytest.mark.gpu
@pytest.mark.huge  # a profiler cannot run inside the sanitizer
@pytest.mark.skipif(shutil.which("ncu") is None, reason="needs Nsight Compute")
def test_nsight_compute_counts_the_same_wavefronts(tmp_path):
    runs = []
    for file in sorted(CASES.keys() - {FILLED_BY_ATOMICS, MISCOUNTED}):
        own = [run for run in runs_here(file) if run.kernel.name == RECORDS[file].entry]
        runs += own if file == PROBE else own[:1]
    runs = [run for run in runs if run.simulation.shared_wavefronts]
    launches, log = tmp_path / "launches.pickle", tmp_path / "ncu.csv"
    launches.write_bytes(pickle.dumps([(r.kernel.source, r.kernel.name, r.launch) for r in runs]))
    metric = "memory_l1_wavefronts_shared"
    names = "|".join({run.kernel.name for run in runs})
    options = [
        "--metrics",
        metric,
        "--kernel-name",
        f"regex:^({names})$",
        "--clock-control",
        "none",
    ]
    output = ["--csv", "--page", "raw", "--print-units", "base", "--log-file", log]
    replay = [sys.executable, "-m", "tests.sim.replay", launches]
    subprocess.run(["ncu", *options, *output, *replay], check=True, cwd=Path(__file__).parents[2])

    table = csv.DictReader(line for line in log.read_text().splitlines() if line.startswith('"'))
    counted = [int(row[metric].replace(",", "")) for row in table if row["ID"]]
    differing = [
        f"{run.kernel.name}: simulated {run.simulation.shared_wavefronts}, counted {wavefronts}"
        for run, wavefronts in zip(runs, counted, strict=True)
        if run.simulation.shared_wavefronts != wavefronts
    ]
    assert not differing, "\n".join(differing)
