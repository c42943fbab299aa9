# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 14. Where the time goes
#
# - **You need:** the sectors and vectors of [03. Copy vectorization](03_copy_vectorization.ipynb),
#   and the shared memory of [04. Bank conflicts](04_bank_conflicts.ipynb).
# - **It takes:** about 60 minutes.
# - **With no GPU:** it all runs, and the measured times are those recorded on an H100. On a Mac,
#   the estimates count instructions less exactly, so some bars will differ from the text.
# - **On a T4:** it all runs on the card. The estimates are still an H100's, so they will not match
#   your times.
#
# A classifier has given a score `x` to each of 67 million examples. We want its total loss, which
# is the sum of `log(1 + exp(-x))` over all of them. Here are two
# [kernels](../docs/glossary.md#kernel) for that. Both read each score once, with
# [coalesced](../docs/glossary.md#coalesced) loads, and both do the same arithmetic on it.

# %%
import numpy as np

from labkit import exercises
from labkit.ops.limits import SCORES, LossLaunch

single = LossLaunch("single", threads=256)
loop = LossLaunch("loop", blocks=1056, threads=256)
print(single.listing(), loop.listing(), sep="\n")

# %% [markdown]
# In [`add_to_total`](../kernels/limits/loss.cuh), each [warp](../docs/glossary.md#warp) adds up its
# 32 sums, and one of its lanes adds the result to `total`.
#
# **Guess:** one of the two takes about ten times as long as the other. Which, and why?
#
# - **(a)** `loss_loop`, since each thread works through about 250 scores, one after another.
# - **(b)** `loss_single`, since starting 262,144 blocks takes that long.
# - **(c)** `loss_single`, since so many warps have to add to `total`.

# %%
exercises.guess("ten_times_apart", "?")

# %%
from labkit.bench.suites.limits import compare

opening = compare({"loss_single": single, "loss_loop": loop})
exercises.folded("After you have guessed: the times", opening)

# %% [markdown]
# ## The smallest case
#
# The earlier lessons counted sectors and wavefronts, but a count does not say whether it matters.
# For that we need times. Start with a kernel that does almost nothing: it halves each float of an
# array.

# %% language="cuda"
# __global__ void halve(float4* vectors) {
#   const int i = blockIdx.x * blockDim.x + threadIdx.x;
#   const float4 v = vectors[i];
#   vectors[i] = make_float4(v.x / 2, v.y / 2, v.z / 2, v.w / 2);
# }

# %% [markdown]
# `estimate` takes the same grid, block and arguments as `simulate`, and needs no GPU. It
# [simulates](../docs/glossary.md#simulator) a sample of the blocks, counts what they ask of each
# part of the card, and prices the counts at rates that were measured on an H100.

