# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 12. wgmma and pipelines
#
# - **You need:** [06. Tensor-core fragments](06_tensor_core_fragments.ipynb) and
#   [11. TMA and barriers](11_tma_and_barriers.ipynb).
# - **It takes:** about 180 minutes.
# - **With no GPU:** the kernels run on the simulator, and the speeds are those recorded on an H100.
# - **On a T4:** the card has no TMA and no `wgmma`, so it is the same as with no GPU.
#
# In lesson 06, a [warp](../docs/glossary.md#warp) loaded [fragments](../docs/glossary.md#fragment)
# into its [registers](../docs/glossary.md#register) before the
# [tensor cores](../docs/glossary.md#tensor-core) could multiply them. Hopper's **`wgmma`**
# instruction reads its tiles straight from [shared memory](../docs/glossary.md#shared-memory),
# where [TMA](../docs/glossary.md#tma) has put them. It is run by a **warpgroup**, which is four
# neighbouring warps, or 128 threads.
#
# We will multiply A, of 64 x 32 [halves](../docs/glossary.md#half), by the transpose of B, of 8
# x 32. The length of their rows is called K, and the number of B's rows is called N. NumPy says
# that the result starts like this:

# %%
import numpy as np

import labkit as lk
from labkit import exercises
from labkit.ops.hopper.trial import try_kernel

rng = np.random.default_rng(0)
a, b = (rng.integers(4, 9, (rows, 32)).astype(np.float16) for rows in (64, 8))
expected = a.astype(np.float32) @ b.T
print(expected[:3])

# %% [markdown]
# The first half of this kernel is lesson 11. In the second half, `describe` makes a **descriptor**,
# which tells `wgmma` how a tile lies in shared memory. One `wgmma` covers 16 values of K, so we
# need two. The lines around that loop only wait for it, and we will come to them.

# %% language="cuda"
# #include "hopper/toolbox.cuh"
#
# __global__ void product(const __grid_constant__ TensorMap a_map,
#                         const __grid_constant__ TensorMap b_map, float* c) {
#   __shared__ alignas(1024) Half a[64][32], b[8][32];
#   __shared__ Mbarrier full;
#   if (threadIdx.x == 0) {
#     full.init(1);
#     publish_shared_writes();
#     full.arrive_and_expect(sizeof(a) + sizeof(b));
#     tma_load(a, a_map, 0, 0, full);
#     tma_load(b, b_map, 0, 0, full);
#   }
#   __syncthreads();
#   full.wait(0);
#
#   float sums[4] = {};  // this thread's share of the 64 x 8 results
#   open_wgmma_batch();
#   for (int k = 0; k < 32; k += 16) {
#     const uint64_t a_tile = describe(&a[0][k], 16, 256, 64);
#     const uint64_t b_tile = describe(&b[0][k], 16, 512, 64);
#     wgmma(sums, a_tile, b_tile, true);  // true: add to the sums
#   }
#   close_wgmma_batch();
#   wait_for_wgmma_batches<0>();
#   pin(sums);
#   store_sums(c, 8, sums);
# }

# %%
maps = [lk.TensorMap(each, box=each.shape, swizzle_bytes=64) for each in (a, b)]
c = np.zeros((64, 8), np.float32)
first = try_kernel(product, 1, 128, (*maps, c))

print(c[:3])
print(first.summary)
print(f"The mean error is {np.mean(abs(c - expected) / expected):.1%}.")
print("Rows that are exactly right:", np.flatnonzero((c == expected).all(axis=1)))

# %% [markdown]
# The rows that we printed are right, nothing crashed, and the other rows are only a few percent
# off.
#
# **Guess:** what is wrong with them?
#
# - **(a)** The tensor cores round their sums.
# - **(b)** They were computed before the rest of the tile had landed.
# - **(c)** They are exact products, but of the wrong rows of A.

# %%
exercises.guess("almost_right", "?")

# %% [markdown]
# ## What a descriptor says
#
# A descriptor is 64 bits, too few for a general [layout](../docs/glossary.md#layout). So `wgmma`
# takes most of the layout for granted. It reads rows in groups of 8. Within a group, the rows must
# follow each other just as TMA writes them, each as wide as the
# [swizzle](../docs/glossary.md#swizzle).
#
# Our rows are 32 halves, or 64 bytes. As a layout, the tile is row-major with the 64-byte swizzle,
# which is `Swizzle<2,3,3>` when offsets count halves. `lk.descriptor` works out the descriptor of a
# layout, and the picture shows what one `wgmma` reads.

