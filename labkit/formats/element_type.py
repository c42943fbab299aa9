"""What every element type provides: a width, and a map between values and codes.

A *code* is the bit pattern of one element, held in the low bits of a uint8. Packing, slicing and
transposing move codes and never ask what they mean, so they work for every type.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

# What becomes of a value that the type does not hold.
Overflow = Literal["raise", "wrap", "clip"]
OVERFLOW_RULES: tuple[str, ...] = get_args(Overflow)


@dataclass(frozen=True, repr=False)
class ElementType(ABC):
    """A type of 1 to 8 bits. Its methods take NumPy arrays; kernels do the same on the GPU."""

    name: str
    bits: int

    def __repr__(self) -> str:
        return self.name

    @property
    @abstractmethod
    def value_dtype(self) -> np.dtype:
        """The ordinary NumPy type that unpacked values have."""

    @property
    @abstractmethod
    def ml_dtype(self) -> np.dtype | None:
        """The same type in ml_dtypes or NumPy, at one value a byte, if either has it."""

    @property
    @abstractmethod
    def other_names(self) -> tuple[str, ...]:
        """What other libraries call this type, in lower case."""

    @abstractmethod
    def first_misfit(self, values: Any, overflow: Overflow) -> int | None:
        """The position of the first value in a 1-D array that cannot be encoded, if any."""

    @abstractmethod
    def explain_misfit(self, value: float, where: str) -> str:
        """Why `value`, found at `where`, cannot be encoded, and the way out."""

    @abstractmethod
    def decode(self, codes: Any) -> Any:
        """The values of an array of codes. They may share memory with `codes`."""
