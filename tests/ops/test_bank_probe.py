import re

import pytest

from labkit import LabkitError
from labkit.analysis import Access, bank_conflicts, find_swizzle
from labkit.cuda import Gpu, current_gpu
from labkit.layout import Layout
from labkit.ops.bank_probe import (
    INSTRUCTIONS,
    PROBE,
    measure_banks,
    random_requests,
    shared_bytes_needed,
)
from labkit.paths import KERNEL_DIR

AMPERE = Gpu("A100", 80, 108, 2**35, 2**25, shared_bytes_per_block=166_912)


def test_python_and_the_kernel_number_the_instructions_alike():
    enum = (KERNEL_DIR / PROBE.file).read_text().split("enum Instruction {")[1].split("}")[0]
    names = [op.replace(".", "_") if "." in op else f"{op}_{width}" for op, width in INSTRUCTIONS]
    assert re.findall(r"\w+", enum.lower()) == names


def test_random_requests_reach_every_instruction_and_rule():
    requests = random_requests(500, seed=0)
    assert {(request.op, request.width) for request in requests} == set(INSTRUCTIONS)
    assert {len(r.groups) for r in requests if (r.op, r.width) == ("load", 16)} == {2, 4}
    assert any(request.cycles > request.wavefronts for request in requests)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (bank_conflicts([0, 4], banks=4), "toy memory"),
        (bank_conflicts([None]), "no active lane"),
        (bank_conflicts([166_912]), "past the 166,912 bytes"),
        (bank_conflicts([0] * 32, op="stmatrix.x4"), "needs sm_90"),
    ],
)
def test_what_would_fault_is_refused_before_the_launch(request_, message):
    with pytest.raises(LabkitError, match=message):
        shared_bytes_needed(request_, AMPERE)


def test_bare_addresses_are_refused():
    with pytest.raises(LabkitError, match="reports from bank_conflicts"):
        measure_banks([0, 4, 8])


@pytest.mark.gpu
def test_the_probe_reaches_the_last_byte_of_shared_memory():
    last = current_gpu().shared_bytes_per_block - 16
    (cycles,) = measure_banks(bank_conflicts([last], 16), repeats=8).cycles
    assert cycles > 0


# Cycle counts mean nothing under compute-sanitizer, which leaves out the tests marked huge.
@pytest.mark.gpu
@pytest.mark.hopper
@pytest.mark.huge
def test_random_requests_take_the_predicted_cycles():
    assert measure_banks(random_requests(500, seed=1)).worst_error < 0.05


@pytest.mark.gpu
@pytest.mark.hopper
@pytest.mark.huge
def test_the_solvers_swizzle_is_eight_times_faster_on_the_gpu():
    tile = Layout((64, 64), (64, 1))
    solution = find_swizzle(tile, Access.ldmatrix(tile), 16)
    before, after = (measure_banks(side[0].requests) for side in (solution.before, solution.after))
    assert sum(before.cycles) / sum(after.cycles) == pytest.approx(8, rel=0.05)
