"""`Exercise`, and the two ways to write one: about a Python function, or about a CUDA kernel."""

import ast
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from labkit.cuda import Kernel, nvrtc_available
from labkit.cuda.compiler import NVRTC_FIX
from labkit.exercises.attempt import Attempt, Stop
from labkit.exercises.verdict import Verdict
from labkit.viz import show

Judge = Callable[[Attempt], None]
Edit = tuple[str, str]  # (old, new), in the solution's text

_KERNEL_DIR = Path(__file__).parent / "kernels"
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

    def check(self, answer: Any) -> Verdict:
        """Judge a function or a `Kernel`. A wrong answer raises nothing."""
        is_cuda = self.language == "cuda"
        if is_cuda and not nvrtc_available():
            return Verdict("unavailable", f"This exercise needs NVRTC. {NVRTC_FIX}")
        if not (isinstance(answer, Kernel) if is_cuda else callable(answer)):
            cell = "%%cuda cell that defines the kernel" if is_cuda else "cell that defines"
            return Verdict("unattempted", f"First run the {cell} {self.name}.")

        attempt = Attempt(self.name, answer)
        try:
            self.judge(attempt)
        except Stop as stop:
            verdict = stop.verdict
        else:
            passed = Verdict("passed", f"{self.name} is right in all {attempt.cases} cases.")
            verdict = passed if attempt.overspent is None else attempt.overspent
        if is_cuda and not verdict and _code(answer.source.text) == _code(self.stub):
            message = f"This is what the kernel does as given.\n{verdict.message}"
            return Verdict("unattempted", message, verdict.pictures[:1])
        return verdict

    def __repr__(self) -> str:
        return f"<Exercise {self.name}: {self.title}>"

    def _ipython_display_(self) -> None:
        from IPython.display import Markdown, display

        display(Markdown(f"### {self.title}\n\n{inspect.cleandoc(self.task)}"))
        if self.picture is not None:
            display(show(self.picture()))
        hints = ""
        for number, hint in reversed(list(enumerate(self.hints, start=1))):
            hints = _folded(f"Hint {number}", f"{hint}\n\n{hints}")  # each holds the next
        fence = "cpp" if self.language == "cuda" else "python"
        display(Markdown(hints + _folded("Solution", f"```{fence}\n{self.solution}```")))


def python_exercise(solution: Callable[..., Any], **fields: Any) -> Exercise:
    """The learner writes `solution` again, from its signature and its docstring."""
    source = inspect.getsource(solution)
    function: Any = ast.parse(source).body[0]
    head = source.splitlines(keepends=True)[: function.body[0].end_lineno]
    stub = "".join(head) + "    return ...\n"
    return Exercise(solution.__name__, "python", stub, source, **fields)


def cuda_exercise(name: str, **fields: Any) -> Exercise:
    """The kernel is in kernels/NAME.cu, where `#ifdef SOLUTION` and `#else` mark what differs."""
    cell = "%%cuda\n" + (_KERNEL_DIR / f"{name}.cu").read_text(encoding="utf-8")
    return Exercise(name, "cuda", _CHOICE.sub(r"\2", cell), _CHOICE.sub(r"\1", cell), **fields)


def _folded(summary: str, markdown: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{markdown}\n\n</details>\n\n"


def _code(cell: str) -> list[str]:
    """Without the magic's line, and without regard to spacing."""
    return cell.partition("\n")[2].split()
