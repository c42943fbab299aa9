# %% [markdown]
# # 01. Layouts
#
# - **You need:** NumPy.
# - **It takes:** about 60 minutes. There is a good place for a break before "Composition".
# - **With no GPU:** nothing changes, since this lesson uses none.
# - **On a T4:** nothing changes either.
#
# Memory is one long row of places, so a matrix needs a rule that says where each element lies.
# [CuTe](../docs/glossary.md#cute), a part of NVIDIA's CUTLASS library, writes that rule as
# `shape:stride`, and calls it a **layout**.
#
# Here is `(4,6):(6,1)`, a matrix of 4 rows and 6 columns. Each cell shows an **offset**: the
# element's distance from the start of the memory, counted in elements. A step down adds 6, and a
# step across adds 1.

# %%
import numpy as np

import labkit as lk
from labkit import exercises

row_major = lk.Layout((4, 6), (6, 1))
row_major

# %% [markdown]
# Real logs and compiler errors are full of stranger ones, such as `(4,(2,3)):(2,(1,8))`. Call it
# the mystery. It too has 4 rows and 6 columns. By the end of this lesson you will read such a line
# at a glance.
#
# **Guess:** what are the offsets in its first row?
#
# - **(a)** 0, 2, 4, 6, 8, 10
# - **(b)** 0, 8, 16, 1, 9, 17
# - **(c)** 0, 1, 8, 9, 16, 17

# %%
exercises.guess("first_row", "?")

# %%
mystery = lk.parse_layout("(4,(2,3)):(2,(1,8))")
exercises.folded("After you have guessed: the whole mystery", mystery)

# %% [markdown]
# ## The smallest case
#
# A layout is a function from a coordinate to an offset, and you can call it. Each position in the
# shape is a **mode**, which NumPy would call an axis. The shape gives each mode's **extent**, or
# length. The **stride** says what one step along that mode adds to the offset.

# %%
print("row 1, column 5 is at", row_major(1, 5))
print("by hand, 1 * 6 + 5 * 1 =", 1 * 6 + 5 * 1)
print("NumPy's strides, for elements of one byte:", np.zeros((4, 6), np.int8).strides)

# %% [markdown]
# That layout is **row-major**: the elements of a row are neighbours in memory, as in NumPy and C.
# Keep the shape and change only the strides, and you get other arrangements. The first six places
# of memory are blue in each.

# %%
from labkit.viz.sketches import sketch

arrangements = {
    "column-major": lk.Layout((4, 6)),  # what you get if you give no strides
    "padded": lk.Layout((4, 6), (8, 1)),
    "broadcast": lk.Layout((4, 6), (0, 1)),
}
for name, layout in arrangements.items():
    print(f"{name:13} {layout}  size {lk.size(layout)}, cosize {lk.cosize(layout)}")
sketch(arrangements, groups=[range(6)])

# %% [markdown]
# The **size** counts coordinates, and the **cosize** is how much memory the layout spans. The
# padded one leaves two places unused after each row, so it spans more than its size. The broadcast
# one has a stride of 0, so all its rows are the same six places.
#
# Now write one yourself. The next cell sets a task, with hints folded under it. Replace the `...`
# in the cell after it, and run that. Its check tries many inputs, and shows the smallest that
# fails. A layout of one mode needs no tuples: `lk.Layout(4, 2)` has the offsets 0, 2, 4, 6.

# %%
exercises.task("diagonal")


# %%
def diagonal(n: int, pitch: int) -> lk.Layout:
    """The diagonal of a row-major n x n matrix whose rows start `pitch` elements apart."""
    return ...


exercises.check("diagonal")

# %% [markdown]
# ## Nested modes
#
# Back to the mystery. It stores the matrix as three blocks of two columns each, and one block after
# the other.

# %%
sketch({str(mystery): mystery}, groups=[range(8), range(8, 16), range(16, 24)])

# %% [markdown]
# No single stride gives its first row, which steps by 1, then by 7, then by 1 again. So the column
# mode is itself split in two: `(2,3):(1,8)`. There are 2 columns in a block, 1 apart, and there are
# 3 blocks, 8 apart.
#
# A column's number splits into those two parts as a number splits into digits, except that the
# **leftmost part runs fastest**.

# %%
for column in range(6):
    block, within = divmod(column, 2)
    offset = mystery(0, column)
    print(f"column {column} is ({within},{block}), at {within} * 1 + {block} * 8 = {offset}")

# %% [markdown]
# The same rule turns a single integer, the **index**, into a whole coordinate. The row is leftmost,
# so the index counts down each column in turn. An index says *which* element, and an offset says
# *where* it lies. Index 21 is in row 1 and column 5, and lies at offset 19:

# %%
print("index 21 is the coordinate", mystery.coordinate(21))
print("three names for one element:", mystery(21), mystery(1, 5), mystery(1, (1, 2)))

indices = lk.Layout((4, 6))
sketch({"indices": indices, "offsets": mystery}, rows=range(4), columns=range(6))

