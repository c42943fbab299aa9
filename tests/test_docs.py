import doctest
import re
import runpy

import pytest

from labkit.paths import DOCS_DIR, NOTEBOOK_DIR

PAGES = [DOCS_DIR.parent / "README.md", *sorted(DOCS_DIR.glob("*.md"))]
LESSONS = sorted((NOTEBOOK_DIR / "src").glob("*.py"))


@pytest.mark.nvrtc
@pytest.mark.parametrize("name", [page.name for page in PAGES if ">>>" in page.read_text("utf-8")])
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"module_relative": False, "encoding": "utf-8", "optionflags": doctest.ELLIPSIS}
    failed, attempted = doctest.testfile(str(DOCS_DIR / name), **options)
    assert attempted > 0
    assert failed == 0


def test_generated_pages_are_up_to_date():
    for name, page in runpy.run_path(str(DOCS_DIR / "build.py"))["PAGES"].items():
        assert (DOCS_DIR / name).read_text(encoding="utf-8") == page(), "run python docs/build.py"


def test_links_lead_somewhere():
    for path in PAGES + LESSONS:
        folder = NOTEBOOK_DIR if path in LESSONS else path.parent
        for link in re.findall(r"\]\(([\w./]+\.[a-z]+)(?:#.*?)?\)", path.read_text("utf-8")):
            assert (folder / link).exists(), f"{path.name} links to {link}"


@pytest.mark.parametrize("source", LESSONS, ids=lambda path: path.stem)
def test_each_notebook_is_built_from_its_source(source):
    import jupytext

    path = NOTEBOOK_DIR / f"{source.stem}.ipynb"
    built = jupytext.read(path)
    assert [cell.source for cell in built.cells] == [c.source for c in jupytext.read(source).cells]
    assert any(cell.get("outputs") for cell in built.cells)
    assert "widgets" not in built.metadata
    assert path.stat().st_size < 600_000


def test_ci_runs_the_readmes_test_command():
    (command,) = [line for line in PAGES[0].read_text("utf-8").splitlines() if "pytest" in line]
    assert command in (DOCS_DIR.parent / ".ci/run").read_text()
