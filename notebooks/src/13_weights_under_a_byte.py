# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 13. Weights under a byte
#
# - **You need:** the codes of [02. Sub-byte packing](02_sub_byte_packing.ipynb), the fragments of
#   [06. Tensor-core fragments](06_tensor_core_fragments.ipynb), and the floats of
#   [08. FP8 numbers](08_fp8_numbers.ipynb).
# - **It takes:** about 90 minutes. There is a good place for a break before "Where the time went".
# - **With no GPU:** it all runs, and the speeds are recorded or estimated for an H100.
# - **On a T4:** the first four of its five kernels run on the card, in float16. The lab estimates
#   the fifth.
#
# A language model writes one **token**, a word or a part of one, at a time. For each token it
# multiplies a vector by every matrix of **weights** that it has. Each weight is fetched from
# memory, used once, and dropped. Here is one layer of a large model, with 16-bit weights and with
# 4-bit ones:

# %%
import numpy as np

import labkit as lk
from labkit import exercises
from labkit.bench import recorded
from labkit.viz.sketches import sketch

n, k = 28672, 8192
speeds = recorded("gemm_weights")
one_token = speeds.only(f"1 x {n} x {k}, ladder")
times = {each.name: each.value for each in one_token.measurements}
plain_time = times["cuBLAS bfloat16"]

