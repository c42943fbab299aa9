"""The kernels of the FP8 GEMM, slowest first, and how each is launched."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from labkit.cuda import Address, Gpu, KernelRecord, Launch, Scalar
from labkit.cuda.plan import Draft, Struct
from labkit.formats.scales import ScaleBlocks
from labkit.ops.gemm.alignment import AlignedRows
from labkit.ops.gemm.fp8_relay import Relay, RelayPipeline, choose_relay, relay_pipeline
from labkit.ops.gemm.fp8_tiles import NO_SCALES, TileScales, scaled_pipeline, tuned_pipeline
from labkit.ops.gemm.hopper import ON_HOPPER, Pipeline, pipeline_launch
from labkit.ops.gemm.rung import SWIZZLED_RING_BYTES, Defines, GemmRung, Problem

STEP = 128  # the values along K that the tensor cores add before a promotion
_LONGEST_STRIDE = 2**29  # in bytes it must fit an int

# Each output type with its name in kernels/gemm_fp8/formats.cuh.
OUTPUT_NAMES = {
    np.dtype(np.float32): "Float32",
    np.dtype(np.float16): "Float16",
    np.dtype(ml_dtypes.bfloat16): "BFloat16",
}
DEFINES: Defines = {
    "A_FORMAT": "e4m3",
    "B_FORMAT": "e4m3",
    "OUTPUT": "BFloat16",
    "PROMOTED": 1,
    "SCALING": "UNSCALED",
    "A_BLOCK_ROWS": 0,
    "A_BLOCK_COLUMNS": 0,
    "B_BLOCK_ROWS": 0,
    "B_BLOCK_COLUMNS": 0,
}


class ScaleArray(NamedTuple):
    """What a plan knows of an array that has a scale for each of `blocks`."""

    blocks: ScaleBlocks
    source: str  # its type, as `cuda_type` names it
    strides: tuple[int, int]  # in elements, down and across the grid


class Fp8Options(NamedTuple):
    formats: tuple[str, str]
    accumulate: str
    rounding: str
    out_dtype: np.dtype
    scaling: str  # when scales are applied, as `Scaling` in kernels/gemm_fp8/scales.cuh names it
    # The plan reads "a_scale" and "b_scale". None stands for one number.
    scales: tuple[ScaleArray | None, ScaleArray | None]


@dataclass(frozen=True, eq=False)
class Fp8Rung(GemmRung):
    on_tensor_cores: bool = True

    def objection(self, options: Fp8Options) -> str | None:
        if self.on_tensor_cores and options.accumulate == "float32":
            return (
                "adds in the tensor cores, so it cannot promise float32 sums. "
                'Use kernel="cores", or accumulate="promoted".'
            )
        if self.on_tensor_cores and options.scaling == "ON_LOAD":
            return (
                f"adds {STEP} values along K before it can apply a scale, but these scales change "
                f'within those {STEP}. Use kernel="cores", leave `kernel` out, or quantise in '
                f"blocks whose width is a multiple of {STEP}."
            )
        return None

    def defines_for(self, options: Fp8Options) -> dict[str, int | str]:
        a_block, b_block = map(_kernel_block, options.scales)
        return {
            "A_FORMAT": options.formats[0],
            "B_FORMAT": options.formats[1],
            "OUTPUT": OUTPUT_NAMES[options.out_dtype],
            "PROMOTED": options.accumulate != "fast",
            "SCALING": options.scaling,
            "A_BLOCK_ROWS": a_block[0],
            "A_BLOCK_COLUMNS": a_block[1],
            "B_BLOCK_ROWS": b_block[0],
            "B_BLOCK_COLUMNS": b_block[1],
        }

    def main_launch(self, draft: Draft, problem: Problem, rows: AlignedRows, gpu: Gpu) -> Launch:
        scales = _both_scales(draft, problem.options).values()
        fields = [field for each in scales for field in each.fields.values()]
        return self.block_for_each_tile(problem, rows, self.defines_for(problem.options), *fields)


class _Wgmma(Fp8Rung):
    def pipeline(self, problem: Problem, scales: TileScales, gpu: Gpu) -> Pipeline:
        return scaled_pipeline(self.tile[0], self.tile[1], scales)

    def main_launch(self, draft: Draft, problem: Problem, rows: AlignedRows, gpu: Gpu) -> Launch:
        (m, n, _), options = problem.sizes, problem.options
        scales = TileScales(options.scaling == "EACH_STEP", _kernel_block(options.scales[1])[0])
        pipeline = self.pipeline(problem, scales, gpu)
        fields = _both_scales(draft, options, in_any_order=True) | pipeline.edge_maps(rows, m, n)
        defines, result_bytes = self.defines_for(options), options.out_dtype.itemsize
        record = RELAY if isinstance(pipeline, RelayPipeline) else self
        return pipeline_launch(
            record, pipeline, problem, rows, gpu, defines, result_bytes, **fields
        )


class _Tuned(_Wgmma):
    def pipeline(self, problem: Problem, scales: TileScales, gpu: Gpu) -> Pipeline:
        promotes = problem.options.accumulate != "fast"
        if promotes and (relay := choose_relay(*problem.sizes, gpu.multiprocessors, scales)):
            return relay_pipeline(relay, scales)
        result_bytes = problem.options.out_dtype.itemsize
        return tuned_pipeline(*problem.sizes, gpu.multiprocessors, scales, result_bytes)


def _kernel_block(array: ScaleArray | None) -> tuple[int, int]:
    """The sides of a block, or zeros for a number. With a stride of 0, any side covers an axis."""
    if array is None:
        return 0, 0
    down, across = array.blocks.grid
    return array.blocks.height if down > 1 else STEP, array.blocks.width if across > 1 else STEP


def _shared_by_rows(array: ScaleArray | None) -> bool:
    """Whether each 128 rows have the same scales."""
    return _kernel_block(array)[0] % 128 == 0


def _both_scales(draft: Draft, options: Fp8Options, in_any_order: bool = False) -> dict[str, Any]:
    """`in_any_order` is for a kernel that reads several steps of a row's scales at a time."""
    return {
        f"{name}_scales": _scales(draft, f"{name}_scale", array, in_any_order)
        for name, array in zip("ab", options.scales, strict=True)
    }


