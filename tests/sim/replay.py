"""Repeats simulated launches on the GPU. As a program, it takes a pickled list of them."""

import pickle
import sys
from pathlib import Path

import numpy as np

from labkit import Kernel
from labkit.cuda import narrow_types_as_bytes, to_gpu
from labkit.sim import Pointer


def launch_on_gpu(kernel, grid, block, args, shared_bytes):
    """The arguments after the launch."""
    on_gpu = {}  # by id, since two pointers may lead into one array

    def passed(argument):
        if not isinstance(argument, Pointer):
            return argument.copy() if isinstance(argument, np.ndarray) else argument
        array = argument.array
        if id(array) not in on_gpu:
            on_gpu[id(array)] = to_gpu(narrow_types_as_bytes(array))
        return on_gpu[id(array)].data.ptr + argument.offset_bytes

    values = list(map(passed, args))
    kernel.launch(grid, block, values, shared_bytes=shared_bytes)
    return [
        on_gpu[id(argument.array)].get() if isinstance(argument, Pointer) else value
        for argument, value in zip(args, values, strict=True)
    ]


if __name__ == "__main__":
    for source, name, launch in pickle.loads(Path(sys.argv[1]).read_bytes()):
        kernel = Kernel("", name)
        kernel.source = source
        launch_on_gpu(kernel, *launch)