# %%
tile = lk.parse_layout("Sw<2,3,3> o 0 o (64,32):(32,1)")
right = lk.descriptor(tile, element_bits=16)
right

# %% [markdown]
# One instruction reads two 16-byte chunks of each row, which are its 16 values of K. The grey
# chunks are left for the second instruction. The first group of 8 rows starts at byte 0, and the
# second at byte 512. These are the four fields, in the order in which `describe` takes them:
#
# | field | what it says | for our tile |
# |---|---|---|
# | `start_bytes` | where row 0 begins | `&a[0][k]` |
# | `leading_bytes` | with no swizzle, how far apart a row's two chunks are | not used, so 16 |
# | `stride_bytes` | how far each group of 8 rows is from the one before | 8 x 64 = 512 |
# | `swizzle_bytes` | the swizzle, which must be that of the tensor map | 64 |
#
# Our kernel gave A a stride of 256. Here is what `wgmma` then reads for each of its 64 rows.

# %%
from labkit.labs import descriptor_fields

misread = descriptor_fields.predict(descriptor_fields.Params(stride_bytes=256))
misread

# %% [markdown]
# The first group needs no stride, so it is right. The second starts at byte 256, which is row 4. So
# row 8 of the result is really row 4, and so on down. All those addresses hold good numbers, and
# neither the GPU nor the simulator can know that you meant others. Only a comparison of the whole
# result finds such a bug.
#
# **Your turn.** First mend `product`, and check that all 64 rows are right. Then try the lab, which
# starts with the same bug. Its button lets a real `wgmma` report which chunks it reads.
#
# 1. Make all 64 rows right. Then set "start_bytes" to 32. Which values of K are read now?
# 2. Put "start_bytes" back to 0, and set "the tile's swizzle" to 128. Which two fields must change?
# 3. Set "the tile's swizzle" to 0. The tile is then two boxes, each of 64 rows of 16 bytes. Find
#    its descriptor.

# %%
descriptor_fields.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# In `product`, A needs `describe(&a[0][k], 16, 512, 64)`.
#
# 1. "stride_bytes" must be 512. A start of 32 bytes then reads K from 16 to 31. You add the plain
#    offset, and `wgmma` applies the swizzle to each address afterwards.
# 2. "swizzle_bytes" must be 128, and "stride_bytes" must be 8 x 128 = 1024.
# 3. "swizzle_bytes" is 0, and "stride_bytes" is 8 x 16 = 128. A row's second chunk lies in the
#    second box, so "leading_bytes" is 64 x 16 = 1024.
#
# </details>
#
# ## wgmma does not wait either
#
# Like a TMA load, a `wgmma` only starts its work, and the threads go on. The lines around it in
# `product` say when it has ended. A **batch** is a group of `wgmma`s that you wait for together.
#
# | here | in PTX | what it does |
# |---|---|---|
# | `open_wgmma_batch()` | `wgmma.fence` | Hands the registers of the sums to the tensor cores. |
# | `wgmma(sums, a, b, true)` | `wgmma.mma_async` | Starts one product of 64 rows by N. |
# | `close_wgmma_batch()` | `wgmma.commit_group` | Ends the batch. |
# | `wait_for_wgmma_batches<n>()` | `wgmma.wait_group` | Waits for all but the latest `n` batches. |
# | `pin(sums)` | none | Stops the compiler from using the sums above the wait. |
#
# Until the wait has returned, you may neither use the sums nor change the tiles. Each thread holds
# N / 2 of the 64 x N sums, so the length of `sums` chooses N. A warp has 16 of the rows, dealt out
# to its lanes like the C fragment of lesson 06. `store_sums`, in
# [toolbox.cuh](../kernels/hopper/toolbox.cuh), writes them to their places.
#
# In four steps, you will build a whole GEMM from an empty kernel, and you know enough for the first
# two. Start each step from a copy of your answer to the one before. Each check
# [simulates](../docs/glossary.md#simulator) your kernel at several sizes, and shows the first thing
# that goes wrong.

# %%
exercises.task("gemm_one_step")

# %% language="cuda"
# #include "hopper/toolbox.cuh"
#
# // One warpgroup. A is one box of 64 x 64 halves and B one of 16 x 64, with the 128-byte swizzle.
# __global__ void gemm_one_step(const __grid_constant__ TensorMap a_map,
#                               const __grid_constant__ TensorMap b_map, float* c) {
#   // Your code here.
# }

