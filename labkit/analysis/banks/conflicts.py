"""What one shared-memory request costs, and which of its lanes collide.

Shared memory is a row of banks, each 4 bytes wide; word w lives in bank w % banks. In one pass,
a *wavefront*, each bank hands out one word, to any number of lanes. The rule, measured on an H100:

1. Lanes are served in consecutive *groups*, as many as could fill the banks once.
2. A group takes as many wavefronts as the most distinct words that it needs from one bank.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from labkit.arithmetic import whole_number
from labkit.errors import LabkitError
from labkit.hardware import WARP_LANES
from labkit.phrases import counted, numbered

WORD_BYTES = 4
WIDTHS_BYTES = (1, 2, 4, 8, 16)
MATRIX_ROWS = 8
MATRIX_ROW_BYTES = 16
MAX_BANKS = 1024
MAX_LANES = 1024

# How many 8-row matrices each instruction moves. `.trans` reorders registers, not addresses.
MATRIX_OPS = {
    f"{name}.x{count}{suffix}": count
    for name in ("ldmatrix", "stmatrix")
    for count in (1, 2, 4)
    for suffix in ("", ".trans")
}
OPS = ("load", "store", *MATRIX_OPS)

_COLLISIONS_PRINTED = 8


@dataclass(frozen=True)
class Collision:
    """Lanes of one group that need different words from the same bank."""

    bank: int
    lanes: tuple[int, ...]
    words: tuple[int, ...]

    @property
    def ways(self) -> int:
        """The wavefronts that this bank needs: one for each distinct word."""
        return len(self.words)


@dataclass(frozen=True)
class LaneGroup:
    """Consecutive lanes that are served together."""

    lanes: range
    wavefronts: int
    ideal: int
    collisions: tuple[Collision, ...]


@dataclass(frozen=True, repr=False)
class BankReport:
    """The predicted cost of one request. `addresses` are in bytes; None is an inactive lane."""

    addresses: tuple[int | None, ...]
    width: int
    op: str
    banks: int
    groups: tuple[LaneGroup, ...]

    @property
    def wavefronts(self) -> int:
        """Passes through the banks: what Nsight Compute counts."""
        return sum(group.wavefronts for group in self.groups)

    @property
    def ideal(self) -> int:
        """The wavefronts that the same lanes would need if none of them collided."""
        return sum(group.ideal for group in self.groups)

    @property
    def cycles(self) -> int:
        """Cycles a request when many are in flight. A group with no active lane still takes one."""
        return max(self.wavefronts, len(self.groups)) if self.wavefronts else 0

    @property
    def ways(self) -> int:
        """The n of "an n-way conflict": the wavefronts of the worst group."""
        return max(group.wavefronts for group in self.groups)

    @property
    def conflict_free(self) -> bool:
        return self.wavefronts == self.ideal

    @property
    def collisions(self) -> tuple[Collision, ...]:
        """Every bank at which lanes collide, group by group."""
        return tuple(collision for group in self.groups for collision in group.collisions)

    @property
    def colliding_lanes(self) -> tuple[int, ...]:
        return tuple(sorted({lane for collision in self.collisions for lane in collision.lanes}))

    @property
    def summary(self) -> str:
        """The verdict in one line."""
        verdict = "conflict-free" if self.conflict_free else f"{self.ways}-way conflict"
        return (
            f"{instruction_name(self.op, self.width)} on {counted(self.banks, 'bank')}: {verdict}, "
            f"{counted(self.wavefronts, 'wavefront')} (ideal {self.ideal}), "
            f"{counted(self.cycles, 'cycle')} predicted"
        )

    def __repr__(self) -> str:
        # A wide lane collides at several neighbouring banks; say so once.
        banks_of_lanes = defaultdict(list)
        for collision in self.collisions:
            banks_of_lanes[collision.lanes, collision.ways].append(collision.bank)
        lines = [
            f"  {numbered('lane', lanes)} need {ways} different words "
            f"from {numbered('bank', banks)}"
            for (lanes, ways), banks in banks_of_lanes.items()
        ]
        if len(lines) > _COLLISIONS_PRINTED:
            lines[_COLLISIONS_PRINTED:] = [f"  and {len(lines) - _COLLISIONS_PRINTED} more"]
        return "\n".join([self.summary, *lines])


def bank_conflicts(
    addresses: Iterable[int | None],
    width: int | None = None,
    op: str = "load",
    banks: int = 32,
    *,
    lanes: int | None = None,
) -> BankReport:
    """Predict the cost of one shared-memory request: a byte address, or None, for each lane.

    `width` is the bytes that a lane moves: 4 unless given, and always 16 for a matrix instruction.
    `op` is "load", "store", or "ldmatrix" or "stmatrix" with ".x1", ".x2" or ".x4" and ".trans".
    `lanes` is the size of the warp. Lanes past the end of `addresses` are inactive.

    >>> bank_conflicts([128 * lane for lane in range(32)])
    4-byte load on 32 banks: 32-way conflict, 32 wavefronts (ideal 1), 32 cycles predicted
      lanes 0-31 need 32 different words from bank 0
    >>> bank_conflicts([16 * lane for lane in range(32)], width=16).conflict_free
    True
    >>> bank_conflicts([0, 32, 4, None], banks=4).colliding_lanes
    (0, 1)
    """
    banks = whole_number("banks", banks, 1, MAX_BANKS)
    listed = _read_addresses(addresses)
    op = canonical_op(op, len(listed))
    width = _checked_width(width, op)
    request = fill_warp(listed, op, banks, lanes)
    for lane, address in enumerate(request):
        if address is not None and address % width:
            raise LabkitError(
                f"Lane {lane} has byte address {address}, which is misaligned: a {width}-byte "
                f"access must start at a multiple of {width}, or the GPU faults. Align the "
                "address (addresses are in bytes, not elements), or use a narrower access."
            )
    groups = lane_groups(request, width, op, banks)
    served = tuple(_serve(group, request, width, banks) for group in groups)
    return BankReport(request, width, op, banks, served)


def lane_groups(addresses: Sequence[int | None], width: int, op: str, banks: int) -> list[range]:
    """Split a warp into the groups that are served together.

    >>> lane_groups([8 * lane for lane in range(32)], 8, "load", 32)
    [range(0, 16), range(16, 32)]
    >>> lane_groups([8 * (lane // 2) for lane in range(32)], 8, "load", 32)
    [range(0, 32)]
    """
    size = max(1, banks * WORD_BYTES // max(width, WORD_BYTES))
    lanes = len(addresses)
    if op in MATRIX_OPS:
        size, lanes = min(size, MATRIX_ROWS), MATRIX_OPS[op] * MATRIX_ROWS
    elif op == "load" and width > WORD_BYTES and _lanes_pair_up(addresses, 2 * size):
        size *= 2
    return [range(first, min(first + size, lanes)) for first in range(0, lanes, size)]


def words_of(address: int, width: int) -> range:
    """The 4-byte words that an access touches."""
    return range(address // WORD_BYTES, (address + width - 1) // WORD_BYTES + 1)


def canonical_op(op: str, addresses: int = WARP_LANES) -> str:
    """The entry of `OPS` that `op` names. A bare matrix instruction is sized by its addresses.

    >>> canonical_op("ldmatrix.trans", addresses=16)
    'ldmatrix.x2.trans'
    >>> canonical_op("ldmatrix.sync.aligned.m8n8.x4.shared.b16")
    'ldmatrix.x4'
    """
    name, *qualifiers = str(op).strip().lower().split(".")
    if name in ("ldmatrix", "stmatrix"):
        ptx_only = {"sync", "aligned", "m8n8", "shared", "shared::cta", "b16"}
        qualifiers = [word for word in qualifiers if word not in ptx_only]
        if not any(word.startswith("x") for word in qualifiers):
            qualifiers.append({8: "x1", 16: "x2"}.get(addresses, "x4"))
    spelled = ".".join([name, *sorted(qualifiers, reverse=True)])
    if spelled not in OPS:
        raise LabkitError(
            f"op is {op!r}, which is no shared-memory instruction that labkit knows. Use 'load', "
            "'store', or 'ldmatrix' or 'stmatrix' with .x1, .x2 or .x4 and optionally .trans."
        )
    return spelled


def instruction_name(op: str, width: int) -> str:
    """Such as '16-byte load' or 'ldmatrix.x4'."""
    return op if op in MATRIX_OPS else f"{width}-byte {op}"


def _read_addresses(addresses: Iterable[int | None]) -> list[int | None]:
    if isinstance(addresses, str | bytes) or not isinstance(addresses, Iterable):
        raise LabkitError(
            f"addresses is a {type(addresses).__name__}, but must list one byte address for each "
            "lane, such as [4 * lane for lane in range(32)]."
        )
    listed = [
        None if address is None else whole_number(f"Lane {lane}'s address", address, 0, 2**62)
        for lane, address in enumerate(islice(addresses, MAX_LANES + 1))
    ]
    if not 1 <= len(listed) <= MAX_LANES:
        raise LabkitError(
            f"addresses lists {'too many' if listed else 'no'} lanes, but a request has 1 to "
            f"{MAX_LANES}. Pass the addresses of one warp."
        )
    return listed


def _checked_width(width: int | None, op: str) -> int:
    if width is None:
        return MATRIX_ROW_BYTES if op in MATRIX_OPS else WORD_BYTES
    width = whole_number("width", width, 1, 2**62)
    if width not in WIDTHS_BYTES:
        raise LabkitError(
            f"width is {width}, but a lane moves 1, 2, 4, 8 or 16 bytes. "
            "Give the width in bytes: a 128-bit access has width=16."
        )
    if op in MATRIX_OPS and width != MATRIX_ROW_BYTES:
        raise LabkitError(f"width is {width}, but {op} moves 16-byte rows. Leave width out.")
    return width


def fill_warp(
    listed: Sequence[int | None], op: str, banks: int, lanes: int | None = None
) -> tuple[int | None, ...]:
    """One entry for each lane of the warp: None where the instruction reads no address."""
    if lanes is None:
        # A toy memory comes with a toy warp, of one lane a bank.
        lanes = WARP_LANES if op in MATRIX_OPS else max(banks, min(len(listed), WARP_LANES))
    lanes = whole_number("lanes", lanes, 1, MAX_LANES)
    if len(listed) > lanes:
        raise LabkitError(
            f"The request has {len(listed)} addresses, but the warp has {lanes} lanes. Warps never "
            f"conflict with each other: pass one at a time, or model a wider one with "
            f"lanes={len(listed)}."
        )
    if op in MATRIX_OPS:
        rows = MATRIX_OPS[op] * MATRIX_ROWS
        listed, lanes = listed[:rows], max(lanes, rows)
        if len(listed) < rows or None in listed:
            raise LabkitError(
                f"{op} takes a row address from each of lanes 0-{rows - 1}, but lane "
                f"{[*listed, None].index(None)} has none. Give them all, or move fewer matrices."
            )
    return (*listed, *[None] * (lanes - len(listed)))


def _lanes_pair_up(addresses: Sequence[int | None], merged_size: int) -> bool:
    """Whether every lane shares its address with lane^1, or every lane with lane^2.

    A wide load then fetches half as much, and serves twice the lanes at once.
    """

    def shares(lane: int, partner: int) -> bool:
        if partner >= len(addresses) or addresses[lane] is None:
            return True
        return addresses[partner] in (None, addresses[lane])

    lanes = range(len(addresses))
    distances = [distance for distance in (1, 2) if distance < merged_size]
    return any(all(shares(lane, lane ^ distance) for lane in lanes) for distance in distances)


def _serve(lanes: range, addresses: Sequence[int | None], width: int, banks: int) -> LaneGroup:
    words_at: dict[int, set[int]] = defaultdict(set)
    lanes_at: dict[int, set[int]] = defaultdict(set)
    for lane in lanes:
        address = addresses[lane]
        for word in () if address is None else words_of(address, width):
            words_at[word % banks].add(word)
            lanes_at[word % banks].add(lane)
    depths = [len(words) for words in words_at.values()]
    collisions = tuple(
        Collision(bank, tuple(sorted(lanes_at[bank])), tuple(sorted(words)))
        for bank, words in sorted(words_at.items())
        if len(words) > 1
    )
    ideal = (sum(depths) + banks - 1) // banks
    return LaneGroup(lanes, max(depths, default=0), ideal, collisions)
