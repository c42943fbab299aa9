import json
from pathlib import Path

import gguf
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file

import labkit as lk
from labkit.cuda import to_cpu
from labkit.packed.arrays import to_device
from labkit.packed.foreign import blocks, layers

DATA = Path(__file__).parents[1] / "data/checkpoints"
GGUF_TYPES = ["Q4_0", "Q8_0", "MXFP4", "TQ2_0"]
with safe_open(DATA / "layers.safetensors", "numpy") as file:
    LAYER_KINDS = file.metadata()


def lines(name):
    return [json.loads(line) for line in (DATA / name).read_text().splitlines()]


def values_of(tensor):
    return to_cpu(tensor.dequantize())


def integers(dtype, shape, block, least, most, zero_points=None, scale_dtype="f2", **options):
    rng = np.random.default_rng(0)
    values = lk.pack(rng.integers(least, most + 1, shape), dtype)
    scales = rng.normal(size=(shape[0], -(-shape[1] // block))).astype(scale_dtype)
    if zero_points is not None:
        options["zero_points"] = rng.choice(zero_points, scales.shape)
    return lk.Quantized.from_parts(values, scales, block, **options)


@pytest.mark.parametrize("case", lines("gguf_blocks.jsonl"), ids=lambda case: case["type"])
def test_blocks_read_as_gguf_reads_them_and_come_back_the_same(case, device):
    data = np.frombuffer(bytes.fromhex(case["bytes"]), np.uint8)
    tensor = lk.Quantized.frombuffer(to_device(data, device), case["type"], case["shape"])
    assert (tensor.device, tensor.nbytes) == (device, data.size)
    assert_array_equal(values_of(tensor).ravel(), np.ravel(case["dequantized"]))
    assert tensor.tobytes(case["type"]) == data.tobytes()


@pytest.mark.parametrize("name", ["Q4_0", "Q8_0", "MXFP4"])
def test_any_bytes_survive_with_their_nans_and_negative_zeros(name, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ELEMENTS", 7 * 32)
    length = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]][1]
    data = np.random.default_rng(1).bytes(length * 600)
    assert lk.Quantized.frombuffer(data, name, (3, 100, 64)).tobytes(name) == data


@pytest.mark.parametrize("name", GGUF_TYPES)
@pytest.mark.parametrize("shape", [(256,), (3, 512), (2, 3, 256), (0, 256), (2, 0)])
def test_quantising_gives_the_bytes_of_the_gguf_package(name, shape, device):
    floats = np.random.default_rng(2).standard_t(3, shape).astype(np.float32)
    floats.reshape(-1)[:32] = 0
    kind = gguf.GGMLQuantizationType[name]
    tensor = lk.quantize(to_device(floats, device), name.lower())
    assert (tensor.shape, tensor.device) == (shape, device)
    if floats.size:
        data = gguf.quantize(floats, kind)
        assert tensor.tobytes(kind) == data.tobytes()
        assert_array_equal(values_of(tensor), gguf.dequantize(data, kind))
    else:
        assert tensor.tobytes(kind) == b""


@pytest.mark.parametrize("name", GGUF_TYPES)
def test_tiny_values_become_zeros_and_never_nan(name):
    assert not lk.quantize(np.full(256, 1.5e-38), name).dequantize().any()


@pytest.mark.parametrize(
    ("values", "name", "options", "cause"),
    [
        (np.ones((2, 48)), "Q4_0", {}, "Q4_0 has no short blocks"),
        (1.0, "Q4_0", {}, "Q4_0 has no short blocks"),
        (np.r_[np.ones(31), np.nan], "Q8_0", {}, r"values\[31\] is nan"),
        (np.full(32, 1e6), "Q4_0", {}, "beyond Q4_0's float16"),
        (np.ones(32), "Q4_0", {"block": 64}, "its own"),
        (np.ones(128), "I2_S", {}, "ternary"),
        (np.ones(256), "Q4_K", {}, "Q4_K"),
    ],
)
def test_what_cannot_be_quantised_to_blocks(values, name, options, cause):
    with pytest.raises(lk.LabkitError, match=cause):
        lk.quantize(values, name, **options)


def test_i2_s_is_bitnets_arrangement(device):
    trits = np.random.default_rng(3).integers(-1, 2, (4, 192))  # blocks run on across rows
    codes = bytearray(trits.size // 4)
    for index, trit in enumerate(trits.ravel().tolist()):
        block, within = divmod(index, 128)
        codes[32 * block + within % 32] |= (trit + 1) << (6 - 2 * (within // 32))
    data = bytes(codes) + np.float32(0.3).tobytes()
    for buffer in (data, data + b"\xaa" * 28):
        tensor = lk.Quantized.frombuffer(buffer, "I2_S", trits.shape).to(device)
        assert_array_equal(values_of(tensor), trits.astype("f4") * np.float32(0.3))
        assert tensor.tobytes("I2_S") == data + bytes(28)


@pytest.mark.parametrize(
    ("data", "name", "shape", "cause"),
    [
        (
            bytes(35),
            "Q4_0",
            (2, 32),
            "Q4_0 .* takes 36 bytes, but the buffer has 35. It is cut off",
        ),
        (bytes(68), "Q4_0", (2, 32), "length of Q8_0"),
        (bytes(36), "Q4_0", (32, 2), "axes backwards"),
        (bytes(144), "q4_k", 256, "'Q4_K' is not a block type"),
        (bytes(66) + b"\xc0" + bytes(65), "TQ2_0", 512, "block 1 holds a 3"),
        (bytes(32), "I2_S", 128, "cut off"),
        (np.ones(9, "f2"), "Q4_0", 32, "holds float16"),
    ],
)
def test_bad_blocks_are_refused_by_name(data, name, shape, cause):
    with pytest.raises(lk.LabkitError, match=cause):
        lk.Quantized.frombuffer(data, name, shape)


@pytest.mark.parametrize(
    ("tensor", "name"),
    [
        (integers("uint4", (8, 192), 128, 0, 15, [8]), "Q4_0"),  # symmetric GPTQ
        (integers("uint4", (8, 192), 64, 0, 15, range(16)), "Q8_0"),
        (integers("int3", (8, 64), 64, -4, 3), "Q4_0"),
        (integers("int4", (2, 512), 512, -1, 1), "TQ2_0"),
        (lk.quantize(np.arange(128).reshape(2, 64), "e2m1", "mx"), "MXFP4"),
    ],
)
def test_another_format_is_written_if_no_number_changes(tensor, name):
    again = lk.Quantized.frombuffer(tensor.tobytes(name), name, tensor.shape)
    assert_array_equal(again.dequantize(), tensor.dequantize())


SCATTERED = integers("uint4", (8, 64), 32, 0, 15, [8], column_order=np.arange(64)[::-1])


@pytest.mark.parametrize(
    ("tensor", "name", "cause"),
    [
        (integers("int4", (2, 64), 32, -8, 7, scale_dtype="f4"), "Q4_0", "scales are float16"),
        (integers("int4", (2, 64), 16, -8, 7), "Q4_0", "each 32 values, not for each 16"),
        (integers("int5", (2, 64), 32, 8, 9), "Q4_0", r"holds -8\.\.7, but a value is 8"),
        (integers("uint4", (2, 64), 32, 0, 15, [3]), "Q4_0", "less its zero point"),
        (integers("int2", (2, 256), 256, -2, 1), "TQ2_0", "a value is -2"),
        (integers("int2", (2, 256), 256, -1, 1), "I2_S", "one scale in all"),
        (integers("int4", (2, 64), 32, -8, 7), "MXFP4", "e2m1 values, not int4"),
        (lk.quantize(np.ones((2, 32)), "e2m1", "row"), "MXFP4", "does not hold 0.16"),
        (SCATTERED, "Q4_0", "act-order"),
        (SCATTERED, "awq", "act-order"),
        (integers("int3", (32, 64), 32, -4, 3), "awq", "4 bits, not int3"),
        (integers("int4", (8, 96), 64, -8, 7), "awq", "K of 64"),
        (integers("int3", (8, 64), 32, -4, 3), "gptq", "N must be a multiple of 32"),
    ],
)
def test_a_change_of_any_number_is_refused(tensor, name, cause):
    write = tensor.toarrays if name.islower() else tensor.tobytes
    with pytest.raises(lk.LabkitError, match=f"as {name} without change: .*{cause}"):
        write(name)


def recorded_layer(name):
    stored = load_file(DATA / "layers.safetensors").items()
    return {key.split(".")[1]: array for key, array in stored if key.startswith(f"{name}.")}


@pytest.mark.parametrize(("name", "kind"), sorted(LAYER_KINDS.items()))
def test_layers_of_real_writers(name, kind, device, monkeypatch):
    monkeypatch.setattr(layers, "_BAND_ROWS", 24)
    arrays = recorded_layer(name)
    packed = arrays.pop("integers")
    groups = arrays.get("g_idx", np.arange(96) // 32)
    tensor = lk.Quantized.fromarrays({k: to_device(v, device) for k, v in arrays.items()}, kind)
    assert tensor.device == device
    assert_array_equal(values_of(tensor), packed * arrays["scales"][groups].T.astype("f4"))
    assert tensor.values.contiguous() is tensor.values
    assert tensor.nbytes <= sum(array.nbytes for array in arrays.values())
    again = tensor.toarrays(kind)
    assert again.keys() == arrays.keys()
    for part, array in arrays.items():
        assert_array_equal(again[part], array, strict=True)


def test_version_1_stores_each_zero_point_less_one():
    tensor = integers("int4", (8, 64), 32, -8, 7, scale_dtype="f4")
    assert (tensor.toarrays("gptq")["qzeros"] == 0x77777777).all()
    assert (tensor.toarrays("gptq_v2")["qzeros"].view("u4") == 0x88888888).all()
    again = lk.Quantized.fromarrays(tensor.toarrays("GPTQ"), "gptq-v1")
    assert_array_equal(again.dequantize(), tensor.dequantize())


@pytest.mark.parametrize("seed", range(4))
def test_groups_of_any_sizes_in_any_order(seed):
    """As in one part of an act-order layer that was split between GPUs."""
    tensor = integers("uint4", (8, 64), 16, 0, 15, range(16))
    groups = np.random.default_rng(seed).integers(0, seed + 1, 64)
    arrays = tensor.toarrays("gptq_v2") | {"g_idx": groups}
    codes = tensor.values.unpack().astype("f4") - tensor.zero_points.unpack()[:, groups]
    found = lk.Quantized.fromarrays(arrays, "gptq_v2").dequantize()
    assert_array_equal(found, codes * tensor.scales[:, groups])


@pytest.mark.parametrize(
    ("columns", "width", "stated"), [(576, 128, None), (64, 64, -1), (192, 96, 96), (192, 128, 128)]
)
def test_without_g_idx_the_group_size_is_clear_or_asked_for(columns, width, stated):
    tensor = integers("uint4", (8, columns), width, 0, 15, range(16))
    arrays = tensor.toarrays("gptq")
    del arrays["g_idx"]
    found = lk.Quantized.fromarrays(arrays, "gptq", stated)
    assert_array_equal(found.dequantize(), tensor.dequantize())
    if columns == 192:
        with pytest.raises(lk.LabkitError, match="Pass group_size"):
            lk.Quantized.fromarrays(arrays, "gptq")


@pytest.mark.parametrize(
    ("change", "kind", "cause"),
    [
        ({}, "awq", "do not make a layer of awq"),
        ({}, "marlin", "'marlin' is not a kind"),
        ({"scales": np.ones((32, 2))}, "gptq", "do not make a layer"),
        ({"qzeros": np.ones((2, 5), "i4")}, "gptq", "make it 5"),
        ({"qweight": np.ones((48, 32), "u1")}, "gptq", "qweight must be a matrix of int32"),
        ({"g_idx": np.full(96, 2)}, "gptq", r"groups 0\.\.1"),
        ({"g_idx": np.zeros(95, int)}, "gptq", "each of the 96 inputs"),
    ],
)
def test_arrays_that_make_no_layer(change, kind, cause):
    with pytest.raises(lk.LabkitError, match=cause):
        lk.Quantized.fromarrays(recorded_layer("gptqmodel_4") | change, kind)


@pytest.mark.parametrize("case", lines("scale_tiles.jsonl"), ids=lambda case: case["rows"])
def test_scale_tiles_are_torchaos(case, device):
    shape = case["rows"], case["scale_columns"]
    codes = np.random.default_rng(4).integers(1, 255, shape, dtype=np.uint8)
    scales = lk.PackedTensor.frombuffer(codes, "e8m0", shape).to(device)
    layout, buffer = lk.scale_tiles(*shape), scales.tobuffer("blackwell")
    tiled = to_cpu(buffer)
    assert tiled.size == lk.cosize(layout) == case["nbytes"]
    assert np.count_nonzero(tiled) == codes.size
    for row, column, byte in case["samples"]:
        assert (layout(row, column), tiled[byte]) == (byte, codes[row, column])
    again = lk.PackedTensor.frombuffer(buffer, "e8m0", shape, order="blackwell")
    assert again.tobytes() == codes.tobytes()


def test_scale_tiles_refuse_unpadded_bytes_and_values():
    with pytest.raises(lk.LabkitError, match=r"\(128, 4\), which take 512 bytes"):
        lk.PackedTensor.frombuffer(bytes(300), "e4m3", (100, 3), order="blackwell")
    with pytest.raises(lk.LabkitError, match="one-byte scales"):
        lk.pack(np.ones((128, 4)), "e2m1").tobuffer("blackwell")


@pytest.mark.parametrize("name", GGUF_TYPES)
@pytest.mark.parametrize("shape", [(256, 512), (256, 2, 512)])
def test_a_buffers_rows_give_away_a_reversed_shape(name, shape):
    data = gguf.quantize(np.zeros(shape, np.float32), gguf.GGMLQuantizationType[name])
    with pytest.raises(lk.LabkitError, match=r"pass shape\[::-1\]"):
        lk.Quantized.frombuffer(data, name, shape[::-1])
    assert lk.Quantized.frombuffer(data, name, shape).shape == shape
    assert lk.Quantized.frombuffer(data.ravel(), name, shape[::-1]).shape == shape[::-1]


@pytest.mark.parametrize(
    ("format", "options", "cause"),
    [
        ("Q4_0", {}, 'Pad the rows, or use "int4", "block", block=32'),
        ("TQ2_0", {"block": np.array([1, 32])}, 'use "ternary", "block", block=256'),
        ("mxfp4", {"scale": "mx"}, 'use "e2m1", "mx"'),
        (gguf.GGMLQuantizationType.Q4_K, {}, "'Q4_K' is not a format"),
        ("int4", {"scale": "block", "block": -1}, 'got -1. For whole rows, use scale="row"'),
        ("int4", {"scale": "block", "block": 1.5}, "block is a length"),
    ],
)
def test_other_programs_habits_are_shown_the_way_out(format, options, cause):
    with pytest.raises(lk.LabkitError, match=cause):
        lk.quantize(np.ones((2, 50)), format, **options)
