# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 03. Copy vectorization
#
# - **You need:** the `shape:stride` notation of [01. Layouts](01_layouts.ipynb), and C's pointers.
# - **It takes:** about 60 minutes.
# - **With no GPU:** it all runs, and the speeds are those recorded on an H100.
# - **On a T4:** it all runs.
#
# One GPU instruction can load 8, 16, 32, 64 or 128 bits. A load of several elements at once is a
# **vector**, and a wider vector means fewer instructions.
#
# Here are six `int32` values. Their offsets are 0 to 5, so they lie side by side with no gap.
# Someone asks [CuTe](../docs/glossary.md#cute) to copy them in 128-bit vectors, and the copy does
# not compile.

# %%
import numpy as np

import labkit as lk
from labkit import exercises

six = lk.Layout((2, 3), (1, 2))
six

# %% [markdown]
# **Guess:** what is wrong?
#
# - **(a)** Six ints do not make a whole number of 128-bit vectors.
# - **(b)** A vector cannot cross from one column to the next, and a column has only two ints.
# - **(c)** Vectors are for floats, and not for ints.

# %%
exercises.guess("six_ints", "?")

# %%
plan = lk.plan_copy(six, six, element_bits=32)
exercises.folded("After you have guessed: labkit's plan for this copy", plan)

# %% [markdown]
# ## The smallest case
#
# In CUDA, you ask for a vector by its type. An `int4` is a struct of four ints, and has nothing to
# do with the 4-bit type of lesson 02. There are also `int2`, `float2` and `float4`. To **recast** a
# pointer is to view the same memory as such wider elements. Each thread of this kernel moves four
# ints at once:

# %% language="cuda"
# __global__ void copy_wide(const int* src, int* dst) {
#   const int4* from = reinterpret_cast<const int4*>(src);
#   int4* to = reinterpret_cast<int4*>(dst);
#   to[threadIdx.x] = from[threadIdx.x];  // ints 4 * threadIdx.x to 4 * threadIdx.x + 3
# }

# %% [markdown]
# We [simulate](../docs/glossary.md#simulator) it on eight ints, with two threads. The notes under
# line 5 show one load and one store, of 16 bytes in each thread. (We come to their *sectors*
# further down.)

# %%
numbers, copied = np.arange(1, 9, dtype=np.int32), np.zeros(8, np.int32)
wide_run = copy_wide.simulate(grid=1, block=2, args=(numbers, copied))
print(copied)
wide_run

# %% [markdown]
# Now give it our six ints, with something else stored right behind them. One thread would miss two
# of them, so we try two threads:

# %%
source = np.array([1, 2, 3, 4, 5, 6, -1, -1], np.int32)  # the -1s are someone else's
trampled = np.array([0, 0, 0, 0, 0, 0, 77, 88], np.int32)  # and so are 77 and 88
copy_wide.simulate(grid=1, block=2, args=(source, trampled))
print(trampled)

# %% [markdown]
# The second vector has trampled 77 and 88. The elements that lie side by side in both the source
# and the destination are a copy's **common run**. Ours is 6 x 32 = 192 bits, or a vector and a
# half.
#
# There are two cures. One is the widest vector that *divides* the run, which here means three of 64
# bits. The other is a wide **body** and a narrow **tail**: 128 bits, then 64. On a long run the
# second wins, since the tail is a vanishing part of it. Write that one now. Edit the kernel and run
# its cell, and then run the check below it.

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

# %% [markdown]
# ## Alignment
#
# A vector must also be **aligned**: 16 bytes must start at an address that is a multiple of 16.
# Otherwise a GPU kills the kernel with "misaligned address". The simulator says more. This kernel
# starts its copy `skip` ints into the source:

# %% language="cuda"
# __global__ void copy_from(const int* src, int* dst, int skip) {
#   *reinterpret_cast<int4*>(dst) = *reinterpret_cast<const int4*>(src + skip);
# }

# %% [markdown]
# **Your turn.** The next cell fails, since it skips one int. Which values of `skip` from 0 to 8
# work? Predict them, and then try some.

# %%
import textwrap

skip = 1
four = np.zeros(4, np.int32)
try:
    copy_from.simulate(grid=1, block=1, args=(np.arange(12, dtype=np.int32), four, skip))
    print("copied", four)
except lk.LabkitError as error:
    print(*textwrap.wrap(str(error), 90), sep="\n")

