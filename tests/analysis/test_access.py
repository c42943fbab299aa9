import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit import LabkitError
from labkit.analysis import Access
from labkit.layout import Layout, Pasted, Swizzle, SwizzledLayout

TILE = Layout((64, 64), (64, 1))
TILES = [
    TILE,
    Layout((64, 32)),
    Layout((24, 48), (56, 1)),
    Layout(((8, 2), (32, 2)), ((32, 256), (1, 512))),
    Layout((16, (2, 16)), (16, (256, 1))),
]


@pytest.mark.parametrize("tile", TILES, ids=str)
@pytest.mark.parametrize("pattern", ["rows", "columns", "ldmatrix"])
def test_ready_made_accesses_cover_the_tile_once(tile, pattern):
    access = Access.ldmatrix(tile) if pattern == "ldmatrix" else getattr(Access, pattern)(tile, 8)
    starts = [a for r in access.conflicts(tile, 16).requests for a in r.addresses if a is not None]
    covered = np.add.outer(np.array(starts) // 2, np.arange(8))
    assert sorted(covered.ravel()) == sorted(tile.offsets())


def test_a_shape_is_row_major_and_further_modes_stay_at_zero():
    assert Access.rows((64, 64), 8) == Access.rows(TILE, 8)
    staged = Layout((64, 64, 3), (64, 1, 4096))
    assert Access.ldmatrix(staged).conflicts(staged, 16).wavefronts == 512
    assert Access.rows(Layout(32, 32)).conflicts(Layout(32, 32), 32).ways == 32


def test_a_matrix_request_is_sized_to_the_tile():
    assert Access.ldmatrix((8, 16)).op == "ldmatrix.x2"
    assert Access.ldmatrix((24, 8), op="stmatrix.trans").op == "stmatrix.x1.trans"


def test_a_thread_value_layout_gives_one_request_a_warp_and_vector():
    copy = Layout(((8, 16), 8), ((128, 1), 16))  # 128 threads, 8 to a row of 64
    access = Access.from_thread_value(copy, (16, 64), vector=8, op="store")
    assert access.requests == Access.rows((16, 64), 8).requests

    accumulator = Layout(((4, 8), (2, 2)), ((32, 1), (16, 8)))  # of an m16n8 MMA
    access = Access.from_thread_value(accumulator, (16, 8), vector=2)
    assert access.requests[1] == tuple((8 + lane // 4, 2 * (lane % 4)) for lane in range(32))


def test_every_spelling_of_a_coordinate_gives_the_same_addresses():
    tile = Layout((4, (2, 4)), (8, (4, 1)))
    spellings = [(1, 3), [1, 3], (1, (1, 1)), 13, np.int32(13), np.array([1, 3])]
    (request,) = Access([spellings]).conflicts(tile, 32).requests
    assert request.addresses[:6] == (4 * 13,) * 6


def test_the_element_width_may_come_with_the_layout():
    pasted = TILE.with_pasted(Pasted(element_bits=16))
    assert Access.ldmatrix(pasted).conflicts(pasted).ways == 8


def test_lanes_that_share_a_byte_share_a_word():
    tile = Layout((32, 1024), (1024, 1))
    assert Access.rows(tile).conflicts(tile, 1).conflict_free
    assert Access.columns(tile).conflicts(tile, 1).ways == 32


@given(st.data(), st.sampled_from([1, 4, 8, 16, 32, 64]), st.sampled_from([2, 4, 5, 32]))
def test_totals_are_the_sums_of_the_single_requests(data, element_bits, banks):
    vector = data.draw(st.sampled_from([v for v in (1, 2, 4, 8) if v * element_bits <= 128]))
    lane = st.none() | st.tuples(st.integers(0, 7), st.integers(0, 3).map(lambda c: c * vector))
    requests = data.draw(st.lists(st.lists(lane, min_size=1, max_size=32), max_size=3))
    access = Access([*requests, [(0, 0)]], vector, data.draw(st.sampled_from(["load", "store"])))
    report = access.conflicts(TILE, element_bits, banks)
    assert report.wavefronts == sum(request.wavefronts for request in report.requests)
    assert report.ideal == sum(request.ideal for request in report.requests)
    assert report.ways == report.requests[report.worst_request].ways


def test_the_text_names_the_worst_request_and_its_lanes():
    text = str(Access.ldmatrix(TILE).conflicts(TILE, 16))
    assert "8-way, 512 wavefronts (ideal 64)" in text
    assert "lanes 0-7 need 8 different words from banks 0-3" in text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Access([]), "no active lane"),
        (lambda: Access([1, 2]), "a list of requests"),
        (lambda: Access([[(0.5, 0)]]), "must be an integer"),
        (lambda: Access([itertools.count()]), "1 to 1024"),
        (lambda: Access(itertools.repeat([None] * 1024)), "262,144 in all"),
        (lambda: Access.rows((2**20, 2**20)), "one shared-memory tile"),
        (lambda: Access.rows((4, 6), 4), "do not divide"),
        (lambda: Access.ldmatrix((4, 64)), "multiple of 8"),
        (lambda: Access.ldmatrix((8, 8), op="ldmatrix.x4"), "Use .x1"),
        (lambda: Access.from_thread_value(Layout((32, 4)), (8, 8)), "the tile that it partitions"),
        (lambda: Access.from_thread_value(Layout((2, 2)), (2, 4), 4), "do not divide"),
        (lambda: Access.from_thread_value(Layout((4, 2)), (4, 4), 2).conflicts(TILE), "how wide"),
        (lambda: Access.from_thread_value(Layout((2, 2)), (4, 4), 2), "no vector"),
        (lambda: Access([[(64, 0)]]).conflicts(TILE, 16), r"out of range.*\(64,64\):\(64,1\)"),
        (lambda: Access([[(0, 0, 0)]]).conflicts(TILE, 16), "does not nest"),
        (lambda: Access([[(0, 4)]], 8).conflicts(TILE, 16), "misaligned"),
        (lambda: Access([[(0, 4)]], 4).conflicts(Layout((2, 6), (6, 1)), 16), "past the end"),
        (lambda: Access([[(0, 0)]], 16).conflicts(TILE, 16), "256 bits"),
        (lambda: Access([[(0, 0)]], 2).conflicts(Layout((4, 4), (2, 8)), 16), "stride 1"),
        (lambda: Access([[(0, 0)]]).conflicts(TILE, 6), "power of two"),
        (lambda: Access([[1]]).conflicts(Layout(4, -1), 32), "positive strides"),
        (
            lambda: Access.ldmatrix(TILE).conflicts(SwizzledLayout(Swizzle(3, 0, 6), TILE), 16),
            "splits the vector",
        ),
    ],
)
def test_refuses_with_the_reason(call, message):
    with pytest.raises(LabkitError, match=message):
        call()


