"""What a plan knows of the weights and of the product, and how the kernels are told."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from labkit.arithmetic import ceil_div
from labkit.cuda import Address
from labkit.cuda.plan import Struct
from labkit.cuda.reals import cuda_type
from labkit.formats import FloatType, IntegerType, bytes_needed, element_type
from labkit.formats.scales import ScaleBlocks
from labkit.packed import PackedTensor
from labkit.packed.plans.floats import format_defines

Defines = dict[str, int | str]

SLICE_COLUMNS = 16  # what one MMA takes along K
LONGEST_GROUP = 128
FIRST_SM_WITH_BFLOAT = 80


@dataclass(frozen=True, eq=False)
class WeightFormat:
    """Quantised weights without their data or their shape. Make one with `format_of`."""

    codes: IntegerType | FloatType
    block_height: int  # 0 for all the rows
    block_width: int  # 0 for a whole row
    scale_type: str  # as kernels/gemm_weights/stored.cuh calls it
    zero_type: IntegerType | None
    has_tensor_scale: bool

    @property
    def code_bits(self) -> int:
        """The width of a reordered code."""
        return next(bits for bits in (2, 4, 8) if bits >= self.codes.bits)

    @property
    def code_offset(self) -> int:
        """What reordering adds to an integer, so that zero lies in the middle of the codes."""
        fills_its_bits = not self.codes.signed and self.codes.bits == self.code_bits
        return 0 if self.is_float or fills_its_bits else 1 << (self.code_bits - 1)

    @property
    def is_float(self) -> bool:
        return isinstance(self.codes, FloatType)

    @property
    def zero_points(self) -> bool:
        """Whether the reordered scales come with zero points."""
        return self.zero_type is not None or not (self.is_float or self.code_offset)

    @property
    def group(self) -> int:
        """The columns that share a reordered scale, or 0 if a row's factor does all the scaling."""
        if self.block_width == 0 and not self.zero_points:
            return 0
        return math.gcd(self.block_width, LONGEST_GROUP)

    @property
    def byte_scales(self) -> bool:
        """Whether the reordered scales stay E4M3, as NVFP4's do."""
        return (self.codes.name, self.scale_type, self.group) == ("e2m1", "ScaleE4M3", 16)

    @property
    def scale_bytes_per_row(self) -> int:
        """Of the reordered scales and zero points, for a span: 64 columns, or a longer group."""
        groups = max(64 // self.group, 1) if self.group else 0
        return groups if self.byte_scales else 2 * groups * (1 + self.zero_points)

    @cached_property
    def stored_defines(self) -> Defines:
        """The options of stored.cuh."""
        kind, zeros = self.codes, self.zero_type
        if isinstance(kind, FloatType):
            of_codes: Defines = dict(format_defines(kind, kind.bits))
        else:
            of_codes = {"BITS": kind.bits, "IS_SIGNED": int(kind.signed), "EXPONENT_BITS": 0}
        return {
            **of_codes,
            "SCALE": self.scale_type,
            "BLOCK_ROWS": self.block_height,
            "BLOCK_COLUMNS": self.block_width,
            "ZERO_BITS": zeros.bits if zeros else 0,
            "ZERO_IS_SIGNED": int(zeros is not None and zeros.signed),
        }

    def reordered_defines(self, activations: str | None) -> Defines:
        """The options of reordered.cuh. With no activations' type, they are for the codes alone."""
        name = self.codes.name
        floats = name.upper() if name in ("e2m1", "e5m2") else "E4M3"
        return {
            "BFLOAT": int(activations == "bfloat16"),
            "CODE_BITS": self.code_bits,
            "CODES": floats if self.is_float else "INTEGER",
            "GROUP": self.group if activations else 0,
            "ZERO_POINTS": int(self.zero_points and bool(activations)),
            "BYTE_SCALES": int(self.byte_scales and bool(activations)),
        }

    def order_defines(self, activations: str | None = None) -> Defines:
        """The options of order.cuh, which includes both of the others."""
        offset = {"CODE_OFFSET": self.code_offset}
        return self.stored_defines | self.reordered_defines(activations) | offset

    def stored(self, n: int, k: int, with_values: bool = True) -> Struct:
        """`Stored` of stored.cuh."""
        blocks = ScaleBlocks((n, k), self.block_height, self.block_width).count
        zero_bits = self.zero_type.bits if self.zero_type else 0
        return Struct(
            values=Address("values") if with_values else None,
            scales=Address("scales"),
            zero_points=Address("zero_points") if zero_bits else None,
            tensor_scale=Address("tensor_scale") if self.has_tensor_scale else None,
            value_bytes=np.int64(bytes_needed(n * k, self.codes.bits)),
            zero_point_bytes=np.int64(ceil_div(blocks * zero_bits, 8)),
            n=np.int32(n),
            k=np.int32(k),
        )


# Weights that are alike share one format, so formats can hash by identity.
shared_format = lru_cache(maxsize=None)(WeightFormat)


def format_of(codes: Any, blocks: ScaleBlocks, parts: dict[str, Any]) -> WeightFormat:
    """The format of a `Quantized` that has these parts."""
    scales, zeros = parts["scales"], parts.get("zero_points")
    if isinstance(scales, PackedTensor):
        scale_type = f"Scale{scales.dtype.name.upper()}"
    else:
        scale_type = cuda_type(scales.dtype)
    down, across = blocks.grid
    height, width = blocks.height * (down > 1), blocks.width * (across > 1)
    zero_type = None if zeros is None else zeros.dtype
    return shared_format(codes, height, width, scale_type, zero_type, "tensor_scale" in parts)


class Problem(NamedTuple):
    """All that the main launch depends on, besides the card."""

    m: int
    n: int
    k: int
    activations: str  # "float16" or "bfloat16"; or "float", if they were dequantised
    weights: Any  # a WeightFormat, or the type of a plain array
    out_dtype: np.dtype
    bias_type: str | None
    result_is_aligned: bool  # whether it starts on a 16-byte boundary
    sm: int  # the card's architecture
    scales_fit: bool = True  # whether each row's scales fit the activations' type together


# What a record's kernel is compiled for when nothing else is asked: int4 in groups of 128.
_INT4 = shared_format(element_type("int4"), 1, 128, "float", None, False)
EXAMPLE = Problem(16, 4096, 4096, "float16", _INT4, np.dtype(np.float16), None, True, 90)
