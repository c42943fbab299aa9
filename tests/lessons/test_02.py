"""What the text of lesson 02 claims, with each prompt followed as it is written."""

import numpy as np

import labkit as lk


def bits_of(report, element):
    owners = report.words[0].owners
    return [bit for bit, owner in enumerate(owners) if owner and owner.index == element]


def test_the_ones_are_right_and_print_as_255(lesson):
    assert (lesson.ones.storage == 255).all() and (lesson.ones.unpack() == 1).all()
    assert "several elements" in lesson.right_option("ones_as_255")
    assert lesson.says("// 16,384 bytes") and lesson.ones.nbytes == 16_384
    in_sight = lesson.in_sight_of("ones_as_255")
    assert not any(words in in_sight for words in ("16,384", "byte 0", "share", " eight"))


def test_the_table_of_ranges(lesson):
    for name in ("int3", "uint4", "int4"):
        every_value = lk.pack(range(16), name, overflow="wrap").unpack()
        assert lesson.says(f"| `{name}` | {every_value.min()} to {every_value.max()} |")
    assert lesson.output("by_sign=True").count(" holds ") == 2


def test_the_order_of_bits(lesson):
    byte = lesson.probe.storage[0]
    assert lesson.says(f"as `{byte:#010b}`, or {byte}")
    assert lesson.codes == (lesson.nibbles.unpack() % 16).tolist()
    assert lesson.says(
        f"We stored {lesson.nibbles[1]} as element 1, and its code is {lesson.codes[1]}"
    )


def test_elements_straddle_and_a_slice_is_a_view(lesson):
    assert [lesson.sixes[index:].bit_offset for index in (1, 5)] == [6, 30]
    assert lesson.says(f"starts at bit {lesson.odd.bit_offset}:")
    assert lesson.sixes.unpack().tolist() == [-17, 0, -16, 0, 10, 0, 26]


def test_flipping_a_bit_and_changing_the_order(lesson):
    lab = lesson.lab("packed_bits")
    assert bits_of(lab.prediction, 2) == [6, 7, 8]
    lab.click({"bit": (bits_of(lab.prediction, 0)[-1],)})
    assert lab.params.values.startswith("-3, -2,")
    lab.set("type", "int4").set("order", "awq")
    assert bits_of(lab.prediction, 1) == [16, 17, 18, 19]


def test_other_orders(lesson):
    assert lesson.word[0] & 0x000F000F == 0x0001_0000
    assert "NumPy's: 10110000" in lesson.output("np.packbits")
    assert "read as awq   [0 1 2 3 4 5 6 7]" in lesson.output("frombuffer")


def test_the_words_that_fill_a_register(lesson):
    assert lesson.k_major.global_memory.words_read == lesson.k_major.shared_memory.words_read == 1
    words = lesson.mn_major.global_memory.words_read
    assert lesson.right_option("words_for_a_register") == f"{words}."
    assert f"{words} words" in lesson.output("mn_major =")
    assert f"{words} words" not in lesson.in_sight_of("words_for_a_register")

    lab = lesson.lab("packed_operands").set("major", "MN")
    paths = [lab.set("type", name).prediction for name in ("int4", "int8")]
    assert [path.global_memory.words_read for path in paths] == [8, 4]


def test_the_rounds_transpose(lesson):
    assert np.array_equal(lesson.twice, lesson.names)
    assert (lesson.once == lesson.names.T).sum(axis=1).tolist() == [2, 2, 2, 2]
    assert len(lesson.masks) == 5 and "True" in lesson.output("masks =")


def test_packing_is_nearly_as_fast_as_a_copy(lesson):
    results = lesson.results
    for case in results.cases:
        assert results.value(case, "labkit") > 0.85 * results.value(case, "device copy")
    small = lesson.lab("packing_speed").set("log2 elements", 16).prediction
    assert lesson.says(f"It predicts {small.predicted_microseconds:.2f} µs")
