import pytest

from labkit import LabkitError
from labkit.labs import float_addition, float_bits, float_rounding, packed_bits


def test_flipping_bits():
    lab = float_bits.lab()
    assert lab.prediction.value == 1.5
    lab.controls["bit7"].value = True
    assert lab.prediction.value == -1.5
    lab.controls["format"].value = "e2m1"
    assert (lab.prediction.value, lab.error) == (-2, None)
    assert [lab.controls[f"bit{n}"].disabled for n in (3, 4)] == [False, True]


def test_a_scale_rescues_small_values():
    lab = float_rounding.lab(log2_size=-16)
    assert lab.prediction.became_zero == lab.prediction.count
    lab.controls["scale"].value = "tensor"
    assert lab.prediction.relative_norm < 0.03
    lab.controls["rounding"].value = "toward_zero"
    assert lab.prediction.mean_growth < -0.03
    lab.controls["rounding"].value = "stochastic"
    assert abs(lab.prediction.mean_growth) < 0.003
    lab.controls["seed"].value = -1
    assert isinstance(lab.error, LabkitError)


def test_overflow_without_saturation():
    lab = float_rounding.lab(data="every size")
    assert lab.prediction.became_nonfinite == 0
    lab.controls["saturate"].value = False
    assert (lab.prediction.became_nonfinite > 0, lab.error) == (True, None)
    assert lab.prediction.relative_norm == float("inf")


def test_adding_typed_numbers():
    lab = float_addition.lab(numbers="1, \N{MINUS SIGN}0.0001")
    assert lab.prediction.value == 1
    lab.controls["rounding"].value = "toward_zero"
    assert lab.prediction.value == 0.875
    lab.button.click()
    assert lab.error is None
    for text in ("", "1", "1 2 3", "1, nan", "1, 1e9", "a, b", "1, " + "9" * 30):
        lab.controls["numbers"].value = text
        assert isinstance(lab.error, LabkitError), text


@pytest.mark.gpu
def test_the_gpu_adds_as_predicted():
    lab = float_addition.lab()
    lab.button.click()
    assert lab.result.codes == {"scalar": 0x49, "vectorized": 0x49}
    assert lab.error is None


def test_the_packing_lab_takes_minifloats():
    lab = packed_bits.lab(values="0.4, -7", dtype="e2m1", overflow="clip")
    assert list(lab.prediction.packed_reading) == [
        0.5,
        -6,
    ]
