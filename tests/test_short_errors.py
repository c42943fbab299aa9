"""A learner's slips, in a real kernel: each gets a few lines, one of them the learner's own."""

import nbformat
import pytest
from nbclient import NotebookClient

from labkit import exercises
from labkit.exercises import attempt
from labkit.magic import kernel_in

FILL = "__global__ void fill(float* x) { int spare; x[threadIdx.x] = 1; }"
CHECK = '\nexercises.check("sign_extend")'
SLIPS = {
    "import numpy as np, labkit as lk\nlk.Layout((2, 3), (1,))": "at line 2: lk.Layout(",
    "from labkit import exercises\ndef helper(x):\n    return x.foo": "",
    "helper(1)": "at line 3, in helper: return x.foo",
    "def sign_extend(code, bits):\n    return helper(code)" + CHECK: "at line 3, in helper",
    "def sign_extend(code): return 1" + CHECK: "must take (code, bits)",
    "def sign_extend(code, bits): raise KeyboardInterrupt" + CHECK: "You stopped it.",
    'exercises.check("sign_extnd")': "Choose from: sign_extend",
    f"%%cuda\n{FILL}": 'line 2: warning #177-D: variable "spare"',
    "fill.simulate(1, 32, ())": "takes 1 argument",
    "fill.simulate(1, 32, ([1.0],))": "is a pointer, but was given list",
    "fill.simulate(1, 32, (np.zeros(4, np.float32),))": "Out of bounds",
    "fill(1, 32)": "name.simulate(grid, block, args)",
    "fill<<<1, 32>>>(x)": "name.simulate(grid, block, args)",
    f"# my kernel\n%%cuda\n{FILL}": "the very first line",
}


def text_of(cell):
    parts = (
        "\n".join(out.get("traceback", ())) or out.get("text") or out.data["text/plain"]
        for out in cell.outputs
    )
    return "\n".join(parts)


@pytest.mark.nvrtc
def test_no_slip_gives_a_traceback_unless_it_is_asked_for():
    sources = [*SLIPS, "helper(2)", "%tb"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(s) for s in sources])
    NotebookClient(notebook, allow_errors=True).execute()
    for cell, wanted in zip(notebook.cells, SLIPS.values(), strict=False):
        text = text_of(cell)
        assert wanted in text
        assert "Traceback" not in text and ".py" not in text and len(text.splitlines()) <= 8
    assert notebook.cells[0].outputs[0].ename == "LabkitError"  # so Run All still stops there
    assert "Traceback" in text_of(notebook.cells[-1])


def test_an_endless_loop_is_stopped_at_its_line(monkeypatch):
    def sign_extend(code, bits):
        while code < 10:
            code *= 2

    monkeypatch.setattr(attempt, "MAX_SECONDS", 0.05)
    message = exercises.check("sign_extend", sign_extend).message
    assert "Does a loop never end?" in message and ", in sign_extend: " in message


@pytest.mark.nvrtc
def test_a_check_does_not_tell_the_learner_to_change_its_arguments():
    cell = exercises.task("widen_copy").stub.replace("const float*", "const int*")
    message = exercises.check("widen_copy", kernel_in(cell, "widen_copy")).message
    assert message.endswith("array of float32. Keep the kernel's parameters as given.")
