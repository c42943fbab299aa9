"""`Lab` joins frozen parameters, the functions that turn them into reports, and controls."""

import html
import traceback
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import ipywidgets as widgets
from IPython.display import display

from labkit.errors import LabkitError
from labkit.labs.controls import make_control
from labkit.viz import Picture, show

Step = Callable[[Any], Any]

STALE = "A control has moved since this run. Run again to bring it up to date."


class Lab:
    """`predict(params)` follows the controls; `run(params)` waits for the button.

    Both return a report, which `draw` turns into a picture. The latest are kept as `prediction` and
    `result`. A failure is shown in place and kept as `error`, since JupyterLab would hide it in
    its log.
    """

    def __init__(
        self,
        params: Any,
        predict: Step,
        run: Step | None = None,
        *,
        draw: Callable[[Any], Picture] = show,
        button: str = "Run",
    ) -> None:
        self.params = params
        self.prediction: Any = None
        self.result: Any = None
        self.error: BaseException | None = None
        self._predict, self._run, self._draw = predict, run, draw
        self._params_of_result: Any = None

        self.controls = {
            parameter.name: make_control(parameter, getattr(params, parameter.name))
            for parameter in fields(params)
            if "widget" in parameter.metadata
        }
        self.button = widgets.Button(description=button, button_style="primary", icon="play")
        self.button.layout.width = "auto"
        self.prediction_view, self.result_view = widgets.HTML(), widgets.HTML()
        self.status, self._call_view = widgets.HTML(), widgets.HTML()

        rows = [widgets.HBox([*self.controls.values()], layout={"flex_flow": "row wrap"})]
        rows.append(self.prediction_view)
        if run is not None:
            rows += [widgets.HBox([self.button, self.status]), self.result_view]
        self.widget = widgets.VBox([*rows, self._call_view])

        for control in self.controls.values():
            control.observe(self._on_change, names="value")
        self.button.on_click(self._on_click)
        self._on_change()

    @property
    def is_stale(self) -> bool:
        return self.result is not None and self._params_of_result != self.params

    def call(self) -> str:
        """Plain Python that gives the same reports as the controls do now."""
        steps: list[Any] = [step for step in (self._predict, self._run) if step is not None]
        needed = [type(self.params), *steps]
        imports = [f"from {thing.__module__} import {thing.__name__}" for thing in needed]
        calls = [f"{step.__name__}(params)" for step in steps]
        return "\n".join([*imports, "", f"params = {self.params!r}", *calls])

    def _ipython_display_(self) -> None:
        bundle = self.widget._repr_mimebundle_()
        bundle["text/plain"] = "(An interactive lab: run this cell in JupyterLab to use it.)"
        display(bundle, raw=True)

    def _on_change(self, _change: object = None) -> None:
        values = {name: control.value for name, control in self.controls.items()}
        self.params = replace(self.params, **values)
        self.prediction = self._attempt(self._predict, self.prediction_view)
        self.button.disabled = self.prediction is None
        self._call_view.value = (
            "<details><summary>The same as plain Python</summary>"
            f'<pre style="white-space:pre-wrap">{html.escape(self.call())}</pre></details>'
        )
        if self.result is None:
            self.result_view.value = ""  # an error from other parameters no longer applies
        self._mark_staleness()

    def _on_click(self, _button: object) -> None:
        if self._run is None or self.button.disabled:
            return
        self.button.disabled, self.status.value = True, "Running…"
        self.result = self._attempt(self._run, self.result_view)
        self._params_of_result = self.params
        self.button.disabled = False
        self._mark_staleness()

    def _mark_staleness(self) -> None:
        self.status.value = f"<b>Stale.</b> {STALE}" if self.is_stale else ""

    def _attempt(self, step: Step, view: Any) -> Any:
        try:
            report = step(self.params)
            view.value, self.error = self._draw(report).html, None
            return report
        except (Exception, KeyboardInterrupt) as error:
            view.value, self.error = _error_html(error), error
            return None


def _error_html(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        message = "Interrupted."
    elif isinstance(error, LabkitError):
        message = str(error)
    else:
        message = "".join(traceback.format_exception(error))
    style = "white-space:pre-wrap;line-height:1.4;border-left:4px solid #D55E00;padding:6px 10px"
    return f'<pre role="alert" style="{style}">{html.escape(message)}</pre>'
