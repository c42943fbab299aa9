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
# - **It takes:** about 30 minutes.
# - **With no GPU:** it all runs, and the speeds are those recorded on an H100.
#
# **Shared memory** is the small, fast memory that the threads of one block share. Threads run in
# **warps** of 32 **lanes**, and when a warp runs a load, its 32 addresses make one **request**.
#
# Put a 32 x 32 tile of floats in shared memory, row after row. One warp reads a row; another reads
# a column. Each gets 32 floats with one instruction.
#
# **Guess:** do they take the same time?

# %%
import labkit as lk
from labkit.bench.suites.banks import measured_or_recorded

# One byte address for each lane. A float is 4 bytes, so a row of the tile is 128.
row = lk.bank_conflicts([4 * lane for lane in range(32)])
column = lk.bank_conflicts([128 * lane for lane in range(32)])

measured_or_recorded({"a row": row, "a column": column})

# %% [markdown]
# The column is 32 times slower, though it moves the same number of bytes. The hatched bars were
# predicted on the CPU from the addresses alone. By the end of this lesson you can do that in your
# head.
#
# ## The smallest case
#
# Shared memory is cut into 4-byte **words**, dealt out in turn to **banks**: word `w` lives in bank
# `w % 32`. In one pass, a **wavefront**, each bank can hand out one word. Take a toy memory with 4
# banks, a warp of 4 lanes and a 4 x 4 tile. Each cell below shows its bank.

# %%
assert (row.cycles, column.cycles) == (1, 32)

toy = lk.Layout((4, 4), (4, 1))
lk.Access.rows(toy, lanes=4).conflicts(toy, element_bits=32, banks=4)

# %% [markdown]
# An `Access` lists, for each request, the coordinate that each lane asks for. A row has one word in
# every bank, so one wavefront serves it.
#
# **Guess:** how many wavefronts does a column take?

# %%
toy_column = lk.Access.columns(toy, lanes=4).conflicts(toy, element_bits=32, banks=4)
assert toy_column.ways == 4
toy_column

# %% [markdown]
# All four words are in bank 0, so the lanes queue up while three banks stand idle. That is a 4-way
# **bank conflict**.
#
# > A request takes as many wavefronts as the most *different* words that it needs from one bank.
#
# Lanes that want the *same* word get it together, a **broadcast**. Here three lanes share a word,
# and the fourth wants another from the same bank:

# %%
broadcast = lk.bank_conflicts([0, 0, 0, 16], banks=4)
assert broadcast.wavefronts == 2
broadcast

# %% [markdown]
# ## Strides
#
# Back to 32 banks. If lane `i` reads word `i * stride`, let g be the greatest common divisor of the
# stride and 32. The lanes reach only every g-th bank, and g of them share each. So every odd stride
# is free of conflicts.

# %%
import math

for stride in (1, 2, 3, 4, 8, 16, 24, 31, 32, 33):
    ways = lk.bank_conflicts([4 * stride * lane for lane in range(32)]).ways
    assert ways == math.gcd(stride, 32)
    print(f"stride {stride:2}: {'#' * ways} {ways}")

# %%
lk.bank_conflicts([4 * 2 * lane for lane in range(32)])

# %% [markdown]
# **Your turn.** That is stride 2; try others. On a GPU, the button has 16 warps issue the very same
# request thousands of times while the kernel counts clock cycles. Without one, it simulates that
# kernel.

# %%
from labkit.labs import strided_request

strided_request.lab()

# %% [markdown]
# ## Wide accesses
#
# A lane can move 8 or 16 bytes at once, such as a `float4`. A warp of those wants 512 bytes, and a
# wavefront holds 128. So the warp is served in **groups**: 16 lanes at a time for 8 bytes, 8 lanes
# for 16 bytes. Only lanes of the same group can collide.

# %%
float4_row = lk.bank_conflicts([16 * lane for lane in range(32)], width=16)
assert float4_row.wavefronts == float4_row.ideal == 4
float4_row

# %% [markdown]
# Lanes 0 and 8 use the same banks, yet this is no conflict: four wavefronts is the **ideal** for
# that many bytes. Always compare wavefronts with the ideal, not with 1.
#
# There is one more rule. If the lanes of a wide *load* pair up, each with the same address as lane
# `i ^ 1`, or each with the same as lane `i ^ 2`, the groups double in size. Stores never do this.
# (`^` is XOR, so those partners are 1 or 2 lanes away.) Here is all of it on the hardware:

