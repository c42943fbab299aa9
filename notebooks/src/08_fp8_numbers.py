# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 08. FP8 numbers
#
# - **You need:** the packed tensors of [02. Sub-byte packing](02_sub_byte_packing.ipynb).
# - **It takes:** about 40 minutes.
# - **With no GPU:** it all runs, and the speeds are those recorded on an H100.
#
# Add up 1,024 ones, keeping the total in E4M3, one of the two 8-bit floating-point formats that go
# by the name **FP8**:

# %%
import numpy as np

import labkit as lk


def rounded(values, format, **how):
    """The values as they come back from a format."""
    return lk.decode(lk.encode(values, format, **how), format)


total = 0
for _ in range(1024):
    total = rounded(total + 1, "e4m3")
print(total)

# %% [markdown]
# **Guess:** is 16 the largest number that E4M3 has? If not, what stopped the sum?

# %%
from labkit.formats import float_type

assert total == 16 and float_type("e4m3").max == 448
lk.show(float_type("e4m3"))

# %% [markdown]
# E4M3 goes up to 448, but its values thin out. Each doubling of size holds eight of them, so after
# 16 comes 18. The sum 17 lies halfway and goes back to 16, every time.
#
# ## One code
#
# A value's bits are its **code**. E4M3 has a **sign** bit, four **e**xponent bits that choose a
# power of two, and three **m**antissa bits that choose one of the eight steps above it. The
# exponent is stored with a **bias** of 7 added, so that it needs no sign of its own.

# %%
from labkit.formats.fields import bit_fields

assert rounded(17, "e4m3") == 16 and lk.decode(lk.encode(16, "e4m3") + 1, "e4m3") == 18
bit_fields(lk.encode(18, "e4m3"), "e4m3")

# %% [markdown]
# The factor 1 + 1/8 is the **significand**. Its leading 1 is not stored. With an exponent field of
# 0 that 1 becomes a 0: those values are **subnormal**, and fill the gap down to zero evenly.
#
# **Your turn.** Flip some bits. Find the smallest positive value, the second zero, and NaN ("not a
# number"). Then look for infinity, first in E4M3 and then in E5M2, the other FP8 format.

# %%
from labkit.labs import float_bits

float_bits.lab()

# %% [markdown]
# Every format spends its bits on range or on precision. The 6- and 4-bit ones cannot spare a code
# for NaN. E8M0 is only an exponent, and serves as a scale further down.

# %%
from labkit.formats import FLOAT_TYPES

print("format  bits   smallest     largest  after 1  NaNs  infinities")
for kind in FLOAT_TYPES:
    print(
        f"{kind.name:6} {kind.bits:5} {kind.smallest_positive:10.3g} {kind.max:11.5g}"
        f" {1 + 2.0**-kind.mantissa_bits:8} {np.isnan(kind.values).sum():5}"
        f" {np.isinf(kind.values).sum():11}"
    )

# %% [markdown]
# ## Between two values, and past the last
#
# **Nearest-even** takes the nearer neighbour, and in a tie the one whose code is even. **Toward
# zero** drops the bits that do not fit. **Stochastic** rounding picks a neighbour at random, the
# nearer one more often, so that it is right on average. That lets a sum get past 16. Here are 1,000
# sums of 100 ones each:

# %%
means = {}
for rounding in ("nearest_even", "toward_zero", "stochastic"):
    totals = np.zeros(1000)
    for step in range(100):
        totals = rounded(totals + 1, "e4m3", rounding=rounding, seed=step)
    means[rounding] = totals.mean()
    print(f"{rounding:13} mean {totals.mean():5.1f}, from {totals.min():g} to {totals.max():g}")
assert means["nearest_even"] == means["toward_zero"] == 16 and abs(means["stochastic"] - 100) < 3

# %% [markdown]
# Past 448 there are two conventions, which is why one cast gives NaN in one library and 448 in
# another. To **saturate** is to stop at the largest value, as the GPU's conversion instruction
# does. ml_dtypes, the library that gives NumPy these formats, does not. 464 is safe in both: it is
# a tie, and 448 is the even side.

# %%
from labkit.cuda import current_gpu, gpu_available
from labkit.ops.fp8_conversion import HARDWARE_CONVERT, encode_in_hardware
from labkit.provenance import fresh_provenance

large = np.array([448, 464, 465, 1000, -1000], np.float32)
print("saturating:    ", rounded(large, "e4m3", saturate=True))
print("not saturating:", rounded(large, "e4m3", saturate=False))
if gpu_available() and HARDWARE_CONVERT.supports(current_gpu().sm):
    print("in hardware:   ", lk.decode(encode_in_hardware(large, "e4m3"), "e4m3"))
    print(f"({fresh_provenance(current_gpu().name)})")

