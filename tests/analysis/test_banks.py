import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit import LabkitError
from labkit.analysis import bank_conflicts

DATA = Path(__file__).parents[1] / "data" / "banks"
MEASURED = [json.loads(line) for line in (DATA / "banks_h100.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("op", sorted({line["op"] for line in MEASURED}))
def test_matches_every_request_measured_on_an_h100(op):
    for line in (line for line in MEASURED if line["op"] == op):
        report = bank_conflicts(line["addresses"], line["width"], op)
        assert report.wavefronts == line["wavefronts"], line
        assert report.cycles == pytest.approx(line["cycles"], rel=0.03), line
        assert report.conflict_free == (not report.colliding_lanes), line


@pytest.mark.parametrize("op", ["load", "store"])
@pytest.mark.parametrize(("width", "wavefronts"), [(1, 1), (2, 1), (4, 1), (8, 2), (16, 4)])
def test_contiguous_access_is_conflict_free(op, width, wavefronts):
    report = bank_conflicts(np.arange(32) * width, width, op)
    assert (report.wavefronts, report.ideal, report.ways) == (wavefronts, wavefronts, 1)
    assert report.colliding_lanes == ()


def test_names_the_lanes_that_collide():
    report = bank_conflicts([0, 4, 128, 0, None, 8])
    (collision,) = report.collisions
    assert (collision.bank, collision.lanes, collision.words) == (0, (0, 2, 3), (0, 32))
    assert "lanes 0, 2, 3 need 2 different words from bank 0" in str(report)


def test_only_loads_merge_their_groups():
    assert bank_conflicts([0] * 32, 16, "load").wavefronts == 2
    assert bank_conflicts([0] * 32, 16, "store").wavefronts == 4


def test_a_toy_memory():
    assert bank_conflicts([0, 4, 8, 12], banks=4).wavefronts == 1
    assert bank_conflicts([0, 16, 32, 48], banks=4).wavefronts == 4
    assert bank_conflicts([0, 8, 16, 24], width=8, banks=4).ideal == 2
    assert bank_conflicts(range(0, 256, 4), lanes=64).wavefronts == 2


def test_a_request_with_no_active_lane_is_free():
    report = bank_conflicts([None] * 32)
    assert (report.wavefronts, report.ideal, report.cycles) == (0, 0, 0)


def test_a_matrix_instruction_ignores_the_lanes_that_it_does_not_read():
    rows = [16 * row for row in range(8)]
    assert bank_conflicts([*rows, *[3] * 24], op="ldmatrix.x1").wavefronts == 1
    assert bank_conflicts(rows, op=" LDMatrix ").op == "ldmatrix.x1"


@given(
    st.lists(st.none() | st.integers(0, 200), min_size=32, max_size=32),
    st.sampled_from([1, 2, 4, 8, 16]),
    st.sampled_from(["load", "store"]),
    st.integers(0, 64),
)
def test_moving_all_addresses_alike_changes_nothing(slots, width, op, shift):
    def report(start):
        return bank_conflicts([s if s is None else start + s * width for s in slots], width, op)

    assert report(0).ideal <= report(0).wavefronts == report(16 * shift).wavefronts


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 24], 16), "Lane 1 has byte address 24, which is misaligned"),
        (([0], 128), "width=16"),
        (([-4],), "Lane 0's address is -4"),
        (([0.0],), "must be an integer"),
        (([[0, 4]],), "must be an integer"),
        (([],), "no lanes"),
        ((range(10**12),), "too many lanes"),
        ((range(0, 132, 4),), "lanes=33"),
        ((128,), "one byte address for each lane"),
        (("0 4",), "one byte address for each lane"),
        (([0], 4, "atomic"), "no shared-memory instruction"),
        (([0] * 32, 8, "ldmatrix.x4"), "16-byte rows"),
        (([0] * 8, 16, "ldmatrix.x2"), "lane 8 has none"),
        (([0], 4, "load", 0), "banks is 0"),
    ],
)
def test_refuses_with_the_reason(arguments, message):
    with pytest.raises(LabkitError, match=message):
        bank_conflicts(*arguments)
