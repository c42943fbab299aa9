"""What the hardware allows, measured on the card at hand."""

from collections.abc import Callable

import numpy as np

from labkit.cuda import cupy, gpu_empty


def device_copy(nbytes: int) -> Callable[[], None]:
    """A call that copies `nbytes` of random data on the GPU, so moves twice that many."""
    source = cupy().random.default_rng(0).integers(0, 2**32, -(-nbytes // 4), np.uint32)
    target = gpu_empty(source.shape, source.dtype)
    return lambda: target.data.copy_from_device_async(source.data, nbytes)
