"""What one global-memory request costs: the 32-byte sectors that its lanes touch.

Global memory moves in aligned sectors of 32 bytes. A warp's request fetches every sector that any
lane touches, once, however little of it is wanted. A request is *coalesced* if it touches no more
sectors than its bytes could fill.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from labkit.analysis.banks.conflicts import WORD_BYTES, bank_conflicts
from labkit.errors import LabkitError
from labkit.phrases import counted

SECTOR_BYTES = 32


@dataclass(frozen=True, repr=False)
class SectorReport:
    """The predicted cost of one request. `addresses` are in bytes; None is an inactive lane."""

    addresses: tuple[int | None, ...]
    width: int
    sectors: int
    ideal: int
    wanted_bytes: int

    @property
    def coalesced(self) -> bool:
        return self.sectors == self.ideal

    @property
    def efficiency(self) -> float:
        """The share of the fetched bytes that some lane asked for."""
        return self.wanted_bytes / (self.sectors * SECTOR_BYTES) if self.sectors else 1.0

    def __repr__(self) -> str:
        return (
            f"{self.width}-byte request: {counted(self.sectors, 'sector')} (ideal {self.ideal}), "
            f"{self.efficiency:.0%} of the fetched bytes wanted"
        )


def coalescing(addresses: Iterable[int | None], width: int = WORD_BYTES) -> SectorReport:
    """Predict the cost of one global-memory request: a byte address, or None, for each lane.

    `width` is the bytes that a lane moves.

    >>> coalescing([4 * lane for lane in range(32)])
    4-byte request: 4 sectors (ideal 4), 100% of the fetched bytes wanted
    >>> coalescing([8 * lane for lane in range(32)])
    4-byte request: 8 sectors (ideal 4), 50% of the fetched bytes wanted
    """
    # Widths, alignment and inactive lanes follow the same rules in both memories.
    request = bank_conflicts(addresses, width)
    starts = {address for address in request.addresses if address is not None}
    wanted_bytes = len(starts) * request.width
    sectors = len({start // SECTOR_BYTES for start in starts})
    ideal = -(-wanted_bytes // SECTOR_BYTES)
    return SectorReport(request.addresses, request.width, sectors, ideal, wanted_bytes)


def count_sectors(addresses: ArrayLike, active: ArrayLike = True) -> NDArray[np.int64]:
    """The sectors of each request, from byte addresses of shape (requests, lanes).

    The width plays no part: an aligned access of up to 32 bytes lies inside one sector.

    >>> count_sectors([[0, 4, 8, 12], [0, 32, 64, 96]], active=[True, True, True, False])
    array([1, 3])
    """
    return _count_distinct(_as_addresses(addresses) // SECTOR_BYTES, active)


def ideal_sectors(addresses: ArrayLike, width: int, active: ArrayLike = True) -> NDArray[np.int64]:
    """The fewest sectors that could hold what each request asks for, at `width` bytes a lane.

    >>> ideal_sectors([[0, 0, 0, 0], [0, 32, 64, 96]], width=16)
    array([1, 2])
    """
    wanted_bytes = _count_distinct(_as_addresses(addresses), active) * width
    return -(-wanted_bytes // SECTOR_BYTES)


def _as_addresses(addresses: ArrayLike) -> NDArray[np.int64]:
    array = np.asarray(addresses)
    if array.dtype.kind not in "iu" or array.ndim == 0:
        raise LabkitError(
            f"addresses has the type {array.dtype} and the shape {array.shape}, but must hold "
            "whole numbers, one for each lane. Mark inactive lanes with `active`."
        )
    return array.astype(np.int64, copy=False)


def _count_distinct(values: NDArray[np.int64], active: ArrayLike) -> NDArray[np.int64]:
    # Inactive lanes get a value that sorts first and is never counted as new.
    absent = np.iinfo(np.int64).min
    ordered = np.sort(np.where(active, values, absent), axis=-1)
    first = (ordered[..., :1] != absent).sum(axis=-1)
    return first + (ordered[..., 1:] != ordered[..., :-1]).sum(axis=-1)
