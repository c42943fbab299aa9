"""Packing, unpacking and transposing on the GPU, beside a device copy and CuPy's own."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from labkit.bench.ceilings import Calls, beside_a_copy, random_bytes
from labkit.bench.checks import require_right
from labkit.bench.results import Measurement
from labkit.bench.suite import Suite
from labkit.cuda import cupy
from labkit.formats import bytes_needed, element_type
from labkit.packed import PackedTensor, pack
from labkit.packed.plans import integers, repack

ELEMENTS = 2**30
DTYPES = ("uint1", "int4")
TRANSPOSES = (("uint1", 65536, 65536), ("uint1", 50001, 70003), ("int4", 32768, 32768))
OURS = "labkit"

# The elements at each end of a result that are compared with the CPU's answer.
_CHECKED_ELEMENTS = 1 << 16


def measure() -> Iterator[Measurement]:
    for dtype in DTYPES:
        yield from measure_pack_and_unpack(dtype, ELEMENTS)
    for dtype, rows, columns in TRANSPOSES:
        yield from measure_transpose(dtype, rows, columns)


def measure_pack_and_unpack(dtype: str, count: int) -> Iterator[Measurement]:
    cp = cupy()
    tensor = _random_tensor(dtype, (count,))
    values = tensor.unpack()
    for end in (np.s_[:_CHECKED_ELEMENTS], np.s_[-_CHECKED_ELEMENTS:]):
        expected = tensor[end].to("cpu").unpack()
        require_right(np.array_equal(values[end].get(), expected), f"Unpacking {dtype}")
    require_right(_same_bytes(pack(values, dtype), tensor), f"Packing {dtype}")

    packers: Calls = {OURS: ("ours", lambda: pack(values, dtype))}
    unpackers: Calls = {OURS: ("ours", tensor.unpack)}
    if dtype == "uint1":
        packers["CuPy"] = ("peer", lambda: cp.packbits(values))
        unpackers["CuPy"] = ("peer", lambda: cp.unpackbits(tensor.storage))
    moved_bytes = values.nbytes + tensor.nbytes
    yield from beside_a_copy(f"pack {dtype}", packers, moved_bytes)
    yield from beside_a_copy(f"unpack {dtype}", unpackers, moved_bytes)


def measure_transpose(dtype: str, rows: int, columns: int) -> Iterator[Measurement]:
    tensor = _random_tensor(dtype, (rows, columns))
    transposed = tensor.T.contiguous()
    last_rows = tensor[-3:].to("cpu").unpack()
    is_right = np.array_equal(transposed[:, -3:].unpack().get(), last_rows.T)
    is_right = is_right and _same_bytes(transposed.T.contiguous(), tensor)
    require_right(is_right, f"Transposing {dtype}")
    calls: Calls = {OURS: ("ours", lambda: tensor.T.contiguous())}
    yield from beside_a_copy(f"transpose {dtype} {rows} x {columns}", calls, 2 * tensor.nbytes)


def _random_tensor(dtype: str, shape: tuple[int, ...]) -> PackedTensor:
    nbytes = bytes_needed(int(np.prod(shape)), element_type(dtype).bits)
    # The copy clears the spare bits of the last byte.
    return PackedTensor.frombuffer(random_bytes(nbytes), dtype, shape).copy()


def _same_bytes(first: PackedTensor, second: PackedTensor) -> Any:
    return (first.storage == second.storage).all()


SUITE = Suite(
    name="packing",
    title="Packing on the GPU",
    method=(
        "Bytes read plus bytes written, per second, on random data. `lk.pack` and `.unpack()` "
        "convert 2^30 elements to and from one byte each. The time of `lk.pack` includes its "
        "range check and the host's wait for the verdict. CuPy's `packbits` checks nothing. "
        "Transposes are `.T.contiguous()`. The device copy moves as many bytes, in the same run."
    ),
    measure=measure,
    kernels=integers.KERNELS + repack.KERNELS,
)
