"""The sectors that a sample touches, as one table, and how long a cache keeps them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy import ndarray

from labkit.analysis.coalescing import SECTOR_BYTES
from labkit.analysis.timing.work import INACTIVE, Requests

LINE_SECTORS = 4
LINE_BYTES = LINE_SECTORS * SECTOR_BYTES
BURST_BYTES = 2 * SECTOR_BYTES  # the least that DRAM reads
_OWNER_BIT = 44  # above any sector's number


@dataclass(frozen=True)
class Touches:
    """An entry for each sector of each request, in the order of time."""

    site: ndarray  # which of the `Requests`
    request: ndarray
    block: ndarray
    time: ndarray
    weight: ndarray  # within its block
    sector: ndarray
    nbytes: ndarray

    @classmethod
    def of(cls, sites: Sequence[Requests]) -> "Touches":
        pieces, first_request = [], 0
        for number, site in enumerate(sites):
            ordered = np.sort(site.addresses, axis=1)
            is_new = np.diff(ordered, axis=1, prepend=INACTIVE) != 0
            rows, addresses = np.nonzero(is_new)[0], ordered[is_new]
            starts = np.flatnonzero(changes(rows) | changes(addresses // SECTOR_BYTES))
            nbytes = np.diff(starts, append=len(rows)) * site.width
            rows, sectors = rows[starts], addresses[starts] // SECTOR_BYTES
            by_row = (site.blocks[rows], site.times[rows], site.weights[rows])
            pieces.append(
                (np.full(len(rows), number), rows + first_request, *by_row, sectors, nbytes)
            )
            first_request += len(ordered)
        table = cls(*map(np.concatenate, zip(*pieces, strict=True)))
        return table.only(np.argsort(table.time, kind="stable"))

    def only(self, chosen: ndarray) -> "Touches":
        return Touches(*(getattr(self, each.name)[chosen] for each in fields(self)))

    def starts_line(self) -> ndarray:
        """Which entries are the first of their request in their line."""
        return changes(self.request) | changes(self.sector // LINE_SECTORS)

    def gaps(self, owners: ndarray, unit_sectors: int = 1) -> ndarray:
        """The time since the same owner last touched each entry's unit, or infinity."""
        keys = keyed(owners, self.sector // unit_sectors)
        order = np.argsort(keys, kind="stable")
        gaps = np.empty(len(order))
        gaps[order] = np.where(changes(keys[order]), np.inf, np.diff(self.time[order], prepend=0))
        return gaps


def keyed(owners: ndarray, units: ndarray) -> ndarray:
    return owners.astype(np.int64) << _OWNER_BIT | units


def changes(values: ndarray) -> ndarray:
    return np.diff(values, prepend=INACTIVE) != 0


def lifetime(gaps: ndarray, weights: ndarray, duration: float, capacity: float) -> float:
    """How long an untouched unit stays in a cache that holds `capacity` units.

    It is the time in which that many different ones are touched. A touch keeps its unit among
    those for its gap, or for that whole time if it is shorter (Denning's working set).

    >>> sweep = np.full(1000, 100.0)  # one touch at a time, round and round 100 units
    >>> lifetime(sweep, np.ones(1000), 1000, capacity=50), lifetime(sweep, np.ones(1000), 1000, 200)
    (50.0, 1000)
    """
    spans, which = np.unique(np.minimum(gaps, duration), return_inverse=True)
    rates = np.bincount(which, weights) / duration
    held = np.cumsum(rates * spans) + spans * (rates.sum() - np.cumsum(rates))
    if not len(held) or held[-1] <= capacity:
        return duration
    return float(np.interp(capacity, [0, *held], [0, *spans]))
