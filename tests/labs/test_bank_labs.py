import pytest

import labkit as lk
from labkit.labs import strided_request, swizzle_solver, tile_access, transpose


def move(lab, **values):
    for name, value in values.items():
        lab.controls[name].value = value
    return lab.prediction


def test_the_stride_lab_follows_its_controls():
    lab = strided_request.lab()
    assert move(lab, stride=24).ways == 8
    assert move(lab, banks=4).ways == 4
    assert move(lab, banks=32, width=16, stride=1).wavefronts == 4


def test_padding_and_swizzling_by_hand():
    lab = tile_access.lab()
    assert lab.prediction.report.ways == 32
    assert move(lab, padding=1).report.conflict_free
    move(lab, vector=4)
    assert "misaligned" in str(lab.error)
    assert move(lab, padding=0, bits=3, base=2, shift=3).report.conflict_free
    assert move(lab, request=11).request == 3
    assert "Request 3 of 0..7" in lab.prediction_view.value


def test_the_solver_lab_gives_code_to_copy():
    lab = swizzle_solver.lab()
    assert "composition(Swizzle&lt;3,3,3&gt;" in lab.prediction_view.value
    assert move(lab, columns=32).swizzle == lk.Swizzle(2, 3, 3)


def test_only_the_shared_rung_has_conflicts():
    lab = transpose.lab()
    assert [move(lab, rung=rung).ways for rung in transpose.TILES] == [32, 1, 1, 1]


@pytest.mark.parametrize("module", [strided_request, tile_access, swizzle_solver, transpose])
def test_with_no_gpu_the_first_run_shows_recorded_figures(no_gpu, module):
    lab = module.lab()
    lab.button.click()
    assert lab.error is None
    assert lab.result.recorded.provenance.startswith("recorded")


def test_a_matrix_of_no_rows_is_refused_before_the_button():
    lab = transpose.lab(rows=0)
    assert "rows is 0" in lab.prediction_view.value and lab.button.disabled


def test_with_no_gpu_other_addresses_get_no_figure(no_gpu):
    lab = strided_request.lab(stride=7)
    lab.button.click()
    assert lab.result.recorded is None
    assert "needs a GPU" in lab.result_view.value


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.parametrize("module", [strided_request, tile_access, swizzle_solver, transpose])
def test_the_button_measures_on_the_gpu(module):
    lab = module.lab()
    lab.button.click()
    assert lab.error is None
    assert lab.result.provenance.startswith("recorded when this ran")