# %% [markdown]
# That is all there is to a layout, and you can build one in a few lines.

# %%
exercises.task("offset_of")


# %%
def offset_of(index: int, extents: list[int], strides: list[int]) -> int:
    """The offset of an index. The mystery has the extents [4, 2, 3] and the strides [2, 1, 8]."""
    return ...


exercises.check("offset_of")

# %% [markdown]
# **Your turn.** This lab opens on a 4 x 4 matrix whose rows and columns are both split in two. Step
# "index", or click a cell, and watch the sum under the picture. Then change "stride" until each
# 2 x 2 block holds four consecutive offsets, with 0 to 3 in the top left block.

# %%
from labkit.labs import layouts

layouts.lab(shape="((2,2),(2,2))", stride="((1,2),(4,8))", index=6)

# %% [markdown]
# <details><summary>Answer</summary>
#
# One is `((2,8),(1,4))`. Each mode is (place in a block, which block). Inside a block, a step down
# adds 2 and a step across adds 1. From block to block, they add 8 and 4.
#
# </details>
#
# ## Slicing and coalescing
#
# To take a row or a column, fix one mode with an integer and keep the other with `None`, which
# works like NumPy's `:`. The slice is a smaller layout, and the offset at which it starts.

# %%
row, start = mystery.slice_and_offset(1, None)
print(f"row 1 is {row} from offset {start}:", start + row.offsets())

# %% [markdown]
# `.offsets()` lists the offsets of index 0, 1, 2 and so on. Two layouts that look different can
# give the same list. To **coalesce** a layout is to find its shortest spelling. If that is `24:1`,
# the layout walks straight through memory.

# %%
for layout in (lk.Layout((4, 6)), row_major):
    print(f"{layout} starts {layout.offsets()[:8]}, and coalesces to {lk.coalesce(layout)}")

# %% [markdown]
# ## Composition: one layout read through another
#
# In NumPy, `a[b]` picks elements of `a` by the indices in `b`. Layouts can do the same, since a
# layout's offsets can serve as another's indices. Let B be `(2,3):(2,8)`. Its six numbers pick
# these elements of a 4 x 6 matrix:

# %%
picker = lk.Layout((2, 3), (2, 8))
sketch({f"B = {picker}": picker, "the matrix's indices": indices}, groups=picker.offsets())

# %% [markdown]
# So B says *which*: every second row of every second column. Now let A, our row-major layout, say
# *where* those same elements lie. The six offsets are again a layout, the **composition** of A and
# B.

# %%
picked = lk.composition(row_major, picker)
sketch({f"A = {row_major}": row_major, f"R = {picked}": picked}, groups=picked.offsets())

# %% [markdown]
# > The composition of A and B is the layout R with `R(i) = A(B(i))`. It has B's shape.
#
# No data has moved. R is a view of the same memory, like NumPy's `matrix[::2, ::2]`. You can find R
# by hand: follow each mode of B through A, and see how far apart the offsets fall.
#
# **Your turn.** The lab opens on that example, and shows the working. Change "B" so that the result
# is the top left 3 x 2 corner of A. Then find the "B" that gives the whole of A transposed.
# Remember that in indices, a step down is 1 and a step across is 4.

# %%
from labkit.labs import algebra

algebra.lab(a="(4,6):(6,1)", b="(2,3):(2,8)")

# %% [markdown]
# <details><summary>Answer</summary>
#
# The corner is `(3,2):(1,4)`, and the result is `(3,2):(6,1)`. The transpose is `(6,4):(4,1)`: a
# step down the result is a step across A. It gives `(6,4):(1,6)`.
#
# </details>
#
# ## Complement: where the copies of a tile start
#
# A [kernel](../docs/glossary.md#kernel) works on one small piece of an array at a time, a **tile**.
# Take an array of 12 elements, and the tile `2:2`, which picks the indices 0 and 2. We want to
# cover the array with copies of that tile, and hit no index twice.

# %%
tile = lk.Layout(2, 2)
sketch({"the first copy": np.arange(12)}, groups=[tile.offsets()])

# %% [markdown]
# **Guess:** where must the six copies start?
#
# - **(a)** 0, 1, 4, 5, 8, 9
# - **(b)** 0, 2, 4, 6, 8, 10
# - **(c)** 0, 1, 2, 3, 4, 5

# %%
exercises.guess("tile_starts", "?")

# %%
starts = lk.complement(tile, 12)
copies = [start + tile.offsets() for start in starts.offsets()]
exercises.folded(
    "After you have guessed: a colour for each copy",
    sketch({f"the starts are the layout {starts}": np.arange(12)}, groups=copies),
)

# %% [markdown]
# Those starts are a layout too, the tile's **complement**. You will seldom call it yourself, but
# the next operation is built on it.
#
# ## Divide: cutting a matrix into tiles
#
# The tile says which place within a copy, and its complement says which copy. To **divide** a
# layout is to compose it with both, so that you can ask for "place 2 of tile 3".
#
# For a matrix, give the tile's shape. Here the row-major matrix is cut into four tiles of 2 x 3,
# each with a colour. `zipped_divide` returns a layout in which **each column is one tile**.

