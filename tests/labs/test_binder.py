import re
import signal
import sys
import time
import weakref
from dataclasses import dataclass

import numpy as np
import pytest

import labkit as lk
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, number, slider, text
from labkit.progress import track
from labkit.viz import Picture


@dataclass(frozen=True)
class Params:
    size: int = number(4, "size")
    mode: str = choice("plain", ("plain", "crash", "interrupt"), "mode")
    label: str = text("x", "label")
    level: int = slider(1, 0, 9, "level")


def predict(params):
    if params.size < 1:
        raise lk.LabkitError(f"{params.label} must be positive")
    return params.size


def run(params):
    for step in track(range(3), "adding <b>"):
        if step == 1 and params.mode == "interrupt":
            signal.raise_signal(signal.SIGINT)
    return 100 * params.size // (params.mode != "crash")


def draw(report):
    return Picture.from_html(f"drawn {report}", "")


def make_lab(**params):
    return Lab(Params(**params), predict, run, draw=draw)


def test_predictions_follow_the_controls_and_runs_wait_for_the_button():
    lab = make_lab()
    lab.controls["size"].value = 5
    assert "drawn 5" in lab.prediction_view.value
    assert lab.result is None
    lab.button.click()
    assert "drawn 500" in lab.result_view.value


def test_a_result_is_stale_while_the_controls_differ():
    lab = make_lab()
    lab.button.click()
    lab.controls["size"].value = 5
    assert "Stale" in lab.status.value
    assert "drawn 400" in lab.result_view.value
    lab.controls["size"].value = 4
    assert lab.status.value == ""


def test_bad_parameters_show_as_text_and_stop_the_run():
    lab = make_lab()
    lab.controls["label"].value = "<img src=x>"
    lab.controls["size"].value = 0
    assert "&lt;img src=x&gt; must be positive" in lab.prediction_view.value
    assert "<img" not in lab.prediction_view.value
    (call_view,) = lab.widget.children[-1].children
    assert "&lt;img" in call_view.value and "<img" not in call_view.value
    lab.button.click()
    assert lab.result is None
    lab.controls["size"].value = 1
    assert (lab.error, lab.button.disabled) == (None, False)


def test_a_crash_shows_in_place_and_the_lab_goes_on():
    lab = make_lab(mode="crash")
    lab.button.click()
    assert "ZeroDivisionError" in lab.result_view.value
    lab.controls["mode"].value = "plain"
    lab.button.click()
    assert lab.error is None and "drawn 400" in lab.result_view.value


def test_an_interrupt_says_where_it_came_and_keeps_the_run_before():
    lab = make_lab()
    lab.button.click()
    lab.controls["mode"].value = "interrupt"
    lab.button.click()
    assert "<b>Interrupted</b> while adding &lt;b&gt;, 2 of 3" in lab.status.value
    assert lab.result == 400 and "drawn 400" in lab.result_view.value
    assert lab.is_stale and not lab.button.disabled


def test_a_run_shows_each_step_and_then_nothing():
    lab, shown = make_lab(), []
    lab.status.observe(lambda change: shown.append(change.new), names="value")
    lab.button.click()
    assert re.findall(r'value="(\d)" max="3"', "".join(shown)) == ["0", "1", "2"]
    assert shown[-1] == lab.prediction_status.value == ""


@pytest.mark.parametrize("is_slow", [False, True])
def test_only_a_slow_prediction_shows_progress(monkeypatch, is_slow):
    monkeypatch.setattr("labkit.labs.binder._QUIET_SECONDS", 0.001 if is_slow else 3600)
    shown = []

    def wait_to_be_shown(params):
        while is_slow and params.size == 5 and not shown:
            time.sleep(0.001)
        return params.size

    lab = Lab(Params(), wait_to_be_shown, draw=draw)
    lab.prediction_status.observe(lambda change: shown.append(change.new), names="value")
    lab.controls["size"].value = 5
    assert ("<progress" in "".join(shown)) == is_slow
    assert lab.prediction_status.value == ""


def test_an_interrupt_of_the_first_prediction_stops_the_cell():
    with pytest.raises(KeyboardInterrupt):
        Lab(Params(mode="interrupt"), run)


def test_an_interrupt_waits_for_an_import_to_end(tmp_path, monkeypatch):
    module = tmp_path / "slow_to_import.py"
    module.write_text("import signal\nsignal.raise_signal(signal.SIGINT)\nwhole = True")
    monkeypatch.syspath_prepend(tmp_path)
    handler = signal.getsignal(signal.SIGINT)

    def import_and_go_on(params):
        __import__("slow_to_import")
        while True:
            time.sleep(0.01)

    lab = Lab(Params(), predict, import_and_go_on, draw=draw)
    lab.button.click()
    assert isinstance(lab.error, KeyboardInterrupt)
    assert sys.modules.pop("slow_to_import").whole
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_failure_does_not_keep_the_arrays_of_its_run():
    arrays = []

    def allocate_and_fail(params):
        array = np.zeros(1)
        arrays.append(weakref.ref(array))
        raise MemoryError

    lab = Lab(Params(), predict, allocate_and_fail, draw=draw)
    lab.button.click()
    assert isinstance(lab.error, MemoryError) and arrays[0]() is None


def test_a_control_with_no_effect_is_greyed_out_unless_the_lab_refuses():
    lab = Lab(Params(), predict, draw=draw, unused=lambda params: ["label"] * (params.size < 5))
    for size, disabled in [(3, True), (5, False), (0, False)]:
        lab.controls["size"].value = size
        assert lab.controls["label"].disabled == disabled


def test_a_starting_value_is_kept_or_refused_but_never_clipped():
    lab = make_lab(level=50)
    assert lab.controls["level"].value == 50
    with pytest.raises(lk.LabkitError, match="size is 'big', but takes a value like 4"):
        make_lab(size="big")
