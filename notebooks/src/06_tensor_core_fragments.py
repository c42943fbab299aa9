# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 06. Tensor-core fragments
#
# - **You need:** the thread-value layouts of [01. Layouts](01_layouts.ipynb), and the warps and
#   registers of [02. Sub-byte packing](02_sub_byte_packing.ipynb).
# - **It takes:** about 55 minutes.
# - **With no GPU:** it all runs, as predictions beside a run recorded on an H100.
# - **On a T4:** the card runs `ldmatrix` and the SM75 atoms. The SM80 and later ones are predicted
#   or simulated, and say so.
#
# A [tensor core](../docs/glossary.md#tensor-core) multiplies two small matrices in one instruction.
# In its 1-bit form, A has 16 rows of 256 bits and B has 8 such rows. Result (i, j) counts the
# places where row i of A differs from row j of B. In NumPy that is `(A[:, None] != B).sum(axis=2)`.
#
# Each thread of a [warp](../docs/glossary.md#warp) hands in a few of the bits, and a
# [layout](../docs/glossary.md#layout) says which. NVIDIA's library [CuTe](../docs/glossary.md#cute)
# had that layout wrong until CUTLASS 3.6. Here is what its `old_a` makes of random bits. Nearly
# every result is wrong, and yet each looks plausible.

# %%
import numpy as np

import labkit as lk
from labkit import exercises
from labkit.cuda import current_gpu, gpu_available

on_gpu = gpu_available() and current_gpu().sm >= 80  # an A100 or newer has this instruction

one_bit = lk.atom("SM80_16x8x256_S32U1U1S32_TN_XORPOPC")  # the instruction, by its name in CuTe
old_a = lk.parse_layout("(32,(8,4,2,2)):(64,(64,16,8,2048))")

symptom = lk.check_atom(one_bit, a=old_a, on_gpu=on_gpu)
symptom

# %% [markdown]
# **Guess:** a quick test fills A and B with ones. How many of its 128 results are wrong?
#
# - **(a)** About as many as above.
# - **(b)** About half of them.
# - **(c)** None.

# %%
exercises.guess("test_on_ones", "?")

# %%
on_ones = lk.check_atom(one_bit, a=old_a, inputs="ones", on_gpu=on_gpu)
exercises.folded("After you have guessed: the test", str(on_ones))

# %% [markdown]
# By the end of this lesson you can read such a layout, find the fault in one, and feed a tensor
# core from a kernel of your own.
#
# ## The smallest case
#
# The instruction is an **MMA**, for matrix multiply and accumulate. With A of M x K and B of N x K,
# it does `C += A @ B.T`. The 32 threads of a warp issue it together, and no thread holds a whole
# matrix. Each holds a few elements in its [registers](../docs/glossary.md#register), which are its
# **fragment**.
#
# The hardware fixes who holds what. An instruction together with those rules is an **atom**. Here
# is the name of a small one, piece by piece:
#
# | piece | meaning |
# |---|---|
# | `SM80` | a generation of cards, here the A100's |
# | `16x8x8` | M x N x K |
# | `F32F16F16F32` | the types of the result, of A, of B, and of the C that goes in |
# | `TN` | A and B are both given as rows that run along K |
#
# Its A has 16 x 8 elements, so each thread holds four. In the picture, `T5 V2` means "value 2 of
# thread 5".

# %%
half = lk.atom("SM80_16x8x8_F32F16F16F32_TN")
lk.show(half.fragments("a"), thread=5)

# %% [markdown]
# Four neighbouring threads share a row, and are called a **group**. Thread 5 is **member** 1 of
# group 1, since 5 = 4 x 1 + 1. So it has the second pair of columns in row 1, and the same pair
# eight rows down.
#
# The picture's title says the same as a
# [thread-value layout](../docs/glossary.md#thread-value-layout), which maps (thread, value) to the
# index `row + 16 * column`. A stride of 1 is one row down, and a stride of 16 is one column across.
# Read `((4,8),(2,2)):((32,1),(16,8))` one shape and stride at a time:
#
# | of the | part | meaning |
# |---|---|---|
# | thread | `4:32` | the four members of a group are two columns apart |
# | thread | `8:1` | the eight groups take eight rows |
# | value | `2:16` | a 32-bit register holds two neighbouring columns |
# | value | `2:8` | the second register is the same place, eight rows down |
#
# To deal a matrix out to the threads is then plain indexing.
#
# **Your turn.** Work out which four elements thread 14 holds. Then set `thread = 14` and run the
# cell.

