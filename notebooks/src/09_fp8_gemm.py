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
# - **It takes:** about 90 minutes.
# - **With no GPU:** it all runs, and the speeds are those recorded on an H100. NumPy input follows
#   that card's tensor cores bit for bit.
# - **On a T4:** the card has no FP8 tensor cores, so only the first rung runs on it, and sums in
#   float32. The labs simulate the others, and show the H100's figures.
#
# A [tensor core](../docs/glossary.md#tensor-core) multiplies [FP8](../docs/glossary.md#fp8) values
# exactly, and adds the products into a running sum, the **accumulator**. The instruction calls it
# float32, which counts in ones up to 16 million. So add up 30,000 ones, as a
# [GEMM](../docs/glossary.md#gemm) of one row by one row. The `"fast"` mode leaves the whole sum to
# the tensor core.

# %%
import numpy as np

import labkit as lk
from labkit import exercises

ones = lk.pack(np.ones((1, 30_000)), "e4m3")
total = lk.gemm_fp8(ones, ones, accumulate="fast").item()
total

# %% [markdown]
# The sum got stuck at 2¹⁴. A true float32 has 23 **fraction bits** after its leading 1, which
# lesson 08 called the [mantissa](../docs/glossary.md#mantissa).
#
# **Guess:** how many does this accumulator have?
#
# - **(a)** 10, as a 16-bit float has.
# - **(b)** 13.
# - **(c)** 14.

# %%
exercises.guess("fraction_bits", "?")

# %%
from labkit.ops.accumulator_probe import probe_accumulator

model = probe_accumulator("cpu")  # adds a large product and a small one, and looks for the small
exercises.folded("After you have guessed: the probe", model)

# %% [markdown]
# ## The smallest case
#
# Take a toy accumulator with only 3 fraction bits. It holds 16, and three products arrive: 7, 3
# and 1. It lines all four terms up under the largest, keeps that one's leading place and the three
# after it, and cuts off the rest. Only then does it add.

# %%
from labkit.viz.sketches import sketch

terms = np.array([16, 7, 3, 1])
step = 16 // 2**3  # the last place that is kept
cut = terms // step * step

panels = {
    f"{name}: the sum is {each.sum()}": [list(f"{term:05b}") for term in each]
    for name, each in [("exact", terms), ("cut", cut)]
}
sketch(panels, groups=["1"], rows=terms, columns=[16, 8, 4, 2, 1])

# %% [markdown]
# Each product has lost its last bit, and the 1 has gone altogether. Together those bits were worth
# 3, which the sum had room to notice. But they were cut one by one.
#
# An H100 does the same with 13 fraction bits. One instruction adds 32 products to the sum:
#
# 1. Find the largest exponent E among those 33 terms. For 16, which is 2⁴, E is 4.
# 2. Cut each term, toward zero, to a multiple of 2^(E - 13).
# 3. Add them exactly, and cut the result to 13 fraction bits.
#
# Once the sum is 2¹⁴, step 2 cuts to multiples of 2, so each 1 becomes 0.
# [docs/gemm.md](../docs/gemm.md) has the fine print.
#
# Now build that accumulator yourself. Edit an answer's cell and run it. Its check tries many
# inputs, and shows the smallest that fails.

# %%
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

# %% [markdown]
# **Your turn.** Cards differ, and so do the published figures. If you have a GPU, press the lab's
# button to measure yours. Then set "kernel" to "mma", which uses an older tensor-core instruction.
# How many bits does that keep on an H100?

# %%
from labkit.labs import accumulator

accumulator.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# All 23. An H100 does not run that instruction on its FP8 tensor cores at all, as the ladder below
# will show.
#
# </details>
#
# ## Promotion
#
# The cure is to keep the tensor cores' sums short. The `"promoted"` mode restarts the sum every 128
# values of K. It adds those **pieces** in true float32 on the CUDA cores, the GPU's ordinary
# arithmetic units. That is **promotion**. A piece of our ones never passes 128, so nothing is cut:

# %%
promoted_total = lk.gemm_fp8(ones, ones, accumulate="promoted").item()
promoted_total

# %% [markdown]
# Does it matter on real data? [Quantising](../docs/glossary.md#quantise) the inputs to FP8 already
# costs a few percent, which is the dashed line below. The other lines show what each accumulator
# adds to that, as the sums get longer.

# %%
from labkit.labs import error_growth

signed = error_growth.predict(error_growth.Params(distribution="normal"))
signed

# %% [markdown]
# With values of both signs, even `"fast"` stays well below the error of quantising.
#
# **Guess:** now let no value be negative, as after a network's ReLU, `max(x, 0)`. At K = 8192, what
# is the error of `"fast"`?
#
# - **(a)** About the same as above.
# - **(b)** Smaller, since no terms cancel.
# - **(c)** Far larger than the error of quantising.

# %%
exercises.guess("positive_values", "?")

