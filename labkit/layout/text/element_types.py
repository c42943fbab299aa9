"""The widths of the element types that pasted text names."""

import re

from labkit.arithmetic import round_up

# Types whose name does not hold their width. `long` is as on Linux.
_WIDTHS = {
    "bin1_t": 1,
    **dict.fromkeys(["char", "uchar", "bool", "byte", "fp8_storage_t"], 8),
    **dict.fromkeys(["half", "Half", "half_t", "half_raw", "short", "ushort", "short int"], 16),
    **dict.fromkeys(["float", "int", "uint", "unsigned", "half2", "half2_raw", "bfloat162"], 32),
    **dict.fromkeys(["double", "long", "ulong", "long int", "long long", "long long int"], 64),
    **dict.fromkeys(["longlong", "ulonglong", "size_t", "cuComplex", "cuFloatComplex"], 64),
    "cuDoubleComplex": 128,
}
# In lower case, `int4` is CUDA's vector of four.
_CUDA_VECTOR = re.compile(r"(u?(?:char|short|int|long|longlong)|float|double)([1-4])(?:_\d\da)?")
_CUDA_MINIFLOATS = re.compile(r"fp([468])x([24])_\w+")
_CUTLASS_MINIFLOAT = re.compile(r"(?:mx_|nv_)?float_(u?)e(\d)m(\d)_t")
_SIZED = re.compile(
    r"(?:[bt]?f|fp|[bt]?float|u?int|[su]?i|u)(1|2|4|6|8|16|32|64|128|256)"
    r"(?:b?_t|_raw|_?e\dm\d[a-z\d]*(?:_t|_x(2))?)?"
)
# Types that are seldom anything but a tensor's element, unlike `int`, `float` and the word "half".
_MENTIONED = re.compile(
    r"\b(?:half_t|__half|u?int8(?:_t)?|float_e\dm\d_t|(?:__nv_)?(?i:[bt]?(?:f|fp|float))(?:8|16|32)\w*)\b"
)


def mentioned_type(text: str) -> str | None:
    """An element type that `text` names, as in "dtype=float16", if it names no other width."""
    by_width = {element_bits_of(name): name for name in _MENTIONED.findall(text)}
    by_width.pop(None, None)
    return next(iter(by_width.values())) if len(by_width) == 1 else None


def element_bits_of(type_name: str) -> int | None:
    """The width of a C++, CUDA, CuTe DSL, torch or MLIR element type, if its name tells.

    >>> [element_bits_of(name) for name in ("half_t", "uint1b_t", "f8E4M3FN", "float_e2m1_t")]
    [16, 1, 8, 4]
    >>> [element_bits_of(name) for name in ("__nv_bfloat162", "float3", "__nv_fp8x4_e4m3")]
    [32, 96, 32]
    """
    name = re.sub(r"^(__)?nv_|^__|(un)?signed ", "", " ".join(type_name.split()))
    if name in _WIDTHS:
        return _WIDTHS[name]
    if vector := _CUDA_VECTOR.fullmatch(name):
        return _WIDTHS[vector[1]] * int(vector[2])
    if packed := _CUDA_MINIFLOATS.fullmatch(name):
        return round_up(int(packed[1]), 4) * int(packed[2])
    if minifloat := _CUTLASS_MINIFLOAT.fullmatch(name):
        return round_up(int(minifloat[2]) + int(minifloat[3]) + (not minifloat[1]), 2)
    sized = _SIZED.fullmatch(name.lower())
    return int(sized[1]) * int(sized[2] or 1) if sized else None
