import pytest


@pytest.fixture(scope="session", autouse=True)
def _own_progress(tmp_path_factory):
    """Tests neither read nor change the progress of whoever runs them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LABKIT_PROGRESS_DIR", str(tmp_path_factory.mktemp("progress")))
        yield
