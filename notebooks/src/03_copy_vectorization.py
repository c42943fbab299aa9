# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 03. Copy vectorization
#
# - **You need:** the `shape:stride` notation of [01. Layouts](01_layouts.ipynb).
# - **It takes:** about 30 minutes.
# - **With no GPU:** it all runs, and the speeds are those recorded on an H100.
#
# One GPU instruction can load 8, 16, 32, 64 or 128 bits. A load of several elements at once is a
# **vector**. Here are six `int32` values, side by side in memory, with no gap. Someone asks CuTe
# for 128-bit vectors, and the copy does not compile.

# %%
import numpy as np

import labkit as lk

six = lk.parse_layout("(_2,_3):(_1,_2)")
assert lk.max_common_vector(six, six) == 6
six

# %% [markdown]
# **Guess:** the values are contiguous, so what is wrong? And what is the widest vector that does
# work? (The answer's last lines speak of *sectors*. Those come further down.)

# %%
plan = lk.plan_copy(six, six, element_bits=32)
assert (plan.vector_bits, plan.copies) == (64, 3)
plan

# %% [markdown]
# The elements that lie side by side in *both* layouts of a copy are its **common run**. This one is
# 6 x 32 = 192 bits: a vector and a half. To **recast** is to view the same memory as wider
# elements, and half an element does not exist. Round down and two values stay behind. Round up, and
# the second vector tramples whatever comes next:

# %%
source = np.array([1, 2, 3, 4, 5, 6, -1, -1], np.int32)  # the -1s are someone else's
target = np.array([0, 0, 0, 0, 0, 0, 77, 88], np.int32)  # and so are 77 and 88
target.view("V16")[:2] = source.view("V16")[:2]  # "V16": a raw element of 16 bytes
assert target[6:].tolist() == [-1, -1]
target

# %% [markdown]
# There are two cures. Use the widest vector that *divides* the run: three of 64 bits. Or move a
# wide **body** and a narrow **tail**: 128 bits, then 64. The tail can also be **predicated**: the
# last thread tests each of its elements against the end. On a long run the second cure wins, since
# the tail is a vanishing part of it.

# %%
from labkit.ops.copy import run_copy

target = np.array([0, 0, 0, 0, 0, 0, 77, 88], np.int32)
run_copy(plan, source, target, tail=True)
assert target.tolist() == [1, 2, 3, 4, 5, 6, 77, 88]

odd = lk.Layout(1_000_001)
print(lk.plan_copy(odd, odd, element_bits=32))

# %% [markdown]
# ## Alignment
#
# A vector must also be **aligned**: 16 bytes must start at an address that is a multiple of 16, or
# the kernel dies with "misaligned address". That gives the whole rule:
#
# > On both sides, the vector's width must divide the common run, every stride that leads from one
# > run to another, and the pointer.
#
# The distance from one row's start to the next is the **pitch**. Take rows of 16 floats, and give
# the destination a pitch of 17, as people do against bank conflicts
# ([lesson 04](04_bank_conflicts.ipynb)). Every row is still contiguous.

# %%
rows = lk.Layout((4, 16), (16, 1))
padded = lk.plan_copy(rows, lk.Layout((4, 16), (17, 1)), element_bits=32)
assert (padded.vector_bits, padded.limited_by) == (32, ("stride",))
padded

# %% [markdown]
# Row 1 starts at byte 68, so one float of padding costs three quarters of the width. Here are the
# other ways to lose it. A *swizzle* ([lesson 05](05_swizzles.ipynb)) shuffles the pieces of a row.
# In what CuTe prints, `o` joins a pointer or a swizzle to a layout, and a number without an
# underscore is known only at run time.

# %%
destinations = {
    "(_4,_16):(_20,_1)": 128,
    "(_4,_16):(_1,_4)": 32,
    "gmem_ptr[32b](0x7f0008) o (_4,_16):(_16,_1)": 64,
    "Sw<2,1,3> o _0 o (_4,_16):(_16,_1)": 64,
    "(_4,_16):(16,_1)": 32,
}
for text, bits in destinations.items():
    each = lk.plan_copy(rows, lk.parse_layout(text), element_bits=32)
    assert each.vector_bits == bits
    print(f"{text:45} {bits:3} bits  {', '.join(each.limited_by) or 'no limit'}")

