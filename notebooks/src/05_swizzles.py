# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 05. Swizzles
#
# - **You need:** the banks and wavefronts of [04. Bank conflicts](04_bank_conflicts.ipynb), and
#   binary numbers.
# - **It takes:** about 75 minutes. There is a good place for a break before "A real tile".
# - **With no GPU:** it all runs, and the speeds are those recorded on an H100.
# - **On a T4:** it all runs on the card. The bank model was checked only on
#   [Hopper](../docs/glossary.md#hopper) cards, so your cycles may differ.
#
# Here is a puzzle on the toy memory of 4 [banks](../docs/glossary.md#bank). A 4 x 4
# [tile](../docs/glossary.md#tile) is written row by row, and then read in four
# [requests](../docs/glossary.md#request). Each request takes a pair of neighbours from one row, and
# the pair that lies two rows further down. The first is outlined, and like the others it has a
# 2-way [conflict](../docs/glossary.md#bank-conflict).

# %%
import numpy as np

import labkit as lk
from labkit import exercises

tile = lk.Layout((4, 4), (4, 1))
requests = [
    [(top, left), (top + 2, left), (top, left + 1), (top + 2, left + 1)]
    for left in (0, 2)
    for top in (0, 1)
]
read = lk.Access(requests, name="pairs")
read.conflicts(tile, element_bits=32, banks=4)

# %% [markdown]
# We may not pad, but we may store the elements of each row in any order. A row would still cover
# every bank, so the write would stay fast.
#
# **Guess:** which of these clears all four requests?
#
# - **(a)** Store every row backwards.
# - **(b)** Swap the left and right halves of rows 1 and 3.
# - **(c)** Swap the left and right halves of rows 2 and 3.

# %%
exercises.guess("reorder_the_rows", "?")

# %% [markdown]
# **Your turn.** Try it. Each line of `banks` is one row of the tile, and gives the bank of its
# columns 0 to 3. Reorder the numbers within the lines until the pairs have no conflict. Then find
# an order that clears the columns as well.

# %%
banks = [
    [0, 1, 2, 3],
    [0, 1, 2, 3],
    [0, 1, 2, 3],
    [0, 1, 2, 3],
]

columns = [[(row, column) for row in range(4)] for column in range(4)]
for name, access in {"pairs": requests, "columns": columns}.items():
    hit = [[banks[row][column] for row, column in request] for request in access]
    worst = max(each.count(bank) for each in hit for bank in each)
    print(f"the {name} hit the banks", *hit, "with no conflict" if worst == 1 else f"{worst}-way")

# %% [markdown]
# <details><summary>Answer</summary>
#
# For the pairs, write `[2, 3, 0, 1]` in the last two lines. For the columns too, each bank must
# appear once in every column, as in a sudoku. One such order is `[0, 1, 2, 3]`, `[1, 0, 3, 2]`,
# `[2, 3, 0, 1]`, `[3, 2, 1, 0]`.
#
# </details>
#
# ## What a swizzle is
#
# A kernel cannot afford to look up such a table for each element. It needs a formula that costs an
# instruction or two, and [XOR](../docs/glossary.md#xor) gives one. `x ^ y` flips those bits of `x`
# that are set in `y`. So `^ 1` swaps neighbours, `^ 2` swaps pairs, and `^ 3` does both:

# %%
from labkit.viz.sketches import sketch

xor_table = [[column ^ row for column in range(4)] for row in range(4)]
sketch({"column ^ row": xor_table}, groups=range(4), rows=[f"row {row}" for row in range(4)])

