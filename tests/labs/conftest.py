import pytest

from labkit import LabkitError


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr("labkit.cuda.device.gpu_problem", lambda: "The test hides the GPU.")


@pytest.fixture(autouse=True)
def _few_estimates(request, monkeypatch):
    """An estimate takes a second or so. Elsewhere its plan is made, and the pricing is refused."""

    def refuse(*_, **__):
        raise LabkitError("The test skips it.")

    if request.path.name != "test_estimates.py":
        monkeypatch.setattr("labkit.cuda.kernel.Kernel.estimate", refuse)
