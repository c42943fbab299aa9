import dataclasses
import pickle
import zipfile
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import labkit as lk
from labkit.ops.weights import checkpoint
from labkit.ops.weights.compare import USUAL_RECIPES, Recipe, compare_formats
from labkit.progress import watched

E4M3 = ml_dtypes.float8_e4m3fn


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.fixture(autouse=True)
def small_bands(monkeypatch):
    monkeypatch.setattr(checkpoint, "BAND_VALUES", 7000)


@pytest.fixture
def saved(tmp_path):
    def save(tensors, name="model.safetensors"):
        save_file(tensors, tmp_path / name, metadata={"format": "pt"})
        return tmp_path / name

    return save


def error_of(rounded, exact):
    return np.linalg.norm(rounded.astype(float) - exact) / np.linalg.norm(exact.astype(float))


@pytest.mark.parametrize("dtype", checkpoint.FLOAT_DTYPES)
def test_bands_of_each_type_give_what_quantize_makes_of_the_whole(saved, dtype):
    stored = (normal(70, 300) * np.linspace(1, 9, 70)[:, None]).astype(
        checkpoint.FLOAT_DTYPES[dtype]
    )
    exact = stored.astype(np.float32)
    recipes = [Recipe(f, s) for f in ("e4m3", "e2m1") for s in ("tensor", "row", "block", "mx")]
    recipes += [*USUAL_RECIPES, Recipe("uint3", zero_point=True), Recipe("ternary", "block", 7)]
    (layer,) = compare_formats(saved({"w": stored, "bias": normal(3)}), recipes).layers
    assert (layer.dtype, layer.stored_bytes) == (dtype, stored.nbytes)
    for recipe in recipes:
        whole = lk.quantize(exact, **dataclasses.asdict(recipe))
        found, rounded = layer.outcomes[str(recipe)], whole.dequantize()
        assert found.nbytes == whole.nbytes
        assert found.error == pytest.approx(error_of(rounded, exact))
        assert found.became_zero == ((rounded == 0) & (exact != 0)).sum()


def test_int4_by_hand(saved):
    path = saved({"w": np.array([[7, 0.4, -14, 3.2, 0.7]], np.float32)})
    recipes = [Recipe("int4", "block", 2), Recipe("int4", "row")]
    blocks, row = compare_formats(path, recipes).layers[0].outcomes.values()
    length = np.linalg.norm([7, 0.4, -14, 3.2, 0.7])
    assert (blocks.nbytes, blocks.became_zero) == (3 + 3 * 4, 1)  # 7, 0, -14, 4, 0.7
    assert blocks.error == pytest.approx(np.linalg.norm([0.4, 0.8]) / length)
    assert (row.nbytes, row.became_zero) == (3 + 4, 2)  # 8, 0, -14, 4, 0
    assert row.error == pytest.approx(np.linalg.norm([1, 0.4, 0.8, 0.7]) / length)


def test_outliers_and_totals(saved):
    spiked, small = np.ones((100, 100), np.float32), normal(8, 64)
    spiked[99, :3] = -100
    report = compare_formats(saved({"layer.10": small, "layer.2": spiked}))
    first, second = report.layers
    assert (first.name, first.outliers, second.outliers) == ("layer.2", 3, 0)
    assert first.peak == pytest.approx(100 / np.sqrt(np.mean(spiked**2)))
    parts = [lk.quantize(part, "e2m1", "mx") for part in (spiked, small)]
    rounded = np.concatenate([part.dequantize().ravel() for part in parts])
    total = report.totals["e2m1 mx 32"]
    assert total.error == pytest.approx(error_of(rounded, np.append(spiked, small)))
    assert total.nbytes == sum(part.nbytes for part in parts)


