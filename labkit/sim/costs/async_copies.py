"""What cp.async costs on Hopper. Unlike a load and a store, it depends on both ends at once.

The rules were fitted to Nsight Compute's counts: see tests/data/simulator. A request is two rows
of 32 byte addresses. A lane that is inactive has -1 in both, and one that only writes zeros has -1
as its source.
"""

import numpy as np
from numpy import ndarray

from labkit.analysis.banks.conflicts import WORD_BYTES
from labkit.arithmetic import ceil_div
from labkit.sim.costs.wavefronts import BANKS, INACTIVE

_CHUNK_BYTES = 16  # what a lane of cp.async.cg copies: half a sector, and an eighth of a line
_CHUNKS_IN_A_LINE = 8


def count_copy_wavefronts(
    sources: ndarray, targets: ndarray, width: int, bypasses_l1: bool, fills_zeros: bool
) -> tuple[ndarray, ndarray]:
    """What each request takes, and its ideal. `.cg` bypasses L1.

    `fills_zeros` is the machine's form for a source size that may be neither 0 nor the whole width.

    >>> lanes = np.arange(32)[None]
    >>> interleaved = 2 * (lanes % 16) + lanes // 16
    >>> count_copy_wavefronts(16 * interleaved, 16 * lanes, 16, False, False)
    (array([8]), array([4]))
    >>> count_copy_wavefronts(16 * interleaved, 16 * lanes, 16, True, False)
    (array([32]), array([4]))
    """
    costs = np.zeros((2, len(targets)), np.int64)
    if bypasses_l1:
        costs += _from_l2(sources, targets)
    # One lane that only writes zeros is enough for a request to pass through L1 as well.
    has_zero_lane = ((sources == INACTIVE) & (targets != INACTIVE)).any(axis=1)
    uses_l1 = has_zero_lane | (fills_zeros or not bypasses_l1)
    costs[:, uses_l1] += _through_l1(sources[uses_l1], targets[uses_l1], width)
    return costs[0], costs[1]


def count_copy_sectors(sources: ndarray, targets: ndarray) -> ndarray:
    """Past L1, a sector is fetched once only if its halves stay together in shared memory."""
    return _count_distinct(_pieces(sources, targets))


def _through_l1(sources: ndarray, targets: ndarray, width: int) -> ndarray:
    """L1 has the same banks as shared memory, and a copy gets no broadcast from them.

    So lanes that read one bank take turns, and each turn has its own conflicts as it writes.
    """
    banks = BANKS * WORD_BYTES // width  # as wide as the copy; so many lanes are served at once
    lanes = (targets != INACTIVE).sum(axis=1)
    sources, targets = sources.reshape(-1, banks), targets.reshape(-1, banks)
    turns = _turns(np.where(sources == INACTIVE, INACTIVE, sources // width % banks))
    bins = (np.arange(len(targets))[:, None] * banks + turns) * banks + targets // width % banks
    depths = np.bincount(bins[targets != INACTIVE], minlength=len(targets) * banks * banks)
    wavefronts = depths.reshape(-1, BANKS, banks).max(axis=2).sum(axis=1)
    return np.stack([wavefronts, ceil_div(lanes, banks)])


def _from_l2(sources: ndarray, targets: ndarray) -> ndarray:
    """A wavefront moves sectors from one 128-byte line into one, if they all move alike.

    Alike means the same halves, swapped or not, and each sector to a place of the same parity or
    each to one of the other. A sector that is wanted twice takes two turns.
    """
    pieces, reads = _pieces(sources, targets), sources != INACTIVE
    is_whole = (pieces[:, :, None] == pieces[:, None, :]).sum(axis=2) > 1
    source, target = sources.astype(np.int64) // _CHUNK_BYTES, targets // _CHUNK_BYTES
    halves = np.where(is_whole, 2, source & 1)
    lines = source // _CHUNKS_IN_A_LINE << 16 | target // _CHUNKS_IN_A_LINE
    moves = (lines << 2 | (source ^ target) & 3) << 2 | halves
    turns = _turns(np.where(reads, moves << 3 | source % _CHUNKS_IN_A_LINE, INACTIVE))
    wavefronts = _count_distinct(np.where(reads, moves << 1 | turns, INACTIVE))
    return np.stack([wavefronts, ceil_div(reads.sum(axis=1), _CHUNKS_IN_A_LINE)])


def _pieces(sources: ndarray, targets: ndarray) -> ndarray:
    """A number for each lane, the same for two that move the halves of a sector into one."""
    source, target = sources.astype(np.int64) // _CHUNK_BYTES, targets // _CHUNK_BYTES
    pieces = (source >> 1 << 32 | target >> 1) << 1 | (source ^ target) & 1
    return np.where(sources == INACTIVE, INACTIVE, pieces)


def _turns(wants: ndarray) -> ndarray:
    """For each lane, how many before it in its row want the same thing."""
    is_before = np.tri(wants.shape[1], k=-1, dtype=bool)
    return ((wants[:, :, None] == wants[:, None, :]) & is_before).sum(axis=2) * (wants != INACTIVE)


def _count_distinct(rows: ndarray) -> ndarray:
    return np.count_nonzero(np.diff(np.sort(rows), axis=1, prepend=INACTIVE), axis=1)