# %% [markdown]
# <details><summary>Answer</summary>
#
# 0, 4 and 8. The array itself is aligned, and four ints are 16 bytes.
#
# </details>
#
# In a matrix, *every* row must start at such a place. The distance from one row's start to the next
# is the **pitch**. Take rows of 16 floats, and give the destination a pitch of 17, as people do for
# a reason that [lesson 04](04_bank_conflicts.ipynb) gives. `lk.plan_copy` takes the two layouts,
# and finds the widest vector that is safe. (Skip its last note for now.)

# %%
rows = lk.Layout((4, 16), (16, 1))
padded = lk.plan_copy(rows, lk.Layout((4, 16), (17, 1)), element_bits=32)
padded

# %% [markdown]
# Every row is still contiguous. But row 1 starts at byte 68, which is a multiple of neither 16 nor
# 8, so the floats must go one by one. Now we have the whole rule:
#
# > On both sides of a copy, the vector's width must divide three things: the common run, the
# > distance from one run to another, and the address of the first.
#
# **Your turn.** The lab opens on a source whose rows have 2 floats of padding. Raise "source
# padding" until you get 128 bits again. Then put it back to `2`, and use "columns" and "pointer
# bytes" to break all three parts of the rule at once. The button compiles the copy, and times it on
# a GPU or else estimates its time.

# %%
from labkit.labs import copy_plan

copy_plan.lab(src_padding=2)

# %% [markdown]
# <details><summary>Answer</summary>
#
# A padding of 4 makes the pitch 20 floats, or 80 bytes, which 16 divides. With a padding of 2, 14
# columns and a pointer that is aligned to 8 bytes, the lab names three limits: the run's length,
# the pointer and the stride.
#
# </details>

# %%
exercises.task("widest_vector")


# %%
def widest_vector(columns: int, pitch: int, start: int, element_bits: int) -> int:
    """In bits. `columns`, `pitch` and `start` are in elements, and `pitch` exceeds `columns`."""
    return ...


exercises.check("widest_vector")

# %% [markdown]
# ## What the compiler makes of it
#
# Will the compiler not make vectors by itself? Only if it can prove that they are aligned, and an
# `int*` promises just 4 bytes. Here is a plain loop over our six ints, twice. The second kernel
# promises 16 bytes. (`__restrict__` says that the two arrays do not overlap.)

# %% language="cuda"
# __global__ void plain(const int* __restrict__ src, int* __restrict__ dst) {
#   for (int i = 0; i < 6; ++i) dst[i] = src[i];
# }
#
# __global__ void promised(const int* __restrict__ src, int* __restrict__ dst) {
#   src = static_cast<const int*>(__builtin_assume_aligned(src, 16));
#   dst = static_cast<int*>(__builtin_assume_aligned(dst, 16));
#   for (int i = 0; i < 6; ++i) dst[i] = src[i];
# }

# %% [markdown]
# To see what came of them, look at the [SASS](../docs/glossary.md#sass), the GPU's machine code. We
# ask for that of `sm_90`, the H100's generation. `STG` stores to
# [global memory](../docs/glossary.md#global-memory). A suffix gives the width in bits, and with
# none it is 32.

# %%
from labkit.cuda import count_opcodes, nvrtc_available

if nvrtc_available():
    for name, kernel in {"plain": plain, "promised": promised}.items():
        opcodes = count_opcodes(kernel.sass("sm_90"))
        print(f"{name:9}", {op: count for op, count in opcodes.items() if op.startswith("STG")})
else:
    print("Skipped: machine code needs NVIDIA's compiler, which this machine lacks.")

# %% [markdown]
# The plain loop makes six stores of 32 bits. Given the promise, the compiler finds our body and
# tail: one store of 128 bits, and one of 64. Do not rely on that, though.
# [NVRTC](../docs/glossary.md#nvrtc) 12.8, which Colab has, ignores the promise, while a vector type
# always works.
#
# ## Coalescing
#
# Width is about one thread. But the 32 [lanes](../docs/glossary.md#lane) of a
# [warp](../docs/glossary.md#warp) run each load together, as one
# [request](../docs/glossary.md#request). Global memory serves a request in aligned pieces of 32
# bytes, called **sectors**, and fetches a whole sector even if only one byte of it is wanted. Here
# eight lanes read eight neighbouring floats:

# %%
from labkit.analysis.coalescing import coalescing

