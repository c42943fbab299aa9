"""Where one TMA load puts each chunk of its box, and a real copy to compare that with."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from labkit.analysis.hopper.geometry import MapGeometry
from labkit.analysis.hopper.swizzles import CHUNK_BYTES, LINE_BYTES
from labkit.analysis.hopper.tiles import swizzle_phrase
from labkit.arithmetic import round_up, whole_number
from labkit.cuda import KernelRecord, TensorMap
from labkit.errors import LabkitError
from labkit.hardware import WARP_LANES
from labkit.ops.hopper.trial import Trial, try_kernel
from labkit.sim.hopper.tensor_maps import box_copy, why_copy_faults

COPY_BOX = KernelRecord(
    "copy_box",
    "hopper/copy_box.cu",
    "copy_box",
    idea="one TMA copy, and shared memory as it leaves it",
    instructions=("UTMALDG", "UTMASTG"),
    threads=WARP_LANES,
    min_sm=90,
    max_sm=90,
)
KERNELS = (COPY_BOX,)

_UNTOUCHED_BYTE = 0xFF
_MOST_COORDINATE = 2**31 - 1


class Chunk(NamedTuple):
    """16 bytes of a box."""

    first: tuple[int, ...]  # the array's coordinate of its first element
    column: int  # its number within its row of the box
    address: int  # in shared memory
    inside_bytes: int  # the rest lie outside the array, and are filled


@dataclass(frozen=True, repr=False)
class BoxLoad:
    """The box whose first element is at `corner`, loaded to the shared address `tile_address`."""

    geometry: MapGeometry
    corner: tuple[int, ...]
    tile_address: int = 0

    @classmethod
    def of(
        cls, map: TensorMap, corner: Sequence[int] | None = None, tile_address: int = 0
    ) -> "BoxLoad":
        """Refuses a copy that would stop a kernel."""
        rank = map.geometry.rank
        corner = (0,) * rank if corner is None else corner
        if not isinstance(corner, tuple | list) or len(corner) != rank:
            raise LabkitError(
                f"corner is {reprlib.repr(corner)}, but must be like {(0,) * rank}: one number "
                "for each axis, in NumPy's order."
            )
        at = tuple(whole_number("corner", x, -_MOST_COORDINATE, _MOST_COORDINATE) for x in corner)
        tile_address = whole_number("tile_address", tile_address, 0, 2**18)
        if why := why_copy_faults(map.geometry, at, tile_address):
            raise LabkitError(f"A GPU stops a kernel that {why}")
        return cls(map.geometry, at, tile_address)

    @cached_property
    def chunks(self) -> tuple[Chunk, ...]:
        """In the box's row-major order."""
        geometry = self.geometry
        copy = box_copy(geometry, self.corner, self.tile_address)
        pieces = CHUNK_BYTES // copy.piece_bytes
        addresses = copy.shared_addresses[::pieces].tolist()
        inside_bytes = (copy.inside.reshape(-1, pieces).sum(axis=1) * copy.piece_bytes).tolist()

        chunk_elements = CHUNK_BYTES // geometry.element_bytes
        shape = (*geometry.copied_shape[:-1], geometry.box[-1] // chunk_elements)
        indices = np.indices(shape).reshape(geometry.rank, -1).T
        firsts = self.corner + indices * (*geometry.steps[:-1], chunk_elements)
        columns = indices[:, -1].tolist()
        return tuple(map(Chunk, map(tuple, firsts.tolist()), columns, addresses, inside_bytes))

    def __repr__(self) -> str:
        geometry = self.geometry
        return (
            f"The {geometry.box} box at {self.corner}, with "
            f"{swizzle_phrase(geometry.swizzle_bytes)}: {geometry.box_bytes:,} bytes"
        )


def check_load(map: TensorMap, array: np.ndarray, load: BoxLoad) -> Trial:
    """Copy the box of `array`, a contiguous matrix, and compare shared memory with `load`."""
    end = round_up(load.tile_address + map.shared_bytes, LINE_BYTES) + LINE_BYTES
    image = np.full(end, _UNTOUCHED_BYTE, np.uint8)
    predicted = image.copy()
    for (row, column), _, address, inside_bytes in load.chunks:
        predicted[address : address + CHUNK_BYTES] = 0
        if inside_bytes:
            values = array[row, column:].view(np.uint8)
            predicted[address : address + inside_bytes] = values[:inside_bytes]

    at = np.array([*reversed(load.corner), 0, 0, 0], np.int32)
    args = (map, 2, at, True, load.tile_address, map.box_bytes, image, end // CHUNK_BYTES)
    launch = 1, COPY_BOX.threads, args, end + CHUNK_BYTES
    trial = try_kernel(COPY_BOX.kernel(), *launch, despite=["misaligned tile"])
    if not np.array_equal(image, predicted):
        raise LabkitError(f"The copy differs from its prediction. Please report this.\n{trial}")
    finding = f"All {map.box_bytes:,} bytes landed as predicted, and nothing else was written."
    return replace(trial, timeline=None, finding=finding)
