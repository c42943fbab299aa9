"""The back end that prices a plan, and runs nothing."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from labkit.analysis.timing.card import Card, CardName, find_card
from labkit.analysis.timing.report import PlanEstimate
from labkit.cuda.device import Gpu
from labkit.cuda.plan import Launch, Plan
from labkit.cuda.simulator.backend import require_on_cpu, simulated_argument
from labkit.errors import LabkitError

_gpu = cache(Gpu)  # plans are cached by the identity of their card


class EstimatorBackend:
    """Takes NumPy arrays, and never writes to them. Memory that is never touched costs nothing."""

    def __init__(self, card: Card) -> None:
        self.gpu = _gpu(
            card.name,
            card.sm,
            card.multiprocessors,
            card.memory_bytes,
            card.l2_bytes,
            card.block_shared_bytes,
        )
        self.queued: list[tuple[Launch, list[Any]]] = []  # with their arguments

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        return blank(shape, dtype)

    def take(self, array: Any) -> np.ndarray:
        require_on_cpu(array)
        return np.asarray(array, order="C")

    def address(self, array: Any) -> int:
        return 0  # each array counts as an aligned allocation of its own

    def run(self, plan: Plan, **named: Any) -> None:
        named |= {name: blank((nbytes,), np.uint8) for name, nbytes in plan.workspace.items()}
        for launch in plan.launches:
            self.queued.append((launch, [simulated_argument(each, named) for each in launch.args]))

    def raises_flag(self, plan: Plan, **named: Any) -> bool:
        self.run(plan, flag=np.zeros(1, np.uint32), **named)
        return False


def blank(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros that stand for an array of which only the shape is known."""
    try:
        return np.zeros(shape, dtype)
    except (MemoryError, ValueError):
        raise LabkitError(
            f"An array of shape {shape} is too large for this computer even to set aside. "
            "Use a smaller size."
        ) from None


def estimate(
    operation: Callable[..., Any], *args: Any, card: CardName = "H100", **options: Any
) -> PlanEstimate:
    """Price the launches of `operation(backend, *args, **options)`."""
    backend = EstimatorBackend(card := find_card(card))
    operation(backend, *args, **options)
    if not backend.queued:
        raise LabkitError("There is no data, so no kernel would run. Make each size at least 1.")
    return PlanEstimate(
        tuple(
            launch.kernel.estimate(launch.blocks, launch.threads, values, launch.shared_bytes, card)
            for launch, values in backend.queued
        )
    )
