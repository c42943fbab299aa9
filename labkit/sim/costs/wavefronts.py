"""The wavefronts of many requests at once: the rule of analysis/banks/conflicts.py, in NumPy.

A request is a row of 32 byte addresses, with -1 for an inactive lane.
"""

import numpy as np
from numpy import ndarray

from labkit.analysis.banks.conflicts import WORD_BYTES
from labkit.arithmetic import ceil_div
from labkit.hardware import WARP_LANES
from labkit.sim.lanes import LANES

INACTIVE = -1
BANKS = 32


def count_wavefronts(addresses: ndarray, width: int, op: str) -> tuple[ndarray, ndarray]:
    """What each shared-memory request takes, and what it would take with no conflict.

    >>> count_wavefronts(np.array([4 * LANES, 128 * LANES]), width=4, op="load")
    (array([ 1, 32]), array([1, 1]))
    """
    # An aligned access covers whole runs of banks, so a run can stand for one wider bank.
    unit_bytes = max(width, WORD_BYTES)
    wide_banks = BANKS * WORD_BYTES // unit_bytes
    units = addresses // unit_bytes
    costs = _serve(units, wide_banks, group_lanes=wide_banks)
    if width > WORD_BYTES and op == "load":
        paired = _shared_with(units, LANES ^ 1) | _shared_with(units, LANES ^ 2)
        costs[:, paired] = _serve(units[paired], wide_banks, group_lanes=2 * wide_banks)
    return costs[0], costs[1]


def _serve(units: ndarray, banks: int, group_lanes: int) -> ndarray:
    """(2, requests): the wavefronts and the ideal, summed over each request's groups of lanes."""
    groups = np.sort(units.reshape(-1, group_lanes), axis=1)
    bins = np.arange(len(groups))[:, None] * banks + groups % banks
    depths = np.bincount(bins[_is_new(groups)], minlength=len(groups) * banks)
    depths = depths.reshape(len(units), WARP_LANES // group_lanes, banks)
    return np.stack([depths.max(axis=2), ceil_div(depths.sum(axis=2), banks)]).sum(axis=2)


def _is_new(ordered: ndarray) -> ndarray:
    """Which entries of sorted rows are active and differ from the one before."""
    return np.diff(ordered, axis=1, prepend=INACTIVE) != 0


def _shared_with(units: ndarray, partners: ndarray) -> ndarray:
    others = units[:, partners]
    return ((units == others) | (units == INACTIVE) | (others == INACTIVE)).all(axis=1)