# %%
exercises.check("gemm_one_step")

# %%
exercises.task("gemm_loop")

# %% language="cuda"
# #include "hopper/toolbox.cuh"
#
# // One warpgroup. The boxes are as in step 1, and those of each step start at column 64 * step.
# __global__ void gemm_loop(const __grid_constant__ TensorMap a_map,
#                           const __grid_constant__ TensorMap b_map, float* c, int steps) {
#   // Your code here.
# }

# %%
exercises.check("gemm_loop")

# %% [markdown]
# This is a good place for a break.
#
# ## A ring of stages
#
# Your last kernel goes through K in **steps**. It loads a pair of tiles, multiplies them, and loads
# the next pair. The room for one pair is a **stage**.
#
# Fast kernels split that work between warps, which is called **warp specialisation**. One warp, the
# **producer**, only starts copies. The **consumers** are warpgroups that only multiply. Here are
# three steps of such a kernel with a single stage.

# %%
from labkit.labs import pipeline

one_stage = pipeline.predict(pipeline.Params(stages=1, steps=3))
one_stage.timeline

# %% [markdown]
# Look at the bottom row. The stage cannot fill while it is in use, so TMA and the tensor cores take
# turns, and one of them is always idle. Now give the kernel two stages, which it uses in turn.

# %%
two_stages = pipeline.predict(pipeline.Params(stages=2, steps=4))
two_stages.timeline

# %% [markdown]
# Stage 1 now fills while stage 0 is in use. That is a **pipeline**. The stages form a **ring**, and
# one pass through all of them is a **lap**. The consumer still waits in this picture, because the
# simulator lets every copy land as late as it may.
#
# After the set-up, the two roles never meet at a `__syncthreads()`. They talk through two
# [mbarriers](../docs/glossary.md#mbarrier) for each stage.
#
# | barrier | who arrives | who waits | it means |
# |---|---|---|---|
# | `full[s]` | the producer, and TMA's bytes | the consumers | The tiles have landed. |
# | `empty[s]` | the consumers | the producer | The tiles have been read, and may be replaced. |
#
# Each barrier goes through one phase on each lap. These are the two loops, in outline:
#
# ```
# in both:   s = step % STAGES,  lap = step / STAGES
#
# producer, for each step:                 consumer, for each step:
#   empty[s].wait((lap + 1) % 2)             full[s].wait(lap % 2)
#   full[s].arrive_and_expect(bytes)         start the wgmmas on stage s
#   load the tiles into stage s              wait for the wgmmas
#                                            empty[s].arrive()
# ```
#
# The producer's parity is the opposite one, because it waits for the readers of the lap *before*.
# On lap 0 there are none. It asks for parity 1, and as lesson 11's table showed, a new barrier lets
# that pass at once.
#
# **Guess:** a consumer wants to save time. It arrives at `empty[s]` just after it starts its
# `wgmma`s, and only then waits for them. What happens?
#
# - **(a)** Nothing bad, since the `wgmma`s have read their tiles by then.
# - **(b)** The product is usually right, and now and then wrong.
# - **(c)** The kernel hangs.

# %%
exercises.guess("early_release", "?")

# %%
hasty = pipeline.predict(pipeline.Params(mistake="release too early"))
exercises.folded("After you have guessed: what the simulator found", hasty)

# %% [markdown]
# **Your turn.** The lab simulates [ring_gemm.cu](../kernels/hopper/ring_gemm.cu) whenever you move
# a control. A bug is drawn in red, and the event that it clashes with is outlined. The button also
# runs the kernel on a Hopper GPU if you have one, but never with a setting in which the simulator
# finds a bug.
#
# 1. Set "consumers" to 2. When does a stage become empty?
# 2. Choose the mistake "producer starts at 0". Who waits for what?
# 3. Choose "parity never flips". What is the least number of "steps of K" that shows the bug, with
#    2 stages and with 4? What does that tell you about testing?

