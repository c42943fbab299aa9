"""The FP8 GEMM."""

from functools import lru_cache
from typing import Any

import numpy as np

from labkit.cuda import Backend, Gpu, gpu_backend
from labkit.errors import LabkitError
from labkit.formats.rounding import arithmetic_rounding
from labkit.ops.gemm import e5m2, fp8_ladder
from labkit.ops.gemm.alignment import CHUNK_BYTES
from labkit.ops.gemm.fp8.cpu import gemm_fp8_on_cpu
from labkit.ops.gemm.fp8.scales import (
    FP8_TYPES,
    Operand,
    ScalesForm,
    describe_scales,
    read_scales,
    scales_on_cpu,
    scaling_of,
    with_scale,
)
from labkit.ops.gemm.fp8_ladder import OUTPUT_NAMES, Fp8Options, Fp8Rung
from labkit.ops.gemm.job import Job
from labkit.ops.gemm.operands import check_operands, does_not_fit, make_output
from labkit.ops.gemm.rung import candidates, highest
from labkit.packed import PackedTensor, Quantized
from labkit.packed.form import Form

ACCUMULATIONS = ("promoted", "fast", "float32", "e5m2")

_SHORT_NAMES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16", "float": "float32"}


def gemm_fp8(
    a: PackedTensor | Quantized,
    b: PackedTensor | Quantized,
    accumulate: str = "promoted",
    out_dtype: Any = "float32",
    kernel: str | None = None,
    *,
    a_scale: Any = None,
    b_scale: Any = None,
    rounding: str = "nearest_even",
    out: Any = None,
) -> Any:
    """`(a * a_scale) @ (b * b_scale).T` for E4M3 or E5M2 operands `a` (M, K) and `b` (N, K).

    An operand is a packed tensor, or a result of `quantize`, which brings its own scales.

    `accumulate` chooses how the products are added:

    - "fast": all along K in the tensor cores, which on Hopper keep 13 fraction bits;
    - "promoted": 128 at a time like that, and the pieces in float32;
    - "float32": in float32 throughout, on CUDA cores or by BLAS;
    - "e5m2": in software, with every product and sum rounded to E5M2, by `rounding`
      ("nearest_even" or "toward_zero"). Both operands must be E5M2.

    With NumPy operands "fast" and "promoted" give Hopper's results bit for bit. Scales that change
    within 128 values along K, as MX scales do, are applied first, and the sums are then float32.

    `a_scale` is one number, one for each row, or one for each block of 1 x 128 or 128 x 128.
    `out_dtype` is float32, float16 or bfloat16. GPU operands give a CuPy array.

    >>> from labkit import pack
    >>> a = pack([[128, 1]], "e4m3")
    >>> gemm_fp8(a, a, "float32").item(), gemm_fp8(a, a, "fast").item()
    (16385.0, 16384.0)
    """
    mode = str(accumulate).strip().lower()
    if mode not in ACCUMULATIONS:
        choices = ", ".join(f'"{name}"' for name in ACCUMULATIONS)
        raise LabkitError(f"accumulate is {accumulate!r}, but must be one of {choices}.")
    dtype = _output_type(out_dtype)
    if mode != "e5m2" and rounding != "nearest_even":
        raise LabkitError(f'rounding is for accumulate="e5m2"; "{mode}" has no choice of it.')
    ladder: tuple[Fp8Rung, ...] = e5m2.LADDER if mode == "e5m2" else fp8_ladder.LADDER

    x, y = with_scale("a", a, a_scale), with_scale("b", b, b_scale)
    try:
        if not check_operands(x.values, y.values, ("e5m2",) if mode == "e5m2" else FP8_TYPES):
            rungs = candidates(ladder, kernel, None)
            return gemm_fp8_on(None, rungs, x, y, mode, rounding, dtype, out)
        with gpu_backend(x.values, y.values, out, x.scales, y.scales) as backend:
            rungs = candidates(ladder, kernel, backend.gpu)
            return gemm_fp8_on(backend, rungs, x, y, mode, rounding, dtype, out)
    except MemoryError as error:
        raise does_not_fit(error) from error


def gemm_fp8_on(
    backend: Backend | None,
    rungs: tuple[Fp8Rung, ...],
    a: Operand,
    b: Operand,
    accumulate: str,
    rounding: str = "nearest_even",
    dtype: np.dtype = np.dtype(np.float32),  # noqa: B008 (it never changes)
    out: Any = None,
) -> Any:
    """`gemm_fp8` of checked operands, by the best of `rungs`. With no back end, NumPy does it."""
    inputs: dict[str, Any] = {}
    a_scale, a_form = read_scales(backend, "a_scale", a, inputs)
    b_scale, b_form = read_scales(backend, "b_scale", b, inputs)
    x, y = a.values, b.values
    result = make_output(backend, x, y, dtype, out, inputs)
    if accumulate == "e5m2":
        rounding = arithmetic_rounding(rounding)
    target = None if backend is None else (backend.gpu, backend.address(result) % CHUNK_BYTES == 0)
    options, job = _prepare(
        rungs, x._form, y._form, a_form, b_form, accumulate, rounding, dtype, target
    )

    if backend is not None and job is not None:
        job.run(backend, x, y, {"c": result, "a_scale": a_scale, "b_scale": b_scale})
    elif 0 in (x.size, y.size):
        result.view(np.uint8).fill(0)
    else:
        a_array, b_array = options.scales
        scales = scales_on_cpu(a_scale, a_array), scales_on_cpu(b_scale, b_array)
        gemm_fp8_on_cpu(x, y, options, scales, result)
    return result


@lru_cache(maxsize=1024)
def _prepare(
    rungs: tuple[Fp8Rung, ...],
    a: Form,
    b: Form,
    a_scales: ScalesForm | None,
    b_scales: ScalesForm | None,
    accumulate: str,
    rounding: str,
    dtype: np.dtype,
    target: tuple[Gpu, bool] | None,
) -> tuple[Fp8Options, Job | None]:
    """All that needs no data. `target` is the card, and whether the result is aligned.

    The CPU has no target and gets no job, and nor do empty operands.
    """
    arrays = (
        describe_scales("a_scale", a_scales, a.placement.shape),
        describe_scales("b_scale", b_scales, b.placement.shape),
    )
    scaling = "UNSCALED" if a_scales is None and b_scales is None else scaling_of(arrays)
    if accumulate in ("fast", "e5m2") and scaling in ("EACH_STEP", "ON_LOAD"):
        raise LabkitError(
            f'accumulate="{accumulate}" never pauses along K, so it cannot apply a scale for each '
            'block. Use "promoted", or one scale for each row.'
        )
    formats = a.dtype.name, b.dtype.name
    options = Fp8Options(formats, accumulate, rounding, dtype, scaling, arrays)
    rung = highest(rungs, options)
    if target is None or 0 in (a.placement.size, b.placement.size):
        return options, None
    gpu, result_is_aligned = target
    return options, rung.job(a, b, result_is_aligned, options, gpu)


def _output_type(given: Any) -> np.dtype:
    is_numpys = isinstance(given, type) and issubclass(given, np.generic)
    dtype = _type_called(given.__name__ if is_numpys else str(given))
    if dtype is None:
        raise LabkitError(
            f'out_dtype is {given!r}, but must be "float32", "float16" or "bfloat16".'
        )
    return dtype


@lru_cache(maxsize=64)
def _type_called(spelling: str) -> np.dtype | None:
    name = spelling.strip().lower().removeprefix("torch.")
    return {dtype.name: dtype for dtype in OUTPUT_NAMES}.get(_SHORT_NAMES.get(name, name))
