"""A kernel's parameters, and Python values converted to fit them."""

import numbers
import re
import struct
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Any

import numpy as np

from labkit.cuda.compile.cpp_types import CppType
from labkit.cuda.compile.local_maps import copies_by_a_local_map
from labkit.cuda.compile.names import matching, read_entries, without_comments
from labkit.errors import LabkitError

_PARAMETER = re.compile(
    r"\.param\s+(?:\.align\s+(?P<align>\d+)\s*)?\.(?P<letter>[usbf])(?P<bits>\d+)"
    r"(?P<pointer>\s*\.ptr)?[^,\[]*?(?P<name>[\w$%]+)\s*(?:\[(?P<count>\d+)\])?\s*(?:,|$)"
)
_UNSIGNED_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_FLOAT_CODES = {4: "f", 8: "d"}
_INTEGERS = (int, np.integer, np.bool_)
_NUMPY_TYPES = (np.generic, np.ndarray)


@dataclass(frozen=True)
class Parameter:
    """PTX gives a parameter's kind and size. Its sign, and what it points to, come from C++."""

    kind: str  # "integer", which takes in pointers, "float" or "struct"
    size_bytes: int
    cpp_type: CppType | None = None
    align_bytes: int = 1  # of a struct

    @property
    def plain_limit(self) -> int:
        """A Python int from 0 up to this bound, and not including it, needs no conversion."""
        return self._integers.stop if self.kind == "integer" else 0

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
            if int(value) not in self._integers:
                raise LabkitError(
                    f"is {self._described}, which cannot hold {value}. "
                    f"Its range is {self._integers[0]} to {self._integers[-1]}"
                )
            return int(value) % (1 << bits)
        if self.kind == "float" and isinstance(value, numbers.Real):
            try:
                struct.pack(f"={self.struct_code}", value)
            except (OverflowError, struct.error):
                raise LabkitError(f"is a {bits}-bit float, which cannot hold {value}") from None
            return float(value)
        is_bits = self.kind == "integer" and self.cpp_type is None  # as `.b16` is for a half in PTX
        if is_bits and isinstance(value, np.generic) and value.nbytes == self.size_bytes:
            return int.from_bytes(value.tobytes(), "little")
        if self.kind == "struct" and isinstance(value, _NUMPY_TYPES):
            if value.nbytes != self.size_bytes:
                raise LabkitError(f"takes {self.size_bytes} bytes, but was given {value.nbytes}")
            return value.tobytes()
        if self.kind == "struct" and isinstance(value, bytes | bytearray):
            return self.convert(np.frombuffer(value, np.uint8))
        mismatch = f"is a {bits}-bit {self.kind}, but was given {type(value).__name__}"
        if self.cpp_type is not None and self.cpp_type.is_pointer:
            mismatch = f"is a pointer, but was given {type(value).__name__}. Pass an array"
        if self.kind == "struct":
            mismatch += ". Pass its fields as a tuple, its bytes, or np.float16(x) for a __half"
        raise LabkitError(mismatch)

    def check_array(self, dtype_name: str) -> None:
        """Refuse an array of this element type, such as "float64", if it would be misread."""
        cpp_type = self.cpp_type
        if cpp_type is None:
            return
        if not cpp_type.is_pointer:
            raise LabkitError(f"is {self._described} and no pointer, but was given an array")
        if cpp_type.dtype is None or cpp_type.name.endswith("char"):
            return
        if not _can_read(cpp_type.dtype, dtype_name):
            raise LabkitError(
                f"points to {cpp_type.name}, but was given an array of {dtype_name}. Convert the "
                f"array to {cpp_type.dtype.name}, or view it as uint8 if you mean its raw bytes"
            )

    @cached_property
    def _integers(self) -> range:
        bits, cpp_type = 8 * self.size_bytes, self.cpp_type
        if cpp_type is not None and cpp_type.is_pointer:
            return range(1 << bits)
        if cpp_type is None or cpp_type.dtype is None:  # such as an enum, of either sign
            return range(-(1 << bits - 1), 1 << bits)
        if cpp_type.dtype.kind == "i":
            return range(-(1 << bits - 1), 1 << bits - 1)
        return range(2 if cpp_type.dtype.kind == "b" else 1 << bits)

    @property
    def _described(self) -> str:
        if self.cpp_type is not None and self.cpp_type.is_pointer:
            return "a pointer"
        if self.cpp_type is not None and self.cpp_type.name == "bool":
            return "a bool"
        name = self.cpp_type.name if self.cpp_type else ""
        return f"a {8 * self.size_bytes}-bit {name or self.kind}"