# %%
positive = error_growth.predict(error_growth.Params(distribution="positive"))
exercises.folded("After you have guessed: the errors", positive)

# %% [markdown]
# **Your turn.** Set "K up to" to "65536". Which line stays flat, though it too uses the tensor
# cores? Then set "format" to "e5m2". That adds the software GEMM of lesson 08, whose accumulator
# has only 2 fraction bits. Is it of any use?

# %%
error_growth.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# The line of `"promoted"` stays flat from K = 128 on, since its pieces never get longer. The E5M2
# accumulator is soon off by more than half of the result, so it is of no use for a long sum.
#
# </details>
#
# ## Scales
#
# Real values rarely fit FP8's range as they are, so they come with
# [scales](../docs/glossary.md#scale): the true value is the stored one times its scale. But a
# tensor core sees only the stored values. When can the scales be put back?
#
# Start with one scale for each row. Every product then has the same two scales in it, so they can
# wait until the sum is done:

# %%
a_stored, a_scale = np.array([1, 2, 1, 2, 2, 1, 3, 1]), 10
b_stored, b_scale = np.array([1, 1, 2, 1, 3, 1, 1, 2]), 2

print("scales first:", (a_scale * a_stored) @ (b_scale * b_stored))
print("scales last: ", a_scale * b_scale * (a_stored @ b_stored))

# %% [markdown]
# Now cut the same rows into two **blocks** of four values, each with its own scale. The whole
# stored sum, 19, is no use any more: 7 of it needs one factor, and 12 needs another. So each block
# must be summed as a piece of its own, and scaled before it joins the total.

# %%
a_blocks, a_scales = a_stored.reshape(2, 4), np.array([[10], [1]])
b_blocks, b_scales = b_stored.reshape(2, 4), np.array([[2], [3]])

pieces = (a_blocks * b_blocks).sum(axis=1, keepdims=True)  # on the tensor cores
shares = a_scales * b_scales * pieces  # on the CUDA cores
print("scales first:  ", (a_scales * a_blocks * b_scales * b_blocks).sum())
print("piece by piece:", shares.sum())

working = {"stored A": a_blocks, "stored B": b_blocks, "their piece": pieces}
working |= {"A's and B's scale": np.hstack([a_scales, b_scales]), "piece x scales": shares}
sketch(working, groups=np.hstack([pieces, shares]), rows=["block 0", "block 1"])

# %% [markdown]
# Those are the very pieces of promotion. So with blocks of 128 values, a kernel only has to turn
# `total += piece` into `total += a_scale * b_scale * piece`.
#
# Write that loop in NumPy first. You will write it for the GPU at the end of the lesson.

# %%
exercises.task("scaled_dot")


# %%
def scaled_dot(a: np.ndarray, b: np.ndarray, a_scales: np.ndarray, b_scales: np.ndarray) -> float:
    """`a` and `b` are stored values. Each has a scale for every 128, and for what is left over."""
    return ...


exercises.check("scaled_dot")

# %% [markdown]
# When are blocks worth that trouble? When the sizes along one row vary by more than FP8's range.
# Here the first 128 values of each row of `x` are a million times larger than the rest, and those
# of `w` a million times smaller.
#
# **Your turn.** Run the cell, and then set `spread = 1e3`. Do blocks still win?

# %%
spread = 1e6

rng = np.random.default_rng(0)
x, w = rng.standard_normal((2, 32, 1024))
x[:, :128] *= spread  # the first features come in other units, which the weights undo
w[:, :128] /= spread
exact = x @ w.T

errors = {}
for scale in ("row", "block"):
    qx, qw = lk.quantize(x, "e4m3", scale=scale), lk.quantize(w, "e4m3", scale=scale)
    result = lk.gemm_fp8(qx, qw)
    errors[scale] = np.linalg.norm(result - exact) / np.linalg.norm(exact)
    print(f"a scale for each {scale}: error {errors[scale]:.1%}")

# %% [markdown]
# <details><summary>Answer</summary>
#
# Hardly: both errors are between 3% and 4%. E4M3's range covers a factor of 1,000 with no help. At
# a million, a row's one scale rounds all its small values to zero.
#
# </details>
#
# ## The ladder
#
# As in lesson 07, each rung of the [ladder](../docs/glossary.md#ladder) is a file that adds one
# idea. [TMA](../docs/glossary.md#tma) is the H100's copy engine, and
# [wgmma](../docs/glossary.md#wgmma) its larger tensor-core instruction.
#
# | rung | what it adds |
# |---|---|
# | [1. cores](../kernels/gemm_fp8/01_cores.cu) | convert to float32, and multiply on CUDA cores |
# | [2. mma](../kernels/gemm_fp8/02_mma.cu) | `mma.sync` on the FP8 codes as they are |
# | [3. wgmma](../kernels/gemm_fp8/03_wgmma.cu) | TMA and wgmma |
# | [4. tuned](../kernels/gemm_fp8/04_tuned.cu) | results leave by TMA; tiles fit the shape |
#
# 32 FP8 values and 256 bits are both 32 bytes, so rungs 2 to 4 move their data with the very code
# of the 1-bit GEMM. And as there, one instruction is not what it seems. The next cell counts
# instructions in rung 2's [machine code](../docs/glossary.md#sass), for two cards. `QMMA` is the
# FP8 tensor-core instruction, `HMMA` the one for 16-bit floats, and `F2FP` a conversion.

