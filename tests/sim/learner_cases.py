"""Inputs and right answers for learner_kernels.cu. Each case takes a way to run a kernel."""

import math
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from labkit import Kernel

CASES = []


@cache
def kernel(name):
    return Kernel(Path(__file__).with_name("learner_kernels.cu"), name)


def case(check):
    """A case is named after its kernel. `run(grid, block, args)` launches or simulates that."""
    CASES.append(check)
    return check


def integers(low, high, shape, dtype=np.int32):
    return np.random.default_rng(0).integers(low, high, shape).astype(dtype)


@case
def saxpy(run):
    x, y = integers(-99, 99, (2, 1000), np.float32)
    expected = 2.5 * x + y
    run(3, 100, (2.5, x, y, 1000))
    assert_array_equal(y, expected)


@case
def coordinates(run):
    out = np.zeros((2, 3, 4, 3, 5, 7, 6), np.int32)
    run((4, 3, 2), (7, 5, 3), (out,))
    assert_array_equal(out, np.moveaxis(np.indices(out.shape[:-1]), 0, -1))


@case
def tiled_matmul(run):
    a, b, c = integers(-9, 9, (3, 37, 37), np.float32)
    run((3, 3), (16, 16), (a, b, c, 37))
    assert_array_equal(c, a @ b)


@case
def tree_sum(run):
    x, total = integers(-99, 99, 20_001), np.zeros(1, np.int32)
    run(79, 256, (x, total, x.size), shared_bytes=1024)
    assert total[0] == x.sum()


@case
def warp_scan(run):
    x = integers(-99, 99, (4, 32))
    expected = x.cumsum(axis=1)
    run(2, 64, (x,))
    assert_array_equal(x, expected)


@case
def warp_tools(run):
    x, out = integers(-5, 6, (2, 2, 32)), np.zeros((2, 2, 32, 9), np.int32)
    run(2, 64, (x, out))
    for block, warp, lane in np.ndindex(x.shape):
        values = x[block, warp].tolist()
        expected = [
            values[lane // 8 * 8 + 3],
            values[lane + 3 if lane % 16 < 13 else lane],
            values[lane ^ 5],
            sum(1 << n for n, value in enumerate(values) if value % 2),
            sum(1 << n for n, value in enumerate(values) if value == values[lane]),
            max(values[:16] if lane < 16 else values[16:]),
            sum(values),
            1,
            (x[block] > 0).sum(),
        ]
        assert_array_equal(out[block, warp, lane], np.array(expected).astype(np.int32))


@case
def warp_reverse(run):
    x = integers(0, 999, (4, 32))
    expected = x[:, ::-1].copy()
    run(2, 64, (x,))
    assert_array_equal(x, expected)


@case
def histogram(run):
    x, counts = integers(0, 256, 3001, np.uint8), np.zeros(256, np.uint32)
    run(3, 96, (x, counts, x.size))
    assert_array_equal(counts, np.bincount(x, minlength=256))


@case
def atomics(run):
    x = integers(-9, 9, 93)
    ints, floats, halves = np.zeros(5, np.int32), np.zeros(2, np.float32), np.zeros(2, np.float16)
    run(3, 31, (x, ints, floats, halves))
    assert ints.tolist() == [x.min(), x.max(), np.bitwise_xor.reduce(x), 3, 7]
    assert floats.tolist() == [x.sum(), x.max()]
    assert halves.tolist() == [93, x.sum()]


@case
def locked_sum(run):
    lock, total = np.zeros((2, 1), np.int32)
    run(2, 40, (lock, total))
    assert total[0] == sum(range(80))


@case
def collatz(run):
    def steps(value):
        count = 0
        while value != 1 and count < 100:
            value, count = 3 * value + 1 if value % 2 else value // 2, count + 1
        return count

    x, out = np.arange(1, 129), np.zeros(128, np.int32)
    run(2, 64, (x, out))
    assert out.tolist() == [steps(value) for value in range(1, 129)]


@case
def sort_rows(run):
    x = integers(-999, 999, (50, 21), np.int16)
    expected = np.sort(x)
    run(2, 25, (x, 21))
    assert_array_equal(x, expected)


@case
def blur(run):
    x, y = integers(0, 99, (2, 70), np.float32)
    run(2, 64, (x, y, 70, 3))
    assert_array_equal(y, np.convolve(np.pad(x, 1, "edge"), [0.25, 0.5, 0.25], "valid"))


@case
def calls(run):
    table, other = integers(0, 99, (2, 5))
    out = np.zeros(40, np.int32)
    run(1, 40, (table, other, out))
    rows = [10 * table if thread % 2 else other for thread in range(40)]
    assert out.tolist() == [row[n % 5] - row[4 - n % 5] + other[0] for n, row in enumerate(rows)]


@case
def cases(run):
    x, y = np.arange(64, dtype=np.int32) % 8, np.full(64, 45, np.int32)
    run(1, 64, (x, y))
    assert y.tolist() == [7, 138, 135, 5, 4, 45, -1, -1] * 8


@case
def unpack_nibbles(run):
    out = np.zeros((256, 2), np.int8)
    run(1, 256, (np.arange(256, dtype=np.uint8), out))
    signed = [*range(8), *range(-8, 0)]
    assert out.tolist() == [[low, high] for high in signed for low in signed]


@case
def softmax(run):
    x, y = integers(-50, 50, (2, 3, 128), np.float32) / 8
    run(3, 32, (x, y))
    assert_allclose(y, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)


def _check_functions(run, dtype, tolerance):
    x, y = np.geomspace(0.01, 1e10, 64).astype(dtype), np.zeros((64, 12), dtype)
    run(1, 64, (x, y))
    expected = [
        (
            *(math.sin(v), math.cos(v), math.tanh(v), math.log(v), v**1.5, v**-0.5),
            *(math.floor(v + 0.5), math.fmod(v, 0.75), math.atan2(v, 2), math.exp(-v)),
            *(math.floor(-v), math.erf(v)),
        )
        for v in x.tolist()
    ]
    assert_allclose(y, expected, rtol=tolerance, atol=np.finfo(dtype).tiny)


@case
def float_functions(run):
    _check_functions(run, np.float32, 1e-6)


@case
def double_functions(run):
    _check_functions(run, np.float64, 2e-15)


@case
def halves(run):
    x = integers(-999, 999, (64, 2), np.float16) / np.float16(7)
    y, z = np.zeros_like(x), np.zeros(64, np.uint16)
    run(1, 64, (x, np.float16(0.3), y, z))
    exact = x.astype(float) * float(np.float16(0.3)) + x[:, ::-1]
    assert_array_equal(y, np.maximum(exact.astype(np.float16), -x))
    low = x[:, 0].astype(ml_dtypes.bfloat16)
    assert_array_equal(z, np.where(x[:, 0] < x[:, 1], low * low, low + low).view(np.uint16))


@case
def quantize(run):
    x = (np.geomspace(1e-6, 1e6, 256) * np.resize([1, -1], 256)).astype(np.float32)
    codes, back = np.zeros(256, np.uint8), np.zeros(256, np.float32)
    run(1, 256, (x, codes, back))
    assert_array_equal(codes, x.clip(-448, 448).astype(ml_dtypes.float8_e4m3fn).view(np.uint8))
    assert_array_equal(back, x.clip(-57344, 57344).astype(ml_dtypes.float8_e5m2).astype(float))
