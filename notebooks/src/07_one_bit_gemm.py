# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 07. 1-bit GEMM
#
# - **You need:** [02. Sub-byte packing](02_sub_byte_packing.ipynb) and
#   [06. Tensor-core fragments](06_tensor_core_fragments.ipynb).
# - **It takes:** about 90 minutes.
# - **With no GPU:** it all runs, and the speeds are those recorded on an H100.
# - **On a T4:** the card runs rungs 1 to 3. Rungs 4 to 7 need a newer one, so the lab simulates
#   them and shows the H100's figures.
#
# A **GEMM** is a matrix product, `A @ B.T`: each of the M rows of A meets each of the N rows of B,
# over K values. When the values are single bits, "multiply and add" becomes "combine and count the
# ones", a **popcount**. [Tensor cores](../docs/glossary.md#tensor-core) offer two ways to combine,
# AND and [XOR](../docs/glossary.md#xor).
#
# Here is each in a loop on an H100, in **TOP/s**: 10¹² operations a second, with one multiply-add
# counted as two. `mma.sync` is the instruction of lesson 06, and `wgmma` a larger one that the H100
# added. The first bar uses no tensor core, and is calculated from the card's clock.

# %%
import numpy as np

import labkit as lk
from labkit import exercises
from labkit.bench import recorded

h100 = recorded("gemm_b1")
loops = h100.only("one instruction in a loop")
rate = {found.name: found.value for found in loops.measurements}
slowdown = rate["mma.sync AND"] / rate["mma.sync XOR"]
print(f"XOR is {slowdown:.1f} times slower than AND.")
lk.show(loops, highlight="mma.sync XOR")

# %% [markdown]
# **Guess:** why is XOR so much slower?
#
# - **(a)** An XOR takes more transistors than an AND, and so more cycles.
# - **(b)** The card has no such instruction, and imitates it.
# - **(c)** XOR leaves more ones to count.

# %%
exercises.guess("slow_xor", "?")

# %% [markdown]
# You can check your guess with no GPU. CUDA compiles to **PTX**, a portable assembly language, and
# that to **SASS**, the instructions of one generation of cards. Here is the SASS of one XOR
# [MMA](../docs/glossary.md#mma), for two cards. `BMMA` is the 1-bit tensor-core instruction.

# %%
from labkit.cuda import nvrtc_available

ONE_MMA = """
#include "common/mma.cuh"

extern "C" __global__ void one_mma(const uint32_t (*a)[4], const uint32_t (*b)[2], int (*c)[4]) {
  mma_xor_popc(c[threadIdx.x], a[threadIdx.x], b[threadIdx.x]);
}
"""
xor_mma = lk.Kernel(ONE_MMA, "one_mma")

listing = []
if nvrtc_available():
    for card, arch in [("A100", "sm_80"), ("H100", "sm_90")]:
        sass = xor_mma.sass(arch).splitlines()
        listing += [f"{card}:", *(line for line in sass if "BMMA" in line or "CALL" in line)]
else:
    listing = ["Skipped: machine code needs NVIDIA's compiler, which this machine lacks."]
exercises.folded("After you have guessed: the machine code", *listing)

# %% [markdown]
# ## The smallest case
#
# If it is XOR that you need, are you stuck with the slow one? Take two rows of eight bits, and
# count the ones in each line.

# %%
from labkit.viz.sketches import sketch

x = np.array([1, 1, 1, 0, 1, 0, 0, 1])
y = np.array([1, 0, 1, 1, 0, 1, 0, 1])

lines = {"x": x, "y": y, "x AND y": x & y, "x XOR y": x ^ y}
labels = [f"{name}: {bits.sum()} ones" for name, bits in lines.items()]
sketch({"two rows": list(lines.values())}, groups=[1], rows=labels)

# %% [markdown]
# Together, x and y have 10 ones. Each of the 3 places where **both** are 1 uses up two of them.
# Each of the other 4 ones stands alone, in a place where the rows **differ**. So:
#
# > differ = ones of x + ones of y - 2 x both
#
# That means that **one AND product is enough for XOR**, given each row's count of ones. Those
# counts are cheap: there are M + N of them, beside M x N results.
#
# A binary neural network wants a third thing. There bit 1 means +1 and bit 0 means -1, and it needs
# their dot product. `lk.gemm_b1` offers all three:

# %%
packed_x, packed_y = lk.pack([x], "uint1"), lk.pack([y], "uint1")
both, differ, dot = (lk.gemm_b1(packed_x, packed_y, op).item() for op in ("and", "xor", "dot"))
print(f"{both=}, {differ=}, {dot=}")

