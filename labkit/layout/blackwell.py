"""Where Blackwell's block-scaled tensor cores want their one-byte scales."""

from labkit.arithmetic import ceil_div, whole_number
from labkit.layout.layout import Layout

TILE_ROWS, TILE_COLUMNS = 128, 4
TILE_BYTES = TILE_ROWS * TILE_COLUMNS


def scale_tiles(rows: int, columns: int) -> Layout:
    """From the (row, column) of a scale to its byte, with both axes padded to whole tiles.

    A tile holds 128 rows of 4 scales in 32 lines of 16 bytes. Line r has the scales of rows r,
    r + 32, r + 64 and r + 96. Tiles follow each other along the columns first.

    >>> tiles = scale_tiles(200, 8)
    >>> print(tiles)
    ((32,4,2),(4,2)):((16,4,1024),(1,512))
    >>> tiles(1, 0), tiles(32, 0), tiles(0, 4)
    (16, 4, 512)
    """
    down = ceil_div(whole_number("rows", rows, 1, 2**63), TILE_ROWS)
    across = ceil_div(whole_number("columns", columns, 1, 2**63), TILE_COLUMNS)
    return Layout(
        ((32, 4, down), (TILE_COLUMNS, across)),
        ((16, TILE_COLUMNS, across * TILE_BYTES), (1, TILE_BYTES)),
    )
