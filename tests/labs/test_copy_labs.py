import pytest

from labkit import Layout, Swizzle, show
from labkit.analysis import plan_copy
from labkit.bench.confirm import SPLIT, WHOLE, confirm_copy
from labkit.bench.suites.copies import COPY, SUITE, SWEEPS
from labkit.cuda import gpu_available
from labkit.labs import copy_plan, copy_sweep, workbench


@pytest.mark.parametrize(
    ("control", "value", "bits", "kind"),
    [
        ("src_padding", 2, 64, "stride"),
        ("dst_padding", 1, 32, "stride"),
        ("src_step", 2, 32, "common run"),
        ("dst_order", "column-major", 32, "common run"),
        ("align_bytes", 8, 64, "pointer"),
        ("swizzle_base", 1, 64, "swizzle"),
    ],
)
def test_each_control_narrows_the_plan(control, value, bits, kind):
    lab = copy_plan.lab()
    assert lab.prediction.vector_bits == 128
    lab.controls[control].value = value
    assert (lab.prediction.vector_bits, lab.prediction.limited_by) == (bits, (kind,))
    assert f"{kind} allows" in lab.prediction_view.value


def test_a_bad_shape_is_shown_in_place():
    lab = copy_plan.lab()
    lab.controls["rows"].value = 0
    assert "at least 1" in lab.prediction_view.value and lab.button.disabled


def test_the_picture_shows_the_recast_that_fails():
    six = Layout((2, 3), (1, 2))
    picture = show(plan_copy(six, six, 32)).html
    assert "recast to 128" in picture and "2 elements past the end" in picture


@pytest.mark.nvrtc
def test_the_button_shows_the_sass():
    lab = copy_plan.lab(align_bytes=8)
    lab.button.click()
    assert lab.error is None and "STG.E.64" in lab.result_view.value


@pytest.mark.parametrize("sweep", SWEEPS)
def test_each_sweep_has_a_recorded_figure_for_each_plan(sweep):
    figures = SUITE.recorded().only(sweep).measurements
    assert [each.name for each in figures] == [*copy_sweep.lab(sweep=sweep).prediction, COPY]


@pytest.mark.nvrtc
def test_a_sweep_shows_its_instructions_and_bandwidth():
    lab = copy_sweep.lab(sweep="stride")
    lab.button.click()
    assert lab.error is None and "STG.E.128" in lab.result_view.value
    bandwidth = lab.result.bandwidth if gpu_available() else lab.result.recorded
    assert [each.name for each in bandwidth.measurements] == [*lab.prediction, COPY]


def test_the_workbench_follows_its_text():
    lab = workbench.lab()
    assert lab.prediction.banks.swizzle == Swizzle(3, 3, 3)
    lab.controls["text"].value = "(32,32):(ld,1) // <script>"
    assert "ld=" in str(lab.error) and "<script>" not in lab.prediction_view.value
    lab.controls["values"].value = "ld=33"
    assert lab.error is None and not lab.prediction.needs_a_fix
    lab.controls["other"].value = "(32,32):(1,32)"
    lab.controls["direction"].value = "to the other"
    assert lab.prediction.copy.dst == Layout((32, 32))


def test_the_workbench_confirms_the_fix():
    lab = workbench.lab()
    lab.button.click()
    banks = lab.result.banks if gpu_available() else lab.result.recorded
    assert [request.cycles for request in banks.requests] == [4, 32, 4, 4]
    assert banks.provenance in str(lab.result)


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.parametrize(
    ("src", "dst", "element_bits", "names"),
    [
        (Layout((6, 9), (1, -8)), Layout((6, 9), (1, 12)), 32, [WHOLE, SPLIT]),
        (Layout((64, 64), (64, 1)), Layout((64, 64)), 6, [WHOLE]),
    ],
)
def test_any_tile_can_be_timed(src, dst, element_bits, names):
    bandwidth = confirm_copy(plan_copy(src, dst, element_bits)).bandwidth
    assert [each.name for each in bandwidth.measurements] == [*names, COPY]
