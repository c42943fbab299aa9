"""What every test shares: seeded property tests, and skips for what this machine lacks."""

import gc
import os
import sys
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from labkit import cuda
from labkit.bench.kernels_run import logging_launches

# Hundreds of tests start Python. Each would compile NumPy and Jupyter again, where this is set.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

settings.register_profile("labkit", derandomize=True, deadline=None, database=None)
settings.load_profile("labkit")

# Looking for doctests imports a module, and these need optional packages.
NEEDS = {"torch": ["nn"], "nbgrader": ["teaching/marking.py", "teaching/running.py"]}
collect_ignore = [f"labkit/{path}" for name in NEEDS if not find_spec(name) for path in NEEDS[name]]


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="count a skipped test as failed")
    parser.addoption("--no-pool", action="store_true", help="one GPU allocation for each array")
    parser.addoption("--all-sass", action="store_true", help="read SASS for every architecture")
    parser.addoption("--log-launches", metavar="FILE", help="add the kernels that ran to this file")


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since some tests mostly wait for a browser or a notebook."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin
    return (yield) + 1


def pytest_configure(config):
    # Within CuPy's pool, compute-sanitizer cannot see an access that runs past an array.
    if config.getoption("--no-pool"):
        cuda.cupy().cuda.set_allocator(None)


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all the tests and modules again


def pytest_runtest_setup(item):
    marks = {mark.name for mark in item.iter_markers()}
    if "nvrtc" in marks and not cuda.nvrtc_available():
        pytest.skip("needs NVRTC")
    if marks & {"gpu", "hopper"} and not cuda.gpu_available():
        pytest.skip("needs a GPU")
    if "hopper" in marks and cuda.current_gpu().sm != 90:
        pytest.skip("needs an sm_90 GPU")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--require-gpu"):
        report.outcome = "failed"
        report.longrepr = f"--require-gpu allows no skips. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _launch_log(pytestconfig):
    log = pytestconfig.getoption("--log-launches")
    with logging_launches(Path(log), cuda.current_gpu().sm) if log else nullcontext():
        yield


@pytest.fixture
def cp():
    """CuPy, for tests marked `gpu`."""
    return cuda.cupy()


@pytest.fixture
def guarded(cp):
    """Makes poisoned GPU arrays between guard bands, which must be untouched when the test ends."""
    poison, band_bytes = 0xA5, 4096
    allocations = []

    def allocate(shape, dtype):
        nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
        allocations.append(cp.full(nbytes + 2 * band_bytes, poison, cp.uint8))
        return allocations[-1][band_bytes:-band_bytes].view(dtype).reshape(shape)

    yield allocate
    for whole in allocations:
        assert (whole[:band_bytes] == poison).all(), "a kernel wrote before its output"
        assert (whole[-band_bytes:] == poison).all(), "a kernel wrote past its output"
