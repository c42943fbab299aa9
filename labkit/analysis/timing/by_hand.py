"""An estimate that is simple enough to check on paper: a count times a cost, for each resource."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from labkit.analysis.timing.occupancy import Occupancy
from labkit.analysis.timing.report import time_text
from labkit.phrases import counted


@dataclass(frozen=True)
class Working:
    """
    >>> print(Working(((2, "wave"), (1000, "load")), 350e-9))
    2 waves x 1,000 loads x 350 ns
    """

    counts: tuple[tuple[int, str], ...]  # each with what it counts
    each_seconds: float

    @property
    def seconds(self) -> float:
        return math.prod(count for count, _ in self.counts) * self.each_seconds

    def __str__(self) -> str:
        factors = [counted(count, noun) for count, noun in self.counts]
        return " x ".join([*factors, f"{self.each_seconds * 1e9:.3g} ns"])


@dataclass(frozen=True, eq=False, repr=False)
class ByHand:
    name: str
    card_name: str
    rules: Mapping[str, Working]  # by resource
    launch_seconds: float
    occupancy: Occupancy

    @property
    def limit(self) -> str:
        return max(self.rules, key=lambda resource: self.rules[resource].seconds)

    @property
    def seconds(self) -> float:
        return self.launch_seconds + self.rules[self.limit].seconds

    @property
    def summary(self) -> str:
        time = f"an estimate by hand of {time_text(self.seconds)} on {self.card_name}"
        return f"{self.name}: {time}, limited by {self.limit}"

    def __repr__(self) -> str:
        rows = [
            f"  {name}: {each} = {time_text(each.seconds)}" for name, each in self.rules.items()
        ]
        return "\n".join([f"{self.summary}.", *rows])
