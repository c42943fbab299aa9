"""With a barrier taken out, a kernel races here exactly if compute-sanitizer says that it does."""

import copy
import json
from pathlib import Path

import pytest

from tests.sim.mutants import all_mutants

VERDICTS = json.loads(
    (Path(__file__).parents[1] / "data/simulator/racecheck_h200.json").read_text()
)
MUTANTS = [mutant for mutant in all_mutants() if mutant.barrier]
# A plain store races with an atomic here, and racecheck does not report it.
MISSED_BY_THE_SANITIZER = {"nearest/select.cu without barrier 1 of nearest/select.cu"}


def test_every_barrier_has_a_verdict():
    assert {mutant.name for mutant in all_mutants()} == set(VERDICTS), "see mutants.py"


@pytest.mark.nvrtc
@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.name)
def test_the_simulator_agrees_with_the_sanitizer(mutant, tmp_path):
    kernel, (grid, block, args, shared_bytes) = mutant.build(tmp_path)
    simulation = kernel.simulate(grid, block, copy.deepcopy(args), shared_bytes=shared_bytes)
    assert bool(simulation.races) == (
        VERDICTS[mutant.name] or mutant.name in MISSED_BY_THE_SANITIZER
    )