@pytest.mark.parametrize("walk", [Access.rows, Access.columns])
@pytest.mark.parametrize(("vector", "op"), [(1, "load"), (4, "load"), (4, "store"), (8, "store")])
def test_a_ready_made_access_equals_its_coordinates_typed_out(walk, vector, op):
    tile = Layout((24, 32), (40, 1))
    made = walk(tile, vector, op)
    typed = Access([list(request) for request in made.requests], vector, op, made.name)
    assert (made, hash(made)) == (typed, hash(typed))
    report = made.conflicts(tile, 16)
    assert report == typed.conflicts(tile, 16)
    assert report.wavefronts == sum(request.wavefronts for request in report.requests)
    with pytest.raises(LabkitError, match="Request"):
        made.conflicts(Layout((16, 32), (32, 1)), 16)


@pytest.mark.parametrize("sweep", [Access.rows, Access.columns])
@pytest.mark.parametrize("op", ["load", "store"])
@pytest.mark.parametrize("element_bits", [8, 32, 64, 128])
@pytest.mark.parametrize("shape", [(1, 5), (3, 11), (7, 9), (13, 17)])
def test_a_sweep_whose_last_request_is_short_costs_the_sum_of_its_requests(
    sweep, op, element_bits, shape
):
    tile = Layout(shape, (64, 1))
    access = sweep(tile, op=op)
    assert sum(map(len, access.requests)) == tile.size
    report = access.conflicts(tile, element_bits)
    assert report.requests == Access(access.requests, op=op).conflicts(tile, element_bits).requests
    assert report.wavefronts == sum(request.wavefronts for request in report.requests)
    assert report.ideal == sum(request.ideal for request in report.requests)
    assert report.ways == report.request(report.worst_request).ways
