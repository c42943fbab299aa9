import pytest

from labkit import LabkitError
from labkit.cuda import current_gpu
from labkit.labs import algebra, fragments, layouts
from labkit.layout.atoms import OLD_ONE_BIT_LAYOUTS


def test_the_layout_lab_follows_an_index():
    lab = layouts.lab()
    lab.controls["index"].value = 21
    assert "(1,(1,2)), at offset 1*2 + 1*1 + 2*8 = 19" in str(lab.prediction)
    lab.controls["stride"].value = ""
    assert lab.prediction.offset == 21


def test_the_layout_labs_sum_is_true_under_a_swizzle():
    lookup = layouts.predict(layouts.Params("Sw<1,0,1> o (4,2)", "(1,4)", index=2))
    assert "2*1 + 0*4 = 2, which the swizzle moves to 3." in str(lookup)


def test_a_warpgroups_tile_is_drawn_where_the_thread_is():
    lab = fragments.lab(atom="SM90_64x64x32_F32E4M3E4M3_RS_TN", operand="c", thread=100)
    assert "(49,0): thread 100, value 0" in lab.prediction_view.value
    assert "Rows 48..63 of 64" in lab.prediction_view.value


def test_the_layout_lab_moves_its_window_to_the_index():
    lab = layouts.lab(shape="(1000,1000)", stride="(1000,1)", index=999_999, by="bank")
    assert "(999,999): offset 999999" in lab.prediction_view.value


@pytest.mark.parametrize(
    ("control", "value", "reason"),
    [
        ("stride", "(2,1)", "shape is a tuple"),
        ("index", 24, "out of range"),
        ("shape", "<b>", "<mark>&lt;</mark>"),
    ],
)
def test_the_layout_lab_shows_errors_in_place(control, value, reason):
    lab = layouts.lab()
    lab.controls[control].value = value
    assert isinstance(lab.error, LabkitError) and reason in lab.prediction_view.value


@pytest.mark.parametrize("operation", algebra.OPERATIONS)
@pytest.mark.parametrize("b", ["(2,4):(1,2)", "(8,8)", "<2:2, 4>", "32", "(_, 2)", "ptr[8b](0x0)"])
def test_the_algebra_lab_answers_or_explains(operation, b):
    lab = algebra.lab(operation=operation, a="(4,8):(8,1)", b=b)
    assert isinstance(lab.error, LabkitError) or "Result: " in lab.prediction_view.value


def test_the_algebra_lab_shows_a_result_and_a_refusal():
    lab = algebra.lab()
    assert str(lab.prediction.steps.result) == "((2,2),3):((24,2),8)"
    lab.controls["b"].value = "4:4"
    assert lab.error is None and "Refused: " in lab.prediction_view.value


def test_the_fragment_lab_draws_every_atom_of_its_menu():
    lab = fragments.lab(operand="c")
    for name in fragments.MENU:
        lab.controls["atom"].value = name
        assert lab.error is None and lab.prediction.check.wrong == 0


def test_the_fragment_lab_takes_any_atom_by_name():
    lab = fragments.lab(operand="b", name="MMA_Atom<SM90_64x200x16_F32BF16BF16_RS<>>")
    assert lab.error is None and lab.prediction.fragments.shape == (200, 16)
    assert lab.controls["atom"].disabled
    lab.controls["name"].value = "SM90_64x200x32_S32S8S8_RS_TN"
    assert "Try SM90_64x208x32_S32S8S8_RS_TN" in str(lab.error)


@pytest.mark.nvrtc
def test_without_a_gpu_a_wrong_layout_is_as_wrong_on_the_simulator(no_gpu):
    lab = fragments.lab(layout=str(OLD_ONE_BIT_LAYOUTS["a"]))
    assert lab.prediction.check.wrong > 64
    lab.button.click()
    assert lab.result.runs[0].detail.wrong == lab.prediction.check.wrong
    assert lab.result.runs[0].detail.origin == "simulated"


@pytest.mark.nvrtc
@pytest.mark.parametrize("name", ["SM90_64x16x16_F32F16F16_SS", "SM90_U16x4_STSM_T"])
def test_without_a_gpu_hoppers_atoms_run_on_the_simulator(no_gpu, name):
    lab = fragments.lab(name=name)
    lab.button.click()
    assert lab.result.runs[0].detail.wrong == 0


@pytest.mark.gpu
def test_the_fragment_lab_measures_what_it_predicts():
    lab = fragments.lab(atom="SM80_16x8x8_F32F16F16F32_TN", layout="(32,4):(1,32)")
    lab.button.click()
    assert lab.error is None and current_gpu().name in lab.result.check.origin
    assert lab.result.check.wrong == lab.prediction.check.wrong > 0


def test_the_labs_follow_a_coordinate_layout():
    lab = layouts.lab(shape="(4,8)", stride="(_1@1,2@0)", index=9)
    assert str(lab.prediction).endswith("1*(1@1) + 2*(2@0) = (4,1).")
    lab = algebra.lab(operation="zipped_divide", a="ArithTuple(0,8) o (4,6):(1@1,1@0)", b="(2,3)")
    assert lab.error is None and lab.prediction.steps.result(0, (1, 1)) == (3, 10)