# %%
cases = {
    "one float for all lanes": lk.bank_conflicts([0] * 32),
    "float4 row": float4_row,
    "float4 column": lk.bank_conflicts([128 * lane for lane in range(32)], width=16),
    "one float4 for all, load": lk.bank_conflicts([0] * 32, width=16),
    "one float4 for all, store": lk.bank_conflicts([0] * 32, width=16, op="store"),
}
assert [case.cycles for case in cases.values()] == [1, 4, 32, 2, 4]
measured_or_recorded(cases)

# %% [markdown]
# ## The first cure: padding
#
# The column collided because the rows are 32 words apart. Make that **pitch** 33, by leaving one
# word unused after each row, and every row starts one bank further on.

# %%
padded = lk.Layout((32, 32), (33, 1))
padded_columns = lk.Access.columns(padded).conflicts(padded, element_bits=32)
assert padded_columns.conflict_free
padded_columns

# %% [markdown]
# **Your turn.** Raise the padding and step through the requests. Leave the swizzle for the next
# lesson. Then set 4 elements a lane: which paddings are still allowed?

# %%
from labkit.labs import tile_access

tile_access.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# Multiples of 4, since a 16-byte access must start on a multiple of 16 bytes. A padding of 4 clears
# the conflict.
#
# </details>

# %%
by_four = lk.Layout((32, 32), (36, 1))
assert lk.Access.columns(by_four, vector=4).conflicts(by_four, element_bits=32).conflict_free

# %% [markdown]
# ## Does it matter? A transpose
#
# Global memory is fast only when a warp's addresses are neighbours. Here is a **ladder** of
# kernels, in which each **rung** adds one idea to the one before. Open two side by side: the
# difference is the lesson.
#
# | rung | what it does |
# |---|---|
# | [naive](../kernels/transpose/01_naive.cu) | reads rows, and so must write columns |
# | [shared](../kernels/transpose/02_shared.cu) | reads the columns from a tile in shared memory |
# | [padded](../kernels/transpose/03_padded.cu) | the same, with a pitch of 33 |

# %%
from labkit.bench import recorded

case = "16384 x 16384 float32"
ladder = recorded("transpose").only(case)
gain = ladder.value(case, "padded") / ladder.value(case, "shared")
assert 1 < gain < 8
print(f"One unused word a row makes the whole kernel {gain:.1f} times faster.")
lk.show(ladder, highlight="padded")

# %% [markdown]
# The gain is far below 32, because the kernel also waits for global memory. The swizzled and
# vectorized rungs belong to the next lesson.

# %% [markdown]
# ## Exercises
#
# Edit an answer's cell and run it. Its check tries many inputs, and shows the smallest that fails.
# A `%%cuda` cell holds a kernel: run it, then the check below it, which
# [simulates](../docs/simulator.md) it on the CPU.

# %%
from labkit import exercises

exercises.task("count_wavefronts")


# %%
def count_wavefronts(addresses: list[int]) -> int:
    """For one load of at most 4 bytes a lane, on 32 banks. Addresses are in bytes."""
    return ...


exercises.check("count_wavefronts")

# %%
exercises.task("least_padding")


# %%
def least_padding(columns: int, vector: int) -> int:
    """In floats. `vector` is 1, 2 or 4 floats a lane, and divides `columns`."""
    return ...


exercises.check("least_padding")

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
# wavefronts that `lk.bank_conflicts` predicts. [docs/banks.md](../docs/banks.md) gives the whole
# rule.
#
# **To change this lesson:** labkit's source has its text in `notebooks/src/04_bank_conflicts.py`;
# its labs in `labkit/labs/strided_request.py` and `labkit/labs/tile_access.py`; its exercises in
# `labkit/exercises/lesson_04.py`; and its kernels in `kernels/banks/` and `kernels/transpose/`.
#
# **Next:** padding wastes memory, and the H100's engine for copying tiles cannot leave such gaps.
# [05. Swizzles](05_swizzles.ipynb) clears the same conflicts with no waste.