# %%
thread = 5

matrix = 10 * np.arange(16)[:, None] + np.arange(8)  # 93 is in row 9, column 3
dealt = matrix.ravel(order="F")[half.fragments("a").indices]  # (32 threads, 4 values)
print(f"thread {thread} holds {dealt[thread]}")

# %% [markdown]
# <details><summary>Answer</summary>
#
# 14 = 4 x 3 + 2, so it is member 2 of group 3. It holds columns 4 and 5 of rows 3 and 11, and the
# cell prints 34, 35, 114 and 115.
#
# </details>
#
# The result C is dealt out in the same pattern, so a kernel needs that rule to store it. Write it
# the other way round: edit the answer's cell and run it. Its check tries every element, and shows
# the first that fails.

# %%
exercises.task("holder_of")


# %%
def holder_of(row: int, column: int) -> tuple[int, int]:
    """(thread, value) for an element of a 16 x 8 result."""
    return ...


exercises.check("holder_of")

# %% [markdown]
# ## From 16 bits to 1
#
# Narrower types keep the pattern, and put more columns in each register: four of 8 bits, eight of 4
# bits, or 32 of 1 bit. Here is A for the instruction that we began with. Each box is now one
# register, so it holds 32 values.
#
# A row of 256 bits is eight [words](../docs/glossary.md#word), and the four members of a group
# reach only four of them. So the whole pattern repeats in the right half, and each thread has four
# registers.

# %%
lk.show(one_bit.fragments("a"), thread=5)

# %% [markdown]
# In a kernel, `lane_group()` and `lane_member()` from [mma.cuh](../kernels/common/mma.cuh) give a
# thread's two numbers. B has only 8 rows, so it needs two registers. This table is all that you
# need to feed the instruction:
#
# | register | row | word of that row |
# |---|---|---|
# | `a[0]` | `group` | `member` |
# | `a[1]` | `group + 8` | `member` |
# | `a[2]` | `group` | `member + 4` |
# | `a[3]` | `group + 8` | `member + 4` |
# | `b[0]` | `group` | `member` |
# | `b[1]` | `group` | `member + 4` |
#
# The next kernel uses the instruction's other form, which counts the places where both bits are 1:
# the [popcount](../docs/glossary.md#popcount) of an AND. Edit the `%%cuda` cell and run it. Then
# run the check below it, which [simulates](../docs/glossary.md#simulator) the kernel on the CPU.

# %%
exercises.task("and_tile")

# %% language="cuda"
# #include "common/mma.cuh"
#
# // One warp. A is 16 rows of 8 words, B is 8 rows of 8 words, and C = popcount(A AND B) is 16 x 8.
# __global__ void and_tile(const uint32_t (*A)[8], const uint32_t (*B)[8], int (*C)[8]) {
#   const int group = lane_group(), member = lane_member();
#   const uint32_t a[4] = {A[group][member], A[group][member + 4],
#                          A[group + 8][member], A[group + 8][member + 4]};
#   const uint32_t b[2] = {B[group][2 * member], B[group][2 * member + 1]};
#   int c[4] = {};
#   mma_and_popc(c, a, b);
#   for (int i = 0; i < 4; ++i) C[group + 8 * (i / 2)][2 * member + i % 2] = c[i];
# }

# %%
exercises.check("and_tile")

# %% [markdown]
# ## Finding the fault: count
#
# Now back to `old_a`. A must be dealt out whole, with each element held exactly once. That takes no
# GPU to check, and the old layout fails at sight. It touches only rows 0 and 8, and runs off the
# end of the matrix. Here are its first columns, one bit to a box. A `+` means that other threads
# hold that bit too.

# %%
old = one_bit.fragments("a", old_a)
reached = set(old_a.offsets().tolist())
print(f"{old_a.size} values reach {len(reached)} different indices, up to {max(reached)}")
lk.show(old, columns=12)

