"""The prelude's functions give what NVIDIA's do, or what NumPy does."""

import math
from pathlib import Path

import numpy as np
import pytest

from labkit import Kernel

SOURCE = Path(__file__).with_name("prelude.cu")
EDGES = [0, -0.0, 0.5, 2.5, -1, 448, 464, 465, 57344, 61440, 65520, 1e-8, 3e38, np.inf, -np.inf]


def results(name, values):
    out = np.zeros((32, 64), np.int64)
    assert not Kernel(SOURCE, name).simulate(1, 32, (values, out)).problems
    return out


@pytest.mark.nvrtc
@pytest.mark.parametrize("name", ["integers", "narrow_floats"])
def test_each_intrinsic_gives_the_bits_of_nvidias(name, monkeypatch):
    rng = np.random.default_rng(0)
    values = np.array([0, 1, 2**31, 2**32 - 1, *rng.integers(0, 2**32, 28)], np.uint32)
    if name == "narrow_floats":
        values = np.array([*EDGES, np.nan, *rng.normal(0, 40, 16)], np.float32)
    ours = results(name, values)
    monkeypatch.undo()
    assert np.argwhere(ours != results(name, values)).tolist() == []


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_the_math_library_is_right_to_the_last_few_bits(name, dtype):
    edges = [0, 1, -1, 1e-9, 2, -3, 25, 80, -80, np.inf, -np.inf, np.nan]
    x = np.array([*edges, *np.random.default_rng(0).normal(0, 2, 20)], dtype)
    out = np.zeros((32, 26), dtype)
    assert not Kernel(SOURCE, f"functions<{name}>").simulate(1, 32, (x, out)).problems

    a = x.astype(np.float64)
    names = "exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan asin acos atan sinh cosh tanh"
    with np.errstate(all="ignore"):
        wanted = [getattr(np, each)(a) for each in names.split()]
        wanted += [np.vectorize(math.erf)(a), np.vectorize(math.erfc)(a)]
        wanted += [a**3, a ** float(dtype(0.3)), 1.5**a, np.fmod(a, float(dtype(0.7)))]
        wanted += [np.atan2(a, -2), np.hypot(a, 3), a / 8]
        wanted = np.stack(wanted, axis=1).astype(dtype)
    np.testing.assert_allclose(out, wanted, rtol=3e-7 if name == "float" else 1e-13)
