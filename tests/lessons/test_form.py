"""How every lesson asks for a guess, sets a prompt and names a term. Nothing here runs a lesson."""

import importlib
import re
from itertools import pairwise
from pathlib import Path

import pytest

from labkit import exercises
from labkit.paths import DOCS_DIR
from tests.lessons.lesson import cells_of

NUMBERS = sorted(path.stem[-2:] for path in Path(__file__).parent.glob("test_[0-9][0-9].py"))
PROMPT, ANSWER = "**Your turn.**", "<details><summary>Answer</summary>"

each_lesson = pytest.mark.parametrize("number", NUMBERS)


@each_lesson
def test_no_cell_asserts(number):
    code = "\n".join(cell.source for cell in cells_of(number) if cell.cell_type == "code")
    assert not re.findall(r"(?m)^\s*assert .*", code)


@each_lesson
def test_each_guess_is_committed_to_and_has_a_reason_for_each_option(number):
    asked = {}
    for question, cell in pairwise(cells_of(number)):
        if "**Guess:**" in question.source:
            call = re.search(r'exercises\.guess\("(\w+)", "\?"\)$', cell.source)
            assert call, f"no exercises.guess follows: {question.source}"
            asked[call[1]] = re.findall(r"\*\*\((\w)\)\*\*", question.source)
    guesses = exercises.guesses_by_lesson()[number]
    assert asked == {guess.name: list(guess.reasons) for guess in guesses}


def test_no_two_guesses_share_a_name():
    names = [each.name for lesson in exercises.guesses_by_lesson().values() for each in lesson]
    assert len(set(names)) == len(names)


@each_lesson
def test_each_prompt_has_a_folded_answer_before_the_next_section(number):
    prose = "\n".join(cell.source for cell in cells_of(number) if cell.cell_type == "markdown")
    for prompt in prose.split(PROMPT)[1:]:
        assert ANSWER in prompt.partition("\n## ")[0], prompt[:200]


@each_lesson
def test_what_a_prompt_quotes_is_a_control_of_its_lab_or_an_option_of_one(number):
    for prompt, cell in pairwise(cells_of(number)):
        if cell.cell_type != "code" or not (opened := re.search(r"(\w+)\.lab\(", cell.source)):
            continue
        assert PROMPT in prompt.source, f"no prompt leads to {cell.source}"
        controls = importlib.import_module(f"labkit.labs.{opened[1]}").lab().controls.values()
        known = {control.description for control in controls}
        known |= {label for each in controls for label, _ in getattr(each, "options", ())}
        words = re.sub(r"`[^`]*`", "", " ".join(prompt.source.partition(PROMPT)[2].split()))
        quoted = set(re.findall(r'"([^"]+)"', words))
        assert quoted and quoted <= known, prompt.source


@each_lesson
def test_terms_link_to_the_glossary(number):
    assert any("](../docs/glossary.md#" in cell.source for cell in cells_of(number))


def test_the_glossary_is_in_order_and_every_viewer_spells_its_anchors_alike():
    """JupyterLab keeps a heading's capitals and punctuation in its anchor. Code hosts do not."""
    terms = re.findall(r"(?m)^### (.*)", (DOCS_DIR / "glossary.md").read_text("utf-8"))
    assert terms == sorted(set(terms))
    assert [term for term in terms if not re.fullmatch(r"[a-z0-9 -]+", term)] == []
