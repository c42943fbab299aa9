# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 09. FP8 GEMM
#
# - **You need:** [07. 1-bit GEMM](07_one_bit_gemm.ipynb) and
#   [08. FP8 numbers](08_fp8_numbers.ipynb).
# - **It takes:** about 55 minutes.
# - **With no GPU:** it all runs, and the speeds are those recorded on an H100. NumPy input follows
#   that card's tensor cores bit for bit.
#
# A tensor core multiplies FP8 values exactly, and adds the products into a running sum, the
# **accumulator**. The instruction calls it float32, which counts in ones up to 16 million. So add
# up 30,000 ones, in the `"fast"` mode, which leaves the whole sum to the tensor core.

# %%
import numpy as np

import labkit as lk
from labkit.cuda import gpu_available

ones = lk.pack(np.ones((1, 30_000)), "e4m3")
total = lk.gemm_fp8(ones, ones, accumulate="fast").item()
assert total == 16384
total

# %% [markdown]
# The sum got stuck at 2¹⁴. A float32 has 23 **fraction bits** after its leading 1: the mantissa of
# lesson 08.
#
# **Guess:** how many does this accumulator have?
#
# ## The smallest case
#
# Two products are enough: a large one, then one that is 2ʲ times smaller. If the small one still
# shows in the result, the sum has at least j fraction bits.

# %%
from labkit.ops.accumulator_probe import probe_accumulator

model = probe_accumulator("cpu")
assert model.fraction_bits == 13
model

# %% [markdown]
# Thirteen. One instruction adds 32 products to the sum, like this:
#
# 1. Find the largest exponent E among those 33 terms.
# 2. Cut each term, toward zero, to a multiple of 2^(E - 13).
# 3. Add them exactly, and cut the result to 13 fraction bits.
#
# Once the sum is 2¹⁴, step 2 cuts each 1 to 0, though the 32 of them together would have counted.
# ([docs/gemm.md](../docs/gemm.md) has the fine print.)
#
# **Your turn.** Published figures for this accumulator differ, and so do cards, so measure yours if
# you have one. On an H100, try the `mma` kernel too; the ladder below explains what you will see.

# %%
from labkit.labs import accumulator

accumulator.lab()

# %%
if gpu_available():
    print(probe_accumulator("gpu"))

# %% [markdown]
# ## Promotion
#
# The cure is to keep the tensor cores' sums short. `"promoted"` restarts them every 128 values of
# K, and adds those pieces in true float32 on the **CUDA cores**, the GPU's ordinary arithmetic
# units. That is **promotion**.
#
# Does it matter? Rounding the inputs to FP8, **quantising** them, already costs a few percent. The
# chart keeps the two errors apart: each accumulator is judged on the quantised inputs.

# %%
from labkit.labs import error_growth
from labkit.ops.error_growth import QUANTISING

assert lk.gemm_fp8(ones, ones, accumulate="promoted").item() == 30_000

signed = error_growth.predict(error_growth.Params(distribution="normal"))
assert 0.02 < signed.errors[QUANTISING][-1] < 0.06
assert signed.errors["fast"][-1] < signed.errors[QUANTISING][-1] / 5
signed

# %% [markdown]
# With values of both signs, even `"fast"` stays well below the error of quantising.
#
# **Guess:** what happens when no value is negative, as after a network's ReLU, `max(x, 0)`?

# %%
positive = error_growth.predict(error_growth.Params(distribution="positive"))
assert positive.errors["fast"][-1] > 10 * positive.errors[QUANTISING][-1]
assert positive.errors["promoted"][-1] < 1e-3
positive

# %% [markdown]
# Errors of quantising go both ways, and cancel as K grows. Cutting toward zero always goes the same
# way, and the sum keeps growing, so each cut takes more.
#
# **Your turn.** Make K longer. Then choose E5M2, which adds the software GEMM of lesson 08, whose
# accumulator has only 2 fraction bits.

# %%
error_growth.lab()

# %% [markdown]
# ## Scales
#
# Real values rarely fit FP8's range as they are, so they come with **scales**: the true value is
# the stored one times its scale. A scale for a tensor or a row comes out of the sum, and is applied
# once at the end. A scale for each **block** of 128 values along K does not, but promotion stops
# there anyway. Blocks pay off when magnitudes vary along a row by more than FP8's range:

# %%
rng = np.random.default_rng(0)
x, w = rng.standard_normal((2, 32, 1024))
x[:, :128] *= 1e6  # the first features come in other units, which the weights undo
w[:, :128] /= 1e6
exact = x @ w.T

errors = {}
for scale in ("row", "block"):
    qx, qw = lk.quantize(x, "e4m3", scale=scale), lk.quantize(w, "e4m3", scale=scale)
    result = lk.gemm_fp8(qx, qw)
    errors[scale] = np.linalg.norm(result - exact) / np.linalg.norm(exact)
    print(f"a scale for each {scale}: error {errors[scale]:.1%}")
assert errors["block"] < errors["row"] / 10

# %% [markdown]
# ## The ladder
#
# As in lesson 07, each rung is a file that adds one idea.
#
# | rung | what it adds |
# |---|---|
# | [1. cores](../kernels/gemm_fp8/01_cores.cu) | convert to float32, and multiply on CUDA cores |
# | [2. mma](../kernels/gemm_fp8/02_mma.cu) | `mma.sync` on the FP8 codes as they are |
# | [3. wgmma](../kernels/gemm_fp8/03_wgmma.cu) | TMA and wgmma |
# | [4. tuned](../kernels/gemm_fp8/04_tuned.cu) | results leave by TMA; tiles fit the shape |
#
# 32 FP8 values and 256 bits are both 32 bytes, so rungs 2 to 4 move their data with the very code
# of the 1-bit GEMM. And as there, one instruction is not what it seems. `QMMA` is the FP8
# tensor-core instruction, `HMMA` the one for 16-bit floats, and `F2FP` a conversion.

# %%
from labkit.cuda import count_opcodes, nvrtc_available
from labkit.ops.gemm.fp8_ladder import MMA

if nvrtc_available():
    for card, arch in [("RTX 4090", "sm_89"), ("H100", "sm_90")]:
        opcodes = count_opcodes(MMA.kernel().sass(arch))
        found = {name: count for name, count in opcodes.items() if "MMA" in name or "E4M3" in name}
        print(f"{card}: {found}")
        assert any(name.startswith("QMMA") for name in found) == (arch == "sm_89")
else:
    print("Skipped: machine code needs NVIDIA's compiler, which this machine lacks.")

# %% [markdown]
# Hopper reaches its FP8 tensor cores only through wgmma. For `mma.sync` it converts to 16 bits
# first, which is slower and keeps more bits. Speeds are in **TFLOP/s**, 10¹² operations a second.

# %%
from labkit.bench import recorded

h100 = recorded("gemm_fp8")
both_modes = h100.only("4096 x 4096 x 4096, fast", "4096 x 4096 x 4096, promoted")
lk.show(both_modes, highlight="tuned")

# %% [markdown]
# ## Which limit?
#
# A large square GEMM is limited by the tensor cores. One with few rows, as when a language model
# answers 128 users at once, reads all of B to use each value only 128 times:

# %%
from labkit.labs import gemm_fp8

skinny = gemm_fp8.predict(gemm_fp8.Params(m=128, n=8192, k=8192, kernel="tuned"))
square = gemm_fp8.predict(gemm_fp8.Params(m=8192, n=8192, k=8192, kernel="tuned"))
assert skinny.limit == "memory" and square.limit != "memory"
skinny

# %% [markdown]
# ## Which tile?
#
# A block of threads works on one **tile** of the result at a time, and an H100 runs 132 blocks at
# once, one on each multiprocessor. Such a round of tiles is a **wave**. Large tiles load the fewest
# bytes for each product, so on a cube the best is the largest that the registers hold, 128 x 256.
#
# **Guess:** a layer has 2,112 outputs, and gets 64 rows. How many multiprocessors does that tile
# keep busy?

# %%
from labkit.ops.gemm.fp8_tiles import rank_tiles


def best_and_largest(m, n, k):
    ranked = rank_tiles(m, n, k)
    largest = max(ranked, key=lambda tile: tile.rows * tile.cols)
    for tile in (ranked[0], largest):
        print(f"{tile}: about {tile.cycles:,} cycles")
    return ranked[0], largest


best, largest = best_and_largest(64, 2112, 7168)
assert (best.tiles, largest.tiles) == (132, 9)