# %%
pipeline.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# 1. When both consumers have finished with it. The count of `empty[s]` must take in both.
# 2. The producer waits for `empty[0]`, which no consumer frees before it has read the stage. The
#    consumers wait for `full[0]`, which the producer has not filled. It is a deadlock.
# 3. It takes 3 steps with 2 stages, and 5 with 4. Parity 0 is right for the whole first lap, so a
#    test must go round the ring more than once.
#
# </details>
#
# ## The measurement
#
# The tuned GEMMs of lessons 07 and 09 are built just like this, with larger tiles and more stages.
# Here is the timeline of the 1-bit one, on the simulator. You should now be able to read it. The
# producer fills the whole ring, and then refills each stage as the two consumers free it. At the
# end, TMA *sends* the results out. The "helper" is a warp that fetches each row's count of ones.

# %%
from IPython.display import display

from labkit.ops.gemm.simulated import simulate_gemm_b1

bits = lk.pack(rng.integers(0, 2, (256, 10240)), "uint1")
tuned = simulate_gemm_b1(bits, bits, "tuned", multiprocessors=2).simulation
display(tuned.timeline())

# %% [markdown]
# What does it gain? In both ladders, the rung called "wgmma" is the first with TMA, `wgmma` and a
# producer. The rung below it also has a ring of stages, but its threads do the copying, and
# multiply with lesson 06's `mma.sync`.

# %%
from labkit.bench import recorded

gains = {}
for suite, case, below, unit in [
    ("gemm_b1", "8192 x 8192 x 8192", "pipelined", "TOP/s"),
    ("gemm_fp8", "8192 x 8192 x 8192, fast", "mma", "TFLOP/s"),
]:
    record = recorded(suite)
    before, after = record.value(case, below), record.value(case, "wgmma")
    gains[suite] = after / before
    print(f"{suite}: from {before:,.0f} to {after:,.0f} {unit}, or {gains[suite]:.1f} times")
    print(f"  {record.provenance}")

# %% [markdown]
# FP8 gains the most, because on Hopper only `wgmma` reaches the FP8 tensor cores.
#
# ## Exercises
#
# Here are the last two steps of your GEMM. First it gets a ring of stages, and then a producer of
# its own. The outline of the two loops, in "A ring of stages", is the plan for the second.

# %%
exercises.task("gemm_ring")

# %% language="cuda"
# #include "hopper/toolbox.cuh"
#
# // The same arguments as in step 2.
# __global__ void gemm_ring(const __grid_constant__ TensorMap a_map,
#                           const __grid_constant__ TensorMap b_map, float* c, int steps) {
#   // Your code here.
# }

# %%
exercises.check("gemm_ring")

# %%
exercises.task("gemm_specialised")

# %% language="cuda"
# #include "hopper/toolbox.cuh"
#
# // Threads 0 to 255 are two consumers, and the warp from thread 256 on is the producer.
# // A block makes the 128 x 16 results at row 128 * blockIdx.y and column 16 * blockIdx.x of C,
# // which has n columns. A's boxes are 128 x 64 and B's are 16 x 64, with the 128-byte swizzle.
# __global__ void gemm_specialised(const __grid_constant__ TensorMap a_map,
#                                  const __grid_constant__ TensorMap b_map, float* c, int n,
#                                  int steps) {
#   // Your code here.
# }

# %%
exercises.check("gemm_specialised")

# %% [markdown]
# Once that passes, this cell runs your kernel on matrices of your own choosing, and draws its
# timeline. On a Hopper GPU it runs there too. M must be a multiple of 128, and N of 16.

# %%
m, n, steps = 256, 32, 5