# %% [markdown]
# Here is the error for values of every size. In the normal range it stays under 1/16 of the value.
# It grows among the subnormals on the left, and past 448 on the right.

# %%
from labkit.labs import float_rounding
from labkit.packed.rounding_error import rounding_errors

values = float_rounding.example_data("every size")
in_range = values[(values >= 2**-6) & (values <= 448)]
assert np.abs(rounded(in_range, "e4m3") / in_range - 1).max() < 1 / 16
rounding_errors(values, lk.pack(values, "e4m3"))

# %% [markdown]
# ## Scales
#
# Real data seldom sits in that flat stretch. To **quantise** is to divide by a **scale** that moves
# it there, round, and keep the scale for later. One scale can serve the whole tensor, a row, or a
# **block** of a row, here 128 values. The **MX** (microscaling) formats use a power of two, stored
# as E8M0, for every 32 values.
#
# This matrix has one column that is about 100 times larger than the rest, an **outlier**. Its MX
# scales show where:

# %%
weights = float_rounding.example_data("outliers")
spread = weights.std(axis=0)
assert 80 < spread.max() / np.median(spread) < 120
lk.show(lk.quantize(weights, "e2m1", scale="mx"), rows=6)

# %% [markdown]
# **Guess:** which format gains more from smaller blocks, E4M3 or the 4-bit E2M1?

# %%
median = {}
print("median error    e4m3    e2m1")
for scale in ("tensor", "row", "block", "mx"):
    for format in ("e4m3", "e2m1"):
        errors = rounding_errors(weights, lk.quantize(weights, format, scale))
        median[format, scale] = errors.median_relative
    print(f"{scale:12} {median['e4m3', scale]:7.1%} {median['e2m1', scale]:7.1%}")
assert median["e2m1", "tensor"] == 1 and median["e2m1", "mx"] < 0.2
assert median["e4m3", "tensor"] < 1.1 * median["e4m3", "block"]

# %% [markdown]
# A scale buys range, not precision. E4M3 has range to spare, so it hardly cares. In E2M1 a shared
# scale rounds most values to zero, and small blocks confine that damage.
#
# **Your turn.** Multiply the data by 2^-10 with no scale, then add one. Try "uneven rows" with a
# tensor scale and a row scale. See what "toward_zero" does to the average size.

# %%
float_rounding.lab()

# %% [markdown]
# ## Optional: real weights
#
# A model's weights usually come in a **.safetensors** file, which holds named tensors.
# `compare_formats` rounds every matrix in one, in several ways. One of them is `int4`, whose values
# are evenly spaced, where E2M1's crowd towards zero.
#
# Set `my_weights` to such a file, or to a folder of them. Until then the cell uses a small
# synthetic one: random numbers, not a trained model. Nothing is downloaded.
#
# **Guess:** which formats suffer from one large column?

# %%
import tempfile

import ml_dtypes
from safetensors.numpy import save_file

from labkit.ops.weights import compare_formats

my_weights = ""  # such as "~/models/all-MiniLM-L6-v2/model.safetensors"

rng = np.random.default_rng(0)
made_up = {
    "bell_curve": rng.standard_normal((128, 512)),
    "heavy_tails": rng.standard_t(4, (128, 512)),
    "one_large_column": rng.standard_normal((128, 512)) * np.where(np.arange(512) == 7, 30, 1),
}
with tempfile.TemporaryDirectory() as folder:
    path = f"{folder}/synthetic.safetensors"
    save_file({name: matrix.astype(ml_dtypes.bfloat16) for name, matrix in made_up.items()}, path)
    synthetic = compare_formats(path)

compare_formats(my_weights, progress=print) if my_weights else synthetic

# %% [markdown]
# In the synthetic file, E4M3 with one scale loses under 3% whatever the layer looks like. `int4`
# with a scale for each row loses over three times as much to one large column as to the bell curve:
# the outlier sets the step for its whole row. Blocks confine that, at a quarter of a bit for each
# weight.
#
# These are errors in the weights, not in the model's answers. For a large model, add
# `only="layers.0."`. [docs/floats.md](../docs/floats.md#real-weights) has the other options.

# %%
bell, _, spiked = (layer.outcomes for layer in synthetic.layers)
assert all(layer.outcomes["e4m3 tensor"].error < 0.03 for layer in synthetic.layers)
assert spiked["int4 row"].error > 3 * bell["int4 row"].error
assert spiked["int4 block 128"].error < 0.6 * spiked["int4 row"].error
assert 8 * synthetic.totals["int4 block 128"].nbytes / synthetic.size == 4.25

