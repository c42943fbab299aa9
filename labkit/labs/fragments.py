"""See who holds what in an atom, try a layout of your own, and ask the instruction."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from labkit.cuda import current_gpu, gpu_available
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, number, text
from labkit.labs.no_gpu import button_text, stand_in, too_new
from labkit.layout import CopyAtom, Fragments, MmaAtom, atom, parse_layout
from labkit.ops.atoms import INPUTS, AtomCheck, check_atom
from labkit.ops.atoms.instructions import cards_for, runs_on
from labkit.ops.simulated.checks import check_instruction
from labkit.viz import Picture, show
from labkit.viz.canvas.grid import grid_svg
from labkit.viz.canvas.links import Places
from labkit.viz.canvas.window import block_around
from labkit.viz.fragments import check_grid, fragments_grid
from labkit.viz.stand_in import StandIn

# A warpgroup's tile is four times a warp's, and is drawn one warp's rows at a time.
_MOST_ROWS, _WARP_ROWS = 32, 16

# A few atoms of each kind. Any other is typed by name.
MENU = (
    "SM80_16x8x8_F32F16F16F32_TN",
    "SM80_16x8x16_F32F16F16F32_TN",
    "SM80_16x8x8_F32TF32TF32F32_TN",
    "SM80_8x8x4_F64F64F64F64_TN",
    "SM80_16x8x32_S32S8S8S32_TN",
    "SM80_16x8x64_S32S4S4S32_TN",
    *(
        f"SM80_{shape}_S32U1U1S32_TN_{operation}POPC"
        for shape in ("8x8x128", "16x8x128", "16x8x256")
        for operation in ("XOR", "AND")
    ),
    "SM89_16x8x32_F32E4M3E4M3F32_TN",
    "SM90_64x64x16_F32F16F16_SS",
    "SM90_64x64x32_F32E4M3E4M3_RS_TN",
    *(f"SM75_U32x{matrices}_LDSM_N" for matrices in (1, 2, 4)),
    *(f"SM75_U16x{2 * matrices}_LDSM_T" for matrices in (1, 2, 4)),
    "SM90_U32x4_STSM_N",
    "SM90_U16x8_STSM_T",
)


@dataclass(frozen=True)
class Params:
    atom: str = choice("SM80_16x8x256_S32U1U1S32_TN_XORPOPC", MENU, "atom")
    operand: str = choice("a", ("a", "b", "c"), "MMA operand")
    thread: int = number(0, "thread")
    inputs: str = choice("random", INPUTS, "inputs")
    layout: str = text("", "your layout", hint="(thread, value) -> index; if empty, the atom's own")
    name: str = text("", "another atom", hint="its name in CuTe, or its PTX instruction")


@dataclass(frozen=True)
class Trial:
    fragments: Fragments
    thread: int
    check: AtomCheck
    operand: str


def predict(params: Params) -> Trial:
    """With no layout of your own, the atom's is used. A copy shows its side in registers."""
    return _trial(params, on_gpu=False)


def run(params: Params) -> Trial | StandIn:
    chosen = _chosen(params)
    if gpu_available() and runs_on(chosen, current_gpu().sm):
        return _trial(params, on_gpu=True)
    notes = [too_new(chosen.name, cards_for(chosen))] if gpu_available() else []
    return stand_in([partial(check_instruction, predict(params).check, params.inputs)], notes=notes)


def draw(trial: Trial | StandIn) -> Picture:
    if isinstance(trial, StandIn):
        return show(trial)
    grids = [check_grid(trial.check, *_around_first_wrong(trial.check))]
    if trial.check.origin == "predicted":
        rows = _rows_of_thread(trial.fragments, trial.thread)
        held = fragments_grid(
            trial.fragments, thread=trial.thread, rows=rows, operand=trial.operand
        )
        grids.insert(0, held)
    return Picture.from_svg(grid_svg(*grids, side_by_side=True), repr(trial.check))


def click(params: Params, places: Places) -> Params:
    return replace(params, thread=places["thread"][0]) if "thread" in places else params


def lab(**params: Any) -> Lab:
    return Lab(
        Params(**params),
        predict,
        run,
        draw=draw,
        button=button_text("Run the instruction"),
        unused=_unused,
        click=click,
        click_hint="Click a cell to choose its thread, and to light its part of the result.",
    )


def _chosen(params: Params) -> MmaAtom | CopyAtom:
    return atom(params.name.strip() or params.atom)


def _trial(params: Params, on_gpu: bool) -> Trial:
    chosen = _chosen(params)
    operand = params.operand if isinstance(chosen, MmaAtom) else chosen.in_registers
    own: dict[str, Any] = {operand: parse_layout(params.layout)} if params.layout.strip() else {}
    check = check_atom(chosen, on_gpu=on_gpu, inputs=params.inputs, **own)
    return Trial(chosen.fragments(operand, own.get(operand)), params.thread, check, operand)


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
    unused = ["atom"] if params.name.strip() else []
    return unused if isinstance(_chosen(params), MmaAtom) else [*unused, "operand"]
