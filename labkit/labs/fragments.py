"""See who holds what in an atom, try a layout of your own, and ask the instruction."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from labkit.cuda import gpu_available
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, number, text
from labkit.labs.no_gpu import button_text, stand_in
from labkit.layout import ATOMS, Fragments, MmaAtom, atom, parse_layout
from labkit.ops.atoms import INPUTS, AtomCheck, check_atom
from labkit.ops.simulated.checks import check_instruction
from labkit.viz import Picture, show
from labkit.viz.canvas.grid import grid_svg
from labkit.viz.canvas.window import block_around
from labkit.viz.fragments import check_grid, fragments_grid
from labkit.viz.stand_in import StandIn

# A warpgroup's tile is four times a warp's, and is drawn one warp's rows at a time.
_MOST_ROWS, _WARP_ROWS = 32, 16


@dataclass(frozen=True)
class Params:
    atom: str = choice("SM80_16x8x256_S32U1U1S32_TN_XORPOPC", tuple(ATOMS), "atom")
    operand: str = choice("a", ("a", "b", "c"), "MMA operand")
    thread: int = number(0, "thread")
    inputs: str = choice("random", INPUTS, "inputs")
    layout: str = text("", "your layout", hint="(thread, value) -> index; if empty, the atom's own")


@dataclass(frozen=True)
class Trial:
    fragments: Fragments
    thread: int
    check: AtomCheck


def predict(params: Params) -> Trial:
    """With no layout of your own, the atom's is used. For ldmatrix the operand is its `dst`."""
    return _trial(params, on_gpu=False)


def run(params: Params) -> Trial | StandIn:
    if not gpu_available():
        return stand_in([partial(check_instruction, predict(params).check, params.inputs)])
    return _trial(params, on_gpu=True)


def draw(trial: Trial | StandIn) -> Picture:
    if isinstance(trial, StandIn):
        return show(trial)
    grids = [check_grid(trial.check, *_around_first_wrong(trial.check))]
    if trial.check.origin == "predicted":
        rows = _rows_of_thread(trial.fragments, trial.thread)
        grids.insert(0, fragments_grid(trial.fragments, thread=trial.thread, rows=rows))
    return Picture.from_svg(grid_svg(*grids, side_by_side=True), repr(trial.check))


def lab(**params: Any) -> Lab:
    return Lab(
        Params(**params),
        predict,
        run,
        draw=draw,
        button=button_text("Run the instruction"),
        unused=_unused,
    )


def _trial(params: Params, on_gpu: bool) -> Trial:
    chosen = atom(params.atom)
    operand = params.operand if isinstance(chosen, MmaAtom) else "dst"
    own: dict[str, Any] = {operand: parse_layout(params.layout)} if params.layout.strip() else {}
    check = check_atom(chosen, on_gpu=on_gpu, inputs=params.inputs, **own)
    return Trial(chosen.fragments(operand, own.get(operand)), params.thread, check)


def _around_first_wrong(check: AtomCheck) -> tuple[range, range] | tuple[None, None]:
    if len(check.got) <= _MOST_ROWS:
        return None, None
    row, column = np.unravel_index(np.argmax(check.got != check.expected), check.got.shape)
    return block_around(int(row), _WARP_ROWS), block_around(int(column), _WARP_ROWS)


def _rows_of_thread(fragments: Fragments, thread: int) -> range | None:
    if fragments.shape[0] <= _MOST_ROWS or thread not in range(fragments.threads):
        return None
    first_row, _ = fragments.held_by(thread)[0]
    return block_around(first_row, _WARP_ROWS)


def _unused(params: Params) -> list[str]:
    return [] if isinstance(atom(params.atom), MmaAtom) else ["operand"]