# %% [markdown]
# ## Adding in software
#
# A card with no FP8 unit can still add E5M2 values with integer instructions, in four steps:
# **align** the smaller value to the larger one's exponent, **add** the significands, **normalise**
# so that the leading 1 is back in place, and **round**. Three extra bits carry what rounding needs
# to know: the next two, called **guard** and **round**, and a **sticky** bit that is set if
# anything lower was lost. In 8 + 1.25 they read 101, just over half a step, so the sum goes up to
# 10.

# %%
from labkit.formats.addition_steps import trace_addition

steps = trace_addition(*lk.encode([8, 1.25], "e5m2"))
assert steps.normalised.bits % 8 == 0b101 and steps.value == 10
steps

# %% [markdown]
# **Your turn.** Try `8, 1` and `10, 1` (two ties), `1.25, -1` (a long way to normalise), and
# `1, -0.0001` toward zero (only the sticky bit knows). The numbers that you type are first rounded
# to E5M2.

# %%
from labkit.labs import float_addition

float_addition.lab()

# %% [markdown]
# ### Find the slip
#
# This adder has a fault of a kind that has been published in a real kernel. It passes every test on
# positive numbers, and says that 1 + (-1) = -2. There are only 65,536 pairs of codes, so test them
# all; here, all the finite ones. **Mend it** until no pair is wrong.

# %%
from labkit.formats.addition_steps import (
    Unpacked,
    align,
    by_magnitude,
    normalise,
    round_to_code,
    unpack,
)


def my_add(a, b):
    large, small = by_magnitude(unpack(a), unpack(b))
    bits = large.bits + align(small, large.exponent).bits
    return round_to_code(normalise(Unpacked(large.sign, bits, large.exponent)))


def check_adder(add):
    value = float_type("e5m2").values.astype(np.float64)
    finite = np.flatnonzero(np.isfinite(value)).tolist()
    right = lk.encode(value[finite, None] + value[finite], "e5m2", saturate=False)
    found = np.array([[add(a, b) for b in finite] for a in finite])
    print(f"1 + (-1) = {value[add(0x3C, 0xBC)]:g}")
    print(f"{(found != right).sum():,} of {right.size:,} pairs are wrong")


check_adder(my_add)

# %% [markdown]
# <details><summary>Hint</summary>
#
# Significands have no sign. Once that is mended, a few pairs are left: look at their sums.
#
# </details>
#
# <details><summary>Answer</summary>
#
# When the signs differ, subtract. An exact cancellation then has to give +0, not the sign of
# whichever operand counted as larger:
#
# ```python
# aligned = align(small, large.exponent).bits
# bits = large.bits + aligned if large.sign == small.sign else large.bits - aligned
# sign = large.sign if bits else large.sign & small.sign
# return round_to_code(normalise(Unpacked(sign, bits, large.exponent)))
# ```
#
# </details>
#
# ## Four at a time
#
# A 32-bit register holds four E5M2 values, its **lanes**. (These are four bytes of one thread, not
# the lanes of a warp.) [e5m2_scalar.cuh](../kernels/common/e5m2_scalar.cuh) takes each lane through
# those four steps. [e5m2_vectorized.cuh](../kernels/common/e5m2_vectorized.cuh) uses a shortcut:
# E5M2 has the sign and exponent of a 16-bit float, a **half**, so it is simply a half's top byte.

# %%
codes = np.arange(256, dtype=np.uint16)
np.testing.assert_array_equal((codes << 8).view(np.float16), lk.decode(codes, "e5m2"))
print("All 256 codes agree.")

# %% [markdown]
# The GPU adds two halves in one instruction, which leaves only the low byte to round away. Count
# the machine instructions in a kernel that does one multiply-add on four lanes:

# %%
from labkit.cuda import count_opcodes, nvrtc_available
from labkit.ops import e5m2

if nvrtc_available():
    for record in e5m2.KERNELS:
        opcodes = count_opcodes(record.kernel(OPERATION="multiply_add").sass("sm_90"))
        print(f"{record.name:11} {opcodes.total() - opcodes['NOP']:4} instructions")
else:
    print("Skipped: machine code needs NVIDIA's compiler, which this machine lacks.")

# %% [markdown]
# `accumulate="e5m2"` is a whole matrix product built on these, with every product and sum rounded
# to E5M2. Lane 0 sums the products at k = 0, 4, 8, ..., lane 1 those at 1, 5, 9, ..., and the four
# lanes are added at the end. **Predict** what it makes of 1,024 ones, then compare.

