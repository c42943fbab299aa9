"""A lesson's questions: the learner commits to a letter, and only then sees the answer."""

import reprlib
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape

from labkit.viz import Picture, show
from labkit.viz.picture import text_html

_AROUND_A_LETTER = " ().*\"'\u2018\u2019\u201c\u201d\u200b\ufeff"  # with quotes and unseen marks


@dataclass(frozen=True, repr=False)
class Reply:
    """True if the guess was right. Both texts are Markdown, and `folds` hides what it holds."""

    is_right: bool
    message: str
    folds: str = ""

    def __bool__(self) -> bool:
        return self.is_right

    def __repr__(self) -> str:
        return self.message

    def _repr_markdown_(self) -> str:
        return f"{self.message}\n\n{self.folds}"


@dataclass(frozen=True)
class Guess:
    """The lesson's text asks the question and lists its options, each with a letter."""

    name: str
    right: str
    reasons: Mapping[str, str]  # by letter: why that option is right, or what speaks against it

    def reply_to(self, letter: object) -> Reply:
        typed = letter if isinstance(letter, str) else repr(letter)
        chosen = unicodedata.normalize("NFKC", typed).strip().strip(_AROUND_A_LETTER).lower()
        if chosen == self.right:
            return Reply(True, self._verdict_on(chosen))
        if chosen in self.reasons:
            answer = f"It is ({self.right}). {self.reasons[self.right]}"
            return Reply(False, self._verdict_on(chosen), folded_markup("Answer", answer))

        *others, last = (f'"{each}"' for each in self.reasons)
        start = "No guess yet."
        if chosen not in ("?", ""):
            start = f"{escape(reprlib.repr(letter), quote=False)} is not one of the options."
        advice = f"Put {', '.join(others)} or {last} in the cell above and run it, or click one:"
        # A page with no Python behind it can take a guess in this way too.
        folds = (folded_markup(f"I say ({each})", self._verdict_on(each)) for each in self.reasons)
        return Reply(False, f"{start} {advice}", "".join(folds))

    def _verdict_on(self, letter: str) -> str:
        return f"{'Right' if letter == self.right else 'Not this one'}. {self.reasons[letter]}"


def folded(summary: str, *things: object) -> Picture:
    """Pictures and lines of text that stay hidden until a click, so as to give no answer away."""
    parts = (text_html(thing) if isinstance(thing, str) else show(thing).html for thing in things)
    return Picture.from_html(folded_markup(escape(summary), "".join(parts)), summary)


def folded_markup(summary: str, inside: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{inside}\n\n</details>\n\n"
