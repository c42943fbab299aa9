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
# - **It takes:** about 150 minutes.
# - **With no GPU:** your kernels run on the simulator, and the speeds are those recorded on an
#   H100.
# - **On a T4:** it all runs on the card.
#
# In this lesson you write a layer of a binary neural network, from an empty kernel up to the
# [tensor cores](../docs/glossary.md#tensor-core). Such a layer is a 1-bit
# [GEMM](../docs/glossary.md#gemm), and then a **threshold**, which makes each count one bit again.
# Here is a tiny one in NumPy. Follow the coloured counts.

# %%
import math

import numpy as np

import labkit as lk
from labkit import exercises
from labkit.viz.sketches import sketch

rng = np.random.default_rng(0)
tiny_a, tiny_b = rng.integers(0, 2, (3, 8)), rng.integers(0, 2, (4, 8))
counts = (tiny_a[:, None] != tiny_b).sum(axis=2)  # row i of A against row j of B

panels = {"A": tiny_a, "B": tiny_b, "bits that differ": counts, "at least 4?": 1 * (counts >= 4)}
sketch(panels, groups=[range(4, 9)])

# %% [markdown]
# Done as two kernels, the counts go out to memory as int32, only to be read back and thrown away. A
# **fused** kernel applies the threshold while the counts are still in
# [registers](../docs/glossary.md#register).
#
# **Guess:** the arithmetic is the same. With M, N and K all 8192, how much quicker is the fused
# kernel on an H100?
#
# - **(a)** By a few percent.
# - **(b)** Two or three times.
# - **(c)** About 32 times, since a bit is a 32nd of an int32.

# %%
exercises.guess("gain_from_fusing", "?")

# %%
from labkit.bench import recorded
from labkit.bench.suites.gemm_b1 import FUSED_CASE

record = recorded("gemm_b1")
operations, count_bytes = 2 * 8192**3, 4 * 8192**2
gemm_us = operations / record.value("8192 x 8192 x 8192", "tuned") / 1e6
fused_us = operations / record.value(FUSED_CASE, "one threshold") / 1e6
reread_us = count_bytes / record.value("memory, read plus written", "device copy") / 1e3
gain = (gemm_us + reread_us) / fused_us

exercises.folded(
    "After you have guessed: the times, in microseconds",
    f"Two kernels: {gemm_us:.0f} for the GEMM, and {reread_us:.0f} (predicted) to read its counts.",
    f"Fused: {fused_us:.0f}, which is {gain:.1f} times quicker.",
    str(record.provenance),
)

# %% [markdown]
# ## The problem
#
# A is M rows of K bits, and B is N rows. Bit (i, j) of the result is 1 if row i of A and row j of B
# differ in at least `threshold` places. That count is their
# [Hamming distance](../docs/glossary.md#hamming-distance). Each row is stored as 32-bit
# [words](../docs/glossary.md#word), lowest bit first, and so is each row of the result.
#
# M and N are awkward on purpose, since a kernel's mistakes live at its edges.

# %%
m, n, k = 50, 90, 512
words, threshold = k // 32, k // 2
a_bits, b_bits = rng.integers(0, 2, (m, k)), rng.integers(0, 2, (n, k))


def as_words(bits):
    """Each row as uint32 words, filled up with zeros."""
    filled = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 32)))
    return lk.pack(filled, "uint1").words().reshape(len(bits), -1)


a, b = as_words(a_bits), as_words(b_bits)
true_distances = (a_bits[:, None] != b_bits).sum(axis=2, dtype=np.int32)
true_words = as_words(true_distances >= threshold)
print(f"In words, A is {a.shape}, B is {b.shape}, and the result is {true_words.shape}.")

# %% [markdown]
# You will get there in three steps. Each starts from an empty body, and reuses what you wrote
# before. Write in the `%%cuda` cell and run it, and then run the check below it. The check
# [simulates](../docs/glossary.md#simulator) several sizes on the CPU, and shows the first that
# fails. If you are stuck, open one hint at a time.
#
# ## Step 1: count
#
# Start with one thread for each result, and no threshold. `x ^ y` has a 1 wherever two words
# differ, and `__popc` counts a word's ones. So the two together compare 32 bits.
#
# The threads come in [blocks](../docs/glossary.md#block) of 32, and each block takes 32 results of
# one row. With blocks of only four threads, the 3 x 6 results of a toy would be shared out like
# this. The second block of each row has two threads to spare.

