# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 05. Swizzles
#
# - **You need:** the banks and wavefronts of [04. Bank conflicts](04_bank_conflicts.ipynb).
# - **It takes:** about 40 minutes.
# - **With no GPU:** it all runs, and the speeds are those recorded on an H100.
#
# Here is a puzzle on the toy memory of 4 banks. A 4 x 4 tile is written row by row, and then read
# in four requests. Each request takes two neighbouring elements from a row, and the two that lie
# two rows further down.

# %%
import labkit as lk

tile = lk.Layout((4, 4), (4, 1))
write = lk.Access.rows(tile, op="store", lanes=4)
read = lk.Access(
    [
        [(top, left), (top + 2, left), (top, left + 1), (top + 2, left + 1)]
        for left in (0, 2)
        for top in (0, 1)
    ],
    name="pairs",
)
read.conflicts(tile, element_bits=32, banks=4)

# %% [markdown]
# Every read has a 2-way conflict.
#
# **Guess:** can you reorder the elements within each row so that all four reads are conflict-free?
# Rows would still cover every bank, so the write would stay fast, and no memory would be wasted.
# Try it on paper first.
#
# ## What a swizzle is
#
# A **swizzle** reorders a tile by XORing some bits of each offset into others. CuTe's
# `Swizzle<B,M,S>` takes a field of **B** bits and XORs it into the field **S** places lower. The
# lowest **M** bits stay as they are, so runs of 2^M elements move together.
#
# ```
# Swizzle<2,0,2>    bit  3 2 1 0
#                        y y z z      z ^= y
# ```
#
# In our tile, bits 3 and 2 are the row, and bits 1 and 0 are the column and so the bank. This
# swizzle is therefore `column ^= row`, the one that most tutorials show. XORing twice undoes it, so
# no two elements end up in the same place.
#
# CuTe prints a swizzled layout as `Sw<2,0,2> o 0 o (4,4):(4,1)`. Read it from the right: apply the
# layout, add 0, then swizzle.

# %%
textbook = lk.SwizzledLayout(lk.Swizzle(2, 0, 2), tile)
assert lk.Access.columns(tile, lanes=4).conflicts(textbook, 32, banks=4).conflict_free
assert read.conflicts(textbook, 32, banks=4).conflict_free
read.conflicts(textbook, element_bits=32, banks=4)

# %% [markdown]
# That clears our reads, and columns too. But look at row 1: it has swapped neighbours. Real kernels
# move neighbours together as one vector, and this swizzle would tear those apart. We want the one
# that moves as little as it can. Instead of guessing, derive it.
#
# ## Deriving B, M and S
#
# Write the offsets of one request in binary.

# %%
for coordinate in read.requests[0]:
    offset = tile(coordinate)
    print(f"{coordinate}: offset {offset:04b}, bank {offset % 4:02b}")

# %% [markdown]
# 1. **Which bits vary?** Bits 0 and 3. Two bits, four combinations, four lanes.
# 2. **Which of them reach the bank?** The bank is bits 0 and 1. It sees bit 0, but not bit 3. Each
#    varying bit that the bank does not see doubles the conflict, so this one is 2-way.
# 3. **Which bank bits are idle?** Bit 1 is the same for all four lanes.
# 4. **So XOR the unseen bit into the idle one:** bit 3 into bit 1. That is one bit (B = 1), landing
#    on bit 1 (M = 1), from two places up (S = 2).
#
# This is linear algebra over **GF(2)**, the numbers 0 and 1 with XOR as addition. An offset is a
# vector of bits, and a swizzle followed by "take the bank bits" is a matrix. The ways in which the
# lanes differ span a space, and the **rank** is how many of its dimensions survive the matrix. A
# request is conflict-free exactly when all of them do.
#
# `lk.find_swizzle` goes through the same steps. Its first table has a column for each bit of the
# offset.

# %%
solution = lk.find_swizzle(tile, [write, read], element_bits=32, banks=4)
assert solution.swizzle == lk.Swizzle(1, 1, 2)
assert [solution.layout(2, column) for column in range(4)] == [10, 11, 8, 9]
solution

