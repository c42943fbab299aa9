import pytest

import labkit.layout as algebra
from labkit import LabkitError
from labkit.layout import steps
from tests.layout.support import argument, cases, read

WORKED = ("composition", "complement", "logical_divide", "zipped_divide", "flat_divide")


def test_the_working_ends_in_the_operations_result():
    for case in cases("algebra"):
        if case["op"] in WORKED:
            operation, arguments = getattr(algebra, case["op"]), list(map(argument, case["args"]))
            worked = steps(operation, *arguments)
            assert worked.lines and worked.result == operation(*arguments)
            assert "No layout" not in str(worked) and "hole" not in str(worked)


def test_a_refusal_is_shown_in_place_of_a_result():
    for case in cases("disagreements"):
        if case["op"] in WORKED and case["args"][1] != "6:12":  # that one has an answer
            worked = steps(getattr(algebra, case["op"]), *map(argument, case["args"]))
            assert worked.result is None
            assert str(worked).endswith(f"Refused: {worked.refusal}")


def test_a_composition_shows_where_a_mode_splits():
    text = str(steps(algebra.composition, read("(6,2):(8,2)"), read("(4,3):(3,1)")))
    assert "visits 0, 3, 6, 9, where A is 0, 24, 2, 26" in text
    assert "split the mode: (2,2):(24,2)" in text


def test_other_operations_have_no_working():
    with pytest.raises(LabkitError, match="but got coalesce"):
        steps(algebra.coalesce, read("4:1"))
