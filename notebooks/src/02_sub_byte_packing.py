# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 02. Sub-byte packing
#
# - **You need:** the `shape:stride` notation of [01. Layouts](01_layouts.ipynb).
# - **It takes:** about 30 minutes.
# - **With no GPU:** it all runs, and the speeds are those recorded on an H100.
#
# A tensor of 1024 x 128 one-bit elements is filled with ones. Someone prints its first elements
# through an ordinary pointer, and sees this:

# %%
import numpy as np

import labkit as lk

ones = lk.pack(np.ones((1024, 128)), "uint1")
print(ones.storage[:8])

# %% [markdown]
# One bit cannot hold 255. **Guess:** is the tensor wrong, or the printing? How many bytes does the
# tensor take?

# %%
assert ones.nbytes == 16_384 and (ones.storage == 255).all() and (ones.unpack() == 1).all()
lk.show(ones, words=2)

# %% [markdown]
# The tensor is right. An address names a byte, and nothing smaller, so a pointer cannot point at
# one element: `pointer[0]` fetches eight of them, and eight ones in binary are 255. The tensor is
# **packed**: its 131,072 elements share 16,384 bytes, its **storage**.
#
# ## The smallest case
#
# Ones hide the order. Which byte do the bits 1, 0, 1, 1, 0, 0, 0, 0 make?

# %%
probe = lk.pack([1, 0, 1, 1, 0, 0, 0, 0], "uint1")
assert probe.storage[0] == 0b00001101 == 13
lk.show(probe, misread=False)

# %% [markdown]
# Element 0 takes the *lowest* bit, which we write on the right, so the byte reads backwards. One
# rule covers every width. Think of the storage as one long binary number:
#
# > Element `i` takes `bits` bits, starting at bit `i * bits`.
#
# Reading an element is therefore a shift and a mask. Those bits are its **code**. Here are eight
# 4-bit elements, or **nibbles**:

# %%
nibbles = lk.pack([1, -2, 7, -8, 0, -1, 3, 4], "int4")
number = int.from_bytes(nibbles.tobytes(), "little")
codes = [(number >> 4 * i) & 0b1111 for i in range(8)]
print(f"storage as a number: {number:#x}\ncodes: {codes}")

# %% [markdown]
# ## Signs
#
# We stored -2 and read 14. In **two's complement** the top bit of a 4-bit code counts -8, not +8,
# so `int4` runs from -8 to 7, both included. To widen a code, copy its top bit into all the bits
# above it. That is **sign extension**, and `(code ^ 8) - 8` does it. Compare only after extending:
# as codes, -1 is greater than 7.

# %%
extended = [(code ^ 8) - 8 for code in codes]
assert extended == nibbles.unpack().tolist()
assert codes[5] > codes[2] and nibbles[5] < nibbles[2]
extended

# %% [markdown]
# A value that does not fit would spill into its neighbour, so `lk.pack` refuses it. The classic
# slip is a network's +1 and -1 weights: both are odd, so keeping the low bit makes them all ones.

# %%
for values, dtype in [([3, 9], "int4"), ([+1, -1, -1, +1], "uint1")]:
    try:
        lk.pack(values, dtype)
    except lk.LabkitError as error:
        print(error)

print(lk.pack([+1, -1, -1, +1], "uint1", by_sign=True))

# %% [markdown]
# ## Elements that straddle bytes
#
# Six does not divide eight. Element 1 below has two bits in byte 0 and four in byte 1, and element
# 5 even crosses from one 32-bit **word** to the next.

# %%
sixes = lk.pack([-17, -22, -16, -14, 10, 7, 26], "int6")
lk.show(sixes, misread=False)

# %% [markdown]
# Writing one element means reading its bytes, changing some bits and writing the bytes back. Two
# GPU threads that do so to one byte undo each other's work, a **race**, which is why a packing
# kernel gives each thread whole bytes.
#
# A slice can start inside a byte. So where an ordinary tensor is a pointer and a layout, a packed
# one also has a **bit offset**. Slices are views, as in NumPy:

# %%
odd = sixes[1::2]
odd[:] = 0
assert odd.bit_offset == 6 and sixes.unpack().tolist() == [-17, 0, -16, 0, 10, 0, 26]
lk.show(odd, misread=False)

# %% [markdown]
# ## Other people's orders
#
# The rule above is CuTe's, and not everyone's. `np.packbits` puts the first element in the
# *highest* bit. AWQ, a format for the 4-bit weights of language models, interleaves the eight
# elements of each word:

# %%
assert probe.tobytes(order="numpy") == np.packbits(probe.unpack()).tobytes() == bytes([0b10110000])
counting = lk.pack(range(8), "uint4")
lk.show(counting, order="awq", misread=False)

# %% [markdown]
# There is a reason. Masking that word with `0x000f000f` leaves elements 0 and 1, one in each 16-bit
# half, ready to become two 16-bit floats at once. But read in the wrong order, the word gives valid
# values in the wrong places, and nothing complains. An order like this one is only a layout, so
# reading it takes no copy:

# %%
word = counting.tobuffer(order="awq")
assert word[0] & 0x000F000F == 0x0001_0000
for order in ("cute", "awq"):
    tensor = lk.PackedTensor.frombuffer(word, "uint4", 8, order=order)
    print(f"read as {order:4}  {tensor.unpack()}  layout {tensor.layout}")

# %% [markdown]
# GPTQ, another such format, keeps the elements of a word in sequence, but takes them from a
# *column* of the matrix.
#
# **Your turn.** Edit the values, and change the type and the order. Find the `int3` element that
# straddles the first two bytes; then type two rows of eight, and compare `awq` with `cute`.

# %%
from labkit.labs import packed_bits

packed_bits.lab()