print(f"16 bits: {n * k * 2 / 1e6:.0f} MB, which NVIDIA's cuBLAS multiplies in {plain_time:.0f} µs")
print(f" 4 bits: {n * k / 2 / 1e6:.0f} MB\n{speeds.provenance}")
owners = [np.arange(32) // 4, np.arange(32)]
title = "The same 16 bytes hold 8 weights, or 32. Each box is 4 bits of the weight that it names."
sketch({title: owners}, groups=range(32), rows=["16 bits", "4 bits"])

# %% [markdown]
# cuBLAS reads those bytes about as fast as the card can deliver them. We write the obvious kernel
# for 4 bits. Each thread loads its weights, turns each into a float in a
# [register](../docs/glossary.md#register), and multiplies.
#
# **Guess:** how does our kernel compare with cuBLAS?
#
# - **(a)** It is about four times as fast.
# - **(b)** It is about twice as fast.
# - **(c)** It is no faster.

# %%
exercises.guess("a_quarter_of_the_bytes", "?")

# %%
exercises.folded(
    "After you have guessed: the times",
    f"cuBLAS takes {plain_time:.0f} µs, and our kernel takes {times['registers']:.0f} µs.",
)

# %% [markdown]
# We will come back to that kernel. First we need the weights.
#
# ## Four bits and a scale
#
# An `int4` [code](../docs/glossary.md#code) is a small whole number, and weights are not. So a
# **group** of weights shares a [scale](../docs/glossary.md#scale), and each weight stands for its
# code times that scale. To [quantise](../docs/glossary.md#quantise) a group, choose the scale that
# makes its largest magnitude 7. Then divide by it, and round.

# %%
group = np.array([0.12, -0.31, 0.7, 0.04, -0.58, 0.26, -0.09, 0.43])
scale = abs(group).max() / 7
codes = np.round(group / scale).astype(int)
steps = [group, codes, codes * scale]
labels = ["weight", "code", "code * scale"]
sketch({f"scale {scale:g}": [[f"{x:g}" for x in step] for step in steps]}, rows=labels)

# %% [markdown]
# No weight has moved by more than half the scale. But a trained model has a few weights that are
# far larger than the rest, called **outliers**.
#
# **Guess:** we change the 0.7 to 14, and quantise again. What happens?
#
# - **(a)** The other seven keep their codes.
# - **(b)** The other seven all become 0.
# - **(c)** The 14 comes back as a much smaller number.

# %%
exercises.guess("one_large_weight", "?")

# %%
spiked = lk.quantize(np.where(group == 0.7, 14, group), "int4").dequantize()
exercises.folded("After you have guessed: the weights", f"They come back as {spiked.tolist()}.")

# %%
exercises.task("int4_codes")


# %%
def int4_codes(weights: np.ndarray, group: int) -> np.ndarray:
    """The codes, -7 to 7, of a row of weights. Each `group` of them has a scale of its own."""
    return ...


exercises.check("int4_codes")

# %% [markdown]
# ## A whole layer
#
# From here on you can work on a real model. Set `download = True` to fetch SmolLM2-135M-Instruct
# from Hugging Face, which takes 270 MB. Or set `my_model` to a .safetensors or .gguf file that you
# have. Until then the lesson uses made-up weights, and downloads nothing.

# %%
from labkit.labs import weight_samples

download = False
my_model = weight_samples.download_model() if download else ""

layer = weight_samples.sample(my_model)
weights = layer.weights
peak = abs(weights).max() / weights.std()
print(f"A corner of {layer.name}, of shape {weights.shape}.")
print(f"Its largest weight is {peak:.0f} standard deviations from 0.")

# %% [markdown]
# **Your turn.** The lab shows the weights around the largest one, and their **levels**: the values
# that a group's codes can stand for. Set "group" to "128", "32" and "16" in turn. What does each
# step gain, and what does it cost? Then go back to "128", and set "format" to "uint4 with zero
# points", "MXFP4" and "NVFP4". How do their levels differ, and which has the least error?

# %%
from labkit.labs import weight_formats

weight_formats.lab(file=my_model)

# %% [markdown]
# <details><summary>Answer</summary>
#
# A smaller group keeps an outlier's coarse levels to fewer neighbours, so the error falls. But each
# group has a float32 scale. Groups of 128 take 4.25 bits a weight, and groups of 16 take 6.
#
# A **zero point** says which code stands for 0. It lets the levels run from the group's lowest
# weight to its highest, so none are wasted on the side away from the outlier. AWQ and GPTQ, two
# common ways to quantise a model, store their weights so.
#
# MXFP4 and NVFP4 use the 4-bit float `e2m1`, whose levels crowd near 0, as the weights do. Both
# afford small groups by spending only a byte on a scale. MXFP4's is a power of two, for 32 weights,
# and may clip the largest. NVFP4's is an FP8 number, for 16. It has the least error of these
# three, at 4.5 bits a weight.
#
# </details>
#
# ## What the model loses
#
# An error in the weights matters only if the model's answers get worse. The usual measure is
# **perplexity**. Give the model a text, and see how much probability it gave to each next token.
# A perplexity of 13 means that it was as unsure as if it had to pick among 13 equally likely
# tokens. With torch, one call converts a whole model:
#
# ```python
# from labkit.nn import quantize_model
#
# quantize_model(model, "e2m1", "nvfp4")
# ```
#
# We did that to SmolLM2 in each format. `bfloat16` is the model as it came, in 16-bit floats. A
# number by itself in a name is the size of a group, and `zp` means
# [zero points](../docs/glossary.md#zero-point). [MXFP4](../docs/glossary.md#mxfp4) and
# [NVFP4](../docs/glossary.md#nvfp4) are the lab's two formats of 4-bit floats.
# [Quantising a torch model](../docs/models.md) shows how to do it yourself.

# %%
quality = recorded("perplexity")
print(f"{'':20} {'MB':>4} {'perplexity':>14}")
for each in quality.only("perplexity").measurements:
    print(f"{each.name:20} {quality.value('size', each.name):4.0f} {each.value:14,.1f}")
print(quality.provenance)

# %% [markdown]
# Eight bits cost almost nothing. At four bits the details matter: NVFP4 raises the perplexity by
# under a fifth, while `int4` with one scale for a row nearly doubles it. Below four bits, plain
# rounding wrecks this model. **Ternary** weights, which are -1, 0 or 1, work only in a model that
# was trained to have them.
#
# These figures are for the simplest method on a very small model. GPTQ and AWQ use sample text to
# choose better codes or scales, and store them in the same number of bits.
#
# ## Other people's bytes
#
# llama.cpp keeps models in GGUF files. Their format Q4_0 stores each group of 32 weights as a
# **block** of 18 bytes: a [half](../docs/glossary.md#half) for the scale, and then the codes. A
# code runs from 0 to 15, and stands for itself less 8. Look at which weights share a byte:

# %%
q4_0 = lk.quantize(weights[0, :32], "Q4_0")
lk.show(q4_0, stored_as="Q4_0")

# %% [markdown]
# Weight 0 shares its byte with weight 16, and not with weight 1. That suits a CPU. It can mask all
# 16 bytes in one instruction, and so get weights 0 to 15 in order. Keep that idea: **bits are
# stored in the order that their reader finds cheapest.**

# %%
exercises.task("read_q4_0")


# %%
def read_q4_0(block: np.ndarray) -> np.ndarray:
    """The 32 weights of a Q4_0 block, which is an array of 18 uint8."""
    return ...


exercises.check("read_q4_0")

# %% [markdown]
# ## Where the time went
#
# Back to the kernel of the opening. To keep up with memory, it must be done with each weight by the
# time that the next one arrives. How many instructions does that allow? An H100 has 132
# [multiprocessors](../docs/glossary.md#multiprocessor), and each can start an instruction for 128
# [lanes](../docs/glossary.md#lane) in every [cycle](../docs/glossary.md#cycle).

# %%
instructions_a_second = 132 * 128 * 1.98e9
bytes_a_second = 3.2e12
budget = {bits: instructions_a_second / (bytes_a_second * 8 / bits) for bits in (16, 4, 2)}
for bits, instructions in budget.items():
    print(f"{bits:2}-bit weights: {instructions:4.1f} instructions for each")

# %% [markdown]
# A quarter of the bytes leaves a quarter of the time: about 5 instructions for a weight. Our
# [kernel](../kernels/gemm_weights/02_registers.cu) shifts each code twice, to cut it out and
# [extend its sign](../docs/glossary.md#sign-extension). It converts it, scales it, and multiplies.
# That is five already, before any load or address, and shifts and conversions run at half speed or
# less. labkit can estimate how long each part of the card is busy:

# %%
from labkit.cuda import nvrtc_available
from labkit.ops.estimated import estimate_gemm

if nvrtc_available():
    obvious = estimate_gemm((1, n, k), "registers")
    display(obvious)
else:
    print("Skipped: machine code needs NVIDIA's compiler, which this machine lacks.")

# %% [markdown]
# The card's memory, DRAM, is idle for most of the time. Just starting the instructions, which is
# the bar of the issue slots, takes over twice as long as reading the bytes. Waiting for their
# results, the [latency](../docs/glossary.md#latency), takes longer still. We need a cheaper way
# from a code to a float.
#
# ## A float with no conversion
#
# A half has a sign, 5 bits of exponent, and 10 bits of [mantissa](../docs/glossary.md#mantissa).
# The half 1024 has the bits `0 11001 0000000000`, or `0x6400`.
#
# **Guess:** we OR the code 5 into its lowest bits, and get `0x6405`. Which number is that?
#
# - **(a)** 1029.
# - **(b)** About 1024.005.
# - **(c)** 32,768.

# %%
exercises.guess("code_into_1024", "?")

# %%
halves = (0x6400 | np.arange(16, dtype=np.uint16)).view(np.float16)
rows = [[f"{bits:#x}" for bits in halves.view(np.uint16)], halves.astype(int)]
picture = sketch({"each code, ORed in": rows}, rows=["bits", "half"], columns=range(16))
exercises.folded("After you have guessed: all 16 codes", picture)

# %% [markdown]
# ## Two at a time
#
# A register holds two halves, and the card can subtract or multiply both at once. So one mask,
# `0x000f000f`, can take two codes from a [word](../docs/glossary.md#word) of eight, and one OR can
# make halves of both. The card even does the mask and the OR in a single instruction, called
# `LOP3`. Four such steps convert the word.
#
# There is a catch. [Tensor cores](../docs/glossary.md#tensor-core) want *neighbours* in a register:
# weights 0 and 1, then 2 and 3, and so on. The mask takes two codes that lie 16 bits apart.
#
# **Your turn.** Move "step" from `0` to `3`, and see which weights come out together. Then type an
# "order" of the weights 0 to 7, from the lowest bits up, that gives every step the pair that is
# wanted.

# %%
from labkit.labs import weight_order

weight_order.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# In the plain order, step 0 takes weights 0 and 4. The order `0 2 4 6 1 3 5 7` puts the first of
# each pair in the low half of the word, and the second in the high half. AWQ checkpoints store
# their words in just this order.
#
# </details>
#
# Sorting the halves out afterwards would cost more instructions, for every token. But weights never
# change, so we can reorder their bits once, when the model is loaded. A pair then costs a shift, a
# `LOP3` and a subtraction, which is one and a half instructions for a weight. The OR needs codes
# that are not negative, so each is stored with 8 added, as in Q4_0. The subtraction takes that off
# again, together with the 1024.

# %%
exercises.task("pair_order")


# %%
def pair_order(bits: int) -> lk.Layout:
    """From a weight's number to its place in a 32-bit word, for codes of 1, 2, 4 or 8 bits."""
    return ...


exercises.check("pair_order")

# %% [markdown]
# ## The rest of the ladder
#
# Since we reorder anyway, we can go further. An [MMA](../docs/glossary.md#mma) wants particular
# weights from each lane: its [fragment](../docs/glossary.md#fragment). `lk.ReorderedWeights` puts
# each lane's weights side by side, so that one 16-byte load brings 32 of them straight to the lane
# that needs them. The whole order is a [layout](../docs/glossary.md#layout). Here is what lane 0
# loads, as row:column, with a colour for each pair:

# %%
order = lk.ReorderedWeights(lk.quantize(np.ones((64, 128)), "int4", "block")).layout
at_place = {order(row, column): f"{row}:{column}" for row in range(64) for column in range(128)}
lane_0 = np.array([at_place[place] for place in range(32)]).reshape(4, 8)
pairs = [word[[step, step + 4]] for word in lane_0 for step in range(4)]
words = [f"word {word}" for word in range(4)]
sketch({f"the first 16 bytes of {order}": lane_0}, groups=pairs, rows=words, columns=range(8))

# %% [markdown]
# Each word becomes the lane's four registers for one MMA, with every pair four places apart.
# `lk.gemm` has a [ladder](../docs/glossary.md#ladder) of five kernels, and you now know the idea of
# each:
#
# 1. [dequantize_first](../kernels/gemm_weights/01_dequantize_first.cu) writes all the weights out
#    as floats, and so moves more bytes than ever.
# 2. [registers](../kernels/gemm_weights/02_registers.cu) converts each weight just before its use.
#    This was our opening kernel.
# 3. [reordered](../kernels/gemm_weights/03_reordered.cu) converts two weights at a time, with a
#    mask and an OR.
# 4. [mma](../kernels/gemm_weights/04_mma.cu) hands those pairs to the tensor cores.
# 5. [tuned](../kernels/gemm_weights/05_tuned.cu) feeds them by the pipeline of
#    [lesson 12](12_wgmma_and_pipelines.ipynb), which pays when there are many tokens.

# %%
gain = plain_time / times["mma"]
print(f"On tensor cores, 4-bit weights are {gain:.1f} times as fast as cuBLAS.")
lk.show(one_token, highlight="reordered", note="Shorter is faster.")

# %% [markdown]
# Rungs 2 and 3 read the same number of bytes. Rung 3 is about twice as fast, and it is the first
# that beats cuBLAS.
#
# ## More tokens
#
# A model that reads a long prompt, or serves many users, multiplies many tokens by the same weights
# at once. Their number is the M of the [GEMM](../docs/glossary.md#gemm).
#
# **Guess:** with 2,048 tokens, how does our best 4-bit kernel compare with cuBLAS?
#
# - **(a)** It has lost nearly all of its lead.
# - **(b)** It is about twice as fast.
# - **(c)** It is still over three times as fast.

# %%
exercises.guess("many_tokens", "?")

# %%
gains = {}
for m in (1, 16, 64, 256, 2048):
    case = f"{m} x {n} x {k}, int4"
    gains[m] = speeds.value(case, "cuBLAS bfloat16") / speeds.value(case, "lk.gemm")
lines = [f"M = {m:,}: {ratio:.1f} times the speed of cuBLAS" for m, ratio in gains.items()]
exercises.folded("After you have guessed: the recorded speeds", *lines)

# %% [markdown]
# ## Exercises
#
# First write the converter, and then a whole layer.

# %%
exercises.task("to_halves")

# %% language="cuda"
# #include <cuda_fp16.h>
#
# __device__ half2 as_halves(unsigned bits) { return *reinterpret_cast<half2*>(&bits); }
#
# // Weights 2 * step and 2 * step + 1 of a word.
# __device__ half2 pair_of(unsigned word, int step) {
#   const int low = word >> 4 * step & 15, high = word >> (16 + 4 * step) & 15;
#   return __floats2half2_rn(low - 8, high - 8);
# }
#
# // A thread for each word.
# __global__ void to_halves(const unsigned* words, half* out, int count) {
#   const int i = blockIdx.x * blockDim.x + threadIdx.x;
#   if (i >= count) return;
#   half2* pairs = reinterpret_cast<half2*>(out) + 4 * i;
#   for (int step = 0; step < 4; ++step) pairs[step] = pair_of(words[i], step);
# }

# %%
exercises.check("to_halves")

# %%
exercises.task("int4_layer")

# %% language="cuda"
# // A block of 32 threads for each row. k is a multiple of 8, so a row's last group may be short.
# __global__ void int4_layer(const unsigned* words, const float* scales, const float* x, float* y,
#                            int k) {
#   const int row = blockIdx.x, lane = threadIdx.x;
#   float sum = 0;
#   for (int column = 8 * lane; column < k; column += 8 * 32) {
#     // Add the products of columns `column` to `column + 7` to sum.
#   }
#   for (int distance = 16; distance > 0; distance /= 2) {
#     sum += __shfl_xor_sync(0xffffffff, sum, distance);
#   }
#   if (lane == 0) y[row] = sum;
# }

# %%
exercises.check("int4_layer")

# %% [markdown]
# Now put the parts together, on the layer that you chose earlier. This cell quantises it, puts the
# codes in pair order, and runs your kernel on the simulator. Once the kernel is right, it agrees
# with `lk.gemm`, and what is left is the error of the format.

# %%
corner = weights[:16, : weights.shape[1] // 8 * 8]
quantized = lk.quantize(corner, "int4", "block")
eights = (quantized.values.unpack() + 8).reshape(-1, 8)
packed = lk.pack(eights[:, [0, 2, 4, 6, 1, 3, 5, 7]], "uint4").words()

token = np.random.default_rng(0).standard_normal(corner.shape[1]).astype(np.float16)
yours = np.zeros(len(corner), np.float32)
arguments = packed, quantized.scales, token.astype(np.float32), yours, len(token)
int4_layer.simulate(len(corner), 32, arguments)

exact = corner @ token
results = {"your kernel": yours, "lk.gemm": lk.gemm(token, quantized, "float32")}
errors = {name: np.linalg.norm(y - exact) / np.linalg.norm(exact) for name, y in results.items()}
for name, error in errors.items():
    print(f"{name} is {error:.1%} away from the unquantised layer")

# %% [markdown]
# ## When fewer bits pay
#
# **Your turn.** The lab draws the least time that any kernel could take. Raise "tokens" step by
# step. Where does the line of "int4" start to rise, and where does its lead end? Does "ternary"
# keep a lead for longer? The button times the rungs on a GPU, or else estimates the "kernel" that
# you chose.

# %%
from labkit.labs import gemm_weights

gemm_weights.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# The line is flat while memory sets the time, which for `int4` is up to about 70 tokens. Then the
# tensor cores take over. 16-bit weights reach that point near 280 tokens, and from there on the
# lines are one. Ternary has twice the lead at first, but meets the same rising line, so its lead
# ends in the same place.
#
# </details>
#
# ## The same in CuTe C++
#
# CUTLASS calls this a mixed-input GEMM. You give it the order within a word as a layout, and it
# works out the rest from the MMA:
#
# ```cpp
# #include <cute/tensor.hpp>
# #include <cutlass/gemm/collective/collective_builder.hpp>  // the next header needs it
# #include <cutlass/util/mixed_dtype_utils.hpp>
# using namespace cute;
#
# using PairOrder = Layout<Shape<_2,_4>, Stride<_4,_1>>;
# auto atom = cutlass::compute_memory_reordering_atom<half_t, Layout<Shape<_1,_1>>, PairOrder>();
# auto reordered = tile_to_shape(atom, make_shape(n, k));
# ```
#
# [Multiplying by quantised weights](../docs/weights.md) says how to use `lk.gemm`, and
# [Checkpoints](../docs/checkpoints.md) how to open GGUF, AWQ and GPTQ files.
#
# **To change this lesson:** labkit's source has its text in
# `notebooks/src/13_weights_under_a_byte.py`; its labs in `labkit/labs/weight_formats.py`,
# `labkit/labs/weight_order.py` and `labkit/labs/gemm_weights.py`; its exercises in
# `labkit/exercises/lesson_13.py`; and its kernels in `kernels/gemm_weights/`.
#
# **Next:** [14. Where the time goes](14_where_the_time_goes.ipynb) shows how to tell which resource
# sets a kernel's time, even with no GPU.