# %%
floats = np.zeros(2**26, np.float32)  # 256 MiB
halving = halve.estimate(floats.size // 4 // 256, 256, (floats,))
halving

# %% [markdown]
# Each bar is a **resource**: a part of the card that can do only so much in a second. The resources
# all work at the same time, so their times do not add up. The kernel takes a little longer than its
# longest bar, which is its **limit**. Shortening a much shorter bar gains next to nothing.
#
# | resource | what it does |
# |---|---|
# | DRAM | holds [global memory](../docs/glossary.md#global-memory) |
# | L2, and the link to it | caches DRAM for the whole card |
# | L1 cache, shared memory | serve one [multiprocessor](../docs/glossary.md#multiprocessor) |
# | FP32, FP64, integer and so on | each do one kind of arithmetic: floats, doubles, ints |
# | issue slots | start instructions of every kind: four a cycle on each multiprocessor |
# | launch | starts the kernel, and each of its blocks |
# | [latency](../docs/glossary.md#latency) | is time spent waiting; we come to it below |
#
# **Your turn.** In the cell above, change `2**26` to `2**12`. What is the limit now? Would a
# cleverer kernel help? Then put `2**26` back and run the cell again, since a later one uses it.
#
# <details><summary>Answer</summary>
#
# The limit is the launch, which takes a few microseconds even for a kernel that does nothing. No
# change to this kernel helps. The cure is to join it to a neighbour, as
# [lesson 10](10_fused_kernel.ipynb) does.
#
# </details>
#
# ## The first rule: a count times a cost
#
# > A resource's time is the number of things that it must do, times the time for one.
#
# The counts come from the kernel, and the costs come from the card. `halve` reads and writes each
# 32-byte [sector](../docs/glossary.md#sector) once, so you can work out its DRAM bar yourself:

# %%
from labkit.analysis.timing.card import find_card

card = find_card("H100")
sectors = floats.nbytes // 32
dram_seconds = sectors * card.dram_copy_sector
print(f"{sectors:,} sectors x {card.dram_copy_sector * 1e12:.1f} ps = {dram_seconds * 1e6:.0f} us")

# %% [markdown]
# The same rule explains the opening. Many warps update `total`, so each must use an
# [atomic](../docs/glossary.md#atomic) addition, which lets nobody in between its read and its
# write. Atomics on one address take turns. Count them in each kernel:

# %%
atomic_seconds = {}
for launch in (single, loop):
    warps = launch.grid() * launch.threads // 32
    atomic_seconds[launch.kernel] = seconds = warps * card.atomic_float
    cost = f"{card.atomic_float * 1e9:.2f} ns"
    print(f"loss_{launch.kernel}: {warps:,} warps x {cost} = {seconds * 1e6:,.0f} us")

# %% [markdown]
# That is all of `loss_single`'s time. Its estimate also names the line to blame:

# %%
single.estimate()

# %% [markdown]
# ## Remove it, and meet the next
#
# So fewer warps are better, and `loss_loop` works with a grid of any size. Try 132 blocks, one for
# each of the H100's multiprocessors. That leaves only 1,056 atomics.
#
# **Guess:** what is the limit now?
#
# - **(a)** Nothing is busy. The threads spend their time waiting for answers.
# - **(b)** DRAM, since every multiprocessor is reading from it.
# - **(c)** The arithmetic, since `exp` and `log` take many instructions.

# %%
exercises.guess("one_block_each", "?")

# %%
few_blocks = LossLaunch("loop", blocks=132, threads=256)
sparse = compare({"132 blocks": few_blocks}, chosen="132 blocks")
exercises.folded("After you have guessed: where the time goes", sparse)

# %% [markdown]
# Follow one thread through its loop. It has its share of the scores to get through, and we can add
# up the time of its loads:

# %%
loads = SCORES / (few_blocks.blocks * few_blocks.threads)
trip_seconds = card.dram_latency / card.clock
exercises.folded(
    "After you have guessed: one thread's loads",
    f"{loads:,.0f} loads x {trip_seconds * 1e9:.0f} ns = {loads * trip_seconds * 1e6:.0f} us",
)

# %% [markdown]
# ## The second rule
#
# <details><summary>After you have guessed: why</summary>
#
# The time from asking to getting is called **latency**. For a load it is some hundreds of
# [cycles](../docs/glossary.md#cycle), and the loads' latency is over half of this kernel's time.
# The rest is latency too, since each step of `exp` and `log` needs the one before.
#
# </details>
#
# A multiprocessor runs other warps while one of them stalls. It has room for 64, and the share of
# those places that is filled is the **occupancy**. With 132 blocks, it is 8 of 64. A block's
# threads, [registers](../docs/glossary.md#register) and shared memory decide how many blocks fit,
# and the blocks that fit on the card together are a [wave](../docs/glossary.md#wave).
#
# > The latency's bar is the number of waves, times the time that one thread would take by itself.
#
# With 1,056 blocks of 256 threads, every place is filled and there is still just one wave. Each
# thread has an eighth as many scores as before, so the latency's bar is an eighth as long. That is
# the quick kernel of the opening, and it has another limit:

# %%
filled = loop.estimate()
filled

# %% [markdown]
# The card is now busy starting instructions, over 100 of them for each score. The FP64 bar says
# why. In C++, `1.0` is a double, so `log(1.0 + exp(-1.0 * x))` is worked out to 16 digits, only to
# be rounded to a float. The next [rung](../docs/glossary.md#ladder) uses
# `__logf(1.0f + __expf(-x))`, which is good to about 6 digits after the point.
#
# **Guess:** that takes about a tenth of the instructions. How much faster is the kernel?
#
# - **(a)** About 10 times.
# - **(b)** Between 2 and 4 times.
# - **(c)** No faster, since it reads the same bytes.

# %%
exercises.guess("a_tenth_of_the_instructions", "?")

# %%
in_floats = LossLaunch("floats", blocks=1056, threads=256)
lighter = compare({"in doubles": loop, "in floats": in_floats}, chosen="in floats")
exercises.folded("After you have guessed: both times", lighter)

# %% [markdown]
# The card is full, so no more warps can be added to hide a wait. But each wait can bring more. The
# last rung loads a [vector](../docs/glossary.md#vector) of four scores at a time, so that a thread
# waits a quarter as often.

# %%
in_vectors = LossLaunch("vectors", blocks=1056, threads=256)
print(in_vectors.listing())

# %% [markdown]
# Here is the whole climb, with each estimate above its measured time. Unfold a step to see its
# bars.

# %%
steps = {
    "a thread a score": single,
    "a loop in 132 blocks": few_blocks,
    "in 1,056 blocks": loop,
    "in floats": in_floats,
    "four to a load": in_vectors,
}
climb = compare(steps)
climb

# %% [markdown]
# No estimate is exact, but on an H100 they put the steps in the right order.
#
# The last limit is DRAM, and every byte is read just once. That is the place to stop. The only way
# on is to store the scores in fewer bytes, as [lesson 13](13_weights_under_a_byte.ipynb) does with
# weights.
#
# ## Work one out yourself
#
# The [lab](../docs/glossary.md#lab) applies the two rules by hand, to DRAM, atomics and latency.
# Its button asks the whole model, and puts a measured time beside it.
#
# **Your turn.** Before each move, say what the limit will be.
#
# 1. Set "kernel" to "vectors". What are the fewest "blocks" with which DRAM is the limit?
# 2. Set "blocks" to "1056", and then to "1057". What does one more block cost, and why?
# 3. Set "blocks" to "65536". Which old limit is back?
# 4. Set "kernel" to "loop" and "blocks" to "1056", and press the button. Why is the estimate by
#    hand so far out?

# %%
from labkit.labs import limits

limits.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# 1. It takes 528 blocks. DRAM can deliver about 1.1 MB during one wait, so at least that much must
#    be on its way. With 264 blocks there is not quite enough.
# 2. The card holds 1,056 of these blocks, so the next one is a second wave all by itself, and the
#    latency's bar doubles. By hand it still hides behind DRAM. The button shows that the kernel is
#    slower, since that block starts only when the others' work is nearly over.
# 3. The atomics, since there are now over half a million warps.
# 4. The rules by hand leave out the arithmetic, and this kernel's limit is its issue slots. An
#    estimate is only as good as its list of resources.
#
# </details>
#
# ## What an estimate does not know
#
# The whole model is these two rules, with more resources, with caches, and with queues that grow as
# a resource gets busy. [Estimates](../docs/estimates.md) has its rules, and its errors on kernels
# that it had never seen. Keep three things in mind.
#
# - It starts with empty caches. A kernel whose input is still in L2 can be quicker.
# - It sees only the data that its sample reads. If branches or addresses depend on the data, it
#   says so, as it did for the `exp` and `log` above. Give it realistic data then.
# - It is for one card. `labkit bench card --save .` measures yours, and `estimate(..., card=FILE)`
#   uses that file.
#
# ## Exercises
#
# First write a small time model of your own. Then make two kernels fast. Their checks try your
# answer on small cases, and then estimate it at full size.

# %%
exercises.task("stream_microseconds")


# %%
def stream_microseconds(nbytes: int, threads: int, load_bytes: int) -> int:
    """Rounded to the nearest. Each of the `threads` loads `load_bytes` at a time, and waits."""
    return ...


exercises.check("stream_microseconds")

# %%
exercises.task("sum_columns")

# %% language="cuda"
# // Blocks have 256 threads. The grid's x covers the columns, and its y can be any size.
# __global__ void sum_columns(const int* matrix, int* sums, int rows, int columns) {
#   const int column = blockIdx.x * blockDim.x + threadIdx.x;
#   if (column >= columns || blockIdx.y > 0) return;
#
#   int sum = 0;
#   for (int row = 0; row < rows; ++row) sum += matrix[row * columns + column];
#   sums[column] = sum;
# }

# %%
exercises.check("sum_columns")

# %%
exercises.task("count_codes")

# %% language="cuda"
# #include "common/types.cuh"
#
# // Any number of blocks, of 256 threads. n and the address of `codes` are multiples of 16.
# __global__ void count_codes(const uint8_t* codes, int* counts, int n) {
#   const int first = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
#   for (int i = first; i < n; i += threads) atomicAdd(&counts[codes[i]], 1);
# }

# %%
exercises.check("count_codes")

# %% [markdown]
# ## The same in CuTe C++
#
# CuTe has no time model, but the last rung's cure is a change of layout. Dividing the scores into
# fours gives each thread a vector to copy:
#
# ```cpp
# #include <cute/tensor.hpp>
# using namespace cute;
#
# Tensor all = make_tensor(make_gmem_ptr(scores), make_shape(n));
# Tensor fours = logical_divide(all, Layout<_4>{});  // (4, n / 4)
# Tensor mine = make_tensor<float>(Shape<_4>{});     // in registers
# copy_aligned(fours(_, i), mine);                   // one 128-bit load
# ```
#
# On a GPU, the "Speed Of Light" section of Nsight Compute shows how busy each resource was, and
# `cudaOccupancyMaxActiveBlocksPerMultiprocessor` says how many blocks fit. To estimate a file of
# your own with no GPU, use [`labkit check`](../docs/check.md).
#
# **To change this lesson:** labkit's source has its text in
# `notebooks/src/14_where_the_time_goes.py`; its lab in `labkit/labs/limits.py`; its exercises in
# `labkit/exercises/lesson_14.py`, with their full sizes in `labkit/exercises/full_size.py`; and its
# kernels in `kernels/limits/`.
#
# **Next:** this is the last lesson. Keep the [workbench](workbench.ipynb) open for the layouts that
# you meet in your own work.
