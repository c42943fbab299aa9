"""Lab: sweep a copy's width, alignment or stride, and set each prediction beside its bandwidth."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from labkit.analysis import CopyPlan
from labkit.bench.confirm import Confirmation
from labkit.bench.estimates import estimate_all, with_estimates
from labkit.bench.suites.copies import SUITE, SWEEPS, measure_plans, sweep_plans, timed_plans
from labkit.cuda import gpu_available, nvrtc_available
from labkit.cuda.compile.machine_code import global_accesses
from labkit.labs.binder import Lab
from labkit.labs.controls import choice
from labkit.labs.no_gpu import button_text, stand_in
from labkit.ops.copy import copy_kernel
from labkit.ops.simulated.checks import check_copy
from labkit.progress import track
from labkit.viz import Picture, show
from labkit.viz.copies import draw_plans
from labkit.viz.stand_in import StandIn


@dataclass(frozen=True)
class Params:
    sweep: str = choice("width", SWEEPS, "sweep")


def predict(params: Params) -> dict[str, CopyPlan]:
    return sweep_plans(params.sweep)


def run(params: Params) -> Confirmation | StandIn:
    """Each copy's instructions and bandwidth; with no GPU, its estimate and the record."""
    plans = predict(params)
    lines = ["The SASS needs NVRTC; `labkit doctor` says how to get it."]
    if nvrtc_available():
        lines = [
            f"{name}: {', '.join(global_accesses(copy_kernel(plan.vectors).sass()))}"
            for name, plan in track(plans.items(), "building the copies")
        ]
    problem, timed = f"copies by {params.sweep}", timed_plans(params.sweep, plans)
    if gpu_available():
        results = SUITE.label(measure_plans(params.sweep, plans))
        return Confirmation(tuple(lines), None, with_estimates(results, problem, timed))
    jobs = [partial(check_copy, name, plan) for name, plan in plans.items()]
    recorded = SUITE.recorded().only(params.sweep)
    return stand_in(jobs, recorded, lines, estimate_all(problem, timed, recorded))


def draw(thing: dict[str, CopyPlan] | Confirmation | StandIn) -> Picture:
    return draw_plans(thing) if isinstance(thing, dict) else show(thing)


def lab(**params: Any) -> Lab:
    return Lab(
        Params(**params), predict, run, draw=draw, button=button_text("Compile and time the sweep")
    )
