# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 11. TMA and barriers
#
# - **You need:** the banks and the XOR of [05. Swizzles](05_swizzles.ipynb).
# - **It takes:** about 90 minutes.
# - **With no GPU:** the kernels run on the simulator, as they do on any card but a Hopper (an H100
#   or H200).
# - **On a T4:** the card has no TMA, so every kernel runs on the simulator.
#
# So far, all the threads of a [block](../docs/glossary.md#block) have loaded a
# [tile](../docs/glossary.md#tile) together, and each has worked out its own addresses. A
# [Hopper](../docs/glossary.md#hopper) GPU has a unit for that job: the **Tensor Memory
# Accelerator**, or **TMA**. One thread names a tile, and TMA brings it into
# [shared memory](../docs/glossary.md#shared-memory).
#
# TMA learns about a matrix from a **tensor map**, which you make on the host. The map holds the
# matrix's address and shape, and the shape of the **box** that one copy moves. In our matrix, the
# number 308 lies in row 3 and column 8.

# %%
import numpy as np

import labkit as lk
from labkit import exercises
from labkit.ops.hopper.trial import try_kernel

matrix = (100 * np.arange(10)[:, None] + np.arange(16)).astype(np.int32)
boxes = lk.TensorMap(matrix, box=(4, 8))

print("We want the box that starts at row 2 and column 8:")
print(matrix[2:6, 8:16])

# %% [markdown]
# This kernel fills its tile with -1, so that we can tell what the copy has touched. Thread 0 then
# loads the box, the threads meet, and each writes out one element. The lines with `landed` and
# `publish_shared_writes` come with every TMA load, and we will come to them.

# %% language="cuda"
# #include "hopper/toolbox.cuh"
#
# __global__ void first_try(const __grid_constant__ TensorMap map, int* out) {
#   __shared__ alignas(128) int tile[4 * 8];
#   __shared__ Mbarrier landed;
#   tile[threadIdx.x] = -1;
#   if (threadIdx.x == 0) landed.init(1);
#   publish_shared_writes();
#   __syncthreads();
#
#   if (threadIdx.x == 0) {
#     landed.arrive_and_expect(sizeof(tile));
#     tma_load(tile, map, 2, 8, landed);  // row 2, column 8
#   }
#   __syncthreads();
#   out[threadIdx.x] = tile[threadIdx.x];
# }

# %% [markdown]
# `try_kernel` takes a kernel, the number of blocks, the threads in a block, and its arguments. It
# runs the kernel on the [simulator](../docs/simulator.md). If that finds nothing wrong and you have
# a Hopper GPU, it runs the kernel there too.

# %%
too_early = np.zeros((4, 8), np.int32)
first = try_kernel(first_try, 1, 32, (boxes, too_early))
print(too_early)
print(first.summary)

# %% [markdown]
# The tile is not there.
#
# **Guess:** why not?
#
# - **(a)** The row and the column are the wrong way round.
# - **(b)** All 32 threads must call `tma_load`, each for its own element.
# - **(c)** The threads read the tile while the copy is still under way.
#
# Put your letter in place of the question mark, and run the cell.

# %%
exercises.guess("missing_tile", "?")

# %%
exercises.folded("After you have guessed: what the simulator found", first)

# %% [markdown]
# ## Naming a box
#
# Look at how little that kernel knows. It has no pointer to the matrix, and not even its shape. The
# work is split three ways:
#
# | who | says | here |
# |---|---|---|
# | the map, on the host | where the matrix is, and the shape of a box | `box=(4, 8)` |
# | the kernel's parameter | to keep the map where TMA can read it | `__grid_constant__` |
# | `tma_load` | where this box starts, and where it goes | `2, 8` and `tile` |
#
# A box's start counts elements, and not boxes. Its rows lie far apart in the matrix, and TMA packs
# them one after the other in the tile. The tile must be [aligned](../docs/glossary.md#alignment) to
# 128 bytes, which is what `alignas(128)` asks for.

# %%
from labkit.viz.sketches import sketch

box = matrix[2:6, 8:16]
sketch({"the matrix": matrix, "the tile should hold": box}, groups=box)