# %% [markdown]
# Every row and every column has each bank once. And since XORing twice undoes it, no two elements
# ever end up in the same place.
#
# A kernel does this to the [offset](../docs/glossary.md#offset), `4 * row + column`. In binary, its
# upper two bits are the row and its lower two are the column. Take the element in row 2 and column
# 1:
#
# ```
# offset 9               10 01     the row, and the column
# the row, moved down    00 10
# XORed together         10 11     offset 11: the same row, but column 3
# ```
#
# A **swizzle** is just that: it XORs some bits of each offset into others.
# [CuTe](../docs/glossary.md#cute) names one by three numbers, as `Swizzle<B,M,S>`:
#
# | | says | here |
# |---|---|---|
# | **B** | how many bits are XORed | 2 |
# | **M** | how many low bits are left alone, so that runs of 2^M elements stay whole | 0 |
# | **S** | how many places the bits move down | 2 |
#
# CuTe prints a swizzled layout as `Sw<2,0,2> o 0 o (4,4):(4,1)`. Read it from the right: apply the
# layout, add 0, and then swizzle.

# %%
textbook = lk.SwizzledLayout(lk.Swizzle(2, 0, 2), tile)
print("row 2, column 1 moves from", tile(2, 1), "to", textbook(2, 1))
read.conflicts(textbook, element_bits=32, banks=4)

# %% [markdown]
# The write and the read both go through the swizzle, so the kernel's result does not change. Only
# the banks do.

# %%
exercises.task("swizzled")


# %%
def swizzled(offset: int, bits: int, base: int, shift: int) -> int:
    """What Swizzle<bits, base, shift> makes of an offset. `shift` is positive."""
    return ...


exercises.check("swizzled")

# %% [markdown]
# ## Deriving B, M and S
#
# `Swizzle<2,0,2>` clears our reads, but look at its row 1, where neighbours have changed places.
# Real kernels move neighbours together as one [vector](../docs/glossary.md#vector), and this
# swizzle would tear those apart. We want one that moves as little as it can. To derive it, write
# the offsets of one request in binary. Bits are numbered from the right, starting at 0.

# %%
for coordinate in read.requests[0]:
    offset = tile(coordinate)
    print(f"{coordinate}: offset {offset:04b}, bank {offset % 4:02b}")

# %% [markdown]
# 1. **Which bits vary?** Bits 0 and 3. Two bits make four combinations, one for each lane.
# 2. **Which of them reach the bank?** The bank is bits 0 and 1, so it sees bit 0 but not bit 3. Two
#    lanes that differ only in bit 3 collide.
# 3. **Which bank bits are idle?** Bit 1 is the same for all four lanes.
# 4. **So XOR the unseen bit into the idle one:** bit 3 into bit 1. That is one bit (B = 1), which
#    lands on bit 1 (M = 1), from two places up (S = 2).
#
# **Guess:** what if we XORed bit 3 into bit 0 instead, with `Swizzle<1,0,3>`? The bank would then
# see both of the bits that vary.
#
# - **(a)** That clears the conflict too.
# - **(b)** The conflict stays 2-way.
# - **(c)** The conflict becomes 4-way.

# %%
exercises.guess("into_a_busy_bit", "?")

# %%
other_way = read.conflicts(lk.SwizzledLayout(lk.Swizzle(1, 0, 3), tile), element_bits=32, banks=4)
exercises.folded("After you have guessed: the banks", other_way)

# %% [markdown]
# ## A swizzle as a matrix
#
# There is a way to settle such questions without trying every lane. Ask of each bit of the offset:
# if only this bit flips, which bits of the bank flip? Write the answer as a column of a small
# table. To find it, swizzle the offsets 8, 4, 2 and 1, which have one bit each.


# %%
def bank_matrix(swizzle):
    """Column by column, the bank of the offsets 8, 4, 2 and 1, in binary."""
    flips = [swizzle(offset) % 4 for offset in (8, 4, 2, 1)]
    return np.array([[flip >> 1 for flip in flips], [flip & 1 for flip in flips]])


derived = lk.Swizzle(1, 1, 2)
matrices = {"no swizzle": bank_matrix(lambda offset: offset), str(derived): bank_matrix(derived)}
bit_names = ["bit 3", "bit 2", "bit 1", "bit 0"]
sketch(matrices, groups=[1], rows=["bank bit 1", "bank bit 0"], columns=bit_names)

