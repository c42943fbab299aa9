"""Bytes that others have written down: CuTe's, and those of reported faults."""

import json
from pathlib import Path

import numpy as np
import pytest

from labkit.packed import PackedTensor, pack

DATA = Path(__file__).parents[1] / "data" / "packing"


def read_cases(name):
    return [json.loads(line) for line in (DATA / name).read_text().splitlines()]


ONES, SEVEN, AWQ = read_cases("reported_faults.jsonl")


@pytest.mark.parametrize("case", read_cases("cute_bytes.jsonl"), ids=lambda case: case["dtype"])
def test_bytes_agree_with_cute(case):
    values, dtype, stored = case["values"], case["dtype"], bytes.fromhex(case["bytes"])
    assert pack(values, dtype).tobytes() == stored
    assert PackedTensor.frombuffer(stored, dtype, len(values)).unpack().tolist() == values
    one_by_one = pack([0] * len(values), dtype)
    for index, value in enumerate(values):
        one_by_one[index] = value
    assert one_by_one.storage.tobytes() == stored


def test_ones_are_255_only_through_a_raw_pointer():
    given, right = ONES["input"], ONES["right"]
    tensor = pack(np.full(given["shape"], given["fill"]), given["dtype"])
    assert tensor.nbytes == tensor.storage.nbytes == right["nbytes"]
    assert (tensor.storage == right["every_byte"]).all()
    assert (tensor.unpack() == right["every_element"]).all()
    assert list(pack(given["order_probe"], "uint1").tobytes()) == [right["order_probe_byte"]]


def test_int4_holds_seven():
    tensor = pack(SEVEN["input"]["values"], SEVEN["input"]["dtype"])
    assert [tensor.dtype.min, tensor.dtype.max] == SEVEN["right"]["valid_range"]
    assert tensor.tobytes().hex() == SEVEN["right"]["packed_hex"]


def test_awq_nibbles_are_not_in_sequence():
    tensor, right = pack(AWQ["input"]["values"], AWQ["input"]["dtype"]), AWQ["right"]
    word = tensor.tobuffer("awq")
    assert hex(word.item()) == right["awq_word"]
    assert hex(tensor.words().item()) == right["sequential_word"]
    in_sequence = PackedTensor.frombuffer(word, "uint4", 8)
    assert in_sequence.unpack().tolist() == right["awq_read_sequentially"]
