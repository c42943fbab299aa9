"""A second build of a kernel, in which each variable with no initial value starts as a mark.

The optimiser may assume that nothing reads such a variable before it is set. So it turns
`int v; v += x;` into `v = x`, and the PTX has no trace of the mistake. A mark is a value like any
other: the optimiser removes it where it is surely overwritten, and the simulator follows the rest.
"""

import re
import tempfile
from bisect import bisect
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from labkit.cuda.compile.cache import cached, digest
from labkit.cuda.compile.clang.build import compile_with_clang
from labkit.cuda.compile.compiler import Compiled, compile_source, nvrtc_available
from labkit.cuda.compile.messages import Message, read_messages
from labkit.cuda.compile.names import read_entries
from labkit.cuda.compile.nvcc.build import Unit, ptx_of
from labkit.cuda.compile.nvcc.syntax import device_spans
from labkit.cuda.compile.source import Source, named
from labkit.cuda.compile.variables import with_values
from labkit.errors import CompileError
from labkit.sim import SIMULATED_SM, MarkedBuild

_PRELUDE = Path(__file__).with_suffix(".cuh")

_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])+'"""
    r"|^[ \t]*#(?:\\\n|[^\n])*",
    re.DOTALL | re.MULTILINE,
)
_ATTRIBUTE = (
    r"(?:alignas|__align__|__attribute__)\s*\((?:[^()]|\([^()]*(?:\([^()]*\))?\))*\)"
    r"|\[\[[^\]]*\]\]"
)
_BUILT_IN = r"(?:unsigned|signed|long|short|int|char|float|double)\b"
_QUALIFIERS = (
    rf"(?:(?:const|volatile|register|struct|union|enum|typename)\b\s*|(?:{_ATTRIBUTE})\s*)*"
)
_NAME = r"[A-Za-z_]\w*\b(?:\s*<[^;={}]*?>)?"
_TYPE = re.compile(
    rf"\s*(?:(?:case\b[^:;]*|\w+\s*):(?!:)\s*)*{_QUALIFIERS}"
    rf"(?P<name>(?:{_BUILT_IN}\s*)+|decltype\s*\([^;]*?\)|(?:::)?{_NAME}(?:\s*::\s*{_NAME})*)"
    rf"\s*{_QUALIFIERS}(?=[*&\w])"
)
_BRACKETED = re.compile(r"\([^()]*\)|\{[^{}]*\}|<[^<>]*,[^<>]*>")
_DECLARATOR = re.compile(  # once what is bracketed has turned into @
    r"(?:[\s*]|\b(?:const|volatile|__restrict__|__restrict)\b)*(?P<name>[A-Za-z_]\w*)\s*"
    r"(?:\[[^=]*\]\s*)?(?:=(?P<value>.*)|(?P<arguments>@+)\s*)?",
    re.DOTALL,
)
_MISSING_RETURN = re.compile(r'missing return statement .*?"([^"]*)"|non-void function does not')
_SHARED = re.compile(r"__shared__|__attribute__\(\(shared\)\)")
_NO_LOCAL_TYPE = frozenset({
    "return", "goto", "else", "do", "delete", "throw", "using", "typedef", "case", "new",
    "class", "struct", "union", "enum", "static", "extern", "constexpr", "__shared__",
})  # fmt: skip
_MACRO_FOR_STORAGE = re.compile(r"#\s*define\s+(\w+)\b(?:\\\n|.)*\b(?:__shared__|static|extern)\b")
_STARTS_A_TYPE = re.compile(r"\b(?:struct|class|union|enum|namespace)\b[^()]*$")


