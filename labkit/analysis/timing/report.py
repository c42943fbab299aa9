"""`Estimate`: how long a launch should take, and why."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from labkit.analysis.timing.card import Card
from labkit.analysis.timing.demands import ATOMICS, CONSTANT, DRAM, ISSUE, L1, L2, LINK
from labkit.analysis.timing.occupancy import Occupancy
from labkit.analysis.timing.pipes import PIPES, SHARED
from labkit.phrases import counted

LATENCY, LAUNCH = "latency", "launch"
RESOURCES = (DRAM, L2, LINK, L1, SHARED, CONSTANT, ATOMICS, *PIPES, ISSUE, LATENCY, LAUNCH)

_SMALLEST_SHOWN = 0.02  # of the whole time
_LINES_SHOWN = 3
_BAR_CHARACTERS = 20
_QUOTED_CHARACTERS = 80
_SMALLEST_SHARE = 0.1  # of a resource, for any line but the first


@dataclass(frozen=True)
class LineShare:
    """The part of one resource's time that a source line is responsible for."""

    line: int
    text: str
    share: float

    def __str__(self) -> str:
        text = textwrap.shorten(self.text, _QUOTED_CHARACTERS, placeholder=" ...")
        return f"{self.share:4.0%}  line {self.line}: {text}"


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """One launch, priced by the time model. Nothing here was measured but the card's constants."""

    name: str
    card: Card
    seconds: float
    times: Mapping[str, float]  # what each of `RESOURCES` would need, were it the only one
    occupancy: Occupancy
    lines: Mapping[str, tuple[LineShare, ...]]  # by resource, the largest first
    blocks: int
    sampled_blocks: int
    dram_bytes: int
    notes: tuple[str, ...] = ()  # what the sample could not see
    problems: tuple[Any, ...] = ()  # races and the like, as in `Simulation.problems`
    is_lower_bound: bool = False

    @property
    def limit(self) -> str:
        """The resource that needs the longest."""
        return max(self.times, key=self.times.__getitem__)

    @property
    def summary(self) -> str:
        """One sentence."""
        time = "at least " * self.is_lower_bound + time_text(self.seconds)
        wrong = f", but it has {counted(len(self.problems), 'problem')}" if self.problems else ""
        limit = f"limited by {self.limit}{wrong}"
        return f"{self.name}: an estimate of {time} on {self.card.name}, {limit}"

    def __repr__(self) -> str:
        ranked = sorted(self.times, key=lambda resource: -self.times[resource])
        shown = [each for each in ranked if self.times[each] >= _SMALLEST_SHOWN * self.seconds]
        width = max(map(len, shown), default=0)
        rows = [f"  {each:{width}}  {self._row(each)}".rstrip() for each in shown]
        blamed = [f"  {each}" for each in self.largest_lines(self.limit)]
        sample = f"{self.sampled_blocks:,} of {counted(self.blocks, 'block')}"
        return "\n".join(
            [
                f"{self.summary}.",
                *map(str, self.problems),
                "Each resource alone would need:",
                *rows,
                *([f"The time of {self.limit} comes from:", *blamed] if blamed else []),
                f"Occupancy: {self.occupancy}.",
                f"Estimated for a cold cache, from {sample} and rates measured {self.card.date}.",
                *self.notes,
            ]
        )

    def _row(self, resource: str) -> str:
        seconds = self.times[resource]
        bar = "#" * round(_BAR_CHARACTERS * min(seconds / self.seconds, 1))
        lines = ", ".join(str(each.line) for each in self.largest_lines(resource))
        where = f"line{'s' * (',' in lines)} {lines}" if lines else ""
        return f"{time_text(seconds):>8}  {bar:{_BAR_CHARACTERS}}  {where}"

    def largest_lines(self, resource: str) -> list[LineShare]:
        """The few lines that are most responsible for a resource's time."""
        shares = self.lines.get(resource, ())[:_LINES_SHOWN]
        return [*shares[:1], *(each for each in shares[1:] if each.share >= _SMALLEST_SHARE)]


@dataclass(frozen=True, eq=False, repr=False)
class PlanEstimate:
    """An operation's launches, one after another."""

    launches: tuple[Estimate, ...]

    @property
    def seconds(self) -> float:
        """A launch costs less when it follows another."""
        card = self.main.card
        saved = max(card.launch - card.next_launch, 0) * (len(self.launches) - 1)
        return sum(each.seconds for each in self.launches) - saved

    @property
    def main(self) -> Estimate:
        """The launch that takes the longest."""
        return max(self.launches, key=lambda each: each.seconds)

    @property
    def limit(self) -> str:
        return self.main.limit

    def __repr__(self) -> str:
        if len(self.launches) == 1:
            return repr(self.main)
        whole = f"An estimate of {time_text(self.seconds)} for {len(self.launches)} launches."
        others = [f"{each.summary}." for each in self.launches if each is not self.main]
        return "\n".join([whole, *others, repr(self.main)])


def time_text(seconds: float) -> str:
    """
    >>> time_text(3.456e-6), time_text(999.9e-6), time_text(1234.5)
    ('3.46 us', '1 ms', '1,234 s')
    """
    for unit, size in (("us", 1e-6), ("ms", 1e-3), ("s", 1)):
        if seconds / size < 999.5:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:,.0f} s"