# %% [markdown]
# So the threads load real bits, only the wrong ones. Two unrelated random rows differ in about half
# of their 256 places. That is why every wrong result was near 128, and looked plausible.
#
# ## Finding the fault: ask the instruction
#
# CuTe's old layout of B passes that count. Here are its first columns.

# %%
old_b = lk.parse_layout("(32,(32,2)):(32,(1,1024))")
print("Each element is held exactly once:", one_bit.fragments("b", old_b).is_exact)
lk.show(one_bit.fragments("b", old_b), columns=12)

# %% [markdown]
# **Guess:** with the right layout of A and this layout of B, how does the product of random bits
# come out?
#
# - **(a)** Right. Every bit of B goes in once, and a sum does not depend on its order.
# - **(b)** Nearly all wrong.
# - **(c)** Right in the first column of C, and wrong in the others.

# %%
exercises.guess("old_layout_of_b", "?")

# %% [markdown]
# `check_atom` settles such a question. It deals random matrices out by the layouts, and runs
# [a kernel that knows no layout at all](../kernels/atoms/01_mma.cu). Then it gathers C and compares
# it with NumPy. With no GPU, it predicts what the instruction would give.

# %%
from labkit.bench.suites.fragments import SUITE

measured = SUITE.run() if on_gpu else SUITE.recorded()
tried = {"right layouts": {}, "old layout of A": {"a": old_a}, "old layout of B": {"b": old_b}}
predicted = {name: lk.check_atom(one_bit, **layouts).wrong for name, layouts in tried.items()}

lines = [
    f"{name}: {wrong} wrong as predicted, and {measured.value('random bits', name):g} on the card"
    for name, wrong in predicted.items()
]
exercises.folded("After you have guessed: of 128 results", *lines, str(measured.provenance))

# %% [markdown]
# **Your turn.** The lab draws one matrix's fragments beside the result.
#
# 1. Click a box of A to choose its thread. Which rows of the result do that thread's bits go into?
# 2. Paste the old A, `(32,(8,4,2,2)):(64,(64,16,8,2048))`, into "your layout". How many of the
#    4,096 bits does no thread hold?
# 3. Paste `((4,8),(32,2,2)):((512,1),(16,2048,8))`, which is the right layout with its last two
#    strides swapped. Does it pass the count? Which registers have changed places?
# 4. Keep that layout, and set "inputs" to "ones".

# %%
from labkit.labs import fragments

fragments.lab(thread=5)

# %% [markdown]
# <details><summary>Answer</summary>
#
# 1. Two rows: `group` and `group + 8`. Row i of A goes only into row i of the result.
# 2. 3,584 bits, which is all of 14 rows. This layout scatters a register's bits, so the lab draws
#    one bit to a box, and shows only some of the columns.
# 3. It passes the count, and still 123 results are wrong. `a[1]` and `a[2]` have changed places, as
#    they had in `and_tile`.
# 4. No result is wrong. Test a kernel on random data, in every operand.
#
# </details>
#
# ## Filling the registers: ldmatrix
#
# A fast kernel keeps its tiles in [shared memory](../docs/glossary.md#shared-memory). To fill each
# register with a load of its own would take four loads for A alone. `ldmatrix` fills up to four
# registers in one instruction.
#
# It moves little matrices of 8 rows by 16 bytes, one for each register. A thread has two separate
# jobs in it:
#
# - It **points** at one row. Threads 0 to 7 give the addresses of the first matrix's rows, threads
#   8 to 15 those of the second, and so on.
# - It **receives** 4 bytes of each matrix: word `member` of row `group`. That is just what an MMA
#   wants.
#
# The form below loads two matrices of 16-bit values, drawn one above the other. Thread 5 points at
# row 5 (`src`, on the left), but receives parts of rows 1 and 9 (`dst`). Two matrices need only 16
# addresses, so those of threads 16 to 31 are ignored.

# %%
load = lk.atom("SM75_U32x2_LDSM_N")
print(lk.check_atom(load, on_gpu=gpu_available()))
lk.show(load, thread=5)

# %% [markdown]
# The right-hand picture is the one from "The smallest case". The instruction only moves bits, so
# the same load serves 8-bit and 1-bit matrices. Each matrix's eight rows should lie in different
# [banks](../docs/glossary.md#bank), which is what the [swizzle](../docs/glossary.md#swizzle) in the
# next kernel is for. You can leave `slot` as it is. CUDA's `uint4` is a struct of four 32-bit
# words, and not the 4-bit type of lesson 02.

