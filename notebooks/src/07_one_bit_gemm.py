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
# - **It takes:** about 50 minutes.
# - **With no GPU:** it all runs, and the speeds are those recorded on an H100.
#
# A **GEMM** is a matrix product: each of the M rows of A meets each of the N rows of B, over K
# values. When the values are single bits, "multiply and add" becomes "combine and count the ones",
# a **popcount**. Tensor cores offer two ways to combine, AND and XOR. To a circuit they are about
# equally hard.
#
# Here is each in a loop on an H100, in **TOP/s**: 10¹² operations a second, with one multiply-add
# counted as two. `mma.sync` is the instruction of lesson 06, and `wgmma` a larger one that the H100
# added. The first bar uses no tensor core, and is calculated from the card's clock.

# %%
import numpy as np

import labkit as lk
from labkit.bench import recorded

h100 = recorded("gemm_b1")
loops = h100.only("one instruction in a loop")
lk.show(loops, highlight="mma.sync XOR")

# %%
rate = {found.name: found.value for found in loops.measurements}
slowdown = rate["mma.sync AND"] / rate["mma.sync XOR"]
assert slowdown > 4
print(f"XOR is {slowdown:.1f} times slower than AND.")

# %% [markdown]
# **Guess:** why? And if it is XOR that you need, are you stuck with it? First, see what XOR is good
# for.
#
# ## Real data, at one bit a value
#
# To find the same spot in two photographs, describe each small patch by a string of yes-or-no
# questions: *is this pixel brighter than that one?* The answers are a **binary descriptor**. They
# hardly change with the lighting, so matching patches differ in few bits. The number of bits that
# differ, popcount(a XOR b), is the **Hamming distance**.

# %%
from labkit.labs import patches

first = patches.patches(patches.photograph(), 1024)  # (1024, 576) pixels
second = patches.patches(patches.second_photograph(), 1024)  # darker, noisy and a pixel off
this, that = patches.pixel_pairs(128)

b = lk.pack(first[:, this] > first[:, that], "uint1")
a = lk.pack(second[:, this] > second[:, that], "uint1")
assert a.nbytes == 1024 * 128 // 8
lk.show(a, words=2, misread=False)

# %% [markdown]
# One call compares every patch of the second picture with every patch of the first. These operands
# are NumPy's, so it runs on the CPU; after `a.to("gpu")` the same call runs a CUDA kernel.

# %%
import matplotlib.pyplot as plt

distances = lk.gemm_b1(a, b, op="xor")  # (1024, 1024) int32
nearest = distances.argmin(axis=1)

corners = patches.corners(1024)
found = np.abs(corners[nearest] - corners).max(axis=1) <= 3  # within three pixels
assert found.mean() > 0.9 and abs(distances.mean() - 64) < 4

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
# ## The smallest case
#
# Take two rows of eight bits. Where they differ, exactly one of them has a 1. Where both are 1,
# they have two between them. So their ones add up to `differ + 2 * both`.

# %%
x = lk.pack([[1, 1, 1, 0, 1, 0, 0, 1]], "uint1")
y = lk.pack([[1, 0, 1, 1, 0, 0, 0, 1]], "uint1")

ones = int(x.unpack().sum() + y.unpack().sum())
differ, both, dot = (lk.gemm_b1(x, y, op).item() for op in ("xor", "and", "dot"))

assert differ == ones - 2 * both
assert dot == 8 - 2 * differ
print(f"{ones=}, {both=}, {differ=}, {dot=}")

# %% [markdown]
# That answers the second question: **one AND product is enough for XOR**, given each row's count of
# ones. Counting is (M + N) K work, nothing beside the product's M N K. It gives `"dot"` too, the
# dot product of a binary neural network, in which bit 1 means +1 and bit 0 means -1.

# %%
a_ones, b_ones = a.unpack().sum(axis=1, dtype=int), b.unpack().sum(axis=1, dtype=int)
from_and = a_ones[:, None] + b_ones[None, :] - 2 * lk.gemm_b1(a, b, op="and")
assert np.array_equal(from_and, distances)
print(f"AND and the row counts give all {distances.size:,} distances.")

