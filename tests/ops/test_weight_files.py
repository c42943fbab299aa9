import json
import os
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import labkit as lk
from labkit.cuda import to_cpu
from labkit.ops.weights import compare_formats
from labkit.packed.arrays import to_device

DATA = Path(__file__).parents[1] / "data/checkpoints"
TYPES = gguf.GGMLQuantizationType
X = np.random.default_rng(0).normal(size=(8, 256)).astype(np.float32)
TERNARY = lk.Quantized.from_parts(lk.pack(np.sign(X), "int2"), np.float32(0.3))
LAYERS = load_file(DATA / "layers.safetensors")
with safe_open(DATA / "layers.safetensors", "numpy") as file:
    LAYER_KINDS = dict(sorted(file.metadata().items()))


def layer(name, prefix=""):
    parts = ("qweight", "qzeros", "scales", "g_idx")
    return {prefix + part: LAYERS[key] for part in parts if (key := f"{name}.{part}") in LAYERS}


def each_kind():
    mx = lk.quantize(X[:, :70], "e3m2", "mx")
    return {
        "tensor": lk.quantize(X[0, :5], "e4m3"),
        "number": lk.quantize(3.0, "e5m2"),
        "row": lk.quantize(X.reshape(2, 4, 256), "e2m1", "row"),
        "squares": lk.quantize(X[:, :192], "e4m3", "block", block=(3, 96)),
        "empty": lk.quantize(X[:0], "e4m3", "block"),
        "mx": mx,
        "two levels": lk.Quantized.from_parts(
            lk.pack(X[:, :40], "e2m1"), lk.pack(X[:, :3], "e4m3"), 16, tensor_scale=0.1
        ),
        "transposed": lk.Quantized.from_parts(
            lk.pack(np.sign(X), "int3").T, X[0].astype(ml_dtypes.bfloat16)
        ),
        "act-order": lk.Quantized.fromarrays(layer("autogptq_3"), "gptq"),
        "ternary": TERNARY,
    }


def assert_same(found, tensor):
    assert (found.scale, found.blocks, found.nbytes) == (tensor.scale, tensor.blocks, tensor.nbytes)
    assert found.parts.keys() == tensor.parts.keys()
    for name, part in tensor.parts.items():
        assert (found.parts[name].dtype, found.parts[name].tobytes()) == (
            part.dtype,
            part.tobytes(),
        )


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_safetensors_hold_every_kind_whole(tmp_path, device):
    tensors, path = each_kind(), tmp_path / "w.safetensors"
    plain = {"strided": X.T[::2], "swapped": X.astype(">f4"), "step": np.int64(7)}
    packed = lk.pack(X[:3, :7], "e2m3")[:, 1:]
    moved = {name: tensor.to(device) for name, tensor in (tensors | {"packed": packed}).items()}
    lk.save_weights(path, moved | plain, {"note": "mine"})
    loaded = lk.load_weights(path)
    assert (set(loaded), loaded.metadata) == ({*moved, *plain}, {"note": "mine"})
    for name, tensor in tensors.items():
        assert_same(loaded[name], tensor)
        assert_array_equal(to_cpu(loaded[name].to(device).dequantize()), tensor.dequantize())
    for name, array in plain.items():
        assert loaded[name].shape == array.shape
        assert_array_equal(loaded[name], array)
    assert_array_equal(loaded["packed"].unpack(), packed.unpack())


def test_format_1_still_opens():
    loaded = lk.load_weights(DATA / "format_1.safetensors")
    names = [name for name in loaded if not name.endswith(".expected")]
    assert len(names) == 5
    for name in names:
        assert_array_equal(loaded[name].dequantize(), loaded[f"{name}.expected"])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text.replace('"format":1', '"format":2'), "format 2.*Upgrade"),
        (lambda text: text[:-9], "damaged"),
        (lambda text: text.replace('"scales"', '"zero_points"'), "lacks the zero_points of 'w'"),
        (lambda text: text.replace("[0,0]", "7"), "'w': Its description is damaged"),
        (lambda text: text.replace("256", "255"), "'w': .* takes 510 bytes"),
    ],
)
def test_a_later_or_damaged_description_is_refused(tmp_path, spoil, cause):
    path = tmp_path / "w.safetensors"
    lk.save_weights(path, {"w": TERNARY})
    content = path.read_bytes()
    header = json.loads(content[8:][: int.from_bytes(content[:8], "little")])
    save_file(load_file(path), path, {"labkit": spoil(header["__metadata__"]["labkit"])})
    with pytest.raises(lk.LabkitError, match=cause):
        lk.load_weights(path)["w"]


