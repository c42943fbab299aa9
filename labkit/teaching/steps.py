"""A student's cells, cut into statements, so that one that fails takes nothing else with it."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from IPython.core.inputtransformer2 import TransformerManager

from labkit.exercises import Exercise
from labkit.teaching.handout import defines

# A set-up cell for Colab would otherwise install packages among the lecturer's, and restart.
_INSTALLS = re.compile(
    r"\bget_ipython\(\)\.\w+\(.*\b(pip3?|conda|mamba|uv|apt|apt-get)\b|\.do_shutdown\("
)


@dataclass(frozen=True)
class Step:
    cell: int  # counted from 1, among the code cells
    code: str


def steps_of(cells: Sequence[str], exercises: Sequence[Exercise]) -> list[Step]:
    """In the notebook's order, less any stub that would replace the student's own answer."""
    steps = [
        Step(number, code)
        for number, cell in enumerate(cells, start=1)
        for code in _statements(cell)
        if code.strip() and not _INSTALLS.search(code)
    ]
    for exercise in exercises:
        stub = "".join(_statements(exercise.stub)).split()
        others = [step for step in steps if step.code.split() != stub]
        if any(defines(step.code, exercise) for step in others):
            steps = others
    return steps


def _statements(cell: str) -> Iterator[str]:
    """A cell that does not parse stays whole, for the kernel to say why."""
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(TransformerManager().transform_cell(cell)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        yield cell
        return
    for statement in statements:
        match statement:
            case ast.Expr(
                ast.Call(ast.Attribute(attr="run_cell_magic"), [ast.Constant("cuda"), *parts])
            ):
                options, body = map(ast.literal_eval, parts)
                yield f"%%cuda {options}\n{body}"
            case _:
                yield ast.unparse(statement)
