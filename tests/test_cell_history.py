import pytest

from labkit.cell_history import CellHistory, CellRun

KERNEL = "%%cuda\n__global__ void fill(int* x) {\n  *x = 1;\n}"
FUNCTION = 'def double(x):\n    """Twice x."""\n    return 2 * x'


@pytest.mark.parametrize(
    ("definition", "edited", "is_lost"),
    [
        (KERNEL, KERNEL.replace("\n", "\n/*\n", 1) + "\n*/", True),
        (KERNEL, KERNEL.replace("\n", "\n#if 0\n", 1) + "\n#endif", True),
        (KERNEL, KERNEL + "\n\n", False),
        (FUNCTION, f"'''\n{FUNCTION}\n'''", True),
        (FUNCTION, f"'''\n{FUNCTION}\n'''\n{FUNCTION}", False),
        (FUNCTION, f"import math\n{FUNCTION}\ndouble(2)", False),
    ],
)
def test_an_answer_that_is_commented_out_is_lost(definition, edited, is_lost):
    history = CellHistory()
    history.add(CellRun(definition, cell_id="a"))
    history.add(CellRun(edited, cell_id="a"))
    assert history.has_lost(definition) == is_lost
