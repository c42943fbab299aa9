"""A kernel's parameters, read from its PTX, and Python values converted to fit them."""

import numbers
import re
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.cuda.compiler import Compiled, compile_source
from labkit.cuda.source import Source
from labkit.errors import LabkitError

_ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*\(([^)]*)\)")
_PARAMETER = re.compile(r"\.param\s+(?:\.align\s+\d+\s+)?\.([usbf])(\d+)[^,\[]*(?:\[(\d+)\])?")
_UNSIGNED_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_FLOAT_CODES = {4: "f", 8: "d"}
_INTEGERS = (int, np.integer, np.bool_)
_NUMPY_TYPES = (np.generic, np.ndarray)


@dataclass(frozen=True)
class Parameter:
    """PTX keeps a parameter's size, but neither its sign nor whether it is a pointer."""

    kind: str  # "integer", "float" or "struct"
    size_bytes: int

    @property
    def struct_code(self) -> str:
        """How Python's `struct` module writes a converted value."""
        if self.kind == "struct":
            return f"{self.size_bytes}s"
        return (_FLOAT_CODES if self.kind == "float" else _UNSIGNED_CODES)[self.size_bytes]

    def convert(self, value: Any) -> int | float | bytes:
        """A value that fits this parameter exactly, since the driver copies raw bytes."""
        bits = 8 * self.size_bytes
        if self.kind == "integer" and isinstance(value, _INTEGERS):
            if not -(1 << bits - 1) <= int(value) < 1 << bits:
                raise LabkitError(f"is a {bits}-bit integer, which cannot hold {value}")
            return int(value) % (1 << bits)
        if self.kind == "float" and isinstance(value, numbers.Real):
            try:
                struct.pack(f"={self.struct_code}", value)
            except (OverflowError, struct.error):
                raise LabkitError(f"is a {bits}-bit float, which cannot hold {value}") from None
            return float(value)
        if self.kind == "struct" and isinstance(value, _NUMPY_TYPES):
            if value.nbytes != self.size_bytes:
                raise LabkitError(f"takes {self.size_bytes} bytes, but was given {value.nbytes}")
            return value.tobytes()
        if self.kind == "struct" and isinstance(value, bytes | bytearray):
            return self.convert(np.frombuffer(value, np.uint8))
        mismatch = f"is a {bits}-bit {self.kind}, but was given {type(value).__name__}"
        if self.kind == "struct":
            mismatch += ". Pass its bytes, or a NumPy value such as np.float16(x) for a __half"
        raise LabkitError(mismatch)


@dataclass(frozen=True)
class Signature:
    symbol: str
    parameters: tuple[Parameter, ...]


def compile_kernel(
    source: Source, name: str, sm: int, *, portable: bool = False
) -> tuple[Compiled, Signature]:
    full_name = name if "<" in name or "::" in name else ""
    compiled = compile_source(source, sm, full_name, portable=portable)
    return compiled, read_signature(compiled.ptx, compiled.symbol or name)


def read_signature(ptx: str, name: str) -> Signature:
    """The entry point called `name`, with or without `extern "C"`."""
    entries = dict(_ENTRY.findall(ptx))
    mangled = [symbol for symbol in entries if symbol.startswith(f"_Z{len(name)}{name}")]
    matches = [name] if name in entries else mangled
    if len(matches) != 1:
        raise LabkitError(
            f"The source must define one __global__ function called {name!r}, "
            f"but it defines: {', '.join(entries) or 'none'}. lk.Kernel takes a template, or a "
            'function in a namespace, by its full name, such as "ops::scale<float>".'
        )
    parameters = []
    for letter, bits, count in _PARAMETER.findall(entries[matches[0]]):
        kind = "struct" if count else "float" if letter == "f" else "integer"
        parameters.append(Parameter(kind, int(bits) // 8 * int(count or 1)))
    return Signature(matches[0], tuple(parameters))
