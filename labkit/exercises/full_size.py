"""The exercises about speed at a size where speed matters, and what an answer gains there.

A judge's cases are tiny, so that a mistake is easy to read. Their time is all the launch's.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from labkit.analysis.timing.report import Estimate
from labkit.analysis.timing.table import TimeRow, TimeTable, gain_text
from labkit.cuda import Kernel
from labkit.cuda.gpu.loaded_kernel import Dimensions
from labkit.magic import in_cell_terms, kernels_in_cell

AS_GIVEN, YOURS, SOLUTION = "as given", "yours", "the solution"

_FLOATS = 2**26
_SIDE = 8192
_COPIES = 2**16


@dataclass(frozen=True)
class FullSize:
    problem: str
    grid: Dimensions
    block: Dimensions
    args: Callable[[], Sequence[Any]]  # zeros cost no memory until they are touched
    is_stub_right: bool = True  # or else its time means nothing
    repeats_one_block: bool = False

    def estimate(self, kernel: Kernel) -> Estimate:
        estimate = kernel.estimate(self.grid, self.block, self.args())
        # Copies of one block all write the same results, which is no fault of the kernel's.
        return replace(estimate, problems=()) if self.repeats_one_block else estimate


def _floats(count: int = _FLOATS) -> np.ndarray:
    return np.zeros(count, np.float32)


def _one_block(threads: int, args: Callable[[], Sequence[Any]]) -> FullSize:
    problem = f"{_COPIES:,} copies of this block, on data that stays in the cache"
    return FullSize(problem, _COPIES, threads, args, repeats_one_block=True)


def _fp8_words() -> Sequence[Any]:
    signs = np.random.default_rng(0).integers(0, 256, 2**16, np.uint8).view(np.uint32)
    return np.tile(signs, 2**10), 2**24


def _bit_product() -> Sequence[Any]:
    rows = np.zeros((4096, 128), np.uint32)
    return rows, rows.copy(), rows.copy(), 4096, 4096, 128, 2048


_MATRIX = f"a matrix of {_SIDE} x {_SIDE} floats"
_TILES = (_SIDE // 32, _SIDE // 32)

FULL_SIZES: Mapping[str, FullSize] = {
    "widen_copy": FullSize(
        "a copy of 256 MiB", _FLOATS // 512, 512, lambda: (_floats(), _floats(), _FLOATS)
    ),
    "double_matrix": FullSize(_MATRIX, _TILES, (32, 32), lambda: (_floats(), _SIDE, _SIDE)),
    "transpose_tile": FullSize(
        _MATRIX, _TILES, (32, 32), lambda: (_floats(), _floats(), _SIDE, _SIDE)
    ),
    "block_sum": _one_block(256, lambda: (np.zeros(256, np.int32), np.zeros(1, np.int32), 256)),
    "gather_columns": _one_block(256, lambda: (*np.zeros((2, 1024), np.uint32), 32)),
    "relu_fp8": FullSize("64 MiB of codes", 2**24 // 256, 256, _fp8_words),
    "fused_tiled": FullSize(
        "M = N = K = 4096", (4096 // 32, 4096 // 8), (32, 8), _bit_product, is_stub_right=False
    ),
}


@lru_cache(maxsize=8)  # a judge may ask, and then the verdict's picture
def estimate_of_answer(name: str, answer: Kernel) -> TimeRow:
    row = TimeRow.attempt(YOURS, partial(FULL_SIZES[name].estimate, answer))
    return replace(row, failure=in_cell_terms(row.failure))


def compare_at_full_size(
    name: str, answer: Kernel, stub: str, solution: str, is_changed: bool
) -> TimeTable:
    """The answer, between the cell that was given and the solution's."""
    rows = [estimate_of_answer(name, answer)]
    if is_changed and FULL_SIZES[name].is_stub_right:
        rows.insert(0, _row_of_cell(AS_GIVEN, name, stub))
    rows.append(_row_of_cell(SOLUTION, name, solution))
    seconds = {row.label: row.estimate.seconds for row in rows if row.estimate}
    sentences = []
    if {AS_GIVEN, YOURS} <= seconds.keys():
        gain = gain_text(seconds[AS_GIVEN], seconds[YOURS])
        sentences.append(f"Beside the kernel as given, yours would be {gain}.")
    if {YOURS, SOLUTION} <= seconds.keys():
        gain = gain_text(seconds[YOURS], seconds[SOLUTION])
        sentences.append(f"Beside yours, the solution would be {gain}.")
    return TimeTable(FULL_SIZES[name].problem, tuple(rows), conclusion=" ".join(sentences))


@cache
def _row_of_cell(label: str, name: str, cell: str) -> TimeRow:
    """It is not unfolded, since its lines are not those of the learner's cell."""
    kernel = kernels_in_cell("", cell.partition("\n")[2])[name]
    return replace(estimate_of_answer(name, kernel), label=label, is_brief=True)
