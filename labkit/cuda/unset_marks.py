"""A second build of a kernel, in which each variable with no initial value starts as a mark.

The optimiser may assume that nothing reads such a variable before it is set. So it turns
`int v; v += x;` into `v = x`, and the PTX has no trace of the mistake. A mark is a value like any
other: the optimiser removes it where it is surely overwritten, and the simulator follows the rest.
"""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from labkit.cuda.cache import cached, digest
from labkit.cuda.compiler import compile_source
from labkit.cuda.source import Source, named
from labkit.errors import CompileError
from labkit.sim import SIMULATED_SM, MarkedBuild

_PRELUDE = Path(__file__).with_suffix(".cuh")

_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])+'"""
    r"|^[ \t]*#(?:\\\n|[^\n])*",
    re.DOTALL | re.MULTILINE,
)
_ALIGNMENT = r"(?:alignas|__align__|__attribute__)\s*\((?:[^()]|\([^()]*(?:\([^()]*\))?\))*\)"
_BUILT_IN = r"(?:unsigned|signed|long|short|int|char|float|double)\b"
_QUALIFIERS = rf"(?:(?:const|volatile|register|struct|union|enum|typename)\b\s*|{_ALIGNMENT}\s*)*"
_NAME = r"[A-Za-z_]\w*\b(?:\s*<[^;={}]*?>)?"
_TYPE = re.compile(
    rf"\s*(?:(?:case\b[^:;]*|default\s*):\s*)*{_QUALIFIERS}"
    rf"(?P<name>(?:{_BUILT_IN}\s*)+|decltype\s*\([^;]*?\)|(?:::)?{_NAME}(?:\s*::\s*{_NAME})*)"
    rf"\s*{_QUALIFIERS}(?=[*&\w])"
)
_BARE_DECLARATOR = re.compile(
    r"(?:[\s*]|\b(?:const|volatile|__restrict__|__restrict)\b)*"
    rf"(?P<name>[A-Za-z_]\w*)\s*(?:\[[^=]*\]\s*)*(?:{_ALIGNMENT}\s*)?"
)
_NO_LOCAL_TYPE = frozenset({
    "return", "goto", "else", "do", "delete", "throw", "using", "typedef", "case", "new",
    "class", "struct", "union", "enum", "static", "extern", "constexpr", "__shared__",
})  # fmt: skip
_MACRO_FOR_STORAGE = re.compile(r"#\s*define\s+(\w+)\s.*\b(?:__shared__|static|extern)\b")
_STARTS_A_TYPE = re.compile(r"\b(?:struct|class|union|enum|namespace)\b[^()]*$")


def build_with_marks(source: Source, full_name: str, ptx: str) -> MarkedBuild | None:
    """None if every local variable has an initial value. `ptx` is that of the plain build."""
    variables: list[str] = []
    headers = {
        path: _with_marks(text, path.name, variables) for path, text in source.headers().items()
    }
    text = _with_marks(source.text, source.filename, variables)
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
            return {
                "ptx": compile_source(copy, SIMULATED_SM, full_name, portable=True).ptx.encode()
            }

    key = digest("marked", text, list(headers.values()), source.defines, ptx)
    try:
        return MarkedBuild(cached(key, build)["ptx"].decode(), tuple(variables))
    except CompileError:  # macros can make a statement look like a declaration
        return MarkedBuild("", ())


def _with_marks(text: str, filename: str, variables: list[str]) -> str:
    """The text with its lines where they were. Each mark's number is a new entry of `variables`.

    >>> _with_marks("void f() { int a, b = 0; }", "f.cu", [])
    'void f() { int a, b = 0; labkit_unset::mark<0>(a); }'
    """
    code = _NOT_CODE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)
    excluded = _NO_LOCAL_TYPE.union(_MACRO_FOR_STORAGE.findall(text))
    pieces, copied, line = [], 0, 1
    for start, end, in_for in _statements(code):
        names = _declared_without_value(code[start:end], excluded)
        if not names:
            continue
        line += code.count("\n", copied, end)
        marks = [
            f"labkit_unset::mark<{len(variables) + n}>({name})" for n, name in enumerate(names)
        ]
        variables += [f"`{name}` (declared at {filename}:{line})" for name in names]
        # The head of a loop has room for one more declarator, but not for a statement.
        added = (
            f", *labkit_mark = ({', '.join(marks)}, nullptr)" if in_for else "; " + ", ".join(marks)
        )
        pieces += [text[copied:end], added]
        copied = end
    return "".join([*pieces, text[copied:]])


def _statements(code: str) -> Iterator[tuple[int, int, bool]]:
    """The start and end of each statement in a function, and whether it begins a `for`."""
    # For each open brace: whether it holds statements, and where to go on if it is part of one.
    braces: list[tuple[bool, int | None]] = [(False, None)]
    start, in_for = 0, False
    for token in re.finditer(r"[{};]|\bfor\s*\(", code):
        in_function = braces[-1][0]
        if token[0] == "{":
            head = re.sub(_ALIGNMENT, "", code[start : token.start()])
            is_body = not _STARTS_A_TYPE.search(head) and (in_function or ")" in head)
            is_value = head.rstrip().endswith("=")
            braces.append((is_body, start if is_value else None))
        elif token[0] == "}" and len(braces) > 1:
            _, resumed = braces.pop()
            if resumed is not None:
                start = resumed
                continue
        elif token[0] == ";" and in_function:
            statement = code[start : token.start()]
            if statement.count("(") == statement.count(")"):
                yield start, token.start(), in_for
        start, in_for = token.end(), token[0].startswith("for")


def _declared_without_value(statement: str, excluded: frozenset[str]) -> list[str]:
    """
    >>> _declared_without_value("unsigned int *a, b[2][N], c = f(x, y), d", frozenset())
    ['a', 'b', 'd']
    """
    declared = _TYPE.match(statement)
    if declared is None or declared["name"] in excluded or "__shared__" in statement:
        return []
    declarators, nested = statement[declared.end() :], 1
    while nested:  # a comma within brackets parts no declarators
        declarators, nested = re.subn(r"\([^()]*\)|\{[^{}]*\}|<[^<>]*,[^<>]*>", "@", declarators)
    first, *_ = parts = declarators.split(",")
    if not _BARE_DECLARATOR.fullmatch(re.split(r"=|(?<=\w)\s*@$", first)[0]):
        return []
    bare = (_BARE_DECLARATOR.fullmatch(part) for part in parts)
    return [match["name"] for match in bare if match]
