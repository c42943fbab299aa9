# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 02. Sub-byte packing
#
# - **You need:** the `shape:stride` notation of [01. Layouts](01_layouts.ipynb), and Python's `>>`
#   and `&`.
# - **It takes:** about 60 minutes.
# - **With no GPU:** it all runs, and the speeds are those recorded on an H100.
# - **On a T4:** it all runs.
#
# Models are stored in four bits a weight, or even in one. Such small types bring bugs of their own.
# Here a tensor of 1024 x 128 one-bit elements is filled with ones. Someone prints its start through
# an ordinary `uint8_t*`, and sees this:

# %%
import numpy as np

import labkit as lk
from labkit import exercises

ones = lk.pack(np.ones((1024, 128)), "uint1")
print(ones.storage[:8])

# %% [markdown]
# **Guess:** one bit cannot hold 255, so what has happened?
#
# - **(a)** The fill went wrong, and wrote 255 into each element.
# - **(b)** Each printed number is several elements at once.
# - **(c)** A lone 1 bit means -1, which prints as 255.

# %%
exercises.guess("ones_as_255", "?")

# %%
exercises.folded(
    "After you have guessed: the memory",
    f"{ones.size:,} elements take {ones.nbytes:,} bytes.",
    lk.show(ones, words=1),
)

# %% [markdown]
# ## What fits in a few bits
#
# A type's name gives its width. With `n` bits it can tell 2^n values apart, and a signed type
# spends half of them on negative numbers.
#
# | type | holds |
# |---|---|
# | `uint1` | 0 and 1 |
# | `int3` | -4 to 3 |
# | `uint4` | 0 to 15 |
# | `int4` | -8 to 7 |
#
# `lk.pack` refuses a value that does not fit. The classic slip is a binary network's weights, +1
# and -1. Both are odd, so keeping only the lowest bit would make them all ones. `by_sign=True`
# stores the sign instead.

# %%
for values, dtype in [([3, 9], "int4"), ([+1, -1, -1, +1], "uint1")]:
    try:
        lk.pack(values, dtype)
    except lk.LabkitError as error:
        print(error)

print("by sign:", lk.pack([+1, -1, -1, +1], "uint1", by_sign=True).unpack())

# %% [markdown]
# ## The smallest case
#
# An address names a byte, and nothing smaller. So small elements are **packed**: several share each
# byte of the tensor's **storage**. Ones hide the order in which they do that. Here are the elements
# 1, 0, 1, 1, 0, 0, 0, 0:

# %%
probe = lk.pack([1, 0, 1, 1, 0, 0, 0, 0], "uint1")
lk.show(probe, misread=False)

# %% [markdown]
# Element 0 takes the *lowest* bit, which we write on the right. So the byte reads backwards, as
# `0b00001101`, or 13. Wider elements follow the same order. Here are eight of 4 bits, or
# **nibbles**, which fill one 32-bit [word](../docs/glossary.md#word):

# %%
nibbles = lk.pack([1, -2, 7, -8, 0, -1, 3, 4], "int4")
lk.show(nibbles, misread=False)

# %% [markdown]
# Think of the storage as one long binary number, and one rule covers every width:
#
# > Element `i` takes `bits` bits, starting at bit `i * bits`.
#
# To read an element, shift its bits down to the bottom, and mask away the rest. What remains is its
# **code**.

# %%
number = int.from_bytes(nibbles.tobytes(), "little")
print(f"the storage:  {number:039_b}")
print(f"shifted by 8: {number >> 8:039_b}")
print(f"and masked:   {(number >> 8) & 0b1111:039_b}, which is element 2")

codes = [(number >> (4 * i)) & 0b1111 for i in range(8)]
print("all the codes:", codes)

# %% [markdown]
# Now you can mend the bug that we opened on. A `%%cuda` cell holds a kernel. Edit it and run it,
# and then run the check below it, which [simulates](../docs/glossary.md#simulator) it on the CPU.

# %%
exercises.task("read_bits")

# %% language="cuda"
# #include "common/types.cuh"
#
# // One thread for each of the n elements of a packed uint1 tensor.
# __global__ void read_bits(const uint8_t* storage, uint8_t* values, int n) {
#   const int i = blockIdx.x * blockDim.x + threadIdx.x;
#   if (i >= n) return;
#   values[i] = storage[i / 8];
# }

