"""The kernels in PTX by their C++ names, and the one that a user's name means."""

import ctypes
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

_ENTRY = re.compile(r"\.entry\s+([\w$]+)")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_MOST_IN_A_LINE, _MOST_LISTED = 4, 40
_LONGEST_NAME = 100  # CuTe's run to thousands of characters, so they get numbers


@dataclass(frozen=True)
class Entry:
    """One kernel in PTX."""

    symbol: str
    full_name: str  # with its namespaces and its template arguments
    parameters: tuple[str, ...] | None  # their types; None for `extern "C"`, which hides them

    @cached_property
    def spellings(self) -> list[str]:
        """The names that mean it, from the briefest."""
        *scopes, last = _split(self.full_name, "::")
        bare = last.partition("<")[0]
        prefixes = ["".join(f"{s}::" for s in scopes[n:]) for n in range(len(scopes), -1, -1)]
        names = [prefix + name for name in (bare, last) for prefix in prefixes]
        typed = [f"{name}({', '.join(self.parameters or ())})" for name in names]
        return [*names, *(typed if self.parameters is not None else ()), self.symbol]


@dataclass(frozen=True)
class KernelName:
    """A kernel of a source."""

    name: str  # the briefest that `Kernel` takes for it
    declaration: str
    needs_arguments: bool = False  # for a template that the source never instantiates


def source_files(ptx: str) -> dict[str, str]:
    """The path of each file that the PTX was made from, by the number that its `.loc` lines use."""
    return dict(re.findall(r'\.file\s+(\d+)\s+"(.*?)"', ptx))


def read_entries(ptx: str) -> list[Entry]:
    return [_entry(symbol) for symbol in dict.fromkeys(_ENTRY.findall(without_comments(ptx)))]


def without_comments(ptx: str) -> str:
    return _COMMENT.sub("", ptx)


def matching(entries: Sequence[Entry], name: str) -> list[Entry]:
    """Those that `name` may mean. A name that is whole wins over one that is short for another."""
    if numbered := re.fullmatch(r"(.*)#(\d{1,9})", name):
        return [
            e for n, e in enumerate(_namesakes(entries, numbered[1]), 1) if n == int(numbered[2])
        ]
    wanted = _plain(name)
    if by_symbol := [entry for entry in entries if entry.symbol == name]:
        return by_symbol
    found = [entry for entry in entries if wanted in map(_plain, entry.spellings)]
    return [entry for entry in found if _plain(entry.full_name) == wanted] or found


def _namesakes(entries: Sequence[Entry], bare_name: str) -> list[Entry]:
    """In an order that is the same for every architecture."""
    found = [entry for entry in entries if entry.spellings[0] == bare_name]
    return sorted(found, key=lambda entry: (entry.full_name, entry.parameters or ()))


def kernel_names(
    entries: Sequence[Entry], listed: Sequence[Entry], templates: Mapping[str, str]
) -> list[KernelName]:
    """`templates` has the parameters of each template, whether or not it has instances."""
    meanings: dict[str, list[Entry]] = {}
    for entry in entries:
        for spelling in {*map(_plain, entry.spellings)}:
            meanings.setdefault(spelling, []).append(entry)
    found = []
    for entry in listed:
        name = next(s for s in entry.spellings if matching(meanings[_plain(s)], s) == [entry])
        if len(name) > _LONGEST_NAME and name != (bare := entry.spellings[0]):
            name = f"{bare}#{_namesakes(entries, bare).index(entry) + 1}"
        types = "" if entry.parameters is None else f"({', '.join(entry.parameters)})"
        found.append(KernelName(name, entry.full_name + types))
    for name, parameters in templates.items():
        if _plain(name) not in meanings:
            found.append(KernelName(name, f"template {parameters} {name}", needs_arguments=True))
    return found


def wrong_name(
    name: str, filename: str, kernels: Sequence[KernelName], matches: Sequence[Entry]
) -> str:
    """Why `name` means no one kernel, with those that there are."""
    if matches:
        meant = {entry.full_name for entry in matches}
        kernels = [each for each in kernels if any(map(each.declaration.startswith, meant))]
        start = f"{filename} has {len(matches)} kernels called {name!r}. Give one's full name:"
        return start + listing(kernels)
    for kernel in kernels:
        if kernel.needs_arguments and f"::{kernel.name}".endswith(f"::{name}"):
            return (
                f"{filename} never instantiates `{kernel.declaration}`. Give its full name, with "
                f'the template\'s arguments in place of the dots: "{kernel.name}<...>".'
            )
    if not kernels:
        return f"{filename} defines no __global__ function, so none called {name!r}."
    return f"{filename} has no kernel called {name!r}, but it defines:{listing(kernels)}"