# %% [markdown]
# ## What the GPU really runs
#
# CUDA compiles to **PTX**, a portable assembly language, and that to **SASS**, the instructions of
# one generation of cards. PTX promises the XOR form on every card from the A100 on. It does not
# promise that the hardware has it. The compiler needs no GPU, so ask it. `BMMA` is the 1-bit
# tensor-core instruction.

# %%
from labkit.cuda import count_opcodes, nvrtc_available

ONE_MMA = """
#include "common/mma.cuh"

extern "C" __global__ void one_mma(const uint32_t (*a)[4], const uint32_t (*b)[2], int (*c)[4]) {
  MMA(c[threadIdx.x], a[threadIdx.x], b[threadIdx.x]);
}
"""
xor_mma = lk.Kernel(ONE_MMA, "one_mma", defines={"MMA": "mma_xor_popc"})

if nvrtc_available():
    for card, arch in [("A100", "sm_80"), ("H100", "sm_90")]:
        sass = xor_mma.sass(arch)
        print(f"{card}:")
        print(*(line for line in sass.splitlines() if "BMMA" in line or "CALL" in line), sep="\n")
    assert count_opcodes(xor_mma.sass("sm_80"))["BMMA.168256.XOR.POPC"] == 1
    assert count_opcodes(xor_mma.sass("sm_90"))["BMMA.168256.AND.POPC"] == 2
else:
    print("Skipped: machine code needs NVIDIA's compiler, which this machine lacks.")

# %% [markdown]
# There is the first answer. Hopper, the H100's generation, has no XOR tensor core. Its assembler
# calls a routine that inverts the operands and runs two ANDs, since
# `a XOR b = (a AND NOT b) + (NOT a AND b)`. Moving registers in and out of that routine costs more
# than the two products do.
#
# ## The ladder
#
# Each **rung** is a short file that adds one idea to the one below. Open two side by side. If
# swizzles are new to you, [lesson 05](05_swizzles.ipynb) explains them.
#
# | rung | what it adds |
# |---|---|
# | [1. naive](../kernels/gemm_b1/01_naive.cu) | one thread for each result, with `__popc` |
# | [2. tiled](../kernels/gemm_b1/02_tiled.cu) | a block shares its rows through shared memory |
# | [3. mma_xor](../kernels/gemm_b1/03_mma_xor.cu) | the tensor cores' XOR instruction |
# | [4. mma_and](../kernels/gemm_b1/04_mma_and.cu) | AND in its place, and the identity above |
# | [5. pipelined](../kernels/gemm_b1/05_pipelined.cu) | swizzled tiles, loaded two steps ahead |
# | [6. wgmma](../kernels/gemm_b1/06_wgmma.cu) | Hopper's TMA and wgmma |
# | [7. tuned](../kernels/gemm_b1/07_tuned.cu) | tiles fit the shape, and leave during the next |
#
# **TMA** is a copy engine: one thread orders a whole tile, and it arrives swizzled. **wgmma** lets
# four warps multiply tiles straight from shared memory. In orange is **cuBLASLt**, NVIDIA's own
# GEMM library, working on a byte for each bit. The **ceiling** is the most that this card could do
# on this problem. The chart's title gives M x N x K.

# %%
lk.show(h100.only("8192 x 8192 x 8192"), highlight="tuned")

# %% [markdown]
# Rungs 4 and 5 use the same instruction on the same tiles, yet rung 5 is much faster. A block walks
# along K in **steps** of 1,024 bits. Rung 4 loads a step and then multiplies it, so it waits at
# every step. Rung 5 has the next two steps on their way while it multiplies. Both keep a column of
# the tile in different banks: rung 4 pads each row, and rung 5 swizzles it.

# %%
from labkit.labs import gemm_b1

gemm_b1.rungs_4_and_5()

