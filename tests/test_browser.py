"""The README's command and the course in a real browser: what the widget tests cannot see."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

import labkit as lk
from labkit.labs import float_rounding, layouts
from labkit.labs.benchmarks import labs_in_browser
from labkit.labs.benchmarks.browser import PATIENCE_MS, browser_problem, new_page, serve

ROOT = Path(__file__).parents[1]
pytestmark = [
    pytest.mark.skipif(
        bool(browser_problem()) and not os.environ.get("LABKIT_REQUIRE_BROWSER"),
        reason=browser_problem() or "",
    ),
    pytest.mark.timeout(900),
]

# They would point the command at the environment or the code that the other tests are using.
NOT_INHERITED = (
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "UV_PROJECT",
    "UV_PROJECT_ENVIRONMENT",
    "PYTHONPATH",
)


def readme_command():
    """The first line of code in the README."""
    return re.search(r"^```\w*\n(.+)", (ROOT / "README.md").read_text(), re.MULTILINE)[1]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Runs the README's command in a fresh copy of the checkout, where it installs everything."""
    home = tmp_path_factory.mktemp("user")
    checkout = home / "checkout"
    shutil.copytree(ROOT, checkout, ignore=shutil.ignore_patterns(".*", "__pycache__", "scratch"))
    command = f"{readme_command()} --folder={shlex.quote(str(home / 'course'))}"
    environment = {name: value for name, value in os.environ.items() if name not in NOT_INHERITED}
    try:
        with serve(command, home, checkout, environment) as server:
            server.set("notebook-extension/tracker", windowingMode="none")  # cells out of view too
            yield server
    finally:
        shutil.rmtree(checkout, ignore_errors=True)  # its environment takes a gigabyte


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE_MS)
    return expect


@pytest.fixture
def page():
    with new_page() as page:
        yield page


def lab_with(page, label):
    return page.locator(".labkit-lab", has=page.get_by_label(label)).first


def photograph(page, lab, path):
    """For the README: the lab from its controls down to its estimate."""
    page.set_viewport_size({**page.viewport_size, "height": 2600})
    lab.evaluate("lab => lab.scrollIntoView({block: 'center'})")
    box, below = lab.bounding_box(), lab.get_by_text("The measured times were").bounding_box()
    page.screenshot(path=path, clip={**box, "height": below["y"] + below["height"] + 4 - box["y"]})


def test_a_learner_moves_a_control_and_presses_run(page, expect, server):
    server.run_notebook(page, "notebooks/07_one_bit_gemm.ipynb")
    lab = lab_with(page, "K: bits")
    expect(lab).to_contain_text("set by memory")
    run, chart = lab.get_by_role("button", name="Run"), lab.locator("img").last
    run.click()
    first_chart = chart.get_attribute("src")
    if os.environ.get("LABKIT_SCREENSHOT"):
        expect(run).to_be_enabled()
        photograph(page, lab, os.environ["LABKIT_SCREENSHOT"])

    lab.get_by_label("K: bits").fill("65536")
    lab.get_by_label("K: bits").press("Tab")
    expect(lab).to_contain_text("Stale")
    expect(lab).not_to_contain_text("set by memory")
    run.click()
    expect(chart).not_to_have_attribute("src", first_chart)
    expect(lab).not_to_contain_text("Stale")


CUDA_CELL = """%%cuda
// it's a comment
__global__ void wait() { asm volatile("bar.sync 0;" ::: "memory"); }"""


def colours(editor, *words):
    tokens = [editor.get_by_text(word, exact=True) for word in words]
    return {token.evaluate("token => getComputedStyle(token).color") for token in tokens}


