"""The kernels of the FP8 GEMM, slowest first."""

from labkit.cuda import KernelRecord
from labkit.ops.gemm.launch import ON_HOPPER, PLAIN_PIPELINE, TUNED_PIPELINE

_DEFINES: dict[str, int | str] = {
    "A_FORMAT": "e4m3",
    "B_FORMAT": "e4m3",
    "OUTPUT": "BFloat16",
    "PROMOTED": 1,
    "SCALING": "UNSCALED",
    "B_SCALES_SHARED": 0,
}

CORES = KernelRecord(
    name="cores",
    file="gemm_fp8/01_cores.cu",
    entry="gemm_fp8_cores",
    idea="convert to float32 and multiply on CUDA cores",
    instructions=("FFMA", "LDG.E.128"),
    tile=(64, 64),
    defines=_DEFINES,
)
MMA = KernelRecord(
    name="mma",
    file="gemm_fp8/02_mma.cu",
    entry="gemm_fp8_mma",
    idea="mma.sync on the codes as they are",
    instructions=("QMMA.16832",),
    # These have no FP8 mma.sync: the assembler converts to halves.
    instructions_on=dict.fromkeys((90, 100), ("F2FP.F16.E4M3", "HMMA.16816")),
    tile=(128, 128),
    min_sm=89,
    defines=_DEFINES,
)
WGMMA = KernelRecord(
    name="wgmma",
    file="gemm_fp8/03_wgmma.cu",
    entry="gemm_fp8_wgmma",
    idea="TMA and wgmma",
    instructions=("UTMALDG", "QGMMA"),
    defines={**_DEFINES, **PLAIN_PIPELINE.defines},
    **ON_HOPPER,
)
TUNED = KernelRecord(
    name="tuned",
    file="gemm_fp8/04_tuned.cu",
    entry="gemm_fp8_tuned",
    idea="results leave by TMA, during the next tile; loads shared by a cluster",
    instructions=("UTMALDG.2D.MULTICAST", "QGMMA", "UTMASTG"),
    defines={**_DEFINES, **TUNED_PIPELINE.defines, "STORE_BY_TMA": 1},
    **ON_HOPPER,
)
LADDER = KERNELS = (CORES, MMA, WGMMA, TUNED)
