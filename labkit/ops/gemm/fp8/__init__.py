"""The FP8 GEMM."""

from functools import cache
from typing import Any

import numpy as np

from labkit.cuda import Backend, gpu_backend
from labkit.errors import LabkitError
from labkit.formats.rounding import arithmetic_rounding
from labkit.ops.gemm import e5m2, fp8_ladder
from labkit.ops.gemm.fp8.cpu import gemm_fp8_on_cpu
from labkit.ops.gemm.fp8.scales import Operand, read_scales, scaling_of, with_scale
from labkit.ops.gemm.fp8_ladder import OUTPUT_NAMES, Fp8Options, Fp8Rung
from labkit.ops.gemm.operands import check_operands, make_output, refusing_what_does_not_fit
from labkit.ops.gemm.rung import candidates, highest
from labkit.packed import PackedTensor, Quantized

ACCUMULATIONS = ("promoted", "fast", "float32", "e5m2")
FP8_TYPES = ("e4m3", "e5m2")

_SHORT_NAMES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16", "float": "float32"}


@refusing_what_does_not_fit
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
    if not check_operands(x.values, y.values, ("e5m2",) if mode == "e5m2" else FP8_TYPES):
        return gemm_fp8_on(None, candidates(ladder, kernel, None), x, y, mode, rounding, dtype, out)
    with gpu_backend(x.values, y.values, out, x.scale, y.scale) as backend:
        rungs = candidates(ladder, kernel, backend.gpu)
        return gemm_fp8_on(backend, rungs, x, y, mode, rounding, dtype, out)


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
    result = make_output(backend, a.values, b.values, dtype, out)
    written = None if out is None else result
    scales = (
        read_scales(backend, "a_scale", a, written),
        read_scales(backend, "b_scale", b, written),
    )
    scaling = "UNSCALED" if a.scale is None and b.scale is None else scaling_of(scales)
    if accumulate in ("fast", "e5m2") and scaling in ("EACH_STEP", "ON_LOAD"):
        raise LabkitError(
            f'accumulate="{accumulate}" never pauses along K, so it cannot apply a scale for each '
            'block. Use "promoted", or one scale for each row.'
        )
    if accumulate == "e5m2":
        rounding = arithmetic_rounding(rounding)
    formats, arrays = (a.values.dtype.name, b.values.dtype.name), (scales[0].array, scales[1].array)
    options = Fp8Options(formats, accumulate, rounding, dtype, scaling, arrays)
    rung = highest(rungs, options)

    if 0 in (a.values.size, b.values.size):
        result.view(np.uint8).fill(0)
    elif backend is None:
        gemm_fp8_on_cpu(a.values, b.values, options, scales, result)
    else:
        named = {"a_scale": scales[0].values, "b_scale": scales[1].values}
        rung.run(backend, a.values, b.values, result, options, named)
    return result


def _output_type(given: Any) -> np.dtype:
    is_numpys = isinstance(given, type) and issubclass(given, np.generic)
    dtype = _type_called(given.__name__ if is_numpys else str(given))
    if dtype is None:
        raise LabkitError(
            f'out_dtype is {given!r}, but must be "float32", "float16" or "bfloat16".'
        )
    return dtype


@cache
def _type_called(spelling: str) -> np.dtype | None:
    name = spelling.strip().lower().removeprefix("torch.")
    return {dtype.name: dtype for dtype in OUTPUT_NAMES}.get(_SHORT_NAMES.get(name, name))