# %%
exercises.check("read_bits")

# %% [markdown]
# ## Signs
#
# We stored -2 as element 1, and its code is 14. Signed types use **two's complement**, in which the
# top bit counts as negative. For a nibble, the bits are worth -8, 4, 2 and 1. So `0b1110` is -8 +
# 4 + 2 = -2, where an unsigned reading gives 8 + 4 + 2 = 14.

# %%
for code, value in zip(codes[:6], nibbles.unpack(), strict=False):
    print(f"bits {code:04b}   code {code:2}   value {value:2}")

# %% [markdown]
# Turning a code into its value is called **sign extension**, since in a wider integer the top bit
# is copied into all the bits above it. Do it before you compare or add: as codes, -1 is greater
# than 7.

# %%
exercises.task("sign_extend")


# %%
def sign_extend(code: int, bits: int) -> int:
    """The value of a two's complement code of 2 to 8 bits."""
    return ...


exercises.check("sign_extend")

# %% [markdown]
# ## Elements that straddle bytes
#
# Six does not divide eight. Element 1 below has two bits in byte 0 and four in byte 1, and element
# 5 even crosses from one word to the next.

# %%
sixes = lk.pack([-17, -22, -16, -14, 10, 7, 26], "int6")
lk.show(sixes, misread=False)

# %% [markdown]
# To write one element, a thread must read its bytes, change some bits and write the bytes back. If
# two threads do that to one byte at once, the later one puts back the other's old bits. That is a
# [race](../docs/glossary.md#race), and it is why a packing kernel gives each thread whole bytes.
#
# A slice can start inside a byte, too. So where an ordinary tensor is a pointer and a layout, a
# packed one also has a **bit offset**. Slices are views, as in NumPy. This one starts at bit 6:

# %%
odd = sixes[1::2]
odd[:] = 0
print("the whole tensor is now", sixes.unpack())
lk.show(odd, misread=False)

# %% [markdown]
# **Your turn.** The lab opens on eight `int3` values. Which element straddles bytes 0 and 1? Click
# the highest bit of element 0, which flips it. What does the 1 become, and why? Last, set "type" to
# "int4" and "order" to "awq". Where does element 1 go?

# %%
from labkit.labs import packed_bits

packed_bits.lab(values="1, -2, 3, -4, 0, -1, 2, -3", dtype="int3")

# %% [markdown]
# <details><summary>Answer</summary>
#
# Element 2 takes bits 6 to 8, so its top bit is in byte 1. The top bit of an `int3` counts -4, so
# the 1 becomes -3. In AWQ's order, element 1 moves to bits 16 to 19. The next section says why.
#
# </details>
#
# ## Other people's orders
#
# The rule above is [CuTe](../docs/glossary.md#cute)'s, and not everyone's. `np.packbits` puts the
# first element in the *highest* bit. AWQ, a format for the 4-bit weights of language models, puts
# the even elements in the low half of each word, and the odd ones in the high half:

# %%
print(f"CuTe's byte: {probe.storage[0]:08b}   NumPy's: {np.packbits(probe.unpack())[0]:08b}")

counting = lk.pack(range(8), "uint4")
lk.show(counting, order="awq", misread=False)

# %% [markdown]
# There is a reason. Masking that word with `0x000f000f` leaves elements 0 and 1, one in each 16-bit
# half, ready to become two 16-bit floats at once.
#
# But if you read the word in the wrong order, you get valid values in the wrong places, and nothing
# complains. An order like this one is only a layout, so reading it rightly takes no copy:

# %%
word = counting.tobuffer(order="awq")
for order in ("cute", "awq"):
    tensor = lk.PackedTensor.frombuffer(word, "uint4", 8, order=order)
    print(f"read as {order:4}  {tensor.unpack()}  layout {tensor.layout}")

# %% [markdown]
# ## From global memory to registers
#
# We pack matrices in order to multiply them. A has M rows and B has N rows, all of K elements, and
# each result is the dot product of a row of A with a row of B.
#
# The GPU can multiply packed bits as they are, with no unpacking, on one condition: **a word must
# hold neighbouring elements of one row.** Try that on a toy machine, whose words have only 4 bits.
# We name the bits of A by row and place, so `b2` is bit 2 of row b. Each line of the picture is one
# word, written from left to right. We want row b in one word.