@pytest.mark.parametrize(
    ("name", "shape", "scale_shape", "block"),
    [
        ("fc.weight_scale", (70, 300), (), (70, 300)),
        ("fc.scale_weight", (70, 300), (1,), (70, 300)),
        ("fc.weight_scale", (300, 300), (300,), (1, 300)),
        ("fc.weight_scale", (70, 300), (70, 1), (1, 300)),
        ("fc.weight_scale", (70, 300), (70, 6), (1, 50)),
        ("fc.weight_scale_inv", (192, 300), (2, 3), (128, 128)),
        ("fc.scale", (3, 130, 64), (3, 2, 1), (1, 128, 64)),
        ("fc.weight_scale", (6, 4, 3, 3), (6, 1, 1, 1), (1, 4, 3, 3)),
    ],
)
def test_fp8_weights_are_multiplied_by_their_scales(saved, name, shape, scale_shape, block):
    codes = normal(*shape).astype(E4M3)
    scales = np.arange(1, 1 + np.prod(scale_shape), dtype=np.float32).reshape(scale_shape) / 4
    grid = [-(-length // side) for length, side in zip(shape, block, strict=True)]
    spread = np.kron(scales.reshape(grid), np.ones(block, np.float32))[tuple(map(slice, shape))]
    path = saved({"fc.weight": codes, name: np.asarray(scales), "fc.input_scale": normal(1, 1)})
    report = compare_formats(path)
    plain = compare_formats(saved({"w": codes.astype(np.float32) * spread}, "plain.safetensors"))
    (layer,) = report.layers
    assert (layer.scales, layer.stored_bytes) == (name, codes.nbytes + scales.nbytes)
    assert (layer.rms, layer.outcomes) == (plain.layers[0].rms, plain.layers[0].outcomes)
    assert set(report.skipped.values()) == {"scales"}


@pytest.mark.parametrize("dtype", [np.uint8, ml_dtypes.float8_e8m0fnu])
def test_mx_scales_in_another_shard(saved, tmp_path, dtype):
    saved({"fc.weight": np.ones((2, 64), E4M3)}, "1-of-2.safetensors")
    saved({"fc.weight_scale": np.full((2, 2), 130, np.uint8).view(dtype)}, "2-of-2.safetensors")
    (tmp_path / "._1-of-2.safetensors").write_text("left by macOS")
    assert compare_formats(tmp_path).layers[0].rms == 8


def test_each_tensor_is_compared_or_has_a_reason(saved):
    faulty = np.array([[np.nan, 3, np.inf, -3]], np.float32)
    tensors = {
        "faulty": faulty,
        "all nan": faulty * np.nan,
        "zeros": np.zeros((2, 2), np.float16),
        "huge": np.full((2, 2), np.finfo(np.float32).max),
        "tiny": np.full((2, 2), 1e-45, np.float32),
        "upscale.weight": normal(2, 2).astype(E4M3),
        "ids": np.ones((2, 2), np.int64),
        "bias": normal(4),
        "empty": normal(0, 4),
        "odd.weight": normal(8, 8).astype(E4M3),
        "odd.weight_scale": normal(5, 7),
    }
    with np.errstate(all="raise", under="ignore"):
        report = compare_formats(saved(tensors))
    assert report.skipped == {
        "ids": "of type I64",
        "bias": "with under two axes",
        "empty": "empty",
        "odd.weight": "with scales of an unknown shape or type",
        "odd.weight_scale": "scales",
    }
    layers = {layer.name: layer for layer in report.layers}
    assert layers.keys() == tensors.keys() - report.skipped.keys()
    assert (layers["faulty"].nonfinite, layers["faulty"].rms, layers["zeros"].peak) == (2, 3, 0)
    assert all(0 <= found.error <= 1 for one in layers.values() for found in one.outcomes.values())
    assert "left out: 6 values, first in 'all nan'" in str(report)
    assert "No scales were found for 1" in str(report)
    assert "nan%" not in lk.show(report).html


def test_rows_of_a_convolution_are_its_filters(saved):
    path = saved({"conv": normal(6, 4, 3, 3), "experts": normal(2, 3, 32)})
    conv, experts = compare_formats(path, [Recipe("int8", "row")]).layers
    assert conv.outcomes["int8 row"].nbytes == conv.size + 6 * 4
    assert experts.outcomes["int8 row"].nbytes == experts.size + 6 * 4


def test_no_more_than_a_band_is_read_at_once(saved, monkeypatch):
    counts, read = [], checkpoint.StoredTensor.read
    monkeypatch.setattr(
        checkpoint.StoredTensor, "read", lambda *args: counts.append(args[2]) or read(*args)
    )
    lines = []
    path = saved({"mlp": normal(100, 300), "other": normal(100, 300)})
    compare_formats(path, only="mlp", progress=lines.append)
    assert max(counts) <= checkpoint.BAND_VALUES
    assert (sum(counts), lines) == (2 * 100 * 300, ["1 of 1: 'mlp'"])


def test_a_watcher_hears_of_each_layer_whether_or_not_progress_is_given(saved):
    path = saved({"a": normal(2, 32), "b": normal(2, 32)})
    for progress in (None, str):
        heard = []
        with watched(heard.append):
            compare_formats(path, progress=progress)
        named = [str(each) for each in heard if each.stage]
        assert named == ["comparing layers, 1 of 2: a", "comparing layers, 2 of 2: b"]


@pytest.mark.parametrize("typed", ["~/{}", '"~/{}"', " '~/{}'\n", "\u201c~/{}\u201d", "~"])
def test_a_path_as_it_is_pasted(saved, tmp_path, monkeypatch, typed):
    monkeypatch.setenv("HOME", str(tmp_path))
    path = saved({"w": normal(2, 2)}, "Zoë's model.safetensors")
    assert compare_formats(typed.format(path.name)).layers == compare_formats(path).layers


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda whole: whole[:-1], "cut short"),
        (lambda whole: whole[:20], "cut short"),
        (lambda whole: b"", "cut short"),
        (lambda whole: b"version https://git-lfs.github.com/spec/v1\nsize 9\n", "git lfs pull"),
        (lambda whole: pickle.dumps({"w": [1.0]}), r"PyTorch's \.bin"),
        (lambda whole: zipfile.stringFileHeader + bytes(60), r"PyTorch's \.bin"),
        (lambda whole: b"GGUF" + bytes(60), "GGUF"),
        (lambda whole: b'{\n  "metadata": {}}', "give the folder"),
        (lambda whole: b"<!doctype html>", "web page"),
        (lambda whole: b"some other text", "not a .safetensors file"),
    ],
)
def test_a_wrong_file_is_named_for_what_it_is(saved, spoil, cause):
    path = saved({"w": normal(2, 2)})
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(lk.LabkitError, match=f"model.safetensors .*{cause}"):
        compare_formats(path)


