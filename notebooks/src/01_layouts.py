# %% [markdown]
# # 01. Layouts
#
# - **You need:** NumPy.
# - **It takes:** about 30 minutes.
# - **With no GPU:** nothing changes, since this lesson uses none.
#
# CuTe, the part of NVIDIA's CUTLASS library that describes where data lies, prints a tensor as
# `(4,(2,3)):(2,(1,8))`. By the end of this lesson you will read such a line at a glance, and can
# paste your own from any log or compiler error.
#
# **Guess:** The tensor has 4 rows and 6 columns. How far from its start is the element in row 1,
# column 5? A row-major matrix would say 11, a column-major one 21.

# %%
import numpy as np

import labkit as lk

mystery = lk.parse_layout("(4,(2,3)):(2,(1,8))")
assert mystery(1, 5) == 19
mystery

# %% [markdown]
# Neither: it is 19. Each cell shows an **offset**, the element's distance from the start of the
# memory, counted in elements. Darker is further. (In JupyterLab, hover over a cell for its
# coordinate.)
#
# ## The smallest case
#
# A **layout** is a function from a coordinate to an offset, written `shape:stride`. Each position
# in the shape is a **mode**; NumPy would say an axis. The shape gives each mode's **extent**, and
# the **stride** says what one step along that mode adds to the offset.

# %%
row_major = lk.Layout((4, 6), (6, 1))
assert row_major(1, 5) == 1 * 6 + 5 * 1
row_major

# %% [markdown]
# This one is **row-major**: the elements of a row are neighbours in memory. NumPy arrays work the
# same way, with strides in bytes. Changing only the strides gives many different arrangements:

# %%
arrangements = {
    "row-major": row_major,
    "column-major": lk.Layout((4, 6)),  # the default
    "rows padded to 8": lk.Layout((4, 6), (8, 1)),
    "one row, broadcast": lk.Layout((4, 6), (0, 1)),
}
for name, layout in arrangements.items():
    print(f"{name:19} {layout!s:12} size {lk.size(layout)}, cosize {lk.cosize(layout)}")
assert np.zeros((4, 6), np.int8).strides == row_major.stride

# %% [markdown]
# The **size** counts coordinates. The **cosize** is how much memory the layout spans: more than the
# size if it has padding, less if a stride of 0 uses the same elements again.
#
# ## Nested modes
#
# No single stride gives the mystery's first row, 0, 1, 8, 9, 16, 17: it steps by 1, then by 7. So
# its column mode is itself a layout, `(2,3):(1,8)`, three pairs of columns. A column number splits
# into a coordinate like a number into digits, with the **leftmost fastest**: column 5 is `(1,2)`,
# the second column of the third pair.
#
# The same rule turns one integer, the **1-D index**, into a whole coordinate. So these three are
# the same element:

# %%
assert mystery.coordinate(21) == (1, (1, 2))
assert mystery(21) == mystery(1, 5) == mystery(1, (1, 2)) == 1 * 2 + 1 * 1 + 2 * 8
mystery.offsets()  # by 1-D index: down each column in turn

# %% [markdown]
# That is a prediction, and NumPy can check it. Number 24 places of memory, and view them through
# the same three strides:

# %%
memory = np.arange(24, dtype=np.int8)  # an element is one byte, so NumPy's strides are ours
view = np.lib.stride_tricks.as_strided(memory, shape=(4, 2, 3), strides=(2, 1, 8))
assert np.array_equal(view.ravel(order="F"), mystery.offsets())  # "F": the leftmost fastest
view.reshape(4, 6, order="F")

# %% [markdown]
# **Your turn.** Step the index and watch the sum. Can you find the stride that stores a
# `((2,2),(2,2))` matrix as four whole 2 x 2 blocks?

# %%
from labkit.labs import layouts

layouts.lab(index=21)

# %% [markdown]
# <details><summary>Answer</summary>
#
# One is `((2,8),(1,4))`. Each mode is (place in a block, which block). Inside a block the steps are
# 2 down and 1 across; between blocks they are 8 and 4.
#
# </details>
#
# ## Slicing and coalescing
#
# `None` keeps a mode and an integer fixes it, as `:` and an integer do in NumPy. A slice is a
# layout plus the offset at which it starts.
#
# Different layouts can also be the same function of the 1-D index. **Coalescing** finds the
# shortest spelling; `24:1` is how you recognise one unbroken run of memory.

# %%
row, start = mystery.slice_and_offset(1, None)
print(f"row 1 is {row} from offset {start}:", start + row.offsets())
assert lk.coalesce(lk.Layout((4, 6))) == lk.Layout(24, 1)
print("column-major coalesces to", lk.coalesce(lk.Layout((4, 6))))
print("row-major stays", lk.coalesce(row_major))

# %% [markdown]
# ## Composition: one layout read through another
#
# A layout takes an index and gives an integer, so one layout can feed another. The **composition**
# of A and B is the layout R with `R(i) = A(B(i))`: B picks indices, and A says where they lie.
# Reshaping, transposing, tiling and handing elements to threads are all this one operation.
#
# Here B picks the top-left 2 x 4 corner of the mystery: a step down is 1 index, a step across is 4.

# %%
corner = lk.Layout((2, 4), (1, 4))
assert list(lk.composition(mystery, corner).offsets()) == list(mystery(corner.offsets()))
lk.steps(lk.composition, mystery, corner)

# %% [markdown]
# Sometimes the offsets `A(B(i))` form no layout at all. Take every third element of a 4 x 4 matrix
# with padded columns. They lie at 0, 3, 12 and 21, and no shape and stride produce those. CuTe 4.7
# compiles this and answers `(2,2):(3,10)`. labkit refuses, and names an index that shows why.

