"""The kernels that reorder weights and restore them, and their plans."""

from dataclasses import replace
from functools import lru_cache

from labkit.arithmetic import ceil_div
from labkit.cuda import Address, KernelRecord, Launch, Plan
from labkit.hardware import WARP_LANES
from labkit.ops.gemm.weights.order import CHUNK_COLUMNS, padded_shape
from labkit.ops.gemm.weights.problem import EXAMPLE, WeightFormat


def _span_bits(weights: WeightFormat, activations: str) -> int:
    """How many powers of two below its row's largest a scale may lie, and lose no precision."""
    if activations == "bfloat16":
        return 100
    if not weights.is_float:
        return 28 - weights.code_bits
    return 22 if (weights.codes.name, weights.scale_type) == ("e2m1", "ScaleE8M0") else 13


REORDER_CODES = KernelRecord(
    name="reorder codes",
    file="gemm_weights/reorder_codes.cu",
    entry="reorder_codes",
    idea="gives each lane the codes of its own MMA operands, side by side",
    instructions=("SHF", "STG"),
    defines=EXAMPLE.weights.order_defines(),
)
RESTORE_CODES = KernelRecord(
    name="restore codes",
    file="gemm_weights/restore_codes.cu",
    entry="restore_codes",
    idea="reordered codes back to dense rows",
    instructions=("SHF", "STG"),
    defines=EXAMPLE.weights.order_defines(),
)
REORDER_SCALES = KernelRecord(
    name="reorder scales",
    file="gemm_weights/reorder_scales.cu",
    entry="reorder_scales",
    idea="scales of any size as 16 bits each, and a float32 factor for each row",
    instructions=("SHFL", "VOTE"),
    defines={**EXAMPLE.weights.order_defines("float16"), "SPAN_BITS": 24},
)
KERNELS = (REORDER_CODES, RESTORE_CODES, REORDER_SCALES)


def _preparing(launch: Launch) -> Plan:
    return Plan.of(replace(launch, prepares=True))


def code_bytes(weights: WeightFormat, n: int, k: int) -> int:
    rows, columns = padded_shape(n, k)
    return rows * columns * weights.code_bits // 8


def scale_bytes(weights: WeightFormat, n: int, k: int) -> int:
    rows, columns = padded_shape(n, k)
    return rows * columns // max(weights.group, CHUNK_COLUMNS) * weights.scale_bytes_per_row


@lru_cache(maxsize=256)
def codes_plan(weights: WeightFormat, n: int, k: int) -> Plan:
    words, args = code_bytes(weights, n, k) // 4, (weights.stored(n, k), Address("codes"))
    return _preparing(REORDER_CODES.launch(words, args, **weights.order_defines()))


@lru_cache(maxsize=256)
def restore_plan(weights: WeightFormat, n: int, k: int) -> Plan:
    words = ceil_div(n * k * weights.codes.bits, 32)
    args = Address("codes"), n, k, Address("values")
    return _preparing(RESTORE_CODES.launch(words, args, **weights.order_defines()))


@lru_cache(maxsize=256)
def scales_plan(weights: WeightFormat, n: int, k: int, activations: str) -> Plan:
    """It raises the flag if some row's scales do not fit the activations' type together."""
    scales = Address("row_scales") if weights.group else None
    stored = weights.stored(n, k, with_values=False)
    args = stored, Address("codes"), scales, Address("factors"), Address("flag")
    defines = weights.order_defines(activations) | {"SPAN_BITS": _span_bits(weights, activations)}
    return _preparing(REORDER_SCALES.launch(WARP_LANES * padded_shape(n, k)[0], args, **defines))
