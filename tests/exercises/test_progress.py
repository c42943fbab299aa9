"""What a learner has passed is kept, in their copy of the course."""

import pytest

from labkit import exercises
from tests.lessons.lesson import notebook_shell


def right(code, bits):
    return code - (code >> bits - 1 << bits)


@pytest.fixture
def course(tmp_path, monkeypatch):
    (tmp_path / ".labkit.json").write_text('{"format": 1, "files": {}}')
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    monkeypatch.delenv("LABKIT_PROGRESS_DIR")
    return tmp_path


def test_a_pass_is_kept_on_disk_and_never_taken_back(course):
    with notebook_shell():
        exercises.check("sign_extend", right)
        exercises.check("sign_extend", lambda code, bits: code)
        exercises.check("row_start", lambda row, columns, bits: 0)
        exercises.check("diagonal", lambda n, pitch: ...)
    progress = exercises.progress()
    states = {name: state for each in progress.lessons.values() for name, state in each.items()}
    names = ("sign_extend", "row_start", "diagonal")
    assert [states[name] for name in names] == ["passed", "tried", "not tried"]
    assert progress.passed == 1 and "02 sub byte packing: 1 of" in repr(progress)
    assert (course / ".labkit.json").read_text() == '{"format": 1, "files": {}}'

    (course / ".labkit-progress").rename(course / "gone")
    assert exercises.progress().passed == 0


def test_a_script_leaves_no_record(course):
    assert exercises.check("sign_extend", right)
    assert not (course / ".labkit-progress").exists()


def test_a_check_goes_on_where_nothing_can_be_saved(course):
    (course / ".labkit-progress").write_text("in the way")
    with notebook_shell():
        verdict = exercises.check("sign_extend", right)
    assert verdict and "could not be saved" in verdict.message
    assert exercises.progress().passed == 0
