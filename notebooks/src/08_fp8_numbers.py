# ---
# jupyter:
#   jupytext:
#     custom_cell_magics: cuda
# ---

# %% [markdown]
# # 08. FP8 numbers
#
# - **You need:** the packed tensors of [02. Sub-byte packing](02_sub_byte_packing.ipynb).
# - **It takes:** about 90 minutes.
# - **With no GPU:** it all runs, and the speeds are those recorded on an H100.
# - **On a T4:** it all runs, but for the kernel that converts to FP8 in hardware, which needs a
#   card at least as new as the RTX 4090 (`sm_89`).
#
# Add up 1,024 ones, keeping the total in E4M3, one of the two 8-bit floating-point formats that go
# by the name **FP8**:

# %%
import numpy as np

import labkit as lk
from labkit import exercises


def rounded(values, format, **how):
    """The values as they come back from a format."""
    return lk.decode(lk.encode(values, format, **how), format)


total = 0
for _ in range(1024):
    total = rounded(total + 1, "e4m3")
print(total)

# %% [markdown]
# **Guess:** what stopped the sum?
#
# - **(a)** 16 is the largest number that E4M3 has.
# - **(b)** E4M3 cannot hold 1 exactly, and the errors add up.
# - **(c)** E4M3 has larger numbers, but not 17.

# %%
exercises.guess("what_stopped_the_sum", "?")

# %%
from labkit.formats import float_type

exercises.folded("After you have guessed: the values of E4M3", float_type("e4m3"))

# %% [markdown]
# ## One code
#
# A float is a power of two, times a factor between 1 and 2. For example, 13 is 8 x 1.625, which is
# 2³ x (1 + 5/8). So E4M3 stores three things:
#
# - One **sign** bit, which is 1 for a negative number.
# - Four **exponent** bits for the power. They hold 3 + 7 = 10. That **bias** of 7 is always added,
#   so that the exponent needs no sign of its own.
# - Three **mantissa** bits for the eighths, here 5.
#
# The eight bits together are the value's [code](../docs/glossary.md#code), and the format's name
# counts them: E4, M3.

# %%
from labkit.formats.fields import bit_fields

bit_fields(lk.encode(13, "e4m3"), "e4m3")

# %% [markdown]
# The factor 1 + 5/8 is the **significand**. Its leading 1 is not stored, since it is always there.
# But then how do you store zero?
#
# Look at E2M1, a 4-bit format that is small enough to see whole. These are all its values but the
# negative ones. After the second row, each row is twice the one before.

# %%
from labkit.viz.sketches import sketch

tiny = lk.decode(np.arange(8).reshape(4, 2), "e2m1")
exponents = [f"exponent field {field}" for field in range(4)]
sketch({"E2M1": tiny}, groups=[tiny[0]], rows=exponents, columns=["mantissa 0", "mantissa 1"])

# %% [markdown]
# The first row is the exception. With an exponent field of 0, the leading 1 becomes a 0, and the
# power of two stays that of the next row. Those values are **subnormal**, and fill the gap down to
# zero in even steps.
#
# **Your turn.** Click a bit to flip it. In E4M3, find the smallest positive value, a second zero,
# and NaN, which means not a number. Is there an infinity? Then set "format" to "e5m2", the other
# FP8 format, and look for one there.

# %%
from labkit.labs import float_bits

float_bits.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# The smallest is `00000001`, which is 2⁻⁹. The second zero is `10000000`, or -0. NaN is `01111111`,
# with either sign. E4M3 has no infinity: it uses those codes for larger numbers. In E5M2, infinity
# is `01111100`, where every exponent bit is 1 and the mantissa is 0.
#
# </details>
#
# Now you know enough to write the decoder. Edit the answer's cell and run it. Its check tries every
# code, and shows the first that fails.

# %%
exercises.task("decode_e4m3")


# %%
def decode_e4m3(code: int) -> float:
    """The value of a code from 0 to 255. NaN is `float("nan")`."""
    return ...


exercises.check("decode_e4m3")

# %% [markdown]
# Every format spends its bits on range or on precision. The column "after 1" shows the precision:
# it is the next value above 1. The 6- and 4-bit formats cannot spare a code for NaN. E8M0 is only
# an exponent, and serves as a scale further down.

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
# E2M1 has 2, 3 and 4, and nothing between them. There are two usual ways to round the rest.
# **Toward zero** drops the bits that do not fit. **Nearest-even** takes the nearer neighbour, and
# in a tie the one whose mantissa is even. So the two ties, in colour, go opposite ways:

# %%
between = np.array([2.25, 2.5, 2.75, 3.25, 3.5, 3.75])
ways = ("toward_zero", "nearest_even")
table = [between, *(rounded(between, "e2m1", rounding=way) for way in ways)]
sketch({"rounded to E2M1": table}, groups=[[2.5, 3.5]], rows=["value", *ways])

# %% [markdown]
# That is why 17 went back to 16, and not on to 18.

# %%
exercises.task("stalls_at")


# %%
def stalls_at(mantissa_bits: int) -> int:
    """Where a running sum of ones stops growing, when rounded to nearest-even."""
    return ...


exercises.check("stalls_at")

# %% [markdown]
# A third way gets a sum past that point. **Stochastic** rounding picks a neighbour at random, the
# nearer one more often, so that it is right on average. Here are 1,000 sums of 100 ones each, in
# E4M3:

# %%
means = {}
for rounding in ("nearest_even", "toward_zero", "stochastic"):
    totals = np.zeros(1000)
    for step in range(100):
        totals = rounded(totals + 1, "e4m3", rounding=rounding, seed=step)
    means[rounding] = totals.mean()
    print(f"{rounding:13} mean {totals.mean():5.1f}, from {totals.min():g} to {totals.max():g}")

# %% [markdown]
# E4M3's largest value is 448. Past it there are two conventions, which is why one cast gives NaN in
# one library and 448 in another. To **saturate** is to stop at the largest value, as the GPU's
# conversion instruction does. ml_dtypes, the library that gives NumPy these formats, does not. 464
# is safe in both: it lies halfway to the next step, 480, and 448 is the even side.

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
# Here is the error for values of every size, with a dot for each value. Between the subnormals and
# 448 lies the **normal** range, where it stays under 1/16 of the value. It grows on either side.

# %%
from labkit.labs import float_rounding
from labkit.packed.rounding_error import rounding_errors

values = float_rounding.example_data("every size")
rounding_errors(values, lk.pack(values, "e4m3"))

# %% [markdown]
# ## Scales
#
# Real data seldom sits in that flat stretch, so we move it there. To **quantise** is to divide by a
# **scale**, round, and keep the scale. To get a value back, multiply by the scale again. The usual
# scale makes the largest value land on the format's largest, which in E2M1 is 6.
#
# Take a row of eight values. On the left they share one scale, 240 / 6 = 40, and the four small
# ones round to zero. On the right each **block** of four has a scale of its own.

# %%
row = np.array([1, 2, 3, 6, 20, 60, 80, 240])