def _scales(draft: Draft, name: str, array: ScaleArray | None, in_any_order: bool) -> Struct:
    """`Scales` of kernels/gemm_fp8/scales.cuh: the user's array if that reads well, else a copy."""
    values: Address | None = None
    number: Any = Scalar(name, np.float32)
    row_stride = column_stride = 0
    if array is not None:
        values, number = Address(name), np.float32(0)
        (down, across), (row_stride, column_stride) = array.blocks.grid, array.strides
        # Otherwise a warp reads one step's scales for neighbouring rows, which should be adjacent.
        reads_well = in_any_order or across == 1 or row_stride == 1 or _shared_by_rows(array)
        if (
            array.source != "float"
            or not reads_well
            or max(map(abs, array.strides)) >= _LONGEST_STRIDE
        ):
            copy = draft.scratch(f"{name}_copy", 4 * down * across)
            args = (values, *array.strides, down, across, copy)
            draft.prepare(GATHER_SCALES.launch(down * across, args, SOURCE=array.source))
            values, row_stride, column_stride = copy, 1, down
        row_stride, column_stride = row_stride * (down > 1), column_stride * (across > 1)
    return Struct(
        values=values,
        number=number,
        row_stride=np.int32(row_stride),
        column_stride=np.int32(column_stride),
    )


CORES = Fp8Rung(
    name="cores",
    file="gemm_fp8/01_cores.cu",
    entry="gemm_fp8_cores",
    idea="convert to float32 and multiply on CUDA cores",
    instructions=("FFMA", "LDG.E.128"),
    tile=(64, 64),
    on_tensor_cores=False,
    defines=DEFINES,
)
MMA = Fp8Rung(
    name="mma",
    file="gemm_fp8/02_mma.cu",
    entry="gemm_fp8_mma",
    idea="mma.sync on the codes as they are",
    instructions=("QMMA.16832",),
    # These have no FP8 mma.sync: the assembler converts to halves.
    instructions_on=dict.fromkeys((90, 100), ("F2FP.F16.E4M3", "HMMA.16816")),
    tile=(128, 128),
    min_sm=89,
    shared_bytes=SWIZZLED_RING_BYTES,
    defines=DEFINES,
)
WGMMA = _Wgmma(
    name="wgmma",
    file="gemm_fp8/03_wgmma.cu",
    entry="gemm_fp8_wgmma",
    idea="TMA and wgmma",
    instructions=("UTMALDG", "QGMMA"),
    defines={**DEFINES, **scaled_pipeline(128, 256, NO_SCALES).defines},
    whole_lines=True,
    **ON_HOPPER,
)
TUNED = _Tuned(
    name="tuned",
    file="gemm_fp8/04_tuned.cu",
    entry="gemm_fp8_tuned",
    idea="results leave by TMA; the tile fits the shape; loads shared by a cluster",
    instructions=("UTMALDG.2D.MULTICAST", "QGMMA", "UTMASTG"),
    defines={
        **DEFINES,
        **scaled_pipeline(128, 256, NO_SCALES, cluster_size=2, strip_buffers=1).defines,
        "STORE_BY_TMA": 1,
    },
    whole_lines=True,
    **ON_HOPPER,
)
LADDER = (CORES, MMA, WGMMA, TUNED)

RELAY = KernelRecord(
    name="relay",
    file="gemm_fp8/relay.cu",
    entry="gemm_fp8_relay",
    idea="the tuned rung for a small result and a long K: a cluster's blocks take K in turns",
    instructions=("UTMALDG", "QGMMA", "STAS"),
    min_sm=90,
    max_sm=90,
    defines={**DEFINES, **relay_pipeline(Relay(22, 24, 4, 16), NO_SCALES).defines},
)
GATHER_SCALES = KernelRecord(
    name="gather_scales",
    file="operands/gather_scales.cu",
    entry="gather_scales",
    idea="scales of any type and strides to float32, with neighbouring rows side by side",
    instructions=("LDG", "STG"),
    defines={"SOURCE": "bfloat16"},
)
KERNELS = (*LADDER, RELAY, GATHER_SCALES)
