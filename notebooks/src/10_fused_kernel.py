# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 10. Your own fused kernel
#
# - **You need:** [06. Tensor-core fragments](06_tensor_core_fragments.ipynb) and
#   [07. 1-bit GEMM](07_one_bit_gemm.ipynb).
# - **It takes:** about 60 minutes.
# - **With no GPU:** your kernels run on the simulator, and the speeds are those recorded on an
#   H100.
#
# A layer of a binary neural network is a 1-bit GEMM, and then a **threshold**: each count becomes
# one bit again. Done as two kernels, the counts go out to memory as int32, only to be read back and
# thrown away. A **fused** kernel applies the threshold while the counts are still in registers.
#
# **Guess:** the arithmetic is the same. How much quicker can it be, with M, N and K all 8192?

# %%
import math

import matplotlib.pyplot as plt
import numpy as np

import labkit as lk
from labkit.bench import recorded
from labkit.bench.suites.gemm_b1 import FUSED_CASE

record = recorded("gemm_b1")
operations, count_bytes = 2 * 8192**3, 4 * 8192**2
gemm_us = operations / record.value("8192 x 8192 x 8192", "tuned") / 1e6
fused_us = operations / record.value(FUSED_CASE, "one threshold") / 1e6
reread_us = count_bytes / record.value("memory, read plus written", "device copy") / 1e3
gain = (gemm_us + reread_us) / fused_us
assert gain > 1.3 and count_bytes == 256 * 2**20

figure, axes = plt.subplots(figsize=(8, 2.5), dpi=90, layout="constrained")
axes.barh(["fused", "two kernels"], [fused_us, gemm_us], color="#0072B2", label="GEMM, recorded")
second = "threshold kernel, predicted at a device copy's rate"
axes.barh("two kernels", reread_us, left=gemm_us, color="#E69F00", hatch="//", label=second)
axes.set(title=f"Fused is about {gain:.1f} times quicker", xlabel="microseconds")
figure.legend(loc="outside lower center", ncols=2, frameon=False)
plt.show()
print(record.provenance)

# %% [markdown]
# The fused kernel writes 8 MiB of bits. The other route writes 256 MiB of counts, and reads them
# all back. You will now build a fused kernel in three steps.
#
# ## The problem
#
# A is M rows of K bits, and B is N rows. Bit (i, j) of the result is 1 if row i of A and row j of B
# differ in at least `threshold` places. Each row is stored as 32-bit **words**, lowest bit first. M
# and N are awkward on purpose, since a kernel's mistakes live at its edges.

# %%
from labkit.cuda import gpu_available, to_cpu

m, n, k = 50, 90, 512
words, threshold = k // 32, k // 2

rng = np.random.default_rng(0)
a_bits, b_bits = rng.integers(0, 2, (m, k)), rng.integers(0, 2, (n, k))


def as_words(bits):
    """Each row as uint32 words, filled up with zeros."""
    filled = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 32)))
    return lk.pack(filled, "uint1").words().reshape(len(bits), -1)


a, b = as_words(a_bits), as_words(b_bits)
true_distances = (a_bits[:, None] != b_bits).sum(axis=2, dtype=np.int32)  # (M, N)
true_words = as_words(true_distances >= threshold)  # (M, 3)


def try_kernel(kernel, grid, block, expected, *scalars, operands=(a, b)):
    """Run kernel(a, b, out, *scalars) wherever this machine can, and check `out`."""
    out = ~expected  # wrong in every bit, until the kernel writes it
    run = kernel.simulate(grid, block, (*operands, out, *scalars))
    assert not run.problems, run
    np.testing.assert_array_equal(out, expected)
    if gpu_available():
        out = ~expected
        kernel.launch(grid, block, (*operands, out, *scalars))
        np.testing.assert_array_equal(out, expected)
    print("Right on the simulator" + (", and on the GPU." if gpu_available() else "."))
    return run


# %% [markdown]
# ## Step 1: count
#
# `try_kernel` will check each of our kernels against NumPy. Start with one thread for each result.
# `__popc` counts a word's ones, so an XOR and a popcount compare 32 bits.

# %% language="cuda"
# #include "common/types.cuh"
#
# __global__ void distances(const uint32_t* a, const uint32_t* b, int* out, int n, int words) {
#   const int row = blockIdx.y, col = blockIdx.x * WARP_SIZE + threadIdx.x;
#   if (col >= n) return;
#
#   int distance = 0;
#   for (int word = 0; word < words; ++word) {
#     distance += __popc(a[row * words + word] ^ b[col * words + word]);
#   }
#   out[row * n + col] = distance;
# }

