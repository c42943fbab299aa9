"""How long a learner waits for a lab's new picture, in JupyterLab and Chromium."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

from labkit.bench.checks import require_right
from labkit.bench.results import Measurement
from labkit.bench.suite import Suite
from labkit.labs.benchmarks.browser import browser_problem, new_page, serve
from labkit.labs.benchmarks.moves import Move, redraw_times
from labkit.labs.catalog import all_labs

_MOVE_CONTROL = Path(__file__).with_name("move_control.js")
_SETTLE_MS = 300  # after scrolling to a lab


def measure(labs: Mapping[str, ModuleType] | None = None, rounds: int = 3) -> Iterator[Measurement]:
    labs = labs or all_labs()
    sources = [f"from labkit.labs import {name}\n\n{name}.lab()" for name in labs]
    move_control = _MOVE_CONTROL.read_text()
    command = shlex.join([sys.executable, "-m", "jupyterlab", "--allow-root"])
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        serve(command, Path(folder), Path(folder), os.environ) as server,
        new_page() as page,
    ):
        server.write_notebook("labs.ipynb", sources)
        server.run_notebook(page, "labs.ipynb")
        widgets = page.locator(".labkit-lab")
        widgets.nth(len(labs) - 1).locator("pre").last.wait_for(state="attached")

        def time_ms(name: str, moves: Sequence[Move]) -> list[float]:
            # A handle, since a locator would search the whole page again at every move.
            lab, times_ms = widgets.nth(list(labs).index(name)).element_handle(), []
            lab.evaluate("lab => lab.scrollIntoView()")
            page.wait_for_timeout(_SETTLE_MS)
            controls = [field.name for field in fields(labs[name].Params)]
            for field, value in moves:
                move = {"index": controls.index(field), "value": str(value)}
                redraw = lab.evaluate(move_control, move)
                require_right("Traceback" not in redraw["failure"], f"{name} at {field}={value!r}")
                if not redraw["failure"]:  # a refusal is quick, and would flatter
                    times_ms.append(redraw["ms"])
            return times_ms

        yield from redraw_times(labs, time_ms, rounds)


SUITE = Suite(
    name="labs_in_browser",
    title="Redrawing a lab in a browser",
    method=(
        "The moves of the `labs` suite, timed in headless Chromium from the control's event to the "
        "frame after the one that draws the new picture. JupyterLab, its kernel and the browser "
        "share the machine, and the browser draws with no GPU. All labs are open in one notebook, "
        "in a window of 1300 x 1500. A move's time is its median over three rounds of all labs. "
        "The target is 200 ms. It needs Chromium and playwright, and takes a few minutes."
    ),
    measure=measure,
    problem=browser_problem,
)
