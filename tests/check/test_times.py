"""The estimated time in the report of `labkit check`."""

import json
import shlex
from pathlib import Path

import pytest

from labkit.analysis.timing.card import SHIPPED_DIR
from labkit.cli.check import check
from labkit.paths import DOCS_DIR

pytestmark = pytest.mark.nvrtc

LARGE = "transpose.cu -g 64x64 -b 32x32 f32:2048x2048 f32:2048x2048 2048"
SMALL = "transpose.cu -g 2x2 -b 32x32 f32:64x64 f32:64x64 64"


@pytest.fixture(autouse=True)
def _beside_the_manuals_transpose(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = (DOCS_DIR / "check.md").read_text("utf-8").split("```")[1]
    Path("transpose.cu").write_text(source.removeprefix("cuda\n"))


def run(line):
    return check(shlex.split(line))


def test_it_says_what_the_cure_would_gain():
    report = run(LARGE)
    found = json.loads(json.dumps(report.to_dict()))["estimate"]
    assert (found["limit"], found["lines"][0]["line"]) == ("shared memory", 7)
    gain = found["seconds"] / found["cured_seconds"]
    assert 1.2 < gain < 2.5 and f"{gain:.1f} times faster" in str(report)
    assert "an estimate of" in str(report) and "H100" in str(report)


def test_a_tiny_launch_is_told_to_be_one():
    assert "Give your real sizes" in str(run(SMALL))
    assert run(f"{SMALL} --no-estimate").to_dict()["estimate"] is None


def test_a_card_is_a_file_or_a_refusal():
    card = json.loads((SHIPPED_DIR / "H100.json").read_text())
    Path("my card.json").write_text(json.dumps(card | {"machine": "Mine"}))
    assert " on Mine, " in str(run(f"{SMALL} --card 'my card.json'"))
    refused = run(f"{SMALL} --card A100")
    assert refused.status == "usage error" and "labkit bench card" in refused.error


def test_a_failure_to_estimate_leaves_the_verdict(monkeypatch):
    monkeypatch.setattr("labkit.cuda.kernel.Kernel.estimate", lambda *_, **__: 1 / 0)
    report = run(SMALL)
    assert report.exit_code == 0 and report.cures.patch
    assert "The time was not estimated" in str(report)
    assert report.to_dict()["estimate"]["seconds"] is None


def test_a_loop_that_is_too_long_to_check_is_still_estimated_and_its_data_named():
    Path("walk.cu").write_text(
        """__global__ void walk(const int* next, int* out, int steps) {
          int at = threadIdx.x;
          for (int i = 0; i < steps; ++i) at = next[at];
          out[blockIdx.x * 32 + threadIdx.x] = at;
        }"""
    )
    report = run("walk.cu -g 9999 -b 32 --budget 500 i32:64 i32:9999x32 3000")
    assert report.status == "too large"
    assert "an estimate of" in report.times_text and "depend on the data" in report.times_text