def build_with_marks(
    source: Source, full_name: str, plain: Compiled, sm: int = SIMULATED_SM
) -> MarkedBuild | None:
    """None if every local variable has an initial value. `plain` is the ordinary build."""
    if source.is_ptx:
        return None
    if plain.unit is not None:
        return _build_unit_with_marks(plain.unit, plain)
    variables: list[str] = []
    originals = source.headers()
    macros = frozenset(_MACRO_FOR_STORAGE.findall("\n".join([source.text, *originals.values()])))
    headers = {
        path: _with_marks(text, path.name, plain.log, variables, macros)
        for path, text in originals.items()
    }
    text = _with_marks(source.text, source.filename, plain.log, variables, macros)
    if not variables:
        return None
    text = named(_PRELUDE.read_text(), _PRELUDE.name) + named(text, source.filename)

    def build() -> dict[str, bytes]:
        with tempfile.TemporaryDirectory() as root:

            def mirrored(path: Path) -> Path:
                return Path(root, *path.resolve().parts[1:])

            for path, header in headers.items():
                mirrored(path).parent.mkdir(parents=True, exist_ok=True)
                mirrored(path).write_text(header, encoding="utf-8")
            mirrored(source.folder).mkdir(parents=True, exist_ok=True)
            folders = (*map(mirrored, source.include_dirs), source.folder, *source.include_dirs)
            copy = replace(source, text=text, folder=mirrored(source.folder), include_dirs=folders)
            if nvrtc_available():
                marked = compile_source(copy, sm, plain.wanted, ptx_only=True)
            else:
                marked = compile_with_clang(copy, sm, plain.wanted)
            return {
                "ptx": with_values(
                    _with_symbols_of(plain.ptx, marked.ptx), source.variables
                ).encode()
            }

    key = digest("marked", text, list(headers.values()), source.defines, plain.ptx)
    try:
        return MarkedBuild(cached(key, build)["ptx"].decode(), tuple(variables))
    except CompileError:  # macros can make a statement look like a declaration
        return MarkedBuild("", ())


def _build_unit_with_marks(unit: Unit, plain: Compiled) -> MarkedBuild | None:
    """The same for a whole file. It has been preprocessed, so no macro hides a declaration."""
    text, variables = unit.code.own_text, list[str]()
    code, device_code = _code_of(text), re.sub(r"[^\n]", " ", text)
    for start, end in device_spans(text):
        device_code = device_code[:start] + code[start:end] + device_code[end:]
    ends = [
        (row, warning.column, function)
        for warning, function in _missing_returns(plain.log)
        if (row := unit.code.row_of(warning.file, warning.line, warning.quoted)) is not None
    ]
    marked = _insert_marks(text, device_code, unit.code.place, ends, variables, frozenset())
    if not variables:
        return None
    try:
        ptx = ptx_of(replace(unit, code=unit.code.with_own_text(marked)))
    except CompileError:
        return MarkedBuild("", ())
    return MarkedBuild(
        with_values(_with_symbols_of(plain.ptx, ptx), unit.source.variables), tuple(variables)
    )


def _with_symbols_of(plain_ptx: str, ptx: str) -> str:
    """The symbol of a kernel in an anonymous namespace differs from one build to the next."""
    symbols = {(e.full_name, e.parameters): e.symbol for e in read_entries(plain_ptx)}
    for entry in read_entries(ptx):
        ptx = ptx.replace(
            entry.symbol, symbols.get((entry.full_name, entry.parameters), entry.symbol)
        )
    return ptx


def _with_marks(
    text: str, filename: str, log: str, variables: list[str], storage_macros: frozenset[str]
) -> str:
    """The text with its lines where they were. Each mark's number is a new entry of `variables`.

    >>> _with_marks("void f() { int a = 0, b; }", "f.cu", "", [], frozenset())
    'void f() { int a = 0, b; labkit_unset::mark<0>(b); }'
    """
    ends = [
        (warning.line - 1, warning.column, function)
        for warning, function in _missing_returns(log)
        if Path(warning.file).name == filename
    ]
    code = _code_of(text)
    return _insert_marks(
        text, code, lambda row: f"{filename}:{row + 1}", ends, variables, storage_macros
    )


def _code_of(text: str) -> str:
    """With spaces in place of comments, strings and directives."""
    return _NOT_CODE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)


def _missing_returns(log: str) -> Iterator[tuple[Message, str]]:
    """Each warning that points at the closing brace of a function, and that function's name."""
    for warning in read_messages(log, "warning"):
        function = _MISSING_RETURN.match(warning.reason)
        # A lambda's type comes from its `return`s, so it cannot take another.
        if function and function[1] is None:  # clang gives no name
            yield warning, f"the function that ends at line {warning.line}"
        elif function and "lambda" not in function[1]:
            yield warning, f"`{function[1]}`"


