"""The kernels of `lk.gemm`, slowest first, and how each is launched."""

from labkit.arithmetic import ceil_div, power_of_two_from
from labkit.cuda import Gpu, KernelRecord, Launch
from labkit.cuda.plan import Draft, Struct
from labkit.ops.gemm.weights.matrices import RUN_COLUMNS
from labkit.ops.gemm.weights.mma_tiles import MmaTiling, choose_tiling
from labkit.ops.gemm.weights.problem import EXAMPLE, Defines, Problem, WeightFormat
from labkit.ops.gemm.weights.rung import Reads, WeightsRung, operand_defines
from labkit.ops.gemm.weights.tuned import TUNED

_MOST_TOKENS_ON_CORES = 8


class _OnCores(WeightsRung):
    """It works in float32 from the stored scales, and so takes everything."""

    def objection(self, problem: Problem) -> str | None:
        return None

    def launch_of(self, problem: Problem, defines: Defines, *args: Struct) -> Launch:
        tokens = min(power_of_two_from(problem.m), _MOST_TOKENS_ON_CORES)
        blocks = ceil_div(problem.n, self.tile[1]) * ceil_div(problem.m, tokens)
        kernel = self.kernel(**operand_defines(problem), **defines, TOKENS=tokens)
        return Launch(kernel, blocks, self.threads, args)


class _DequantizeFirst(_OnCores):
    def main_launch(self, draft: Draft, problem: Problem, gpu: Gpu, operands: Struct) -> Launch:
        weights, n, k = problem.weights, problem.n, problem.k
        if not isinstance(weights, WeightFormat):
            return self.launch_of(problem, {"WEIGHT": weights}, operands)
        runs = n * ceil_div(k, RUN_COLUMNS)
        floats = draft.scratch("floats", 4 * RUN_COLUMNS * runs)
        args = weights.stored(n, k), floats
        draft.prepare(DEQUANTIZE.launch(runs, args, **weights.stored_defines))
        on_floats = Struct(**operands.fields | {"codes": floats})
        return self.launch_of(problem, {"WEIGHT": "float"}, on_floats)


class _InRegisters(_OnCores):
    def main_launch(self, draft: Draft, problem: Problem, gpu: Gpu, operands: Struct) -> Launch:
        stored = problem.weights.stored(problem.n, problem.k)
        return self.launch_of(problem, problem.weights.stored_defines, operands, stored)


class _Reordered(_OnCores):
    def main_launch(self, draft: Draft, problem: Problem, gpu: Gpu, operands: Struct) -> Launch:
        stored = problem.weights.stored(problem.n, problem.k, with_values=False)
        return self.launch_of(problem, problem.weights.order_defines(), operands, stored)


class _Mma(WeightsRung):
    def tiling(self, problem: Problem, gpu: Gpu) -> MmaTiling:
        return choose_tiling(problem, gpu)

    def main_launch(self, draft: Draft, problem: Problem, gpu: Gpu, operands: Struct) -> Launch:
        tiling, weights = self.tiling(problem, gpu), problem.weights
        kernel = self.kernel(**self.defines_for(problem), **tiling.defines(weights))
        blocks, shared_bytes = tiling.blocks(problem), tiling.shared_bytes(weights)
        return Launch(kernel, blocks, tiling.threads, (operands,), shared_bytes)


class _PlainMma(_Mma):
    def objection(self, problem: Problem) -> str | None:
        if problem.weights != problem.activations:
            return "needs a and b of one type. Convert one of them, or leave `kernel` out."
        return super().objection(problem)

    def defines_for(self, problem: Problem) -> Defines:
        return operand_defines(problem) | {"BFLOAT": int(problem.activations == "bfloat16")}


_OPERANDS = operand_defines(EXAMPLE)
_TILING = MmaTiling(tokens=16, tiles=4, row_warps=1, splits=4, depth=2, resident=3)

DEQUANTIZE_FIRST = _DequantizeFirst(
    name="dequantize_first",
    file="gemm_weights/01_dequantize_first.cu",
    entry="gemm_dequantize_first",
    idea="write the weights out as float32, then multiply on CUDA cores",
    instructions=("FFMA", "LDG.E.128"),
    threads=128,
    tile=(_MOST_TOKENS_ON_CORES, 16),
    reads=Reads.STORED,
    defines={**_OPERANDS, "WEIGHT": "float", "TOKENS": 1},
)
REGISTERS = _InRegisters(
    name="registers",
    file="gemm_weights/02_registers.cu",
    entry="gemm_in_registers",
    idea="dequantise in registers, one weight at a time",
    instructions=("I2F", "FFMA"),
    threads=128,
    tile=(_MOST_TOKENS_ON_CORES, 16),
    reads=Reads.STORED,
    defines={**_OPERANDS, **EXAMPLE.weights.stored_defines, "TOKENS": 1},
)
REORDERED = _Reordered(
    name="reordered",
    file="gemm_weights/03_reordered.cu",
    entry="gemm_reordered",
    idea="bits reordered, so that a logic instruction converts two weights",
    instructions=("LOP3", "LDG.E.128", "FFMA"),
    tile=(_MOST_TOKENS_ON_CORES, 16),
    reads=Reads.REORDERED_CODES,
    defines={**_OPERANDS, **EXAMPLE.weights.order_defines(), "TOKENS": 1},
)
MMA = _Mma(
    name="mma",
    file="gemm_weights/04_mma.cu",
    entry="gemm_weights_mma",
    idea="tensor cores, with the weights as operand A",
    instructions=("LOP3", "LDSM", "LDGSTS", "HMMA.16816"),
    instructions_on={75: ("LOP3", "LDSM", "HMMA.1688")},
    threads=_TILING.threads,
    defines={
        **_OPERANDS,
        **EXAMPLE.weights.reordered_defines(EXAMPLE.activations),
        **_TILING.defines(EXAMPLE.weights),
    },
)
LADDER: tuple[WeightsRung, ...] = (DEQUANTIZE_FIRST, REGISTERS, REORDERED, MMA, TUNED)

# Weights that are a plain array have nothing to convert, so their ladder has only its two ends.
PLAIN_MMA = _PlainMma(
    name="mma",
    file="gemm_weights/plain_mma.cu",
    entry="gemm_plain_mma",
    idea="tensor cores, for weights of 16 bits",
    instructions=("LDSM", "HMMA"),
    threads=_TILING.threads,
    reads=Reads.STORED,
    defines={**_OPERANDS, "BFLOAT": 0, **_TILING.defines("float16")},
)
PLAIN_LADDER: tuple[WeightsRung, ...] = (DEQUANTIZE_FIRST, PLAIN_MMA)

DEQUANTIZE = KernelRecord(
    name="dequantize weights",
    file="gemm_weights/dequantize.cu",
    entry="dequantize_weights",
    idea="codes and scales of any format to float32",
    instructions=("I2F", "STG.E.128"),
    defines=EXAMPLE.weights.stored_defines,
)
KERNELS = (*LADDER, PLAIN_MMA, DEQUANTIZE)
