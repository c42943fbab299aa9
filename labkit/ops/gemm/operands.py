"""What every GEMM asks of its operands, its output, and the numbers that come with them."""

from functools import lru_cache
from typing import Any

import numpy as np

from labkit.cuda import Backend, to_cpu
from labkit.cuda.border.arrays import first_overlap, is_cupy, is_ml_dtype
from labkit.cuda.border.owners import is_cupy_array, on_gpu
from labkit.cuda.border.torch_tensors import is_torch, is_torch_minifloat, torch_bytes
from labkit.errors import LabkitError
from labkit.packed import PackedTensor, Quantized
from labkit.packed.arrays import as_array
from labkit.packed.form import Form

LARGEST_DIMENSION = 10**9  # the kernels count rows, columns and bits in 32-bit integers


def check_operands(a: Any, b: Any, types: tuple[str, ...]) -> bool:
    """Whether they are on the GPU, if both are matrices of one of `types` on one device."""
    if not isinstance(a, PackedTensor):
        raise _not_packed("a", a, types)
    if not isinstance(b, PackedTensor):
        raise _not_packed("b", b, types)
    return _check_forms(a._form, b._form, types)


@lru_cache(maxsize=1024)
def _check_forms(a: Form, b: Form, types: tuple[str, ...]) -> bool:
    check_sizes(_matrix_shape("a", a, types), _matrix_shape("b", b, types))
    if (a.gpu is None) != (b.gpu is None):  # two GPUs are told apart at the border
        raise LabkitError(
            f"a is on {_place(a)} but b is on {_place(b)}. Put them on the same "
            'device, with .to("gpu") or .to("cpu").'
        )
    return a.gpu is not None


def check_sizes(a_shape: tuple[int, ...], b_shape: tuple[int, ...]) -> None:
    (m, k), (n, b_k) = a_shape, b_shape
    if k != b_k:
        way_out = "Pass b.T: b is (N, K), not (K, N)." if n == k else "Cut or pad one of them."
        raise LabkitError(
            f"a is (M, K) = {m, k} and b is (N, K) = {n, b_k}, "
            f"but their rows must have the same length K. {way_out}"
        )
    if max(m, n, k) > LARGEST_DIMENSION:
        raise LabkitError(
            f"M x N x K is {m} x {n} x {k}, but each can be at most {LARGEST_DIMENSION:,}. "
            "Split the operands."
        )


def _not_packed(name: str, operand: Any, types: tuple[str, ...]) -> LabkitError:
    if isinstance(operand, Quantized):
        return LabkitError(
            f"{name} holds {operand.values.dtype.name} values with scales, but this call takes "
            f"{' or '.join(types)} with none."
        )
    what = f"{getattr(operand, 'dtype', '')} {type(operand).__name__}".strip()
    return LabkitError(
        f"{name} is a bare {what}, and labkit never guesses whether that is packed. Use "
        f'lk.pack({name}, "{types[0]}") for one value an element, or '
        f'lk.PackedTensor.frombuffer({name}, "{types[0]}", (rows, K)) for packed bytes.'
    )


def _matrix_shape(name: str, operand: Form, types: tuple[str, ...]) -> tuple[int, ...]:
    if operand.dtype.name not in types:
        raise LabkitError(
            f"{name} holds {operand.dtype.name}, but this call takes {' or '.join(types)}. "
            f'Pack its values as "{types[0]}".'
        )
    shape = operand.placement.shape
    if len(shape) != 2:
        raise LabkitError(
            f"{name} has shape {shape}, but must be a matrix. Reshape it to (rows, K)."
        )
    return shape


def _place(operand: Form) -> str:
    return "the CPU" if operand.gpu is None else f"GPU {operand.gpu}"


def make_output(
    backend: Backend | None,
    a: PackedTensor,
    b: PackedTensor,
    dtype: np.dtype,
    out: Any,
    inputs: dict[str, Any],
) -> Any:
    """A new (M, N) array, or `out` once it is known to be one. The CPU has no back end.

    `inputs` are the arrays that the call reads besides `a` and `b`.
    """
    shape = a._placement.shape[0], b._placement.shape[0]
    if out is None:
        return (backend or np).empty(shape, dtype)
    return output_of(
        backend, shape, dtype, out, a._form.gpu is not None, {"a": a, "b": b, **inputs}
    )


def output_of(
    backend: Backend | None,
    shape: tuple[int, ...],
    dtype: np.dtype,
    out: Any,
    is_on_gpu: bool,
    inputs: dict[str, Any],
) -> Any:
    """As `make_output`, for any shape. `inputs` are all the arrays that the call reads."""
    if out is None:
        return (backend or np).empty(shape, dtype)
    if backend is not None and is_on_gpu:
        fits = is_cupy_array(out) or on_gpu(out)
        out = backend.take(out) if fits else out
    else:
        out = to_cpu(out) if is_torch(out) and not out.is_cuda else out
        fits = isinstance(out, np.ndarray) and out.flags.writeable
    if not (fits and out.shape == shape and out.dtype == dtype and out.flags.c_contiguous):
        raise LabkitError(
            f"out must be a writable, C-contiguous {dtype} array of shape {shape} on "
            f"{'the GPU' if is_on_gpu else 'the CPU'}. Leave it out to get a new one."
        )
    if name := first_overlap(out, inputs):
        raise LabkitError(
            f"out overlaps {name}, which is read while out is written. Give out memory of its own."
        )
    return out


def read_array(
    backend: Backend | None, name: str, given: Any, inputs: dict[str, Any] | None = None
) -> Any:
    """Scales or thresholds: a CuPy array if they and the call are on the GPU, else NumPy's.

    Real numbers come back in a type that kernels read. That may take a copy, so the memory that the
    user holds is put into `inputs`.
    """
    if isinstance(given, PackedTensor):
        memory, array = given, given.unpack()
    else:
        memory = array = as_array(given, name)
        if array is not given and is_torch_minifloat(given):
            memory = as_array(torch_bytes(given), name)
    if inputs is not None:
        inputs[name] = memory
    if backend is not None and is_cupy(array):
        return array
    array = to_cpu(array)
    is_unusual = is_ml_dtype(array.dtype) or array.dtype == np.longdouble
    return array.astype(np.float64) if is_unusual else array


def does_not_fit(error: MemoryError) -> LabkitError:
    """Gives a failed allocation, wherever in a call it happens, a way out."""
    return LabkitError(
        f"There is not enough memory for this product. {str(error).rstrip('.')}. "
        "Work on fewer rows at a time."
    )