# %% [markdown]
# ## Which limit?
#
# That ceiling is below the wgmma rate in the first chart. A kernel can be no quicker than its
# arithmetic, and no quicker than its memory traffic. A **roofline** draws both limits against the
# number of operations for each byte moved. Under its slope a problem waits for memory, and under
# its roof for arithmetic.
#
# **Guess:** the operands here take 8 MiB each. How large is the result?

# %%
roofline = gemm_b1.predict(gemm_b1.Params(m=8192, n=8192, k=8192, kernel="tuned"))
assert roofline.nbytes == (8 + 8 + 256) * 2**20
assert roofline.limit == "memory" and roofline.ceiling < rate["wgmma AND"]
roofline

# %% [markdown]
# 256 MiB: one bit a value goes in, and 32 come out. Writing them takes longer than computing them.
# Rung 6 computes a tile and then writes it, so it pays for both. Rung 7 does the two at once.
#
# ## Which tile?
#
# A block works on one **tile** of the result at a time. For each step along K, a tile of 128 x 256
# loads 384 rows and makes 32,768 products of them. A tile of 64 x 32 loads a quarter as many rows,
# and makes only a sixteenth of the products. So large tiles waste the least.
#
# **Guess:** an H100 has 132 multiprocessors, and each takes one tile at a time. How many of them
# have work in each of these problems?

# %%
from labkit.bench.suites.gemm_b1 import TILE_SHAPES, tile_case
from labkit.ops.gemm.b1.tiling import Demand, choose_tiling

for m, n, k in TILE_SHAPES:
    tiles = int(np.ceil(m / 128) * np.ceil(n / 256))
    chosen = choose_tiling(Demand(m, n, k), multiprocessors=132)
    print(f"{m} x {n} x {k} has {tiles} large tiles. Rung 7 takes {chosen}.")

# %%
lk.show(h100.only(*map(tile_case, TILE_SHAPES)))

# %% [markdown]
# The first has tiles to spare, so the largest wins. The second leaves most of the card idle until
# its tiles shrink. The third has too few results for any tile, so rung 7 cuts K into parts as well,
# and each block adds its part to the result. Sums of integers are the same in any order, so that
# changes no answer.
#
# The shape also decides who counts the ones. A tile can count its own rows in shared memory, which
# is free while it waits for memory. But where many tiles share each row, counting it once is
# quicker. And for a few short rows, rung 7 uses [no pipeline](../kernels/gemm_b1/direct.cu) at all.
# `choose_tiling` estimates each way, and takes the quickest.
#
# **Your turn.** The roofline and the tiles follow the controls. On a GPU, the button makes
# descriptors of that shape from the photograph, checks every rung on them, and times them all.
# Without one, it simulates the shape's last tile, and shows the nearest recorded shape. Predict
# first, then try:
#
# - The kernel `pipelined`. Click a chunk of the padded tile. Where is it in the swizzled one?
# - K = 65536. Which limit holds now? Does rung 7 still gain as much on rung 6?
# - 5001 x 7003 x 12345, where rows start in the middle of a byte.
# - M = 64, comparing tiles. Which tile does the caption name as you shrink N, and then lengthen K?
# - On a GPU, `"and"`, which needs no row counts. How much do they cost?

# %%
gemm_b1.lab()

# %% [markdown]
# A lab's button is an ordinary call. Here it is for a smaller problem:

# %%
gemm_b1.run(gemm_b1.Params(m=4096, n=4096, k=4096))

# %% [markdown]
# ## Exercises
#
# Edit an answer's cell and run it. Its check tries many inputs, and shows the smallest that fails.
# A `%%cuda` cell holds a kernel: run it, then the check below it, which
# [simulates](../docs/simulator.md) it on the CPU.

# %%
from labkit import exercises

exercises.task("dot_from_and")


# %%
def dot_from_and(both: int, a_ones: int, b_ones: int, k: int) -> int:
    """The dot product of two rows of k values, where bit 1 is +1 and bit 0 is -1."""
    return ...


exercises.check("dot_from_and")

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
