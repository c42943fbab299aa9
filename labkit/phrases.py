"""Counts and lists of numbers as the reports spell them."""

from collections.abc import Sequence
from itertools import groupby


def counted(count: int, noun: str) -> str:
    """A count with its noun: '1 cycle', '2 cycles'."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def numbered(noun: str, numbers: Sequence[int]) -> str:
    """Ascending numbers after their noun, with runs folded.

    >>> numbered("lane", [0, 1, 2, 3, 8, 9])
    'lanes 0-3, 8, 9'
    """
    parts = []
    for _, pairs in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        run = [str(number) for _, number in pairs]
        parts += [f"{run[0]}-{run[-1]}"] if len(run) > 2 else run
    return f"{noun}{'' if len(numbers) == 1 else 's'} {', '.join(parts)}"
