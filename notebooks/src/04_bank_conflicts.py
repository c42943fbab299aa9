# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 04. Bank conflicts
#
# - **You need:** [01. Layouts](01_layouts.ipynb), and the vectors and coalescing of
#   [03. Copy vectorization](03_copy_vectorization.ipynb).
# - **It takes:** about 50 minutes.
# - **With no GPU:** it all runs, and the speeds are those recorded on an H100.
# - **On a T4:** it all runs on the card. The bank model was checked only on
#   [Hopper](../docs/glossary.md#hopper) cards, so your cycles may differ.
#
# [Shared memory](../docs/glossary.md#shared-memory) is the small, fast memory that the threads of
# one block use together. When the 32 [lanes](../docs/glossary.md#lane) of a
# [warp](../docs/glossary.md#warp) run a load, their 32 addresses make one
# [request](../docs/glossary.md#request).
#
# Put a 32 x 32 [tile](../docs/glossary.md#tile) of floats in shared memory, row after row. One warp
# reads a row, and another reads a column. Each gets 32 floats with one instruction.

# %%
import labkit as lk
from labkit import exercises

# One byte address for each lane. A float is 4 bytes, so a row of the tile is 128.
along_a_row = [4 * lane for lane in range(32)]
down_a_column = [128 * lane for lane in range(32)]
print("a row:   ", *along_a_row[:6], "...")
print("a column:", *down_a_column[:6], "...")

# %% [markdown]
# **Guess:** how long does the column take, beside the row?
#
# - **(a)** The same time. Shared memory has no sectors, so the order does not matter.
# - **(b)** 8 times as long, as it would fetch 8 times the sectors from global memory.
# - **(c)** 32 times as long.

# %%
exercises.guess("row_or_column", "?")

# %%
from labkit.bench.suites.banks import measured_or_recorded

row, column = lk.bank_conflicts(along_a_row), lk.bank_conflicts(down_a_column)
opening = measured_or_recorded({"a row": row, "a column": column})
exercises.folded("After you have guessed: the times", opening)

# %% [markdown]
# ## The smallest case
#
# Shared memory is cut into 4-byte **words**, which are dealt out in turn to 32 **banks**: word `w`
# lives in bank `w % 32`. In one pass, a **wavefront**, each bank can hand out one word. A wavefront
# takes one clock [cycle](../docs/glossary.md#cycle).
#
# Take a toy memory with 4 banks, a warp of 4 lanes and a 4 x 4 tile. An `Access` lists which
# element each lane asks for, in each request. This one reads the tile row by row. The upper picture
# shows each element's bank, and the lower one shows which lane each bank serves.

# %%
toy = lk.Layout((4, 4), (4, 1))
toy_rows = lk.Access.rows(toy, lanes=4).conflicts(toy, element_bits=32, banks=4)
toy_rows

# %% [markdown]
# A row has one word in every bank, so one wavefront serves it. Now read the same tile column by
# column:

# %%
toy_columns = lk.Access.columns(toy, lanes=4).conflicts(toy, element_bits=32, banks=4)
toy_columns

# %% [markdown]
# All four words are in bank 0, so the lanes queue up while three banks stand idle. That is a 4-way
# **bank conflict**.
#
# **Guess:** back on the real memory, all 32 lanes read the very same word. How many wavefronts does
# that take?
#
# - **(a)** One.
# - **(b)** Two: one to read the word, and one to hand it round.
# - **(c)** 32, since they all want the same bank.

# %%
exercises.guess("one_word_for_all", "?")

# %%
same_word = lk.bank_conflicts([0] * 32)
exercises.folded("After you have guessed: the prediction", same_word)

# %% [markdown]
# ## Strides
#
# Most requests have a [stride](../docs/glossary.md#stride): lane `i` reads word `i * stride`. A row
# has a stride of 1, and a column of our tile has 32. Here is the conflict at some others. Look for
# the pattern before you read on.

# %%
ways = {}
for stride in (1, 2, 3, 4, 6, 8, 16, 24, 31, 32, 33):
    ways[stride] = lk.bank_conflicts([4 * stride * lane for lane in range(32)]).ways
    print(f"stride {stride:2}: {'#' * ways[stride]} {ways[stride]}")

