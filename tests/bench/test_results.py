import json
from dataclasses import replace

import pytest

import labkit as lk
from labkit.bench import Measurement, Results, Suite, all_suites, recorded, require_right
from labkit.cli import main

# A file as the first release wrote it. It must stay readable.
FORMAT_1 = {
    "format": 1,
    "suite": "copies",
    "machine": "A card",
    "driver": "580",
    "date": "2026-01-02",
    "source_hash": "abc",
    "measurements": [
        {
            "case": "big",
            "name": "ours",
            "role": "ours",
            "value": 2000.0,
            "unit": "GB/s",
            "low": 1900.0,
            "high": 2100.0,
        }
    ],
}


def test_format_1_opens_whole(tmp_path):
    path = tmp_path / "old.json"
    path.write_text(json.dumps(FORMAT_1))
    results = Results.load(path)
    assert results.measurements == (Measurement("big", "ours", "ours", 2000, "GB/s", 1900, 2100),)
    assert results.provenance == "recorded: A card, driver 580, kernel source abc, 2026-01-02"
    assert "| ours (GB/s) | 2,000 ±5% |" in str(results)
    results.save(path)
    assert json.loads(path.read_text()) == FORMAT_1


def test_a_path_may_be_typed_as_text(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    recorded("banks").save("~/banks.json")
    assert Results.load("~/banks.json") == Results.load(tmp_path / "banks.json")
    with pytest.raises(lk.LabkitError, match="cannot be read: No such file"):
        Results.load("~/absent.json")
    with pytest.raises(lk.LabkitError, match="cannot be written: No such file"):
        recorded("banks").save("~/absent/banks.json")


def test_a_mistyped_case_is_told_the_real_ones():
    with pytest.raises(lk.LabkitError, match="no case 'widht', only 'width', 'alignment'"):
        recorded("copies").only("widht")


@pytest.mark.parametrize(
    ("text", "message"), [('{"format": 2}', "Upgrade"), ("[]", "not a file"), ("", "not a file")]
)
def test_other_files_are_refused(tmp_path, text, message):
    (tmp_path / "x.json").write_text(text)
    with pytest.raises(lk.LabkitError, match=message):
        Results.load(tmp_path / "x.json")


@pytest.mark.parametrize("suite", all_suites(), ids=lambda suite: suite.name)
def test_each_suite_ships_results_that_say_where_they_came_from(suite):
    results = recorded(suite.name)
    assert results.measurements
    assert results.provenance.startswith("recorded")
    assert bool(results.driver) == bool(results.source_hash) == bool(suite.kernels)


def test_results_older_than_their_kernels_say_so():
    suite = next(suite for suite in all_suites() if suite.name == "gemm_b1")
    assert "before the kernels last changed" in replace(suite, kernels=()).recorded().provenance


def test_a_wrong_result_is_not_timed():
    with pytest.raises(lk.LabkitError, match="wrong result"):
        require_right(False, "A rung")


def test_saving_never_overwrites(tmp_path, monkeypatch):
    suite = Suite("toy", "Toy", "", lambda: [Measurement("case", "ours", "ours", 1.0, "ms")])
    monkeypatch.setattr("labkit.cli.bench.all_suites", lambda: [suite])
    for _ in range(2):
        assert main(["bench", "--save", str(tmp_path)]) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["toy-2.json", "toy.json"]


def test_with_no_browser_its_record_is_printed_and_kept(monkeypatch, capsys):
    monkeypatch.setattr("labkit.labs.benchmarks.browser._chromium", lambda: None)
    before = recorded("labs_in_browser")
    assert main(["bench", "labs_in_browser", "--record"]) == 0
    assert "Not run. It needs a browser" in capsys.readouterr().out
    assert recorded("labs_in_browser") == before


def test_with_no_gpu_bench_prints_the_record_and_cannot_replace_it(monkeypatch, capsys):
    monkeypatch.setattr("labkit.cli.bench.gpu_problem", lambda: "No driver.")
    assert main(["bench", "gemm_b1"]) == 0
    assert "Not run. No driver." in capsys.readouterr().out
    assert main(["bench", "gemm_b1", "--record"]) == 1
    assert main(["bench", "gemm"]) == 1
    assert "Choose from" in capsys.readouterr().err
