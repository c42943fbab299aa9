"""Follow one register of a tensor-core operand back through shared and global memory."""

from dataclasses import dataclass, replace
from typing import Any

from labkit.hardware import WARP_LANES
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, slider
from labkit.packed.operand_path import REGISTERS, OperandPath, trace_operand
from labkit.viz.canvas.links import Places


@dataclass(frozen=True)
class Params:
    dtype: str = choice("uint1", ["uint1", "int4", "int8"], "type")
    major: str = choice("K", ["K", "MN"], "major")
    lane: int = slider(5, 0, WARP_LANES - 1, "lane")
    register: int = slider(0, 0, REGISTERS - 1, "register")


def predict(params: Params) -> OperandPath:
    return trace_operand(params.dtype, params.major, params.lane, params.register)


def click(params: Params, places: Places) -> Params:
    """Choose the register that gets the cell's first element, if one does."""
    row, k = places["element"]
    for number, (rows, ks) in enumerate(predict(params).registers):
        if row in rows and k in ks:
            return replace(params, lane=number // REGISTERS, register=number % REGISTERS)
    return params


def lab(**params: Any) -> Lab:
    hint = "Click a register or a word to follow it."
    return Lab(Params(**params), predict, click=click, click_hint=hint)