# %%
block_y, column = np.indices((3, 6))
sketch(
    {"blockIdx.y": block_y, "blockIdx.x": column // 4, "threadIdx.x": column % 4},
    groups=range(4),
)

# %%
exercises.task("distances")

# %% language="cuda"
# #include "common/types.cuh"
#
# // Row r of A starts at a[r * words], and B has n such rows.
# // A block is 32 threads. blockIdx.y is its row of A, and blockIdx.x picks 32 rows of B.
# __global__ void distances(const uint32_t* a, const uint32_t* b, int* out, int n, int words) {
# }

# %%
exercises.check("distances")

# %% [markdown]
# Now run it on the whole problem. `try_kernel` shows how to run a kernel of your own: `simulate`
# and `launch` both take the number of blocks, the threads in a block, and the arguments.
# `yours_or_ours` picks your kernel once it has passed its check, so you can read on before then.

# %%
from labkit.cuda import gpu_available, to_cpu
from labkit.exercises.lesson_10 import yours_or_ours


def try_kernel(kernel, grid, block, expected, *scalars, operands=(a, b)):
    """Run kernel(a, b, out, *scalars) wherever this machine can, and compare `out`."""
    out = ~expected  # wrong in every bit, until the kernel writes it
    run = kernel.simulate(grid, block, (*operands, out, *scalars))
    print(f"Simulated: {(out != expected).sum()} of {out.size:,} wrong.", *run.problems)
    if gpu_available() and not run.problems:
        out = ~expected
        kernel.launch(grid, block, (*operands, out, *scalars))
        print(f"On the GPU: {(out != expected).sum()} wrong.")
    return run


words_across = math.ceil(n / 32)
step_1 = try_kernel(yours_or_ours("distances"), (words_across, m), 32, true_distances, n, words)
exercises.folded("After you have written it: the kernel, with the cost of each line", step_1)

# %% [markdown]
# The simulator puts each line's cost under it, in [requests](../docs/glossary.md#request) and in
# [sectors](../docs/glossary.md#sector) of 32 bytes. Two things are wasteful. Every result takes 32
# bits, of which the next layer wants one. And the [lanes](../docs/glossary.md#lane) read different
# rows of B, so each fetches a whole sector to use 4 bytes of it. Steps 2 and 3 take them in turn.
#
# ## Step 2: threshold and pack
#
# The ending of a GEMM, between the last sum and the store, is its **epilogue**. Ours must turn the
# yes-or-no answers of 32 lanes into one word.
#
# **Guess:** the word starts as 0, and every lane's answer is 1. All 32 lanes run
# `out[word] |= answer << lane`. What is in the word afterwards?
#
# - **(a)** 32 ones.
# - **(b)** 32 ones, but it takes 32 times as long.
# - **(c)** A single 1.

# %%
exercises.guess("or_into_one_word", "?")

# %% [markdown]
# A [warp](../docs/glossary.md#warp) has an instruction for this job, the **ballot**. Every lane
# calls `__ballot_sync(ALL_LANES, answer)`, and every lane gets the same word, whose bit i is lane
# i's answer. (`ALL_LANES` is a mask that names all 32.) Here it is in
# NumPy, for eight lanes. A number is written with bit 0 last, so it reads backwards.

# %%
lane_distances = np.array([5, 2, 4, 7, 1, 3, 0, 6])
answers = 1 * (lane_distances >= 4)
ballot = sum(answer << lane for lane, answer in enumerate(answers))
print(f"The ballot is 0b{ballot:08b}.")
lanes = {"each lane's distance": lane_distances, "its answer: at least 4?": answers}
sketch(lanes, groups=[range(4, 9)], columns=range(8))

# %%
exercises.task("fused_ballot")

# %% language="cuda"
# #include "common/types.cuh"
#
# // The blocks are those of step 1. Each row of `out` has gridDim.x words, one for each block.
# __global__ void fused_ballot(const uint32_t* a, const uint32_t* b, uint32_t* out, int n,
#                              int words, int threshold) {
# }

# %%
exercises.check("fused_ballot")

# %%
kernel = yours_or_ours("fused_ballot")
step_2 = try_kernel(kernel, (words_across, m), 32, true_words, n, words, threshold)

# %% [markdown]
# That is a fused kernel already. It remains to make it load less.
#
# ## Step 3a: count on the tensor cores
#
# `mma_xor_popc(c, a_fragment, b_fragment)`, from [common/mma.cuh](../kernels/common/mma.cuh),
# compares 16 rows of A with 8 rows of B over 8 words. It adds the counts to `int c[4]`. Longer rows
# take one such [MMA](../docs/glossary.md#mma) for every 8 words, all into the same `c`. (Lesson 07
# found this form slow on an H100. It is the simpler one, and a later exercise replaces it by AND.)
#
# Leave the threshold out for now, so that a wrong count is easy to see. Here is each lane's
# [fragment](../docs/glossary.md#fragment), as in lesson 06. `group` is `lane_group()`, and `member`
# is `lane_member()`.
#
# | register | row of the tile | along that row |
# |---|---|---|
# | `a_fragment[0]` | `group` | word `member` |
# | `a_fragment[1]` | `group + 8` | word `member` |
# | `a_fragment[2]` | `group` | word `member + 4` |
# | `a_fragment[3]` | `group + 8` | word `member + 4` |
# | `b_fragment[0]` | `group` | word `member` |
# | `b_fragment[1]` | `group` | word `member + 4` |
# | `c[i]` | `group + 8 * (i / 2)` | column `2 * member + i % 2` |
#
# An MMA always takes a whole tile, even at an edge of the matrix. So load through `word_at`, which
# is given below and returns 0 outside it.

# %%
exercises.task("mma_distances")

# %% language="cuda"
# #include "common/mma.cuh"
#
# // Past an edge both operands are zeros, which do not differ.
# __device__ uint32_t word_at(const uint32_t* matrix, int rows, int words, int row, int word) {
#   return row < rows && word < words ? matrix[row * words + word] : 0;
# }
#
# // A block is one warp. Its tile starts at row 16 * blockIdx.y and column 8 * blockIdx.x of `out`.
# __global__ void mma_distances(const uint32_t* a, const uint32_t* b, int* out, int m, int n,
#                               int words) {
# }

# %%
exercises.check("mma_distances")

# %% [markdown]
# ## Step 3b: fuse again
#
# A word of the result has 32 columns, so a warp now needs four MMAs side by side. But a ballot no
# longer fits, since a lane does not hold one column. Here is who holds the 32 counts of row 0:

# %%
bit_numbers = np.arange(32).reshape(4, 8)
held = [bit_numbers[:, 2 * member : 2 * member + 2] for member in range(4)]
holders = [f"lane {column // 2}" for column in range(8)]
sketch({"bits of row 0": bit_numbers}, held, rows=[f"MMA {j}" for j in range(4)], columns=holders)

# %% [markdown]
# The row's bits lie in the four lanes of one group, eight in each. So each lane sets its own eight
# bits in a word of zeros, and the four words are ORed together.
#
# A [shuffle](../docs/glossary.md#shuffle) lets a lane read another's register:
# `__shfl_xor_sync(ALL_LANES, bits, gap)` gives it the `bits` of lane `lane ^ gap`. Two shuffles are
# enough, with gaps of 1 and 2. Follow them in NumPy, for the first MMA's eight bits. All 32 lanes
# must take part in a shuffle, so do not put one inside an `if`.

# %%
lane = np.arange(4)
bits = np.array([0b00000001, 0b00001100, 0b00000000, 0b10000000])  # two bits from each lane

stages = {"at first": bits}
for gap in (1, 2):
    bits = bits | bits[lane ^ gap]
    stages[f"after gap {gap}"] = bits

in_binary = {name: [[f"{word:08b}"] for word in stage] for name, stage in stages.items()}
sketch(in_binary, groups=[f"{bits[0]:08b}"], rows=[f"lane {each}" for each in lane])

# %%
exercises.task("fused_mma")

# %% language="cuda"
# #include "common/mma.cuh"
#
# // Past an edge both operands are zeros, which do not differ.
# __device__ uint32_t word_at(const uint32_t* matrix, int rows, int words, int row, int word) {
#   return row < rows && word < words ? matrix[row * words + word] : 0;
# }
#
# // A block is one warp. It makes word blockIdx.x of 16 rows of `out`, from row 16 * blockIdx.y on.
# // Each row of `out` has gridDim.x words.
# __global__ void fused_mma(const uint32_t* a, const uint32_t* b, uint32_t* out, int m, int n,
#                           int words, int threshold) {
# }

# %%
exercises.check("fused_mma")

# %% [markdown]
# ## What each step saved
#
# Here are your kernels on the whole problem. These are simulated counts, not times.

# %%
rows_down = math.ceil(m / 16)
kernel = yours_or_ours("fused_mma")
step_3 = try_kernel(kernel, (words_across, rows_down), 32, true_words, m, n, words, threshold)

loads, written = [], []
for run in (step_1, step_2, step_3):
    loads.append(sum(site.cost for site in run.sites(space="global", op="load")))
    stores = run.sites(space="global", op="store")
    written.append(sum(site.width * (site.addresses >= 0).sum() for site in stores))
    print(f"{run.name:>12}: {loads[-1]:6,} sectors loaded, {written[-1]:6,} bytes stored")

# %% [markdown]
# In the lesson's own kernels, step 2 cuts the stores 30-fold. (It would be 32-fold, but for the
# ragged edge.) Step 3 cuts the loads more than tenfold, since each word that it loads meets many
# rows.
#
# ## Chain the layers
#
# The result has the very form of the operand A: rows of words. So it can go straight into the next
# layer, and no int32 matrix ever exists. Here is a network of three layers on your kernel. Beside
# it runs `lk.gemm_b1`, which does the same when given a `threshold`.

# %%
device = "gpu" if gpu_available() else "cpu"
x, expected = lk.pack(a_bits, "uint1").to(device), a_bits

for width in (256, 128, 64):
    inputs, weights = expected, rng.integers(0, 2, (width, expected.shape[1]))
    half = inputs.shape[1] // 2
    expected = (inputs[:, None] != weights).sum(axis=2) >= half  # by NumPy

    x = lk.gemm_b1(x, lk.pack(weights, "uint1").to(device), threshold=half)
    print(f"{inputs.shape} -> {x.shape}: {x.nbytes:,} bytes, where int32 takes {4 * x.size:,}.")
    print(f"lk.gemm_b1: {(to_cpu(x.unpack()) != expected).sum()} wrong.")

    operands = as_words(inputs), as_words(weights)
    sizes = m, width, operands[0].shape[1], half
    try_kernel(kernel, (width // 32, rows_down), 32, as_words(expected), *sizes, operands=operands)
    print()

# %% [markdown]
# On an H100, `lk.gemm_b1` runs the kernel that was timed at the start. Its epilogue,
# [bit_writer.cuh](../kernels/gemm_b1/bit_writer.cuh), has the same job as yours. The rest of its
# speed is the ladder of lesson 07.
#
# This is a good place for a break.
#
# ## Search with one bit a value
#
# An **embedding** is a vector that stands for a picture or a text, made so that similar things
# point in similar directions. A search finds a query's **nearest neighbours**: the vectors at the
# smallest angle, which is the largest cosine.
#
# To get bits from a vector, draw random planes through the data, and keep one bit for each: on
# which side does the vector lie? Two vectors at a small angle are seldom parted by a plane, so
# their **codes** differ in few bits, and the search becomes a 1-bit GEMM.
# [`lk.nearest`](../docs/nearest.md) runs it, and returns only each query's nearest rows.
#
# The vectors here are 10,000 patches of the photograph in lesson 07, of 576 pixels each. The first
# three serve as queries, so each should find itself first.

# %%
from labkit.labs import neighbours

vectors = neighbours.patch_vectors()
planes = rng.standard_normal((vectors.shape[1], 256))
codes = lk.pack(vectors @ planes > 0, "uint1").to(device)

found = lk.nearest(codes[:3], codes, k=5)
for rows, bits_apart in zip(found.indices.tolist(), found.distances.tolist(), strict=True):
    print(f"rows {rows} differ in {bits_apart} bits")

# %% [markdown]
# Are those the true neighbours? **Recall** is the share of a query's ten true nearest neighbours
# that a search finds.
#
# **Guess:** 256 bits are 72 times smaller than 576 floats. What recall is left?
#
# - **(a)** More than 95%.
# - **(b)** Between 50% and 80%.
# - **(c)** Less than 10%.

# %%
exercises.guess("recall_of_codes", "?")

# %%
from labkit.ops.neighbours import compare_searches

report = compare_searches(vectors, bits=256, shortlist=100)
exercises.folded("After you have guessed: the recall", report)

# %% [markdown]
# A search can do better than its codes. To **rerank** is to take a shortlist by the codes, here 1%
# of the data, and to order just that in float32. So the codes stay in fast memory, and the floats
# can stay on disk.
#
# On a CPU the gain is mainly in memory, since NumPy's float product is highly tuned and its
# popcount is not. The speed comes from tensor cores, and from fusing again. For 1,024 queries and a
# million rows, the distances would take 4 GiB. So the epilogue of `lk.nearest` stores only the
# least distance in each group of rows. The ten nearest rows must lie in the ten best groups, and a
# second kernel looks at just those.

# %%
from labkit.bench.suites.nearest import MAIN_CASE, OURS, PEER

searches = recorded("nearest")
for name in (OURS, PEER):
    print(f"{name}: {searches.value(MAIN_CASE, name):,.0f} microseconds")
print(searches.provenance)

# %% [markdown]
# **Your turn.** Press the lab's button to search. Then set "bits an item" to "64", and press it
# again. How long a "shortlist" does it now take to bring the reranked recall back above 95%?
#
# You can search your own data too. Save a matrix with one row for each item, as in
# `np.save("embeddings.npy", matrix)`, and type its path into "your .npy file". Up to 200 of the
# rows serve as queries. The file is read in blocks, so it may be larger than your memory.

# %%
neighbours.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# A shortlist of 300, where 256 bits needed only 100. Shorter codes save memory, and leave more of
# the work to the floats.
#
# </details>
#
# ## Exercises
#
# Each of these takes one of your kernels further. They start from the lesson's own solutions, so
# finish the three steps first.

# %%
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
