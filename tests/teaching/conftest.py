import re

import pytest

from labkit.paths import DOCS_DIR


@pytest.fixture
def week(tmp_path):
    """The lecturer's folder of docs/teaching.md."""
    page = (DOCS_DIR / "teaching.md").read_text("utf-8")
    folder = tmp_path / "week3"
    folder.mkdir()
    (folder / "packing.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    return folder
