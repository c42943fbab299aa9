import numpy as np
import pytest

import labkit as lk
from labkit.viz.stored import stored_grids

X = np.random.default_rng(0).normal(size=(32, 512)).astype(np.float32)


def layer(bits, **options):
    rng = np.random.default_rng(bits)
    codes, zeros = rng.integers(0, 2**bits, X.shape), rng.integers(0, 2**bits, (32, 4))
    values, scales = lk.pack(codes, f"uint{bits}"), X[:, :4].astype(np.float16)
    return lk.Quantized.from_parts(values, scales, 128, zero_points=zeros, **options)


def labels(grids):
    return [cell.label for grid in grids for row in grid.cells for cell in row if cell]


def assert_bytes_are(grids, data):
    drawn = [label.split() for label in labels(grids) if label.startswith("byte ")]
    assert drawn
    assert [int(value) for *_, value in drawn] == [data[int(at)] for _, at, _, _ in drawn]


def worked(grid):
    elements = [int(label.strip("[]")) for label in grid.column_labels]
    return np.array(elements), [float(cell.hover) for cell in grid.cells[-1]]


@pytest.mark.parametrize(
    ("name", "first"), [("Q4_0", 416), ("Q8_0", 416), ("MXFP4", 416), ("TQ2_0", 256), ("I2_S", 384)]
)
def test_a_block_shows_its_true_bytes_and_values(name, first):
    if name == "I2_S":
        tensor = lk.Quantized.from_parts(lk.pack(np.sign(X), "int2"), np.float32(0.3))
    else:
        tensor = lk.quantize(X, name)
    grids = stored_grids(tensor, name, 5, 420, words=4)
    assert_bytes_are(grids, tensor.tobytes(name))
    elements, values = worked(grids[-1])
    assert values == tensor.dequantize()[5, first + elements].tolist()
    assert name in lk.show(tensor, stored_as=name.lower(), at=(5, 420)).description


@pytest.mark.parametrize(
    ("kind", "tensor"),
    [("awq", layer(4)), ("gptq", layer(3, column_order=np.argsort(X[0]))), ("gptq_v2", layer(8))],
)
def test_a_layer_shows_its_true_bytes_and_values(kind, tensor):
    *parts, sums = stored_grids(tensor, kind, 21, 420, words=4)
    for grid, array in zip(parts, tensor.toarrays(kind).values(), strict=False):
        assert_bytes_are([grid], array.tobytes())
    elements, values = worked(sums)
    place = (elements, 420) if kind == "awq" else (21, elements)
    assert values == tensor.dequantize()[place].tolist()


def test_a_tile_shows_each_of_its_scales_and_its_padding():
    tensor = lk.quantize(np.tile(X[:, :192], (5, 1)), "e2m1", "mx")
    tile, scale = stored_grids(tensor, "blackwell", 130, 170, words=4)
    assert set(labels([tile])) == {"", *(f"{r},{c}" for r in range(128, 160) for c in (4, 5))}
    assert (tile.cells[2][1].label, tile.cells[2][1].outlined) == ("130,5", True)
    assert_bytes_are([scale], tensor.scales.tobytes("blackwell"))


def test_negative_and_zero_scales_are_drawn():
    tensor = lk.Quantized.from_parts(lk.pack([[1, 2, 3]], "int4"), np.float16([[-2, 0, np.inf]]), 1)
    assert all(f">{text}<" in lk.show(tensor).content.decode() for text in ("-2", "inf"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"stored_as": "Q4_K"}, "stored_as is one of"),
        ({"stored_as": "Q4_0"}, "without change"),
        ({"stored_as": "blackwell"}, "one-byte scales"),
        ({"stored_as": "awq", "at": (32, 0)}, "The row"),
        ({"stored_as": "awq", "at": 3}, "row, column"),
    ],
)
def test_what_cannot_be_drawn(options, cause):
    with pytest.raises(lk.LabkitError, match=cause):
        lk.show(layer(4), **options)