# %%
padded, every_third = lk.Layout((4, 4), (1, 10)), lk.Layout(4, 3)
print("A(B(i)):      ", padded(every_third.offsets()))
print("CuTe's answer:", lk.Layout((2, 2), (3, 10)).offsets())
attempt = lk.steps(lk.composition, padded, every_third)
assert attempt.result is None
attempt

# %% [markdown]
# ## Complement and divide: cutting tiles
#
# A kernel works on one small piece of a matrix at a time, a **tile**. As a layout, a tile picks
# some indices. Its **complement** says where copies of the tile must start so that every index is
# picked exactly once. `4:2` picks 0, 2, 4, 6; a copy at 1 fills the gaps, and that pair repeats
# every 8. To cover 24 indices, then, the copies start here:

# %%
lk.steps(lk.complement, lk.Layout(4, 2), 24)

# %% [markdown]
# To **divide** is to compose with the tile and its complement together. The result has two modes:
# the place in a tile, and which tile. A tuple such as `(2, 3)` divides mode by mode, and
# `zipped_divide` gathers the pieces, so that each column below is one 2 x 3 tile of the row-major
# matrix. No data moves; only the way of counting changes.

# %%
tiles = lk.zipped_divide(row_major, (2, 3))
last_tile, start = tiles.slice_and_offset(None, (1, 1))
assert sorted(start + last_tile.offsets()) == sorted(np.arange(24).reshape(4, 6)[2:, 3:].flat)
tiles

# %% [markdown]
# ## Products: repeating a tile
#
# A **product** goes the other way, from a tile to a whole. The mystery is three row-major 4 x 2
# blocks, side by side:

# %%
block = lk.Layout((4, 2), (2, 1))
rebuilt = lk.blocked_product(block, lk.Layout((1, 3)))
assert lk.coalesce(rebuilt, (1, 1)) == mystery  # (1, 1): coalesce each mode by itself
rebuilt

# %% [markdown]
# **Your turn.** Try the operations on layouts of your own. B may be a layout, a number, or a tuple
# such as `(2,3)`. Compare `blocked_product` with `raked_product`, which interleaves the copies.

# %%
from labkit.labs import algebra

algebra.lab()

# %% [markdown]
# ## Handing a tile to threads
#
# A **thread-value layout** maps (thread, value) to an index in a tile: it says which elements each
# thread holds. Composing the memory's layout with it gives each thread's offsets. Here 8 threads
# stand in a 4 x 2 grid, and each takes 3 neighbouring elements of a row.

# %%
shape, thread_value = lk.make_layout_tv(lk.Layout((4, 2), (2, 1)), lk.Layout((1, 3)))
mine, start = lk.partition(row_major, thread_value).slice_and_offset(3, None)
print("thread 3 reads the offsets", start + mine.offsets())
lk.show(row_major, threads=thread_value)

# %% [markdown]
# ## Exercises
#
# Edit an answer's cell and run it. Its check tries many inputs, and shows the smallest that fails.

# %%
from labkit import exercises

exercises.task("diagonal")


# %%
def diagonal(n: int, pitch: int) -> lk.Layout:
    """The diagonal of a row-major n x n matrix whose rows start `pitch` elements apart."""
    return ...


exercises.check("diagonal")

# %%
exercises.task("transposed")


# %%
def transposed(matrix: lk.Layout) -> lk.Layout:
    """The layout T with T(column, row) == matrix(row, column). `matrix` has two modes."""
    return ...


exercises.check("transposed")

# %%
exercises.task("in_blocks")


# %%
def in_blocks(rows: int, columns: int) -> lk.Layout:
    """The picture's arrangement, for any even numbers of rows and columns."""
    return ...


exercises.check("in_blocks")

# %%
exercises.task("dealt_out")


# %%
def dealt_out(threads: int, vector: int, rounds: int) -> lk.Layout:
    """From (thread, value) to an index. Each thread holds `vector * rounds` values."""
    return ...


exercises.check("dealt_out")

# %% [markdown]
# ## The same in CuTe C++
#
# ```cpp
# #include <cute/tensor.hpp>
# using namespace cute;
#
# auto mystery = Layout<Shape<_4, Shape<_2,_3>>, Stride<_2, Stride<_1,_8>>>{};
# mystery(1, 5);                                  // 19
# mystery(1, _);                                  // row 1
# zipped_divide(mystery, Shape<_2,_2>{});         // a column for each 2 x 2 tile
# print_layout(mystery);
# ```
#
# `_4` is a 4 that the compiler knows; a bare `4` in CuTe's output is known only at run time. Paste
# any of these spellings, with whatever surrounds them:

# %%
spellings = [
    "tA: gmem_ptr[16b](0x7f3a5c000000) o (_4,(_2,_3)):(_2,(_1,_8))",
    "auto mystery = Layout<Shape<_4, Shape<_2,_3>>, Stride<_2, Stride<_1,_8>>>{};",
    "cute.make_layout((4, (2, 3)), stride=(2, (1, 8)))",
]
assert all(lk.parse_layout(text) == mystery for text in spellings)
lk.print_layout(mystery)

# %% [markdown]
# **To change this lesson:** labkit's source has its text in `notebooks/src/01_layouts.py`; its labs
# in `labkit/labs/layouts.py` and `labkit/labs/algebra.py`; and its exercises in
# `labkit/exercises/lesson_01.py`.
#
# **Next:** [02. Sub-byte packing](02_sub_byte_packing.ipynb), where an element is smaller than
# anything that has an address. Thread-value layouts return in
# [06. Tensor-core fragments](06_tensor_core_fragments.ipynb), and the [Workbench](workbench.ipynb)
# takes any layout that you paste.
