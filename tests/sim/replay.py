"""Repeats simulated launches on the GPU. As a program, it takes a pickled list of them."""

import pickle
import struct
import sys
from pathlib import Path

import numpy as np

from labkit import Kernel
from labkit.cuda import narrow_types_as_bytes, to_gpu
from labkit.sim import Pointer, WithPointers


def launch_on_gpu(kernel, grid, block, args, shared_bytes):
    """The arguments after the launch. A struct comes back as the arrays that it points to."""
    on_gpu = {}  # by id, since two pointers may lead into one array

    def passed(argument):
        if isinstance(argument, WithPointers):
            data = bytearray(argument.data)
            for offset_bytes, pointer in argument.pointers:
                struct.pack_into("=Q", data, offset_bytes, passed(pointer))
            return data
        if not isinstance(argument, Pointer):
            return argument.copy() if isinstance(argument, np.ndarray) else argument
        array = argument.array
        if id(array) not in on_gpu:
            on_gpu[id(array)] = to_gpu(narrow_types_as_bytes(array))
        return on_gpu[id(array)].data.ptr + argument.offset_bytes

    def afterwards(argument, value):
        if isinstance(argument, WithPointers):
            return [afterwards(pointer, None) for _, pointer in argument.pointers]
        return on_gpu[id(argument.array)].get() if isinstance(argument, Pointer) else value

    values = list(map(passed, args))
    kernel.launch(grid, block, values, shared_bytes=shared_bytes)
    return list(map(afterwards, args, values))


if __name__ == "__main__":
    for source, name, launch in pickle.loads(Path(sys.argv[1]).read_bytes()):
        kernel = Kernel("", name)
        kernel.source = source
        launch_on_gpu(kernel, *launch)