panels = {}
for block in (8, 4):
    scales = np.repeat(row.reshape(-1, block).max(axis=1) // 6, block)
    stored = rounded(row / scales, "e2m1")
    lines = [row, scales, stored, stored * scales]
    panels[f"one scale for {block} values"] = [[f"{each:g}" for each in line] for line in lines]
sketch(panels, groups=["0"], rows=["value", "scale", "stored", "comes back"])

# %% [markdown]
# `lk.quantize` does this for a matrix. Its `scale` says which values share one:
#
# | `scale` | one scale for |
# |---|---|
# | `"tensor"` | the whole matrix |
# | `"row"` | each row |
# | `"block"` | each 128 values of a row |
# | `"mx"` | each 32 values of a row |
#
# MX stands for **microscaling**. Its scales are powers of two, stored as E8M0.
#
# In the next matrix, column 5 is about 100 times larger than the rest: an **outlier**. It raises
# the MX scale of each row's first block, and leaves the other seven alone.

# %%
weights = float_rounding.example_data("outliers")
lk.show(lk.quantize(weights, "e2m1", scale="mx"), rows=6)

# %% [markdown]
# **Guess:** on that matrix, go from one scale for the tensor to MX scales. Whose typical error
# falls more, E4M3's or E2M1's?
#
# - **(a)** E4M3's.
# - **(b)** E2M1's.
# - **(c)** Both fall by about the same factor.

# %%
exercises.guess("who_gains_from_blocks", "?")

# %%
median, lines = {}, []
for scale in ("tensor", "row", "block", "mx"):
    for format in ("e4m3", "e2m1"):
        errors = rounding_errors(weights, lk.quantize(weights, format, scale))
        median[format, scale] = errors.median_relative
    lines.append(f"{scale}: E4M3 {median['e4m3', scale]:.1%}, E2M1 {median['e2m1', scale]:.1%}")
exercises.folded("After you have guessed: the median error", *lines)

# %% [markdown]
# **Your turn.** The lab quantises 16,384 values. Watch the line that says how many became zero.
#
# 1. Set "times 2 to the" to `-10`. Then rescue the values by setting "scale" to "tensor".
# 2. Set "data" to "uneven rows". Which "scale" is the first to lose no value?
# 3. Set "rounding" to "toward_zero". What happens to the sizes on average?

# %%
float_rounding.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# 1. With no scale, two thirds of the values become zero. With one scale, none does.
# 2. "row". The rows differ by a factor of a million, which is more than E4M3's range, so one scale
#    loses a fifth of the values.
# 3. They shrink by about 4%, where nearest-even changes them by almost nothing. Errors that all go
#    one way do not cancel in a sum. Lesson 09 meets that again.
#
# </details>
#
# ## Optional: real weights
#
# A model's weights usually come in a **.safetensors** file, which holds named tensors.
# `compare_formats` rounds every matrix in such a file by several **recipes**, each a format with a
# kind of scale. Among them is the `int4` of lesson 02, whose 16 values are evenly spaced.
#
# We try five recipes on a small synthetic file: random numbers, not a trained model. One of its
# layers is a plain bell curve. Another is the same, but for one column that is 30 times larger.
#
# **Guess:** which recipe's error grows most from the first of those layers to the second?
#
# - **(a)** `int4`, with a scale for each row.
# - **(b)** E4M3, with one scale for the tensor.
# - **(c)** `int4`, with a scale for each block of 128.

# %%
exercises.guess("one_large_column", "?")

# %%
import tempfile

import ml_dtypes
from safetensors.numpy import save_file

from labkit.ops.weights import Recipe, compare_formats

recipes = [
    Recipe("e4m3", "tensor"),
    Recipe("e5m2", "tensor"),
    Recipe("e2m1", "mx"),
    Recipe("int4", "block"),
    Recipe("int4", "row"),
]

rng = np.random.default_rng(0)
made_up = {
    "bell_curve": rng.standard_normal((128, 512)),
    "heavy_tails": rng.standard_t(4, (128, 512)),
    "one_large_column": rng.standard_normal((128, 512)) * np.where(np.arange(512) == 7, 30, 1),
}
with tempfile.TemporaryDirectory() as folder:
    path = f"{folder}/synthetic.safetensors"
    save_file({name: matrix.astype(ml_dtypes.bfloat16) for name, matrix in made_up.items()}, path)
    synthetic = compare_formats(path, recipes=recipes)

exercises.folded("After you have guessed: the errors", synthetic)

# %% [markdown]
# To try a model of your own, set `my_weights` to its file or folder. Nothing is downloaded. With no
# `recipes`, the call compares twelve, which [docs/floats.md](../docs/floats.md#real-weights)
# explains. For a large model, add `only="layers.0."`. These are errors in the weights, and not in
# the model's answers.

# %%
my_weights = ""  # such as "~/models/all-MiniLM-L6-v2/model.safetensors"

compare_formats(my_weights, progress=print) if my_weights else None

# %% [markdown]
# ## Adding in software
#
# A card with no FP8 unit can still add E5M2 values, with integer instructions. It works as on
# paper, in four steps:
#
# 1. **Align:** shift the smaller value right, until both have the same exponent.
# 2. **Add** the significands.
# 3. **Normalise:** shift the sum, so that its leading 1 is back in place.
# 4. **Round** it to two mantissa bits.
#
# The last step is the subtle one. After 8, the next value of E5M2 is 10. Here are three exact sums
# that lie between them, in binary. The bits worth 8, 4 and 2 are kept, and the rest must go.

# %%
sums = [8 + 0.75, 8 + 1, 8 + 1.25]
digits = [list(f"{int(4 * each):06b}") for each in sums]
labels = [f"{each:g} rounds to {rounded(each, 'e5m2'):g}" for each in sums]
sketch({"the sum's bits": digits}, ["1"], rows=labels, columns=[8, 4, 2, 1, "1/2", "1/4"])

# %% [markdown]
# The first bit to go, here the one worth 1, is half a step. It is called the **guard** bit. If it
# is 0, round down. If it is 1, all that matters is whether *any* later bit is 1. With none the sum
# is a tie, and with any it is over half, so it rounds up.
#
# So the adder need not keep every bit that aligning shifts out. It keeps three extra: the guard
# bit, a **round** bit in case normalising shifts the sum left, and a **sticky** bit. That one is 1
# if any bit at or past its place was 1. Watch 1.25, which is 1.01 in binary, move to the right. A 1
# that reaches the last place sticks there.

# %%
from labkit.formats.addition_steps import align, unpack

addend = unpack(lk.encode(1.25, "e5m2"))
shifts = range(2, 8)
chopped = [list(f"{addend.bits >> shift:06b}") for shift in shifts]
sticking = [list(f"{align(addend, shift).bits:06b}") for shift in shifts]

places = ["1", "1/2", "1/4", "guard", "round", "last"]
both = {"if bits just fall off": chopped, "with a sticky bit": sticking}
sketch(both, ["1"], rows=[f"shift {shift}" for shift in shifts], columns=places)

# %% [markdown]
# **Guess:** 16 - 1.25 is 14.75, and aligning it takes a shift of 4. What does an adder give whose
# bits just fall off?
#
# - **(a)** 14.
# - **(b)** 15.
# - **(c)** 16.

# %%
exercises.guess("without_the_sticky_bit", "?")

# %%
from labkit.formats.addition_steps import Unpacked, normalise, round_to_code, trace_addition

steps = trace_addition(*lk.encode([16, -1.25], "e5m2"))
difference = Unpacked(sign=0, bits=steps.large.bits - (addend.bits >> 4), exponent=4)
careless = lk.decode(round_to_code(normalise(difference)), "e5m2")
exercises.folded("After you have guessed", f"It gives {careless:g}. With a sticky bit:", steps)

# %% [markdown]
# **Your turn.** The lab shows the four steps. Predict each sum, and then type it into "two
# numbers". What you type is first rounded to E5M2.
#
# 1. `8, 1` and `10, 1`. Both are ties. Do they go the same way?
# 2. `1.25, -1`. How far does normalising shift?
# 3. `1, -0.0001`, with "rounding" set to "toward_zero". Which bit is all that is left of the second
#    number?

# %%
from labkit.labs import float_addition

float_addition.lab()

# %% [markdown]
# <details><summary>Answer</summary>
#
# 1. No: 9 goes down to 8, and 11 goes up to 12. Each time the mantissa ends in 0.
# 2. Two places to the left. The sum, 0.25, is exact.
# 3. The sticky bit. It makes the sum a little less than 1, so toward zero gives 0.875.
#
# </details>
#
# ### Find the slip
#
# The next adder has a fault of a kind that has been published in a real kernel. It passes every
# test on positive numbers, and says that 1 + (-1) = -2. There are only 65,536 pairs of codes, so
# the cell tests all the finite ones.
#
# **Your turn.** Mend `my_add` until no pair is wrong. `unpack` gives a number's `sign` (0 or 1),
# its `exponent`, and its significand as the integer `bits`.

# %%
from labkit.formats.addition_steps import by_magnitude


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
# A 32-bit [register](../docs/glossary.md#register) holds four E5M2 values, its **lanes**. (These
# are four bytes of one thread, not the lanes of a warp.)
# [e5m2_scalar.cuh](../kernels/common/e5m2_scalar.cuh) takes each lane through those four steps.
# [e5m2_vectorized.cuh](../kernels/common/e5m2_vectorized.cuh) uses a shortcut: E5M2 has the sign
# and exponent of a 16-bit float, a [half](../docs/glossary.md#half), so it is simply a half's top
# byte.

# %%
codes = np.arange(256, dtype=np.uint16)
as_halves = (codes << 8).view(np.float16)
agree = np.array_equal(as_halves, lk.decode(codes, "e5m2"), equal_nan=True)
print("Every code, with a byte of zeros after it, is the half of the same value:", agree)

# %% [markdown]
# The GPU adds two halves in one instruction, which leaves only the low byte to round away. So a
# multiply-add on four lanes takes dozens of machine instructions, where the four steps take
# hundreds:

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
# `lk.gemm_fp8` with `accumulate="e5m2"` is a whole matrix product built on these, with every
# product and sum rounded to E5M2. Along a row, lane 0 sums the products 0, 4, 8, ..., lane 1 sums
# 1, 5, 9, ..., and the four lanes are added at the end.
#
# **Guess:** what does it make of 1,024 ones?
#
# - **(a)** 8.
# - **(b)** 32.
# - **(c)** 1,024.

# %%
exercises.guess("four_lanes_of_ones", "?")

# %%
ones = lk.pack(np.ones((1, 1024)), "e5m2").to("gpu" if gpu_available() else "cpu")
lane_total = lk.gemm_fp8(ones, ones, accumulate="e5m2").item()
exercises.folded("After you have guessed", f"On the {ones.device.upper()} it is {lane_total:g}.")

# %% [markdown]
# The scalar and the vectorized kernel give the same bits, at very different speeds. One **TFLOP/s**
# is 10¹² multiplications or additions a second.

# %%
from labkit.bench import recorded

lk.show(recorded("gemm_e5m2").only("4096 cubed, nearest even"), highlight="vectorized")

# %% [markdown]
# FP8 is a format to store and multiply in, not one to sum in.
# [Tensor cores](../docs/glossary.md#tensor-core) keep their totals in something wider.
#
# ## Exercises
#
# Both of these are kernels that treat floats as plain bits. Edit the `%%cuda` cell and run it. Then
# run the check below it, which [simulates](../docs/glossary.md#simulator) the kernel on the CPU.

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
