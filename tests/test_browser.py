"""The course in a real browser: what the widget tests cannot see."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(
    CHROMIUM is None and not os.environ.get("LABKIT_REQUIRE_BROWSER"),
    reason="needs chromium on the PATH",
)

PATIENCE_MS = 240_000
SETTINGS = {
    "notebook-extension/tracker": '{"windowingMode": "none"}',  # else only cells in view are drawn
    "apputils-extension/notification": '{"fetchNews": "false"}',
}


@pytest.fixture
def address(tmp_path):
    """Starts `labkit` for a user of its own, and gives the address of a file in the course."""
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    command = [sys.executable, "-m", "labkit", "--folder", tmp_path / "course", "--no-browser"]
    command += ["--ip=127.0.0.1", f"--port={port}", "--IdentityProvider.token=test"]
    # JupyterLab would otherwise look for news and extensions on the internet.
    command += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    folders = {name: str(tmp_path / name) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")}
    for name, text in SETTINGS.items():
        path = tmp_path / f"JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab/{name}"
        path.parent.mkdir(parents=True)
        path.with_suffix(".jupyterlab-settings").write_text(text)
    log = tmp_path / "server.log"
    with log.open("w") as sink:
        server = subprocess.Popen(command, env=os.environ | folders, stdout=sink, stderr=sink)
    try:
        while "is running at" not in log.read_text():
            assert server.poll() is None, log.read_text()
            time.sleep(0.2)
        yield lambda name: f"http://127.0.0.1:{port}/lab/tree/{name}?token=test"
    finally:
        server.terminate()
        server.wait()


@pytest.mark.timeout(600)
def test_a_learner_moves_a_control_and_presses_run(address):
    sync_api = pytest.importorskip("playwright.sync_api")
    expect = sync_api.expect
    expect.set_options(timeout=PATIENCE_MS)
    with sync_api.sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.set_viewport_size({"width": 1300, "height": 1500})
        page.goto(address("notebooks/07_one_bit_gemm.ipynb"))
        page.get_by_text(re.compile(r"Python 3.* \| Idle")).wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator('.lm-Menu [data-command="runmenu:run-all"]').click()

        lab = page.locator(".jupyter-widgets.widget-vbox", has=page.get_by_label("K: bits")).first
        expect(lab).to_contain_text("so memory limits it")
        run, chart = lab.get_by_role("button", name="Run"), lab.locator("img").last
        run.click()
        first_chart = chart.get_attribute("src")
        if os.environ.get("LABKIT_SCREENSHOT"):
            lab.screenshot(path=os.environ["LABKIT_SCREENSHOT"])

        lab.get_by_label("K: bits").fill("65536")
        lab.get_by_label("K: bits").press("Tab")
        expect(lab).to_contain_text("Stale")
        expect(lab).not_to_contain_text("so memory limits it")
        run.click()
        expect(chart).not_to_have_attribute("src", first_chart)
        expect(lab).not_to_contain_text("Stale")