# %%
from labkit.cuda import count_opcodes, nvrtc_available
from labkit.ops.gemm.fp8_ladder import MMA

if nvrtc_available():
    for card, arch in [("RTX 4090", "sm_89"), ("H100", "sm_90")]:
        opcodes = count_opcodes(MMA.kernel().sass(arch))
        found = {name: count for name, count in opcodes.items() if "MMA" in name or "E4M3" in name}
        print(f"{card}: {found}")
else:
    print("Skipped: machine code needs NVIDIA's compiler, which this machine lacks.")

# %% [markdown]
# The RTX 4090 runs `QMMA`, but the H100's code has only `F2FP` and `HMMA`. It reaches its FP8
# tensor cores only through wgmma. For `mma.sync` it converts to 16 bits first, which is slower and
# keeps more bits.
#
# Here are the speeds in **TFLOP/s**, 10¹² operations a second, beside NVIDIA's own library,
# cuBLASLt. Compare the two charts to see what promotion costs.

# %%
from labkit.bench import recorded

h100 = recorded("gemm_fp8")
both_modes = h100.only("4096 x 4096 x 4096, fast", "4096 x 4096 x 4096, promoted")
lk.show(both_modes, highlight="tuned")

# %% [markdown]
# ## Which tile?
#
# A block of threads works on one [tile](../docs/glossary.md#tile) of the result at a time. An H100
# runs 132 such blocks at once, one on each [multiprocessor](../docs/glossary.md#multiprocessor).
# Large tiles load the fewest bytes for each product, so on a large square GEMM the best is the
# largest that the registers hold, 128 x 256.
#
# **Guess:** a layer has 2,112 outputs and gets 64 rows, so its result is 64 x 2,112. How many
# multiprocessors does that tile keep busy?
#
# - **(a)** 9.
# - **(b)** 66.
# - **(c)** All 132.

# %%
exercises.guess("busy_multiprocessors", "?")

# %%
from labkit.ops.gemm.fp8_tiles import rank_tiles


def largest_and_best(m, n, k):
    ranked = rank_tiles(m, n, k)
    return max(ranked, key=lambda tile: tile.rows * tile.cols), ranked[0]


few_rows = largest_and_best(64, 2112, 7168)
lines = [f"{tile}: about {tile.cycles:,} cycles" for tile in few_rows]
exercises.folded("After you have guessed: the largest tile, and the best", *lines)

# %% [markdown]
# The `tuned` rung estimates the time with each tile, and takes the quickest.
#
# With thousands of rows there are more tiles than multiprocessors, so they go in rounds. Such a
# round is a **wave**, and the last one may be nearly empty:

# %%
many_rows = largest_and_best(4096, 2112, 7168)
for tile in many_rows:
    print(f"{tile}: about {tile.cycles:,} cycles")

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
# A result can be too small to fill the card with any tile. If K is long, a few blocks of threads
# then share each tile in a **relay**. They multiply different stretches of K at the same time, and
# pass the running sum from one to the next. The pieces are still added in order, so that too
# changes no bit.
#
# ## Which limit?
#
# A large square GEMM is limited by the tensor cores. One with few rows, as when a language model
# answers 128 users at once, reads all of B to use each value only 128 times. The lab opens on that
# case, on the [roofline](../docs/glossary.md#roofline) of lesson 07.
#
# **Your turn.** Set "M" to `256`, `512` and `1024`. Where does the limit change from memory to the
# tensor cores, and how does the tile grow on the way? On a GPU, the button checks and times each
# rung and cuBLASLt. Without one, it estimates the chosen rung's time, simulates it on a small case,
# and shows the nearest recorded shape.

# %%
from labkit.labs import gemm_fp8

gemm_fp8.lab(m=128, n=8192, k=8192, kernel="tuned")

# %% [markdown]
# <details><summary>Answer</summary>
#
# Between 256 and 512. The tile grows from 128 x 64 to 128 x 128 and then 128 x 256, so that there
# are 128 tiles each time: one wave. At 1024 it can grow no more, and takes two waves.
#
# </details>
#
# ## Exercises
#
# Now write `scaled_dot` for the tensor cores. `mma_fp8(c, a, b)` is an
# [MMA](../docs/glossary.md#mma) that adds 32 products to each of a lane's four sums, so four MMAs
# cover a block of 128 values. Here a block's two scales are already multiplied into one.
#
# Edit the `%%cuda` cell and run it. Then run the check below it, which
# [simulates](../docs/glossary.md#simulator) the kernel on the CPU.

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
