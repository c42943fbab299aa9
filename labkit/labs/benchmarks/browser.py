"""A JupyterLab of its own on loopback, and Chromium to drive it: for a benchmark and the tests."""

import importlib.util
import json
import os
import re
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labkit.errors import UnavailableError

PATIENCE_MS = 240_000


def browser_problem() -> str | None:
    """Why no browser can be driven here, or None."""
    if _chromium() is None:
        return "It needs a browser: install Chromium, so that `chromium` is on the PATH."
    if importlib.util.find_spec("playwright") is None:
        return "It needs playwright: `pip install playwright`."
    return None


@contextmanager
def new_page() -> Iterator[Any]:
    if problem := browser_problem():
        raise UnavailableError(problem)
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=_chromium())
        page = browser.new_page(viewport={"width": 1300, "height": 1500})
        page.set_default_timeout(PATIENCE_MS)
        yield page


@dataclass(frozen=True)
class Server:
    """JupyterLab for a user of its own, whose files are all in `home`."""

    home: Path
    port: int
    token: str

    def set(self, plugin: str, **settings: str) -> None:
        path = self.home / f"config/lab/user-settings/@jupyterlab/{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))

    def write_notebook(self, name: str, sources: Iterable[str]) -> None:
        """A notebook at `name` under `home`, with a code cell for each source."""
        import nbformat  # here, since it is slow to import

        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.home / name)

    def open(self, page: Any, name: str) -> None:
        workspace = Path(name).stem  # so that an earlier file is not reopened
        address = f"http://127.0.0.1:{self.port}/lab/workspaces/{workspace}/tree/{name}"
        page.goto(f"{address}?token={self.token}")

    def run_notebook(self, page: Any, name: str) -> None:
        self.open(page, name)
        page.get_by_text(re.compile(r"Python 3.* \| Idle")).wait_for()
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator('.lm-Menu [data-command="runmenu:run-all"]').click()


@contextmanager
def serve(command: str, home: Path, cwd: Path, environment: Mapping[str, str]) -> Iterator[Server]:
    """Run a shell command that starts JupyterLab, and that passes further options on to it."""
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        server = Server(home, spare.getsockname()[1], secrets.token_hex())
    server.set("apputils-extension/notification", fetchNews="false")
    options = ["--no-browser", "--ip=127.0.0.1", f"--port={server.port}"]
    # JupyterLab would otherwise look for news and extensions on the internet.
    options += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    own_settings = {
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_TOKEN": server.token,
    }
    log = home / "server.log"
    with log.open("w") as sink:
        shell = subprocess.Popen(
            f"{command} {shlex.join(options)}",
            shell=True,
            cwd=cwd,
            env={**environment, **own_settings},
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=sink,
            start_new_session=True,
        )
    try:
        while "is running at" not in log.read_text():
            if shell.poll() is not None:
                raise UnavailableError(f"JupyterLab did not start:\n{log.read_text()}")
            time.sleep(0.2)
        yield server
    finally:
        if shell.poll() is None:
            os.killpg(shell.pid, signal.SIGTERM)
        shell.wait()


def _chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-browser")
