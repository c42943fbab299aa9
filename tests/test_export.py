import shutil
from pathlib import Path
from urllib.parse import unquote, urldefrag

import nbformat
import pytest
from bs4 import BeautifulSoup

from labkit.cli import main
from labkit.course import course_files, export
from labkit.labs.benchmarks.browser import browser_problem, new_page
from labkit.paths import KERNEL_DIR, NOTEBOOK_DIR

LESSONS = sorted(NOTEBOOK_DIR.glob("*.ipynb"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export").resolve() / "my site"
    assert main(["export", str(folder)]) == 0
    return folder


@pytest.fixture(scope="module")
def pages(site):
    return {
        path: BeautifulSoup(path.read_text("utf-8"), "html.parser") for path in site.rglob("*.html")
    }


def test_links_from_the_index_reach_every_page_and_nothing_else(site, pages):
    reached = [site / "index.html"]
    for path in reached:
        for link in pages[path].find_all("a"):
            name, anchor = urldefrag(unquote(link["href"]))
            if "://" in name:
                continue
            target = (path.parent / name).resolve() if name else path
            assert target in pages, f"{path.name} links to {name}"
            assert not anchor or pages[target].find(id=anchor), f"{path.name} links to #{anchor}"
            if target not in reached:
                reached.append(target)
    assert set(reached) == pages.keys()
    assert {site / export.page_name(name) for name, _ in course_files()} < pages.keys()


def test_pages_run_nothing_and_fetch_only_their_style(site, pages):
    for path, page in pages.items():
        assert not page.find("script")
        assert all(tag["src"].startswith("data:") for tag in page.select("[src]"))
        (style,) = page.find_all("link")
        assert (path.parent / style["href"]).is_file()


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_keeps_its_pictures_and_has_a_note_for_each_lab(site, pages, lesson):
    page = pages[site / f"notebooks/{lesson.stem}.html"]
    cells = nbformat.read(lesson, 4).cells
    kinds = [kind for c in cells for out in c.get("outputs", []) for kind in out.get("data", ())]
    assert len(page.select(".output_area svg")) >= kinds.count("image/svg+xml")
    assert len(page.select(".output_area img[alt]")) >= kinds.count("image/png")
    assert page.select("aside a[href='../docs/install.html']")
    for dead_text in ("run this cell in JupyterLab", "VBox(", "<Picture"):
        assert dead_text not in page.get_text()
    assert page.title.get_text() == page.h1.get_text()


def test_a_kernel_is_shown_as_it_is_written(site, pages):
    for source in KERNEL_DIR.glob("*/*.cu*"):
        page = pages[site / f"kernels/{source.parent.name}/{source.name}.html"]
        assert page.pre.get_text() == source.read_text("utf-8")


def test_a_cuda_cell_is_highlighted_as_cuda(site, pages):
    page = pages[site / "notebooks/07_one_bit_gemm.html"]
    cell = next(code for code in page.select(".input_area pre") if "%%cuda" in code.get_text())
    assert "__global__" in [token.get_text() for token in cell.select("[class^=k]")]
    assert cell.select_one(".c1").get_text().startswith("//")


@pytest.mark.skipif(bool(browser_problem()), reason=browser_problem() or "")
def test_on_a_phone_a_page_fits_and_a_tap_enlarges_a_picture(site):
    with new_page() as page:
        page.set_viewport_size({"width": 360, "height": 740})
        for name in ("index", "docs/benchmarks", "notebooks/04_bank_conflicts"):
            page.goto((site / f"{name}.html").as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") == 360, name
        picture = page.locator(".picture svg").first
        assert picture.bounding_box()["width"] < 360
        picture.click()
        assert picture.bounding_box()["width"] == int(picture.get_attribute("width"))


def test_a_users_files_are_kept(site, tmp_path, capsys):
    folder = Path(shutil.copytree(site, tmp_path / "site"))
    (folder / ".labkit.json").unlink()
    for name in ("index.html", "notes.txt"):
        (folder / name).write_text("mine")
    assert main(["export", str(folder)]) == 0
    assert capsys.readouterr().out.count("Kept your") == 1
    assert (folder / "index.html").read_text() == (folder / "notes.txt").read_text() == "mine"
    (beside,) = folder.rglob("*(new *")
    assert beside.read_bytes() == (site / "index.html").read_bytes()


@pytest.mark.parametrize("folder", [Path(__file__), NOTEBOOK_DIR.parent])
def test_a_file_or_labkits_own_folder_is_refused(folder, monkeypatch, capsys):
    monkeypatch.setattr(export, "course_files", list)
    assert main(["export", str(folder)]) == 1
    assert "Give another folder" in capsys.readouterr().err
