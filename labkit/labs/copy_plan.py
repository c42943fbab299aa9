"""Lab: change a tile's shape, strides and alignment, and see how wide its copy can be."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from labkit.analysis import CopyPlan, plan_copy
from labkit.bench.confirm import Confirmation, confirm_copy, with_copy_estimates
from labkit.cuda import gpu_available
from labkit.errors import LabkitError
from labkit.labs.binder import Lab
from labkit.labs.controls import choice, number, slider
from labkit.labs.no_gpu import button_text, stand_in
from labkit.layout import AnyLayout, Layout, Swizzle, SwizzledLayout
from labkit.ops.simulated.checks import check_copy
from labkit.viz.stand_in import StandIn

ORDERS = ("row-major", "column-major")
NO_SWIZZLE = "none"
SWIZZLE_BASES: tuple[int | str, ...] = (NO_SWIZZLE, 0, 1, 2, 3, 4)


@dataclass(frozen=True)
class Params:
    rows: int = number(8, "rows")
    columns: int = number(16, "columns")
    element_bits: int = choice(32, (1, 2, 4, 6, 8, 16, 32, 64), "element bits")
    src_step: int = slider(1, 1, 8, "source step")
    src_padding: int = slider(0, 0, 16, "source padding")
    align_bytes: int = choice(16, (1, 2, 4, 8, 16), "pointer bytes")
    dst_order: str = choice(ORDERS[0], ORDERS, "dest. order")
    dst_padding: int = slider(0, 0, 16, "dest. padding")
    swizzle_base: int | str = choice(NO_SWIZZLE, SWIZZLE_BASES, "dest. Sw<2,M,2>")


def predict(params: Params) -> CopyPlan:
    if params.dst_order not in ORDERS:
        raise LabkitError(f"dst_order is {params.dst_order!r}. Choose from {', '.join(ORDERS)}.")
    shape = (params.rows, params.columns)
    src = Layout(shape, (params.columns * params.src_step + params.src_padding, params.src_step))
    plain = Layout(shape, (params.columns + params.dst_padding, 1))
    if params.dst_order == "column-major":
        plain = Layout(shape, (1, params.rows + params.dst_padding))
    dst: AnyLayout = plain
    if not isinstance(params.swizzle_base, str):
        dst = SwizzledLayout(Swizzle(2, params.swizzle_base, 2), plain)
    return plan_copy(src, dst, params.element_bits, params.align_bytes)


def run(params: Params) -> Confirmation | StandIn:
    plan = predict(params)
    confirmed = with_copy_estimates(confirm_copy(plan), plan)
    if gpu_available():
        return confirmed
    job = partial(check_copy, "this copy", plan)
    return stand_in([job], notes=confirmed.lines, estimates=confirmed.estimates)


def lab(**params: Any) -> Lab:
    return Lab(Params(**params), predict, run, button=button_text("Compile, and time on the GPU"))
