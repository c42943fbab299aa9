"""The C++ types of a kernel's parameters, which PTX does not keep, as the compiler sees them."""

import platform
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from labkit.cuda.compile.cache import Files, cached, digest
from labkit.cuda.compile.compiler import Compiled, mangled_names, nvrtc_available, qualified_names
from labkit.cuda.compile.source import Source
from labkit.errors import CompileError


@dataclass(frozen=True)
class CppType:
    """A parameter's type, with typedefs, macros, qualifiers and array extents resolved."""

    is_pointer: bool
    name: str = ""  # of the number that it is or points to; empty for void, structs and enums
    dtype: np.dtype | None = None  # the same number in NumPy
    accessor: "Accessor | None" = None


@dataclass(frozen=True)
class Accessor:
    """torch's `PackedTensorAccessor`: a pointer, then each axis's size, then each one's stride."""

    pointer: CppType | None
    axes: int
    index: type[np.signedinteger]


_LONG_IS_SHORT = sys.platform == "win32" and nvrtc_available()  # clang compiles as for Linux
# By their spelling in a mangled name, which is the Itanium C++ ABI's on every system.
_NUMBERS = {
    "b": ("bool", np.bool_),
    "a": ("signed char", np.int8),
    "h": ("unsigned char", np.uint8),
    "s": ("short", np.int16),
    "t": ("unsigned short", np.uint16),
    "i": ("int", np.int32),
    "j": ("unsigned int", np.uint32),
    "l": ("long", np.int32 if _LONG_IS_SHORT else np.int64),
    "m": ("unsigned long", np.uint32 if _LONG_IS_SHORT else np.uint64),
    "x": ("long long", np.int64),
    "y": ("unsigned long long", np.uint64),
    "f": ("float", np.float32),
    "d": ("double", np.float64),
    "6__half": ("__half", np.float16),
    "13__nv_bfloat16": ("__nv_bfloat16", ml_dtypes.bfloat16),
    "13__nv_fp8_e4m3": ("__nv_fp8_e4m3", ml_dtypes.float8_e4m3fn),
    "13__nv_fp8_e5m2": ("__nv_fp8_e5m2", ml_dtypes.float8_e5m2),
}
_BY_NAME = dict(_NUMBERS.values()) | {
    "c10::Half": np.float16,
    "c10::BFloat16": ml_dtypes.bfloat16,
    "cutlass::half_t": np.float16,
    "cutlass::bfloat16_t": ml_dtypes.bfloat16,
    "cutlass::float_e4m3_t": ml_dtypes.float8_e4m3fn,
    "cutlass::float_e5m2_t": ml_dtypes.float8_e5m2,
}
_CHAR_IS_UNSIGNED = platform.machine() == "aarch64"
_PROBE = """
template <class, bool = (char(-1) < 0)> __device__ char __lk_type;
template <class __lk_t> struct __lk_box { using __lk_inside = __lk_t; };
"""
_ACCESSOR = re.compile(
    r"[\w:]+::GenericPackedTensorAccessor<(?:.*>, )?(?P<element>[^,]+), (?P<axes>\d+)ul, [\w:]+, "
    r"(?P<index>int|long)>(?: const)?"
)
_MANGLED = re.compile(
    r"_Z9__lk_typeI[rVK]*(?P<pointer>[PR]?)(?:[rVK]|A\d*_)*(?P<element>.*)Lb(?P<signed_char>[01])EE"
)


def parameter_types(
    source: Source, compiled: Compiled, name: str, count: int, sm: int
) -> list[CppType]:
    """The types of a kernel's `count` parameters; none if C++ cannot single it out by its name."""

    def build() -> Files:
        return {"symbols": " ".join(_find_and_ask(source, name, count, sm)).encode()}

    if count == 0:
        return []
    files = cached(digest(_PROBE, compiled.version, name), build)
    return [_read_mangled(symbol) for symbol in files["symbols"].decode().split()]


def read_spelled(spelling: str, function: str = "") -> CppType | None:
    """A type as the demangler spells it, or None if it may be an alias that `function` leaves open.

    >>> read_spelled("float const (*) [32]").name, read_spelled("Tile::Element*", "k<Tile>")
    ('float', None)
    """
    if tensor := _ACCESSOR.fullmatch(spelling):
        index = np.int32 if tensor["index"] == "int" else np.int64
        pointer = read_spelled(tensor["element"] + "*")
        return CppType(False, accessor=Accessor(pointer, int(tensor["axes"]), index))
    bare = re.sub(r"\b(?:const|volatile|restrict)\b|\[\d*\]|[()]", "", spelling).strip()
    element = bare.rstrip("*& ")
    depth = len(bare[len(element) :].replace(" ", ""))
    if depth > 1:
        return CppType(True, "pointer", np.dtype(np.int64))
    if element == "char":
        return CppType(depth == 1, "char", np.dtype("u1" if _CHAR_IS_UNSIGNED else "i1"))
    if element in _BY_NAME:
        return CppType(depth == 1, element, np.dtype(_BY_NAME[element]))
    scope = re.fullmatch(r"(.*)::\w+", element)
    is_open = scope and (scope[1].endswith(">") or scope[1] in re.split("[<>]|, ", function))
    if "<" in function and (is_open or element.startswith("decltype")):
        return None
    return CppType(depth == 1)


def _find_and_ask(source: Source, name: str, count: int, sm: int) -> list[str]:
    with suppress(CompileError):
        return _ask_compiler(source, name, count, sm)
    # An extern "C" kernel goes by its bare name, even inside a namespace.
    for qualified in qualified_names(source, sm, name):
        with suppress(CompileError):
            return _ask_compiler(source, qualified, count, sm)
    return []


def _ask_compiler(source: Source, name: str, count: int, sm: int) -> list[str]:
    """The mangled names of a variable template, instantiated with each parameter's type."""
    types = [f"__lk_{position}" for position in range(count)]
    template = f"template <{', '.join(f'class {each}' for each in types)}>"
    lines = [
        f"{template} __device__ __lk_box<{each}> {each}_of(void (*)({', '.join(types)}));"
        for each in types
    ]
    # Ahead of the source, whose macros could change its meaning.
    probe = replace(source, text="\n".join([_PROBE, *lines, source.text]))
    variables = [f"&__lk_type<decltype({each}_of(&{name}))::__lk_inside>" for each in types]
    return mangled_names(probe, sm, variables)


def _read_mangled(symbol: str) -> CppType:
    parts = _MANGLED.fullmatch(symbol)
    assert parts is not None, symbol
    is_pointer, element = bool(parts["pointer"]), parts["element"]
    if element == "c":
        return CppType(is_pointer, "char", np.dtype("i1" if parts["signed_char"] == "1" else "u1"))
    if element.startswith("P"):
        return CppType(is_pointer, "pointer", np.dtype(np.int64))
    if element in _NUMBERS:
        name, dtype = _NUMBERS[element]
        return CppType(is_pointer, name, np.dtype(dtype))
    return CppType(is_pointer)
