import pytest

from labkit import LabkitError
from labkit.layout import ATOMS, Fragments, Layout, MmaAtom, atom
from tests.layout.support import cases, read


@pytest.mark.parametrize("case", cases("atoms"), ids=lambda case: case["name"])
def test_atoms_are_cutes(case):
    found = atom(case["name"])
    for operand in ("a", "b", "c") if "a" in case else ("src", "dst"):
        assert getattr(found, operand) == read(case[operand])
    if isinstance(found, MmaAtom):
        assert (list(found.shape_mnk), found.threads) == (case["shape_mnk"], case["threads"])


@pytest.mark.parametrize("entry", ATOMS.values(), ids=list(ATOMS))
def test_what_is_held_in_registers_is_held_once(entry):
    in_registers = ("a", "c") if entry.threads == 128 else ("a", "b", "c")
    for operand in in_registers if isinstance(entry, MmaAtom) else ("dst",):
        assert entry.fragments(operand).is_exact


def test_the_old_one_bit_layout_is_caught_by_counting():
    old = Fragments(read("(32,(8,4,2,2)):(64,(64,16,8,2048))"), (16, 256))
    offsets = set(old.layout.offsets().tolist())
    assert (len(offsets), max(offsets)) == (568, 4536)
    assert old.missing == 4096 - sum(offset < 4096 for offset in offsets)
    assert old.outside > 0 and old.repeated > 0


def test_a_transposing_load_gives_a_thread_two_rows_of_one_column():
    assert atom("SM75_U32x1_LDSM_N").fragments("dst").held_by(6) == [(1, 4), (1, 5)]
    assert atom("SM75_U16x2_LDSM_T").fragments("dst").held_by(6) == [(4, 1), (5, 1)]


def test_a_name_is_read_as_pasted_or_corrected():
    assert atom(" cute::sm75_u32x4_ldsm_n{}").name == "SM75_U32x4_LDSM_N"
    with pytest.raises(LabkitError, match="Try SM80_16x8x16_F32F16F16F32_TN"):
        atom("SM80_16x8x16_F32F16F16F32")


def test_fragments_need_two_modes():
    with pytest.raises(LabkitError, match="two modes"):
        Fragments(Layout((2, 2, 2)), (2, 4))
    with pytest.raises(LabkitError, match="rows, columns"):
        Fragments(Layout((2, 4)), 8)
