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
# - **It takes:** about 30 minutes.
# - **With no GPU:** it all runs, as predictions beside a run recorded on an H100.
#
# A 1-bit matrix product passes its test on matrices of ones. On real data nearly every result is
# wrong, and each is close enough to look plausible. The cause is one line of integers, `old_a`
# below, and it is a real one: CuTe had it until CUTLASS 3.6.

# %%
import labkit as lk
from labkit.cuda import current_gpu, gpu_available

on_gpu = gpu_available() and current_gpu().sm >= 80  # an A100 or newer has this instruction

one_bit = lk.atom("SM80_16x8x256_S32U1U1S32_TN_XORPOPC")
old_a = lk.parse_layout("(32,(8,4,2,2)):(64,(64,16,8,2048))")

on_ones = lk.check_atom(one_bit, a=old_a, inputs="ones", on_gpu=on_gpu)
print("On ones,", on_ones)
symptom = lk.check_atom(one_bit, a=old_a, on_gpu=on_gpu)
assert on_ones.wrong == 0 and symptom.wrong > 100
assert abs(symptom.got.mean() - 128) < 8
symptom

# %% [markdown]
# Each result counts the bits that differ between a row of A and a row of B, 256 bits each.
#
# **Guess:** why are the wrong ones all near 128? And why did the ones pass?
#
# ## The smallest case
#
# A tensor core multiplies small matrices in one instruction, an **MMA** (matrix multiply and
# accumulate). With A of M x K and B of N x K, it adds A times B transposed to C, of M x N. The 32
# threads of a warp issue it together, and no thread holds a whole matrix. Each holds a few elements
# in its registers: its **fragment**.
#
# The hardware fixes who holds what. A **thread-value layout** writes that down, as a map from
# (thread, value) to the column-major index `row + rows * column`. An instruction together with its
# layouts is an **atom**. Its name gives a generation of cards (`SM80` is the A100's), M x N x K,
# and the types. Here is A for a 16 x 8 x 8 product of 16-bit floats; T is the thread and V its
# value.

# %%
half = lk.atom("SM80_16x8x8_F32F16F16F32_TN")
print(half.instruction)
lk.show(half.fragments("a"))

# %% [markdown]
# Read `((4,8),(2,2)):((32,1),(16,8))` against the picture. With 16 rows, a stride of 1 is one row
# down and a stride of 16 is one column across.
#
# | mode | part | meaning |
# |---|---|---|
# | thread | `4:32` | four neighbouring threads share a row, two columns apart |
# | thread | `8:1` | eight such groups take eight rows |
# | value | `2:16` | a 32-bit register holds two neighbouring columns |
# | value | `2:8` | the second register is the same place, eight rows down |
#
# So thread 5 is **member** 1 of **group** 1. In the kernels, `lane_member()` and `lane_group()`
# give those two numbers.

# %%
assert half.a(5, 3) == 9 + 16 * 3
half.fragments("a").held_by(5)  # (row, column) of each value of thread 5

# %% [markdown]
# ## From 16 bits to 1
#
# Narrower types keep the pattern and put more columns in each register: four of 8 bits, eight of 4
# bits, 32 of 1 bit. Each box below is one register.

# %%
one_bit.fragments("a")

# %% [markdown]
# ## Check 1: count
#
# A must be dealt out whole, each element exactly once. That takes no GPU to check, and the old
# layout fails it at sight: it touches only rows 0 and 8, and runs off the end of the matrix. Here
# are its first columns.

# %%
old = one_bit.fragments("a", old_a)
reached = set(old_a.offsets().tolist())
print(f"{old_a.size} values reach {len(reached)} different indices, up to {max(reached)}")
assert not old.is_exact and set(old.holders.nonzero()[0]) == {0, 8}
lk.show(old, columns=12)

# %% [markdown]
# That answers the guess. The threads load real bits, only the wrong ones. Two unrelated random rows
# differ in about half of their 256 places, so any mix-up gives about 128. And when all bits are
# ones, it does not matter which are loaded.
#
# ## Check 2: ask the instruction
#
# Counting is not enough. CuTe's old layout of B holds every element exactly once, and is wrong too.
# Its values run down a column, where the instruction reads a register along a row:

# %%
old_b = lk.parse_layout("(32,(32,2)):(32,(1,1024))")
assert one_bit.fragments("b", old_b).is_exact
print("thread 0 should hold", one_bit.fragments("b").held_by(0)[:4], "...")
lk.show(one_bit.fragments("b", old_b), columns=12)

