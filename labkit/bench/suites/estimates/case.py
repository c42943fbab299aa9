"""A kernel that the time model is judged on, with its data and its right answer."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from labkit.cuda import Kernel, KernelRecord

CASES_DIR = Path(__file__).with_name("cases")

Shape = int | tuple[int, ...]
Size = TypeVar("Size")


class Data:
    """Makes a case's input, which is the same wherever it is timed or estimated."""

    def __init__(self, is_small: bool) -> None:
        self.is_small = is_small
        self.rng = np.random.default_rng(0)

    def size(self, full: Size, small: Size) -> Size:
        """The size that is timed, or one at which the simulator can run every block."""
        return small if self.is_small else full

    def floats(self, shape: Shape, low: float = -1, high: float = 1) -> np.ndarray:
        values = self.rng.random(shape, np.float32)
        values *= high - low
        values += low
        return values

    def doubles(self, shape: Shape) -> np.ndarray:
        return self.rng.uniform(-1, 1, shape)

    def integers(self, shape: Shape, end: int, dtype: DTypeLike = np.int32) -> np.ndarray:
        return self.rng.integers(0, end, shape, np.dtype(dtype))


@dataclass(frozen=True, eq=False)
class Job:
    """A launch. It is timed many times over, so its work must not depend on what it wrote."""

    grid: Shape
    block: Shape
    args: tuple[Any, ...]
    output: np.ndarray  # the one of `args` that holds the result
    expected: Callable[[], Any]
    tolerance: float = 0  # as a share of the largest expected value
    step: int = 1  # where all would take NumPy too long, `expected` gives only output[::step]
    strays: float = 0  # the share of the values that may be further off

    def is_right(self, output: np.ndarray, expected: Any) -> bool:
        got = output[:: self.step]
        expected = np.reshape(expected, got.shape)
        if self.tolerance:
            close = np.abs(got - expected) <= self.tolerance * np.abs(expected).max()
        else:
            close = got == expected
        return bool(np.count_nonzero(close) >= (1 - self.strays) * close.size)


@dataclass(frozen=True, eq=False)
class Case:
    kind: str  # such as "bank conflicts"
    record: KernelRecord
    make: Callable[[Data], Job]

    @classmethod
    def of(cls, make: Callable[[Data], Job]) -> "Case":
        """`make` has the name of its kernel, which is in the .cu file named after its module."""
        stem, name = make.__module__.rpartition(".")[2], make.__name__
        record = KernelRecord(name, str(CASES_DIR / f"{stem}.cu"), name, "", instructions=())
        return cls(stem.replace("_", " "), record, make)

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def kernel(self) -> Kernel:
        return self.record.kernel()

    def job(self, *, is_small: bool = False) -> Job:
        return self.make(Data(is_small))
