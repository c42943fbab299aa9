"""A rung of `lk.gemm`: what it reads, what it cannot take, and how it is launched."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from labkit.cuda import Address, Gpu, Launch
from labkit.cuda.plan import Draft, Struct
from labkit.ops.gemm.fp8_ladder import OUTPUT_NAMES
from labkit.ops.gemm.rung import RESULT, ChoosyRung
from labkit.ops.gemm.weights.problem import FIRST_SM_WITH_BFLOAT, SLICE_COLUMNS, Defines, Problem


class Reads(Enum):
    """The form in which a rung takes the weights."""

    STORED = "as they are stored"
    REORDERED_CODES = "reordered codes, and the scales as they are stored"
    REORDERED = "reordered codes, and reordered scales in the activations' type"


@dataclass(frozen=True, eq=False)
class WeightsRung(ChoosyRung):
    """As it stands, it describes a rung on tensor cores. Those on CUDA cores override more."""

    reads: Reads = Reads.REORDERED

    def objection(self, problem: Problem) -> str | None:
        way_out = "Leave `kernel` out."
        if problem.activations == "float":
            return f"takes 16-bit activations, but a is dequantised to float32. {way_out}"
        if problem.activations == "bfloat16" and problem.sm < FIRST_SM_WITH_BFLOAT:
            return f"needs sm_80 for bfloat16, but the card is sm_{problem.sm}. {way_out}"
        if self.reads is Reads.REORDERED and problem.weights.block_width % SLICE_COLUMNS:
            return (
                f"applies one scale to {SLICE_COLUMNS} columns, but these blocks are "
                f"{problem.weights.block_width} wide. {way_out}"
            )
        if not problem.scales_fit:
            return (
                f"keeps a row's scales and zero points as {problem.activations}, which cannot "
                f"hold the range of these. {way_out}"
            )
        return None

    def is_preferred(self, problem: Problem) -> bool:
        """False where a lower rung is faster, and so should be the default."""
        return True

    def defines_for(self, problem: Problem) -> Defines:
        """The options of operands.cuh and reordered.cuh."""
        return operand_defines(problem) | problem.weights.reordered_defines(problem.activations)

    def main_launch(self, draft: Draft, problem: Problem, gpu: Gpu, operands: Struct) -> Launch:
        """The launch that writes the result. Whatever must run before it is added to `draft`."""
        raise NotImplementedError

    def operands(self, problem: Problem, a: Address, codes: Address) -> Struct:
        """`Operands` of operands.cuh."""
        has_factors = self.reads is Reads.REORDERED
        return Struct(
            a=a,
            codes=codes,
            scales=Address("row_scales") if has_factors and problem.weights.group else None,
            factors=Address("factors") if has_factors else None,
            bias=Address("bias") if problem.bias_type else None,
            c=RESULT,
            m=np.int32(problem.m),
            n=np.int32(problem.n),
            k=np.int32(problem.k),
        )


def operand_defines(problem: Problem) -> Defines:
    """The options of operands.cuh."""
    return {
        "ACTIVATION": problem.activations,
        "OUTPUT": OUTPUT_NAMES[problem.out_dtype],
        "BIAS_TYPE": problem.bias_type or problem.activations,
    }
