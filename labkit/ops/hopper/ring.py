"""A small warp-specialised GEMM with a chosen ring of stages, and perhaps a chosen mistake."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from labkit.arithmetic import whole_number
from labkit.cuda import KernelRecord, TensorMap
from labkit.errors import LabkitError
from labkit.hardware import WARP_LANES
from labkit.ops.hopper.trial import Trial
from labkit.sim import Timeline

RING_GEMM = KernelRecord(
    "ring_gemm",
    "hopper/ring_gemm.cu",
    "ring_gemm",
    idea="a producer, consumers and a ring of stages, with mistakes to switch on",
    instructions=("UTMALDG", "HGMMA"),
    min_sm=90,
    max_sm=90,
)
KERNELS = (RING_GEMM,)

MOST_STAGES, MOST_CONSUMERS, MOST_STEPS = 4, 2, 12
MISTAKES = (  # in the order of the kernel's
    "none",
    "no wait for full",
    "no wait for empty",
    "release too early",
    "no release",
    "parity never flips",
    "producer starts at 0",
    "16 bytes too many",
)
_STEP_K, _N = 16, 8


def run_ring(
    runner: Callable[..., Trial], stages: int, consumers: int, steps: int, mistake: str
) -> Trial:
    """`runner` is `simulate_kernel` or `try_kernel`."""
    stages = whole_number("stages", stages, 1, MOST_STAGES)
    consumers = whole_number("consumers", consumers, 1, MOST_CONSUMERS)
    steps = whole_number("steps", steps, 1, MOST_STEPS)
    if mistake not in MISTAKES:
        raise LabkitError(f"mistake is {mistake!r}. Choose from: {', '.join(MISTAKES)}.")

    rng = np.random.default_rng(0)
    m, k = 64 * consumers, _STEP_K * steps
    a, b = (rng.integers(-4, 5, (rows, k)).astype(np.float16) for rows in (m, _N))
    c = np.zeros((m, _N), np.float32)
    maps = [TensorMap(each, (len(each), _STEP_K), swizzle_bytes=32) for each in (a, b)]
    threads = (4 * consumers + 1) * WARP_LANES
    args = (*maps, c, stages, steps, MISTAKES.index(mistake))
    trial = runner(RING_GEMM.kernel(), 1, threads, args)

    if trial.has_faulted:
        return replace(trial, timeline=_with_roles_named(trial.timeline, threads // WARP_LANES - 1))
    if not np.array_equal(c, a.astype(np.float32) @ b.T):
        return replace(trial, finding="The product is wrong.")
    luck = ", but only by luck" if trial.problems else ""
    return replace(trial, finding=f"The product is right{luck}.")


def _with_roles_named(timeline: Timeline | None, producer_warp: int) -> Timeline | None:
    """Warps that are stuck before their first deed have not shown the simulator what they are."""
    if timeline is None:
        return None
    roles = [
        replace(role, name="producer" if producer_warp in role.warps else "consumers")
        if role.name.startswith("helper")
        else role
        for role in timeline.roles
    ]
    return replace(timeline, roles=tuple(roles))
