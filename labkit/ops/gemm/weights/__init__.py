"""`lk.gemm`: 16-bit activations times weights of any format."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from labkit.cuda import Address, Backend, Gpu, Plan, gpu_backend
from labkit.cuda.border.arrays import gpu_geometry, to_float32
from labkit.cuda.border.torch_tensors import Geometry
from labkit.cuda.plan import Draft
from labkit.cuda.reals import cuda_type, is_real
from labkit.errors import LabkitError
from labkit.ops.gemm.alignment import CHUNK_BYTES
from labkit.ops.gemm.fp8 import FP8_TYPES, _output_type, gemm_fp8
from labkit.ops.gemm.operands import check_sizes, does_not_fit, output_of, read_array
from labkit.ops.gemm.rung import candidates, highest
from labkit.ops.gemm.weights.kept import kept_copy
from labkit.ops.gemm.weights.ladder import DEQUANTIZE_FIRST, LADDER, PLAIN_LADDER
from labkit.ops.gemm.weights.matrices import Matrix, aligned_rows, matrix_of, read_halves
from labkit.ops.gemm.weights.problem import Problem, WeightFormat, format_of
from labkit.ops.gemm.weights.reordered import ReorderedWeights, arrays_of, matrix_shape
from labkit.ops.gemm.weights.rung import Reads, WeightsRung
from labkit.packed import Quantized
from labkit.packed.routines.kernels import contiguous


class WeightsForm(NamedTuple):
    """All about the weights but where they are."""

    shape: tuple[int, ...]
    format: WeightFormat | Matrix
    has_column_order: bool
    is_on_gpu: bool


class Call(NamedTuple):
    """The operands, once they are known to go together."""

    a: Any
    geometry: Geometry  # of a
    b: Any
    form: WeightsForm
    b_memory: Any  # an array or a packed tensor that stands for b at the border
    shape: tuple[int, ...]  # of the result

    @property
    def ladder(self) -> tuple[WeightsRung, ...]:
        return LADDER if isinstance(self.form.format, WeightFormat) else PLAIN_LADDER


def gemm(
    a: Any,
    b: Any,
    out_dtype: Any = None,
    kernel: str | None = None,
    *,
    bias: Any = None,
    out: Any = None,
) -> Any:
    """`a @ b.T + bias`, for activations `a` (..., K) and weights `b` (N, K), with float32 sums.

    Each operand is a float16 or bfloat16 array, or a `Quantized` of any format. `b` may also be a
    `ReorderedWeights`. `bias` has a number for each row of `b`.

    The result has the type of `a`, or float32 if `a` is a `Quantized`, unless `out_dtype` names
    float32, float16 or bfloat16. GPU operands give a CuPy array. `kernel` names a rung of the
    ladder; the default is the fastest that can take the operands.

    >>> from labkit import quantize
    >>> weights = quantize([[1.0, -3.0], [0.0, 600.0]], "e2m1", "row")
    >>> gemm(np.float16([[2, 1]]), weights)
    array([[ -1., 600.]], dtype=float16)
    """
    try:
        if isinstance(a, Quantized) and bias is None and _is_fp8(a) and _is_fp8(b):
            dtype = "float32" if out_dtype is None else out_dtype
            return gemm_fp8(a, b, out_dtype=dtype, kernel=kernel, out=out)
        return multiply(read_call(a, b), out_dtype, kernel, bias, out)
    except MemoryError as error:
        raise does_not_fit(error) from error


def multiply(
    call: Call, out_dtype: Any = None, kernel: str | None = None, bias: Any = None, out: Any = None
) -> Any:
    """`gemm` on the device where the operands are."""
    if not call.form.is_on_gpu:
        return gemm_on(None, candidates(call.ladder, kernel, None), call, out_dtype, bias, out)
    with gpu_backend(call.a, call.b_memory, bias, out) as backend:
        rungs = candidates(call.ladder, kernel, backend.gpu)
        return gemm_on(backend, rungs, call, out_dtype, bias, out)


def _is_fp8(operand: Any) -> bool:
    """Whether `gemm_fp8` takes it."""
    if not isinstance(operand, Quantized) or operand._own_parts.keys() != {"values", "scales"}:
        return False
    return operand.values.dtype.name in FP8_TYPES and operand.values.ndim == 2


def read_call(a: Any, b: Any, *, takes_float32: bool = False) -> Call:
    """With `takes_float32`, `a` may be float32 too, which only CUDA cores multiply."""
    if isinstance(a, Quantized):
        is_on_gpu, a = a.device == "gpu", a.dequantize()
        geometry = a.shape, a.strides, a.dtype
    elif isinstance(a, ReorderedWeights):
        raise LabkitError(
            "a holds reordered weights, but the weights are b. Call gemm(x, weights)."
        )
    else:
        a, geometry, is_on_gpu = read_halves("a", a, takes_float32)

    if isinstance(b, Quantized):
        form = b._derived.get("form") or b._derived.setdefault("form", _form_of(b))
        memory = b.values
    elif isinstance(b, ReorderedWeights):
        form = WeightsForm(b.shape, b._format, "column_order" in b._parts, b.device == "gpu")
        memory = b.codes
    else:
        b, b_geometry, b_is_on_gpu = read_halves("b", b)
        if len(b_geometry[0]) != 2:
            raise LabkitError(f"b has shape {b_geometry[0]}, but must be a matrix, (N, K).")
        form, memory = WeightsForm(b_geometry[0], matrix_of(b_geometry), False, b_is_on_gpu), b
    return Call(a, geometry, b, form, memory, _result_shape(geometry[0], is_on_gpu, form))


def _form_of(weights: Quantized) -> WeightsForm:
    parts, shape = weights._own_parts, matrix_shape(weights)
    kind = format_of(weights.values.dtype, weights.blocks, parts)
    return WeightsForm(shape, kind, "column_order" in parts, weights.device == "gpu")


@lru_cache(maxsize=1024)
def _result_shape(a_shape: tuple[int, ...], is_on_gpu: bool, b: WeightsForm) -> tuple[int, ...]:
    if not a_shape:
        raise LabkitError("a is one number, but must have shape (K,), (M, K) or (..., M, K).")
    (n, b_k), m, k = b.shape, math.prod(a_shape[:-1]), a_shape[-1]
    if isinstance(b.format, WeightFormat) and k == n != b_k:
        raise LabkitError(
            f"a has rows of length K = {k}, and b has shape {b.shape}, but b is (N, K), not "
            "(K, N). Quantise the transposed weights."
        )
    check_sizes((m, k), (n, b_k))
    if is_on_gpu != b.is_on_gpu:
        a_place, b_place = ("GPU", "CPU") if is_on_gpu else ("CPU", "GPU")
        raise LabkitError(
            f"a is on the {a_place} but b is on the {b_place}. Put them on the same device: a "
            'Quantized moves with .to("gpu") or .to("cpu").'
        )
    return (*a_shape[:-1], n)


def gemm_on(
    backend: Backend | None,
    rungs: tuple[WeightsRung, ...],
    call: Call,
    out_dtype: Any = None,
    bias: Any = None,
    out: Any = None,
) -> Any:
    """`gemm` by the best of `rungs`. With no back end, NumPy does it."""
    a, geometry, b, form, b_memory, shape = call
    dtype = geometry[2].newbyteorder("=") if out_dtype is None else _output_type(out_dtype)
    inputs = {"a": a, "b": b_memory}
    bias, bias_type = (None, None) if bias is None else _read_bias(backend, bias, shape[-1], inputs)
    result = output_of(backend, shape, dtype, out, form.is_on_gpu, inputs)
    if 0 in shape:
        return result
    if backend is None:
        _gemm_on_cpu(a, b, bias, result)
        return result

    matrix = matrix_of(geometry)
    if matrix.row_stride is None:
        a = contiguous(backend.take(a))
        matrix = matrix_of((a.shape, a.strides, a.dtype))
    if matrix.columns == 0:  # there are no weights to read, and rung 1 stores the bias
        a, b, rungs = result, result, (DEQUANTIZE_FIRST,)
        form = WeightsForm(form.shape, matrix._replace(rows=shape[-1]), False, form.is_on_gpu)
    is_plain = isinstance(form.format, Matrix)
    aligned = (
        backend.address(a) % CHUNK_BYTES == 0,
        not is_plain or backend.address(b) % CHUNK_BYTES == 0,
        backend.address(result) % CHUNK_BYTES == 0,
    )
    key = rungs, matrix, form, dtype, bias_type, aligned, backend.gpu
    rung, plan = _prepare(*key, True)

    arrays = {"codes": b} if is_plain else _weight_arrays(backend, b, rung.reads, matrix.type)
    if arrays is None:
        rung, plan = _prepare(*key, False)
        arrays = _weight_arrays(backend, b, rung.reads, matrix.type)
    if bias is None:
        backend.run(plan, a=a, c=result, **arrays)
    else:
        backend.run(plan, a=a, c=result, bias=bias, **arrays)
    return result


def _weight_arrays(
    backend: Backend, b: Quantized | ReorderedWeights, reads: Reads, activations: str
) -> Any:
    """The weights as a rung reads them, by name; or None if their scales do not fit 16 bits."""
    if reads is Reads.STORED:
        stored = b._restore(backend) if isinstance(b, ReorderedWeights) else b
        arrays = arrays_of(stored._own_parts)
        return arrays | {"codes": arrays["values"]}
    reordered = b if isinstance(b, ReorderedWeights) else kept_copy(backend, b)
    if reads is Reads.REORDERED_CODES:
        return reordered._arrays
    scales = reordered._scales_for(backend, activations)
    return reordered._arrays | scales.arrays if scales.fit else None


@lru_cache(maxsize=1024)
def _prepare(
    rungs: tuple[WeightsRung, ...],
    a: Matrix,
    b: WeightsForm,
    dtype: np.dtype,
    bias_type: str | None,
    aligned: tuple[bool, bool, bool],
    gpu: Gpu,
    scales_fit: bool,
) -> tuple[WeightsRung, Plan]:
    """All that needs no data. `aligned` says which of a, b and the result start on 16 bytes."""
    weights = b.format.type if isinstance(b.format, Matrix) else b.format
    n, k = b.shape
    problem = Problem(
        a.rows, n, k, a.type, weights, dtype, bias_type, aligned[2], gpu.sm, scales_fit
    )
    preferred = tuple(
        rung for rung in rungs if rung.objection(problem) or rung.is_preferred(problem)
    )
    rung = highest(preferred or rungs, problem)

    draft = Draft()
    order = Address("column_order") if b.has_column_order else None
    tokens, codes = aligned_rows(draft, "a", a, aligned[0], order), Address("codes")
    if isinstance(b.format, Matrix):
        codes = aligned_rows(draft, "codes", b.format, aligned[1])
    operands = rung.operands(problem, tokens, codes)
    return rung, draft.finish(rung.main_launch(draft, problem, gpu, operands))


def _read_bias(
    backend: Backend | None, given: Any, n: int, inputs: dict[str, Any]
) -> tuple[Any, str]:
    """The bias where the call can read it, and its type as the kernels call it."""
    geometry = None if backend is None else gpu_geometry(given)
    if geometry is not None and geometry[:2] == ((n,), (geometry[2].itemsize,)):
        bias = inputs["bias"] = given
        dtype = geometry[2]
    else:
        bias = read_array(backend, "bias", given, inputs)
        if bias.shape not in ((n,), (1, n)):
            raise LabkitError(
                f"bias has shape {bias.shape}, but must have shape ({n},), as b has {n} rows."
            )
        if backend is not None and is_real(bias.dtype):
            bias = contiguous(backend.take(bias))
        dtype = bias.dtype
    if not is_real(dtype):
        raise LabkitError(f"bias holds {dtype.name}, but must hold real numbers.")
    return bias, cuda_type(dtype)


def _gemm_on_cpu(a: np.ndarray, b: Any, bias: Any, result: np.ndarray) -> None:
    b = b.restore() if isinstance(b, ReorderedWeights) else b
    weights = b.dequantize() if isinstance(b, Quantized) else to_float32(b)
    rows = result.reshape(-1, result.shape[-1])
    with np.errstate(over="ignore", invalid="ignore"):
        sums = to_float32(a).reshape(len(rows), a.shape[-1]) @ weights.T
        rows[...] = sums if bias is None else sums + to_float32(bias)