# %% [markdown]
# ## From global memory to registers
#
# A matrix product of two **operands**, A (M x K) and B (N x K), sums along K. On a GPU a piece of
# A, a **tile**, goes from **global memory** (the card's main memory) to **shared memory** (a small,
# fast one that a block of threads shares), and then into the 32-bit **registers** of a **warp**: 32
# threads, called **lanes**, that run in step.
#
# There a **tensor core**, the GPU's unit for small matrix products, multiplies it in one
# instruction. That instruction takes packed data as it is. Its 1-bit form wants each register to
# hold **32 consecutive values of k from one row**. A matrix is **K-major** if consecutive values of
# k are neighbours in memory. Each cell below is one word; follow the orange one.

# %%
from labkit.packed.operand_path import trace_operand

k_major = trace_operand("uint1", "K", lane=5)
assert k_major.global_memory.words_read == k_major.shared_memory.words_read == 1
k_major

# %% [markdown]
# The word in global memory already *is* the register. The kernel copies words, and never looks at a
# bit: **K-major operands need no unpacking.**
#
# Now store the same matrix with m running fastest. That is called M-major for A, N-major for B, and
# **MN-major** for either.

# %%
mn_major = trace_operand("uint1", "MN", lane=5)
assert mn_major.global_memory.words_read == 32
mn_major

# %% [markdown]
# The register needs one bit from each of 32 words. No copy can do that, whatever its addresses,
# since the smallest thing that a copy moves is a byte. **MN-major operands must be transposed**,
# bit by bit, first.
#
# **Your turn.** Follow another lane or register. How many words does one register of `int4` take,
# and one of `int8`?

# %%
from labkit.labs import packed_operands

packed_operands.lab(major="MN")

# %% [markdown]
# <details><summary>Answer</summary>
#
# Eight and four. A register holds that many values of k, and each lies in a different word.
#
# </details>

# %%
assert [trace_operand(dtype, "MN").global_memory.words_read for dtype in ("int4", "int8")] == [8, 4]

# %% [markdown]
# ## Transposing without unpacking
#
# Let each of 32 lanes hold one row of a 32 x 32 square of bits. Swap the square's top-right and
# bottom-left quarters, then do the same inside each quarter, and so on: five rounds. In a round, a
# lane trades half of its word with one partner. On a GPU that trade is a **shuffle**, an
# instruction that reads another lane's register. Here it is in NumPy:

# %%
square = lk.pack(np.random.default_rng(0).integers(0, 2, (32, 32)), "uint1")
lane = np.arange(32)
held = square.words("uint32")[:, 0]

for distance in (16, 8, 4, 2, 1):
    low = np.uint32(0xFFFFFFFF // (2**distance + 1))  # 0x0000ffff, 0x00ff00ff, ... 0x55555555
    partner = held[lane ^ distance]  # the shuffle
    earlier_row = (held & low) | ((partner & low) << distance)
    later_row = (held & ~low) | ((partner & ~low) >> distance)
    held = np.where(lane & distance, later_row, earlier_row)

assert held.tobytes() == square.T.contiguous().tobytes()
print("After five rounds, lane i holds column i.")

# %% [markdown]
# `square.T` only changes the layout; `.contiguous()` moves the bits. On a GPU it runs
# [04_transpose.cu](../kernels/packing/04_transpose.cu), which is this loop.
#
# ## What packing costs
#
# Packing does little arithmetic, so we predict that it runs as fast as its bytes can move: at the
# speed of a **device copy**, a plain copy from one place in the card's memory to another. To get
# there, [01_pack.cu](../kernels/packing/01_pack.cu) loads 16 bytes at a time, and checks the range
# of four values in one operation.

# %%
from labkit.bench import recorded

results = recorded("packing").only("pack uint1", "unpack uint1")
for case in results.cases:
    share = results.value(case, "labkit") / results.value(case, "device copy")
    print(f"{case}: {share:.0%} of a device copy")
lk.show(results, highlight="labkit")

# %% [markdown]
# **Your turn.** The lab predicts a time from the bytes alone. With a GPU its button measures your
# card; without one it simulates the kernels. What does it predict for 2^16 elements? On a GPU that
# prediction fails, since launching a kernel takes longer than moving so few bytes.

# %%
from labkit.labs import packing_speed

packing_speed.lab()

# %% [markdown]
# ## Exercises
#
# Edit an answer's cell and run it. Its check tries many inputs, and shows the smallest that fails.
# A `%%cuda` cell holds a kernel: run it, then the check below it, which
# [simulates](../docs/simulator.md) it on the CPU.

# %%
from labkit import exercises

exercises.task("sign_extend")


# %%
def sign_extend(code: int, bits: int) -> int:
    """The value of a two's complement code of 2 to 8 bits."""
    return ...


exercises.check("sign_extend")

# %%
exercises.task("row_start")


# %%
def row_start(row: int, columns: int, bits: int) -> tuple[int, int]:
    """(byte, bit in that byte) at which a row of a packed matrix starts."""
    return ...


exercises.check("row_start")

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
# [docs/packing.md](../docs/packing.md) specifies the bytes and lists every call.
#
# **To change this lesson:** labkit's source has its text in `notebooks/src/02_sub_byte_packing.py`;
# its labs in `labkit/labs/packed_bits.py`, `labkit/labs/packed_operands.py` and
# `labkit/labs/packing_speed.py`; its exercises in `labkit/exercises/lesson_02.py`; and its kernels
# in `kernels/packing/`.
#
# **Next:** [03. Copy vectorization](03_copy_vectorization.ipynb) asks when a copy can move 16 bytes
# at a time. [07. 1-bit GEMM](07_one_bit_gemm.ipynb) multiplies the packed matrices.
