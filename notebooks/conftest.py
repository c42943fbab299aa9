"""nbval runs only the notebooks that tests/lessons/ does not, so that none is run twice."""

from pathlib import Path

_TESTS = Path(__file__).parents[1] / "tests" / "lessons"

collect_ignore_glob = [f"{path.stem.removeprefix('test_')}_*" for path in _TESTS.glob("test_*.py")]
