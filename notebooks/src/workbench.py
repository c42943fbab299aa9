# %% [markdown]
# # Workbench
#
# - **You need:** a layout from a CuTe log, C++ source, a compiler error or the CuTe DSL.
# - **It takes:** about 2 minutes.
# - **With no GPU:** you get every prediction, and the SASS; only timing needs one.
#
# Paste a layout. You get the lanes that collide in shared memory, the swizzle that fixes them, and
# the widest copy. This one is a 64 x 64 tile of halves, as CuTe prints it:

# %%
import labkit as lk
from labkit.analysis.explain import explain

answer = explain("sA: smem_ptr[16b](0x7f3c00000400) o (_64,_64):(_64,_1)")
assert answer.banks.swizzle == lk.Swizzle(3, 3, 3) and answer.copy.vector_bits == 128
print(*answer.verdicts, sep="\n")
lk.show(answer.banks, steps=False)

# %% [markdown]
# **Your turn.** Run the next cell, and replace the text in the **layout** box. Whole lines of a log
# will do, with the prints of their `TiledCopy`s. So will a kernel's source, or just
# `__shared__ float tile[32][33];`.

# %%
from labkit.labs import workbench

workbench.lab()

# %% [markdown]
# | box | takes |
# |---|---|
# | layout | the text. If it holds several layouts, **pick** one |
# | element bits | the width, if the text does not say |
# | swizzle acts on | the units of a swizzle that the CuTe DSL printed without its pointer |
# | values | what the text leaves out: `ld=72, shape0=100` |
# | write, read | `rows`, `columns`, `ldmatrix`, `stmatrix`, `none`, or what a `TiledCopy` prints |
# | write vector, read vector | the elements that a lane moves at once |
# | thread tile | for a bare thread-value layout as write or read, the shape that it covers |
# | other layout, copy | the other side of the copy, and its direction |
# | pointer bytes | the alignment of the copy's pointers |
#
# A layout does not say how your kernel uses it. On `auto`, the Workbench tries a write along the
# contiguous mode and a read across it, and tells you so.
#
# ## The whole answer
#
# `explain` takes the boxes as keywords. Its answer draws itself in full, with the reasoning and the
# code, and `print` gives it as text.

# %%
answer

# %% [markdown]
# ## Confirm it
#
# The worst request of each access runs on the GPU, before and after the fix. The copy is compiled,
# to show its instructions, and timed. With no GPU, these requests have recorded cycles.

# %%
from labkit.bench.confirm import confirm

confirmed = confirm(answer)
assert [request.cycles for request in confirmed.banks.requests] == [4, 32, 4, 4]
confirmed

# %% [markdown]
# ## Your own copy, and your own threads
#
# Here the write is a `TiledCopy` as CuTe prints it, and the source is a matrix in global memory
# whose row stride is known only at run time. The swizzle is right, but the copy is narrow: nothing
# in the types promises that each row starts on 16 bytes. (A copy atom of 128 bits makes that
# promise for you, unchecked. If the stride breaks it, the kernel dies with "misaligned address".)

# %%
tiled_copy = """
TiledCopy
  Tiler_MN:       (_16,_64)
  TiledLayout_TV: ((_8,_16),_8):((_128,_1),_16)
Copy_Atom
  ThrID:        _1:_0
  ValLayoutSrc: (_1,_8):(_0,_1)
  ValLayoutDst: (_1,_8):(_0,_1)
  ValLayoutRef: (_1,_8):(_0,_1)
  ValueType:    16b
"""
mine = explain(
    "Sw<3,4,3> o smem_ptr[16b](unset) o (_64,_64):(_64,_1)",
    write=tiled_copy,
    read="ldmatrix",
    copy_from="gmem_ptr[16b](0x7f3c00000000) o (_64,_64):(4096,_1)",
)
assert not mine.needs_a_fix and mine.copy.limited_by == ("run-time stride",)
print(mine.sections["Banks"], mine.sections["Copy"], sep="\n\n")

# %% [markdown]
# ## A swizzle that does not work
#
# A common slip is to take `Swizzle<3,4,3>`, which is meant for byte addresses, and apply it to
# element offsets. It compiles, gives right results, and leaves a 2-way conflict:

# %%
slip = explain("Sw<3,4,3> o _0 o (_64,_64):(_64,_1)", element_bits=16)
assert max(report.ways for report in slip.banks.before) == 2
print(*slip.verdicts, sep="\n")

# %% [markdown]
# ## In a terminal
#
# ```sh
# labkit explain '(64,64):(64,1)' --element-bits 16 --measure
# grep sA kernel.log | labkit explain --read columns --save answer.html
# ```
#
# [docs/workbench.md](../docs/workbench.md) lists the options. If results are wrong rather than
# slow, check the MMA's thread-value layouts with the lab of
# [06. Tensor-core fragments](06_tensor_core_fragments.ipynb).
#
# **Next:** the ideas are in the lessons on [layouts](01_layouts.ipynb),
# [copies](03_copy_vectorization.ipynb), [bank conflicts](04_bank_conflicts.ipynb) and
# [swizzles](05_swizzles.ipynb).
