from dataclasses import dataclass

import labkit as lk
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, number, text
from labkit.viz import Picture


@dataclass(frozen=True)
class Params:
    size: int = number(4, "size")
    mode: str = choice("plain", ("plain", "crash", "interrupt"), "mode")
    label: str = text("x", "label")


def predict(params):
    if params.size < 1:
        raise lk.LabkitError(f"{params.label} must be positive")
    return params.size


def run(params):
    if params.mode == "interrupt":
        raise KeyboardInterrupt
    return 100 * params.size // (params.mode != "crash")


def make_lab():
    return Lab(Params(), predict, run, draw=lambda n: Picture.from_html(f"drawn {n}", ""))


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
    assert all("<img" not in getattr(row, "value", "") for row in lab.widget.children)
    lab.button.click()
    assert lab.result is None
    lab.controls["size"].value = 1
    assert (lab.error, lab.button.disabled) == (None, False)


def test_a_crash_or_an_interrupt_shows_in_place_and_the_lab_goes_on():
    lab = make_lab()
    for mode, shown in [
        ("crash", "ZeroDivisionError"),
        ("interrupt", "Interrupted"),
        ("plain", "400"),
    ]:
        lab.controls["mode"].value = mode
        lab.button.click()
        assert shown in lab.result_view.value
        assert (lab.error is None) == (mode == "plain")
