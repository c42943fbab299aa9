import pytest


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr("labkit.cuda.device.gpu_problem", lambda: "The test hides the GPU.")
