import numpy as np
import pytest

from labkit.formats import element_type


@pytest.fixture(scope="session", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """Runs a test on NumPy storage and on CuPy storage."""
    return request.param


@pytest.fixture(scope="session")
def random_values():
    """Makes seeded values that cover an element type's whole range."""

    def make(dtype, shape, seed=0):
        kind = element_type(dtype)
        values = np.random.default_rng(seed).integers(kind.min, kind.max + 1, shape)
        return np.asarray(values).astype(kind.value_dtype)

    return make


@pytest.fixture(scope="session")
def reference_bytes():
    """The stored format, straight from its definition: each value's bits, lowest first."""

    def encode(values, bits):
        each_bit = (np.ravel(values).astype(np.int64)[:, None] >> np.arange(bits)) & 1
        return np.packbits(each_bit.ravel(), bitorder="little").tobytes()

    return encode