# %%
ones = lk.pack(np.ones((1, 1024)), "e5m2")
on_cpu = lk.gemm_fp8(ones, ones, accumulate="e5m2")
print("CPU:", on_cpu)
assert on_cpu == 4 * 8
if gpu_available():
    print("GPU:", lk.gemm_fp8(ones.to("gpu"), ones.to("gpu"), accumulate="e5m2"))

# %% [markdown]
# With two mantissa bits each lane stalls at 8. The two kernels give the same bits, at very
# different speeds. One **TFLOP/s** is 10¹² multiplications or additions a second.

# %%
from labkit.bench import recorded

lk.show(recorded("gemm_e5m2").only("4096 cubed, nearest even"), highlight="vectorized")

# %% [markdown]
# FP8 is a format to store and multiply in, not one to sum in. Tensor cores keep their totals in
# something wider.

# %% [markdown]
# ## Exercises
#
# Edit an answer's cell and run it. Its check tries many inputs, and shows the smallest that fails.
# A `%%cuda` cell holds a kernel: run it, then the check below it, which
# [simulates](../docs/simulator.md) it on the CPU.

# %%
from labkit import exercises

exercises.task("decode_e4m3")


# %%
def decode_e4m3(code: int) -> float:
    """The value of a code from 0 to 255. NaN is `float("nan")`."""
    return ...


exercises.check("decode_e4m3")

# %%
exercises.task("stalls_at")


# %%
def stalls_at(mantissa_bits: int) -> int:
    """Where a running sum of ones stops growing, when rounded to nearest-even."""
    return ...


exercises.check("stalls_at")

# %%
exercises.task("round_to_e5m2")

# %% language="cuda"
# #include "common/types.cuh"
#
# // One thread for each of n finite halves, given as their bits.
# __global__ void round_to_e5m2(const uint16_t* halves, uint8_t* codes, int n) {
#   const int i = blockIdx.x * blockDim.x + threadIdx.x;
#   if (i >= n) return;
#   const uint32_t bits = halves[i];
#   codes[i] = bits >> 8;
# }

# %%
exercises.check("round_to_e5m2")

# %%
exercises.task("relu_fp8")

# %% language="cuda"
# #include "common/types.cuh"
#
# // One thread for each of n words. A word holds four FP8 codes.
# __global__ void relu_fp8(uint32_t* words, int n) {
#   const int i = blockIdx.x * blockDim.x + threadIdx.x;
#   if (i >= n) return;
#   uint8_t* codes = reinterpret_cast<uint8_t*>(words + i);
#   for (int lane = 0; lane < 4; ++lane) {
#     if (codes[lane] & 0x80) codes[lane] = 0;
#   }
# }

# %%
exercises.check("relu_fp8")

# %% [markdown]
# ## To think about
#
# Round the float64 17 + 2^-30 to E4M3, directly and by way of float32. Do the two agree?
#
# <details><summary>Answer</summary>
#
# No. It is nearer to 18, but float32 makes it exactly 17, a tie, which goes to 16.
#
# </details>
#
# How many bits does a value take in E2M1 with MX scales?
#
# <details><summary>Answer</summary>
#
# 4 + 8/32 = 4.25.
#
# </details>

# %%
assert rounded(17 + 2**-30, "e4m3") == 18 and rounded(np.float32(17 + 2**-30), "e4m3") == 16
assert 8 * lk.quantize(weights, "e2m1", "mx").nbytes / weights.size == 4.25

# %% [markdown]
# ## The same in CuTe C++
#
# ```cpp
# #include <cuda_fp8.h>
# #include <cutlass/float8.h>
#
# __nv_cvt_float_to_fp8(465.0f, __NV_SATFINITE, __NV_E4M3);  // 0x7e, which is 448
# __nv_cvt_float_to_fp8(465.0f, __NV_NOSAT, __NV_E4M3);      // 0x7f, which is NaN
#
# cutlass::float_e4m3_t x(18.0f);  // the element type of an FP8 tensor in CuTe
# x.raw();                         // 0x59
# ```
#
# [docs/floats.md](../docs/floats.md) specifies the formats, the scales and the order of the sums.
#
# **To change this lesson:** labkit's source has its text in `notebooks/src/08_fp8_numbers.py`; its
# labs in `labkit/labs/float_bits.py`, `labkit/labs/float_rounding.py` and
# `labkit/labs/float_addition.py`; its exercises in `labkit/exercises/lesson_08.py`; and its kernels
# in `kernels/fp8/` and `kernels/gemm_e5m2/`.
#
# **Next:** [09. FP8 GEMM](09_fp8_gemm.ipynb) asks how wide a tensor core's total really is.
