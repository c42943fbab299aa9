"""A kernel's parameters, read from its PTX, and Python values converted to fit them."""

import numbers
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.errors import LabkitError

_ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*\(([^)]*)\)")
_PARAMETER = re.compile(r"\.param\s+(?:\.align\s+\d+\s+)?\.([usbf])(\d+)[^,\[]*(?:\[(\d+)\])?")
_UNSIGNED = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}
_FLOAT = {4: np.float32, 8: np.float64}


@dataclass(frozen=True)
class Parameter:
    """PTX keeps a parameter's size, but neither its sign nor whether it is a pointer."""

    kind: str  # "integer", "float" or "struct"
    size_bytes: int

    def convert(self, value: Any) -> Any:
        """A NumPy value of this parameter's exact size, since the driver copies raw bytes."""
        bits = 8 * self.size_bytes
        if self.kind == "integer" and isinstance(value, int | np.integer | np.bool_):
            if not -(1 << bits - 1) <= int(value) < 1 << bits:
                raise LabkitError(f"is a {bits}-bit integer, which cannot hold {value}")
            return _UNSIGNED[self.size_bytes](int(value) % (1 << bits))
        if self.kind == "float" and isinstance(value, numbers.Real):
            return _FLOAT[self.size_bytes](float(value))
        is_bytes = isinstance(value, np.generic | np.ndarray) and value.nbytes == self.size_bytes
        if self.kind == "struct" and is_bytes:
            return np.frombuffer(value.tobytes(), [("bytes", np.uint8, self.size_bytes)])
        raise LabkitError(f"is a {bits}-bit {self.kind}, but was given {type(value).__name__}")


POINTER = Parameter("integer", 8)


@dataclass(frozen=True)
class Signature:
    symbol: str
    parameters: tuple[Parameter, ...]


def read_signature(ptx: str, name: str) -> Signature:
    """The entry point called `name`, with or without `extern "C"`."""
    entries = dict(_ENTRY.findall(ptx))
    mangled = [symbol for symbol in entries if symbol.startswith(f"_Z{len(name)}{name}")]
    matches = [name] if name in entries else mangled
    if len(matches) != 1:
        raise LabkitError(
            f"The source must define one __global__ function called {name!r}, "
            f"but it defines: {', '.join(entries) or 'none'}."
        )
    parameters = []
    for letter, bits, count in _PARAMETER.findall(entries[matches[0]]):
        kind = "struct" if count else "float" if letter == "f" else "integer"
        parameters.append(Parameter(kind, int(bits) // 8 * int(count or 1)))
    return Signature(matches[0], tuple(parameters))
