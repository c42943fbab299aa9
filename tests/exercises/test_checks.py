"""What a check says about answers that are odd, broken or merely different from ours."""

import sys

import numpy as np
import pytest

import labkit as lk
from labkit import exercises


def check_edited(name, old, new):
    solution = exercises.task(name).solution
    assert old in solution
    return exercises.check(name, lk.Kernel("// " + solution.replace(old, new), name))


@pytest.mark.parametrize(
    ("name", "answer", "message"),
    [
        ("sign_extend", lambda code, bits: None, "returns nothing"),
        ("sign_extend", lambda code, bits: "0", "should give one number"),
        ("sign_extend", lambda code, bits: [0, [1]], "should give one number"),
        ("sign_extend", lambda code, bits: 10**30, "should give one number"),
        ("sign_extend", lambda code, bits: np.nan, "gives nan"),
        ("sign_extend", lambda code, bits: 1 // code, "ZeroDivisionError"),
        ("sign_extend", lambda code: code, "TypeError"),
        ("sign_extend", lambda code, bits: sys.exit(), "SystemExit"),
        ("diagonal", lambda n, pitch: lk.Layout(n, 2**70), "far too large"),
        ("row_start", lambda row, columns, bits: 0, "numbers in the shape (2,)"),
        ("diagonal", lambda n, pitch: "4:9", "should give a layout"),
        ("diagonal", lambda n, pitch: lk.Layout(2**40), "have the sizes"),
        ("in_blocks", lambda rows, columns: lk.Layout(rows * columns), "have the sizes"),
        ("ldmatrix_swizzle", lambda columns, bits: (3, 3, 3), "should give an lk.Swizzle"),
    ],
)
def test_a_broken_answer_is_told_what_is_wrong(name, answer, message):
    verdict = exercises.check(name, answer)
    assert verdict.status == "wrong" and not verdict
    assert message in verdict.message


def test_another_right_answer_passes():
    assert exercises.check("sign_extend", lambda c, b: float(c - 2**b * (c >= 2 ** (b - 1))))
    assert exercises.check("diagonal", lambda n, pitch: lk.Layout((1, n), (0, pitch + 1)))


def test_a_missing_answer_is_unattempted():
    assert exercises.check("sign_extend").status == "unattempted"


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(lk.LabkitError, match=r"Choose from: sign_extend\."):
        exercises.task("sign-extend")
    with pytest.raises(lk.LabkitError, match="in quotes"):
        exercises.check(len)


def test_an_answer_that_changes_its_input_cannot_change_what_is_wanted():
    def clear(addresses):
        addresses[1:] = []
        return 1

    assert "[0, 128]" in exercises.check("count_wavefronts", clear).message


@pytest.mark.nvrtc
def test_a_kernel_may_change_its_input():
    in_place = "const int low = const_cast<int8_t*>(values)[2 * i] &= 0xf"
    assert check_edited("pack_nibbles", "const int low = values[2 * i] & 0xf", in_place)


def test_the_learners_text_stays_text():
    html = lk.show(exercises.check("sign_extend", lambda code, bits: "<script>")).html
    assert "&lt;script&gt;" in html and "<script>" not in html


def test_the_counterexample_is_the_smallest_and_is_drawn():
    verdict = exercises.check("in_blocks", lambda r, c: lk.Layout((r, c), (c, 1)))
    assert (
        verdict.message == "in_blocks(rows=2, columns=4) gives offset[0, 2] = 2, but should give 4."
    )
    assert "yours" in verdict.pictures[0].html


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("name", "old", "new", "status", "message"),
    [
        ("read_bits", "& 1;", "& one;", "wrong", "line 8: error"),
        ("read_bits", ", int n", ", int n, int m", "wrong", "takes 4 arguments"),
        ("read_bits", "if (i >= n) return;", "", "wrong", "Out of bounds at line 8"),
        ("read_bits", "if (i >= n) return;", "while (n) values[0] = clock();", "wrong", "budget"),
        ("widen_copy", "in_tail < n", "false", "wrong", "never written"),
        ("widen_copy", "n / 4", "n % 4 ? 0 : n / 4", "costly", "loads 32 bits"),
        ("block_sum", "__syncthreads();", "", "wrong", "Race at line"),
        ("transpose_tile", "[32][33]", "[32][34]", "costly", "96 wavefronts, where 64"),
        ("transpose_tile", "tile[x][y]", "in[(top + x) * columns + left + y]", "costly", ""),
        ("gather_columns", "swizzle<3, 0, 3>", "row + ", "wrong", "Out of bounds"),
    ],
)
def test_a_kernel_is_judged_on_safety_result_and_cost(name, old, new, status, message):
    verdict = check_edited(name, old, new)
    assert verdict.status == status
    assert message in verdict.message


@pytest.mark.nvrtc
def test_a_wrong_result_is_told_before_a_cost_in_a_smaller_case():
    slow_and_short = exercises.task("widen_copy").stub.replace("i < n", "i < n && i < 1000")
    verdict = exercises.check("widen_copy", lk.Kernel("// " + slow_and_short, "widen_copy"))
    assert verdict.status == "wrong" and "dst[1000]" in verdict.message


def test_the_course_has_at_least_thirty_exercises_and_ten_kernels():
    languages = [each.language for lesson in exercises.by_lesson().values() for each in lesson]
    assert len(languages) >= 30 and languages.count("cuda") >= 10