# %%
words_across = math.ceil(n / 32)
step_1 = try_kernel(distances, (words_across, m), 32, true_distances, n, words)
step_1

# %% [markdown]
# The simulator puts each line's cost under it. A **request** is one warp's load or store, and a
# **sector** is the 32 bytes that global memory moves at once. Two things are wasteful. The lanes
# read different rows of B, so each fetches a sector to use 4 bytes of it. And every result takes 32
# bits, of which the next layer wants one.
#
# ## Step 2: threshold and pack
#
# The ending of a GEMM, between the last sum and the store, is its **epilogue**. Ours must turn 32
# lanes' answers into one word.
#
# **Guess:** what goes wrong if each lane runs `out[word] |= answer << lane`?
#
# <details><summary>Answer</summary>
#
# All 32 read the old word, and then all 32 write theirs, so one lane's bit survives: a race.
#
# </details>
#
# A **ballot** does it properly. `__ballot_sync` gives every lane a word whose bit i is lane i's
# answer. Every lane must take part, so a lane past the edge no longer returns early: it votes no.

# %% language="cuda"
# #include "common/types.cuh"
#
# __global__ void fused_ballot(const uint32_t* a, const uint32_t* b, uint32_t* out, int n,
#                              int words, int threshold) {
#   const int row = blockIdx.y, col = blockIdx.x * WARP_SIZE + threadIdx.x;
#
#   int distance = 0;
#   for (int word = 0; col < n && word < words; ++word) {
#     distance += __popc(a[row * words + word] ^ b[col * words + word]);
#   }
#   const uint32_t bits = __ballot_sync(ALL_LANES, col < n && distance >= threshold);
#   if (threadIdx.x == 0) out[row * gridDim.x + blockIdx.x] = bits;
# }

# %%
step_2 = try_kernel(fused_ballot, (words_across, m), 32, true_words, n, words, threshold)
step_2

# %% [markdown]
# ## Step 3: tensor cores
#
# `mma_xor_popc`, from [common/mma.cuh](../kernels/common/mma.cuh), compares 16 rows of A with 8
# rows of B over 256 bits, in one instruction. Four side by side give 16 x 32 results: a word for
# each row.
#
# But a ballot no longer fits, since a lane does not hold one column. Here is who holds which count.
# Lane `4 * group + member` has columns `2 * member` and the next, in rows `group` and `group + 8`.

# %%
lk.show(lk.atom("SM80_16x8x256_S32U1U1S32_TN_XORPOPC").fragments("c"))

# %% [markdown]
# So a row's 32 bits lie in four neighbouring lanes, eight in each. Each lane puts its own in place,
# and two **shuffles**, which read another lane's register, OR the four together.

# %% language="cuda"
# #include "common/mma.cuh"
#
# // Past an edge both operands are zeros, which do not differ.
# __device__ uint32_t word_at(const uint32_t* matrix, int rows, int words, int row, int word) {
#   return row < rows && word < words ? matrix[row * words + word] : 0;
# }
#
# __global__ void fused_mma(const uint32_t* a, const uint32_t* b, uint32_t* out, int m, int n,
#                           int words, int threshold) {
#   const int top = blockIdx.y * MMA_M + lane_group(), first_col = blockIdx.x * 32;
#
#   // The product. One fragment of A serves four MMAs.
#   int distance[4][4] = {};
#   for (int first = 0; first < words; first += 8) {
#     const int word = first + lane_member();
#     const uint32_t a_fragment[4] = {
#         word_at(a, m, words, top, word), word_at(a, m, words, top + 8, word),
#         word_at(a, m, words, top, word + 4), word_at(a, m, words, top + 8, word + 4)};
#     for (int j = 0; j < 4; ++j) {
#       const int col = first_col + j * MMA_N + lane_group();
#       const uint32_t b_fragment[2] = {word_at(b, n, words, col, word),
#                                       word_at(b, n, words, col, word + 4)};
#       mma_xor_popc(distance[j], a_fragment, b_fragment);
#     }
#   }
#
#   // The epilogue, for each of this lane's two rows.
#   for (int half = 0; half < 2; ++half) {
#     uint32_t bits = 0;
#     for (int j = 0; j < 4; ++j) {
#       for (int i = 0; i < 2; ++i) {
#         const int bit = j * MMA_N + 2 * lane_member() + i;
#         if (first_col + bit < n && distance[j][2 * half + i] >= threshold) bits |= 1u << bit;
#       }
#     }
#     bits |= __shfl_xor_sync(ALL_LANES, bits, 1);
#     bits |= __shfl_xor_sync(ALL_LANES, bits, 2);
#     const int row = top + 8 * half;
#     if (lane_member() == 0 && row < m) out[row * gridDim.x + blockIdx.x] = bits;
#   }
# }

