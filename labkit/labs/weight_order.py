"""Lab: put the codes of a word in any order, and see which of them one mask takes together."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from labkit.errors import LabkitError
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, slider, text
from labkit.labs.typed_numbers import read_numbers
from labkit.viz.canvas.colours import EMPTY, category_fill
from labkit.viz.canvas.grid import Cell, Grid, grid_svg
from labkit.viz.canvas.links import Places, link
from labkit.viz.picture import Picture, draw

_HALF_BITS = 16
_HALF_OF_1024 = 0x6400
_WIDTHS = (2, 4, 8)


@dataclass(frozen=True)
class Params:
    order: str = text(
        "", "order", hint="the weights, from the lowest bits up; if empty, 0 1 2 3 ..."
    )
    bits: int = choice(4, _WIDTHS, "bits a code")
    step: int = slider(0, 0, 7, "step")


@dataclass(frozen=True)
class WordOrder:
    """`order` says which weight lies in each place of a word, from the lowest bits up."""

    order: tuple[int, ...]
    bits: int
    step: int

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The weights that each step puts in the low and the high half of a register."""
        steps = _HALF_BITS // self.bits
        return list(zip(self.order[:steps], self.order[steps:], strict=True))

    @property
    def right_steps(self) -> int:
        return sum(pair == (2 * step, 2 * step + 1) for step, pair in enumerate(self.pairs))

    def code(self, weight: int) -> int:
        """Made up, and different for neighbours."""
        return (11 * weight + 5) % 2**self.bits

    @property
    def word(self) -> int:
        return sum(self.code(each) << self.bits * place for place, each in enumerate(self.order))

    def __str__(self) -> str:
        return f"Steps that give the pair that is wanted: {self.right_steps} of {len(self.pairs)}"


def predict(params: Params) -> WordOrder:
    if params.bits not in _WIDTHS:
        raise LabkitError(f"A code has 2, 4 or 8 bits here, but got {params.bits!r:.60}.")
    count = 2 * _HALF_BITS // params.bits
    typed = np.ravel(read_numbers(params.order)).tolist() if params.order.strip() else range(count)
    if sorted(typed) != list(range(count)):
        raise LabkitError(
            f"A word holds {count} codes of {params.bits} bits, so the order must have each of "
            f"0 to {count - 1} once."
        )
    if not 0 <= params.step < count // 2:
        raise LabkitError(
            f"{count} codes take the steps 0 to {count // 2 - 1}, but got {params.step}."
        )
    return WordOrder(tuple(map(int, typed)), params.bits, params.step)


@draw.register
def draw_word_order(report: WordOrder) -> Picture:
    grids = _steps(report), _outcome(report)
    return Picture.from_svg(grid_svg(*grids), str(report))


def _steps(report: WordOrder) -> Grid:
    """One step, bit by bit, with the highest bit on the left."""
    bits, pair = report.bits, report.pairs[report.step]
    shift, mask = bits * report.step, (2**bits - 1) * 0x00010001
    owners: list[int | None] = [weight for weight in report.order for _ in range(bits)]
    moved = owners[shift:] + [None] * shift
    kept = [owner if mask >> bit & 1 else None for bit, owner in enumerate(moved)]
    masked, magic = report.word >> shift & mask, _HALF_OF_1024 * 0x00010001
    halves = np.array([masked | magic], "<u4").view("<f2")

    def bit_cells(word: int, weights: list[int | None]) -> list[Cell]:
        return [_cell(str(word >> bit & 1), weights[bit]) for bit in reversed(range(32))]

    def half_cells(values: np.ndarray) -> list[Cell]:
        return [_cell(f"{values[half]:g}", pair[half], _HALF_BITS) for half in (1, 0)]

    rows = {
        "weight": [_cell(str(weight), weight, bits) for weight in reversed(report.order)],
        "the word": bit_cells(report.word, owners),
        f">> {shift}": bit_cells(report.word >> shift, moved),
        f"& {mask:#010x}": bit_cells(masked, kept),
        f"| {magic:#010x}": bit_cells(masked | magic, kept),
        "as two halves": half_cells(halves),
        "- 1024": half_cells(halves - 1024),
    }
    title = f"Step {report.step} takes weights {pair[0]} and {pair[1]}"
    labels = [bit if bit % 4 == 0 else "" for bit in reversed(range(32))]
    note = "The lowest bits are on the right. Two weights that belong together have one colour."
    return Grid([*rows.values()], title, [*rows], labels, [], [note], (0, _HALF_BITS), 22)


def _outcome(report: WordOrder) -> Grid:
    gives, wanted = [], []
    for step, pair in enumerate(report.pairs):
        for half in 0, 1:
            cell = _cell(str(pair[half]), pair[half])
            gives.append(replace(cell, outlined=step == report.step))
            wanted.append(_cell(str(2 * step + half), 2 * step + half))
    labels = [label for step in range(len(report.pairs)) for label in (f"step {step}", "")]
    return Grid([gives, wanted], str(report), ["it gives", "wanted"], labels, [], [], (0, 2), 44)


def _cell(label: str, weight: int | None, span: int = 1) -> Cell:
    if weight is None:
        return Cell(label, EMPTY, span=span)
    fill, links = category_fill(weight // 2), (link("weight", weight),)
    return Cell(label, fill, f"weight {weight}", span=span, shows=links)


def _click(params: Params, places: Places) -> Params:
    if "weight" not in places:
        return params
    pairs = predict(params).pairs
    steps = [step for step, pair in enumerate(pairs) if places["weight"][0] in pair]
    return replace(params, step=steps[0]) if steps else params


def lab(**params: Any) -> Lab:
    hint = "Click a weight to see the step that takes it."
    return Lab(Params(**params), predict, click=_click, click_hint=hint)
