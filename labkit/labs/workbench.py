"""Lab: paste a layout, and get its picture, its bank conflicts, their cure and its copy."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from labkit.analysis.dialects import DIALECTS
from labkit.analysis.explain import AUTO, Answer, Explanation, explain
from labkit.bench.confirm import Confirmation, confirm, with_copy_estimates
from labkit.cuda import gpu_available
from labkit.errors import LabkitError
from labkit.labs import controls
from labkit.labs.binder import Lab
from labkit.labs.controls import choice
from labkit.labs.no_gpu import button_text, probe_estimates, probe_jobs, stand_in
from labkit.ops.simulated.checks import check_copy
from labkit.viz.stand_in import StandIn

_POWERS: tuple[int | str, ...] = (AUTO, 1, 2, 4, 8, 16, 32, 64, 128)
_ELEMENT_BITS: tuple[int | str, ...] = (AUTO, 1, 2, 4, 6, 8, 16, 32, 64, 128)
_PICKS: tuple[int | str, ...] = (AUTO, *range(40))
_DIRECTIONS = ("from the other", "to the other")
_PATTERN_HINT = "auto, rows, columns, ldmatrix, none, or a layout of threads from CuTe or Triton"


@dataclass(frozen=True)
class Params:
    text: str = controls.text("smem_ptr[16b](0x400) o (_64,_64):(_64,_1)", "layout", lines=4)
    element_bits: int | str = choice(AUTO, _ELEMENT_BITS, "element bits")
    swizzle_units: str = choice(AUTO, (AUTO, "elements", "bytes"), "swizzle acts on")
    pick: int | str = choice(AUTO, _PICKS, "pick")
    values: str = controls.text(
        "", "values", hint="what the text leaves out, such as ld=72, shape0=100"
    )
    write: str = controls.text("", "write", hint=_PATTERN_HINT)
    write_vector: int | str = choice(AUTO, _POWERS, "write vector")
    read: str = controls.text("", "read", hint=_PATTERN_HINT)
    read_vector: int | str = choice(AUTO, _POWERS, "read vector")
    tile: str = controls.text(
        "", "thread tile", hint="the shape that a thread-value layout covers: 16,64"
    )
    other: str = controls.text(
        "", "other layout", hint="the copy's other side; if empty, a dense tile"
    )
    direction: str = choice(_DIRECTIONS[0], _DIRECTIONS, "copy")
    align_bytes: int | str = choice(AUTO, _POWERS[:6], "pointer bytes")
    shape: str = controls.text(
        "", "shape", hint="of a Triton or Gluon layout that has none: 128x64"
    )
    operand: str = choice(AUTO, (AUTO, "a", "b", "c"), "MMA operand")
    dialect: str = choice(AUTO, (AUTO, *DIALECTS), "write it in")


def predict(params: Params) -> Answer:
    if params.direction not in _DIRECTIONS:
        raise LabkitError(f"direction is {params.direction!r}. Choose from {_DIRECTIONS}.")
    is_source = params.direction == _DIRECTIONS[0]
    return explain(
        params.text,
        element_bits=_unless_auto(params.element_bits),
        values=params.values,
        swizzle_units=params.swizzle_units,
        pick=_unless_auto(params.pick),
        write=params.write,
        write_vector=_unless_auto(params.write_vector),
        read=params.read,
        read_vector=_unless_auto(params.read_vector),
        tile=params.tile,
        copy_from=params.other if is_source else "",
        copy_to="" if is_source else params.other,
        align_bytes=_unless_auto(params.align_bytes),
        shape=params.shape,
        operand=_unless_auto(params.operand),
        dialect=params.dialect,
    )


def run(params: Params) -> Confirmation | StandIn:
    explanation = predict(params)
    if not isinstance(explanation, Explanation):
        raise LabkitError("The text has no tile in memory, so there is nothing to confirm.")
    confirmed = with_copy_estimates(confirm(explanation), explanation.copy)
    if gpu_available():
        return confirmed
    jobs = probe_jobs(explanation.worst_requests)
    if explanation.copy:
        jobs.append(partial(check_copy, "the copy", explanation.copy))
    notes = [*probe_estimates(explanation.worst_requests), *confirmed.lines]
    return stand_in(jobs, confirmed.banks, notes, confirmed.estimates)


def lab(**params: Any) -> Lab:
    button = button_text("Confirm: SASS and GPU")
    return Lab(Params(**params), predict, run, button=button, subject="text")


def _unless_auto(value: Any) -> Any:
    return None if value == AUTO else value
