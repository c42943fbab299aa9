import pytest

import labkit as lk
from labkit.formats.integers import INTEGER_TYPES
from labkit.ops import simulated
from labkit.ops.simulated.checks import check_copy, check_packing

pytestmark = pytest.mark.nvrtc


def plan(src, dst, *options):
    return lk.plan_copy(lk.parse_layout(src), lk.parse_layout(dst), *options)


@pytest.mark.parametrize(
    "problem",
    [
        ("(7,5):(5,1)", "(7,5):(1,9)", 6),
        ("(7,5):(-9,1)", "(7,5):(1,-9)", 1, 1),
        ("(8,8):(0,1)", "(8,8):(8,1)", 16, 2),
        ("1:1", "1:1", 4),
    ],
    ids=["ends within a word", "negative strides", "broadcast", "one nibble"],
)
def test_awkward_copies_arrive(problem):
    assert check_copy("copy", plan(*problem)).is_right


def test_a_copy_that_moves_nothing_is_wrong(monkeypatch):
    right = simulated.simulate_copy

    def into_another_array(plan, src, dst, origins):
        return right(plan, src, dst.copy(), origins=origins)

    monkeypatch.setattr(simulated, "simulate_copy", into_another_array)
    assert not check_copy("copy", plan("64:1", "64:1", 32)).is_right


def test_a_copy_across_terabytes_is_refused():
    with pytest.raises(lk.LabkitError, match="smaller tile"):
        check_copy("copy", plan(f"(8,8):({2**40},1)", "(8,8):(8,1)", 32))


@pytest.mark.parametrize("dtype", [kind.name for kind in INTEGER_TYPES])
def test_each_integer_type_packs_and_unpacks(dtype):
    assert all(check_packing(dtype, 1024, unpack=unpack).is_right for unpack in (False, True))
