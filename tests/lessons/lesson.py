"""A lesson, run from its source in an IPython shell, so that tests can read its variables."""

import html
import re
import sys
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass

import jupytext
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display
from IPython.utils.capture import capture_output
from traitlets.config import Config

from labkit import exercises
from labkit.labs.binder import Lab
from labkit.magic import register_magic
from labkit.paths import NOTEBOOK_DIR
from labkit.viz.picture import register_formatters

LINES_IN_SIGHT = 25  # on each side of a guess: together, a laptop's screen
_LINES_OF_A_PICTURE = 10
_FOLDED = re.compile(r"(<details>\s*<summary>.*?</summary>).*?</details>", re.DOTALL)


def cells_of(name):
    """The cells of the source whose name starts so, such as "04"."""
    (source,) = (NOTEBOOK_DIR / "src").glob(f"{name}*.py")
    return jupytext.read(source).cells


@contextmanager
def notebook_shell():
    main = sys.modules["__main__"]
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.kernel = None  # reports draw themselves only in a shell that has one
    try:
        register_magic()
        register_formatters()
        yield shell
    finally:
        InteractiveShell.clear_instance()
        sys.modules["__main__"] = main


@dataclass(frozen=True)
class Ran:
    """One cell. `text` is what it shows, and `names` are the variables after it."""

    source: str
    is_code: bool
    names: dict
    text: str = ""
    value: object = None


class Lesson:
    """`lesson.name` is the variable of that name, as the last cell left it."""

    def __init__(self, shell, cells, earlier=()):
        self._shell, self._cells, self._ran = shell, cells, list(earlier)
        for name in _own_names(shell):
            del shell.user_ns[name]
        shell.push(self._ran[-1].names if earlier else {})
        for kind, source in cells[len(earlier) :]:
            self._ran.append(self._run(source, kind == "code"))

    def __getattr__(self, name):
        if name not in self._ran[-1].names:
            raise AttributeError(f"The lesson has no variable {name!r}.")
        return self._ran[-1].names[name]

    def says(self, words):
        """Whether the prose has these words, wherever its lines break."""
        prose = " ".join(cell.source for cell in self._ran if not cell.is_code)
        return words in " ".join(prose.split())

    def output(self, code):
        """As text, all that the cell with this code prints and draws, folded or not."""
        return _as_text(self._ran[self._place_of(code)].text)

    def edited(self, *edits, until=None):
        """The lesson as a learner has it who makes these (old, new) edits and runs their cells.

        The cells between them run too, and so do those down to the one whose code has `until`.
        """
        cells, places = list(self._cells), []
        for old, new in edits:
            places.append(self._place_of(old))
            cells[places[-1]] = ("code", cells[places[-1]][1].replace(old, new))
        last = max(places) if until is None else self._place_of(until)
        return Lesson(self._shell, cells[: last + 1], self._ran[: min(places)])

    def lab(self, name, arguments=""):
        """A fresh lab, as its cell opens it. If two cells do, give how one's `arguments` start."""
        opening = f"{name}.lab({arguments}"
        return LabInUse(self.edited((opening, opening))._ran[-1].value)

    def right_option(self, guess):
        """The words of the option that this guess counts as right."""
        question = self._ran[self._place_of(f'exercises.guess("{guess}"') - 1].source
        options = re.findall(r"(?m)^- \*\*\((\w)\)\*\*(.*(?:\n  .*)*)", question)
        (words,) = [words for letter, words in options if exercises.guess(guess, letter)]
        return " ".join(words.split())

    def in_sight_of(self, guess):
        """The text and the outputs that share a screen with this guess, but for what is folded.

        The question's own options are left out, since one of them is the answer.
        """
        place = self._place_of(f'exercises.guess("{guess}"')
        above = [line for cell in self._ran[:place] for line in _lines_in_sight(cell)]
        below = [line for cell in self._ran[place:] for line in _lines_in_sight(cell)]
        return " ".join(" ".join(above[-LINES_IN_SIGHT:] + below[:LINES_IN_SIGHT]).split())

    def _place_of(self, code):
        places = [at for at, cell in enumerate(self._ran) if cell.is_code and code in cell.source]
        assert len(places) == 1, f"{len(places)} code cells have {code!r}"
        return places[0]

    def _run(self, source, is_code):
        if not is_code:
            return Ran(source, False, self._ran[-1].names if self._ran else {})
        values = []  # of the cell's last line, if that is an expression
        self._shell.display_trap.hook = values.append
        with capture_output() as shown:
            self._shell.run_cell(source).raise_error()
            value = values[-1] if values else None
            if value is not None:
                display(value)
        text = html.escape(shown.stdout + shown.stderr)
        text += "\n".join(_markup_of(output.data) for output in shown.outputs)
        return Ran(source, True, _own_names(self._shell), text, value)


class LabInUse:
    """A lab, moved by the labels on its controls, and only as a hand could move it."""

    def __init__(self, lab):
        assert isinstance(lab, Lab), "the lab must be its cell's last line"
        self._lab = lab

    def __getattr__(self, name):
        return getattr(self._lab, name)

    def set(self, label, value):
        controls = {control.description: control for control in self._lab.controls.values()}
        assert not controls[label].disabled, f"{label} is greyed out"
        controls[label].value = value
        assert controls[label].value == value, f"{label} does not reach {value}"
        return self

    def press(self):
        self._lab.button.click()
        assert self._lab.error is None, self._lab.error
        return self._lab.result

    @property
    def text(self):
        """The words in its pictures."""
        return _as_text(self._lab.prediction_view.value + self._lab.result_view.value)


def _own_names(shell):
    return {name: each for name, each in shell.user_ns.items() if name not in shell.user_ns_hidden}


def _markup_of(data):
    return data.get("text/markdown") or data.get("text/html") or html.escape(data["text/plain"])


def _as_text(markup):
    markup = re.sub(r"<(style|title)\b.*?</\1>", "", markup, flags=re.DOTALL)
    markup = re.sub(r'<img alt="([^"]*)"[^>]*>', r"\1", markup)
    return html.unescape(re.sub(r"<[^>]*>", " ", markup))


def _lines_in_sight(cell):
    if not cell.is_code:
        prose = re.sub(r"(?m)^- \*\*\(\w\)\*\*.*(\n  .*)*", "-\n", cell.source)
        prose = re.sub(r"\]\(.*?\)", "]", _FOLDED.sub(r"\1", prose))
        return [line for part in prose.split("\n\n") for line in [*textwrap.wrap(part, 120), ""]]
    markup = _FOLDED.sub(r"\1", cell.text)
    room = [""] * _LINES_OF_A_PICTURE * len(re.findall("<svg|<img", markup))
    return [*cell.source.splitlines(), "", *filter(str.strip, _as_text(markup).splitlines()), *room]
