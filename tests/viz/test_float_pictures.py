from xml.etree import ElementTree

import numpy as np
import pytest

from labkit import LabkitError, show
from labkit.formats import FLOAT_TYPES
from labkit.formats.addition_steps import trace_addition
from labkit.formats.fields import bit_fields
from labkit.packed import pack, quantize
from labkit.packed.rounding_error import rounding_errors


def text_of(thing, **options):
    return " ".join(ElementTree.fromstring(show(thing, **options).content).itertext())


@pytest.mark.parametrize("kind", FLOAT_TYPES, ids=str)
def test_every_formula_comes_to_the_value_of_its_code(kind):
    for code in np.flatnonzero(np.isfinite(kind.values)):
        formula = str(bit_fields(code, kind)).split(" = ")[0]
        assert eval(formula.replace("x", "*").replace("^", "**")) == kind.values[code]
    assert str(bit_fields(1, kind)) in text_of(bit_fields(1, kind))
    assert show(kind).content.startswith(b"\x89PNG")


def test_an_addition_that_overflows():
    assert "overflows to inf" in text_of(trace_addition(0x7B, 0x7B))


def test_scales_are_drawn_at_any_size():
    assert "nan" in text_of(quantize([[np.nan], [1.0]], "e2m1", "mx"))
    assert "nan" in text_of(quantize(np.nan, "e2m1"))
    assert "0 x 1 row scales" in text_of(quantize(np.ones((0, 3)), "e4m3", "row"))
    assert "Rows 0..15 of 900" in text_of(quantize(np.ones((900, 300)), "e4m3", "block"))


def test_a_packed_tensor_shows_its_values():
    assert "[1]=nan" in text_of(pack([1.5, np.nan], "e4m3"))


def test_rounding_errors_count_what_was_lost():
    values = [17, -1e-4, 1000, 0, np.nan]
    errors = rounding_errors(values, pack(values, "e4m3", saturate=False))
    assert (errors.count, errors.became_zero, errors.became_nonfinite) == (3, 1, 1)
    assert (errors.relative_norm, errors.median_relative) == (np.inf, 1)
    assert "Error infinite in norm, 100.00% for the median value." in str(errors)
    kept = rounding_errors(values[:2], pack(values[:2], "e4m3"))
    assert kept.median_relative == pytest.approx((1 / 17 + 1) / 2)
    assert kept.mean_growth == pytest.approx(-kept.median_relative)
    assert "1 became zero" in show(errors).description
    assert "Of 0 values" in show(rounding_errors([0], pack([0], "e4m3"))).description
    with pytest.raises(LabkitError, match="shape"):
        rounding_errors([1, 2], pack([1], "e4m3"))