# %% [markdown]
# ## A barrier that counts bytes
#
# An **mbarrier** is a small object in shared memory that can wait for threads and for copies. It
# keeps two counts: the **arrivals** of threads that it still lacks, and the bytes that it still
# lacks. Follow ours through the kernel. The tile has 32 ints, which are 128 bytes.
#
# | what happens | arrivals lacking | bytes lacking |
# |---|---|---|
# | `landed.init(1)` sets it up for one arrival. | 1 | 0 |
# | `landed.arrive_and_expect(128)` announces the bytes, and arrives. | 0 | 128 |
# | `tma_load(..., landed)` starts the copy, and returns. | 0 | 128 |
# | Some time later, TMA has written the tile. | 0 | 0 |
#
# When both counts are zero, the barrier's **phase** ends. `landed.wait(0)` holds a thread until
# then. So the cure is one line, in place of the second `__syncthreads()`. The first one stays,
# since nobody may wait on a barrier before thread 0 has set it up.

# %% language="cuda"
# #include "hopper/toolbox.cuh"
#
# __global__ void load_box(const __grid_constant__ TensorMap map, int row, int column, int* out) {
#   __shared__ alignas(128) int tile[4 * 8];
#   __shared__ Mbarrier landed;
#   if (threadIdx.x == 0) {
#     landed.init(1);
#     publish_shared_writes();
#   }
#   __syncthreads();  // the barrier is set up before anyone uses it
#
#   if (threadIdx.x == 0) {
#     landed.arrive_and_expect(128);
#     tma_load(tile, map, row, column, landed);
#   }
#   landed.wait(0);
#   out[threadIdx.x] = tile[threadIdx.x];
# }

# %%
loaded = np.zeros((4, 8), np.int32)
second = try_kernel(load_box, 1, 32, (boxes, 2, 8, loaded))
print(loaded)
print(second.summary)
second.timeline

# %% [markdown]
# The picture is the kernel's **timeline**, and you read it from left to right. The upper row shows
# what the [warp](../docs/glossary.md#warp) does. It starts to *fill* the tile, waits, gets past the
# barrier, and *reads*. The lower row shows the state of the tile. A timeline gives the order of
# events, and not how long they take.
#
# **Your turn.** In `load_box`, announce 132 bytes in place of 128, and run both cells again. Then
# try 64. What would each do to a GPU? Put 128 back when you have finished.
#
# <details><summary>Answer</summary>
#
# With 132, the barrier lacks 4 bytes for ever, and so the warp waits for ever. That is a
# **deadlock**. A GPU would hang without a word, but the simulator says who waits for what.
#
# With 64, the phase can end when only half of the tile has landed. A GPU would often get away with
# that, and the simulator reports a wrong byte count.
#
# </details>
#
# ## A box at the edge
#
# Our matrix has 10 rows, so a box of 4 rows that starts at row 8 hangs over its edge. TMA allows
# that, and writes zeros for whatever is outside.
#
# **Guess:** only half of that box comes from the matrix. How many bytes should a kernel announce
# for it?
#
# - **(a)** 64, the bytes that are read from the matrix.
# - **(b)** 128, the bytes that are written to the tile.
# - **(c)** 0, because an edge is copied at once.

# %%
exercises.guess("overhanging_bytes", "?")

# %%
at_edge = np.zeros((4, 8), np.int32)
try_kernel(load_box, 1, 32, (boxes, 8, 8, at_edge))
exercises.folded("After you have guessed: the tile", sketch({"at the edge": at_edge}, groups=[0]))

# %% [markdown]
# Now write a load of your own, from an empty kernel. Run your cell, and then the check below it.
# The check [simulates](../docs/glossary.md#simulator) your kernel at several places in a matrix,
# and shows the first thing that goes wrong.

# %%
exercises.task("load_tile")

# %% language="cuda"
# #include "hopper/toolbox.cuh"
#
# // One block of 128 threads. The map has boxes of 8 x 16 ints, with no swizzle.
# __global__ void load_tile(const __grid_constant__ TensorMap map, int top, int left, int* out) {
#   // Your code here.
# }

# %%
exercises.check("load_tile")

# %% [markdown]
# ## Where the bytes land
#
# TMA moves a box in **chunks** of 16 bytes. Here is a box of 8 rows with 32 ints in each, so a row
# is 8 chunks. On the left is the box as it lies in the matrix, and on the right is shared memory.

