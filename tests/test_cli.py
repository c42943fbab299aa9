import subprocess
import sys

import pytest

from labkit.bench import Suite, recorded
from labkit.cli import main

HELP = """
import contextlib, sys
from labkit.cli import main

with contextlib.suppress(SystemExit):
    main(["--help"])
print(*sys.modules)
"""


def test_the_help_loads_no_command():
    text = subprocess.check_output([sys.executable, "-c", HELP], text=True)
    assert "explain" in text
    heavy = ("numpy", "matplotlib", "jupyter", "labkit.cli.", "labkit.layout")
    assert [name for name in text.splitlines()[-1].split() if name.startswith(heavy)] == []


@pytest.mark.parametrize("command", ["course", "copy", "export", "doctor", "bench", "explain"])
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: labkit {command}" in capsys.readouterr().out


@pytest.fixture
def runs(monkeypatch):
    """Puts a quick stand-in for the browser's suite in place of all suites, and counts its runs."""
    runs, figures = [], recorded("labs_in_browser").measurements
    suite = Suite("labs_in_browser", "Browser", "", lambda: runs.append("ran") or figures)
    monkeypatch.setattr("labkit.cli.bench.all_suites", lambda: [suite])
    monkeypatch.setattr("labkit.cli.bench.find_suite", lambda name: suite)
    return runs


def test_the_browser_suite_runs_only_by_name(runs, capsys):
    assert main(["bench"]) == 0
    assert runs == []
    assert "To run it: labkit bench labs_in_browser" in capsys.readouterr().out
    assert main(["bench", "labs_in_browser"]) == 0
    assert runs == ["ran"]


def test_nothing_is_timed_if_its_results_could_not_be_kept(runs, tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setattr("labkit.cli.bench.RECORDED_DIR", tmp_path / "file")
    for options in (["--record"], ["--save", str(tmp_path / "file")]):
        assert main(["bench", "labs_in_browser", *options]) == 1
        assert "Cannot write results" in capsys.readouterr().err
    assert runs == []


def test_doctor_finds_folders_that_cannot_be_written(tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    for variable in ("LABKIT_CACHE_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(variable, str(tmp_path / "file"))
    assert main(["doctor"]) == 0
    text = capsys.readouterr().out
    assert "MISSING  Jupyter" in text
    assert "MISSING  cache" in text