x, y = (rng.integers(-4, 5, (rows, 64 * steps)).astype(np.float16) for rows in (m, n))
z = np.full((m, n), np.nan, np.float32)
x_map, y_map = lk.TensorMap(x, (128, 64), 128), lk.TensorMap(y, (16, 64), 128)
yours = try_kernel(gemm_specialised, (n // 16, m // 128), 288, (x_map, y_map, z, n, steps))
print(f"{np.sum(z == x.astype(np.float32) @ y.T):,} of {z.size:,} results are right.")
yours

# %%
exercises.task("gemm_mended")

# %% language="cuda"
# #include "hopper/toolbox.cuh"
#
# struct Stage {
#   Half a[128][64];
#   Half b[16][64];
# };
#
# __global__ void gemm_mended(const __grid_constant__ TensorMap a_map,
#                             const __grid_constant__ TensorMap b_map, float* c, int n, int steps) {
#   __shared__ alignas(1024) Stage stages[2];
#   __shared__ Mbarrier full[2], empty[2];
#   const int top = 128 * blockIdx.y, left = 16 * blockIdx.x, warp = threadIdx.x / WARP_SIZE;
#   const bool is_first_lane = threadIdx.x % WARP_SIZE == 0;
#   if (threadIdx.x == 0) {
#     for (int s = 0; s < 2; ++s) {
#       full[s].init(1);
#       empty[s].init(256);
#     }
#     publish_shared_writes();
#   }
#   __syncthreads();
#
#   if (warp == 8 && is_first_lane) {
#     for (int step = 0; step < steps; ++step) {
#       const int s = step % 2;
#       if (step >= 2) empty[s].wait((step / 2 - 1) % 2);
#       full[s].arrive_and_expect(sizeof(stages));
#       tma_load(stages[s].a, a_map, top, 64 * step, full[s]);
#       tma_load(stages[s].b, b_map, left, 64 * step, full[s]);
#     }
#   } else if (warp < 8) {
#     const int first_row = warp / 4 * 64;
#     float sums[8] = {};
#     for (int step = 0; step < steps; ++step) {
#       const int s = step % 2;
#       full[s].wait(step / 2 % 2);
#       open_wgmma_batch();
#       for (int k = 0; k < 64; k += 16) {
#         wgmma(sums, describe(&stages[s].a[first_row][k], 16, 1024, 128),
#               describe(&stages[s].b[0][k], 16, 1024, 128), true);
#       }
#       close_wgmma_batch();
#       wait_for_wgmma_batches<1>();  // for all but the latest batch
#       if (is_first_lane) empty[step % 2].arrive();
#     }
#     wait_for_wgmma_batches<0>();
#     pin(sums);
#     store_sums(c + (top + first_row) * n + left, n, sums);
#   }
# }

# %%
exercises.check("gemm_mended")

# %% [markdown]
# ## The same in CuTe C++
#
# In CuTe you never write a descriptor's fields. You choose one of the layouts that `wgmma` can
# read, and `make_fragment_A` turns the tile into a tensor of descriptors. A layout that has none
# does not compile. This is a consumer's work on one stage:
#
# ```cpp
# #include <cute/tensor.hpp>
# #include <cutlass/arch/barrier.h>
# using namespace cute;
#
# using Atom = SM90_64x16x16_F32F16F16_SS<GMMA::Major::K, GMMA::Major::K>;
# using Rows = GMMA::Layout_K_SW128_Atom<half_t>;  // 8 rows of 64 halves, with the 128-byte swizzle
# using Mbarrier = cutlass::arch::ClusterTransactionBarrier;
#
# template <class Sums>
# __device__ void consume(half_t* a, half_t* b, Mbarrier& full, Mbarrier& empty, int lap,
#                         Sums& sums) {
#   Tensor a_tile = make_tensor(make_smem_ptr(a), tile_to_shape(Rows{}, Shape<_64, _64>{}));
#   Tensor b_tile = make_tensor(make_smem_ptr(b), tile_to_shape(Rows{}, Shape<_16, _64>{}));
#   auto mma = make_tiled_mma(Atom{});
#   auto my_share = mma.get_slice(threadIdx.x % 128);
#   Tensor a_descriptors = my_share.make_fragment_A(my_share.partition_A(a_tile));
#   Tensor b_descriptors = my_share.make_fragment_B(my_share.partition_B(b_tile));
#
#   full.wait(lap % 2);
#   warpgroup_arrive();                             // open_wgmma_batch
#   gemm(mma, a_descriptors, b_descriptors, sums);  // four wgmmas
#   warpgroup_commit_batch();                       // close_wgmma_batch
#   warpgroup_wait<0>();                            // wait_for_wgmma_batches
#   warpgroup_fence_operand(sums);                  // pin
#   empty.arrive();
# }
# ```
#
# CUTLASS wraps the two barriers and the parity in its `PipelineTmaAsync`. labkit's own pipeline is
# in [pipeline.cuh](../kernels/common/pipeline/pipeline.cuh), and
# [docs/hopper.md](../docs/hopper.md) says more about descriptors.
#
# **To change this lesson:** labkit's source has its text in
# `notebooks/src/12_wgmma_and_pipelines.py`; its labs in `labkit/labs/descriptor_fields.py` and
# `labkit/labs/pipeline.py`; its questions and exercises in `labkit/exercises/lesson_12.py`; and its
# kernels in `kernels/hopper/`.
#
# **Next:** [13. Weights under a byte](13_weights_under_a_byte.ipynb) quantises a language model's
# weights, and multiplies by them.
