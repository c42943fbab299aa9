import numpy as np
import pytest

from labkit import LabkitError
from labkit.cuda import current_gpu
from labkit.layout import ATOMS, Layout, MmaAtom, make_layout
from labkit.layout.atoms import OLD_ONE_BIT_LAYOUTS
from labkit.ops.atoms import check_atom, kernel_for, runs_on

ONE_BIT = "SM80_16x8x256_S32U1U1S32_TN_XORPOPC"

every_atom = pytest.mark.parametrize("atom", ATOMS.values(), ids=list(ATOMS))


def near_misses(atom):
    """For each operand in registers, its layout with the thread numbers 1 and 2 exchanged."""
    for operand in ("a", "b", "c") if isinstance(atom, MmaAtom) else ("dst",):
        threads, values = getattr(atom, operand)
        if threads(1) != 0:
            strides = [threads(1 << bit) for bit in range(atom.threads.bit_length() - 1)]
            strides[:2] = strides[1::-1]
            yield {operand: make_layout(Layout([2] * len(strides), strides), values)}


@pytest.mark.gpu
@every_atom
def test_the_instruction_proves_the_layouts_and_refutes_near_misses(atom):
    if not runs_on(atom, current_gpu().sm):
        pytest.skip("this card lacks the instruction")
    for seed in range(4):
        check = check_atom(atom, on_gpu=True, seed=seed)
        assert check.wrong == 0 and check.origin.startswith("recorded when this ran")
    for layouts in near_misses(atom):
        measured = check_atom(atom, on_gpu=True, **layouts)
        assert measured.wrong > 0
        np.testing.assert_array_equal(measured.got, check_atom(atom, **layouts).got)


@pytest.mark.gpu
@pytest.mark.parametrize("operand", OLD_ONE_BIT_LAYOUTS)
def test_the_instruction_refutes_cutes_old_one_bit_layouts(operand):
    if not runs_on(ATOMS[ONE_BIT], current_gpu().sm):
        pytest.skip("this card lacks the instruction")
    old = {operand: OLD_ONE_BIT_LAYOUTS[operand]}
    measured = check_atom(ONE_BIT, on_gpu=True, **old)
    assert measured.wrong > 64
    np.testing.assert_array_equal(measured.got, check_atom(ONE_BIT, **old).got)
    assert check_atom(ONE_BIT, on_gpu=True, inputs="ones", **old).wrong == 0


@pytest.mark.nvrtc
@every_atom
def test_each_instruction_compiles_for_the_oldest_card_that_it_claims(atom):
    assert atom.instruction in kernel_for(atom).ptx(atom.min_sm)


@every_atom
def test_the_prediction_tells_right_layouts_from_near_misses(atom):
    assert check_atom(atom).wrong == 0
    assert min(check_atom(atom, **layouts).wrong for layouts in near_misses(atom)) > 0


def test_results_that_no_thread_delivers_count_as_wrong():
    check = check_atom(ONE_BIT, inputs="ones", c=Layout((32, 4), (1, 0)))
    assert check.wrong == np.isnan(check.got).sum() == 96


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"a": Layout((32, 4))}, "32 threads by 128 values"),
        ({"dst": Layout((32, 4))}, "not dst"),
        ({"inputs": "zeros"}, "not 'zeros'"),
        ({"a": Layout((32, 128), (1, 2**40))}, "can be listed"),
        ({"a": "(32,128):(1,32)"}, "parse_layout"),
    ],
)
def test_bad_input_is_refused(options, reason):
    with pytest.raises(LabkitError, match=reason):
        check_atom(ONE_BIT, **options)