def test_bits_flip_and_a_reopened_notebook_keeps_the_picture(page, expect, server):
    cell = "from labkit.labs import packed_bits\npacked_bits.lab(values='0, 0')"
    server.write_notebook("course/bits.ipynb", [cell, CUDA_CELL])
    server.run_notebook(page, "bits.ipynb")
    lab, still = lab_with(page, "values"), page.locator(".labkit-still")
    lab.locator('[data-shows="bit 3"]').click()
    expect(lab.get_by_label("values", exact=True)).to_have_value("-8, 0")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Enter")
    expect(still).to_contain_text("values = -8, 1")
    expect(still).to_be_hidden()

    with page.expect_response(
        lambda response: response.request.method == "PUT" and "contents" in response.url
    ):
        page.locator('.jp-NotebookPanel [data-command="docmanager:save"]').click()
    shutil.copy(server.home / "course/bits.ipynb", server.home / "course/reopened.ipynb")
    server.open(page, "reopened.ipynb")
    error = page.get_by_text("model not found")
    expect(error).to_be_attached()
    expect(error).to_be_hidden()
    expect(still.locator("img")).to_be_visible()
    expect(still).to_contain_text("values = -8, 1")

    cuda = page.locator(".cm-content", has_text="%%cuda")
    assert len(colours(cuda, "// it's a comment", "__global__", "volatile", '"memory"')) == 4
    cuda.click()
    page.keyboard.press("Control+Home")
    page.keyboard.type("#")
    expect(cuda).to_have_attribute("data-language", "python")

    server.open(page, "kernels/transpose/01_naive.cu")
    assert len(colours(page.locator(".cm-content"), "__global__", "extern", '"C"')) == 3


# Work that ends only when it is interrupted, so that no step of the test races with it.
ENDLESS_LAB = """
import time
from dataclasses import dataclass

from labkit.labs.binder import Lab
from labkit.labs.controls import choice
from labkit.progress import track
from labkit.viz import Picture

@dataclass(frozen=True)
class Params:
    endless: str = choice("run", ("run", "prediction", "neither"), "endless")

def work(name, params):
    for step in track(range(3), f"making the {name}"):
        while step == 1 and params.endless == name:
            time.sleep(0.01)
    return Picture.from_html(f"the {name} is done", "")

lab = Lab(Params(), lambda params: work("prediction", params), lambda params: work("run", params))
lab
"""


# As ipykernel 7.1 runs every callback, if JupyterLab sends "comms over subshells".
PRESS_FROM_A_THREAD = """
import threading
import ipywidgets

remote = ipywidgets.Button(description="From a thread")
remote.on_click(lambda _: threading.Thread(target=lab.button.click).start())
remote
"""


def test_long_work_shows_progress_and_the_stop_button_ends_it(page, expect, server):
    sources = (ENDLESS_LAB, PRESS_FROM_A_THREAD, "print(repr(lab.result))")
    server.write_notebook("course/endless.ipynb", sources)
    server.run_notebook(page, "endless.ipynb")
    lab, last_cell = lab_with(page, "endless"), page.locator(".jp-CodeCell").nth(2)
    run, menu = lab.get_by_role("button", name="Run"), lab.get_by_label("endless")
    stop = page.locator('.jp-NotebookPanel [data-command="notebook:interrupt-kernel"]')
    expect(last_cell).to_contain_text("None")

    for button in (run, page.get_by_role("button", name="From a thread")):
        button.click()
        expect(lab.get_by_text("Making the run, 2 of 3")).to_be_visible()
        expect(run).to_be_disabled()
        stop.click()
        expect(lab).to_contain_text("Interrupted while making the run, 2 of 3")

    menu.select_option("prediction")
    expect(lab.get_by_text("Making the prediction, 2 of 3")).to_be_visible()
    stop.click()
    expect(lab).to_contain_text("Interrupted while making the prediction, 2 of 3")

    menu.select_option("neither")
    expect(lab).to_contain_text("the prediction is done")
    run.click()
    expect(lab).to_contain_text("the run is done")
    expect(lab.locator("progress")).to_have_count(0)
    last_cell.locator(".cm-content").click()
    page.keyboard.press("Control+Enter")
    expect(last_cell).to_contain_text("<Picture")


def test_a_label_does_not_hide_its_cells_hover_text(page):
    page.set_content(lk.show(lk.Layout((2, 2), (7, 1))).html)
    box = page.locator("tspan", has_text="7").bounding_box()
    middle = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
    hovered = page.evaluate("([x, y]) => document.elementFromPoint(x, y).textContent", middle)
    assert hovered == "(1,0): offset 7"


def test_the_redraw_benchmark_moves_every_kind_of_control():
    """A move that the lab does not answer is an error. The times themselves are not judged."""
    labs = {"float_rounding": float_rounding, "layouts": layouts}
    assert {found.name for found in labs_in_browser.measure(labs, rounds=1)} == set(labs)
