"""Which blocks of a grid to trace."""

import math
from collections.abc import Callable

import numpy as np
from numpy import ndarray

from labkit.analysis.timing.work import Sample
from labkit.sim.launch import LaunchShape

_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples fill 0 to 1 evenly, in step with no pattern
_PLASTIC = 0.7548776662  # and so do these, in step with neither
_LONGEST_NEAR_ROW = 2048  # in blocks. In a longer row, the block below starts much later
_FEWEST_PATCHES = 10
_BLOCKS_FOR_PATCHES = 64  # with fewer, it matters more that they are spread
_PROBES = 32  # blocks in each round of the search for the last busy one


def count_busy_blocks(blocks: int, are_busy: Callable[[ndarray], ndarray]) -> int:
    """Where a grid that is larger than its work goes idle. All of it, if there is no such place.

    >>> count_busy_blocks(10**6, lambda numbers: numbers < 123_456)
    123456
    >>> count_busy_blocks(10**6, lambda numbers: numbers % 1000 < 500)
    1000000
    """
    last_busy, first_idle = 0, blocks - 1
    while first_idle - last_busy > 1:
        numbers = _evenly(last_busy, first_idle, _PROBES)
        is_busy = are_busy(numbers)
        count = int(is_busy.sum())
        if count in (0, len(numbers)) or is_busy[count:].any():
            return blocks
        last_busy, first_idle = int(numbers[count - 1]), int(numbers[count])
    return first_idle


def choose_blocks(launch: LaunchShape, most_blocks: int, busy_blocks: int) -> Sample:
    """The idle blocks after the first `busy_blocks` are sampled apart, so each kind counts in full.

    >>> sample = choose_blocks(LaunchShape((1000, 1, 1), (256, 1, 1)), 100, 30)
    >>> round(sample.total(sample.numbers < 30)), round(sample.total(sample.numbers >= 30))
    (30, 970)
    """
    if busy_blocks == launch.grid_blocks:
        return _choose_among(launch.grid_blocks, launch, most_blocks)
    busy = _choose_among(busy_blocks, launch, most_blocks)
    idle = _evenly(busy_blocks, launch.grid_blocks - 1, max(most_blocks, _FEWEST_PATCHES))
    return Sample(
        np.r_[busy.numbers, idle],
        np.r_[busy.weights, np.full(len(idle), (launch.grid_blocks - busy_blocks) / len(idle))],
        np.r_[busy.patches, busy.patches.max() + 1 + np.arange(len(idle))],
    )


def _evenly(first: int, last: int, most: int) -> ndarray:
    return np.unique(np.linspace(first, last, most).round().astype(np.int64))


def _choose_among(blocks: int, launch: LaunchShape, most_blocks: int) -> Sample:
    """The first and the last, and patches of 2 x 2 or 2 x 1 that are spread evenly between them.

    Clusters are taken whole.

    >>> sample = _choose_among(1000, LaunchShape((1000, 1, 1), (256, 1, 1)), 100)
    >>> sample.numbers[:7].tolist(), round(sample.total(np.ones(100)))
    ([0, 10, 11, 22, 23, 54, 55], 1000)
    """
    size, (across, down, _) = launch.cluster_blocks, launch.clusters
    clusters = blocks // size
    wide, high = min(across, 2), min(down, 2 if across <= _LONGEST_NEAR_ROW else 1)
    if most_blocks < _BLOCKS_FOR_PATCHES * size:
        wide = high = 1
    count = max(_FEWEST_PATCHES // size, 2, (most_blocks // size - 2) // (wide * high))
    if clusters <= count * wide * high + 2:
        patches = dict.fromkeys(range(clusters), 0)
    else:
        patches = {0: 0}
        for patch in range(count):
            row, column = divmod(_spread(patch, count, clusters, across), across)
            column, row = column - column % wide, row - row % down % high
            for y in range(row, row + min(high, down - row % down)):
                for x in range(column, min(column + wide, across)):
                    patches.setdefault(y * across + x, patch + 1)
        patches.setdefault(clusters - 1, count + 1)
    firsts = np.array(sorted(first for first in patches if first < clusters))
    weights = np.ones(len(firsts))
    weights[1:-1] = (clusters - 2) / max(len(firsts) - 2, 1)
    return Sample(
        (firsts[:, None] * size + np.arange(size)).ravel(),
        np.repeat(weights, size),
        np.repeat([patches[first] for first in firsts.tolist()], size),
    )


def _spread(patch: int, count: int, clusters: int, across: int) -> int:
    """A place in this patch's own share of the grid."""
    place = int((patch + (0.5 + patch * _GOLDEN) % 1) / count * clusters)
    if clusters // across < count:
        return place
    return place - place % across + int((0.5 + patch * _PLASTIC) % 1 * across)
