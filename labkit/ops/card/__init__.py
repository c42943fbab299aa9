"""The microbenchmarks behind the time model. Each constant of a `Card` comes from one of them."""

from labkit.ops.card.memory import CHASE, SWEEP, measure_memory
from labkit.ops.card.pipes import PIPES, measure_pipes

__all__ = ["CHASE", "PIPES", "SWEEP", "measure_memory", "measure_pipes"]
