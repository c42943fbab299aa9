"""What the text of lesson 05 claims, with each prompt followed as it is written."""

import re

import pytest

import labkit as lk
from labkit.labs.transpose import TILES

PLAIN, HALVES_SWAPPED = [0, 1, 2, 3], [2, 3, 0, 1]


def with_banks(lesson, rows):
    """The verdicts on the pairs and on the columns."""
    edited = lesson.edited(("]\n\ncolumns =", f"]\nbanks = {rows}\ncolumns ="))
    return re.findall(r"no conflict|\d-way", edited.output("hit the banks"))


def test_the_puzzle(lesson):
    assert with_banks(lesson, [PLAIN] * 4) == ["2-way", "4-way"]
    assert with_banks(lesson, [PLAIN[::-1]] * 4)[0] == "2-way"
    assert with_banks(lesson, [PLAIN, HALVES_SWAPPED] * 2)[0] == "2-way"
    assert with_banks(lesson, [PLAIN] * 2 + [HALVES_SWAPPED] * 2) == ["no conflict", "2-way"]
    assert lesson.right_option("reorder_the_rows").endswith("rows 2 and 3.")
    assert "2, 3, 0, 1" not in lesson.in_sight_of("reorder_the_rows")

    assert with_banks(lesson, lesson.xor_table) == ["no conflict"] * 2
    assert lesson.says(", ".join(f"`{row}`" for row in lesson.xor_table))


def test_the_textbook_swizzle_is_that_table(lesson):
    banks = [[lesson.textbook(row, column) % 4 for column in range(4)] for row in range(4)]
    assert banks == lesson.xor_table
    assert lesson.says(f"offset {lesson.textbook(2, 1)}: the same row")
    assert lesson.says(f"`{lesson.textbook}`")


def test_xoring_into_a_busy_bit_gains_nothing(lesson):
    assert lesson.right_option("into_a_busy_bit").endswith(f"stays {lesson.other_way.ways}-way.")
    assert "2-way" not in lesson.in_sight_of("into_a_busy_bit")


@pytest.mark.parametrize("numbers", [(0, 0, 2), (1, 0, 3), (1, 1, 2)])
def test_a_row_of_the_table_of_ranks(lesson, numbers):
    swizzle = lk.Swizzle(*numbers)
    layout, matrix = lk.SwizzledLayout(swizzle, lesson.tile), lesson.bank_matrix(swizzle)
    reached = sorted({layout(place) % 4 for place in lesson.requests[0]})
    ways = lesson.read.conflicts(layout, 32, banks=4).ways
    row = [
        f"`{swizzle}`" if numbers[0] else "none",
        *("`{}{}`".format(*matrix[:, column]) for column in (0, 3)),
        ", ".join(f"`{bank:02b}`" for bank in reached),
        str(len(reached).bit_length() - 1),
        f"{ways}-way" if ways > 1 else "none",
    ]
    assert lesson.says(f"| {' | '.join(row)} |")


def test_the_solver_finds_what_we_derived(lesson):
    assert (lesson.bank_matrix(lesson.derived) @ lesson.nine % 2).tolist() == [1, 1]
    assert lesson.derived(9) % 4 == 3
    assert lesson.solution.swizzle == lesson.derived
    assert [lesson.solution.layout(2, column) for column in range(4)] == [10, 11, 8, 9]


def test_the_real_tile(lesson):
    offsets = [lesson.halves(place) for place in lesson.fragments.requests[0][:8]]
    assert offsets == [row << 6 for row in range(8)]
    assert lesson.right_option("bits_that_vary") == "Bits 6 to 8."
    assert not re.search("6-8|6 to 8|3,3,3", lesson.in_sight_of("bits_that_vary"))
    assert lesson.gemm.swizzle == lk.Swizzle(3, 3, 3)
    assert lesson.says(f"// {lesson.gemm.layout(1, 0)}, where plain(1, 0) is {lesson.halves(1, 0)}")


def test_finding_it_by_hand(lesson):
    lab = lesson.lab("tile_access").set("swizzle M", 3).set("swizzle S", 3)
    assert [lab.set("swizzle B", bits).prediction.report.ways for bits in range(4)] == [8, 4, 2, 1]
    assert "splits the vector" in str(lab.set("swizzle M", 2).error)


def test_the_read_gets_8_times_quicker(lesson):
    assert lesson.timed.cycles == pytest.approx([4, 4, 32, 4], rel=0.1)


def test_the_swizzle_follows_the_width_of_a_row(lesson):
    lab = lesson.lab("swizzle_solver")
    found = [str(lab.set("columns", width).prediction.swizzle) for width in (16, 32, 128, 256)]
    assert found == ["Sw<1,3,3>", "Sw<2,3,3>", "Sw<3,3,4>", "Sw<3,3,5>"]


def test_elements_and_bytes(lesson):
    assert lesson.gemm.byte_swizzle == lk.Swizzle(3, 4, 3) and lesson.mixed_up.ways == 2
    assert lesson.output("found.byte_swizzle").count("Sw<3,4,3> on bytes") == 5


def test_when_one_swizzle_is_not_enough(lesson):
    assert lesson.general.kind == "xor" and lesson.general.conflict_free
    assert lesson.says(f"can reach only {32 // lesson.stuck.after[1].ways} banks")


def test_the_ladder(lesson):
    assert TILES["swizzled"][0].swizzle == lk.Swizzle(5, 0, 5)
    lab = lesson.lab("transpose")
    for rung in ("padded", "swizzled", "vectorized"):
        assert lab.set("rung", rung).prediction.conflict_free
    padded, swizzled = (lesson.ladder.value(lesson.case, rung) for rung in ("padded", "swizzled"))
    assert swizzled == pytest.approx(padded, rel=0.05)