# %% [markdown]
# Only the instruction can settle that. `check_atom` deals random matrices out by the layouts, runs
# [a kernel that knows no layout at all](../kernels/atoms/01_mma.cu), gathers C by its layout, and
# compares with NumPy. Without a GPU it predicts what the instruction would give. Here the
# prediction stands beside a measurement:

# %%
from labkit.bench.suites.fragments import SUITE

measured = SUITE.run() if on_gpu else SUITE.recorded()
print(measured)

tried = {"right layouts": {}, "old layout of A": {"a": old_a}, "old layout of B": {"b": old_b}}
for name, layouts in tried.items():
    predicted = lk.check_atom(one_bit, **layouts).wrong
    print(f"predicted for random bits, {name}: {predicted}")
    assert predicted == measured.value("random bits", name)

# %% [markdown]
# **Your turn.** Pick an atom and a thread to see its fragment. Then paste
# `(32,(8,4,2,2)):(64,(64,16,8,2048))`, the old A, as your layout, or copy the right one from the
# title and change one stride.

# %%
from labkit.labs import fragments

fragments.lab(thread=5)

# %% [markdown]
# ## Filling the registers: ldmatrix
#
# Loading such scattered elements one by one would be slow. `ldmatrix` loads up to four matrices of
# 8 rows by 16 bytes from shared memory at once. A thread supplies the address of a whole row
# (`src`), but receives 4 bytes of some other row (`dst`). And `dst` is just the pattern that an MMA
# wants. This form loads two matrices, so it needs only 16 addresses, and ignores those of threads
# 16 to 31.

# %%
load = lk.atom("SM75_U32x2_LDSM_N")
print(lk.check_atom(load, on_gpu=on_gpu))
assert (load.fragments("dst").indices == half.fragments("a").indices).all()
lk.show(load, thread=5)

# %% [markdown]
# The instruction only moves bits, so the same load serves 8-bit and 1-bit operands. Its eight rows
# should lie in different banks, which is what the swizzle of [05. Swizzles](05_swizzles.ipynb) is
# for.
#
# ## Exercises
#
# Edit an answer's cell and run it. Its check tries many inputs, and shows the smallest that fails.
# A `%%cuda` cell holds a kernel: run it, then the check below it, which
# [simulates](../docs/simulator.md) it on the CPU.

# %%
from labkit import exercises

exercises.task("holder_of")


# %%
def holder_of(row: int, column: int) -> tuple[int, int]:
    """(thread, value) for an element of a 16 x 8 result."""
    return ...


exercises.check("holder_of")

# %%
exercises.task("layout_of_b")


# %%
def layout_of_b(element_bits: int) -> lk.Layout:
    """From (thread, value) to `row + 8 * column`. B has 8 rows of 256 bits."""
    return ...


exercises.check("layout_of_b")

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
# ## To think about
#
# Shuffle the columns in the layout of A, and in the same way in that of B. Is the product wrong?
#
# <details><summary>Answer</summary>
#
# No. A sum does not depend on its order, so any shuffle of K is harmless if A and B share it.
# Kernels use this freedom to load wider vectors. It also means that the instruction proves the
# three layouts together, not each alone. The next cell tries it.
#
# </details>
#
# Would a test with random A, and B all ones, have caught the old layout of B?
#
# <details><summary>Answer</summary>
#
# No: every way of dealing out a constant matrix gives the same registers. Make each operand random.
#
# </details>

# %%
shuffled = {
    "a": lk.composition(lk.Swizzle(1, 4, -7), one_bit.a),  # odd columns change halves
    "b": lk.composition(lk.Swizzle(1, 3, -7), one_bit.b),
}
assert lk.check_atom(one_bit, on_gpu=on_gpu, **shuffled).wrong == 0
assert lk.check_atom(one_bit, on_gpu=on_gpu, a=shuffled["a"]).wrong > 0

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
assert lk.size(lk.upcast(mine, 32)) == 4
print(f"{mine} from bit {start}; in 32-bit words, {lk.upcast(mine, 32)} from word {start // 32}")

# %% [markdown]
# **To change this lesson:** labkit's source has its text in
# `notebooks/src/06_tensor_core_fragments.py`; its lab in `labkit/labs/fragments.py`; its exercises
# in `labkit/exercises/lesson_06.py`; and its kernels in `kernels/atoms/`.
#
# **Next:** [07. 1-bit GEMM](07_one_bit_gemm.ipynb) builds a whole matrix product from this
# instruction.
