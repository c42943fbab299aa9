"""The way out of those compile errors that come from an older CUDA, or from a larger build."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from labkit.errors import CompileError

_ADVICE = {
    r'identifier "__(?:shfl(?:_up|_down|_xor)?|any|all|ballot)" is undefined'
    r"|undeclared identifier '__(?:shfl(?:_up|_down|_xor)?|any|all|ballot)'": (
        "Since Volta, a warp's shuffles and votes name their lanes. Add _sync and a mask, as in "
        "__shfl_down_sync(0xffffffff, value, 1)."
    ),
    r"error: texture is not a template": (
        "CUDA 12 removed texture references. Pass the kernel a cudaTextureObject_t, or a pointer."
    ),
    r"requires separate compilation mode": (
        "labkit cannot run a kernel that launches another. Take that launch out to check the rest."
    ),
    r"Unresolved extern (?:function|variable)": (
        "labkit compiles one file, and links nothing. If another file defines this, #include it, "
        "or add the option `-include FILE`."
    ),
    r'identifier "(?:concept|requires|consteval|constinit)" is undefined'
    r'|namespace "std" has no member "(?:span|bit_cast|numbers|integral|floating_point|same_as)"': (
        "This is C++20. Add the option -std=c++20."
    ),
}


@contextmanager
def with_advice() -> Iterator[None]:
    """Adds it to the message of a `CompileError`."""
    try:
        yield
    except CompileError as error:
        message = str(error).rstrip()
        advice = [text for pattern, text in _ADVICE.items() if re.search(pattern, message)]
        if advice:
            raise CompileError("\n\n".join([message, *advice])) from None
        raise