# %%
wide = np.zeros((20, 96), np.int32)
lk.TensorMap(wide, box=(8, 32))

# %% [markdown]
# Each column of chunks has one colour, and it lies in the same [banks](../docs/glossary.md#bank) in
# every row. Reading such a column is the 8-way [conflict](../docs/glossary.md#bank-conflict) of
# lesson 05. There we cured it with an [XOR](../docs/glossary.md#xor) in every address. TMA can do
# that XOR as it writes, if the map asks for a **swizzle**.

# %%
lk.TensorMap(wide, box=(8, 32), swizzle_bytes=128)

# %% [markdown]
# Follow the first colour down the right side. It is chunk 0 in line 0, chunk 1 in line 1, and so
# on, so it now covers all the banks. The rule is that **chunk `c` of line `n` moves to chunk
# `c ^ n`**, where a line is 128 bytes and `n` starts again after 8 lines. On byte addresses, that
# is lesson 05's `Swizzle<3,4,3>`.
#
# The swizzles of 64 and 32 bytes are for boxes whose rows are that short. They take `n` modulo 4
# and modulo 2.
#
# **Your turn.** The lab copies a box from a matrix of 20 x 96. Its button runs a real copy, and
# compares every byte of shared memory with the picture. Predict each of these, and then try it:
#
# 1. Set "tile address" to 128. Where does the chunk `0,0` land?
# 2. Put that back to 0, and set "box columns" to 16 and "swizzle bytes" to 64. Which is the first
#    row whose chunks move?
# 3. Now set "box columns" to 32 again. Why is that refused?

# %%
from labkit.labs import tensor_box

tensor_box.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# 1. At address 144, and not at 128. TMA takes `n` from the address, so this tile starts at line 1
#    of the pattern. To start at line 0, align a swizzled tile to 1,024 bytes.
# 2. Row 2. Two rows now share a line, and line 0 never moves.
# 3. A row would be 128 bytes, and it must fit in the swizzle's 64. A wider tile takes several
#    copies.
#
# </details>
#
# A thread that reads a swizzled tile must apply the same rule to its addresses. Write it in Python
# first.

# %%
exercises.task("tma_offset")


# %%
def tma_offset(row: int, byte: int, swizzle_bytes: int) -> int:
    """Where TMA puts byte `byte` of row `row`, counted from the start of an aligned tile."""
    return ...


exercises.check("tma_offset")

# %% [markdown]
# ## Use the barrier again
#
# When a phase ends, the barrier goes back to its first count, and the next phase begins. So one
# barrier can serve copy after copy. It does not remember how many phases have ended, but only
# whether the present one is even or odd. That bit is the phase's **parity**.
#
# `wait(p)` holds a thread for as long as the barrier is in a phase of parity `p`.
#
# | the barrier is in | `wait(0)` | `wait(1)` |
# |---|---|---|
# | phase 0, until the first copy has landed | holds | passes |
# | phase 1, until the second copy has landed | passes | holds |
# | phase 2, until the third copy has landed | holds | passes |
#
# This kernel adds up two boxes, which it loads one after the other into the same tile.

# %% language="cuda"
# #include "hopper/toolbox.cuh"
#
# __global__ void two_boxes(const __grid_constant__ TensorMap map, int* out) {
#   __shared__ alignas(128) int tile[4 * 8];
#   __shared__ Mbarrier landed;
#   if (threadIdx.x == 0) {
#     landed.init(1);
#     publish_shared_writes();
#   }
#
#   int sum = 0;
#   for (int box = 0; box < 2; ++box) {
#     __syncthreads();  // the barrier is set up, and nobody still reads the last box
#     if (threadIdx.x == 0) {
#       landed.arrive_and_expect(sizeof(tile));
#       tma_load(tile, map, 4 * box, 0, landed);
#     }
#     landed.wait(0);
#     sum += tile[threadIdx.x];
#   }
#   out[threadIdx.x] = sum;
# }

# %% [markdown]
# **Guess:** what does `landed.wait(0)` do the second time round?
#
# - **(a)** It waits for the second box.
# - **(b)** It passes at once.
# - **(c)** It waits for ever.

# %%
exercises.guess("second_wait", "?")