# %%
exercises.task("load_fragment")

# %% language="cuda"
# #include "common/mma.cuh"
# #include "common/swizzle.cuh"
#
# // Where the tile keeps the first or second 16 bytes of a row.
# __device__ int slot(int row, int half) { return swizzle<1, 0, 3>(2 * row + half); }
#
# // One warp. A is 16 rows of 32 bytes. Each lane reports the four registers of its fragment.
# __global__ void load_fragment(const uint4* A, uint4* registers) {
#   __shared__ uint4 tile[16 * 2];
#   const int lane = lane_id();
#   tile[slot(lane / 2, lane % 2)] = A[lane];
#   __syncwarp();  // the tile is whole before anyone reads it
#
#   const int row = lane / 2, half = lane % 2;
#   uint4 a;
#   load_matrices(a.x, a.y, a.z, a.w, &tile[slot(row, half)]);
#   registers[lane] = a;
# }

# %%
exercises.check("load_fragment")

# %% [markdown]
# ## Exercises
#
# Write the layout that CuTe should have had for B. It maps (thread, value) to `row + 8 * column`,
# since B has 8 rows. Start from the last two lines of the table of registers.

# %%
exercises.task("layout_of_b")


# %%
def layout_of_b(element_bits: int) -> lk.Layout:
    """From (thread, value) to `row + 8 * column`. B has 8 rows of 256 bits."""
    return ...


exercises.check("layout_of_b")

# %% [markdown]
# ## To think about
#
# **Guess:** shuffle the columns in the layout of A, and in the same way in that of B. What happens
# to the product?
#
# - **(a)** It stays right.
# - **(b)** It has the right numbers, in shuffled places.
# - **(c)** It goes wrong, since the hardware fixes who holds what.

# %%
exercises.guess("shuffled_columns", "?")

# %%
shuffled = {
    "a": lk.composition(lk.Swizzle(1, 4, -7), one_bit.a),  # odd columns change halves
    "b": lk.composition(lk.Swizzle(1, 3, -7), one_bit.b),
}

in_both = lk.check_atom(one_bit, on_gpu=on_gpu, **shuffled)
in_a_alone = lk.check_atom(one_bit, on_gpu=on_gpu, a=shuffled["a"])
exercises.folded(
    "After you have guessed: the results", f"Both: {in_both}", f"A alone: {in_a_alone}"
)

# %% [markdown]
# Would a test with random A, and B all ones, have caught the old layout of B?
#
# <details><summary>Answer</summary>
#
# No: every way of dealing out a constant matrix gives the same registers. Make each operand random.
#
# </details>

# %% [markdown]
# ## The same in CuTe C++
#
# ```cpp
# #include <cute/tensor.hpp>
# using namespace cute;
#
# using Traits = MMA_Traits<SM80_16x8x256_S32U1U1S32_TN_XORPOPC>;
# print(Traits::ALayout{});   // ((_4,_8),(_32,_2,_2)):((_512,_1),(_16,_8,_2048))
#
# auto mma      = make_tiled_mma(SM80_16x8x256_S32U1U1S32_TN_XORPOPC{});
# auto my_share = mma.get_slice(threadIdx.x).partition_A(a_tile);
# ```
#
# `partition_A` composes the tile's layout in memory with `ALayout`, as `lk.partition` does. For a
# row-major tile, thread 5 gets four runs of 32 bits:

# %%
mine, start = lk.partition(lk.Layout((16, 256), (256, 1)), one_bit.a).slice_and_offset(5, None)
in_words = lk.upcast(mine, 32)
print(f"{mine} from bit {start}; in 32-bit words, {in_words} from word {start // 32}")

# %% [markdown]
# **To change this lesson:** labkit's source has its text in
# `notebooks/src/06_tensor_core_fragments.py`; its lab in `labkit/labs/fragments.py`; its exercises
# in `labkit/exercises/lesson_06.py`; and its kernels in `kernels/atoms/`.
#
# **Next:** [07. 1-bit GEMM](07_one_bit_gemm.ipynb) builds a whole matrix product from this
# instruction.
