"""Sets of a warp's lanes, as booleans and as the 32-bit masks that PTX uses."""

import numpy as np
from numpy import ndarray

from labkit.hardware import WARP_LANES

ALL_LANES = 0xFFFFFFFF
LANES = np.arange(WARP_LANES)


def lane_bits(chosen: ndarray) -> ndarray:
    """One mask for each 32 booleans, with lane 0 in the lowest bit."""
    return np.packbits(chosen.ravel(), bitorder="little").view(np.uint32)


def lanes_in(masks: ndarray) -> ndarray:
    """The reverse: 32 booleans for each mask."""
    return masks[:, None] >> LANES & 1 == 1
