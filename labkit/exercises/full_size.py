"""The exercises about speed at a size where speed matters, and what an answer gains there.

A judge's cases are tiny, so that a mistake is easy to read. Their time is all the launch's.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from labkit.analysis.timing.report import Estimate
from labkit.analysis.timing.table import AS_FAST, TimeRow, TimeTable, gain_text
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
    first_statement: str = ""  # for a kernel of one block: it moves each block to its own data

    def estimate(self, kernel: Kernel) -> Estimate:
        if self.first_statement:
            head = rf"__global__[^{{;]*\b{kernel.name}\b[^{{;]*\{{"
            text = re.sub(head, rf"\g<0> {self.first_statement}", kernel.source.text)
            kernel = kernel.named(kernel.name)
            kernel.source = replace(kernel.source, text=text)
        return kernel.estimate(self.grid, self.block, self.args())


def _floats(count: int = _FLOATS) -> np.ndarray:
    return np.zeros(count, np.float32)


def _ints(count: int) -> np.ndarray:
    return np.zeros(count, np.int32)


def _codes() -> np.ndarray:
    """64 MiB of random bytes, for a kernel whose work depends on them."""
    return np.tile(np.random.default_rng(0).integers(0, 256, 2**16, np.uint8), 2**10)


def _bit_product() -> Sequence[Any]:
    rows = np.zeros((4096, 128), np.uint32)
    return rows, rows.copy(), rows.copy(), 4096, 4096, 128, 2048


_MATRIX = f"a matrix of {_SIDE} x {_SIDE} floats"
_TILES = (_SIDE // 32, _SIDE // 32)

FULL_SIZES: Mapping[str, FullSize] = {
    "widen_copy": FullSize(
        "a copy of 256 MiB", _FLOATS // 1024, 1024, lambda: (_floats(), _floats(), _FLOATS)
    ),
    "double_matrix": FullSize(_MATRIX, _TILES, (32, 32), lambda: (_floats(), _SIDE, _SIDE)),
    "transpose_tile": FullSize(
        _MATRIX, _TILES, (32, 32), lambda: (_floats(), _floats(), _SIDE, _SIDE)
    ),
    "block_sum": FullSize(
        f"{_COPIES:,} such blocks, each with its own values",
        _COPIES,
        256,
        lambda: (_ints(256 * _COPIES), _ints(_COPIES), 256),
        first_statement="values += 256 * blockIdx.x; total += blockIdx.x;",
    ),
    "gather_columns": FullSize(
        f"{_COPIES:,} such blocks, each with its own tile",
        _COPIES,
        256,
        lambda: (*np.zeros((2, 1024 * _COPIES), np.uint32), 32),
        first_statement="in += 256 * blockIdx.x; out += 256 * blockIdx.x;",
    ),
    "relu_fp8": FullSize(
        "64 MiB of codes", 2**24 // 256, 256, lambda: (_codes().view(np.uint32), 2**24)
    ),
    "fused_tiled": FullSize("M = N = K = 4096", (4096 // 32, 4096 // 8), (32, 8), _bit_product),
    "sum_columns": FullSize(
        "65,536 rows of 1,024 ints", (4, 264), 256, lambda: (_ints(2**26), _ints(1024), 65536, 1024)
    ),
    "count_codes": FullSize(
        "64 MiB of random codes", 1056, 256, lambda: (_codes(), _ints(256), 2**26)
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
    if is_changed:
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
    given, best = rows[0].estimate, rows[-1].estimate
    if given and best and gain_text(given.seconds, best.seconds) == AS_FAST:
        sentences.append(f"Here the time of {given.limit} hides the cost that the task removes.")
    return TimeTable(FULL_SIZES[name].problem, tuple(rows), conclusion=" ".join(sentences))


@cache
def _row_of_cell(label: str, name: str, cell: str) -> TimeRow:
    """It is not unfolded, since its lines are not those of the learner's cell."""
    kernel = kernels_in_cell("", cell.partition("\n")[2])[name]
    return replace(estimate_of_answer(name, kernel), label=label, is_brief=True)