def listing(kernels: Sequence[KernelName]) -> str:
    lines = [_line(kernel, kernels) for kernel in kernels[:_MOST_LISTED]]
    if len(kernels) > _MOST_LISTED:
        lines.append(f"and {len(kernels) - _MOST_LISTED} more, which `lk.kernels_in` lists")
    if len(lines) <= _MOST_IN_A_LINE and all(line.isidentifier() for line in lines):
        return f" {', '.join(lines)}."
    return "".join(f"\n  {line}" for line in lines)


def _line(kernel: KernelName, kernels: Sequence[KernelName]) -> str:
    if kernel.needs_arguments:
        return f"{kernel.name}<...>, a {kernel.declaration}"
    bare, is_numbered, _ = kernel.name.partition("#")
    if not is_numbered:
        return kernel.name
    others = [each for each in kernels if each != kernel and each.name.startswith(f"{bare}#")]
    pairs = ([kernel.declaration, each.declaration] for each in others)
    shared = map(os.path.commonprefix, pairs)
    start = max(0, max(map(len, shared), default=0) - _LONGEST_NAME // 3)  # where it stands out
    return f"{kernel.name}, which is ...{kernel.declaration[start : start + _LONGEST_NAME]}..."


def _entry(symbol: str) -> Entry:
    """
    >>> _entry("_ZN3ops5scaleIfLi4EEEvPKT_j")
    Entry(symbol='...', full_name='ops::scale<float, 4>', parameters=('float const*', \
'unsigned int'))
    """
    text = demangled(symbol).replace("(anonymous namespace)::", "").removeprefix("void ")
    openings = [at for at in _outside_brackets(text) if text[at] == "("]
    if not openings:
        return Entry(symbol, text, None)
    parameters = _split(text[openings[-1] + 1 : -1], ", ")
    return Entry(symbol, text[: openings[-1]], tuple(filter(None, parameters)))


@cache
def demangled(symbol: str) -> str:
    """As C++ spells it."""
    if not symbol.startswith("_Z"):
        return symbol
    library = _cpp_library()
    if library is None:
        return _demangled_by_llvm(symbol)
    address = library.__cxa_demangle(symbol.encode(), None, None, None)
    if not address:
        return symbol
    text = ctypes.string_at(address).decode(errors="replace")
    library.free(ctypes.c_void_p(address))
    return text


def _demangled_by_llvm(symbol: str) -> str:
    with suppress(ImportError, ValueError):
        from pycxxfilt import demangle

        return demangle(symbol) or symbol
    return symbol


@cache
def _cpp_library() -> ctypes.CDLL | None:
    """GCC's, which Linux has."""
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return None
    library.__cxa_demangle.restype = ctypes.c_void_p
    return library


def _plain(name: str) -> str:
    """Without what people and the demangler spell differently: `const`, spaces and `4u`."""
    bare = re.sub(r"\b(?:const|__restrict__|__restrict)\b|(?<=\d)[uUlL]+\b", "", name)
    return "".join(re.sub(r"\bunsigned\s+int\b", "unsigned", bare).split()).removeprefix("::")


def _outside_brackets(text: str) -> Iterator[int]:
    """The positions that no bracket encloses, and those of the outermost opening ones."""
    open_brackets: list[str] = []
    for at, character in enumerate(text):
        if not open_brackets:
            yield at
        # Within parentheses, < and > may be operators.
        if character in "({" or (character == "<" and "(" not in open_brackets):
            open_brackets.append(character)
        elif open_brackets and open_brackets[-1] + character in ("()", "{}", "<>"):
            open_brackets.pop()


def _split(text: str, separator: str) -> list[str]:
    cuts = [at for at in _outside_brackets(text) if text.startswith(separator, at)]
    starts = [0, *(at + len(separator) for at in cuts)]
    return [text[start:end] for start, end in zip(starts, [*cuts, len(text)], strict=True)]