# %%
rows_down = math.ceil(m / 16)
step_3 = try_kernel(fused_mma, (words_across, rows_down), 32, true_words, m, n, words, threshold)

loads, written = [], []
for run in (step_1, step_2, step_3):
    loads.append(sum(site.cost for site in run.sites(op="load")))
    written.append(sum(s.width * (s.addresses >= 0).sum() for s in run.sites(op="store")))
    print(f"{run.name:>12}: {loads[-1]:6,} sectors loaded, {written[-1]:6,} bytes stored")
assert written[0] == 30 * written[1] == 30 * written[2]
assert loads[2] < loads[1] / 10

# %% [markdown]
# These are simulated counts, not times. Step 2 cut the stores 30-fold (32-fold, but for the ragged
# edge), and step 3 cut the loads more than tenfold, since each word that it loads meets many rows.
#
# ## Chain the layers
#
# The result has the very form of the operand A: rows of words. So it can go straight into the next
# layer, and no int32 matrix ever exists. `lk.gemm_b1` does this when given a `threshold`, one
# number or one for each column. Here are three layers, beside plain NumPy and your kernel.

# %%
device = "gpu" if gpu_available() else "cpu"
x, expected = lk.pack(a_bits, "uint1").to(device), a_bits

for width in (256, 128, 64):
    inputs, weights = expected, rng.integers(0, 2, (width, expected.shape[1]))
    half = inputs.shape[1] // 2
    expected = (inputs[:, None] != weights).sum(axis=2) >= half

    x = lk.gemm_b1(x, lk.pack(weights, "uint1").to(device), threshold=half)
    assert np.array_equal(to_cpu(x.unpack()), expected)
    print(f"{inputs.shape} -> {x.shape}: {x.nbytes:,} bytes, where int32 takes {4 * x.size:,}.")

    operands = as_words(inputs), as_words(weights)
    sizes = m, width, operands[0].shape[1], half
    try_kernel(
        fused_mma, (width // 32, rows_down), 32, as_words(expected), *sizes, operands=operands
    )

# %% [markdown]
# On an H100, that call runs the kernel in the first chart. Its epilogue,
# [bit_writer.cuh](../kernels/gemm_b1/bit_writer.cuh), has the same job as yours. The rest of its
# speed is the ladder of lesson 07.
#
# ## Search with one bit a value
#
# An **embedding** is a vector that stands for a picture or a text, made so that similar things
# point in similar directions. A search finds a query's **nearest neighbours**: the vectors at the
# smallest angle, which is the largest cosine.
#
# Draw random planes through the data, and keep one bit for each: on which side does the vector lie?
# Two vectors at a small angle are seldom parted by a plane, so their **codes** differ in few bits,
# and the search becomes a 1-bit GEMM. [`lk.nearest`](../docs/nearest.md) runs it, and returns only
# each query's nearest rows.
#
# The vectors here are 10,000 patches of the photograph in lesson 07, of 576 pixels each. The first
# three serve as queries, so each should find itself first.

# %%
from labkit.labs import neighbours

vectors = neighbours.patch_vectors()
planes = rng.standard_normal((vectors.shape[1], 256))
codes = lk.pack(vectors @ planes > 0, "uint1").to(device)

found = lk.nearest(codes[:3], codes, k=5)
assert found.indices[:, 0].tolist() == [0, 1, 2]
for rows, bits_apart in zip(found.indices.tolist(), found.distances.tolist(), strict=True):
    print(f"rows {rows} differ in {bits_apart} bits")

# %% [markdown]
# Are those the true neighbours? **Recall** is the share of the true ten that a search finds. To
# **rerank** is to take a shortlist by the codes, and order just that in float32.
#
# **Guess:** 256 bits are 72 times smaller than 576 floats. What recall is left?

# %%
from labkit.ops.neighbours import compare_searches

report = compare_searches(vectors, bits=256, shortlist=100)
assert report.footprint.float_bytes == 72 * report.footprint.code_bytes
assert report.recall < 0.8 and report.reranked_recall > 0.9
report

# %% [markdown]
# The codes alone miss many neighbours, yet nearly all are on the shortlist, which is 1% of the
# data. So keep the codes in fast memory and the floats on disk. On a CPU the gain is mainly in
# memory, since NumPy's float product is highly tuned and its popcount is not. The speed comes from
# tensor cores, and from fusing again.
#
# For 1,024 queries and a million rows, the distances would take 4 GiB. So the epilogue of
# `lk.nearest` stores only the least distance in each group of rows. The ten nearest rows must lie
# in the ten best groups, and a second kernel looks at just those.

# %%
from labkit.bench.suites.nearest import MAIN_CASE, OURS, PEER

searches = recorded("nearest")
for name in (OURS, PEER):
    print(f"{name}: {searches.value(MAIN_CASE, name):,.0f} microseconds")
print(searches.provenance)

# %% [markdown]
# Longer codes take more memory and time. Here is what they do for recall.

# %%
lengths = (32, 64, 128, 256, 512, 1024)
reports = [compare_searches(vectors, bits) for bits in lengths]

figure, axes = plt.subplots(figsize=(6, 3), dpi=80, layout="constrained")
axes.plot(lengths, [r.reranked_recall for r in reports], "s-", color="#0072B2", label="reranked")
axes.plot(lengths, [r.recall for r in reports], "o-", color="#E69F00", label="codes alone")
axes.set_xscale("log", base=2)
axes.set_xticks(lengths, map(str, lengths))
axes.set(xlabel="bits an item", ylabel="recall of the 10 nearest", ylim=(0, 1.03))
axes.legend(loc="lower right")
plt.show()

# %% [markdown]
# **Your turn.** Search your own data. Save a matrix with one row for each item, as in
# `np.save("embeddings.npy", matrix)`, and type its path. With the box empty, the patches are used.
# Up to 200 of the rows serve as queries. The file is read in blocks, so it may be larger than your
# memory.

# %%
neighbours.lab()

# %% [markdown]
# ## Exercises
#
# Edit a kernel and run its cell, then the check below it. The check
# [simulates](../docs/simulator.md) several sizes on the CPU, and shows the smallest that fails.

# %%
from labkit import exercises

exercises.task("ragged_distances")

# %% language="cuda"
# #include "common/packed.cuh"
#
# // One thread for each result. Rows of k bits follow each other with no gap, as lk.pack lays them.
# __global__ void ragged_distances(const uint8_t* a, const uint8_t* b, int* out, int m, int n,
#                                  int k) {
#   const int row = blockIdx.y, col = blockIdx.x * WARP_SIZE + threadIdx.x;
#   if (col >= n) return;
#
#   int distance = 0;
#   for (int bit = 0; bit < k; bit += 32) {
#     const uint32_t a_word = load_32_bits(a, ceil_div(m * k, 8), row * k + bit);
#     const uint32_t b_word = load_32_bits(b, ceil_div(n * k, 8), col * k + bit);
#     distance += __popc(a_word ^ b_word);
#   }
#   out[row * n + col] = distance;
# }

# %%
exercises.check("ragged_distances")

# %%
exercises.task("fused_tiled")

# %% language="cuda"
# #include "common/types.cuh"
#
# // Step 2, with 32 rows of B staged in shared memory. A block is 32 x 8 threads.
# __global__ void fused_tiled(const uint32_t* a, const uint32_t* b, uint32_t* out, int m, int n,
#                             int words, int threshold) {
#   __shared__ uint32_t tile[32][32];
#   const int lane = threadIdx.x, first_col = blockIdx.x * 32, row = blockIdx.y * 8 + threadIdx.y;
#
#   int distance = 0;
#   for (int first = 0; first < words; first += 32) {
#     for (int i = threadIdx.y; i < 32; i += 8) {
#       const bool inside = first_col + i < n && first + lane < words;
#       tile[i][lane] = inside ? b[(first_col + i) * words + first + lane] : 0;
#     }
#     __syncthreads();  // the tile is whole before anyone reads it
#     for (int word = first; row < m && word < min(first + 32, words); ++word) {
#       distance += __popc(a[row * words + word] ^ tile[lane][word - first]);
#     }
#   }
#
#   const uint32_t bits = __ballot_sync(ALL_LANES, first_col + lane < n && distance >= threshold);
#   if (lane == 0 && row < m) out[row * gridDim.x + blockIdx.x] = bits;
# }

# %%
exercises.check("fused_tiled")

# %%
exercises.task("fused_and")

# %% language="cuda"
# #include "common/mma.cuh"
#
# __device__ uint32_t word_at(const uint32_t* matrix, int rows, int words, int row, int word) {
#   return row < rows && word < words ? matrix[row * words + word] : 0;
# }
#
# // Step 3, with the AND instruction. a_ones and b_ones hold each row's count of ones.
# __global__ void fused_and(const uint32_t* a, const uint32_t* b, const int* a_ones,
#                           const int* b_ones, uint32_t* out, int m, int n, int words,
#                           int threshold) {
#   const int top = blockIdx.y * MMA_M + lane_group(), first_col = blockIdx.x * 32;
#   int both[4][4] = {};
#   for (int first = 0; first < words; first += 8) {
#     const int word = first + lane_member();
#     const uint32_t a_fragment[4] = {
#         word_at(a, m, words, top, word), word_at(a, m, words, top + 8, word),
#         word_at(a, m, words, top, word + 4), word_at(a, m, words, top + 8, word + 4)};
#     for (int j = 0; j < 4; ++j) {
#       const int col = first_col + j * MMA_N + lane_group();
#       const uint32_t b_fragment[2] = {word_at(b, n, words, col, word),
#                                       word_at(b, n, words, col, word + 4)};
#       mma_and_popc(both[j], a_fragment, b_fragment);
#     }
#   }
#
#   for (int half = 0; half < 2; ++half) {
#     const int row = top + 8 * half;
#     uint32_t bits = 0;
#     for (int j = 0; j < 4; ++j) {
#       for (int i = 0; i < 2; ++i) {
#         const int bit = j * MMA_N + 2 * lane_member() + i, col = first_col + bit;
#         if (row >= m || col >= n) continue;
#         const int distance = both[j][2 * half + i];
#         if (distance >= threshold) bits |= 1u << bit;
#       }
#     }
#     bits |= __shfl_xor_sync(ALL_LANES, bits, 1);
#     bits |= __shfl_xor_sync(ALL_LANES, bits, 2);
#     if (lane_member() == 0 && row < m) out[row * gridDim.x + blockIdx.x] = bits;
#   }
# }

# %%
exercises.check("fused_and")

# %%
exercises.task("nearest_row")

# %% language="cuda"
# #include "common/types.cuh"
#
# // One warp for each row of A. B has at most 65,536 rows, of fewer than 32,768 bits.
# __global__ void nearest_row(const uint32_t* a, const uint32_t* b, int* nearest, int n,
#                             int words) {
#   const int row = blockIdx.x, lane = threadIdx.x;
#
#   int best = 0x7fffffff;  // a distance in the upper half, and its row of B in the lower
#   for (int col = lane; col < n; col += WARP_SIZE) {
#     int distance = 0;
#     for (int word = 0; word < words; ++word) {
#       distance += __popc(a[row * words + word] ^ b[col * words + word]);
#     }
#     best = min(best, distance << 16 | col);
#   }
#   if (lane == 0) nearest[row] = best & 0xffff;
# }

# %%
exercises.check("nearest_row")

# %% [markdown]
# ## The same in CuTe C++
#
# CUTLASS builds a kernel from the same two parts, a main loop and an epilogue. In CuTe, the step
# from "my i-th count" to "its row and column" is a partition of a tensor of coordinates:
#
# ```cpp
# #include <cute/tensor.hpp>
# using namespace cute;
#
# auto mma = make_tiled_mma(SM80_16x8x256_S32U1U1S32_TN_XORPOPC{});
# auto my_share = mma.get_slice(threadIdx.x);
# Tensor coordinates = my_share.partition_C(make_identity_tensor(Shape<_16,_32>{}));
# Tensor counts = make_tensor<int>(shape(coordinates));  // 16 registers, for the main loop to fill
#
# uint32_t bits[2] = {};  // this lane's part of its two rows, before the shuffles
# for (int i = 0; i < size(counts); ++i) {
#   const int row = get<0>(coordinates(i)), column = get<1>(coordinates(i));
#   bits[row / 8] |= uint32_t{counts(i) >= threshold} << column;
# }
# ```
#
# **To change this lesson:** labkit's source has its text in `notebooks/src/10_fused_kernel.py`; its
# lab in `labkit/labs/neighbours.py`; its exercises in `labkit/exercises/lesson_10.py`; and its
# kernels in `kernels/gemm_b1/` and `kernels/nearest/`.
#
# **Next:** [11. TMA and barriers](11_tma_and_barriers.ipynb), where the hardware copies your tiles.