# %% [markdown]
# The two 2 x 2 blocks in the lower half have changed places, and every pair is still whole.
#
# ## A real tile
#
# A fast matrix product keeps 64 x 64 tiles of **halves**, 16-bit floats, in shared memory. It
# writes them by rows, 8 halves (16 bytes) to a lane. It reads them with **`ldmatrix`**, an
# instruction in which each group of 8 lanes names the 8 rows, 16 bytes each, of a small matrix.
#
# **Guess:** a row is 64 = 2^6 elements, so which bits vary among those 8 rows? Which bits must
# stay, to keep 8 halves together?

# %%
halves = lk.Layout((64, 64), (64, 1))
fill, fragments = lk.Access.rows(halves, vector=8, op="store"), lk.Access.ldmatrix(halves)
gemm = lk.find_swizzle(halves, [fill, fragments], element_bits=16)
assert gemm.swizzle == lk.Swizzle(3, 3, 3)
gemm

# %% [markdown]
# That is `Swizzle<3,3,3>`, which you will meet all over CUTLASS. Its neighbours each miss some of
# the three bits:

# %%
ways = {}
for swizzle in (lk.Swizzle(*bms) for bms in [(1, 3, 3), (2, 3, 3), (3, 3, 3), (3, 4, 3)]):
    ways[swizzle] = fragments.conflicts(lk.SwizzledLayout(swizzle, halves), 16).ways
    print(f"{swizzle}: {ways[swizzle]}-way")
assert list(ways.values()) == [4, 2, 1, 2]

# %% [markdown]
# **Your turn.** Set B, M and S by hand, and watch the banks move. What happens with M below 3?

# %%
from labkit.labs import tile_access

tile_access.lab(rows=64, columns=64, element_bits=16, pattern="matrices", bits=1, base=3, shift=3)

# %% [markdown]
# <details><summary>Answer</summary>
#
# The swizzle then moves elements inside a 16-byte vector, which no instruction can follow. The lab
# refuses, and says which vector it splits.
#
# </details>
#
# ## On the hardware
#
# Here is one request of the write and one of the read. The swizzle should cost the write nothing,
# and make the read 8 times quicker.

# %%
from labkit.bench.suites.banks import measured_or_recorded

(fill_before, read_before), (fill_after, read_after) = gemm.before, gemm.after
assert read_before.request(0).cycles == 8 * read_after.request(0).cycles
measured_or_recorded(
    {
        "write, plain": fill_before.request(0),
        "write, swizzled": fill_after.request(0),
        "ldmatrix, plain": read_before.request(0),
        "ldmatrix, swizzled": read_after.request(0),
    }
)

# %% [markdown]
# ## Elements or bytes?
#
# M counts the bits of whatever the swizzle is applied to. Ours acts on *element offsets*. An H100
# can also swizzle in hardware, as it copies a tile or multiplies one. Those units apply theirs to
# *byte addresses*, and a half is 2 bytes, so there the very same swizzle is called
# `Swizzle<3,4,3>`. Mixing the two up gives the 2-way conflict in the list above.
#
# In bytes, one swizzle serves rows of 128 bytes at every element width, down to single bits:

