import pytest

from tests.lessons.lesson import Lesson, cells_of, notebook_shell


@pytest.fixture(scope="module")
def lesson(request):
    """The lesson that the file is named after, run once: on the GPU, if there is one."""
    cells = cells_of(request.path.stem.removeprefix("test_"))
    with notebook_shell() as shell:
        yield Lesson(shell, [(cell.cell_type, cell.source) for cell in cells])
