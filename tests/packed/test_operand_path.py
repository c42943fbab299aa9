import ast
import json
from pathlib import Path

import pytest

from labkit import LabkitError
from labkit.layout import Layout
from labkit.packed.operand_path import trace_operand

ATOMS = Path(__file__).parents[1] / "data" / "cute" / "atoms.jsonl"


def test_one_bit_registers_hold_what_cute_says():
    atoms = map(json.loads, ATOMS.read_text().splitlines())
    atom = next(atom for atom in atoms if atom["name"].startswith("SM80_16x8x256"))
    fragment = Layout(*map(ast.literal_eval, atom["a"].split(":")))
    for number, (rows, ks) in enumerate(trace_operand("uint1", "K").registers):
        lane, register = divmod(number, 4)
        expected = [fragment(lane, 32 * register + bit) for bit in range(32)]
        assert [row + 16 * k for row in rows for k in ks] == expected


@pytest.mark.parametrize(
    ("dtype", "major", "words"),
    [
        ("uint1", "K", (1, 1)),
        ("uint1", "MN", (32, 16)),
        ("int4", "MN", (8, 8)),
        ("int8", "K", (1, 1)),
    ],
)
def test_words_that_fill_a_register(dtype, major, words):
    path = trace_operand(dtype, major, lane=30, register=3)
    assert (path.global_memory.words_read, path.shared_memory.words_read) == words
    assert sum(path.global_memory.wanted) == 32 // path.dtype.bits


@pytest.mark.parametrize("arguments", [("int3", "K"), ("int4", "row"), ("int4", "K", 32)])
def test_refusals(arguments):
    with pytest.raises(LabkitError):
        trace_operand(*arguments)
