"""Rounding to minifloats, decoding and quantising on the GPU, beside a device copy and torch."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from labkit.bench.ceilings import Calls, beside_a_copy
from labkit.bench.checks import cuda_torch, require_right
from labkit.bench.results import Measurement
from labkit.bench.suite import Suite
from labkit.bench.suites.packing import OURS
from labkit.cuda import cupy
from labkit.packed import pack, quantize
from labkit.packed.plans import floats, scales

SHAPE = (16384, 16384)
QUANTIZERS = (("e4m3", "tensor"), ("e4m3", "row"), ("e4m3", "block"), ("e2m1", "mx"))


def measure() -> Iterator[Measurement]:
    torch = cuda_torch()
    values = cupy().random.default_rng(0).standard_normal(SHAPE, np.float32)
    values[-1, -1] = 9  # the largest, so that the last rows alone have the whole tensor's scale
    last_rows = values[-4:].get()

    for name in ("e4m3", "e2m1"):
        tensor, expected = pack(values, name), pack(last_rows, name)
        require_right(tensor[-4:].tobytes() == expected.tobytes(), f"Packing {name}")
        is_right = np.array_equal(tensor.unpack()[-4:].get(), expected.unpack())
        require_right(is_right, f"Unpacking {name}")
        packers: Calls = {OURS: ("ours", partial(pack, values, name))}
        unpackers: Calls = {OURS: ("ours", tensor.unpack)}
        if torch is not None and name == "e4m3":
            to_float8 = partial(torch.from_dlpack(values).to, torch.float8_e4m3fn)
            packers["torch"], unpackers["torch"] = ("peer", to_float8), ("peer", to_float8().float)
        yield from beside_a_copy(f"pack {name}", packers, values.nbytes + tensor.nbytes)
        yield from beside_a_copy(f"unpack {name}", unpackers, values.nbytes + tensor.nbytes)

    for name, scale in QUANTIZERS:
        call = partial(quantize, values, name, scale)
        quantized, on_cpu = call(), quantize(last_rows, name, scale)
        is_right = np.array_equal(quantized.dequantize()[-4:].get(), on_cpu.dequantize())
        require_right(is_right, f"Quantising to {name} by {scale}")
        moved_bytes = values.nbytes + quantized.nbytes
        yield from beside_a_copy(f"quantize {name}, {scale}", {OURS: ("ours", call)}, moved_bytes)


SUITE = Suite(
    name="floats",
    title="Minifloats on the GPU",
    method=(
        "Bytes of input plus bytes of output, per second, between 16384 x 16384 normal float32 "
        "values and packed codes, rounding to nearest. Packing e2m1 includes the host's wait to "
        "hear of any NaN. `quantize` reads its input twice, which is counted once. The device "
        "copy moves as many bytes as are counted, in the same run."
    ),
    measure=measure,
    kernels=floats.KERNELS + scales.KERNELS,
)
