"""Which blocks of a grid to trace."""

import math

import numpy as np

from labkit.analysis.timing.work import Sample
from labkit.sim.launch import LaunchShape

_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples fill 0 to 1 evenly, in step with no pattern
_PLASTIC = 0.7548776662  # and so do these, in step with neither
_LONGEST_NEAR_ROW = 2048  # in blocks. In a longer row, the block below starts much later
_FEWEST_PATCHES = 10
_BLOCKS_FOR_PATCHES = 64  # with fewer, it matters more that they are spread


def choose_blocks(launch: LaunchShape, most_blocks: int) -> Sample:
    """The first and the last, and patches of 2 x 2 or 2 x 1 that are spread evenly between them.

    Clusters are taken whole.

    >>> sample = choose_blocks(LaunchShape((1000, 1, 1), (256, 1, 1)), 100)
    >>> sample.numbers[:7].tolist(), round(sample.total(np.ones(100)))
    ([0, 10, 11, 22, 23, 54, 55], 1000)
    """
    size, (across, down, _) = launch.cluster_blocks, launch.clusters
    clusters = launch.grid_blocks // size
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
    firsts = np.array(sorted(patches))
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
