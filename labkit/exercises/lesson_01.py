"""Exercises on layouts."""

import numpy as np

import labkit as lk
from labkit.exercises.attempt import Attempt
from labkit.exercises.exercise import python_exercise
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
        matrix's rows may be padded.""",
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
    task="Give the layout that sees the same memory as the transpose. Modes may be nested.",
    hints=(
        "A step along a row must still add what it added before. So swap whole modes.",
        "`matrix[0]` is the first mode, as a layout. `lk.make_layout` joins layouts as modes.",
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
        thread-value layout.""",
    hints=(
        "The shape is `(threads, (vector, rounds))`.",
        "How far is it to the next thread's first element? And to its own next round?",
    ),
    judge=judge_dealt_out,
    mistakes=[("(vector, (1, threads * vector))", "(vector * rounds, (1, vector))")],
)


EXERCISES = (DIAGONAL, TRANSPOSED, IN_BLOCKS, DEALT_OUT)
