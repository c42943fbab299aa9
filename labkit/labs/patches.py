"""Real data for the 1-bit GEMM: binary descriptors of patches of a photograph.

A descriptor's bit says whether one pixel of the patch is brighter than another. That survives a
change of lighting, so the same patch in two pictures has nearly the same bits.
"""

from functools import cache

import numpy as np

from labkit.packed import PackedTensor, pack

PATCH = 24  # pixels along a side

_BITS_AT_ONCE = 2**24


@cache
def photograph() -> np.ndarray:
    """The public-domain US Navy portrait of Grace Hopper that matplotlib ships, grey, 0 to 1."""
    from matplotlib import cbook, image

    path = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    return image.imread(str(path)).mean(axis=2, dtype=np.float32) / 255


@cache
def second_photograph() -> np.ndarray:
    """The same scene as a worse camera would see it: darker, a pixel off, and noisy."""
    moved = np.roll(photograph(), 1, axis=1)
    noise = np.random.default_rng(0).normal(0, 0.01, moved.shape).astype(np.float32)
    return 0.6 * moved**0.8 + noise


def corners(count: int) -> np.ndarray:
    """The top-left (row, column) of `count` patches. A shorter list is the start of a longer."""
    rows, columns = (side - PATCH for side in photograph().shape)
    # Flat patches, such as those of the backdrop, have nothing to tell them apart: they come last.
    windows = np.lib.stride_tricks.sliding_window_view(photograph(), (PATCH, PATCH))
    samples = windows[:rows, :columns, ::6, ::6].reshape(rows * columns, -1)
    order = np.random.default_rng(1).permutation(rows * columns)
    order = order[np.argsort(samples.std(axis=1)[order] < 0.08, kind="stable")]
    return np.stack(np.divmod(order[:count], columns), axis=1)


def patches(picture: np.ndarray, count: int) -> np.ndarray:
    """(count, PATCH * PATCH) pixels, blurred so that noise seldom decides a comparison."""
    around = np.lib.stride_tricks.sliding_window_view(np.pad(picture, 2, mode="edge"), (5, 5))
    windows = np.lib.stride_tricks.sliding_window_view(around.mean(axis=(2, 3)), (PATCH, PATCH))
    return windows[tuple(corners(count).T)].reshape(count, -1)


def pixel_pairs(bits: int) -> np.ndarray:
    """(2, bits): the two pixels of a patch that each bit compares."""
    return np.random.default_rng(2).integers(0, PATCH * PATCH, (bits, 2)).T


def descriptors(pixels: np.ndarray, bits: int) -> PackedTensor:
    """One packed row for each patch, made on the device that holds `pixels`."""
    first, second = pixel_pairs(bits)
    rows = 8 * max(1, _BITS_AT_ONCE // (8 * bits))  # eight rows always end on a whole byte
    blocks = (pixels[top : top + rows] for top in range(0, len(pixels), rows))
    packed = [pack(block[:, first] > block[:, second], "uint1").storage for block in blocks]
    return PackedTensor.frombuffer(np.concatenate(packed), "uint1", (len(pixels), bits))
