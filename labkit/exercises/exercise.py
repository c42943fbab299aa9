"""`Exercise`, and the two ways to write one: about a Python function, or about a CUDA kernel."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

from labkit.analysis.timing.table import TimeTable
from labkit.cuda import Kernel
from labkit.exercises.attempt import Attempt, Stop, busiest_thread_bytes
from labkit.exercises.full_size import FULL_SIZES, compare_at_full_size
from labkit.exercises.guesses import folded_markup
from labkit.exercises.verdict import Verdict
from labkit.magic import cell_of, kernels_in_cell
from labkit.viz import show

Judge = Callable[[Attempt], None]
Edit = tuple[str, str]  # (old, new), in the solution's text

_CHOICE = re.compile(r"#ifdef SOLUTION\n(.*?)(?:#else\n(.*?))?#endif\n", re.DOTALL)


@dataclass(frozen=True, repr=False)
class Exercise:
    """`stub` and `solution` are the text of a cell. Each of `mistakes` must make the check fail."""

    name: str
    language: Literal["python", "cuda"]
    stub: str
    solution: str
    title: str
    task: str  # Markdown, as the hints are
    hints: Sequence[str]
    judge: Judge
    mistakes: Sequence[Edit]
    picture: Callable[[], object] | None = None  # gives what is drawn under the task
    without: Sequence[Callable[..., Any]] = ()  # calls that would do the learner's work for them

    def check(self, answer: Any) -> Verdict:
        """Judge a function or a `Kernel`. A wrong answer raises nothing."""
        is_cuda = self.language == "cuda"
        if not (isinstance(answer, Kernel) if is_cuda else callable(answer)):
            return self.not_found()

        verdict = self._judged(Attempt(self.name, answer, self.without))
        if self.name in FULL_SIZES and verdict.status in ("passed", "costly"):
            verdict = replace(verdict, estimate_times=partial(self._times, answer))
        if is_cuda and not verdict and _code(cell_of(answer)) == _code(self.stub):
            message = f"This is what the kernel does as given.\n{verdict.message}"
            return replace(
                verdict, status="unattempted", message=message, pictures=verdict.pictures[:1]
            )
        return verdict

    def not_found(self, cause: str = "") -> Verdict:
        cell = "a cell that defines the function"
        if self.language == "cuda":
            cell = "a cell that starts with `%%cuda` and defines the `__global__` function"
        return Verdict("unattempted", f"{self.name} was not found. {cause}Run {cell} {self.name}.")

    def _judged(self, attempt: Attempt) -> Verdict:
        try:
            self.judge(attempt)
        except Stop as stop:
            return stop.verdict
        if attempt.overspent is None and self.language == "cuda":
            attempt.expect_shared_work(self._busiest_bytes_of_solution)
        if attempt.overspent is not None:
            return attempt.overspent
        return Verdict("passed", f"{self.name} is right in all {attempt.cases} cases.")

    def _times(self, answer: Kernel) -> TimeTable:
        is_changed = _code(cell_of(answer)) != _code(self.stub)
        return compare_at_full_size(self.name, answer, self.stub, self.solution, is_changed)

    @cached_property
    def _busiest_bytes_of_solution(self) -> list[int]:
        kernels = kernels_in_cell("", self.solution.partition("\n")[2])
        attempt = Attempt(self.name, kernels[self.name])
        self.judge(attempt)
        return [busiest_thread_bytes(run) for _, run in attempt.runs]

    def __repr__(self) -> str:
        return f"<Exercise {self.name}: {self.title}>"

    def _ipython_display_(self) -> None:
        from IPython.display import Markdown, display

        display(Markdown(f"### {self.title}\n\n{inspect.cleandoc(self.task)}"))
        if self.picture is not None:
            display(show(self.picture()))
        hints = ""
        for number, hint in reversed(list(enumerate(self.hints, start=1))):
            hints = folded_markup(f"Hint {number}", f"{hint}\n\n{hints}")  # each holds the next
        fence = "cpp" if self.language == "cuda" else "python"
        display(Markdown(hints + folded_markup("Solution", f"```{fence}\n{self.solution}```")))


def python_exercise(solution: Callable[..., Any], **fields: Any) -> Exercise:
    """The learner writes `solution` again, from its signature and its docstring."""
    source = textwrap.dedent(inspect.getsource(solution))
    function: Any = ast.parse(source).body[0]
    docstring = ""
    if ast.get_docstring(function) is not None:
        docstring = f"    {ast.get_source_segment(source, function.body[0])}\n"
    function.body = [ast.Return(ast.Constant(...))]
    head, ending = ast.unparse(function).rsplit("\n", 1)
    return Exercise(solution.__name__, "python", f"{head}\n{docstring}{ending}\n", source, **fields)


def cuda_exercise(name: str, cell: str, **fields: Any) -> Exercise:
    """In the `%%cuda` cell, `#ifdef SOLUTION` and `#else` mark what differs from the stub."""
    return Exercise(name, "cuda", _CHOICE.sub(r"\2", cell), _CHOICE.sub(r"\1", cell), **fields)


def _code(cell: str) -> list[str]:
    """Without the magic's line, and without regard to spacing."""
    return cell.partition("\n")[2].split()
