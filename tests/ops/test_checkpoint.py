import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import labkit as lk
from labkit.ops.weights.checkpoint import open_checkpoint, sort_out
from labkit.ops.weights.compare import compare_formats

E4M3 = ml_dtypes.float8_e4m3fn
FIRST, SECOND = (f"model-0000{number}-of-00002.safetensors" for number in (1, 2))
INDEX = "model.safetensors.index.json"


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def write(folder, files, index=None):
    for name, tensors in files.items():
        save_file(tensors, folder / name)
    if index:
        homes = {tensor: name for name, tensors in files.items() for tensor in tensors}
        (folder / index).write_text(json.dumps({"metadata": {}, "weight_map": homes}))


TWO_SHARDS = {FIRST: {"a.weight": ones(2, 32)}, SECOND: {"b.weight": ones(3, 32)}}


@pytest.mark.parametrize("index", [INDEX, "diffusion.safetensors.index.fp16.json", None])
@pytest.mark.parametrize("lost", [FIRST, SECOND])
def test_a_missing_shard_is_named(tmp_path, index, lost):
    write(tmp_path, TWO_SHARDS, index)
    (tmp_path / lost).unlink()
    with pytest.raises(lk.LabkitError, match=f"lacks .*{lost}"):
        compare_formats(tmp_path)
    (kept,) = tmp_path.glob("*.safetensors")
    assert "one shard of several" in str(compare_formats(kept))


def test_shards_may_count_from_zero(tmp_path):
    write(tmp_path, {f"model-{n}-of-2.safetensors": {f"w{n}": ones(2, 2)} for n in range(3)})
    assert compare_formats(tmp_path).size == 12
    (tmp_path / "model-1-of-2.safetensors").unlink()
    with pytest.raises(lk.LabkitError, match=r"lacks model-1-of-2\.safetensors\."):
        compare_formats(tmp_path)


@pytest.mark.parametrize("index", [INDEX, None])
@pytest.mark.parametrize("copy", ["consolidated", "consolidated-00001-of-00001", "merged"])
def test_a_second_copy_of_the_model_is_not_counted(tmp_path, index, copy):
    write(tmp_path, TWO_SHARDS, index)
    again = {f"{copy}.safetensors": {"wa": ones(2, 32), "wb": ones(3, 32)}}
    write(tmp_path, again, index and "consolidated.safetensors.index.json")
    report = compare_formats(tmp_path)
    assert report.size == 5 * 32
    assert f"not read: {copy}.safetensors" in str(report)
    assert compare_formats(tmp_path / f"{copy}.safetensors").size == 5 * 32


@pytest.mark.parametrize("other", ["optimizer", "adapter_model", "original"])
def test_what_lies_beside_a_whole_model_is_not_counted(tmp_path, other):
    write(tmp_path, {"model.safetensors": {"a.weight": ones(2, 32)}})
    write(tmp_path, {f"{other}.safetensors": {"wa": ones(2, 32)}})
    report = compare_formats(tmp_path)
    assert report.size == 2 * 32
    assert f"not read: {other}.safetensors" in str(report)


def test_the_index_says_where_each_tensor_is(tmp_path):
    write(tmp_path, TWO_SHARDS, INDEX)
    stale = {"a.weight": 9 * ones(2, 32), "old.weight": ones(2, 32)}
    write(tmp_path, {SECOND: TWO_SHARDS[SECOND] | stale})
    report = compare_formats(tmp_path / INDEX)
    assert [layer.rms for layer in report.layers] == [1, 1]
    assert report.skipped == {"old.weight": "not in the index"}
    write(tmp_path, {SECOND: stale})
    with pytest.raises(lk.LabkitError, match=f"puts 'b.weight' in {SECOND}, which does not"):
        compare_formats(tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"weight_map": {"a"', "not JSON"),
        ("[]", "no weight_map"),
        ('{"weight_map": {"a": 1}}', "no weight_map"),
        ('{"weight_map": {"a": "../a.safetensors"}}', "outside its folder"),
    ],
)
def test_a_bad_index_is_refused(tmp_path, text, cause):
    write(tmp_path, TWO_SHARDS)
    (tmp_path / INDEX).write_text(text)
    with pytest.raises(lk.LabkitError, match=f"{INDEX}.*{cause}"):
        compare_formats(tmp_path)


def contents_of(tmp_path, parts):
    tensors = {f"model.fc.{part}": tensor for part, tensor in parts.items()}
    write(tmp_path, {"model.safetensors": tensors})
    return sort_out(open_checkpoint(tmp_path), tensors)


def values_of(tmp_path, parts):
    (weight,) = contents_of(tmp_path, parts).weights
    return np.concatenate(list(weight.bands(1000)))


CODES = ones(4, 64, dtype=E4M3)