# %% [markdown]
# It gets the dot product from one AND too. Work out how: edit the answer's cell and run it. Its
# check tries many inputs, and shows the smallest that fails.

# %%
exercises.task("dot_from_and")


# %%
def dot_from_and(both: int, a_ones: int, b_ones: int, k: int) -> int:
    """The dot product of two rows of k values, where bit 1 is +1 and bit 0 is -1."""
    return ...


exercises.check("dot_from_and")

# %% [markdown]
# ## Real data, at one bit a value
#
# What is XOR good for? To find the same spot in two photographs, describe each small patch by a
# string of yes-or-no questions: *is this pixel brighter than that one?* The answers are a **binary
# descriptor**. They hardly change with the lighting, so matching patches differ in few bits. The
# number of bits that differ is the **Hamming distance**.
#
# Here we ask 128 such questions of 1,024 patches in each picture, and
# [pack](../docs/glossary.md#packed) the answers.

# %%
from labkit.labs import patches

first = patches.patches(patches.photograph(), 1024)  # (1024, 576) pixels
second = patches.patches(patches.second_photograph(), 1024)  # darker, noisy and a pixel off
this, that = patches.pixel_pairs(128)

b = lk.pack(first[:, this] > first[:, that], "uint1")
a = lk.pack(second[:, this] > second[:, that], "uint1")
print(f"{a.shape[0]:,} descriptors of {a.shape[1]} bits take {a.nbytes:,} bytes.")

# %% [markdown]
# One call compares every patch of the second picture with every patch of the first. These operands
# are NumPy's, so it runs on the CPU; after `a.to("gpu")` the same call runs a CUDA kernel. The rest
# of the cell marks the matches and draws them.

# %%
import matplotlib.pyplot as plt

distances = lk.gemm_b1(a, b, op="xor")  # (1024, 1024) int32
nearest = distances.argmin(axis=1)