@pytest.mark.parametrize("name", ["w.safetensors", "w.gguf"])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch, name):
    path = tmp_path / name
    lk.save_weights(path, {"w": X})
    before = path.read_bytes()
    with pytest.raises(lk.LabkitError, match="'bad' holds str"):
        lk.save_weights(path, {"w": 2 * X, "bad": np.array(["text"])})

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(lk.LabkitError, match=r"No space left on device\. Nothing was changed"):
        lk.save_weights(path, {"w": 2 * X})
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


@pytest.mark.parametrize("name", ["w.safetensors", "w.gguf"])
def test_no_room_for_the_last_few_bytes_is_noticed(tmp_path, name):
    resource, path = pytest.importorskip("resource"), tmp_path / name
    lk.save_weights(path, {"a": X, "b": X[0, :64]})
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) - 10, limits[1]))
    try:
        with pytest.raises(lk.LabkitError, match="Nothing was changed"):
            lk.save_weights(path, {"a": -X, "b": X[0, :64]})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["w.safetensors", "w.gguf"])
def test_weights_can_be_saved_over_their_own_file(tmp_path, name):
    path, ordinary = tmp_path / name, tmp_path / "ordinary"
    lk.save_weights(path, {"a": X, "b": TERNARY, "c": -X}, {"general.name": "mine"})
    ordinary.touch()
    assert path.stat().st_mode == ordinary.stat().st_mode
    weights = lk.load_weights(path)
    del weights["a"]
    lk.save_weights(path, weights)
    for each in (weights, lk.load_weights(path)):
        assert (set(each), each.metadata["general.name"]) == ({"b", "c"}, "mine")
        assert_same(each["b"], TERNARY)
        assert_array_equal(each["c"], -X)


@pytest.mark.parametrize(
    ("name", "tensors", "metadata", "cause"),
    [
        ("w.bin", {}, None, r"end in \.safetensors or \.gguf"),
        ("absent/w.gguf", {}, None, "No such file"),
        ("w.gguf", TERNARY, None, "tensors is a dictionary"),
        ("w.safetensors", {"w": TERNARY, "w.scales": X}, None, "'w.scales' is taken"),
        ("w.safetensors", {}, {"steps": 3}, "is text"),
        ("w.gguf", {}, {"nested": [[1], [2, 3]]}, "metadata 'nested'"),
        ("w.gguf", {"w": X > 0}, None, "'w' holds bool"),
        ("w.gguf", {"w" * 64: X}, None, "63 bytes"),
        ("w.gguf", {"w": lk.quantize(X, "e4m3")}, None, "'w': .*not e4m3.*lk.quantize"),
    ],
)
def test_what_cannot_be_saved(tmp_path, name, tensors, metadata, cause):
    with pytest.raises(lk.LabkitError, match=cause):
        lk.save_weights(tmp_path / name, tensors, metadata)
    assert not list(tmp_path.iterdir())


