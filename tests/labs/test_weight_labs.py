"""The labs of lesson 13, on files and with a download."""

import io

import numpy as np
import pytest

import labkit as lk
from labkit.cuda import current_gpu
from labkit.labs import gemm_weights, weight_formats, weight_order, weight_samples
from labkit.viz.levels import _groups

MATRIX = np.random.default_rng(0).standard_normal((70, 160)).astype(np.float32)


@pytest.mark.parametrize("format", weight_formats.FORMATS)
def test_every_rounded_weight_lies_on_a_drawn_level(format):
    levels = weight_formats.predict(weight_formats.Params(format=format, group=32))
    for start, stop, values in _groups(levels, 3, range(128, 256)):
        distances = abs(levels.rounded[3, start:stop, None] - values).min(axis=1)
        assert distances.max() < 1e-6


@pytest.mark.parametrize("name", ["model.safetensors", "model.gguf"])
def test_a_layer_of_a_file_is_chosen_by_part_of_its_name(tmp_path, name):
    quantized = lk.quantize(MATRIX, "Q8_0")
    tensors = {"a.weight": MATRIX, "b.bias": MATRIX[0], "b<i>.weight": quantized}
    lk.save_weights(tmp_path / name, tensors | {"zeros": 0 * MATRIX, "bad": MATRIX * np.nan})
    lab = weight_formats.lab(file=tmp_path / name, layer=" b<")
    assert np.array_equal(lab.prediction.weights, quantized.dequantize()[:64])
    assert "<i>" not in lab.prediction_view.value
    assert weight_formats.lab(file=tmp_path / name, layer="zeros").prediction.error == 0
    for layer, cause in {"bias": "no matrix", "bad": "NaN"}.items():
        assert cause in str(weight_formats.lab(file=tmp_path / name, layer=layer).error)


def test_the_model_is_downloaded_once_and_a_cut_off_file_is_not_kept(tmp_path, monkeypatch):
    lk.save_weights(tmp_path / "served.safetensors", {"w": MATRIX})
    whole = (tmp_path / "served.safetensors").read_bytes()
    replies = [whole, whole[:-100]]
    monkeypatch.setattr(weight_samples, "cache_dir", lambda: tmp_path)
    monkeypatch.setattr(weight_samples, "urlopen", lambda *_, **__: io.BytesIO(replies.pop()))
    with pytest.raises(lk.LabkitError, match="could not be downloaded"):
        weight_samples.download_model()
    assert not list((tmp_path / "models").iterdir())
    assert weight_samples.download_model() == weight_samples.download_model()
    assert weight_samples.sample(weight_samples.download_model()).name == "w"


@pytest.mark.parametrize("order", ["0 2 1 3", "[0, 2, 1, 3]", " 0,2,1,3\n"])
def test_an_order_is_read_as_people_type_it(order):
    assert weight_order.predict(weight_order.Params(order, bits=8)).pairs == [(0, 1), (2, 3)]


def test_a_click_on_a_weight_shows_its_step():
    lab = weight_order.lab()
    lab.click({"weight": (6,)})
    assert lab.params.step == 2


@pytest.mark.gpu
def test_the_gemm_lab_times_every_rung_that_the_card_has():
    results = gemm_weights.run(gemm_weights.Params(layer="1536 x 576")).results
    rungs = {rung.name for rung in gemm_weights.LADDER if rung.supports(current_gpu().sm)}
    assert {each.name for each in results.measurements} == rungs | {"lk.gemm", "16-bit weights"}