# %% [markdown]
# The rule counts bits, so it covers the packed types of [lesson 02](02_sub_byte_packing.ipynb). A
# 1-bit row needs 128 elements to fill a vector. Transposed, it has no common run at all, and every
# bit must be masked into its byte.

# %%
bits = lk.Layout((128, 128), (128, 1))
assert lk.plan_copy(bits, bits, element_bits=1).vector_bits == 128
print(lk.plan_copy(bits, lk.Layout((128, 128), (1, 128)), element_bits=1))

# %% [markdown]
# **Your turn.** Change the shape, the strides and the alignment. Can you find a copy with three
# limits at once? The button compiles the copy, and times it on a GPU or else simulates it.

# %%
from labkit.labs import copy_plan

copy_plan.lab(src_padding=2)

# %% [markdown]
# ## What the compiler makes of it
#
# **SASS** is the GPU's machine code. Each generation of cards has its own: `sm_90` is that of
# **Hopper**, the H100's generation. `LDG` loads from **global memory**, the card's main memory, and
# `STG` stores to it; a suffix gives the width, and none means 32 bits.
# [One kernel](../kernels/copy/planned.cu) runs any plan, and compiling it needs no GPU. Here it is
# for the six integers:

# %%
from labkit.bench.confirm import sass_lines
from labkit.cuda import count_opcodes, nvrtc_available

if nvrtc_available():
    print(*sass_lines(plan), sep="\n")
else:
    print("Skipped: machine code needs NVIDIA's compiler, which this machine lacks.")

# %% [markdown]
# Will the compiler not do this by itself? Only if it can prove the alignment, and an `int*`
# promises just 4 bytes. Give it the promise, and it finds the same body and tail.

# %%
SIX_INTS = """
extern "C" __global__ void six(const int* __restrict__ src, int* __restrict__ dst) {
  src = static_cast<const int*>(__builtin_assume_aligned(src, ALIGN));
  dst = static_cast<int*>(__builtin_assume_aligned(dst, ALIGN));
  for (int i = 0; i < 6; ++i) dst[i] = src[i];
}
"""
if nvrtc_available():
    for align, expected in ((4, {"STG.E": 6}), (16, {"STG.E.128": 1, "STG.E.64": 1})):
        opcodes = count_opcodes(lk.Kernel(SIX_INTS, "six", defines={"ALIGN": align}).sass("sm_90"))
        stores = {name: count for name, count in opcodes.items() if name.startswith("STG")}
        assert stores == expected
        print(f"aligned to {align:2} bytes: {stores}")
else:
    print("Skipped: machine code needs NVIDIA's compiler, which this machine lacks.")

# %% [markdown]
# ## Coalescing
#
# Width is about one thread. But a **warp** of 32 threads, its **lanes**, runs each load together,
# as one **request**, and global memory serves it in aligned **sectors** of 32 bytes. A request is
# **coalesced** if it needs no more sectors than its bytes could fill. (The word has nothing to do
# with the coalescing of layouts in lesson 01.) Here eight lanes read every fourth float, and so
# fetch four times what they use:

# %%
from labkit.analysis.coalescing import coalescing

spread = coalescing([16 * lane for lane in range(8)])  # addresses in bytes
assert spread.sectors == 4 * spread.ideal
spread

# %% [markdown]
# A **thread layout** says which thread stands where in the tile. Both of these copies move 128-bit
# vectors. In the second, neighbouring threads stand in different rows, so each uses half of the
# sector that it asks for.

# %%
tile = lk.Layout((64, 64), (64, 1))
along = lk.plan_copy(tile, tile, element_bits=16, threads=lk.Layout((4, 8), (8, 1)))
down = lk.plan_copy(tile, tile, element_bits=16, threads=lk.Layout((32, 1)))
assert along.vector_bits == down.vector_bits == 128
assert (along.reads.sectors, down.reads.sectors) == (16, 32)
print(f"along the rows:  {along.reads}\ndown a column:   {down.reads}")

# %% [markdown]
# ## The measurement
#
# **Guess:** is a 32-bit copy four times slower than a 128-bit one? And what does it cost to read
# only every eighth float? The hatched bar is a **device copy**, the driver's own, timed in the same
# run.