# %% [markdown]
# With no swizzle, the columns of bits 3 and 2 are empty: the bank cannot see them. Our swizzle adds
# a single 1, which says that bit 3 flips bank bit 1.
#
# Those four columns give the bank of *every* offset. Take the columns of the bits that are set, and
# XOR them. Offset 9 has bits 3 and 0, so under our swizzle its bank is `10 ^ 01 = 11`, or 3.
#
# That is a matrix times a vector, with one change: 1 + 1 = 0. Arithmetic on 0 and 1 with that rule
# is called **GF(2)**, and NumPy does it with `% 2`:

# %%
nine = np.array([1, 0, 0, 1])
print("by the matrix: ", bank_matrix(derived) @ nine % 2)
print("by the swizzle:", f"{derived(9) % 4:02b}")

# %% [markdown]
# The lanes of our request differ in bits 3 and 0, so only those two columns matter. The banks that
# the lanes reach are all that you can make by XORing them: neither, one, the other, or both.
#
# | swizzle | bit 3's column | bit 0's column | the banks reached | rank | conflict |
# |---|---|---|---|---|---|
# | none | `00` | `01` | `00`, `01` | 1 | 2-way |
# | `Sw<1,0,3>` | `01` | `01` | `00`, `01` | 1 | 2-way |
# | `Sw<1,1,2>` | `10` | `01` | `00`, `01`, `10`, `11` | 2 | none |
#
# A column doubles the number of banks only if the others cannot already make it. The number of such
# useful columns is the **rank**.
#
# > A request is free of conflicts when the rank equals the number of bits that vary. Each one that
# > is missing doubles the conflict.

# %%
exercises.task("conflict_ways")


# %%
def conflict_ways(columns: list[int]) -> int:
    """`columns` has a number for each bit that varies: the bank bits that it flips."""
    return ...


exercises.check("conflict_ways")

# %% [markdown]
# labkit's solver, `lk.find_swizzle`, goes through the same steps, for all of a tile's accesses
# together. Its first table has a column for each bit of the offset. The red cell is our unseen bit
# 3, and the last row shows where it is XORed in.

# %%
write = lk.Access.rows(tile, op="store", lanes=4)
solution = lk.find_swizzle(tile, [write, read], element_bits=32, banks=4)
solution

# %% [markdown]
# The two 2 x 2 blocks in the lower half have changed places, and every pair is still whole.
#
# ## A real tile
#
# A fast matrix product keeps 64 x 64 tiles of [halves](../docs/glossary.md#half), 16-bit floats, in
# shared memory. It writes them by rows, with 8 halves, or 16 bytes, to a lane. It reads them with
# [ldmatrix](../docs/glossary.md#ldmatrix), an instruction in which 8 lanes are served together.
# They read 16 bytes each, from the same columns of 8 consecutive rows.
#
# A bank's word holds two halves, so here the bank is bits 1 to 5 of the offset.
#
# **Guess:** a row is 64 = 2^6 elements long. Which bits of the offset vary among those 8 lanes?
#
# - **(a)** Bits 0 to 2.
# - **(b)** Bits 3 to 5.
# - **(c)** Bits 6 to 8.

# %%
exercises.guess("bits_that_vary", "?")

# %% [markdown]
# **Your turn.** Finish the four steps on paper. Which bits must stay, to keep 8 halves together?
# Which bank bits does that leave idle? Then set "swizzle M" and "swizzle S", and raise "swizzle B"
# from `0`, one step at a time, until the conflict is gone. What happens if you then lower M by one?

# %%
from labkit.labs import tile_access

tile_access.lab(rows=64, columns=64, element_bits=16, pattern="matrices")

# %% [markdown]
# <details><summary>Answer</summary>
#
# Bits 0 to 2 must stay, so M = 3. Bits 3 to 5 are idle, and bits 6 to 8 must move down to them, so
# S = 3. Each step of B then halves the conflict: 8-way, 4-way, 2-way, and none at B = 3.
#
# With M = 2, the swizzle moves elements inside a 16-byte vector, which no instruction can follow.
# The lab refuses, and says which vector it splits.
#
# </details>
#
# The solver comes to a swizzle that you will meet all over CUTLASS:

