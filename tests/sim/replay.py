"""Repeats simulated launches on the GPU. As a program, it takes a pickled list of them."""

import pickle
import sys
from pathlib import Path

import numpy as np

from labkit import Kernel
from labkit.cuda import to_gpu
from labkit.sim import Pointer


def launch_on_gpu(kernel, grid, block, args, shared_bytes):
    """The arguments after the launch."""
    values, copies = [], []
    for argument in args:
        if isinstance(argument, Pointer):
            copies.append(to_gpu(argument.array))
            values.append(copies[-1].data.ptr + argument.offset_bytes)
        else:
            copies.append(argument.copy() if isinstance(argument, np.ndarray) else argument)
            values.append(copies[-1])
    kernel.launch(grid, block, values, shared_bytes=shared_bytes)
    return [each.get() if hasattr(each, "get") else each for each in copies]


if __name__ == "__main__":
    for source, name, launch in pickle.loads(Path(sys.argv[1]).read_bytes()):
        kernel = Kernel("", name)
        kernel.source = source
        launch_on_gpu(kernel, *launch)