# %% [markdown]
# Nine, and they cannot pull in B nearly as fast as memory could send it. So the `tuned` rung
# estimates the time with each tile, and takes the quickest: here a narrow one for every
# multiprocessor.
#
# With thousands of rows there are tiles enough, but the last wave may be nearly empty:

# %%
best, largest = best_and_largest(4096, 2112, 7168)
assert best.waves == largest.waves and best.cols == 176

# %% [markdown]
# Three waves have room for 396 tiles. The largest tile fills 288 of those places. The narrower one
# fills 384, and each of its waves is shorter. The choice changes no bit of the result, since each
# sum still goes along K in the same order.
#
# Here are those two shapes as measured, in microseconds, so shorter is better. The cache is
# **cold**: it is emptied before each call, as a model's other layers would do.

# %%
lk.show(h100.only("64 x 2112 x 7168, cold", "4096 x 2112 x 7168, cold"))

# %% [markdown]
# **Your turn.** Find the M at which the limit changes, and watch the tile grow on the way. On a
# GPU, the button checks and times each rung and cuBLASLt. Without one, it simulates a rung, and
# shows the nearest recorded shape.

# %%
gemm_fp8.lab(m=128, n=8192, k=8192)

# %% [markdown]
# ## Exercises
#
# Edit an answer's cell and run it. Its check tries many inputs, and shows the smallest that fails.
# A `%%cuda` cell holds a kernel: run it, then the check below it, which
# [simulates](../docs/simulator.md) it on the CPU.

# %%
from labkit import exercises

exercises.task("stuck_at")


# %%
def stuck_at(product: float) -> float:
    """Where the fast sum of many equal products stops growing. `product` is a power of two."""
    return ...


exercises.check("stuck_at")

# %%
exercises.task("tensor_core_sum")


# %%
def tensor_core_sum(products: np.ndarray) -> float:
    """One instruction's sum of up to 32 products, none of them zero, starting from 0."""
    return ...


exercises.check("tensor_core_sum")

# %%
exercises.task("scaled_tile")

# %% language="cuda"
# #define A_FORMAT e4m3
# #define B_FORMAT e4m3
# #include "common/mma.cuh"
#
# // One warp. A and B hold each lane's fragments, for each step of 32 values along K.
# // Each block of four steps has one scale. The last block may be shorter.
# __global__ void scaled_tile(const uint32_t (*A)[32][4], const uint32_t (*B)[32][2],
#                             const float* scales, float (*C)[4], int steps) {
#   const int lane = lane_id();
#   float total[4] = {};
#   for (int step = 0; step < steps; ++step) mma_fp8(total, A[step][lane], B[step][lane]);
#   for (int i = 0; i < 4; ++i) C[lane][i] = scales[0] * total[i];
# }

# %%
exercises.check("scaled_tile")

# %% [markdown]
# ## To think about
#
# Why does `accumulate="fast"` refuse a scale for each block?
#
# <details><summary>Answer</summary>
#
# The sum stays inside the tensor cores from the first value of K to the last. There is no moment at
# which one block's share could be multiplied by its own scale.
#
# </details>
#
# ## The same in CuTe C++
#
# CUTLASS chooses between the two modes by the kernel's **schedule**, a type that names its main
# loop.
#
# ```cpp
# #include <cute/tensor.hpp>
# #include <cutlass/gemm/dispatch_policy.hpp>
# using namespace cute;
#
# using Promoted = cutlass::gemm::KernelTmaWarpSpecializedCooperative;
# using Fast = cutlass::gemm::KernelTmaWarpSpecializedCooperativeFP8FastAccum;
#
# // Both issue this atom: 64 x 128 x 32, with A and B in shared memory.
# using Atom = MMA_Atom<SM90_64x128x32_F32E4M3E4M3_SS_TN<>>;
# ```
#
# **To change this lesson:** labkit's source has its text in `notebooks/src/09_fp8_gemm.py`; its
# labs in `labkit/labs/accumulator.py`, `labkit/labs/error_growth.py` and `labkit/labs/gemm_fp8.py`;
# its exercises in `labkit/exercises/lesson_09.py`; and its kernels in `kernels/gemm_fp8/`.
#
# **Next:** [10. Your own fused kernel](10_fused_kernel.ipynb) goes back to single bits, and you
# write the kernel.