# %%
sums = np.zeros((4, 8), np.int32)
twice = try_kernel(two_boxes, 1, 32, (boxes, sums))
exercises.folded("After you have guessed: what the simulator found", twice)

# %% [markdown]
# **Your turn.** Mend `two_boxes`, and run it again. Once it has no problems, take out its
# `__syncthreads()`. What can go wrong now?
#
# <details><summary>Answer</summary>
#
# The wait must be `landed.wait(box % 2)`.
#
# Without `__syncthreads()`, a thread may wait on the barrier before it is set up. Also, thread 0
# may start the second copy while others still read the first box, which the simulator calls an
# **early refill**. A tile needs protecting both ways: no reading before it is full, and no filling
# before it has been read.
#
# </details>
#
# The next kernel needs both of the last two ideas, the parity and the swizzle.

# %%
exercises.task("column_sums")

# %% language="cuda"
# #include "hopper/toolbox.cuh"
#
# // One block of 32 threads. The map has boxes of 8 x 32 ints, with the 128-byte swizzle.
# __global__ void column_sums(const __grid_constant__ TensorMap map, int rows, int* sums) {
#   // Your code here.
# }

# %%
exercises.check("column_sums")

# %% [markdown]
# ## The way back
#
# TMA and the threads reach shared memory by two different paths, which NVIDIA calls **proxies**. A
# thread's write may not show on TMA's path until that thread has run a **proxy fence**. That is
# what `publish_shared_writes()` is. We have used it so that TMA sees the barrier that thread 0 sets
# up.
#
# It matters most when TMA *stores* a tile that the threads have written. A store needs no mbarrier,
# and takes these steps:
#
# ```cpp
# tile[threadIdx.x] = result;
# publish_shared_writes();  // each thread shows its write to TMA
# __syncthreads();          // and all have done so
# if (threadIdx.x == 0) {
#   tma_store(map, row, column, tile);  // skips whatever lies outside the matrix
#   wait_for_tma_stores();              // the tile must last until TMA has read it
# }
# ```
#
# These names are labkit's own, from [toolbox.cuh](../kernels/hopper/toolbox.cuh) and
# [hopper_ptx.cuh](../kernels/common/hopper_ptx.cuh). The simulator's reports, and NVIDIA's manual,
# use the names of the [PTX](../docs/glossary.md#ptx) instructions behind them.
#
# | here | in PTX |
# |---|---|
# | `init` | `mbarrier.init` |
# | `arrive_and_expect` | `mbarrier.arrive.expect_tx` |
# | `wait` | `mbarrier.try_wait.parity`, in a loop |
# | `tma_load` | `cp.async.bulk.tensor`, which takes the column first and then the row |
# | `tma_store` | `cp.async.bulk.tensor`, and then `cp.async.bulk.commit_group` |
# | `wait_for_tma_stores` | `cp.async.bulk.wait_group.read 0` |
# | `publish_shared_writes` | `fence.proxy.async` |
#
# ## The measurement
#
# The simulator lets each copy land as late as it may. Is a real copy that slow? This kernel looks
# at its tile twice, before its wait and after it, and reads the clock around the wait. The first
# look is a bug, but one that cannot hang a GPU, so here we launch the kernel ourselves.

# %% language="cuda"
# #include "hopper/toolbox.cuh"
#
# __global__ void look_twice(const __grid_constant__ TensorMap map, int (*looks)[32], int* cycles) {
#   __shared__ alignas(128) int tile[4 * 8];
#   __shared__ Mbarrier landed;
#   tile[threadIdx.x] = -1;
#   if (threadIdx.x == 0) landed.init(1);
#   publish_shared_writes();
#   __syncthreads();
#
#   const long long start = clock64();
#   if (threadIdx.x == 0) {
#     landed.arrive_and_expect(sizeof(tile));
#     tma_load(tile, map, 2, 8, landed);
#   }
#   __syncthreads();
#   looks[0][threadIdx.x] = tile[threadIdx.x];
#   landed.wait(0);
#   if (threadIdx.x == 0) *cycles = clock64() - start;
#   looks[1][threadIdx.x] = tile[threadIdx.x];
# }

# %%
from labkit.cuda import current_gpu
from labkit.ops.hopper.trial import hopper_available
from labkit.provenance import fresh_provenance

