"""Which elements of a tile wgmma reads through a descriptor, right or wrong, and a real check."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from labkit.analysis.hopper.descriptors import CORE_ROWS, DescriptorFields
from labkit.analysis.hopper.swizzles import CHUNK_BYTES, SWIZZLE_BYTES, swizzled
from labkit.arithmetic import whole_number
from labkit.cuda import KernelRecord
from labkit.errors import LabkitError
from labkit.ops.hopper.trial import Trial, try_kernel

READ_TILE = KernelRecord(
    "read_tile",
    "hopper/read_tile.cu",
    "read_tile",
    idea="one wgmma that shows what a descriptor reads",
    instructions=("HGMMA",),
    threads=128,
    min_sm=90,
    max_sm=90,
)
KERNELS = (READ_TILE,)

ROWS = 64
CHUNK_HALVES = CHUNK_BYTES // 2
MOST_FIELD_BYTES = 2048
_MEMORY_CHUNKS = 2048  # more than such fields can reach, and float16 counts this far exactly


class Piece(NamedTuple):
    """A chunk of the tile: 8 halves of one row."""

    row: int
    k: int  # of the first


@dataclass(frozen=True, repr=False)
class TileRead:
    """One wgmma's 64 rows, read through `fields` from a tile of halves at shared address 0.

    The tile is as TMA writes it, in rows as wide as its swizzle. With no swizzle, it is two boxes
    with rows of 16 bytes, one after the other.

    >>> TileRead(64, DescriptorFields(0, 16, 256, 64)).found[2 * 8]
    Piece(row=4, k=0)
    """

    tile_swizzle_bytes: int
    fields: DescriptorFields

    def __post_init__(self) -> None:
        for swizzle in (self.tile_swizzle_bytes, self.fields.swizzle_bytes):
            if swizzle not in SWIZZLE_BYTES:
                raise LabkitError(f"A swizzle is 0, 32, 64 or 128 bytes, not {swizzle!r}.")
        for name in ("start_bytes", "leading_bytes", "stride_bytes"):
            value = whole_number(name, getattr(self.fields, name), 0, MOST_FIELD_BYTES)
            if value % CHUNK_BYTES:
                raise LabkitError(f"{name} is {value}, but a descriptor holds multiples of 16.")

    @property
    def tile_k(self) -> int:
        return max(self.tile_swizzle_bytes // 2, 2 * CHUNK_HALVES)

    @cached_property
    def tile(self) -> dict[int, Piece]:
        """By address."""
        pitch = max(self.tile_swizzle_bytes, CHUNK_BYTES)
        pieces = {}
        for row in range(ROWS):
            for k in range(0, self.tile_k, CHUNK_HALVES):
                box, within = divmod(2 * k, pitch)
                address = (box * ROWS + row) * pitch + within
                pieces[swizzled(address, self.tile_swizzle_bytes)] = Piece(row, k)
        return pieces

    @cached_property
    def addresses(self) -> list[int]:
        """Two for each row that wgmma reads."""
        return list(self.fields.chunk_addresses(ROWS).tolist())

    @cached_property
    def found(self) -> list[Piece | None]:
        """What lies at each of `addresses`, or None outside the tile."""
        return [self.tile.get(address) for address in self.addresses]

    @cached_property
    def wanted(self) -> list[Piece]:
        """All the rows, and 16 values of K from where `start_bytes` points."""
        first = self.tile.get(self.fields.start_bytes, Piece(0, 0))
        first_k = first.k if first.row == 0 else 0
        return [Piece(row, first_k + k) for row in range(ROWS) for k in (0, CHUNK_HALVES)]

    @property
    def right_rows(self) -> list[int]:
        return [
            row
            for row in range(ROWS)
            if self.found[2 * row : 2 * row + 2] == self.wanted[2 * row : 2 * row + 2]
        ]

    def __repr__(self) -> str:
        return f"wgmma reads {len(self.right_rows)} of its {ROWS} rows from the right place"


def check_read(read: TileRead) -> Trial:
    """Number every chunk of shared memory, and let a real wgmma say which numbers it reads."""
    numbers = np.arange(_MEMORY_CHUNKS, dtype=np.float16).repeat(CHUNK_HALVES)
    identity = np.eye(2 * CORE_ROWS, dtype=np.float16).reshape(-1, 2, CHUNK_HALVES).swapaxes(0, 1)
    image = np.concatenate([numbers, identity.ravel()])
    seen = np.zeros((ROWS, 2 * CHUNK_HALVES), np.float32)
    fields = read.fields
    strides = fields.start_bytes, fields.leading_bytes, fields.stride_bytes
    args = (image, image.nbytes // CHUNK_BYTES, *strides, fields.swizzle_bytes, seen)
    launch = 1, READ_TILE.threads, args, image.nbytes
    trial = try_kernel(READ_TILE.kernel(), *launch, despite=["misaligned tile"])
    if not np.array_equal(CHUNK_BYTES * seen.ravel(), np.repeat(read.addresses, CHUNK_HALVES)):
        raise LabkitError(f"wgmma differs from its prediction. Please report this.\n{trial}")
    finding = f"wgmma read all {len(read.addresses)} chunks from the predicted addresses."
    return replace(trial, timeline=None, finding=finding)
