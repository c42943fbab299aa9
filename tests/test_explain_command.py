import io

import pytest

from labkit.analysis.explain import explain
from labkit.cli import main

TEXT = "(64, 64) : (72, 1)"


@pytest.fixture
def command(capsys, monkeypatch):
    def run(*arguments, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = main(["explain", *arguments])
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def test_arguments_and_standard_input_give_the_workbench_answer(command):
    expected = f"{explain(TEXT)}\n"
    assert command(TEXT) == command(*TEXT.split()) == expected
    assert command(stdin=f"{TEXT}\r\n".encode("utf-8-sig")) == expected
    assert command("-", stdin=TEXT.encode()) == expected


def test_a_files_name_is_not_taken_for_a_layout(command, tmp_path):
    file = tmp_path / "kernel.cu"
    file.write_text(TEXT)
    assert f"labkit explain < {file}" in command(str(file))


def test_options(command):
    printed = command(
        *("(64,64):(ld,1)", "-b", "16", "--set", "ld=64", "--write", "none"),
        *("--read", "columns", "--read-vector", "4", "--copy-from", "(64,64):(64,1)"),
    )
    assert "16-way conflict (columns, 8-byte load)" in printed
    assert "limited by: run-time stride" in printed


def test_saving(command, tmp_path):
    command(TEXT, "--save", str(tmp_path / "answer.html"))
    assert "<svg" in (tmp_path / "answer.html").read_text(encoding="utf-8")
    assert "cannot be written" in command(TEXT, "--save", str(tmp_path / "absent" / "answer.html"))


def test_endless_input_is_refused(command):
    assert "the limit is 100,000" in command(stdin=b"y\n" * 10**6)


@pytest.mark.nvrtc
def test_measure_shows_the_sass(command):
    assert "STG.E.64 (64 bits)" in command(TEXT, "--align-bytes", "8", "--measure")
