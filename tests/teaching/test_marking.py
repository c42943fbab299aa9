"""Submissions as students send them. The last test needs the `teaching` extra."""

import csv
import io
import json
import zipfile

import pytest

from labkit import exercises
from labkit.cli import main
from labkit.teaching.steps import steps_of
from labkit.teaching.submissions import answer_files, code_cells, find_submissions, unpack
from labkit.teaching.table import Mark, Row, Table

BYTES = "def packed_bytes(count, bits):\n    return -(-count * bits // 8)"
REVERSE = """%%cuda
__global__ void reverse(const int* source, int* out, int n) {
  const int i = blockIdx.x * 32 + threadIdx.x;
  if (i < n) out[n - 1 - i] = source[i];
}"""


def notebook(*sources):
    claim = {"output_type": "stream", "name": "stdout", "text": "Passed."}
    cells = [{"cell_type": "code", "source": source, "outputs": [claim]} for source in sources]
    return json.dumps({"cells": cells})


def send(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def test_each_students_code_is_found_however_it_was_sent(tmp_path):
    folder = send(
        tmp_path / "class",
        {
            "A. Flat.IPYNB": "\ufeff" + notebook("a"),
            "b.ipynb.txt": notebook("b"),
            "c/deep/Untitled (1).ipynb": notebook("c"),
            "c/deep/.ipynb_checkpoints/old.ipynb": notebook("old"),
            "c/deep/helper.py": "helper",
            "d.json": notebook("d"),
            "e.py": "e",
            ".DS_Store": "",
        },
    )
    with zipfile.ZipFile(folder / "f.zip", "w") as archive:
        archive.writestr("week3/sheet.ipynb", notebook("f"))
        archive.writestr("__MACOSX/week3/._sheet.ipynb", "litter")
    found = {}
    for submission in find_submissions(folder):
        copy = tmp_path / submission.student
        assert unpack(submission, copy) == []
        found[submission.student] = [code_cells(path) for path in answer_files(copy)]
    assert found == {"A. Flat": [["a"]], **{name: [[name]] for name in "bcdef"}}


def test_cells_become_statements_without_installs_or_a_leftover_stub():
    exercise = exercises.task("sign_extend")
    answer = "def sign_extend(code, bits):\n    return code"
    cells = [f"!pip install x\n{answer}\nprint(1)", REVERSE, exercise.stub, "def (:"]
    steps = steps_of(cells, [exercise])
    assert [step.cell for step in steps] == [1, 1, 2, 4]
    assert [step.code.split() for step in steps] == [
        code.split() for code in (answer, "print(1)", REVERSE, "def (:")
    ]


def test_names_and_notes_stay_text():
    file = io.StringIO()
    table = Table(file, ["one"])
    for name in ('O"Neil, Zoë', "=1+1", "007"):
        table.add(Row(name, {"one": Mark(0.5)}, ("@note\nmore",)))
    rows = list(csv.reader(io.StringIO(file.getvalue()), quoting=csv.QUOTE_NONNUMERIC))
    assert [row[0] for row in rows] == ["student", 'O"Neil, Zoë', "'=1+1", "007"]
    assert rows[1][1:] == [0.5, 0.5, "'@note more"]


@pytest.mark.nvrtc
def test_trouble_costs_only_its_own_marks(week, tmp_path):
    pytest.importorskip("nbgrader")
    lists_the_results = "def packed_bytes(count, bits): return 1 if count == 2 else 2"
    folder = send(
        tmp_path / "class",
        {
            "broken.ipynb": notebook(BYTES)[:40],
            "crashes.ipynb": notebook(
                "import os\ndef packed_bytes(*_): os._exit(1)",
                REVERSE,
                'exercises.check("reverse")',
                "reverse = [3, 2, 1]",
            ),
            "guesses.ipynb": notebook(lists_the_results),
            "messy/sheet.ipynb": notebook(
                "import sys, time, helper\nSEVEN = seven()",
                "exit()\ndef seven(): return helper.SEVEN\nopen('helper.py', 'a').write('#')",
                "hoard = b'x' * 2**31\ntime.sleep(1000)\n"
                "def packed_bytes(count, bits):\n"
                "    print('a warning', file=sys.stderr)\n"
                "    return (count * bits + SEVEN) // 8",
            ),
            "messy/helper.py": "SEVEN = 7\n",
        },
    )
    before = {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
    table = tmp_path / "marks.csv"
    command = ["mark", str(week), str(folder), f"--to={table}", "--seconds=20", "--memory=1"]
    assert main(command) == 0
    assert before == {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    header, *rows = csv.reader(table.read_text("utf-8-sig").splitlines())
    assert header == ["student", "packed_bytes", "reverse", "total", "notes"]
    assert [row[:4] for row in rows] == [
        ["broken", "0", "0", "0"],
        ["crashes", "0", "2", "2"],
        ["guesses", "0", "0", "0"],
        ["messy", "1", "0", "1"],
    ]
    broken, crashes, guesses, messy = (row[4] for row in rows)
    assert "JSON is broken" in broken and "It crashed Python" in crashes
    assert "should give 375" in guesses
    assert "more than 1 GiB" in messy and "more than 20 seconds" in messy
    assert main(command) == 1  # the table is there now
