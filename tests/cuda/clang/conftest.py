import pytest


@pytest.fixture(autouse=True)
def as_on_a_mac(monkeypatch):
    """With no NVRTC, and none of GCC's library."""
    monkeypatch.setattr("labkit.cuda.compile.compiler._find_nvrtc", lambda: None)
    monkeypatch.setattr("labkit.cuda.compile.names._cpp_library", lambda: None)
    monkeypatch.setattr("labkit.cuda.kernel.gpu_available", lambda: False)