# %%
from labkit.viz.sketches import sketch

names = np.array([[f"{row}{k}" for k in range(4)] for row in "abcd"])
stored = {"stored row by row": names, "stored column by column": names.T}
sketch(stored, groups=[names[1]], rows=[f"word {number}" for number in range(4)])

# %% [markdown]
# On the left, neighbours along K are neighbours in memory, which is called **K-major**. Row b
# already *is* word 1, so one plain copy fetches it.
#
# On the right, neighbours along M are. That is M-major for A, N-major for B, and **MN-major** for
# either. Row b is now spread over all the words, with one bit in each. No copy can gather it,
# whatever its addresses, since the smallest thing that a copy moves is a byte.
#
# On a real GPU, words have 32 bits, and each makes a journey with three stops:
#
# 1. [Global memory](../docs/glossary.md#global-memory), the card's large and slow memory, holds the
#    whole matrix.
# 2. [Shared memory](../docs/glossary.md#shared-memory), a small and fast one for a block of
#    threads, holds a copy of one [tile](../docs/glossary.md#tile).
# 3. [Registers](../docs/glossary.md#register), a thread's own variables of one word each, hold what
#    one instruction multiplies.
#
# That instruction runs on a [tensor core](../docs/glossary.md#tensor-core), and takes its input
# from the registers of 32 threads, the [lanes](../docs/glossary.md#lane) of a
# [warp](../docs/glossary.md#warp). The picture has a panel for each stop, and **each cell is one
# word**. Start on the right, at the orange register. It must hold 32 neighbouring bits of one row.
# The orange cells to its left are where those bits come from, and a cell's number says how many it
# gives.

# %%
from labkit.packed.operand_path import trace_operand

k_major = trace_operand("uint1", "K", lane=5)
k_major

# %% [markdown]
# One word in global memory becomes one word in shared memory, and then the register. The kernel
# copies words, and never looks at a bit.
#
# **Guess:** now store the same matrix MN-major. How many words of global memory hold a part of that
# one register?
#
# - **(a)** Still one.
# - **(b)** Four, one for each of its bytes.
# - **(c)** 32.

# %%
exercises.guess("words_for_a_register", "?")

# %%
mn_major = trace_operand("uint1", "MN", lane=5)
exercises.folded("After you have guessed: the same journey, MN-major", mn_major)

# %% [markdown]
# **Your turn.** Click another register, and see where it comes from. Then set "major" to "MN". How
# many words of global memory fill one register if "type" is "int4"? And if it is "int8"?

# %%
from labkit.labs import packed_operands

packed_operands.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# Eight and four. A register holds that many elements of a row, and each lies in a different word.
# For `int8` a kernel could gather them byte by byte. Smaller elements have no address of their own,
# so the matrix must be transposed first.
#
# </details>
#
# ## Transposing without unpacking
#
# So MN-major bits must be transposed before they can be multiplied. There is a way to do that with
# whole words. Cut the square into quarters, and swap the top right one with the bottom left one.
# Then do the same inside each quarter. The toy takes two rounds:


# %%
def swap_corners(square, side):
    """In each part of 2 x 2 blocks of this side, swap the top right and bottom left blocks."""
    parts = len(square) // (2 * side)
    blocks = square.reshape(parts, 2, side, parts, 2, side)
    return blocks.swapaxes(1, 4).reshape(square.shape)


once = swap_corners(names.T, side=2)
twice = swap_corners(once, side=1)
sketch({"MN-major": names.T, "after round 1": once, "after round 2": twice}, groups=names)

# %% [markdown]
# In each round, every word keeps half of its bits, and trades the other half with one partner. In
# round 1 the partner is two words away, and in round 2 it is the neighbour.
#
# A 32 x 32 square takes five rounds. Each of 32 lanes holds one word, and reads its partner's with
# a [shuffle](../docs/glossary.md#shuffle). Here is that kernel in NumPy. `^` is
# [XOR](../docs/glossary.md#xor), so `lane ^ 16` is the lane 16 above or below.

# %%
square = lk.pack(np.random.default_rng(0).integers(0, 2, (32, 32)), "uint1")
lane = np.arange(32)
held = square.words("uint32")[:, 0]

