"""The GPU's own conversion to FP8, to set beside `lk.encode`."""

from typing import Any

import numpy as np

from labkit.cuda import Address, Backend, KernelRecord, Plan, choose_rung, gpu_backend
from labkit.cuda.border.arrays import module_of, to_float32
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
    with gpu_backend(values) as backend:
        return encode_on(backend, values, kind.name)


def encode_on(backend: Backend, values: Any, format: str) -> Any:
    record = choose_rung(KERNELS, None, backend.gpu)
    floats = to_float32(backend.take(values))
    codes = backend.empty(floats.shape, np.uint8)
    args = (Address("floats"), codes.size, Address("codes"))
    plan = Plan.of(record.launch(codes.size, args, FORMAT=format))
    backend.run(plan, floats=module_of(floats).ascontiguousarray(floats), codes=codes)
    return codes
