"""labkit's own kernels, priced by the time model from shapes alone, by the plans that a GPU runs.

`kernel` names a rung, and None is the one that the public call would choose on that card.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from labkit.analysis.copy.plan import CopyPlan
from labkit.analysis.timing.card import CardName
from labkit.analysis.timing.report import PlanEstimate
from labkit.arithmetic import whole_number
from labkit.cuda import find_rung
from labkit.cuda.estimator.backend import EstimatorBackend, blank, estimate
from labkit.errors import LabkitError
from labkit.formats import Conversion, FloatType, bytes_needed, element_type
from labkit.formats.scales import ScaleBlocks
from labkit.formats.schemes import Scheme
from labkit.ops import copy, transpose
from labkit.ops.gemm import b1, fp8, fp8_ladder, weights
from labkit.ops.gemm.fp8.scales import with_scale
from labkit.ops.gemm.rung import candidates
from labkit.ops.gemm.weights import reordering
from labkit.packed import PackedTensor, Quantized
from labkit.packed.placement import Placement
from labkit.packed.routines.kernels import KernelRoutines
from labkit.packed.scaling import as_quantized

_ACCUMULATIONS = ("promoted", "fast", "float32")
_LARGEST_SIZE = 2**40
Block = int | tuple[int, int] | None


def estimate_transpose(
    shape: tuple[int, int],
    dtype: DTypeLike = np.float32,
    kernel: str | None = None,
    *,
    card: CardName = "H100",
) -> PlanEstimate:
    """`lk.transpose` of a contiguous matrix."""
    rung = None if kernel is None else find_rung(transpose.KERNELS, kernel)
    source = blank(_sizes(shape, "rows", "columns"), dtype)
    rung = rung or (transpose.NARROW if 1 in source.shape else None)
    return estimate(transpose.transpose_on, source, rung, card=card)


def estimate_copy(plan: CopyPlan, *, tail: bool = False, card: CardName = "H100") -> PlanEstimate:
    """`run_copy`, between arrays that are just large enough."""
    spans = [copy.byte_span(layout, plan.element_bits) for layout in (plan.src, plan.dst)]
    origins = [-span.start + span.start % 256 for span in spans]
    origins = [max(origin, 0) + skew for origin, skew in zip(origins, plan.skew_bytes, strict=True)]
    src, dst = (
        blank((origin + span.stop,), np.uint8) for origin, span in zip(origins, spans, strict=True)
    )
    return estimate(copy.copy_on, plan, src, dst, tail, tuple(origins), card=card)


def estimate_pack(count: int, dtype: Any, *, card: CardName = "H100") -> PlanEstimate:
    """`lk.pack` of `count` values, of the type that `unpack` gives."""
    kind = element_type(dtype)
    values = blank(_sizes((count,), "count"), kind.value_dtype)

    def pack(backend: EstimatorBackend) -> None:
        routines: Any = KernelRoutines(backend)
        if isinstance(kind, FloatType):
            routines.pack_floats(values, kind, _nearest(), kind.bits)
        else:
            routines.pack_values(values, kind, "raise")

    return estimate(pack, card=card)


def estimate_unpack(count: int, dtype: Any, *, card: CardName = "H100") -> PlanEstimate:
    """`.unpack()` of a dense tensor."""
    tensor = _packed(_sizes((count,), "count"), dtype)
    dense = Placement.dense(tensor.shape, tensor.dtype.bits)

    def unpack(backend: EstimatorBackend) -> None:
        KernelRoutines(backend).unpack_values(tensor.storage, dense, tensor.dtype)

    return estimate(unpack, card=card)


def estimate_gemm_b1(
    shape: tuple[int, int, int],
    kernel: str | None = None,
    op: str = "xor",
    *,
    threshold: int | None = None,
    card: CardName = "H100",
) -> PlanEstimate:
    """`lk.gemm_b1` for the shape (M, N, K)."""
    m, n, k = _sizes(shape, "M", "N", "K")
    a, b = _packed((m, k), "uint1"), _packed((n, k), "uint1")

    def multiply(backend: EstimatorBackend) -> None:
        b1.gemm_b1_on(backend, candidates(b1.LADDER, kernel, backend.gpu), a, b, op, threshold)

    return estimate(multiply, card=card)


def estimate_gemm_fp8(
    shape: tuple[int, int, int],
    kernel: str | None = None,
    *,
    accumulate: str = "promoted",
    out_dtype: DTypeLike = np.float32,
    format: str = "e4m3",
    blocks: tuple[Block, Block] = (None, None),
    card: CardName = "H100",
) -> PlanEstimate:
    """`lk.gemm_fp8` for the shape (M, N, K). `blocks` are what a scale covers in A and in B."""
    m, n, k = _sizes(shape, "M", "N", "K")
    if element_type(format).name not in fp8.FP8_TYPES or accumulate not in _ACCUMULATIONS:
        raise LabkitError(
            f"format and accumulate are {format!r} and {accumulate!r}, but must be one of "
            f"{fp8.FP8_TYPES} and one of {_ACCUMULATIONS}."
        )

    def operand(backend: EstimatorBackend, name: str, rows: int, block: Block) -> Any:
        if block is None:
            return with_scale(name, _packed((rows, k), format), None)
        return with_scale(name, _quantized(backend, (rows, k), format, "block", block), None)

    def multiply(backend: EstimatorBackend) -> None:
        a, b = operand(backend, "a", m, blocks[0]), operand(backend, "b", n, blocks[1])
        rungs = candidates(fp8_ladder.LADDER, kernel, backend.gpu)
        fp8.gemm_fp8_on(backend, rungs, a, b, accumulate, dtype=fp8._output_type(out_dtype))

    return estimate(multiply, card=card)


def estimate_gemm(
    shape: tuple[int, int, int],
    kernel: str | None = None,
    *,
    format: str | None = "int4",
    scale: str = "block",
    block: Block = None,
    zero_point: bool = False,
    dtype: DTypeLike = np.float16,
    card: CardName = "H100",
) -> PlanEstimate:
    """A warm `lk.gemm` for the shape (M, N, K), so without the reordering of the weights.

    They are quantised as by `lk.quantize`. With no `format`, they have the activations' `dtype`.
    """
    m, n, k = _sizes(shape, "M", "N", "K")
    a = blank((m, k), fp8._output_type(dtype))

    def multiply(backend: EstimatorBackend) -> None:
        b: Any = blank((n, k), a.dtype)
        if format is not None:
            b = _quantized(backend, (n, k), format, scale, block, zero_point)
        call = weights.read_call(a, b)
        weights.gemm_on(backend, candidates(call.ladder, kernel, backend.gpu), call)
        backend.queued[:] = [
            (launch, args)
            for launch, args in backend.queued
            if getattr(launch.kernel, "record", None) not in reordering.KERNELS
        ]

    return estimate(multiply, card=card)


def _sizes(shape: Any, *names: str) -> tuple[int, ...]:
    if not isinstance(shape, tuple | list) or len(shape) != len(names):
        raise LabkitError(f"The shape is {shape!r:.60}, but must be ({', '.join(names)}).")
    return tuple(whole_number(*pair, 1, _LARGEST_SIZE) for pair in zip(names, shape, strict=True))


def _packed(shape: tuple[int, ...], dtype: Any) -> PackedTensor:
    nbytes = bytes_needed(int(np.prod(shape, dtype=object)), element_type(dtype).bits)
    return PackedTensor.frombuffer(blank((nbytes,), np.uint8), dtype, shape)


def _quantized(
    backend: EstimatorBackend,
    shape: tuple[int, int],
    format: str,
    scale: str,
    block: Block,
    zero_point: bool = False,
) -> Quantized:
    """With the parts that `lk.quantize` gives, all zeros. Making them is not priced."""
    routines, queued = KernelRoutines(backend), len(backend.queued)
    scheme = Scheme.checked(format, scale, zero_point, "down")
    blocks = ScaleBlocks.checked(shape, scheme.scale, block)
    storage, chosen = routines.quantize(blank(shape, np.float16), scheme, blocks, _nearest())
    quantized = as_quantized(routines, storage, chosen, scheme, blocks)
    del backend.queued[queued:]
    return quantized


def _nearest() -> Conversion:
    return Conversion.checked("nearest_even", True, None)
