"""Packing minifloats, quantising and their inverses on the GPU, beside a device copy and torch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from ml_dtypes import bfloat16

from labkit.bench.ceilings import Calls, beside_a_copy
from labkit.bench.checks import cuda_torch, require_right
from labkit.bench.results import Measurement
from labkit.bench.suite import Suite
from labkit.bench.suites.packing import OURS
from labkit.cuda import cupy
from labkit.packed import pack, quantize
from labkit.packed.plans import floats, scales
from labkit.packed.plans.quantize import KERNELS as QUANTIZE_KERNELS

SHAPE = (16384, 16384)


class Recipe(NamedTuple):
    """The arguments of `quantize`."""

    format: str
    scale: str
    block: int | tuple[int, int] | None = None
    zero_point: bool = False
    scale_rounding: str = "down"

    def __str__(self) -> str:
        block = f" {self.block}" if self.block else ""
        variant = ", zero point" * self.zero_point + ", up" * (self.scale_rounding == "up")
        return f"{self.format}, {self.scale}{block}{variant}"


FLOAT32_RECIPES = (
    Recipe("e4m3", "tensor"),
    Recipe("e4m3", "row"),
    Recipe("e4m3", "block"),
    Recipe("e2m1", "mx"),
)
BFLOAT16_RECIPES = (
    *FLOAT32_RECIPES,
    Recipe("e4m3", "block", (128, 128)),
    Recipe("e2m1", "block", 16),
    Recipe("e4m3", "mx"),
    Recipe("e2m3", "mx"),
)
DEQUANTIZED_RECIPES = (Recipe("uint4", "block", zero_point=True), Recipe("e2m1", "nvfp4"))
WEIGHT_RECIPES = (
    Recipe("int8", "row"),
    Recipe("int4", "block"),
    Recipe("int5", "block"),
    Recipe("uint7", "block", 32, zero_point=True),  # the most work for each byte, in one pass
    *DEQUANTIZED_RECIPES,
    Recipe("e2m1", "mx", scale_rounding="up"),
    Recipe("ternary", "block"),
    Recipe("ternary", "tensor"),
)
_CHECKED_ROWS = 128  # a whole number of blocks, in every recipe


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

    for recipe in FLOAT32_RECIPES:
        yield from measure_quantize("quantize", values, recipe)
    upper_halves = values.view(np.uint16)[:, 1::2].copy().view(bfloat16)
    for recipe in BFLOAT16_RECIPES:
        yield from measure_quantize("quantize bfloat16 to", upper_halves, recipe)

    # The last rows over and over, so that they have the whole tensor's mean too.
    last_halves = upper_halves[-_CHECKED_ROWS:].view(np.uint16)
    weights = cupy().tile(last_halves, (SHAPE[0] // _CHECKED_ROWS, 1)).view(bfloat16)
    for recipe in WEIGHT_RECIPES:
        yield from measure_quantize("quantize bfloat16 to", weights, recipe)
    for recipe in DEQUANTIZED_RECIPES:
        quantized = quantize(weights, **recipe._asdict())
        calls: Calls = {OURS: ("ours", quantized.dequantize)}
        yield from beside_a_copy(f"dequantize {recipe}", calls, values.nbytes + quantized.nbytes)


def measure_quantize(heading: str, values: Any, recipe: Recipe) -> Iterator[Measurement]:
    case = f"{heading} {recipe}"
    call: Callable[[Any], Any] = partial(quantize, **recipe._asdict())
    quantized, on_cpu = call(values), call(values[-_CHECKED_ROWS:].get())
    found = quantized.dequantize()[-_CHECKED_ROWS:].get()
    require_right(np.array_equal(found, on_cpu.dequantize()), f'"{case}"')
    calls: Calls = {OURS: ("ours", partial(call, values))}
    yield from beside_a_copy(case, calls, values.nbytes + quantized.nbytes)


SUITE = Suite(
    name="floats",
    title="Minifloats on the GPU",
    method=(
        "Bytes of input plus bytes of output, per second, between 16384 x 16384 normal values and "
        "packed codes, rounding to nearest. The values are float32 unless a case says bfloat16. "
        "Packing e2m1 includes the host's wait to hear of any NaN. A scale for the whole tensor "
        "needs the input to be read twice, as in NVFP4, or three times for ternary, which is "
        "counted once. The device copy moves as many bytes as are counted, in the same run."
    ),
    measure=measure,
    kernels=floats.KERNELS + scales.KERNELS + QUANTIZE_KERNELS,
)
