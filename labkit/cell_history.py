"""The cells that a notebook has run, so that a check can tell what its cells still define.

Python keeps a function or a kernel after the cell that made it has been edited and run again.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

_SHARE_KEPT_BY_AN_EDIT = 0.8  # of a cell's words


@dataclass(frozen=True)
class CellRun:
    text: str
    cell_id: str | None  # JupyterLab sends one; a console and nbclient do not

    def holds(self, definition: str) -> bool:
        """Whether the cell defines this: as all of its CUDA, or as Python that is not quoted."""
        first_line, _, body = definition.partition("\n")
        if first_line.startswith("%%cuda"):
            magic, _, own_body = self.text.lstrip().partition("\n")
            return magic.startswith("%%cuda") and _lines(body) == _lines(own_body)
        lines = _lines(definition)
        quoted = sum(_lines(text).count(lines) for text in _strings_in(self.text))
        return _lines(self.text).count(lines) > quoted

    def replaces(self, earlier: "CellRun") -> bool:
        """Whether both are runs of one cell. With no ids, an edit is known by its likeness."""
        if self.cell_id and earlier.cell_id:
            return self.cell_id == earlier.cell_id
        before, after = (re.findall(r"\w+", run.text) for run in (earlier, self))
        words = SequenceMatcher(None, before, after, autojunk=False)
        is_possible = words.quick_ratio() >= _SHARE_KEPT_BY_AN_EDIT  # `ratio` is quadratic
        return is_possible and words.ratio() >= _SHARE_KEPT_BY_AN_EDIT


@dataclass
class CellHistory:
    """
    >>> history = CellHistory()
    >>> history.add(CellRun("def double(x): return 2 * x", cell_id="a"))
    >>> history.add(CellRun("def twice(x): return 2 * x", cell_id="a"))
    >>> history.has_lost("def double(x): return 2 * x")
    True
    """

    runs: list[CellRun] = field(default_factory=list)
    deleted_ids: set[str | None] = field(default_factory=set)

    def add(self, run: CellRun, deleted_ids: Iterable[str] = ()) -> None:
        self.deleted_ids.update(deleted_ids)
        self.deleted_ids.discard(run.cell_id)  # a deletion can be undone
        if run not in self.runs[-1:]:
            self.runs.append(run)

    def has_lost(self, definition: str) -> bool:
        """Whether the cell that last ran this text has since run without it, or been deleted."""
        for index, run in reversed(list(enumerate(self.runs))):
            if run.holds(definition):
                is_replaced = any(later.replaces(run) for later in self.runs[index + 1 :])
                return is_replaced or run.cell_id in self.deleted_ids
        return False

    def follow(self, shell: Any) -> None:
        """Note each cell that this IPython shell runs from now on."""

        def note(info: Any) -> None:
            request = getattr(shell, "parent_header", {})  # only a notebook's shell has one
            deleted_ids = request.get("metadata", {}).get("deletedCells", ())
            self.add(CellRun(info.raw_cell, info.cell_id), deleted_ids)

        def note_afterwards(result: Any) -> None:
            """For the cell that imports labkit, which has already started."""
            if result is not None:
                note(result.info)

        shell.events.register("pre_run_cell", note)
        shell.events.register("post_run_cell", note_afterwards)


HISTORY = CellHistory()


def _strings_in(code: str) -> list[str]:
    return [found[2] for found in re.finditer(r"('''|\"\"\")(.*?)\1", code, re.DOTALL)]


def _lines(text: str) -> str:
    """Each line between two newlines, without its spacing. Empty lines are left out."""
    return "".join(f"\n{line.strip()}\n" for line in text.splitlines() if line.strip())