corners = patches.corners(1024)
found = np.abs(corners[nearest] - corners).max(axis=1) <= 3  # within three pixels

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 4), dpi=80, layout="constrained")
left.imshow(patches.photograph(), cmap="gray")
rows, columns = (corners + patches.PATCH // 2).T
left.scatter(columns[found], rows[found], s=3, color="#56B4E9")
left.scatter(columns[~found], rows[~found], s=25, color="#E69F00", marker="x")
left.set(title=f"{found.mean():.0%} found (x: missed)", xticks=[], yticks=[])
bins = {"bins": np.arange(0, 129, 2), "density": True, "alpha": 0.75}
right.hist(distances.diagonal(), color="#0072B2", label="the same patch", **bins)
right.hist(distances[~np.eye(1024, dtype=bool)], color="#E69F00", label="another patch", **bins)
right.set(xlabel="Hamming distance, of 128 bits", ylabel="share of the pairs", yticks=[])
right.legend()
plt.show()

# %% [markdown]
# The same patch differs in few bits, and any other in about half. The photograph, of Grace Hopper,
# is the US Navy's and ships with matplotlib.
#
# Write that comparison as a kernel, with no tensor core yet. A [warp](../docs/glossary.md#warp)
# shares one row's [words](../docs/glossary.md#word) among its [lanes](../docs/glossary.md#lane),
# and `__popc` counts the ones in a word. Edit the `%%cuda` cell and run it; until you do, the
# compiler may warn that `row` is unused. Then run the check below it, which
# [simulates](../docs/glossary.md#simulator) the kernel on the CPU.

# %%
exercises.task("hamming")

# %% language="cuda"
# #include "common/packed.cuh"
#
# // A block of one warp for each row. A row has k bits, and starts on a new word.
# __global__ void hamming(const uint32_t* query, const uint32_t* rows, int* distances, int k) {
#   const int words = ceil_div(k, 32), lane = threadIdx.x;
#   const uint32_t* row = rows + blockIdx.x * words;
#
#   int differ = 0;
#   // Count this lane's share of the bits that differ.
#
#   // Add up the lanes' counts.
#   for (int distance = 16; distance >= 1; distance /= 2) {
#     differ += __shfl_xor_sync(ALL_LANES, differ, distance);
#   }
#   if (lane == 0) distances[blockIdx.x] = differ;
# }

# %%
exercises.check("hamming")

# %% [markdown]
# ## The ladder
#
# From a kernel like yours to the fastest is a [ladder](../docs/glossary.md#ladder) of seven rungs.
# Each is a short file that adds one idea to the one below, so open two side by side.
#
# | rung | what it adds |
# |---|---|
# | [1. naive](../kernels/gemm_b1/01_naive.cu) | one thread for each result, with `__popc` |
# | [2. tiled](../kernels/gemm_b1/02_tiled.cu) | a block shares its rows through shared memory |
# | [3. mma_xor](../kernels/gemm_b1/03_mma_xor.cu) | the tensor cores' XOR instruction |
# | [4. mma_and](../kernels/gemm_b1/04_mma_and.cu) | AND in its place, and the rule above |
# | [5. pipelined](../kernels/gemm_b1/05_pipelined.cu) | swizzled tiles, loaded two steps ahead |
# | [6. wgmma](../kernels/gemm_b1/06_wgmma.cu) | Hopper's TMA and wgmma |
# | [7. tuned](../kernels/gemm_b1/07_tuned.cu) | tiles fit the shape; writing overlaps computing |
#
# [TMA](../docs/glossary.md#tma) is a copy engine, and [wgmma](../docs/glossary.md#wgmma) multiplies
# straight from [shared memory](../docs/glossary.md#shared-memory). Lessons 11 and 12 teach them,
# and here you need only their names.
#
# The chart's title gives M x N x K. In orange is **cuBLASLt**, NVIDIA's own GEMM library, working
# on a byte for each bit. The **ceiling** is the most that this card could do on this problem.

# %%
lk.show(h100.only("8192 x 8192 x 8192"), highlight="tuned")

# %% [markdown]
# Rungs 4 and 5 use the same instruction on the same [tiles](../docs/glossary.md#tile), yet rung 5
# is much faster. A [block](../docs/glossary.md#block) walks along K in **steps** of 1,024 bits.
# Rung 4 loads a step and then multiplies it, so it waits at every step. Rung 5 has the next two
# steps on their way while it multiplies. The upper picture shows that.
#
# The lower one shows a step's rows in shared memory, in **chunks** of 16 bytes. Both rungs keep a
# column in different [banks](../docs/glossary.md#bank): rung 4 [pads](../docs/glossary.md#padding)
# each row, and rung 5 [swizzles](../docs/glossary.md#swizzle) it.

# %%
from labkit.labs import gemm_b1

gemm_b1.rungs_4_and_5()

# %% [markdown]
# ## Which limit?
#
# The ladder's ceiling is lower than the `wgmma` bar in the first chart. A kernel can be no quicker
# than its arithmetic, but also no quicker than the memory that it must read and write.
#
# **Guess:** at 8192 x 8192 x 8192, A and B take 8 MiB each. How large is the result?
#
# - **(a)** 8 MiB.
# - **(b)** 64 MiB.
# - **(c)** 256 MiB.

# %%
exercises.guess("size_of_the_result", "?")

# %%
roofline = gemm_b1.predict(gemm_b1.Params(m=8192, n=8192, k=8192, kernel="tuned"))
computing_us = roofline.operations / roofline.instruction_rate / 1e6
moving_us = roofline.nbytes / roofline.memory_gb_per_s / 1e3

exercises.folded(
    "After you have guessed: the least times, predicted from an H100's rates",
    f"To compute: {computing_us:.0f} microseconds.",
    f"To move all {roofline.nbytes / 2**20:.0f} MiB: {moving_us:.0f} microseconds.",
)

# %% [markdown]
# The longer of those two times sets the ceiling. Rung 6 computes a tile and then writes it, so it
# pays for both. Rung 7 does the two at once.
#
# A **roofline** draws that for every problem. Along the bottom is how many operations a problem
# does for each byte that it moves. With few, it lies on the slope, and waits for memory. With many,
# it lies on the flat roof, and waits for arithmetic.

# %%
roofline

# %% [markdown]
# ## Which tile?
#
# A block works on one tile of the result at a time. For each step along K, a tile of 128 x 256
# loads 128 + 256 = 384 rows, and makes 32,768 products of them. A tile of 64 x 32 loads a quarter
# as many rows, and makes only a sixteenth of the products. So large tiles waste the least.
#
# An H100 has 132 [multiprocessors](../docs/glossary.md#multiprocessor), and each takes one tile at
# a time.
#
# **Guess:** the result is 64 x 4096. Which tile is the quickest?
#
# - **(a)** 128 x 256.
# - **(b)** 128 x 128.
# - **(c)** 64 x 32.

# %%
exercises.guess("tile_for_few_rows", "?")

# %%
from labkit.bench.suites.gemm_b1 import TILE_SHAPES, tile_case

by_tile = h100.only(*map(tile_case, TILE_SHAPES))
exercises.folded("After you have guessed: that shape, between two others", by_tile)

# %% [markdown]
# No tile is best for every shape, so rung 7 estimates the time with each, and takes the quickest.
# It has three more choices to make:
#
# - If the result is too small for any tile to fill the card, it cuts K into **parts**, and each
#   block adds its part to the result. Sums of integers are the same in any order, so that changes
#   no answer.
# - Someone must count each row's ones. A tile can count its own rows while it waits for memory. But
#   where many tiles share each row, the rows are **counted once**, beforehand.
# - For a few short rows, it uses [no pipeline](../kernels/gemm_b1/direct.cu) at all.
#
# **Your turn.** The lab draws the roofline, and the result cut into tiles. Predict each of these,
# and then try it:
#
# 1. Set "kernel" to "pipelined". Click chunk 0 of row 3 in the padded tile. Where is it in the
#    swizzled one?
# 2. Set "kernel" to "tuned", and "K: bits" to `65536`. Which limit holds now? Press the button:
#    does rung 7 still gain as much on rung 6?
# 3. Keep that K, and set "M: patches" to `64` and "N: patches" to `256`. How does rung 7 find work
#    for the whole card?
#
# On a GPU, the button makes descriptors of your shape from the photograph, checks every rung on
# them, and times them all. Without one, it estimates the chosen rung's time, simulates the shape's
# last tile, and shows the nearest recorded shape. Any shape will do, even 5001 x 7003 x 12345,
# whose rows start in the middle of a byte.

# %%
gemm_b1.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# 1. In place 3 of its row. The swizzle XORs the row into the place, and `0 ^ 3` is 3.
# 2. Arithmetic. There is eight times as much of it, and the result is no larger. So writing the
#    result matters less, and rung 7 gains less by hiding it.
# 3. Even with tiles of 64 x 32, there are only 8. So it cuts K into 16 parts, which gives work to
#    128 blocks.
#
# </details>
#
# ## Exercises
#
# The H100's assembler builds XOR from two ANDs, with no counts of ones. Do the same yourself. The
# fragments are already loaded for you.

# %%
exercises.task("xor_by_and")

# %% language="cuda"
# #include "common/mma.cuh"
#
# // One warp. A and B hold each lane's fragments, for each step of 256 bits along K.
# __global__ void xor_by_and(const uint32_t (*A)[32][4], const uint32_t (*B)[32][2], int (*C)[4],
#                            int steps) {
#   int c[4] = {};
#   for (int step = 0; step < steps; ++step) {
#     const auto& a = A[step][lane_id()];
#     const auto& b = B[step][lane_id()];
#     mma_xor_popc(c, a, b);
#   }
#   for (int i = 0; i < 4; ++i) C[lane_id()][i] = c[i];
# }

# %%
exercises.check("xor_by_and")

# %% [markdown]
# ## To think about
#
# Rung 7 keeps finished counts in 16 bits. With K = 65536 a count can be 65536, which does not fit.
# How does it still get the right answer?
#
# <details><summary>Answer</summary>
#
# Rows with x and y ones share at most min(x, y) of them, and at least x + y - K. Those bounds are
# at most K / 2 apart, so the low 16 bits pick out one count between them. See `restore` in
# [parking.cuh](../kernels/gemm_b1/parking.cuh).
#
# </details>
#
# ## The same in CuTe C++
#
# The atoms of rungs 3 and 4 are these. Both compile for an H100, which is how the slow one gets in.
#
# ```cpp
# #include <cute/tensor.hpp>
# using namespace cute;
#
# using XorAtom = MMA_Atom<SM80_16x8x256_S32U1U1S32_TN_XORPOPC>;
# using AndAtom = MMA_Atom<SM80_16x8x256_S32U1U1S32_TN_ANDPOPC>;
#
# // Rung 4's block: 2 x 4 warps.
# auto mma = make_tiled_mma(AndAtom{}, Layout<Shape<_2, _4, _1>>{});
# ```
#
# [docs/gemm.md](../docs/gemm.md) lists every option of `lk.gemm_b1`.
#
# **To change this lesson:** labkit's source has its text in `notebooks/src/07_one_bit_gemm.py`; its
# lab in `labkit/labs/gemm_b1.py`; its exercises in `labkit/exercises/lesson_07.py`; and its kernels
# in `kernels/gemm_b1/` and `kernels/ceilings/`.
#
# **Next:** [08. FP8 numbers](08_fp8_numbers.ipynb), where eight bits must hold a float. To stay
# with single bits, go to [10. Your own fused kernel](10_fused_kernel.ipynb).
