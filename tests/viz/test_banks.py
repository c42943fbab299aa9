from xml.etree import ElementTree

import pytest

import labkit as lk
from labkit.analysis import Access, bank_conflicts, find_swizzle
from labkit.ops.bank_probe import BankMeasurement, random_requests
from labkit.viz.banks import tile_grid, wavefront_grid
from labkit.viz.canvas.colours import ALARM

TILE = lk.Layout((64, 64), (64, 1))


def texts(picture):
    return " ".join(ElementTree.fromstring(picture.content).itertext())


def test_a_request_has_a_row_for_each_wavefront_and_marks_the_extra_ones():
    for report in random_requests(100, seed=0):
        rows = wavefront_grid(report).cells
        assert len(rows) == report.wavefronts
        assert all(sum(cell.span for cell in row) == 32 for row in rows)
        extra = sum(any(cell.fill == ALARM for cell in row) for row in rows)
        assert extra == report.wavefronts - report.ideal


def test_cells_name_the_lanes_that_they_serve():
    rows = wavefront_grid(bank_conflicts([0, 0, 16, 4], banks=4)).cells
    assert [[cell.label for cell in row] for row in rows] == [
        ["0+", "3", "", ""],
        ["2", "", "", ""],
    ]


@pytest.mark.parametrize("stride", [(64, 1), (1, 64)])
def test_the_window_follows_the_request(stride):
    tile = lk.SwizzledLayout(lk.Swizzle(3, 3, 3), lk.Layout((64, 64), stride))
    report = Access.ldmatrix(tile).conflicts(tile, 16)
    cells = [cell for row in tile_grid(report, 15, None, None).cells for cell in row]
    outlined = sorted(int(cell.label) for cell in cells if cell.outlined)
    assert outlined == sorted(address // 4 % 32 for address in report.request(15).addresses)


@pytest.mark.parametrize(
    "tile",
    [lk.Layout(64, 32), lk.Layout((2**20, 2**20), (2**20, 1)), lk.Layout((4, 8, 2))],
    ids=str,
)
def test_tiles_of_any_rank_and_size_are_drawn(tile):
    solution = find_swizzle(tile, Access([[None], range(32)]), 32)
    for thing in (solution, solution.before[0], solution.before[0].request(0)):
        assert "wavefront" in texts(lk.show(thing))


def test_a_solution_shows_its_derivation_and_names_stay_text():
    access = Access(Access.ldmatrix(TILE).requests, op="ldmatrix", name="<b>&")
    shown = texts(lk.show(find_swizzle(TILE, access, 16)))
    assert "<b>&" in shown and "B = 3" in shown and "^8" in shown


def test_a_request_that_does_not_exist_is_refused():
    with pytest.raises(lk.LabkitError, match="from 0 to 15"):
        lk.show(Access.ldmatrix(TILE).conflicts(TILE, 16), request=16)


@pytest.mark.parametrize("count", [2, 40])
def test_a_measurement_is_drawn_with_its_source(count):
    requests = tuple(random_requests(count, seed=0))
    measurement = BankMeasurement(requests, tuple(1.02 * r.cycles for r in requests), "a test")
    picture = lk.show(measurement)
    assert picture.content.startswith(b"\x89PNG")
    assert "2.0% apart (a test)" in picture.description
