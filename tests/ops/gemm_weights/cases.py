"""Weights of every kind for the tests of `lk.gemm`, and the bound that its results must keep."""

import numpy as np
from ml_dtypes import bfloat16

import labkit as lk
from labkit.cuda import to_cpu
from labkit.formats import element_type
from labkit.formats.scales import ScaleBlocks

TYPES = {"float16": np.float16, "bfloat16": bfloat16}

# The codes, the block, the scales' type, and what else the weights have.
FORMATS = {
    "int4": ("int4", 128, "float32", ""),
    "awq": ("uint4", 64, "float16", "zeros"),
    "gptq3": ("uint3", 32, "bfloat16", "zeros order"),
    "q4_0": ("int4", 32, "float16", "signs"),
    "q8_0": ("int8", 32, "float16", ""),
    "uint8 rows": ("uint8", "row", "float32", "zeros"),
    "uint4 bare": ("uint4", 256, "float32", ""),
    "int5": ("int5", 48, "float32", "zeros"),
    "uint7": ("uint7", 16, "float32", ""),
    "uint2": ("uint2", 16, "float16", "zeros"),
    "int1": ("int1", 64, "float32", ""),
    "ternary": ("int2", "tensor", "float32", ""),
    "tq2_0": ("int2", 256, "float16", ""),
    "nvfp4": ("e2m1", 16, "e4m3", "tensor"),
    "mxfp4": ("e2m1", 32, "e8m0", ""),
    "fp4 rows": ("e2m1", "row", "float32", ""),
    "fp4 blocks": ("e2m1", 64, "float32", "tensor"),
    "mxfp6": ("e2m3", 32, "e8m0", ""),
    "fp6 rows": ("e3m2", "row", "float32", ""),
    "fp8 tiles": ("e4m3", (48, 128), "float32", ""),
    "mxfp8": ("e5m2", 32, "e8m0", ""),
    "odd blocks": ("int4", (3, 7), "float32", "zeros"),
    "blocks of 24": ("int6", 24, "float32", ""),
}


def random_weights(name, n, k, seed=0, size=1.0):
    """Every finite code, under scales that differ from block to block."""
    codes, block, scale_type, extras = FORMATS[name]
    kind, rng = element_type(codes), np.random.default_rng(seed)
    values = kind.decode(np.arange(1 << kind.bits, dtype=np.uint8))
    values = values[np.isfinite(values)]
    scaling, block = (block, None) if isinstance(block, str) else ("block", block)
    shape = ScaleBlocks.checked((n, k), scaling, block).scale_shape

    scales = size * rng.uniform(0.5, 4, shape) / np.abs(values.astype(float)).max()
    if "signs" in extras:
        scales = scales * rng.choice([-1, 1], shape)
    if scale_type in ("e4m3", "e8m0"):
        scales = lk.pack(scales, scale_type)
    else:
        scales = np.asarray(scales).astype(TYPES.get(scale_type, scale_type))
    return lk.Quantized.from_parts(
        lk.pack(rng.choice(values, (n, k)), kind),
        scales,
        block,
        zero_points=rng.choice(values, shape) if "zeros" in extras else None,
        tensor_scale=0.37 if "tensor" in extras else None,
        column_order=rng.permutation(k) if "order" in extras else None,
    )


def activations(shape, dtype="float16", seed=1):
    return np.random.default_rng(seed).standard_normal(shape).astype(TYPES[dtype])


def as_doubles(operand):
    operand = operand.dequantize() if isinstance(operand, lk.Quantized) else operand
    return to_cpu(operand).astype(np.float64)


def assert_product(result, a, b, bias=0.0, exact=False):
    """The documented bound: on tensor cores, two roundings of each weight to a's precision.

    The roundings do not all go one way, so the test allows their root sum of squares a few times.
    """
    x, w, got = as_doubles(a), as_doubles(b), as_doubles(result)
    with np.errstate(invalid="ignore", over="ignore"):
        wanted = x @ w.T + bias
        allowed = 2e-6 * (abs(x) @ abs(w).T)
        if not exact:
            allowed += 4 * _epsilon(a) * np.sqrt((x * x) @ (w * w).T)
        allowed += _epsilon(result) * abs(wanted) + (2**-24 if _epsilon(result) == 2**-11 else 0)
    assert got.shape == wanted.shape
    finite = np.isfinite(wanted)
    np.testing.assert_array_equal(np.isfinite(got), finite)
    excess = abs(got[finite] - wanted[finite]) - allowed[finite]
    assert not (excess > 0).any(), f"{(excess > 0).sum()} of {got.size} are off"


def _epsilon(array):
    name = str(getattr(array, "dtype", "")).removeprefix("torch.")
    return {"float16": 2.0**-11, "bfloat16": 2.0**-8}.get(name, 2.0**-23)
