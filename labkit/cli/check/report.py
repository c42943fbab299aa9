"""What a check found, as text and as JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from labkit.cli.check.request import Request
from labkit.cli.check.times import Times
from labkit.cli.check.values import spelled
from labkit.cuda.compile.messages import read_messages
from labkit.cuda.cures import Cures
from labkit.cuda.simulator.origin import Origin
from labkit.phrases import counted, numbered
from labkit.sim import LineCost, Problem, Simulation

FORMAT = 1
EXIT_CODES = {"passed": 0, "problems": 1, "fault": 1, "conflicts": 1}  # any other status gives 2

_SHORT_FILE_LINES = 40  # shown whole
_LONG_FUNCTION_LINES = 200  # of a longer one, only what is near a remark
_NEAR_LINES = 2
_OPTION_NAMES = {
    "shared_bytes=": "--shared-bytes",
    "budget=": "--budget",
    "cluster=": "--cluster",
    "include_dirs=": "-I",
    "include_dirs": "-I",
    "`lk.kernels_in`": "Python's `lk.kernels_in`",
}


@dataclass
class Report:
    """It is filled in as the check goes on, so that a failure keeps what was known by then."""

    file: str | None = None
    origin: Origin | None = None
    request: Request | None = None
    run: Simulation | None = None
    fault: Problem | None = None
    problems: Sequence[Problem] = ()
    cures: Cures | None = None
    times: Times | None = None
    saved: list[str] = field(default_factory=list)
    failure: str = ""  # the status, if the kernel could not be checked
    message: str = ""
    command: str | None = None

    @property
    def conflicted_lines(self) -> list[int]:
        return sorted({cost.line for cost in self._costs if _is_conflict(cost)})

    @property
    def status(self) -> str:
        if self.failure:
            return self.failure
        if self.fault or self.problems:
            return "fault" if self.fault else "problems"
        is_strict = self.request is not None and self.request.args.fail_on_conflicts
        return "conflicts" if is_strict and self.conflicted_lines else "passed"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES.get(self.status, 2)

    def to_dict(self) -> dict[str, Any]:
        """Always the same keys."""
        origin, request, run = self.origin, self.request, self.run
        return {
            "format": FORMAT,
            "status": self.status,
            "exit_code": self.exit_code,
            "message": self.error if self.failure else self._verdict(),
            "command": self.command,
            "file": self.file,
            "source_file": origin and origin.filename,
            "kernel": origin and origin.kernel.name,
            "arguments": self._arguments,
            "launch": request and self._launch(request),
            "warnings": self._warnings,
            "fault": self.fault and self._problem(self.fault),
            "problems": [self._problem(problem) for problem in self.problems],
            "totals": run and {name: getattr(run, name) for name in _TOTALS},
            "lines": [asdict(cost) for cost in self._costs],
            "conflicted_lines": self.conflicted_lines,
            "cures": [asdict(cure) for cure in self.cures.arrays] if self.cures else [],
            "patch": self.cures.patch if self.cures else "",
            "estimate": self.times and self.times.to_dict(),
            "notes": list(run.notes) if run else [],
            "printed": run.printed if run else "",
            "saved": self.saved,
        }

    @property
    def error(self) -> str:
        message, gap, command = self.message.partition("\n\n  labkit check ")
        return self._in_own_terms(message) + gap + command

    @property
    def times_text(self) -> str:
        return self._in_own_terms(str(self.times or ""))

    def __str__(self) -> str:
        assert self.origin is not None
        arguments = " ".join(f"{name}={text}" for name, text in self._arguments.items())
        rows, others = self._listing(self.origin)
        run = self.run
        paragraphs = [
            f"{self.origin.filename}: {self.origin.kernel.name} {arguments}".rstrip(),
            "\n".join(rows),
            *others,
            run and run.printed and f"It printed:\n{run.printed.rstrip()}",
            run and "\n".join(run.notes),
            self.cures and self.cures.arrays and str(self.cures),
            self.times_text,
            "\n".join(filter(None, [run.summary if run else "", *self._last_lines()])),
        ]
        return "\n\n".join(str(paragraph) for paragraph in paragraphs if paragraph)

    @property
    def _costs(self) -> Sequence[LineCost]:
        return self.run.lines if self.run else ()

    @property
    def _arguments(self) -> dict[str, str]:
        values = self.request.values if self.request else {}
        return {name: spelled(value) for name, value in values.items()}

    @property
    def _warnings(self) -> list[str]:
        return list(
            map(self._in_own_terms, self.origin.compiled.all_warnings if self.origin else ())
        )

    def _launch(self, request: Request) -> dict[str, Any]:
        args, launch = request.args, self.run and self.run.launch
        cluster = launch.cluster if launch else args.cluster or ()
        return {
            "grid": [*args.grid, 1, 1][:3],
            "block": [*args.block, 1, 1][:3],
            "cluster": [*cluster, 1, 1, 1][:3],
            "shared_bytes": args.shared_bytes or 0,
            "seed": args.seed,
            "blocks": launch and launch.grid_blocks,
            "simulated_blocks": launch and launch.blocks,
        }

    def _problem(self, problem: Problem) -> dict[str, Any]:
        return {
            "kind": problem.kind,
            "line": problem.line,
            "other_line": problem.other and problem.other.line,
            "detail": self._detail(problem),
        }

    def _detail(self, problem: Problem) -> str:
        inside = f" (in {problem.place.inside})" if problem.place.inside else ""
        return self._in_own_terms(problem.detail) + inside

    def _in_own_terms(self, message: str) -> str:
        """The library's messages name Python's arguments."""
        for position, slot in enumerate(self.request.slots if self.request else ()):
            message = message.replace(f"args[{position}]", slot.name)
        message = re.sub(r'variables=\{"([\w:]+)": array\}', r"--variable \1=VALUE", message)
        for python, option in _OPTION_NAMES.items():
            message = message.replace(python, option)
        return message

    def _listing(self, origin: Origin) -> tuple[list[str], list[str]]:
        """The source with its remarks, and the remarks that belong to no line of it."""
        remarks, others = defaultdict(list), []
        for warning in self._warnings:
            own = [m for m in read_messages(warning, "warning") if m.file.endswith(origin.filename)]
            if own:
                remarks[own[0].line].append(f"warning: {own[0].reason}")
            else:
                others.append(warning)
        for cost in self._costs:
            remarks[cost.line].append(f"{cost}{': BANK CONFLICT' * _is_conflict(cost)}")
        for problem in (*self.problems, *filter(None, [self.fault])):
            remarks[problem.line].append(f"{problem.kind.upper()}: {self._detail(problem)}")
        rows: list[str] = []
        lines, last = origin.text.rstrip().split("\n"), None
        for number in sorted(_shown_lines(origin, len(lines), list(remarks))):
            rows += ["   ..."] if last not in (None, number - 1) else []
            rows.append(f"{number:4}  {lines[number - 1]}".rstrip())
            indented = (remark.replace("\n", "\n        ") for remark in remarks.pop(number, []))
            rows += [f"      ^ {remark}" for remark in indented]
            last = number
        return rows, others + [remark for rest in remarks.values() for remark in rest]

    def _last_lines(self) -> Iterator[str]:
        if self.run and self.run.launch.blocks < self.run.launch.grid_blocks:
            yield "Only the first and last blocks ran. For more, give --sample N or --sample all."
        if self.cures and any(cure.has_edit and not cure.is_proved for cure in self.cures.arrays):
            yield "The edits were not tried: that needs results that vary, and enough --seconds."
        if self.saved:
            yield f"Saved {', '.join(self.saved)}."
        elif self.request and self.request.args.save_cured:
            yield "There is no edit, so no source was saved."
        yield self._verdict()

    def _verdict(self) -> str:
        conflicts = f"bank conflicts at {numbered('line', self.conflicted_lines)}"
        if self.fault:
            return f"FAILED: {self.fault.kind} at line {self.fault.line}."
        if self.problems:
            lines = numbered("line", sorted({problem.line for problem in self.problems}))
            return f"FAILED: {counted(len(self.problems), 'problem')} at {lines}."
        if self.status == "conflicts":
            return f"FAILED: {conflicts}."
        return f"Passed, with {conflicts}." if self.conflicted_lines else "Passed."


_TOTALS = ("shared_wavefronts", "ideal_wavefronts", "global_sectors", "ideal_sectors")


def _is_conflict(cost: LineCost) -> bool:
    return cost.unit == "wavefront" and cost.cost > cost.ideal


def _shown_lines(origin: Origin, count: int, remarked: Sequence[int]) -> set[int]:
    every = set(range(1, count + 1))
    if count <= _SHORT_FILE_LINES:
        return every
    shown: set[int] = set()
    for function in origin.functions:
        first, last = origin.outline.line(function.start), origin.outline.line(function.body.stop)
        is_long = last - first > _LONG_FUNCTION_LINES
        shown.update(
            range(first, 1 + (origin.outline.line(function.body.start) if is_long else last))
        )
    for line in set(remarked) - shown:
        shown.update(range(line - _NEAR_LINES, line + _NEAR_LINES + 1))
    return shown & every
