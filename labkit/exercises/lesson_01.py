"""Exercises on layouts."""

import numpy as np

import labkit as lk
from labkit.exercises.attempt import Attempt
from labkit.exercises.exercise import python_exercise
from labkit.exercises.guesses import Guess
from labkit.viz.canvas.colours import category_fill
from labkit.viz.canvas.grid import Cell, Grid, grid_svg
from labkit.viz.picture import Picture


def diagonal(n: int, pitch: int) -> lk.Layout:
    """The diagonal of a row-major n x n matrix whose rows start `pitch` elements apart."""
    return lk.Layout(n, pitch + 1)


def judge_diagonal(attempt: Attempt) -> None:
    for n in (1, 2, 3, 4, 13):
        for pitch in (n, n + 1, n + int(attempt.rng.integers(2, 9))):
            offsets = np.arange(n * pitch).reshape(n, pitch).diagonal()
            attempt.expect_layout(attempt.layout(n=n, pitch=pitch), offsets)


DIAGONAL = python_exercise(
    diagonal,
    title="Pick the diagonal",
    task="""Write a layout of one mode whose offsets are those of a matrix's diagonal. The
        matrix's rows may be padded: with `n` = 3 and `pitch` = 4, the diagonal is at 0, 5, 10.""",
    hints=(
        "The matrix is `(n,n):(pitch,1)`. Where is the element in row `i`, column `i`?",
        "One step along the diagonal is one step down and one step across: add their strides.",
    ),
    judge=judge_diagonal,
    mistakes=[("pitch + 1", "n + 1")],
)


def transposed(matrix: lk.Layout) -> lk.Layout:
    """The layout T with T(column, row) == matrix(row, column). `matrix` has two modes."""
    return lk.make_layout(matrix[1], matrix[0])


def judge_transposed(attempt: Attempt) -> None:
    matrices = [lk.Layout((1, 2)), lk.Layout((2, 2)), lk.Layout((2, 3), (3, 1))]
    matrices += [lk.Layout((4, 6), (8, 1)), lk.Layout((4, (2, 3)), (2, (1, 8)))]
    for matrix in matrices:
        offsets = matrix.offsets().reshape(lk.size(matrix[1]), lk.size(matrix[0]))
        attempt.expect_layout(attempt.layout(matrix=matrix), offsets)


TRANSPOSED = python_exercise(
    transposed,
    title="Transpose without moving data",
    task="""Give the layout that sees the same memory as the transpose. Modes may be nested.
        `matrix[0]` is the first mode as a layout, and `lk.make_layout(a, b)` joins two modes.""",
    hints=(
        "A step along a row must still add what it added before, but is now a step down.",
        "Swap the two modes whole, each with its own extents and strides.",
    ),
    judge=judge_transposed,
    mistakes=[("lk.make_layout(matrix[1], matrix[0])", "lk.Layout(matrix.shape[::-1])")],
)