@pytest.mark.parametrize(
    ("codes", "scales", "other"),
    [
        ("weight", "qscale_weight", "qscale_act"),  # Mistral
        ("weight", "weight_scale_inv", "activation_scale"),
        ("weight", "weight_scale", "k_scale"),
        ("weight", "weights_scaling_factor", "activation_scaling_factor"),  # TensorRT-LLM
        ("weight._data", "weight._scale", "output_scale"),  # quanto
        ("_weight_qdata", "_weight_scale", "bias"),  # torchao
        ("gate_up_proj", "gate_up_proj_scale", "down_proj_scale"),  # stacked experts
    ],
)
def test_fp8_scales_are_found_under_each_name(tmp_path, codes, scales, other):
    factors = np.arange(1, 5, dtype=np.float32).reshape(4, 1)
    found = values_of(tmp_path, {codes: CODES, scales: factors, other: 7 * ones(1)})
    np.testing.assert_array_equal(found, factors * ones(4, 64))


@pytest.mark.parametrize(
    ("config", "side", "grid"),
    [
        (None, 128, (2, 2)),
        (None, 128, (2, 1, 2, 1)),  # ModelOpt
        ({"weight_block_size": [96, 96]}, 96, (2, 2)),
        ({"config_groups": {"g": {"weights": {"block_structure": [96, 96]}}}}, 96, (2, 2)),
    ],
)
def test_the_config_says_how_large_a_block_is(tmp_path, config, side, grid):
    (tmp_path / "config.json").write_text(json.dumps({"quantization_config": config}))
    factors = np.array([[1, 2], [3, 4]], np.float32)
    parts = {"weight": ones(192, 192, dtype=E4M3), "weight_scale": factors.reshape(grid)}
    expected = np.kron(factors, ones(side, side))[:192, :192]
    np.testing.assert_array_equal(values_of(tmp_path, parts), expected)


@pytest.mark.parametrize(
    ("others", "reason"),
    [
        ({"weight_scale": ones(1), "weight_scale_2": ones(1)}, "unknown kind"),
        ({"weight_scale": ones(4, 1), "weight_zero_point": ones(4, 1, dtype=E4M3)}, "unknown kind"),
        ({"weight_scale": ones(1), "pre_quant_scale": ones(64)}, "unknown kind"),
        ({"weight_scale": ones(1), "scale": ones(1)}, "unknown kind"),
        ({"dequant_scale": ones(1)}, "unknown kind"),
        ({"weight_scale": ones(2)}, "unknown shape"),  # one for each fused matrix, of any size
        ({"weight_scale": ones(1, 4)}, "unknown shape"),  # for 4 rows, or for blocks of 16 columns
        ({"weight_scale": ones(4, 2, dtype=np.uint8), "comfy_quant": ones(9)}, "unknown order"),
    ],
)
def test_fp8_that_could_be_misread_is_left_out(tmp_path, others, reason):
    contents = contents_of(tmp_path, {"weight": CODES, **others})
    assert contents.weights == []
    assert reason in contents.skipped["model.fc.weight"]


@pytest.mark.parametrize("index", [INDEX, None])
def test_one_shard_does_not_pass_for_unscaled_fp8(tmp_path, index):
    write(tmp_path, {FIRST: {"a.weight": CODES}, SECOND: {"a.weight_scale": 3 * ones(1)}}, index)
    assert compare_formats(tmp_path).layers[0].rms == 3
    with pytest.raises(lk.LabkitError, match="in another shard"):
        compare_formats(tmp_path / FIRST)


BYTES, WORDS, GROUPS = ones(4, 32, dtype=np.uint8), ones(4, 8, dtype=np.uint32), ones(4, 2)


@pytest.mark.parametrize(
    ("packer", "parts"),
    [
        ("MLX", {"weight": WORDS, "scales": GROUPS, "biases": GROUPS}),
        ("MLX", {"weight": WORDS, "scales": BYTES}),
        ("GPTQ or AWQ", {"qweight": WORDS, "scales": GROUPS, "scaled_zeros": GROUPS}),
        ("bitsandbytes", {"weight": ones(64, 1, dtype=np.float16), "weight.absmax": ones(4)}),
        ("bitsandbytes", {"weight": BYTES, "SCB": ones(4)}),
        ("compressed-tensors", {"weight_packed": BYTES, "weight_scale": CODES}),
        ("compressed-tensors", {"compressed": ones(4, 32), "bitmask": BYTES}),
        ("NVFP4", {"weight": BYTES, "weight_scale": CODES, "weight_scale_2": ones(1)}),
        ("MXFP4", {"down_proj_blocks": BYTES, "down_proj_scales": BYTES}),
        ("HQQ", {"W_q": BYTES, "scale": GROUPS, "zero": GROUPS}),
        ("AQLM", {"codes": BYTES, "codebooks": ones(1, 16, 1, 8)}),
        ("Marlin", {"B": WORDS, "s": GROUPS}),
        ("U8 codes", {"weight._data._data": BYTES, "weight._shift": GROUPS}),
    ],
)
def test_no_part_of_a_packed_layer_is_taken_for_a_weight(tmp_path, packer, parts):
    tensors = {f"fc.{part}": tensor for part, tensor in parts.items()}
    write(tmp_path, {"model.safetensors": tensors | {"fc.lora_A.weight": ones(2, 64)}})
    report = compare_formats(tmp_path)
    assert [layer.name for layer in report.layers] == ["fc.lora_A.weight"]
    assert report.skipped.keys() == tensors.keys()
    assert f"in none of the figures: 1 layer ({packer})" in str(report)
