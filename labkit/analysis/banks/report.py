"""What all the requests of an access cost on one layout of the tile."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from labkit.analysis.banks.conflicts import BankReport, bank_conflicts
from labkit.analysis.banks.lane_table import LaneTable, offsets_at
from labkit.arithmetic import whole_number
from labkit.layout import AnyLayout
from labkit.phrases import counted


@dataclass(frozen=True, repr=False)
class AccessReport:
    """Predicted totals over an access. `ways` is its worst conflict, met in `worst_request`."""

    label: str
    layout: AnyLayout
    wavefronts: int
    ideal: int
    ways: int
    worst_request: int
    placement: LaneTable = field(compare=False)

    @property
    def conflict_free(self) -> bool:
        return self.wavefronts == self.ideal

    @cached_property
    def requests(self) -> tuple[BankReport, ...]:
        """Each request's own report, with its addresses and colliding lanes."""
        return tuple(map(self._report, self.placement.addresses(self.layout)))

    def request(self, number: int) -> BankReport:
        """One entry of `requests`, without working out the others."""
        number = whole_number("The request's number", number, 0, len(self.placement.indices) - 1)
        (addresses,) = self.placement.addresses(self.layout, slice(number, number + 1))
        return self._report(addresses)

    def _report(self, addresses: list[int | None]) -> BankReport:
        placed = self.placement
        return bank_conflicts(addresses, placed.width, placed.op, placed.banks)

    @property
    def verdict(self) -> str:
        """Such as '8-way, 512 wavefronts'."""
        degree = "conflict-free" if self.conflict_free else f"{self.ways}-way"
        return f"{degree}, {counted(self.wavefronts, 'wavefront')}"

    def __repr__(self) -> str:
        head = (
            f"{self.label} on {self.layout}: {self.verdict} (ideal {self.ideal:,}) "
            f"in {counted(len(self.placement.indices), 'request')}"
        )
        if self.conflict_free:
            return head
        _, *collisions = str(self.request(self.worst_request)).splitlines()
        return "\n".join([head, f"In request {self.worst_request}:", *collisions])


def report_on(placement: LaneTable, layout: AnyLayout) -> AccessReport:
    """The cost of `placement` on a layout that keeps its vectors whole."""
    words = placement.words_per_bank(offsets_at(layout, placement.groups))  # (groups, banks)
    wavefronts = words.max(axis=1)
    ideal = np.ceil(words.sum(axis=1) / placement.banks)
    return AccessReport(
        label=placement.label,
        layout=layout,
        wavefronts=int(wavefronts.sum()),
        ideal=int(ideal.sum()),
        ways=int(wavefronts.max()),
        worst_request=int(placement.request_of_group[wavefronts.argmax()]),
        placement=placement,
    )