def in_blocks(rows: int, columns: int) -> lk.Layout:
    """The picture's arrangement, for any even numbers of rows and columns."""
    return lk.Layout(((2, rows // 2), (2, columns // 2)), ((2, 2 * columns), (1, 4)))


def block_offsets(rows: int, columns: int) -> np.ndarray:
    blocks = np.arange(rows * columns).reshape(rows // 2, columns // 2, 2, 2)
    return blocks.swapaxes(1, 2).reshape(rows, columns)


def draw_blocks() -> Picture:
    """Not `lk.show`, whose title would give the answer away."""
    offsets = block_offsets(4, 6).tolist()
    cells = [[Cell(str(offset), category_fill(offset // 4)) for offset in row] for row in offsets]
    grid = Grid(cells, "in_blocks(4, 6)", range(4), range(6), rule_every=(2, 2))
    return Picture.from_svg(grid_svg(grid), "a 4 x 6 matrix stored in 2 x 2 blocks")


def judge_in_blocks(attempt: Attempt) -> None:
    for rows, columns in [(2, 2), (2, 4), (4, 2), (4, 4), (4, 6), (6, 4), (10, 14)]:
        layout = attempt.layout(rows=rows, columns=columns)
        attempt.expect_layout(layout, block_offsets(rows, columns))


IN_BLOCKS = python_exercise(
    in_blocks,
    title="Write the layout for this picture",
    task="""Each cell shows its offset. Work out this 4 x 6 case, then replace the numbers that
        depend on the size: the check starts at 2 x 2.""",
    picture=draw_blocks,
    hints=(
        "The first row reads 0, 1, 4, 5, 8, 9. No single stride does that, so nest the mode.",
        "Each mode splits into (place in a block, which block). The columns are `(2,3):(1,4)`.",
        "Down a block is 2. Down to the next block passes two whole rows of the matrix.",
    ),
    judge=judge_in_blocks,
    mistakes=[("2 * columns", "2 * rows"), ("2 * columns", "12")],
)


def dealt_out(threads: int, vector: int, rounds: int) -> lk.Layout:
    """From (thread, value) to an index. Each thread holds `vector * rounds` values."""
    return lk.Layout((threads, (vector, rounds)), (vector, (1, threads * vector)))


def judge_dealt_out(attempt: Attempt) -> None:
    for threads, vector, rounds in [(2, 1, 1), (2, 2, 1), (2, 1, 2), (3, 2, 2), (32, 4, 3)]:
        deck = np.arange(threads * vector * rounds).reshape(rounds, threads, vector)
        hands = deck.swapaxes(0, 1).reshape(threads, -1)
        attempt.expect_layout(attempt.layout(threads=threads, vector=vector, rounds=rounds), hands)


DEALT_OUT = python_exercise(
    dealt_out,
    title="Deal elements to threads",
    task="""In each round, thread 0 takes the next `vector` elements, then thread 1 does, and so
        on. With 3 threads, vectors of 2 and 2 rounds, thread 1 holds 2, 3, 8, 9. Write the
        thread-value layout. It has two modes, so nest the second.""",
    hints=(
        "The shape is `(threads, (vector, rounds))`.",
        "How far is it to the next thread's first element? And to its own next round?",
    ),
    judge=judge_dealt_out,
    mistakes=[("(vector, (1, threads * vector))", "(vector * rounds, (1, vector))")],
)


def offset_of(index: int, extents: list[int], strides: list[int]) -> int:
    """The offset of an index. The mystery has the extents [4, 2, 3] and the strides [2, 1, 8]."""
    offset = 0
    for extent, stride in zip(extents, strides, strict=True):
        index, digit = divmod(index, extent)
        offset += digit * stride
    return offset


def judge_offset_of(attempt: Attempt) -> None:
    layouts = [([3], [1]), ([3], [5]), ([2, 3], [3, 1]), ([4, 2, 3], [2, 1, 8])]
    for extents, strides in [*layouts, ([3, 1, 2, 2], [0, 7, 9, 4])]:
        layout = lk.Layout(tuple(extents), tuple(strides))
        for index in range(layout.size):
            got = attempt.call(index=index, extents=extents, strides=strides)
            attempt.expect(got, layout(index), drawn=layout)


OFFSET_OF = python_exercise(
    offset_of,
    title="Build a layout",
    task="""Turn an index into an offset, without `lk.Layout`. The inner parentheses of a layout
        make no difference to this, so you get flat lists.""",
    hints=(
        "Split the index into one digit for each mode. The first is `index % extents[0]`.",
        "Carry `index // extents[0]` on to the next mode. Add up each digit times its stride.",
    ),
    without=(lk.Layout.__call__,),
    judge=judge_offset_of,
    mistakes=[("index, digit =", "_, digit ="), ("(extents, strides,", "(extents[::-1], strides,")],
)


EXERCISES = (DIAGONAL, OFFSET_OF, TRANSPOSED, IN_BLOCKS, DEALT_OUT)

GUESSES = (
    Guess(
        "first_row",
        right="c",
        reasons={
            "a": "The stride 2 goes with the extent 4, so it is a step down. The columns have the "
            "shape `(2,3)` and the strides `(1,8)`.",
            "b": "You split the columns into 2 and 3, and that is the idea. But you let the last "
            "part run fastest, as NumPy would. CuTe does not.",
            "c": "The columns are `(2,3):(1,8)`: 2 columns that lie 1 apart, and then that pair 3 "
            "times, 8 apart. The leftmost part runs fastest.",
        },
    ),
    Guess(
        "tile_starts",
        right="a",
        reasons={
            "a": "The copy at 1 takes 1 and 3, which fills the first copy's gap. Together they "
            "cover four indices with no gap, so that pair repeats every 4.",
            "b": "The first copy already has index 2. And which copy would ever take an odd index?",
            "c": "The second copy is fine, but the third would start at 2, which the first has "
            "taken.",
        },
    ),
)