together = coalescing([4 * lane for lane in range(8)])  # addresses in bytes
together

# %% [markdown]
# That request is **coalesced**: it needs no more sectors than its bytes could fill. (The word has
# nothing to do with the coalescing of layouts in lesson 01.) Now the same lanes read every fourth
# float, and so fetch four times what they use:

# %%
spread = coalescing([16 * lane for lane in range(8)])
spread

# %% [markdown]
# Here is what that costs. These copies read only every second float, or every fourth, and so on.
# The bars count only the bytes that were wanted. The hatched one is a
# [device copy](../docs/glossary.md#device-copy), the driver's own, timed in the same run.

# %%
from labkit.bench import recorded

results = recorded("copies")
results.only("stride")

# %% [markdown]
# At a stride of 8, each float that is read brings 28 unwanted bytes along, and the copy falls to
# about a quarter of its speed. When a kernel is slow, count its sectors first.

# %%
exercises.task("count_sectors")


# %%
def count_sectors(addresses: list[int]) -> int:
    """For one request, in which each lane reads a float. Addresses are in bytes."""
    return ...


exercises.check("count_sectors")

# %% [markdown]
# ## What width is worth
#
# Wasted sectors cost a lot. What do narrow vectors cost? We copy a large array with coalesced
# requests, at each width in turn.
#
# **Guess:** on an H100, how fast is the 32-bit copy beside the 128-bit one?
#
# - **(a)** A quarter as fast, since it takes four times the instructions.
# - **(b)** About half as fast.
# - **(c)** About as fast.

# %%
exercises.guess("narrow_copy", "?")

# %%
exercises.folded("After you have guessed: the speed at each width", results.only("width"))

# %% [markdown]
# **Your turn.** This lab predicts a whole sweep of copies, and its button adds their instructions
# and their speed. With "sweep" on "alignment", the pointers are off by 1, 2, 4 or 8 bytes. Read the
# table, and predict which copy loses the most. Then press the button.

# %%
from labkit.labs import copy_sweep

copy_sweep.lab(sweep="alignment")

# %% [markdown]
# <details><summary>Answer</summary>
#
# The one that is aligned to a single byte. It must move bytes one at a time, and each request
# straddles two sectors where one would do. On an H100 it loses more than a fifth of the speed, and
# the others lose about a tenth at most.
#
# </details>
#
# ## Exercises
#
# In the second one you need to know that a warp is made of threads with consecutive `threadIdx.x`.

# %%
exercises.task("aligned_pitch")


# %%
def aligned_pitch(columns: int, element_bits: int) -> int:
    """The least pitch, in elements, at which every row starts on a multiple of 128 bits."""
    return ...


exercises.check("aligned_pitch")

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
#
# When a copy of your own is too narrow, paste what CuTe prints. There, `o` joins a pointer or a
# [swizzle](../docs/glossary.md#swizzle) to a layout, and a number without an underscore is known
# only at run time. Here are our rows of 16 floats, copied to five destinations:

# %%
destinations = [
    "(_4,_16):(_20,_1)",  # padded by a whole vector
    "(_4,_16):(_1,_4)",  # column-major
    "gmem_ptr[32b](0x7f0008) o (_4,_16):(_16,_1)",  # at an address that ends in 8
    "Sw<2,1,3> o _0 o (_4,_16):(_16,_1)",  # shuffled in pairs, as in lesson 05
    "(_4,_16):(16,_1)",  # with a pitch that the compiler does not know
]
plans = [lk.plan_copy(rows, lk.parse_layout(text), element_bits=32) for text in destinations]
for text, each in zip(destinations, plans, strict=True):
    print(f"{text:45} {each.vector_bits:3} bits  {', '.join(each.limited_by) or 'no limit'}")

# %% [markdown]
# The rule counts bits, so it also covers the packed types of
# [lesson 02](02_sub_byte_packing.ipynb). [Copies](../docs/copies.md) lists every limit and option,
# and the [Workbench](workbench.ipynb) takes any layout that you paste.
#
# **To change this lesson:** labkit's source has its text in
# `notebooks/src/03_copy_vectorization.py`; its labs in `labkit/labs/copy_plan.py` and
# `labkit/labs/copy_sweep.py`; its exercises in `labkit/exercises/lesson_03.py`; and its kernels in
# `kernels/copy/`.
#
# **Next:** [04. Bank conflicts](04_bank_conflicts.ipynb) follows the data into shared memory.
