"""Every control and button of every lab, alone and in pairs, with legal values and illegal."""

import random
import re
from itertools import combinations, product
from pathlib import Path

import ipywidgets as widgets
import pytest

from labkit import LabkitError, labs
from labkit.labs.benchmarks.labs import SUITE
from labkit.labs.benchmarks.moves import typed_values
from labkit.labs.binder.picture_view import PictureView
from labkit.labs.catalog import all_labs
from labkit.paths import DOCS_DIR

MODULES = all_labs()
every_lab = pytest.mark.parametrize("name", MODULES)
pytestmark = pytest.mark.usefixtures("no_gpu")

# A run compiles and simulates, so it follows only some of the combinations.
RUNS_OF_COMBINATIONS = 4


@pytest.fixture
def quickly(monkeypatch):
    """Charts are still built, but not rendered; nor is SASS read. Those take most of the time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    monkeypatch.setattr("labkit.cuda.kernel.disassemble", lambda *_: "")


def values_of(name, field, control):
    match control:
        case widgets.Dropdown():
            values = [value for _, value in control.options]
        case widgets.IntSlider():
            values = [control.min, (control.min + control.max) // 2, control.max]
        case widgets.IntText():
            values = [-1, 0, 3, 10**12]
        case widgets.Checkbox():
            values = [False, True]
        case widgets.Text() | widgets.Textarea():
            values = [
                "",
                "((<b>",
                "1, 2",
                "(4,8):(8,-1)",
                *typed_values(name, field, control.value),
            ]
        case _:
            pytest.fail(f"The sweep has no values for a {type(control).__name__}.")
    return list(dict.fromkeys([*values, control.value]))


def in_all_pairs(values):
    """A few settings of all controls, in which every two values of any two controls meet."""
    rng = random.Random(0)
    listed = [[(field, value) for value in each] for field, each in values.items()]
    pairs = [pair for two in combinations(listed, 2) for pair in product(*two)]
    settings = []
    for pair in rng.sample(pairs, len(pairs)):
        fitting = (s for s in settings if all(s.get(field, new) == new for field, new in pair))
        if (setting := next(fitting, None)) is None:
            settings.append(dict(pair))
        else:
            setting.update(pair)
    return settings


def assert_report_or_refusal(lab):
    shown = lab.prediction_view.value + lab.result_view.value
    assert lab.error is None or isinstance(lab.error, LabkitError), (lab.params, shown)
    assert "Please report" not in shown and "((<b>" not in shown, lab.params
    assert (lab.error is None) or 'role="alert"' in shown, lab.params
    assert lab.prediction_view.value and lab.button.disabled == (lab.prediction is None)


def widgets_in(widget):
    yield widget
    for child in getattr(widget, "children", ()):
        yield from widgets_in(child)


def test_no_lab_is_left_out():
    sources = Path(labs.__file__).parent.rglob("*.py")
    binding = {path.stem for path in sources if re.search(r"\bLab\(", path.read_text())}
    documented = re.findall(r"(?m)^\| `(\w+)` \| \[", (DOCS_DIR / "labs.md").read_text())
    timed = {measurement.name for measurement in SUITE.recorded().measurements}
    assert binding == set(MODULES) == set(documented) == timed


@every_lab
def test_no_control_or_button_is_left_out(name):
    lab = MODULES[name].lab()
    inert = (widgets.Box, widgets.HTML, PictureView)
    on_show = {widget for widget in widgets_in(lab.widget) if not isinstance(widget, inert)}
    buttons = [lab.button] if hasattr(MODULES[name], "run") else []
    buttons += [lab.subject.button] if lab.subject else []
    assert on_show == {*lab.controls.values(), *buttons}


def test_all_pairs_meet():
    values = {"a": [0, 1, 2], "b": [0, 1], "c": [0, 1, 2, 3]}
    settings = in_all_pairs(values)
    for first, second in combinations(values, 2):
        met = {(setting.get(first), setting.get(second)) for setting in settings}
        assert met >= set(product(values[first], values[second]))


@every_lab
def test_each_value_and_each_pair_gives_a_report_or_a_refusal(name, quickly):
    lab = MODULES[name].lab()
    assert lab.error is None
    legal = {field: [] for field in lab.controls}
    for field, control in lab.controls.items():
        values = values_of(name, field, control)
        default = control.value
        for value in values:
            control.value = value
            assert getattr(lab.params, field) == value
            assert_report_or_refusal(lab)
            if lab.prediction is not None:
                legal[field].append(value)
            # A long menu is predicted in full, and run at its ends, unless it chooses the kernel.
            is_kernel = field in ("kernel", "rung", "atom", "sweep", "op")
            if is_kernel or value in (values[0], values[-1], 3):
                lab.button.click()
                assert_report_or_refusal(lab)
        control.value = default

    # Values that are each legal may clash. One that is refused alone would hide the others.
    runs = 0
    for setting in in_all_pairs(legal):
        lab = MODULES[name].lab(**setting)
        assert_report_or_refusal(lab)
        if lab.prediction is not None and (runs := runs + 1) <= RUNS_OF_COMBINATIONS:
            lab.button.click()
            assert_report_or_refusal(lab)