@lru_cache(maxsize=256)
def _can_read(element: np.dtype, given: str) -> bool:
    """Whether a pointer to `element` is a usual way to read an array of the type called `given`."""
    if given in (element.name, "uint8", "int8") or given.startswith(("void", "bytes")):
        return True
    spelling = re.match(r"(u?int|b?float|complex)(\d+)", given)
    if spelling is None:
        return False
    family, given_bits, bits = spelling[1], int(spelling[2]), 8 * element.itemsize
    if family == "complex":
        return element.kind == "f" and given_bits == 2 * bits
    if element.kind not in "iu":
        # Libraries that lack a 16-bit float type keep its bits in integers.
        return family.endswith("int") and given_bits == bits == 16
    if family.endswith("int") and given != "uint16":
        return given_bits == bits
    # An unsigned word carries the bits of a float, or of several narrow values. A short holds one.
    if element.kind == "u":
        return given_bits == bits or given_bits <= 16 <= bits
    return given_bits == bits == 16


@dataclass(frozen=True)
class Signature:
    symbol: str
    parameters: tuple[Parameter, ...]
    block: tuple[int, ...] | None = None  # if it runs with this block alone, as Triton's kernels do
    optional: int = 0  # how many of the last parameters may be left out
    reads_grid_state: bool = False  # which only a cooperative launch provides
    has_local_map: bool = False  # a tensor map that TMA is given, but cannot read


def read_signature(ptx: str, name: str) -> Signature:
    """Of the one kernel that `name` means."""
    (entry,) = matching(read_entries(ptx), name)
    symbol = entry.symbol
    pattern = rf"\.entry\s+{re.escape(symbol)}(?![\w$])\s*(?:\(([^)]*)\))?([^{{;]*)\{{"
    code = without_comments(ptx)
    head = re.search(pattern, code)
    if head is None:
        raise LabkitError(f"The PTX declares {name}, but does not define it.")
    declared = list(_PARAMETER.finditer(head[1] or ""))
    required = re.search(r"\.reqntid([\d\s,]+)", head[2])
    block = required and (*map(int, required[1].split(",")), 1, 1)[:3]
    # Triton adds pointers to scratch memory, which few kernels use.
    extras = takewhile(lambda each: each["pointer"] and not _is_used(each, code), declared[::-1])
    body = code[head.end() :].partition(".entry")[0]
    optional = len(list(extras)) if block else 0
    parameters, has_local_map = tuple(map(_parameter, declared)), copies_by_a_local_map(body)
    return Signature(symbol, parameters, block, optional, "%envreg1" in body, has_local_map)


def _is_used(declared: re.Match[str], code: str) -> bool:
    return len(re.findall(rf"{re.escape(declared['name'])}\b", code)) > 1


def _parameter(declared: re.Match[str]) -> Parameter:
    size_bytes = int(declared["bits"]) // 8
    if declared["count"]:
        align_bytes = int(declared["align"] or size_bytes)
        return Parameter("struct", size_bytes * int(declared["count"]), align_bytes=align_bytes)
    kind = "float" if declared["letter"] == "f" else "integer"
    return Parameter(kind, size_bytes, CppType(is_pointer=True) if declared["pointer"] else None)
