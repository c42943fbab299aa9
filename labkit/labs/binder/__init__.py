"""`Lab` joins frozen parameters, the functions that turn them into reports, and controls."""

import traceback
from collections.abc import Callable, Collection
from dataclasses import fields, replace
from typing import Any

import ipywidgets as widgets
from IPython.display import display

from labkit.labs.binder import views
from labkit.labs.binder.interrupts import interruptible, on_main_thread
from labkit.labs.binder.picture_view import PictureView
from labkit.labs.binder.saving import Still
from labkit.labs.binder.subject import Subject
from labkit.labs.binder.views import LabBox, ProgressView
from labkit.labs.controls import describe, make_control, set_control
from labkit.progress import stage, watched
from labkit.viz import Picture, show
from labkit.viz.canvas.links import Places
from labkit.viz.picture import text_html

Step = Callable[[Any], Any]

_QUIET_SECONDS = 0.4  # a prediction that takes longer shows its progress


class Lab:
    """`predict(params)` follows the controls; `run(params)` waits for the button.

    Both return a report, which `draw` turns into a picture. The latest are kept as `prediction` and
    `result`. Both show their progress, and stop at Jupyter's stop button. A failure is shown in
    place and kept as `error`, since JupyterLab would hide it in its log.

    `unused(params)` names the controls that have no effect at present. They are greyed out.

    `click(params, places)` gives the parameters after a click on a cell of the prediction, and
    `click_hint` says what that does. `subject` names a text box that all other controls are about.
    """

    def __init__(
        self,
        params: Any,
        predict: Step,
        run: Step | None = None,
        *,
        draw: Callable[[Any], Picture] = show,
        button: str = "Run",
        unused: Callable[[Any], Collection[str]] = lambda _: (),
        click: Callable[[Any, Places], Any] = lambda params, _: params,
        click_hint: str = "",
        subject: str | None = None,
    ) -> None:
        self.params = params
        self.prediction: Any = None
        self.result: Any = None
        self.error: BaseException | None = None
        self._predict, self._run, self._draw, self._unused = predict, run, draw, unused
        self._click = click
        self._params_of_result: Any = None
        self._is_setting_controls = False
        self._still = Still(self._still_content)
        self.subject = None if subject is None else Subject(subject)

        self.controls = {
            parameter.name: make_control(parameter, getattr(params, parameter.name))
            for parameter in fields(params)
        }
        self.button = widgets.Button(description=button, button_style="primary", icon="play")
        self.button.layout = {"width": "auto", "flex": "none"}
        self.prediction_view = PictureView(hint=click_hint, replaces=self._still.own_class)
        self.result_view = PictureView()
        self.status, self._call_view = widgets.HTML(), widgets.HTML()
        # It takes no room, so that the picture under it does not jump.
        self.prediction_status = widgets.HTML(layout={"height": "0", "margin": "0"})

        rows = [widgets.HBox([*self.controls.values()], layout={"flex_flow": "row wrap"})]
        if self.subject is not None:
            rows += [self.subject.widget]
            self.subject.button.on_click(lambda _: on_main_thread(self._take_the_offer))
        rows += [self.prediction_status, self.prediction_view]
        if run is not None:
            rows += [widgets.HBox([self.button, self.status]), self.result_view]
        rows += [widgets.Accordion([self._call_view], selected_index=None)]
        rows[-1].set_title(0, "The same as plain Python")  # ipywidgets 7 has no `titles`
        self.widget = LabBox(rows).add_class("labkit-lab")

        for control in self.controls.values():
            control.observe(lambda _: on_main_thread(self._follow_controls), names="value")
        self.button.on_click(lambda _: on_main_thread(self._show_result))
        self.prediction_view.on_press(lambda places: on_main_thread(lambda: self.click(places)))
        self._show_prediction()
        if isinstance(self.error, KeyboardInterrupt):
            raise self.error  # this is still the user's cell, and "Run All" must stop too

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

    def click(self, places: Places) -> None:
        """What a click on a cell with links to these places does."""
        if self.prediction is not None:
            self._move_to(self._click(self.params, places))

    def _ipython_display_(self) -> None:
        display(self.widget)
        self._still.show()

    def _still_content(self) -> tuple[str, str]:
        result = self.status.value + self.result_view.value
        return describe(self.params, self.controls), self.prediction_view.value + result

    def _take_the_offer(self) -> None:
        assert self.subject is not None
        self._move_to(replace(self.params, **self.subject.offered))

    def _follow_controls(self) -> None:
        if self._is_setting_controls:
            return
        values = {name: control.value for name, control in self.controls.items()}
        params = replace(self.params, **values)
        self._move_to(params if self.subject is None else self.subject.settle(self.params, params))

    def _move_to(self, params: Any) -> None:
        if params == self.params:  # of several queued moves, the first has dealt with all
            return
        self._is_setting_controls = True
        try:
            for name, control in self.controls.items():
                set_control(control, getattr(params, name))
        finally:
            self._is_setting_controls = False
        self.params = params
        self._show_prediction()

    def _show_prediction(self) -> None:
        view = ProgressView(self.prediction_status, views.working_overlay, _QUIET_SECONDS)
        self.prediction, picture = self._attempt(self._predict, view)
        if isinstance(self.error, KeyboardInterrupt):
            picture = views.interrupted(view.latest, "Move a control to predict again.")
        self.prediction_view.value, self.prediction_status.value = picture, ""
        self.button.disabled = self.prediction is None
        # A refusal may be about any control, so then all can be moved.
        unused = () if self.prediction is None else self._unused(self.params)
        for name, control in self.controls.items():
            control.disabled = name in unused
        if self.subject is not None:
            self.subject.report(self.params)
        self._call_view.value = text_html(self.call())
        if self.result is None:
            self.result_view.value = ""  # an error from other parameters no longer applies
        self._mark_staleness()

    def _show_result(self) -> None:
        if self._run is None or self.button.disabled:
            return
        self.button.disabled = True
        view = ProgressView(self.status, views.working)
        result, picture = self._attempt(self._run, view)
        if isinstance(self.error, KeyboardInterrupt):
            earlier = " Below is the run before." if self.result_view.value else ""
            way_on = f"Press the button to start again.{earlier}"
            self.status.value = views.interrupted(view.latest, way_on)
        else:
            self.result, self.result_view.value = result, picture
            self._params_of_result = self.params
            self._mark_staleness()
        self.button.disabled = False

    def _mark_staleness(self) -> None:
        self.status.value = views.STALE if self.is_stale else ""
        self._still.update_soon()

    def _attempt(self, step: Step, view: ProgressView) -> tuple[Any, str]:
        """The step's report and its picture, or None and the failure."""
        self.error = None
        try:
            with view, interruptible(), watched(view.tell):
                report = step(self.params)
                with stage("drawing"):
                    return report, self._draw(report).html
        except (Exception, KeyboardInterrupt) as error:
            traceback.clear_frames(error.__traceback__)  # they may hold gigabytes of GPU memory
            self.error = error
            return None, views.failure(error)
