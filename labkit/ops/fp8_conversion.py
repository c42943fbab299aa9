"""The GPU's own conversion to FP8, to set beside `lk.encode`."""

from typing import Any

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.cuda import KernelRecord, choose_rung, cupy, current_gpu, gpu_empty, to_gpu
from labkit.errors import LabkitError
from labkit.formats import float_type

HARDWARE_CONVERT = KernelRecord(
    name="hardware convert",
    file="fp8/03_hardware_convert.cu",
    entry="hardware_convert",
    idea="cvt.rn.satfinite, the card's own conversion to FP8",
    instructions=("F2FP.SATFINITE",),
    min_sm=89,
    defines={"FORMAT": "e4m3"},
)
KERNELS = (HARDWARE_CONVERT,)


def encode_in_hardware(values: Any, format: Any) -> Any:
    """A CuPy array of the codes that `cvt.rn.satfinite` gives for the values, taken as float32."""
    kind = float_type(format)
    if kind.name not in ("e4m3", "e5m2"):
        raise LabkitError(f"This instruction converts to e4m3 or e5m2, not {kind}. Use lk.encode.")
    record = choose_rung(KERNELS, None, current_gpu())
    floats = cupy().asarray(to_gpu(values), np.float32, order="C")
    codes = gpu_empty(floats.shape, np.uint8)
    if codes.size:
        blocks = ceil_div(codes.size, record.threads)
        record.kernel(FORMAT=kind.name).launch(blocks, record.threads, (floats, codes.size, codes))
    return codes
