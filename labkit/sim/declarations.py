"""Reads what a PTX module declares: its functions, its variables and its source files."""

import math
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PureWindowsPath

from labkit.sim.program import STORAGE, Operand, Variable

_COMMENT_OR_STRING = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_FUNCTION = re.compile(
    r"\.(?:entry|func)\s*(?:\((?P<results>[^)]*)\))?\s*(?P<name>[\w$]+)\s*"
    r"(?:\((?P<parameters>[^)]*)\))?(?P<directives>[^{;]*)\{"
)
_MODULE_VARIABLE = re.compile(
    r"^(?:\.(?:extern|visible|weak|common)\s+)*(\.(?:global|const|shared)\s[^;]*);", re.MULTILINE
)
_VARIABLE = re.compile(r"(?P<name>[\w$]+)\s*(?P<sizes>(?:\[\d*\])*)\s*(?:=(?P<values>.*))?$", re.S)
_FILE = re.compile(r'\.file\s+(\d+)\s+"([^"]*)"')


@dataclass(frozen=True)
class Function:
    results: tuple[str, ...]  # declarations, as text
    parameters: tuple[str, ...]
    directives: str
    body: str


@dataclass(frozen=True)
class Module:
    functions: dict[str, Function]
    variables: dict[str, Variable]
    files: dict[int, str]


def read_module(ptx: str) -> Module:
    text = _COMMENT_OR_STRING.sub(lambda match: match[1] or "", ptx)
    functions, between, position = {}, [], 0
    while head := _FUNCTION.search(text, position):
        between.append(text[position : head.start()])
        position = _closing_brace(text, head.end())
        results, parameters = split_list(head["results"]), split_list(head["parameters"])
        body = text[head.end() : position]
        functions[head["name"]] = Function(results, parameters, head["directives"], body)

    variables: dict[str, Variable] = {}
    for declaration in _MODULE_VARIABLE.findall("\n".join([*between, text[position:]])):
        space = declaration.split()[0][1:].replace("const", "constant")
        variable = read_variable(declaration, space, variables)
        variables[variable.name] = variable
    # A Windows path splits at both kinds of slash.
    files = {int(number): PureWindowsPath(path).name for number, path in _FILE.findall(text)}
    return Module(functions, variables, files)


def read_variable(declaration: str, space: str, known: Mapping[str, Operand]) -> Variable:
    """A variable from its declaration. Its initial value may hold the addresses of `known` ones.

    >>> read_variable(".const .align 2 .u16 table[3] = {1, 2}", "constant", {}).initial.hex(" ")
    '01 00 02 00'
    """
    match = _VARIABLE.search(declaration.strip())
    assert match is not None, declaration
    words = re.findall(r"\.(\w+)", declaration[: match.start()])
    item_bytes = next(STORAGE[word].itemsize for word in words if word in STORAGE)
    count = math.prod(int(size or 0) for size in re.findall(r"\[(\d*)\]", match["sizes"]))
    align = re.search(r"\.align\s+(\d+)", declaration)

    initial, pointers = bytearray(), []
    for value in split_list(re.sub(r"[{}]|generic\(|\)", "", match["values"] or "")):
        number = read_number(value)
        if isinstance(number, float):
            initial += struct.pack("<f" if item_bytes == 4 else "<d", number)
            continue
        if number is None:
            name, _, offset = value.partition("+")
            if isinstance(target := known.get(name), Variable):
                pointers.append((len(initial), target))
            number = int(offset or 0) if offset.isdigit() else 0
        initial += (number % 256**item_bytes).to_bytes(item_bytes, "little")
    size_bytes = max(count * item_bytes, len(initial))
    align_bytes = int(align[1]) if align else item_bytes
    return Variable(match["name"], space, size_bytes, align_bytes, bytes(initial), tuple(pointers))


def read_number(text: str) -> int | float | None:
    """A literal's value, or None if it is none. A float written in hex gives its bits.

    >>> [read_number(text) for text in ("-12", "0xffU", "0f3F800000", "1.5", "%r1")]
    [-12, 255, 1065353216, 1.5, None]
    """
    if re.fullmatch(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", text):
        return int(text[2:], 16)
    if re.fullmatch(r"-?0[0-7]+U?", text):
        return int(text.removesuffix("U"), 8)
    if re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|0[bB][01]+|\d+)U?", text):
        return int(text.removesuffix("U"), 0)
    if re.fullmatch(r"-?\d+\.?\d*([eE][-+]?\d+)?", text):
        return float(text)
    return None


def split_list(text: str | None) -> tuple[str, ...]:
    """Split at the commas that no bracket encloses.

    >>> split_list("{%r1, %r2}, [%rd1+8]")
    ('{%r1, %r2}', '[%rd1+8]')
    """
    items = re.findall(r"(?:\{[^}]*\}|\([^)]*\)|\[[^]]*\]|[^,])+", text or "")
    return tuple(item.strip() for item in items if item.strip())


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in re.compile(r"[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.start()
    return len(text)