# %%
halves = lk.Layout((64, 64), (64, 1))
fill, fragments = lk.Access.rows(halves, vector=8, op="store"), lk.Access.ldmatrix(halves)
gemm = lk.find_swizzle(halves, [fill, fragments], element_bits=16)
exercises.folded("After you have tried: the solver's answer", gemm)

# %% [markdown]
# ## On the hardware
#
# Here is one request of the write and one of the read. The swizzle should cost the write nothing,
# and make the read 8 times quicker.

# %%
from labkit.bench.suites.banks import measured_or_recorded

(fill_before, read_before), (fill_after, read_after) = gemm.before, gemm.after
timed = measured_or_recorded(
    {
        "write, plain": fill_before.request(0),
        "write, swizzled": fill_after.request(0),
        "ldmatrix, plain": read_before.request(0),
        "ldmatrix, swizzled": read_after.request(0),
    }
)
timed

# %% [markdown]
# **Your turn.** This lab runs the solver on a tile of your choice. Set "columns" to "16", "32",
# "128" and "256" in turn. Which of B, M and S follow the width of a row?

# %%
from labkit.labs import swizzle_solver

swizzle_solver.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# B grows with the row, from 1 to 3, until a row fills all the banks at 64 halves. From there on S
# grows, to 4 and then 5, since the row's bits move up. M stays 3, because it belongs to the vector.
#
# </details>
#
# ## Elements or bytes?
#
# M counts the bits of whatever the swizzle is applied to. Ours acts on *element offsets*. An H100
# can also swizzle in hardware, as it copies a tile or multiplies one, and it does that to *byte
# addresses*. A half is 2 bytes, so every bit sits one place higher, and our `Swizzle<3,3,3>` is
# there called `Swizzle<3,4,3>`. Mix the two up, and a conflict remains:

# %%
mixed_up = fragments.conflicts(lk.SwizzledLayout(lk.Swizzle(3, 4, 3), halves), element_bits=16)
print(f"Sw<3,4,3> on the offsets of halves leaves a {mixed_up.ways}-way conflict.")

# %% [markdown]
# Bytes have an advantage: one swizzle serves rows of 128 bytes at every element width, down to
# single bits.

