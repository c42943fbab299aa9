"""The rung of `lk.gemm` on Hopper's pipeline."""

import numpy as np

from labkit.arithmetic import round_up
from labkit.cuda import Gpu, Launch
from labkit.cuda.plan import Draft, Struct, TensorMap
from labkit.ops.gemm.weights.matrices import RUN_COLUMNS
from labkit.ops.gemm.weights.problem import EXAMPLE, Problem
from labkit.ops.gemm.weights.rung import WeightsRung, operand_defines
from labkit.ops.gemm.weights.tuned_tiles import Tiling, choose_tiling, chunks_of

_SMALL_WEIGHTS = 4096 * 4096
_LONGEST_SMALL_ROW = 4096


class TunedRung(WeightsRung):
    def is_preferred(self, problem: Problem) -> bool:
        """A few tokens by small weights are over so soon that rung 4's quicker start wins.

        Long rows are the exception, since that rung cannot split K between blocks.
        """
        is_small = problem.n * problem.k <= _SMALL_WEIGHTS and problem.k <= _LONGEST_SMALL_ROW
        return problem.m > 8 or not is_small

    def tiling(self, problem: Problem, gpu: Gpu) -> Tiling:
        return choose_tiling(problem, gpu.multiprocessors)

    def main_launch(self, draft: Draft, problem: Problem, gpu: Gpu, operands: Struct) -> Launch:
        tiling = self.tiling(problem, gpu)
        row_bytes = 2 * round_up(problem.k, RUN_COLUMNS)

        def token_map(box_rows: int) -> TensorMap:
            if not 0 < box_rows <= problem.m:
                return TensorMap()  # the kernel does not use it
            return TensorMap(operands.fields["a"], problem.m, row_bytes, 1, box_rows)

        arguments = Struct(
            token_map=token_map(tiling.tokens),
            edge_map=token_map(problem.m % tiling.tokens),
            operands=operands,
            chunks=np.int32(chunks_of(problem)),
        )
        paired = problem.result_is_aligned and problem.n % 2 == 0
        defines = self.defines_for(problem) | tiling.defines | {"PAIRED_STORES": int(paired)}
        kernel, blocks = self.kernel(**defines), tiling.blocks(problem, gpu.multiprocessors)
        return Launch(
            kernel, blocks, tiling.threads, (arguments,), tiling.shared_bytes, tiling.splits
        )


_TILING = Tiling(EXAMPLE.weights, panels=2, tokens=64, splits=2)

TUNED = TunedRung(
    name="tuned",
    file="gemm_weights/05_tuned.cu",
    entry="gemm_weights_tuned",
    idea="TMA fetches, and wgmma takes the converted weights from registers",
    instructions=("LOP3", "UBLKCP", "UTMALDG", "HGMMA", "STAS"),
    threads=_TILING.threads,
    min_sm=90,
    max_sm=90,
    defines={
        **operand_defines(EXAMPLE),
        **EXAMPLE.weights.reordered_defines(EXAMPLE.activations),
        **_TILING.defines,
        "PAIRED_STORES": 1,
    },
)
