"""What the text of lesson 06 claims, with each prompt followed as it is written."""

import labkit as lk

OLD_A = "(32,(8,4,2,2)):(64,(64,16,8,2048))"
SWAPPED = "((4,8),(32,2,2)):((512,1),(16,2048,8))"


def test_the_old_layout_is_plausible_on_random_bits_and_right_on_ones(lesson):
    assert lesson.symptom.wrong > 100 and abs(lesson.symptom.got.mean() - 128) < 8
    assert lesson.on_ones.wrong == 0 and lesson.right_option("test_on_ones") == "None."
    assert " 0 of 128" not in lesson.in_sight_of("test_on_ones")


def test_what_a_thread_holds(lesson):
    assert lesson.says(f"Read `{lesson.half.a}`")
    assert lesson.dealt[5].tolist() == [12, 13, 92, 93]
    held = lesson.edited(("thread = 5", "thread = 14")).dealt[14]
    assert lesson.says("prints {}, {}, {} and {}.".format(*held))
    assert lesson.half.c == lesson.half.a


def test_the_table_of_registers(lesson):
    for operand in "ab":
        firsts = lesson.one_bit.fragments(operand).held_by(0)[::32]
        for register, (row, column) in enumerate(firsts):
            place = f"`group + {row}` | `member + {column // 32}`".replace(" + 0", "")
            assert lesson.says(f"| `{operand}[{register}]` | {place} |")


def test_the_old_a_fails_the_count(lesson):
    assert set(lesson.old.holders.nonzero()[0]) == {0, 8} and lesson.old.outside


def test_the_old_b_passes_the_count_and_is_wrong(lesson):
    old = lesson.one_bit.fragments("b", lesson.old_b)
    assert old.is_exact and {row for row, _ in old.held_by(0)[:32]} == set(range(8))
    for name, wrong in lesson.predicted.items():
        assert wrong == lesson.measured.value("random bits", name)
    assert lesson.predicted["old layout of B"] > 100
    assert lesson.right_option("old_layout_of_b") == "Nearly all wrong."
    assert "as predicted, and 1" not in lesson.in_sight_of("old_layout_of_b")


def test_the_lab_draws_each_layout_of_the_prompt_with_its_labels(lesson):
    assert lesson.says(f"`{OLD_A}`") and lesson.says(f"`{SWAPPED}`")
    lab = lesson.lab("fragments").set("your layout", OLD_A)
    assert lesson.says(f"{lab.prediction.fragments.missing:,} bits, which is all of 14 rows")
    assert "T0+" in lab.text
    swapped = lab.set("your layout", SWAPPED).prediction
    assert swapped.fragments.is_exact and lesson.says(f"still {swapped.check.wrong} results")
    assert "V32-63" in lab.text
    assert lab.set("inputs", "ones").prediction.check.wrong == 0


def test_ldmatrix_fills_the_fragment_of_the_smallest_case(lesson):
    assert (lesson.load.fragments("dst").indices == lesson.half.fragments("a").indices).all()
    assert {row for row, _ in lesson.load.fragments("dst").held_by(5)} == {1, 9}


def test_a_shared_shuffle_of_k_is_harmless(lesson):
    assert lesson.in_both.wrong == 0 < lesson.in_a_alone.wrong
    assert lesson.right_option("shuffled_columns") == "It stays right."


def test_thread_5_gets_four_words(lesson):
    assert lk.size(lesson.in_words) == 4