def _insert_marks(
    text: str,
    code: str,
    place_of_row: Callable[[int], str],
    ends: list[tuple[int, int | None, str]],
    variables: list[str],
    storage_macros: frozenset[str],
) -> str:
    """`ends` has the row, the column and the name of each function that ends with no `return`."""
    excluded = _NO_LOCAL_TYPE | storage_macros
    line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
    insertions = []

    def new_mark(name: str, at: int) -> str:
        variables.append(f"`{name}` (declared at {place_of_row(bisect(line_starts, at) - 1)})")
        return f"labkit_unset::mark<{len(variables) - 1}>({name})"

    for start, end, in_for in _statements(code):
        for name, first, last, value in _declarators(code, start, end, excluded):
            if value is None and (in_for or "=" in code[last:end]):
                # There is no room for a statement before the next read, but there is for a pointer.
                pointer = f"*labkit_mark_{len(variables)}"
                insertions.append((last, f", {pointer} = ({new_mark(name, first)}, nullptr)"))
            elif value is None:
                insertions.append((end, f"; {new_mark(name, first)}"))
            elif re.search(rf"(?<![\w.>:]){name}\b", code[value:last]):  # as in `int a = a + 1;`
                insertions += [(value, f"({new_mark(name, first)}, "), (last, ")")]

    for row, column, function in dict.fromkeys(ends):
        if column is not None and row < len(line_starts):
            at = line_starts[row] + column
            if code[at : at + 1] == "}":
                insertions.append((at, f"return labkit_unset::Member<{len(variables)}>();"))
                variables.append(f"the result of {function} (which ends with no `return`)")

    pieces, copied = [], 0
    for at, added in sorted(insertions, key=lambda insertion: insertion[0]):
        pieces += [text[copied:at], added]
        copied = at
    return "".join([*pieces, text[copied:]])


def _statements(code: str) -> Iterator[tuple[int, int, bool]]:
    """The start and end of each statement in a function, and whether it begins a `for`."""
    # For each open brace: whether it holds statements, and the statement that it may be part of.
    braces = [(False, 0, False)]
    start, in_for = 0, False
    for token in re.finditer(r"[{;]|\}(?P<goes_on>(?=\s*[,;)]))?|\bfor\s*\(", code):
        in_function, before = braces[-1][0], code[start : token.start()]
        if token[0] == "{":
            head = re.sub(_ATTRIBUTE, "", before)
            is_body = not _STARTS_A_TYPE.search(head) and (in_function or ")" in head)
            braces.append((is_body, start, in_for))
        elif token[0] == "}" and len(braces) > 1:
            _, start, in_for = braces.pop()
            if token["goes_on"] is not None:
                continue
        elif token[0] == ";" and in_function and before.count("(") == before.count(")"):
            yield start, token.start(), in_for
        start, in_for = token.end(), token[0].startswith("for")


def _declarators(
    code: str, start: int, end: int, excluded: frozenset[str]
) -> Iterator[tuple[str, int, int, int | None]]:
    """Each variable's name, start and end, and the start of the expression that sets it, if any.

    >>> code = "unsigned int *a, b[2][N], c = f(x, y), d{1}"
    >>> [(name, value) for name, _, _, value in _declarators(code, 0, len(code), frozenset())]
    [('a', None), ('b', None), ('c', 29)]
    """
    declared = _TYPE.match(code, start, end)
    if declared is None or declared["name"] in excluded or _SHARED.search(code, start, end):
        return
    flat, nested = re.sub(_ATTRIBUTE, lambda m: " " * len(m[0]), code[declared.end() : end]), 1
    while nested:  # a comma within brackets parts no declarators
        flat, nested = _BRACKETED.subn(lambda match: "@" * len(match[0]), flat)
    for part in re.finditer(r"[^,]+", flat):
        declarator = _DECLARATOR.fullmatch(part[0])
        if declarator is None and not part.start():
            return  # an expression, after all
        first, last = declared.end() + part.start(), declared.end() + part.end()
        if declarator is None or declarator["arguments"]:
            continue
        if declarator["value"] is None:
            yield declarator["name"], first, last, None
        elif re.match(_BUILT_IN, declared["name"]):  # any other name may be a macro's
            value = first + declarator.start("value")
            if not code[value:last].lstrip().startswith("{"):
                yield declarator["name"], first, last, value
