"""A check judges what the notebook's cells define now, not what an earlier run left behind."""

import json
import subprocess
import sys

import pytest

from labkit import exercises

KERNEL = exercises.task("read_bits").solution
OTHER_KERNEL = exercises.task("pack_nibbles").solution
FUNCTION = exercises.task("sign_extend").solution

# Each story: the exercise, the cells run in turn as (id, text), and the check's status then.
STORIES = {
    "kernel renamed": ("read_bits", [("a", KERNEL.replace("read_bits", "bits"))], "unattempted"),
    "no __global__": ("read_bits", [("a", KERNEL.replace("__global__", ""))], "unattempted"),
    "no %%cuda": ("read_bits", [("a", KERNEL.removeprefix("%%cuda\n"))], "unattempted"),
    "kernel broken": ("read_bits", [("a", KERNEL.replace("& 1;", "& 1"))], "wrong"),
    "mended": ("read_bits", [("a", KERNEL.replace("__global__", "")), ("a", KERNEL)], "passed"),
    "other cells": ("read_bits", [("b", OTHER_KERNEL), ("c", "x = 1")], "passed"),
    "function renamed": ("sign_extend", [("a", FUNCTION.replace("_ext", "ext"))], "unattempted"),
    "bad syntax": ("sign_extend", [("a", FUNCTION.replace("sign)", "sign"))], "unattempted"),
    "commented out": ("sign_extend", [("a", "# " + FUNCTION.replace("\n", "\n# "))], "unattempted"),
    "run twice": ("sign_extend", [("a", FUNCTION), ("b", "sign_extend(1, 2)")], "passed"),
}
WITH_IDS_ONLY = {
    "cell rewritten": ("read_bits", [("a", "x = 1")], "unattempted"),
    "copy renamed": ("read_bits", [("b", KERNEL.replace("read_bits", "bits"))], "passed"),
    "cell deleted": ("read_bits", [("delete a", "x = 1")], "unattempted"),
}

PLAY = """
import json, sys
from IPython import InteractiveShell

shell, verdicts = InteractiveShell.instance(), []
shell.run_cell("from labkit import exercises")
for name, cells in json.load(sys.stdin):
    for cell_id, text in cells:
        deleted = ["a"] if cell_id == "delete a" else []
        shell.parent_header = {"metadata": {"deletedCells": deleted}}
        shell.run_cell(text, store_history=True, cell_id=cell_id)
    shell.run_cell(f"verdict = exercises.check({name!r})", cell_id=cell_id and "check")
    verdict = shell.user_ns.pop("verdict")
    verdicts.append((verdict.status, verdict.message))
print("\\n" + json.dumps(verdicts))
"""


@pytest.mark.nvrtc
@pytest.mark.parametrize("has_ids", [True, False], ids=["JupyterLab", "no cell ids"])
def test_a_check_follows_the_edits(has_ids, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    stories = STORIES | WITH_IDS_ONLY if has_ids else STORIES
    script = []
    for name, edits, _ in stories.values():
        cells = [("a", exercises.task(name).solution), *edits]
        script.append((name, [(cell_id if has_ids else None, text) for cell_id, text in cells]))
    played = subprocess.run(
        [sys.executable, "-c", PLAY], input=json.dumps(script), capture_output=True, text=True
    )
    assert played.returncode == 0, played.stderr
    verdicts = dict(zip(stories, json.loads(played.stdout.splitlines()[-1]), strict=True))
    for title, (status, message) in verdicts.items():
        assert status == stories[title][2], (title, message)
        assert ("was not found" in message) == (status == "unattempted")
