"""`Exercise`, and the two ways to write one: about a Python function, or about a CUDA kernel."""

import ast
import inspect
import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

from labkit.analysis.timing.table import TimeTable
from labkit.cuda import Kernel
from labkit.errors import LabkitError
from labkit.exercises.attempt import Attempt, Stop, busiest_thread_bytes
from labkit.exercises.branches import version_of
from labkit.exercises.cases import CaseJudge, Checks
from labkit.exercises.full_size import FULL_SIZES, compare_at_full_size
from labkit.exercises.guesses import folded_markup
from labkit.exercises.verdict import Verdict
from labkit.magic import cell_of, kernel_in
from labkit.viz import Picture, show

Judge = Callable[[Attempt], None]
Edit = tuple[str, str]  # (old, new), in the solution's text

_RULES = ("tolerance", "costs", "instruction")


@dataclass(frozen=True, repr=False)
class Exercise:
    """`stub` and `solution` are the text of a cell. Each of `mistakes` must make the check fail."""

    name: str
    language: Literal["python", "cuda"]
    stub: str
    solution: str
    title: str
    task: str  # Markdown, as the hints are
    judge: Judge
    hints: Sequence[str] = ()
    mistakes: Sequence[Edit] = ()
    picture: Callable[[], object] | None = None  # gives what is drawn under the task
    without: Sequence[Callable[..., Any]] = ()  # calls that would do the learner's work for them
    points: float = 1
    shows_solution: bool = True

    def check(self, answer: Any) -> Verdict:
        """Judge a function or a `Kernel`. A wrong answer raises nothing."""
        is_cuda = self.language == "cuda"
        if not (isinstance(answer, Kernel) if is_cuda else callable(answer)):
            return self.not_found()

        verdict = self._judged(Attempt(self.name, answer, self.without))
        has_full_size = self.name in FULL_SIZES and not isinstance(self.judge, CaseJudge | Checks)
        if has_full_size and verdict.status in ("passed", "costly"):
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
        if attempt.overspent is None and self.language == "cuda" and self.solution:
            attempt.expect_shared_work(self._busiest_bytes_of_solution)
        if attempt.overspent is not None:
            return attempt.overspent
        return Verdict("passed", f"{self.name} is right in all {attempt.cases} cases.")

    def _times(self, answer: Kernel) -> TimeTable:
        is_changed = _code(cell_of(answer)) != _code(self.stub)
        return compare_at_full_size(self.name, answer, self.stub, self.solution, is_changed)

    @cached_property
    def _busiest_bytes_of_solution(self) -> list[int]:
        attempt = Attempt(self.name, kernel_in(self.solution, self.name))
        self.judge(attempt)
        return [busiest_thread_bytes(run) for _, run in attempt.runs]

    def __repr__(self) -> str:
        return f"<Exercise {self.name}: {self.title}>"

    def sheet(self) -> list[str | Picture]:
        """What a learner is shown, in Markdown and pictures: the task, and the folded help."""
        hints = ""
        for number, hint in reversed(list(enumerate(self.hints, start=1))):
            hints = folded_markup(f"Hint {number}", f"{hint}\n\n{hints}")  # each holds the next
        if self.shows_solution:
            fence = "cpp" if self.language == "cuda" else "python"
            hints += folded_markup("Solution", f"```{fence}\n{self.solution}```")
        task = f"### {self.title}\n\n{inspect.cleandoc(self.task)}"
        pictures = [show(self.picture())] if self.picture else []
        return [task, *pictures, hints] if hints else [task, *pictures]

    def _ipython_display_(self) -> None:
        from IPython.display import Markdown, display

        for part in self.sheet():
            display(Markdown(part) if isinstance(part, str) else part)


def python_exercise(solution: Callable[..., Any], **fields: Any) -> Exercise:
    """The learner writes `solution` again, from its signature and its docstring.

    docs/teaching.md lists the `fields`.
    """
    if not inspect.isfunction(inspect.unwrap(solution)) or not solution.__name__.isidentifier():
        raise LabkitError(f"The solution is {solution!r:.60}, but must be a function from a `def`.")
    source = textwrap.dedent(inspect.getsource(solution))
    function: Any = ast.parse(source).body[0]
    docstring = ""
    if ast.get_docstring(function) is not None:
        docstring = f"    {ast.get_source_segment(source, function.body[0])}\n"
    function.body = [ast.Return(ast.Constant(...))]
    head, ending = ast.unparse(function).rsplit("\n", 1)
    stub = f"{head}\n{docstring}{ending}\n"
    for option in ("cases", "hidden_cases"):
        if option in fields:
            fields[option] = [_in_order_of(solution, case) for case in fields[option]]
    fields = _with_judge(solution.__name__, solution, fields)
    return Exercise(solution.__name__, "python", stub, source, **fields)


def cuda_exercise(name: str, cell: str, **fields: Any) -> Exercise:
    """In the `%%cuda` cell, `#ifdef SOLUTION` and `#else` mark what differs from the stub."""
    stub, solution = version_of(cell, is_solution=False), version_of(cell, is_solution=True)
    if stub == solution:
        raise LabkitError(
            f"The cell of {name} would give its solution away. Put the lines that the student "
            "must write between `#ifdef SOLUTION` and `#endif`."
        )
    fields = _with_judge(name, kernel_in(solution, name), fields)
    return Exercise(name, "cuda", stub, solution, **fields)


def _in_order_of(solution: Callable[..., Any], case: Any) -> Any:
    """An answer is called by position, so that a learner may rename its parameters."""
    if not isinstance(case, Mapping):
        return case
    try:
        bound = inspect.signature(solution).bind(**case)
    except TypeError as error:
        raise LabkitError(f"A case does not fit {solution.__name__}: {error}.") from None
    bound.apply_defaults()
    return dict(bound.arguments)


def _with_judge(name: str, solution: Any, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of an `Exercise`, with the cases and their rules made into its judge."""
    for option in ("hints", "costs"):
        if isinstance(fields.get(option), str):
            fields[option] = (fields[option],)
    points = fields.get("points", 1)
    if not isinstance(points, int | float) or not 0 < points < math.inf:
        raise LabkitError(f"{name} has points={points!r}, but they must be a number above 0.")
    cases, hidden = tuple(fields.pop("cases", ())), tuple(fields.pop("hidden_cases", ()))
    rules = {rule: fields.pop(rule) for rule in _RULES if rule in fields}
    if cases:
        fields["judge"] = CaseJudge(name, solution, cases, hidden, fields.get("judge"), rules)
    elif "judge" not in fields or hidden or rules:
        raise LabkitError(f"{name} has no cases. Give it some, as in `cases=[dict(count=5)]`.")
    return fields


def _code(cell: str) -> list[str]:
    """Without the magic's line, and without regard to spacing."""
    return cell.partition("\n")[2].split()