# %% [markdown]
# **Your turn.** Predict the conflict at a "stride" of `12`, `20` and `40`, and check each in the
# lab. Which banks are used? On a GPU, the button has 16 warps issue the request thousands of times
# while the kernel counts cycles. Without one, it simulates that kernel.

# %%
from labkit.labs import strided_request

strided_request.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# They are 4-way, 4-way and 8-way. Let g be the greatest common divisor of the stride and 32. The
# lanes reach only every g-th bank, and g of them queue at each. So every odd stride is free of
# conflicts.
#
# </details>
#
# ## The rule
#
# Lanes that want the *same* word get it together, which is called a **broadcast**. Only different
# words have to queue. On the toy, three lanes here share a word, and the fourth wants another from
# the same bank:

# %%
broadcast = lk.bank_conflicts([0, 0, 0, 16], banks=4)
broadcast

# %% [markdown]
# > A request takes as many wavefronts as the most *different* words that it needs from one bank.
#
# That is the whole model for loads of up to 4 bytes, and you can write it in three lines.

# %%
exercises.task("count_wavefronts")


# %%
def count_wavefronts(addresses: list[int]) -> int:
    """For one load of at most 4 bytes a lane, on 32 banks. Addresses are in bytes."""
    return ...


exercises.check("count_wavefronts")

# %% [markdown]
# ## Wide accesses
#
# A lane can move a [vector](../docs/glossary.md#vector) of 8 or 16 bytes, such as a `float4`. A
# warp of those wants 512 bytes, but a wavefront holds only 128. So the warp is served in
# **groups**: 16 lanes at a time for 8 bytes, and 8 lanes for 16 bytes. Only lanes of the same group
# can collide.

# %%
float4_row = lk.bank_conflicts([16 * lane for lane in range(32)], width=16)
float4_row

# %% [markdown]
# Lanes 0 and 8 use the same banks, yet this is no conflict: four wavefronts is the **ideal** for
# that many bytes. Always compare wavefronts with the ideal, not with 1.
#
# Here is the model beside the hardware. The last two cases show a fine point. A wide load can serve
# two groups at once if its lanes share addresses in pairs, but a store never does.
# [Banks](../docs/banks.md) has the exact rule.

# %%
cases = {
    "one float for all lanes": same_word,
    "float4 row": float4_row,
    "float4 column": lk.bank_conflicts(down_a_column, width=16),
    "one float4 for all, load": lk.bank_conflicts([0] * 32, width=16),
    "one float4 for all, store": lk.bank_conflicts([0] * 32, width=16, op="store"),
}
timed = measured_or_recorded(cases)
timed

# %% [markdown]
# ## The first cure: padding
#
# A column collides because each row starts in the same bank. So leave one word unused after each
# row, which is called **padding**. The toy's [pitch](../docs/glossary.md#pitch) goes from 4 to 5,
# and each row starts one bank further on:

# %%
padded = lk.Layout((4, 4), (5, 1))
padded_columns = lk.Access.columns(padded, lanes=4).conflicts(padded, element_bits=32, banks=4)
padded_columns

# %% [markdown]
# **Your turn.** The lab opens on the real 32 x 32 tile, read by columns. Set "row padding" to `1`,
# and then to `2`. Is more padding better? Then set "elements a lane" to "4", so that each lane
# reads a `float4`. Which paddings does the lab allow now, and which is the least that clears the
# conflict? Leave the swizzle's controls for the next lesson.

# %%
from labkit.labs import tile_access

tile_access.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# A padding of 1 clears the conflict, but 2 brings back a 2-way one, since a pitch of 34 is even.
# With `float4` the lab allows only multiples of 4, because 16 bytes must be
# [aligned](../docs/glossary.md#alignment) to 16. A padding of 4 clears the conflict.
#
# </details>
#
# ## Does it matter? A transpose
#
# A transpose must read rows and write columns, but global memory is fast only along rows. The way
# out is to turn each tile round in shared memory, and that means reading its columns. Here is a
# **ladder** of kernels, in which each **rung** adds one idea to the one before. Open two side by
# side: the difference is the lesson.
#
# | rung | what it does |
# |---|---|
# | [naive](../kernels/transpose/01_naive.cu) | reads rows of global memory, and writes columns |
# | [shared](../kernels/transpose/02_shared.cu) | reads the columns from a tile in shared memory |
# | [padded](../kernels/transpose/03_padded.cu) | the same, with a pitch of 33 |
#
# **Guess:** padding makes the tile's columns 32 times quicker to read. How much faster is the whole
# padded kernel than the shared one?
#
# - **(a)** About 32 times.
# - **(b)** Between 1.2 and 2 times.
# - **(c)** Not at all, since global memory hides the conflict.