# %%
for element_bits in (32, 16, 8, 4, 1):
    wide = lk.Layout((8, 1024 // element_bits), (1024 // element_bits, 1))
    found = lk.find_swizzle(wide, lk.Access.ldmatrix(wide, element_bits), element_bits)
    print(f"{element_bits:2}-bit: {found.swizzle} on elements, {found.byte_swizzle} on bytes")

# %% [markdown]
# ## When one swizzle is not enough
#
# `Swizzle<B,M,S>` moves one run of bits by one distance. Some sets of accesses need bits sent to
# different places. That is still a matrix of bits, and labkit calls it an **XOR map**. This tile is
# read by rows, by columns and in 8 x 4 blocks. In the table's last row, bits 5 to 8 land in an
# order that no single shift gives.

# %%
floats = lk.Layout((32, 16), (16, 1))
block = lk.Access([[(row, column) for row in range(8) for column in range(4)]], name="8 x 4 block")
accesses = [lk.Access.rows(floats), lk.Access.columns(floats), block]
general = lk.find_swizzle(floats, accesses, element_bits=32)
lk.show(general, steps=False)

# %% [markdown]
# And sometimes nothing works. Write a tile of floats as `float4`, and read its columns one float at
# a time. Whole vectors pin down two of the five bank bits, so the 32 lanes of a column can reach
# only 8 banks.

# %%
square = lk.Layout((32, 32), (32, 1))
wide_write, narrow_read = lk.Access.rows(square, vector=4, op="store"), lk.Access.columns(square)
stuck = lk.find_swizzle(square, [wide_write, narrow_read], element_bits=32)
print(stuck.summary)
print(f"The read is still {stuck.after[1].ways}-way.")

# %% [markdown]
# ## The rest of the transpose ladder
#
# The [swizzled](../kernels/transpose/04_swizzled.cu) rung replaces the last lesson's padding by
# `Swizzle<5,0,5>`, which is `column ^ row` on a 32 x 32 tile.
#
# The [vectorized](../kernels/transpose/05_vectorized.cu) rung wants 16-byte accesses, and so meets
# the very problem that we just got stuck on. Its way out is to change the accesses. Each thread
# loads a 4 x 4 square, turns it round in its registers, and stores four whole vectors. Now both
# sides move vectors, and a swizzle exists.

# %%
from labkit.bench import recorded

case = "16384 x 16384 float32"
ladder = recorded("transpose").only(case)
share = ladder.value(case, "lk.transpose") / ladder.value(case, "device copy")
print(f"lk.transpose reaches {share:.0%} of the speed of a plain copy.")
lk.show(ladder, highlight="vectorized")

# %% [markdown]
# **Your turn.** Set "rung" to "padded" and then to "swizzled", and compare the outlined column.
# Both clear the conflict, so what does the swizzle gain? The button times the ladder on a GPU, or
# else estimates its times.

# %%
from labkit.labs import transpose

transpose.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# In both, the first column runs through all 32 banks, and on an H100 they are equally fast. But the
# padded tile takes 32 x 33 words, and the swizzled one only 32 x 32. Its rows also stay aligned to
# 128 bytes.
#
# </details>
#
# ## Exercises
#
# First swizzle a real kernel, and then derive the swizzle for any tile.

# %%
exercises.task("gather_columns")

# %% language="cuda"
# #include "common/swizzle.cuh"
#
# // Where the tile keeps a vector. A row is 8 vectors of 16 bytes.
# __device__ int slot(int row, int column) {
#   return 8 * row + column;
# }
#
# // One block of 256 threads. `in` has rows <= 32 rows of 8 vectors, and `out` is its transpose.
# __global__ void gather_columns(const uint4* in, uint4* out, int rows) {
#   __shared__ uint4 tile[32 * 8];
#   const int t = threadIdx.x;
#   if (t / 8 < rows) tile[slot(t / 8, t % 8)] = in[t];
#   __syncthreads();  // the tile is whole before anyone reads it
#
#   const int row = t % 32, column = t / 32;
#   if (row < rows) out[column * rows + row] = tile[slot(row, column)];
# }

# %%
exercises.check("gather_columns")

# %%
exercises.task("ldmatrix_swizzle")


# %%
def ldmatrix_swizzle(columns: int, element_bits: int) -> lk.Swizzle:
    """On element offsets. A row's size is a power of two, from 32 bytes up."""
    return ...


exercises.check("ldmatrix_swizzle")

# %% [markdown]
# ## The same in CuTe C++
#
# ```cpp
# #include <cute/tensor.hpp>
# using namespace cute;
#
# auto plain = Layout<Shape<_64,_64>, Stride<_64,_1>>{};
# auto swizzled = composition(Swizzle<3,3,3>{}, plain);
# swizzled(1, 0);  // 72, where plain(1, 0) is 64
# ```
#
# A solution spells itself out on elements and on bytes, in C++ and in the CuTe DSL, which is CuTe's
# Python form:

# %%
for heading, listing in gemm.listings.items():
    print(f"{heading}:\n{listing}\n")

# %% [markdown]
# For a tile of your own, paste its layout into the [Workbench](workbench.ipynb).
#
# **To change this lesson:** labkit's source has its text in `notebooks/src/05_swizzles.py`; its
# labs in `labkit/labs/tile_access.py`, `labkit/labs/swizzle_solver.py` and
# `labkit/labs/transpose.py`; its exercises in `labkit/exercises/lesson_05.py`; and its kernels in
# `kernels/banks/` and `kernels/transpose/`.
#
# **Next:** [06. Tensor-core fragments](06_tensor_core_fragments.ipynb) shows where `ldmatrix` puts
# what it reads.
