import numpy as np
import pytest

from labkit.errors import LabkitError
from labkit.formats.addition_steps import trace_addition
from labkit.formats.minifloats import E5M2
from labkit.packed import encode


@pytest.mark.parametrize("rounding", ["nearest_even", "toward_zero"])
def test_every_finite_pair_gives_the_exact_sum_rounded_once(rounding):
    finite = np.flatnonzero(np.isfinite(E5M2.values)).tolist()
    values = E5M2.values[finite].astype(np.float64)
    expected = encode(values[:, None] + values, E5M2, saturate=False, rounding=rounding)
    found = [[trace_addition(a, b, rounding).code for b in finite] for a in finite]
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("code", [0x7C, 0xFF, 256, -1])
def test_other_codes_are_refused(code):
    with pytest.raises(LabkitError, match="finite e5m2"):
        trace_addition(code, 0)
