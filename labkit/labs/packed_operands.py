"""Follow one register of a tensor-core operand back through shared and global memory."""

from dataclasses import dataclass
from typing import Any

from labkit.hardware import WARP_LANES
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, slider
from labkit.packed.operand_path import REGISTERS, OperandPath, trace_operand


@dataclass(frozen=True)
class Params:
    dtype: str = choice("uint1", ["uint1", "int4", "int8"], "type")
    major: str = choice("K", ["K", "MN"], "major")
    lane: int = slider(5, 0, WARP_LANES - 1, "lane")
    register: int = slider(0, 0, REGISTERS - 1, "register")


def predict(params: Params) -> OperandPath:
    return trace_operand(params.dtype, params.major, params.lane, params.register)


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict)