# %%
tiles = lk.zipped_divide(row_major, (2, 3))
each_tile = tiles.offsets().reshape(4, 6)
sketch({"the matrix": row_major, "divided": tiles}, groups=each_tile)

# %% [markdown]
# The result has two modes, and each of them has a row part and a column part. Fix the second mode,
# and you have one tile. That is how each block of threads finds its share of a matrix.

# %%
print("a place in a tile:", tiles[0])
print("which tile:       ", tiles[1])
last_tile, corner = tiles.slice_and_offset(None, (1, 1))
print("tile (1, 1) is at ", corner + last_tile.offsets())

# %% [markdown]
# ## Products: repeating a tile
#
# A **product** goes the other way, from one small block to a whole matrix. It takes the block, and
# a second layout that says how to arrange its copies. Here a 2 x 2 block is repeated twice down and
# twice across. Each copy gets the next four places of memory, and its own colour.

# %%
square = lk.Layout((2, 2))
blocked = lk.blocked_product(square, lk.Layout((2, 2)))
print("the product is", blocked)
sketch({"the block": square, "the product": blocked}, groups=np.arange(16).reshape(4, 4))

# %% [markdown]
# **Your turn.** The lab opens on that product. Set "operation" to "raked_product". Where are the
# offsets 0 to 3, the first copy, now? Go back to "blocked_product", and find the "A" and the "B"
# that build the mystery.

# %%
algebra.lab(operation="blocked_product", a="(2,2):(1,2)", b="(2,2)")

# %% [markdown]
# <details><summary>Answer</summary>
#
# They are in rows 0 and 2, and columns 0 and 2. A raked product interleaves the copies, as you
# would deal cards, where a blocked one keeps each together.
#
# The mystery is three row-major 4 x 2 blocks side by side, so A is `(4,2):(2,1)` and B is `(1,3)`.
# The result is spelled with an extra mode of extent 1, which changes no offset.
#
# </details>
#
# ## Handing a tile to threads
#
# In the end, each element must go to some thread. Say that 8 threads share our 4 x 6 matrix, and
# that each takes 3 neighbouring elements of a row. A thread calls those its **values** 0, 1 and 2.
#
# A **thread-value layout** writes that down. It maps (thread, value) to an index in the tile, and
# so says *which* elements a thread holds. Compose the memory's layout with it, and you know *where*
# they lie. On the right, each row is one thread.

# %%
threads = lk.Layout((4, 2), (2, 1))  # they stand in 4 rows of 2, numbered along the rows
values = lk.Layout((1, 3))  # each takes 1 row and 3 columns
_, thread_value = lk.make_layout_tv(threads, values)

held = lk.composition(row_major, thread_value)
each_thread = held.offsets().reshape(3, 8).T
print("thread 3 reads the offsets", each_thread[3])
sketch({"the matrix": row_major, "by thread and value": held}, groups=each_thread)

# %% [markdown]
# ## Exercises
#
# These three are harder. If you are stuck, draw a small case on paper first.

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
# `_4` is a 4 that the compiler knows; a bare `4` in CuTe's output is known only at run time. labkit
# reads any of these spellings, with whatever surrounds them:

# %%
spellings = [
    "tA: gmem_ptr[16b](0x7f3a5c000000) o (_4,(_2,_3)):(_2,(_1,_8))",
    "auto mystery = Layout<Shape<_4, Shape<_2,_3>>, Stride<_2, Stride<_1,_8>>>{};",
    "cute.make_layout((4, (2, 3)), stride=(2, (1, 8)))",
]
for text in spellings:
    print(lk.parse_layout(text))

# %% [markdown]
# One warning, for when you use CuTe itself. Not every composition exists. Take the indices 0, 3, 6
# and 9 of a 4 x 4 matrix with padded columns. They lie at 0, 3, 12 and 21, and no shape and stride
# produce those. CuTe 4.7 compiles this and answers `(2,2):(3,10)`, which is wrong. labkit refuses,
# and names an index that shows why.

# %%
padded, every_third = lk.Layout((4, 4), (1, 10)), lk.Layout(4, 3)
print("A(B(i)):      ", padded(every_third.offsets()))
print("CuTe's answer:", lk.Layout((2, 2), (3, 10)).offsets())
lk.steps(lk.composition, padded, every_third)

# %% [markdown]
# **To change this lesson:** labkit's source has its text in `notebooks/src/01_layouts.py`; its labs
# in `labkit/labs/layouts.py` and `labkit/labs/algebra.py`; and its exercises in
# `labkit/exercises/lesson_01.py`.
#
# **Next:** [02. Sub-byte packing](02_sub_byte_packing.ipynb), where an element is smaller than
# anything that has an address. Thread-value layouts return in
# [06. Tensor-core fragments](06_tensor_core_fragments.ipynb), and the [Workbench](workbench.ipynb)
# takes any layout that you paste.