looks, cycles = np.zeros((2, 32), np.int32), np.zeros(1, np.int32)
if hopper_available():
    look_twice.launch(1, 32, (boxes, looks, cycles))
    print(fresh_provenance(current_gpu().name))
    print(f"The copy took {cycles[0]:,} cycles.")
else:
    print(try_kernel(look_twice, 1, 32, (boxes, looks, cycles)).summary)
    print("Only a Hopper GPU can say how long the copy takes.")

before, after = (looks == matrix[2:6, 8:16].ravel()).sum(axis=1)
print(f"Of the 32 elements, {before} were there before the wait, and {after} after it.")

# %% [markdown]
# On an H100, as on the simulator, the first look finds nothing. Even this small copy takes hundreds
# of [cycles](../docs/glossary.md#cycle), and the threads are free for all of them. Lesson 12 puts
# that time to use.
#
# ## Exercises
#
# This last kernel goes both ways: it loads a box, changes it, and stores it. "The way back" lists
# the steps of the store.

# %%
exercises.task("add_to_matrix")

# %% language="cuda"
# #include "hopper/toolbox.cuh"
#
# // A block has 128 threads, and the box at row 8 * blockIdx.y and column 16 * blockIdx.x.
# // Both maps have boxes of 8 x 16 ints, with no swizzle.
# __global__ void add_to_matrix(const __grid_constant__ TensorMap in,
#                               const __grid_constant__ TensorMap out, int amount) {
#   // Your code here.
# }

# %%
exercises.check("add_to_matrix")

# %% [markdown]
# ## The same in CuTe C++
#
# In CuTe, `make_tma_copy` makes the tensor map. It reads the box and the swizzle off the layout of
# the shared tile, so the two cannot disagree. The kernel then names a box by cutting it out of a
# tensor of coordinates.
#
# ```cpp
# #include <cute/tensor.hpp>
# #include <cutlass/arch/barrier.h>
# using namespace cute;
#
# // 8 rows of 32 ints, with the 128-byte swizzle.
# using TileLayout = GMMA::Layout_K_SW128_Atom<int>;
#
# template <class Tma>
# __global__ void load_box(const __grid_constant__ Tma tma, int rows, int columns, int* out) {
#   __shared__ alignas(1024) int storage[8 * 32];
#   __shared__ uint64_t landed;
#   using Mbarrier = cutlass::arch::ClusterTransactionBarrier;
#   Tensor tile = make_tensor(make_smem_ptr(storage), TileLayout{});
#   Tensor whole = tma.get_tma_tensor(make_shape(rows, columns));
#   Tensor box = local_tile(whole, Shape<_8, _32>{}, make_coord(1, 0));  // rows 8 to 15
#
#   if (threadIdx.x == 0) {
#     Mbarrier::init(&landed, 1);
#     cutlass::arch::fence_view_async_shared();
#     Mbarrier::arrive_and_expect_tx(&landed, sizeof(storage));
#     auto slice = tma.get_slice(0);
#     copy(tma.with(landed), slice.partition_S(box), slice.partition_D(tile));
#   }
#   __syncthreads();
#   Mbarrier::wait(&landed, 0);
#   out[threadIdx.x] = tile(threadIdx.x / 32, threadIdx.x % 32);  // the layout undoes the swizzle
# }
#
# void launch(const int* matrix, int rows, int columns, int* out) {
#   Tensor whole = make_tensor(make_gmem_ptr(matrix), make_shape(rows, columns), LayoutRight{});
#   load_box<<<1, 256>>>(make_tma_copy(SM90_TMA_LOAD{}, whole, TileLayout{}), rows, columns, out);
# }
# ```
#
# [docs/hopper.md](../docs/hopper.md) lists every option of `lk.TensorMap`.
#
# **To change this lesson:** labkit's source has its text in `notebooks/src/11_tma_and_barriers.py`;
# its lab in `labkit/labs/tensor_box.py`; its questions and exercises in
# `labkit/exercises/lesson_11.py`; and its kernels in `kernels/hopper/`.
#
# **Next:** [12. wgmma and pipelines](12_wgmma_and_pipelines.ipynb), where the tensor cores read
# these tiles.