# %%
exercises.guess("gain_from_padding", "?")

# %%
from labkit.bench import recorded

case = "16384 x 16384 float32"
ladder = recorded("transpose").only(case)
gain = ladder.value(case, "padded") / ladder.value(case, "shared")
exercises.folded(
    "After you have guessed: the ladder, with two rungs from the next lesson",
    f"One unused word a row makes the whole kernel {gain:.1f} times faster.",
    lk.show(ladder, highlight="padded"),
)

# %% [markdown]
# ## Exercises
#
# Start by curing that transpose yourself. Edit the kernel and run its cell, and then run the check
# below it, which [simulates](../docs/glossary.md#simulator) it on the CPU.

# %%
exercises.task("transpose_tile")

# %% language="cuda"
# // Each block of 32 x 32 threads transposes one tile. `in` is rows x columns.
# __global__ void transpose_tile(const float* in, float* out, int rows, int columns) {
#   __shared__ float tile[32][32];
#   const int x = threadIdx.x, y = threadIdx.y;
#   const int top = 32 * blockIdx.y, left = 32 * blockIdx.x;
#
#   if (top + y < rows && left + x < columns) tile[y][x] = in[(top + y) * columns + left + x];
#   __syncthreads();  // the tile is whole before anyone reads it
#   if (left + y < columns && top + x < rows) out[(left + y) * rows + top + x] = tile[x][y];
# }

# %%
exercises.check("transpose_tile")

# %%
exercises.task("least_padding")


# %%
def least_padding(columns: int, vector: int) -> int:
    """In floats. `vector` is 1, 2 or 4 floats a lane, and divides `columns`."""
    return ...


exercises.check("least_padding")

# %%
exercises.task("block_sum")

# %% language="cuda"
# // One block of 256 threads adds up n <= 256 values, halving their number in each round.
# __global__ void block_sum(const int* values, int* total, int n) {
#   __shared__ int sums[256];
#   const int t = threadIdx.x;
#   sums[t] = t < n ? values[t] : 0;
#
#   for (int step = 1; step < 256; step *= 2) {
#     __syncthreads();  // the last round's sums are written
#     const int i = 2 * step * t;
#     if (i < 256) sums[i] += sums[i + step];
#   }
#   if (t == 0) *total = sums[0];
# }

# %%
exercises.check("block_sum")

# %% [markdown]
# ## The same in CuTe C++
#
# ```cpp
# #include <cute/tensor.hpp>
# using namespace cute;
#
# __shared__ float words[32 * 33];  // in plain CUDA: float tile[32][33]
# auto padded = Layout<Shape<_32,_32>, Stride<Int<33>,_1>>{};
# Tensor tile = make_tensor(make_smem_ptr(words), padded);
# float mine = tile(threadIdx.x, 0);  // a column, in one wavefront
# ```
#
# In Nsight Compute, NVIDIA's profiler, `l1tex__data_pipe_lsu_wavefronts_mem_shared` counts the
# wavefronts that `lk.bank_conflicts` predicts. To find the conflicts in a file of your own with no
# GPU, use [`labkit check`](../docs/check.md).
#
# **To change this lesson:** labkit's source has its text in `notebooks/src/04_bank_conflicts.py`;
# its labs in `labkit/labs/strided_request.py` and `labkit/labs/tile_access.py`; its exercises in
# `labkit/exercises/lesson_04.py`; and its kernels in `kernels/banks/` and `kernels/transpose/`.
#
# **Next:** padding wastes memory, and the H100's engine for copying tiles cannot leave such gaps.
# [05. Swizzles](05_swizzles.ipynb) clears the same conflicts with no waste.
