# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 00. Start here
#
# - **You need:** some NumPy and a little CUDA.
# - **It takes:** about 10 minutes.
# - **With no GPU:** it all runs, and the speeds are those recorded on an H100.
# - **On a T4:** it all runs on the card. The bank model was checked only on
#   [Hopper](../docs/glossary.md#hopper) cards, so your cycles may differ.
#
# This course is about how bits are laid out and moved on a GPU. Every lesson repeats one loop:
# **predict** what the hardware will do, **run** it, and **compare**. Here is one turn of it. Press
# Shift+Enter to run a cell and move to the next. (On Colab or Kaggle, each lesson first needs
# [one set-up cell](../docs/install.md#colab-and-kaggle).)
#
# ## Predict
#
# A GPU runs threads in groups of 32. A group is a [warp](../docs/glossary.md#warp), and each of its
# threads is a [lane](../docs/glossary.md#lane). (Such links lead to the glossary.) A block of
# threads has a small, quick [shared memory](../docs/glossary.md#shared-memory), whose 4-byte words
# are dealt out like cards to 32 [banks](../docs/glossary.md#bank): word `w` lives in bank `w % 32`.
#
# When a warp loads, its 32 addresses make one [request](../docs/glossary.md#request). The memory
# serves it in passes, called [wavefronts](../docs/glossary.md#wavefront), and in a pass each bank
# hands out one word. If lane `i` reads word `i`, each lane has a bank to itself:

# %%
import numpy as np

import labkit as lk
from labkit import exercises

lk.bank_conflicts([4 * lane for lane in range(32)])  # one address for each lane, in bytes

# %% [markdown]
# **Guess:** how many wavefronts does it take if lane `i` reads word `2 * i`?
#
# - **(a)** One, since there are still 32 lanes and 32 banks.
# - **(b)** Two.
# - **(c)** 32, one for each lane.
#
# Before you read on, put your letter in place of the question mark, and run the cell. A wrong guess
# costs nothing, and you will remember it.

# %%
exercises.guess("every_second_word", "?")

# %%
stride = 2
prediction = lk.bank_conflicts([4 * stride * lane for lane in range(32)])
exercises.folded("After you have guessed: the prediction", prediction)

# %% [markdown]
# ## Run
#
# So far that is only a claim, worked out from the addresses. Here is the same read in real CUDA. A
# `%%cuda` cell compiles its text, and makes the [kernel](../docs/glossary.md#kernel) a Python
# variable of the same name.

# %% language="cuda"
# __global__ void strided_read(int* out, int stride) {
#   __shared__ int words[2048];
#   for (int i = threadIdx.x; i < 2048; i += 32) words[i] = i;  // each word holds its own number
#   __syncthreads();  // all the words are written before any is read
#   out[threadIdx.x] = words[threadIdx.x * stride];
# }

# %% [markdown]
# You need no GPU to run it. labkit's [simulator](../docs/glossary.md#simulator) runs the compiled
# kernel on your CPU, here with one block of 32 threads, and writes into a NumPy array.

# %%
out = np.zeros(32, np.int32)
run = strided_read.simulate(grid=1, block=32, args=(out, stride))
print("The lanes read the words", *out)

# %% [markdown]
# It also notes under each line what that line did to memory. Find the shared load, under line 6,
# and see whether it took as many wavefronts as you predicted. (The *sectors* are about the card's
# main memory, and can wait for lesson 03.)

# %%
run

# %% [markdown]
# ## Compare
#
# When lanes queue at a bank, that is a [bank conflict](../docs/glossary.md#bank-conflict). A
# simulator can count the wavefronts, but only hardware can say what they cost. Here is stride 2
# beside the best case and the worst, in clock [cycles](../docs/glossary.md#cycle). The cell times
# them on your GPU or, if you have none, shows those recorded on an H100. The chart says which.

# %%
from labkit.bench.suites.banks import measured_or_recorded

requests = {
    f"stride {step}": lk.bank_conflicts([4 * step * lane for lane in range(32)])
    for step in (1, 2, 32)
}
timed = measured_or_recorded(requests)
timed

# %% [markdown]
# On an H100, each wavefront costs one cycle. The same 128 bytes can take 32 times as long, and you
# can tell from the addresses alone.
#
# A [lab](../docs/glossary.md#lab) puts the loop behind controls. The prediction follows them, and
# the button runs it: on your GPU if you have one, or else on the simulator, with an
# [estimate](../docs/glossary.md#estimate) of its time. You can also
# [click a lab's picture](../docs/labs.md#click-a-picture), to light what belongs with a cell.
#
# **Your turn.** Run the next cell, and move "stride". Can you find a stride above 1 that has no
# conflict? What do all such strides have in common?