# %%
from labkit.bench import recorded

results = recorded("copies")
ceiling = results.value("width", "device copy")
assert results.value("width", "128-bit") > 0.95 * ceiling
assert results.value("width", "32-bit") > 0.9 * ceiling > results.value("width", "8-bit")
assert results.value("stride", "float stride 8") < 0.3 * ceiling
lk.show(results.only("width", "stride"))

# %% [markdown]
# Width matters less than one might fear. A coalesced copy moves the same sectors at any width, and
# slows down only when too few bytes are under way to keep the memory busy. This kernel has four
# loads under way in each thread, so even 32 bits suffice. A matrix product is less forgiving: a
# warp starts one instruction at a time, so each extra load holds up the arithmetic.
#
# Sectors decide. At a stride of 8, each float that is read brings 28 unwanted bytes along.
#
# **Your turn.** The lab predicts a whole sweep of copies, and its button adds their instructions
# and their speed. Before you press it: which alignment is the first to hurt?

# %%
from labkit.labs import copy_sweep

copy_sweep.lab(sweep="alignment")

# %% [markdown]
# ## Exercises
#
# Edit an answer's cell and run it. Its check tries many inputs, and shows the smallest that fails.
# A `%%cuda` cell holds a kernel: run it, then the check below it, which
# [simulates](../docs/simulator.md) it on the CPU.

# %%
from labkit import exercises

exercises.task("widest_vector")


# %%
def widest_vector(columns: int, pitch: int, start: int, element_bits: int) -> int:
    """In bits. `columns`, `pitch` and `start` are in elements, and `pitch` exceeds `columns`."""
    return ...


exercises.check("widest_vector")

# %%
exercises.task("aligned_pitch")


# %%
def aligned_pitch(columns: int, element_bits: int) -> int:
    """The least pitch, in elements, at which every row starts on a multiple of 128 bits."""
    return ...


exercises.check("aligned_pitch")

# %%
exercises.task("widen_copy")

# %% language="cuda"
# // At least n threads run. Both pointers are aligned to 16 bytes.
# __global__ void widen_copy(const float* src, float* dst, int n) {
#   const int i = blockIdx.x * blockDim.x + threadIdx.x;
#   if (i < n) dst[i] = src[i];
# }

# %%
exercises.check("widen_copy")

# %%
exercises.task("double_matrix")

# %% language="cuda"
# // The matrix is row-major. Blocks are 32 x 32 threads, in a square grid that covers either side.
# __global__ void double_matrix(float* matrix, int rows, int columns) {
#   const int row = blockIdx.x * 32 + threadIdx.x;
#   const int column = blockIdx.y * 32 + threadIdx.y;
#   if (row < rows && column < columns) matrix[row * columns + column] *= 2;
# }

# %%
exercises.check("double_matrix")

# %% [markdown]
# ## The same in CuTe C++
#
# ```cpp
# #include <cute/tensor.hpp>
# using namespace cute;
#
# auto layout = Layout<Shape<_2, _3>, Stride<_1, _2>>{};
# Tensor src = make_tensor(make_gmem_ptr(src_ints), layout);
# Tensor dst = make_tensor(make_gmem_ptr(dst_ints), layout);
#
# max_common_vector(src, dst);  // _6
# copy(src, dst);               // three 64-bit copies
#
# // This compiles too. It rounds up, and writes 8 bytes past the end.
# copy(recast<uint128_t>(src), recast<uint128_t>(dst));
# ```
#
# The copy that does not compile is one through `Copy_Atom<UniversalCopy<uint128_t>, int>`.
# [docs/copies.md](../docs/copies.md) lists every limit and option. To ask about a layout of your
# own, open the [Workbench](workbench.ipynb).
#
# **To change this lesson:** labkit's source has its text in
# `notebooks/src/03_copy_vectorization.py`; its labs in `labkit/labs/copy_plan.py` and
# `labkit/labs/copy_sweep.py`; its exercises in `labkit/exercises/lesson_03.py`; and its kernels in
# `kernels/copy/`.
#
# **Next:** [04. Bank conflicts](04_bank_conflicts.ipynb) follows the data into shared memory.
