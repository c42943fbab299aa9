"""A lecturer's folder becomes notebooks that check answers and hold no solution."""

import shutil

import ml_dtypes
import nbformat
import numpy as np
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

import labkit as lk
from labkit import exercises
from labkit.cli import main
from labkit.exercises import blank, cuda_exercise, python_exercise
from labkit.exercises.branches import version_of
from labkit.exercises.checks_file import checks_text, read_checks
from labkit.magic import kernel_in
from labkit.paths import NOTEBOOK_DIR

pytestmark = pytest.mark.nvrtc


@pytest.fixture(autouse=True)
def _nothing_loaded(monkeypatch):
    monkeypatch.setattr(exercises, "_LOADED", {})


def hand_out(week):
    assert main(["handout", str(week), str(week.parent / "handout")]) == 0
    return week.parent / "handout"


def all_text(folder):
    return "".join(path.read_text("utf-8") for path in folder.rglob("*") if path.is_file())


def as_students_get_it(exercise, tmp_path):
    (tmp_path / "sheet.json").write_text(checks_text([exercise], []))
    return read_checks(tmp_path / "sheet.json", {})[0]


def test_students_check_themselves_with_no_solution_in_any_file(week):
    handout = hand_out(week)
    shutil.rmtree(week)
    assert sorted(path.name for path in handout.iterdir()) == ["packing.ipynb", "packing.json"]
    nbformat.validate(nbformat.read(handout / "packing.ipynb", 4))
    for secret in ("+ 7", "n - 1 - i", "1000", "Solution", "SOLUTION"):
        assert secret not in all_text(handout)

    exercises.load(handout / "packing.json")
    assert exercises.check("packed_bytes", lambda n, width: -(-n * width // 8))
    verdict = exercises.check("packed_bytes", lambda count, bits: count * bits // 8)
    assert verdict.message == "packed_bytes(count=3, bits=4) gives 1, but should give 2."

    stub = exercises.task("reverse").stub
    assert exercises.check("reverse", kernel_in(stub, "reverse")).status == "unattempted"
    right = stub.replace("// Your code goes here.", "if (i < n) out[n - 1 - i] = source[i];")
    assert exercises.check("reverse", kernel_in(right, "reverse"))
    wrong = right.replace("n - 1 - i", "i")
    assert "out[0] = 0, but should give 4" in repr(
        exercises.check("reverse", kernel_in(wrong, "reverse"))
    )


def test_the_lecturers_notebook_loses_its_answers_wherever_they_are(week):
    answer = new_code_cell(
        'def secret(): pass\ndef packed_bytes(count, bits): ...\nexercises.check("packed_bytes")'
    )
    task = new_code_cell('exercises.task("packed_bytes")', metadata={"note": "secret"})
    task.outputs = [new_output("display_data", {"text/markdown": "secret"})]
    text = "# Mine\n<details>\n<summary><b>My solution</b></summary>secret</details>Read on."
    cells = [new_markdown_cell(text), new_code_cell('exercises.load("packing.py")'), task, answer]
    nbformat.write(new_notebook(cells=cells, metadata={"a": "secret"}), week / "packing.ipynb")
    (week / "solutions.txt").write_text("secret")
    (week / "data").mkdir()
    (week / "data" / "sizes.txt").write_text("4096")

    text = all_text(hand_out(week))
    assert "secret" not in text and "packing.py" not in text
    assert "Read on." in text and "4096" in text and "void reverse" in text


def test_a_lesson_is_handed_out_without_its_solutions(tmp_path):
    (tmp_path / "week").mkdir()
    lesson = shutil.copy(NOTEBOOK_DIR / "03_copy_vectorization.ipynb", tmp_path / "week")
    assert "vectors = n / 4" in all_text(tmp_path / "week"), lesson
    handout = hand_out(tmp_path / "week")
    assert "vectors = n / 4" not in all_text(handout)

    exercises.load(handout / "03_copy_vectorization.json")
    assert not any("Solution" in part for part in exercises.task("widen_copy").sheet())
    assert exercises.check("count_sectors", lambda addresses: len({a // 32 for a in addresses}))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def reversal(n):", "def reversal(n)", "packing.py, line 11: SyntaxError"),
        ("np.arange", "np.arrange", "packing.py, line 12: AttributeError"),
        ("dict(count=2, bits=4)", "dict(count=2)", "missing a required argument: 'bits'"),
        ("dict(count=2, bits=4)", "(2, 4)", "must name its values"),
        ("+ 7) // 8", "+ 7) // 0", "solution of packed_bytes fails"),
        ("if (i < n) ", "", "Out of bounds"),
        ('costs=["sectors"]', 'costs=["speed"]', "Choose from"),
        ("points=2", 'points="two"', "a number above 0"),
        ("#ifdef SOLUTION", "#ifdef ANSWER", "would give its solution away"),
        ("The last byte", "return (count*bits+7)//8", "would show the whole solution"),
        ("hints=", 'mistakes=[("+ 7", "+ 7 + 0")], hints=', "Add a case"),
        ("EXERCISES", "TASKS", "has no exercises"),
    ],
)
def test_a_slip_of_the_lecturers_is_named_and_nothing_is_written(week, capsys, old, new, message):
    file = week / "packing.py"
    file.write_text(file.read_text().replace(old, new))
    assert main(["handout", str(week), str(week.parent / "handout")]) == 1
    assert message in capsys.readouterr().err
    assert not (week.parent / "handout").exists()


def test_a_folder_with_files_in_it_is_left_alone(week, capsys):
    before = all_text(week)
    assert main(["handout", str(week), str(week)]) == 1
    assert "not an empty folder" in capsys.readouterr().err and all_text(week) == before


@pytest.mark.parametrize(
    "choice",
    [
        "#ifdef SOLUTION\nright\n#else\ngiven\n#endif",
        "  # if defined(SOLUTION)  \r\nright\r\n  #else // theirs\r\ngiven\r\n#endif  // SOLUTION",
        "#ifndef SOLUTION\ngiven\n#else\nright\n#endif\n",
        "#ifdef SOLUTION\n#if A\nright\n#else\nright\n#endif\n#else\ngiven\n#endif",
    ],
)
def test_each_spelling_of_the_choice_keeps_the_solution_out_of_the_stub(choice):
    assert version_of(f"\n%%cuda\n{choice}", is_solution=False) == "%%cuda\ngiven\n"
    solution = version_of(choice, is_solution=True)
    assert "right" in solution and "given" not in solution


def same(value):
    return value


@pytest.mark.parametrize(
    ("value", "other"),
    [
        (np.arange(6, dtype=np.uint8).reshape(2, 3).T, np.arange(6).reshape(3, 2)),
        (np.array([1.5, np.nan], ml_dtypes.bfloat16), np.array([1.5, 0])),
        (np.float32(0.1), 0.2),
        (2**80, 2**80 + 1),
        ("row", np.zeros(2)),
        ((1, [2, 3], "a"), (1, [2, 4], "a")),
        ({(0, 1): {2}, "b": b"\xff"}, {(0, 1): {3}, "b": b"\xff"}),
        (lk.Layout((2, (2, 3)), (1, (2, 8))), lk.Layout((2, 6))),
        (lk.Layout(4, 2), lk.Layout(4)),
        (lk.Swizzle(3, 0, 3), lk.Swizzle(2, 0, 3)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_through_a_handout_with_its_type(tmp_path, value, other):
    written = python_exercise(same, title="", task="", cases=[{"value": value}])
    exercise = as_students_get_it(written, tmp_path)
    assert type(exercise.judge.cases[0]["value"]) is type(value)
    assert exercise.check(lambda _: value) and exercise.check(same)
    assert exercise.check(lambda _: other).status == "wrong"


def test_a_tolerance_and_a_forbidden_call_come_through_too(tmp_path):
    options = {"cases": [{"value": 1.0}], "tolerance": 1e-3, "without": [lk.pack]}
    exercise = as_students_get_it(python_exercise(same, title="", task="", **options), tmp_path)
    assert exercise.check(lambda value: 1.001) and not exercise.check(lambda value: 1.01)
    assert "do without it" in exercise.check(lambda value: lk.pack([1], "int4").size).message


@pytest.mark.parametrize(
    ("name", "costs", "complaint"),
    [("widen_copy", ["width"], "32 bits at a time"), ("double_matrix", ["sectors"], "sectors")],
)
def test_a_kernel_may_cost_no_more_than_the_solution(tmp_path, name, costs, complaint):
    ones, shipped = np.ones(64, np.float32), exercises.task(name)
    case = {"grid": 1, "block": 64, "src": ones, "dst": blank(64, np.float32), "n": 64}
    if name == "double_matrix":
        case = {"grid": 1, "block": (32, 32), "matrix": ones, "rows": 8, "columns": 8}
    solution, stub = (cell.removeprefix("%%cuda\n") for cell in (shipped.solution, shipped.stub))
    cell = f"#ifdef SOLUTION\n{solution}#else\n{stub}#endif"
    written = cuda_exercise(name, cell, title="", task="", cases=[case], costs=costs)
    exercise = as_students_get_it(written, tmp_path)
    assert exercise.check(kernel_in(shipped.solution, name))
    assert complaint in exercise.check(kernel_in(shipped.stub, name)).message


def test_a_missing_or_damaged_file_of_checks_is_named(tmp_path):
    with pytest.raises(lk.LabkitError, match="same folder as this notebook"):
        exercises.load(tmp_path / "week.json")
    (tmp_path / "week.json").write_text('{"format": 1')
    with pytest.raises(lk.LabkitError, match="Fetch it again"):
        exercises.load(tmp_path / "week.json")
