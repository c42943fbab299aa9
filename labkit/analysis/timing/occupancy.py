"""How many blocks fit on a multiprocessor at once, and what stops one more."""

from dataclasses import dataclass

from labkit.analysis.timing.card import Card
from labkit.arithmetic import ceil_div, round_up
from labkit.errors import LabkitError
from labkit.hardware import WARP_LANES
from labkit.phrases import counted

SCHEDULERS = 4  # each has a quarter of the registers and of the arithmetic pipes
_REGISTER_UNIT = 256  # a warp's registers come in these
_SHARED_UNIT_BYTES = 128
_L1_BEYOND_SHARED_BYTES = 28 * 1024  # what L1 keeps when shared memory has all that it can


@dataclass(frozen=True)
class Occupancy:
    blocks: int  # on a multiprocessor at once
    warps: int
    max_warps: int
    cause: str  # "threads", "registers", "shared memory", "blocks" or "grid"
    registers: int | None  # of a thread, if it is known
    shared_bytes: int  # of a block
    waves: float  # how many times over the grid fills the card
    l1_bytes: int  # what shared memory leaves

    @property
    def fraction(self) -> float:
        return self.warps / self.max_warps

    def __str__(self) -> str:
        why = {
            "threads": "the threads that a multiprocessor holds",
            "registers": f"registers ({self.registers} a thread)",
            "shared memory": f"shared memory ({self.shared_bytes:,} bytes a block)",
            "blocks": "the blocks that a multiprocessor holds",
            "grid": "the grid, which has too few blocks for more",
        }[self.cause]
        return (
            f"{self.fraction:.0%}, {counted(self.blocks, 'block')} or {self.warps} of "
            f"{self.max_warps} warps on a multiprocessor, set by {why}"
        )


def find_occupancy(
    card: Card, blocks: int, threads: int, registers: int | None, shared_bytes: int
) -> Occupancy:
    """
    >>> from labkit.analysis.timing.card import find_card
    >>> print(find_occupancy(find_card("H100"), 10_000, 256, registers=80, shared_bytes=0))
    38%, 3 blocks or 24 of 64 warps on a multiprocessor, set by registers (80 a thread)
    """
    warps = ceil_div(threads, WARP_LANES)
    reserved_bytes = card.shared_bytes - card.block_shared_bytes
    block_bytes = round_up(shared_bytes + reserved_bytes, _SHARED_UNIT_BYTES)
    warp_registers = round_up((registers or 1) * WARP_LANES, _REGISTER_UNIT)
    room = {
        "threads": card.max_warps // warps,
        "blocks": card.max_blocks,
        "registers": card.registers // SCHEDULERS // warp_registers * SCHEDULERS // warps,
        "shared memory": card.shared_bytes // max(block_bytes, 1),
    }
    if not (most := min(room.values())):
        lacking = min(room, key=room.__getitem__)
        raise LabkitError(
            f"A block of {threads} threads, with {registers or 'some'} registers each and "
            f"{shared_bytes:,} bytes of shared memory, needs more {lacking} "
            f"than a multiprocessor of {card.name} has. Use a smaller block."
        )
    room["grid"] = ceil_div(blocks, card.multiprocessors)
    cause = min(room, key=room.__getitem__)
    waves = blocks / (most * card.multiprocessors)
    l1_bytes = card.shared_bytes + _L1_BEYOND_SHARED_BYTES - most * block_bytes
    resident = room[cause]
    return Occupancy(
        resident, resident * warps, card.max_warps, cause, registers, shared_bytes, waves, l1_bytes
    )