def write_gguf(path, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_block_count(3)
    writer.add_token_list(["a", "ü", b"\xff"])
    writer.add_token_scores([0.5, 1.0, 2.0])
    writer.add_add_bos_token(True)
    for name in ("F32", "F16", "BF16", "Q4_0", "Q8_0", "MXFP4", "TQ2_0", "Q5_1"):
        writer.add_tensor(f"{name}.weight", gguf.quantize(X, TYPES[name]), raw_dtype=TYPES[name])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_a_gguf_file_is_read_and_written_again_byte_for_byte(tmp_path):
    path = write_gguf(tmp_path / "model.gguf")
    weights = lk.load_weights(tmp_path)
    for name, kind in weights.types.items():
        expected = gguf.dequantize(gguf.quantize(X, TYPES[kind]), TYPES[kind])
        assert_array_equal(weights.dequantize(name), expected, strict=True)
        if kind != "Q5_1":
            weights[name] = weights[name]
    with pytest.raises(lk.LabkitError, match=r"'Q5_1.weight': It is Q5_1, .*dequantize"):
        weights["Q5_1.weight"]
    lk.save_weights(tmp_path / "again.gguf", weights)
    assert (tmp_path / "again.gguf").read_bytes() == path.read_bytes()
    with pytest.raises(lk.LabkitError, match="several models"):
        lk.load_weights(tmp_path)


def test_plain_tensors_are_not_copied_and_missing_ones_are_named(tmp_path):
    weights = lk.load_weights(write_gguf(tmp_path / "model.gguf"))
    assert np.shares_memory(weights["F16.weight"], weights["F16.weight"])
    assert weights.get("absent") is None
    with pytest.raises(lk.LabkitError, match=r"nearest names are \['F16.weight'"):
        weights["F16"]


def test_pythons_numbers_take_the_types_that_llama_cpp_expects(tmp_path):
    metadata = {"count": 3, "epsilon": 0.5, "kinds": [1, 3], "far": -(2**40)}
    lk.save_weights(
        tmp_path / "w.gguf", {"w": X[0, :3], "v": X}, metadata | {"general.alignment": 64}
    )
    reader = gguf.GGUFReader(tmp_path / "w.gguf")
    assert {key: reader.fields[key].contents() for key in metadata} == metadata
    types = [reader.fields[key].types[-1].name for key in metadata]
    assert types == ["UINT32", "FLOAT32", "INT32", "INT64"]
    assert_array_equal(reader.tensors[1].data, X)


def test_gguf_shards_are_one_model(tmp_path):
    write_gguf(tmp_path / "model.gguf", split_max_tensors=4, small_first_shard=True)
    first, second, third = sorted(tmp_path.iterdir())
    for path in (tmp_path, first, third):
        weights = lk.load_weights(path)
        assert (len(weights), weights.metadata["llama.block_count"]) == (8, 3)
    lk.save_weights(tmp_path / "whole.gguf", weights)
    assert lk.load_weights(tmp_path / "whole.gguf").types == weights.types
    with pytest.raises(lk.LabkitError, match="one shard of several"):
        lk.load_weights(second.rename(tmp_path / "renamed.gguf"))
    with pytest.raises(lk.LabkitError, match=f"lacks {second.name}"):
        lk.load_weights(first)


def test_a_gguf_file_that_is_cut_off_anywhere_is_refused(tmp_path):
    path = write_gguf(tmp_path / "model.gguf")
    whole = path.read_bytes()
    for length in [*range(4, 700, 13), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(lk.LabkitError, match=r"model\.gguf is cut off"):
            lk.load_weights(path)
    with pytest.raises(lk.LabkitError, match=r"'Q5_1.weight', Q5_1 of shape \(8, 256\), ends at"):
        lk.load_weights(path)


@pytest.mark.parametrize(
    ("number", "cause"), [(38, "It is TL1"), (99, "It is GGUF type 99"), (8, "run into the next")]
)
def test_an_unknown_or_wrong_type_is_named(tmp_path, number, cause):
    path = write_gguf(tmp_path / "model.gguf")
    content = bytearray(path.read_bytes())
    content[content.index(b"Q4_0.weight") + len("Q4_0.weight") + 4 + 2 * 8] = number
    path.write_bytes(content)
    with pytest.raises(lk.LabkitError, match=cause):
        lk.load_weights(path).dequantize("Q4_0.weight")


def test_compare_formats_reads_floats_and_names_what_is_packed(tmp_path):
    report = compare_formats(write_gguf(tmp_path / "model.gguf"))
    assert [layer.dtype for layer in report.layers] == ["BF16", "F16", "F32"]
    assert "1 layer (Q4_0 codes)" in str(report)
    lk.save_weights(tmp_path / "w.safetensors", {"a.weight": X, "b.weight": TERNARY})
    other = compare_formats(tmp_path / "w.safetensors")
    assert other.layers[0].outcomes == report.layers[2].outcomes
    assert "1 layer (labkit)" in str(other)


def folder_with(folder, name, settings, file="config.json", without=None):
    arrays = layer(name, "fc.") | {"fc.bias": X[0, :32]}
    arrays.pop(f"fc.{without}", None)
    save_file(arrays, folder / "model.safetensors")
    content = {"quantization_config": settings} if file == "config.json" else settings
    (folder / file).write_text(json.dumps(content))
    return folder


GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 64, "desc_act": True}
BY_GPTQMODEL = GPTQ | {"meta": {"quantizer": ["gptqmodel:7.7.0"]}}


@pytest.mark.parametrize(
    ("name", "kind", "settings", "file"),
    [
        ("autoawq", "awq", {"quant_method": "awq", "version": "gemm"}, "config.json"),
        (
            "autoawq",
            "awq",
            {"w_bit": 4, "q_group_size": 32, "version": "GEMM"},
            "quant_config.json",
        ),
        ("autogptq_2", "gptq", {"bits": 2, "group_size": -1}, "quantize_config.json"),
        ("autogptq_3", "gptq", GPTQ | {"dynamic": {"fc": {"bits": 3}}}, "config.json"),
        ("gptqmodel_4", "gptq", BY_GPTQMODEL, "config.json"),
        ("gptqmodel_8", "gptq_v2", {"checkpoint_format": "gptq_v2"}, "quantize_config.json"),
    ],
)
def test_the_config_says_how_layers_are_packed(tmp_path, name, kind, settings, file):
    weights = lk.load_weights(folder_with(tmp_path, name, settings, file))
    assert weights.types == {"fc.weight": kind, "fc.bias": "F32"}
    assert_same(weights["fc.weight"], lk.Quantized.fromarrays(layer(name), kind))


@pytest.mark.parametrize(
    ("name", "settings", "without", "cause"),
    [
        ("autoawq", {"quant_method": "awq", "version": "gemv"}, None, "'awq gemv' is not a kind"),
        ("gptqmodel_4", GPTQ | {"checkpoint_format": "marlin"}, None, "gptq marlin"),
        ("gptqmodel_4", {"quant_method": "auto-round"}, None, "auto-round"),
        ("gptqmodel_4", BY_GPTQMODEL | {"bits": 8}, None, "4 bits, but the config says 8"),
        ("gptqmodel_4", BY_GPTQMODEL, "g_idx", "desc_act, but the layer has no g_idx"),
        ("gptqmodel_4", BY_GPTQMODEL, "qzeros", "qweight, qzeros, scales"),
        ("lost_zeros", GPTQ, None, "zero points were lost"),
        ("gptqmodel_4", None, None, "no config.json says how"),
    ],
)
def test_a_layer_that_could_be_misread_is_refused(tmp_path, name, settings, without, cause):
    weights = lk.load_weights(folder_with(tmp_path, name, settings, without=without))
    assert weights["fc.bias"].shape == (32,)
    with pytest.raises(lk.LabkitError, match=f"'fc.weight'.*{cause}"):
        weights["fc.weight"]


def test_a_layer_may_lie_in_two_shards(tmp_path):
    arrays = layer("gptqmodel_4", "fc.")
    first, second = (tmp_path / f"model-0000{n}-of-00002.safetensors" for n in (1, 2))
    save_file({"fc.g_idx": arrays.pop("fc.g_idx")}, second)
    save_file(arrays, first)
    found = lk.load_weights(tmp_path, kind="gptq")["fc.weight"]
    assert_same(found, lk.Quantized.fromarrays(layer("gptqmodel_4"), "gptq"))
    with pytest.raises(lk.LabkitError, match="another shard"):
        lk.load_weights(first, kind="gptq")["fc.weight"]


@pytest.mark.parametrize("grid", [(), (8, 1), (2, 2), (1, 2), (2, 1)])
def test_fp8_weights_come_with_their_scales(tmp_path, grid):
    codes, scales = X.astype(ml_dtypes.float8_e4m3fn), np.abs(X[0, : np.prod(grid, dtype=int)])
    arrays = {"fc.weight": codes, "fc.weight_scale": scales.reshape(grid)}
    save_file(
        arrays | {"odd.weight": codes, "odd.weight_scale": X[0, :3]}, tmp_path / "w.safetensors"
    )
    weights = lk.load_weights(tmp_path)
    down, across = grid or (1, 1)
    spread = np.kron(scales.reshape(down, across), np.ones((8 // down, 256 // across), "f4"))
    assert_array_equal(weights["fc.weight"].dequantize(), codes.astype("f4") * spread)
    with pytest.raises(lk.LabkitError, match="scales of an unknown shape"):
        weights["odd.weight"]


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", ["Q4_0", "Q8_0", "MXFP4", "TQ2_0", "I2_S", *LAYER_KINDS])
def test_gemm_takes_what_was_loaded(tmp_path, name, device):
    if name in LAYER_KINDS:
        save_file(layer(name), tmp_path / "w.safetensors")
    else:
        tensor = TERNARY if name == "I2_S" else lk.quantize(X, name)
        lk.save_weights(tmp_path / "w.gguf", {"weight": tensor})
    weights = lk.load_weights(tmp_path, LAYER_KINDS.get(name))["weight"]
    x, exact = X[:5, : weights.shape[1]].astype(np.float16), weights.dequantize()
    found = lk.gemm(to_device(x, device), weights.to(device), out_dtype="float32")
    bound = 2.0**-10 * (np.abs(x) @ np.abs(exact).T)  # a weight may be rounded to float16
    assert (np.abs(to_cpu(found) - x @ exact.T) <= bound).all()
