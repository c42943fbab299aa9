"""The three Hopper labs: real kernels agree with their predictions, and no bug reaches a GPU."""

from types import SimpleNamespace

import numpy as np
import pytest

import labkit as lk
from labkit.labs import descriptor_fields, pipeline, tensor_box
from labkit.ops.hopper.ring import MISTAKES

pytestmark = pytest.mark.nvrtc
LABS = [tensor_box, descriptor_fields, pipeline]


def legal_settings(module, count):
    rng, controls = np.random.default_rng(0), module.lab().controls
    values = {
        name: [value for _, value in control.options]
        if hasattr(control, "options")
        else range(control.min, control.max + 1, control.step)
        for name, control in controls.items()
    }
    while count:
        params = module.Params(*(each[rng.integers(len(each))] for each in values.values()))
        try:
            module.predict(params)
        except lk.LabkitError:
            continue
        count -= 1
        yield params


def pretend_to_have(monkeypatch, sm):
    """A card that only notes what is launched on it."""
    launched = []
    card = SimpleNamespace(sm=sm, name="A card")
    monkeypatch.setattr("labkit.ops.hopper.trial.gpu_available", lambda: True)
    monkeypatch.setattr("labkit.ops.hopper.trial.current_gpu", lambda: card)

    def launch(kernel, *arguments):
        launched.append(kernel.name)
        kernel.simulate(*arguments)

    monkeypatch.setattr(lk.Kernel, "launch", launch)
    return launched


@pytest.mark.parametrize("module", [tensor_box, descriptor_fields])
def test_the_simulator_does_as_predicted(module, no_gpu):
    for params in legal_settings(module, 15):
        trial = module.run(params)
        assert "predicted" in trial.finding and not trial.gpu
        assert {problem.kind for problem in trial.problems} <= {"misaligned tile"}


@pytest.mark.hopper
@pytest.mark.parametrize("module", [tensor_box, descriptor_fields])
def test_a_gpu_does_as_predicted(module):
    for params in legal_settings(module, 25):
        trial = module.run(params)
        assert "predicted" in trial.finding and trial.gpu_agrees, params


@pytest.mark.hopper
@pytest.mark.parametrize("stages", [1, 2, 4])
def test_a_sound_pipeline_is_right_on_a_gpu(stages):
    settings = [(1, 1, "none"), (1, 5, "none"), (2, 8, "none")]
    # These do no harm within one lap, so the button launches them.
    settings += [(2, stages, each) for each in ("no release", "no wait for empty")]
    settings += [(2, stages, each) for each in ("release too early", "parity never flips")]
    for each in settings:
        trial = pipeline.run(pipeline.Params(stages, *each))
        assert trial.gpu_agrees and trial.finding == "The product is right.", each


@pytest.mark.parametrize("mistake", MISTAKES[1:])
def test_a_mistake_is_found_and_never_launched(mistake, monkeypatch):
    launched = pretend_to_have(monkeypatch, sm=90)
    trial = pipeline.run(pipeline.Params(mistake=mistake))
    assert trial.problems and "not launched" in trial.summary and not launched


@pytest.mark.parametrize("module", LABS)
@pytest.mark.parametrize("sm", [75, 89, 90, 120])
def test_only_a_hopper_gets_the_kernel_and_the_label_says_so(module, sm, monkeypatch):
    launched = pretend_to_have(monkeypatch, sm)
    lab = module.lab()
    lab.button.click()
    assert lab.error is None and len(launched) == (sm == 90)
    assert lab.button.description.endswith("GPU" if sm == 90 else "simulator")
    assert ("A card" if sm == 90 else "no Hopper GPU") in lab.result_view.value