def test_nothing_to_compare(saved, tmp_path):
    def refused(cause, path, **options):
        with pytest.raises(lk.LabkitError, match=cause):
            compare_formats(path, **options)

    refused("holds no .safetensors file", tmp_path)
    refused("No such file.*Nothing is downloaded", "publisher/model")
    refused("Cannot open", "a\0b")
    refused("holds no tensor", saved({}))
    path = saved({"fc.qweight": np.ones((2, 2), np.int32), "fc.scales": normal(2, 2)})
    refused("1 of type I32, 1 scales", path)
    refused("contains 'mlp'. Its names are like 'fc", path, only="mlp")
    refused("recipes is a list", path, recipes=["int4"])
    saved({"fc.scales": normal(2, 2)}, "copy.safetensors")
    path.rename(tmp_path / "first.safetensors")
    refused("not shards of one model", tmp_path)


@pytest.mark.parametrize(
    "arguments",
    [
        ("uint4",),
        ("Q4_0",),
        ("e8m0",),
        ("int4", "mx"),
        ("e4m3", "column"),
        ("int4", "block", (2, 2)),
    ],
)
def test_a_recipe_that_cannot_hold_weights(arguments):
    with pytest.raises(lk.LabkitError):
        Recipe(*arguments)


def test_the_picture_keeps_names_as_text(saved):
    name = '<script>&"$x$'
    spiked = normal(8, 256)
    spiked[:, 0] = 30
    report = compare_formats(saved({"!calm": normal(8, 256), name: spiked, "z\x01" * 99: spiked}))
    assert list(report.totals) == [str(recipe) for recipe in USUAL_RECIPES]
    texts = set(ElementTree.fromstring(lk.show(report).content).itertext())
    assert {name, "!calm", f"{report.totals['int4 row'].error:.1%}"} <= texts
    worst = set(ElementTree.fromstring(lk.show(report, rows=1, order="error").content).itertext())
    assert name in worst
    assert "!calm" not in worst