# %%
for element_bits in (32, 16, 8, 4, 1):
    wide = lk.Layout((8, 1024 // element_bits), (1024 // element_bits, 1))
    found = lk.find_swizzle(wide, lk.Access.ldmatrix(wide, element_bits), element_bits)
    assert found.byte_swizzle == lk.Swizzle(3, 4, 3)
    print(f"{element_bits:2}-bit: {found.swizzle} on elements, {found.byte_swizzle} on bytes")

# %% [markdown]
# ## When one swizzle is not enough
#
# `Swizzle<B,M,S>` moves one run of bits by one distance. Some sets of accesses need bits sent to
# different places: a general **XOR map**. Here a tile is read by rows, by columns and in 8 x 4
# blocks.

# %%
floats = lk.Layout((32, 16), (16, 1))
block = lk.Access([[(row, column) for row in range(8) for column in range(4)]], name="8 x 4 block")
general = lk.find_swizzle(floats, [lk.Access.rows(floats), lk.Access.columns(floats), block], 32)
assert general.kind == "xor" and general.conflict_free
lk.show(general, steps=False)

# %% [markdown]
# And sometimes nothing works. Write a tile of floats as `float4`, and read its columns one float at
# a time:

# %%
square = lk.Layout((32, 32), (32, 1))
stuck = lk.find_swizzle(square, [lk.Access.rows(square, 4, "store"), lk.Access.columns(square)], 32)
assert not stuck.conflict_free and stuck.after[1].ways == 4
print(stuck.summary, stuck.derivation, sep="\n")

# %% [markdown]
# Whole vectors pin down two of the five bank bits, so a column can reach only 8 banks.
#
# **Your turn.** Make the tile narrower and wider. Which of B, M and S follow the width of a row?

# %%
from labkit.labs import swizzle_solver

swizzle_solver.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# B grows with the row, until a row fills all the banks at 128 bytes. From there on S grows, since
# the row's bits move up. M never changes: it belongs to the vector.
#
# </details>

# %% [markdown]
# ## The rest of the transpose ladder
#
# The [swizzled](../kernels/transpose/04_swizzled.cu) rung replaces the last lesson's padding by
# `Swizzle<5,0,5>`: `column ^ row`. The [vectorized](../kernels/transpose/05_vectorized.cu) rung
# wants 16-byte accesses, and so meets the very problem that we just got stuck on. Its way out is to
# change the accesses. Each thread loads a 4 x 4 square, turns it round in its registers, and stores
# four whole vectors. Now both sides move vectors, and a swizzle exists.

# %%
from labkit.bench import recorded
from labkit.labs import transpose

assert transpose.TILES["swizzled"][0].swizzle == lk.Swizzle(5, 0, 5)
kernel_tile, store_squares = transpose.TILES["vectorized"]
both_sides = [store_squares, lk.Access.rows(kernel_tile, vector=4)]
print(lk.find_swizzle(kernel_tile.layout, both_sides, 32).summary)
assert all(access.conflicts(kernel_tile, 32).conflict_free for access in both_sides)
print(f"The kernel XORs one bit more, so that one formula serves every type: {kernel_tile.swizzle}")

case = "16384 x 16384 float32"
ladder = recorded("transpose").only(case)
share = ladder.value(case, "lk.transpose") / ladder.value(case, "device copy")
print(f"lk.transpose reaches {share:.0%} of the speed of a plain copy.")
lk.show(ladder, highlight="vectorized")

# %% [markdown]
# **Your turn.** Compare the tiles of the rungs. The button times the ladder on a GPU, or else
# simulates the rung that you chose.

# %%
transpose.lab(rung="swizzled")

# %% [markdown]
# ## Exercises
#
# Edit an answer's cell and run it. Its check tries many inputs, and shows the smallest that fails.
# A `%%cuda` cell holds a kernel: run it, then the check below it, which
# [simulates](../docs/simulator.md) it on the CPU.

# %%
from labkit import exercises

exercises.task("swizzled")


# %%
def swizzled(offset: int, bits: int, base: int, shift: int) -> int:
    """What Swizzle<bits, base, shift> makes of an offset. `shift` is positive."""
    return ...


exercises.check("swizzled")

# %%
exercises.task("ldmatrix_swizzle")


# %%
def ldmatrix_swizzle(columns: int, element_bits: int) -> lk.Swizzle:
    """On element offsets. A row's size is a power of two, from 32 bytes up."""
    return ...


exercises.check("ldmatrix_swizzle")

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

# %% [markdown]
# ## To think about
#
# Why does a swizzled kernel still compute the same result?
#
# <details><summary>Answer</summary>
#
# A swizzle only reorders, and the write and the read both go through it. Leave it out on one side,
# and you get the right numbers in the wrong places.
#
# </details>
#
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
# A solution spells itself out on elements and on bytes, in C++ and in the **CuTe DSL**, CuTe's
# Python form:

# %%
assert gemm.layout(1, 0) == 72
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