# The mask picks the low half of each group of 2 * side bits.
masks = {16: 0x0000FFFF, 8: 0x00FF00FF, 4: 0x0F0F0F0F, 2: 0x33333333, 1: 0x55555555}
for side, mask in masks.items():
    low, high = np.uint32(mask), ~np.uint32(mask)
    partner = held[lane ^ side]  # the shuffle
    as_upper_word = (held & low) | ((partner & low) << side)
    as_lower_word = (held & high) | ((partner & high) >> side)
    held = np.where(lane & side, as_lower_word, as_upper_word)

print("It is the transpose:", held.tobytes() == square.T.contiguous().tobytes())

# %% [markdown]
# `square.T` only changes the layout, and `.contiguous()` moves the bits. On a GPU it runs
# [04_transpose.cu](../kernels/packing/04_transpose.cu), which is this loop.
#
# ## What packing costs
#
# Packing does little arithmetic, so we predict that it runs as fast as its bytes can move. The
# yardstick for that is a [device copy](../docs/glossary.md#device-copy), a plain copy from one
# place in the card's memory to another. To get there, [01_pack.cu](../kernels/packing/01_pack.cu)
# loads 16 bytes at a time, and checks the range of four values in one operation.

# %%
from labkit.bench import recorded

results = recorded("packing").only("pack uint1", "unpack uint1")
for case in results.cases:
    share = results.value(case, "labkit") / results.value(case, "device copy")
    print(f"{case}: {share:.0%} of a device copy")
lk.show(results, highlight="labkit")

# %% [markdown]
# **Your turn.** The lab predicts a time from the bytes alone. Set "log2 elements" to `16`, and read
# the prediction. Do you believe it? With a GPU the button measures your card, and without one it
# estimates an H100's time.

# %%
from labkit.labs import packing_speed

packing_speed.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# It predicts 0.02 µs, and no GPU will show you that. Merely launching a kernel takes microseconds.
# Counting bytes predicts the time only when there are many of them.
#
# </details>
#
# ## Exercises
#
# The first is arithmetic, and in the second you repair a packing kernel.

# %%
exercises.task("row_start")


# %%
def row_start(row: int, columns: int, bits: int) -> tuple[int, int]:
    """(byte, bit in that byte) at which a row of a packed matrix starts."""
    return ...


exercises.check("row_start")

# %%
exercises.task("pack_nibbles")

# %% language="cuda"
# #include "common/types.cuh"
#
# // At least n threads run. The storage starts as zeros.
# __global__ void pack_nibbles(const int8_t* values, uint8_t* storage, int n) {
#   const int i = blockIdx.x * blockDim.x + threadIdx.x;
#   if (i >= n) return;
#   storage[i / 2] |= values[i] << (4 * (i % 2));
# }

# %%
exercises.check("pack_nibbles")

# %% [markdown]
# ## The same in CuTe C++
#
# CuTe's packed pointer is an iterator that holds an address and a bit offset. The opening fault
# comes from making a tensor over a plain pointer.
#
# ```cpp
# #include <cute/tensor.hpp>
# using namespace cute;
#
# array_subbyte<uint1b_t, 1024 * 128> storage;  // 16,384 bytes
# auto layout = make_layout(Shape<_1024, _128>{}, LayoutRight{});
#
# Tensor packed = make_tensor(storage.begin(), layout);  // a subbyte_iterator
# fill(packed, uint1b_t(1));                             // packed(0, 0) is 1
# Tensor words = recast<uint32_t>(packed);               // (1024,4):(4,1), as .words() gives
#
# auto* raw = reinterpret_cast<uint8_t*>(&storage);      // raw[0] is 255
# ```
#
# [Packing](../docs/packing.md) specifies the bytes, and lists every call and the other orders, such
# as GPTQ's.
#
# **To change this lesson:** labkit's source has its text in `notebooks/src/02_sub_byte_packing.py`;
# its labs in `labkit/labs/packed_bits.py`, `labkit/labs/packed_operands.py` and
# `labkit/labs/packing_speed.py`; its exercises in `labkit/exercises/lesson_02.py`; and its kernels
# in `kernels/packing/`.
#
# **Next:** [03. Copy vectorization](03_copy_vectorization.ipynb) asks when a copy can move 16 bytes
# at a time. [07. 1-bit GEMM](07_one_bit_gemm.ipynb) multiplies the packed matrices.
