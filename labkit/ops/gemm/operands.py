"""What both GEMMs ask of their operands and output, and rows aligned for their kernels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.cuda import KernelRecord, cupy, gpu_empty, on_gpu, to_gpu
from labkit.errors import LabkitError
from labkit.packed import PackedTensor, Quantized

ALIGN_ROWS = KernelRecord(
    name="align_rows",
    file="operands/align_rows.cu",
    entry="align_rows",
    idea="moves packed rows to 16-byte boundaries",
    instructions=("SHF.R", "STG.E.128"),
)
KERNELS = (ALIGN_ROWS,)

CHUNK_BYTES = 16
LARGEST_DIMENSION = 10**9  # the kernels count rows, columns and bits in 32-bit integers


@dataclass(frozen=True)
class Problem:
    m: int
    n: int
    k: int
    on_gpu: bool


def check_operands(a: Any, b: Any, types: tuple[str, ...]) -> Problem:
    """The shape of `a @ b.T`, if both are matrices of one of `types` on one device."""
    for name, operand in (("a", a), ("b", b)):
        _check_operand(name, operand, types)
    (m, k), (n, b_k) = a.shape, b.shape
    if k != b_k:
        way_out = "Pass b.T: b is (N, K), not (K, N)." if n == k else "Cut or pad one of them."
        raise LabkitError(
            f"a is (M, K) = {a.shape} and b is (N, K) = {b.shape}, "
            f"but their rows must have the same length K. {way_out}"
        )
    if max(m, n, k) > LARGEST_DIMENSION:
        raise LabkitError(
            f"M x N x K is {m} x {n} x {k}, but each can be at most {LARGEST_DIMENSION:,}. "
            "Split the operands."
        )
    a_place, b_place = _place(a.storage), _place(b.storage)
    if a_place != b_place:
        raise LabkitError(
            f"a is on {a_place} but b is on {b_place}. Put them on the same device, "
            'with .to("gpu") or .to("cpu").'
        )
    if a_place != "the CPU" and a.storage.data.device_id != cupy().cuda.runtime.getDevice():
        raise LabkitError(
            f"The operands are on {a_place}, which is not the current one. "
            "Make the call inside `with a.storage.device:`."
        )
    return Problem(m, n, k, a_place != "the CPU")


def _check_operand(name: str, operand: Any, types: tuple[str, ...]) -> None:
    if isinstance(operand, Quantized):
        raise LabkitError(
            f"{name} holds values and scales. Pass {name}.values, with {name}_scale={name}.scales."
        )
    if not isinstance(operand, PackedTensor):
        what = f"{getattr(operand, 'dtype', '')} {type(operand).__name__}".strip()
        raise LabkitError(
            f"{name} is a bare {what}, and labkit never guesses whether that is packed. Use "
            f'lk.pack({name}, "{types[0]}") for one value an element, or '
            f'lk.PackedTensor.frombuffer({name}, "{types[0]}", (rows, K)) for packed bytes.'
        )
    if operand.dtype.name not in types:
        raise LabkitError(
            f"{name} holds {operand.dtype.name}, but this GEMM takes {' or '.join(types)}. "
            f'Pack its values as "{types[0]}".'
        )
    if operand.ndim != 2:
        raise LabkitError(
            f"{name} has shape {operand.shape}, but must be a matrix. Reshape it to (rows, K)."
        )


def _place(array: Any) -> str:
    return "the CPU" if isinstance(array, np.ndarray) else f"GPU {array.data.device_id}"


def make_output(problem: Problem, dtype: np.dtype, out: Any, *inputs: PackedTensor) -> Any:
    """A new (M, N) array on the operands' device, or `out` once it is known to be one."""
    shape = (problem.m, problem.n)
    if out is None:
        return gpu_empty(shape, dtype) if problem.on_gpu else _cpu_empty(shape, dtype)
    out = to_gpu(out) if on_gpu(out) else out
    place = _place(inputs[0].storage)
    fits = type(out) is type(inputs[0].storage) or isinstance(out, np.ndarray)
    fits = fits and _place(out) == place and out.shape == shape and out.dtype == dtype
    if not (fits and out.flags.c_contiguous and (problem.on_gpu or out.flags.writeable)):
        raise LabkitError(
            f"out must be a writable, C-contiguous {dtype} array of shape {shape} on {place}. "
            "Leave it out to get a new one."
        )
    overlaps = cupy().may_share_memory if problem.on_gpu else np.may_share_memory
    if any(overlaps(out, operand.storage) for operand in inputs):
        raise LabkitError("out overlaps an operand, which is read while out is written.")
    return out


def _cpu_empty(shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    try:
        return np.empty(shape, dtype)
    except MemoryError as error:
        raise LabkitError(f"{error}. Work on fewer rows of a at a time.") from error


@dataclass(frozen=True)
class AlignedRows:
    """A GPU matrix whose rows start on 16-byte boundaries and are filled up with zeros."""

    address: int
    rows: int
    row_bytes: int
    owner: Any  # keeps the memory allocated


def align_rows(matrix: PackedTensor) -> AlignedRows:
    """The matrix itself where it is laid out so already; else a copy that is still packed."""
    rows, k = matrix.shape
    row_stride, k_stride = matrix.layout.stride
    if not isinstance(row_stride, int) or not (k_stride == 1 or k == 1):
        matrix, row_stride = matrix.contiguous(), k
    storage, bits = matrix.storage, matrix.dtype.bits

    chunk_bits = 8 * CHUNK_BYTES
    chunks_per_row = -(-k * bits // chunk_bits)
    row_bytes = chunks_per_row * CHUNK_BYTES
    bit_address = 8 * storage.data.ptr + matrix.bit_offset
    if row_stride == k and k * bits % chunk_bits == 0 and bit_address % chunk_bits == 0:
        return AlignedRows(bit_address // 8, rows, row_bytes, storage)

    aligned = gpu_empty((rows, row_bytes), np.uint8)
    blocks = -(-rows * chunks_per_row // ALIGN_ROWS.threads)
    args = (storage, storage.size, matrix.bit_offset, row_stride * bits, k * bits, rows, aligned)
    ALIGN_ROWS.kernel().launch(blocks, ALIGN_ROWS.threads, args)
    return AlignedRows(aligned.data.ptr, rows, row_bytes, aligned)