# %%
from labkit.labs import strided_request

strided_request.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# For 4-byte reads, every odd stride. It shares no factor with 32, so it visits all 32 banks before
# it repeats one.
#
# </details>
#
# ## What your machine can run
#
# **NVRTC** is NVIDIA's CUDA compiler as a library. It needs no GPU, and comes with labkit except on
# macOS, where labkit compiles with clang instead. Run this cell to replace the saved answers with
# your own.

# %%
from labkit.cuda import gpu_available, nvrtc_available

abilities = {
    "predictions, pictures, NumPy results and recorded speeds": True,
    "compile and simulate kernels, and check CUDA exercises": True,
    "show a kernel's machine code (needs NVRTC)": nvrtc_available(),
    "run and time kernels (needs an NVIDIA GPU)": gpu_available(),
}
for ability, is_here in abilities.items():
    print("yes" if is_here else "no ", ability)

# %% [markdown]
# Every notebook runs to its end whatever that says. For each "no", `labkit doctor` in a terminal
# gives the reason and the fix. Every figure in the course says where it came from:
#
# | label | meaning |
# |---|---|
# | predicted | worked out on the CPU, from a layout or from addresses |
# | simulated | counted while the real kernel ran on the CPU; never a time |
# | estimated | a time worked out on the CPU, from the kernel and an H100's measured rates |
# | recorded | measured earlier on the card that it names, and shipped with labkit |
# | recorded when this ran | measured by the cell itself, on the machine and the day that it names |
#
# Until you run a cell, it shows the output that was saved with the course.
#
# ## The course
#
# The lessons use the notation of **CuTe**, the part of NVIDIA's CUTLASS library that describes
# where data lies. You need not know it, or install it. A **GEMM** is a matrix product, and **FP8**
# is an 8-bit float.
#
# | lesson | it opens on | after | minutes |
# |---|---|---|---|
# | [01. Layouts](01_layouts.ipynb) | what `(4,(2,3)):(2,(1,8))` means | | 60 |
# | [02. Sub-byte packing](02_sub_byte_packing.ipynb) | ones that print as 255 | 01 | 60 |
# | [03. Copy vectorization](03_copy_vectorization.ipynb) | six ints and no wide copy | 01 | 60 |
# | [04. Bank conflicts](04_bank_conflicts.ipynb) | a row, a column and a stopwatch | 03 | 50 |
# | [05. Swizzles](05_swizzles.ipynb) | a tile rearranged by XOR | 04 | 75 |
# | [06. Tensor-core fragments](06_tensor_core_fragments.ipynb) | a hidden wrong layout | 02 | 55 |
# | [07. 1-bit GEMM](07_one_bit_gemm.ipynb) | an XOR far slower than AND | 06 | 90 |
# | [08. FP8 numbers](08_fp8_numbers.ipynb) | 1,024 ones that sum to 16 | 02 | 90 |
# | [09. FP8 GEMM](09_fp8_gemm.ipynb) | a float32 sum stuck at 16,384 | 07, 08 | 90 |
# | [10. Your own fused kernel](10_fused_kernel.ipynb) | a binary layer, and a search | 07 | 150 |
# | [11. TMA and barriers](11_tma_and_barriers.ipynb) | a tile that is missing | 05 | 90 |
# | [12. wgmma and pipelines](12_wgmma_and_pipelines.ipynb) | a near miss | 06, 11 | 180 |
# | [13. Weights under a byte](13_weights_under_a_byte.ipynb) | a 4-bit model | 06, 08 | 90 |
# | [14. Where the time goes](14_where_the_time_goes.ipynb) | two sums, ten times apart | 04 | 60 |
#
# Take them in order, or pick a thread: 01, 03, 04 and 05 for moving memory; 01, 02, 06, 07 and 10
# for single bits. From there, 08 and 09 are on FP8, 11 and 12 on the machinery of an H100, 13 on a
# language model's weights, and 14 on what makes a kernel slow. The column "after" says what each
# builds on. Each of these lessons has exercises that check themselves, and ends with the same thing
# in CuTe's C++. If you meet a word that you have forgotten, look in the
# [glossary](../docs/glossary.md).
#
# labkit remembers the exercises that you pass. Come back and run this cell to see how far you are.

# %%
exercises.progress()

# %% [markdown]
# If you came with a slow or wrong layout from your own kernel, paste it into the
# [Workbench](workbench.ipynb).
#
# **To change this lesson:** labkit's source has its text in `notebooks/src/00_start_here.py`; its
# lab in `labkit/labs/strided_request.py`; its question in `labkit/exercises/lesson_00.py`; and its
# kernels in `kernels/banks/`.
#
# **Next:** [01. Layouts](01_layouts.ipynb).
