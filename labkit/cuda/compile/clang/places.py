"""Carries the chain of calls behind each inlined instruction from LLVM's IR into the PTX.

This clang's `.loc` names only the innermost line, so a race in a helper would point at the helper's
header and not at the learner's call. The IR has the whole chain. So each of its locations is given
its own number as a line, and the numbers that come out in the PTX are spelled in full.
"""

import json
import os
import re
from collections import defaultdict
from itertools import count, islice
from typing import NamedTuple

from labkit.cuda.compile.nvcc.preprocessed import unescaped

_LOCATION = re.compile(
    r"^!(?P<number>\d+) = (?P<start>(?:distinct )?!DILocation\()line: (?P<line>\d+)"
    r"(?:, column: (?P<column>\d+))?, scope: !(?P<scope>\d+)(?:, inlinedAt: !(?P<caller>\d+))?",
    re.MULTILINE,
)
_SCOPE = re.compile(r"^!(\d+) = .*?\bfile: !(\d+)", re.MULTILINE)
_FILE = re.compile(r'^!(\d+) = !DIFile\(filename: "([^"]*)"', re.MULTILINE)
_LOC = re.compile(r"^\t\.loc\t(\d+) (\d+) (\d+).*\n|^\$L__tmp\d+:\n", re.MULTILINE)
_PTX_FILE = re.compile(r'^\t\.file\t(\d+) (".*").*\n?', re.MULTILINE)
_BODY = re.compile(r"^define [^@]*(?P<name>@[\w$]+).*?^\}$", re.MULTILINE | re.DOTALL)
_PLACE = re.compile(r", !dbg !(\d+)")
_ACCESS = re.compile(r"  (?:%\S+ = load|store) ")
_TAG = re.compile(r", !annotation !(\d+)")
_TAG_VALUE = re.compile(r'^!(\d+) = !\{!"(\d+)"', re.MULTILINE)
_RESULT = re.compile(r"  (%[\w.]+) = ")
_VALUE = re.compile(r"%[\w.]+")
_MOST_STEPS = 32
_NUMBERED = 1  # the column that marks a line as a location's number; a function's head has 0
# The assembler wants a name for each inlined function, and is content with an empty one.
_NAMES = "\t.section\t.debug_str\n\t{\n$L__inlined:\n.b8 0\n\t}\n"


class Location(NamedTuple):
    file: str
    line: int
    column: int
    caller: str | None  # the number of the location that it is inlined at


def tag_accesses(ir: str) -> str:
    """Notes the line of each of a kernel's own loads and stores, in a way that outlasts moves."""
    lines = {found["number"]: found["line"] for found in _LOCATION.finditer(ir)}
    kernels = set(re.findall(r'!\{ptr (@[\w$]+), !"kernel"', ir))

    def tagged(row: str) -> str:
        place = _ACCESS.match(row) and _PLACE.search(row)
        return f'{row}, !annotation !{{!"{lines[place[1]]}"}}' if place else row

    def in_function(body: re.Match[str]) -> str:
        is_kernel = body["name"] in kernels
        return "\n".join(map(tagged, body[0].split("\n"))) if is_kernel else body[0]

    return _BODY.sub(in_function, ir)


def number_places(ir: str) -> tuple[str, dict[str, Location]]:
    """The IR with numbers for lines, and what each number stands for."""
    files, scopes = dict(_FILE.findall(ir)), dict(_SCOPE.findall(ir))
    locations = {}

    def renumber(found: re.Match[str]) -> str:
        number, line, column = found["number"], int(found["line"]), int(found["column"] or 0)
        file = _decoded(files[scopes[found["scope"]]])
        locations[number] = Location(file, line, column, found["caller"])
        rest = found[0][found.start("scope") - found.start() :]
        return f"!{number} = {found['start']}line: {number}, column: {_NUMBERED}, scope: !{rest}"

    tags, added = dict(_TAG_VALUE.findall(ir)), []
    spare_numbers = count(1 + max(map(int, re.findall(r"^!(\d+) =", ir, re.MULTILINE))))

    def restore_lines(function: re.Match[str]) -> str:
        """The optimiser drops the line of an access that it moves out of a loop or a branch."""
        rows = function[0].split("\n")
        scope = re.search(r"!dbg !(\d+)", rows[0])
        for n, row in enumerate(rows):
            tag = _ACCESS.match(row) and _TAG.search(row)
            if scope and tag and tag[1] in tags and not _place_of(row, locations):
                number = str(next(spare_numbers))
                file = _decoded(files[scopes[scope[1]]])
                locations[number] = Location(file, int(tags[tag[1]]), 0, None)
                fields = f"line: {number}, column: {_NUMBERED}, scope: !{scope[1]}"
                added.append(f"!{number} = !DILocation({fields})\n")
                rows[n] = _placed(row, number)
        return "\n".join(_with_borrowed_places(rows, locations))

    numbered = _BODY.sub(restore_lines, _LOCATION.sub(renumber, ir))
    return "".join([numbered, *added]), locations


def _place_of(row: str, locations: dict[str, Location]) -> str | None:
    """The number of an instruction's location, if that has a line."""
    found = _PLACE.search(row)
    return found[1] if found and found[1] in locations and locations[found[1]].line else None


def _placed(row: str, number: str) -> str:
    return f"{_PLACE.sub('', row)}, !dbg !{number}"


def _with_borrowed_places(rows: list[str], locations: dict[str, Location]) -> list[str]:
    """Any other load takes the line that first uses its value, and a store the one that made it."""
    places = [_place_of(row, locations) for row in rows]
    lost = [n for n, row in enumerate(rows) if places[n] is None and _ACCESS.match(row)]
    makers, users, inputs = {}, defaultdict(list), []
    for n, row in enumerate(rows if lost else ()):
        made = _RESULT.match(row)
        inputs.append(_VALUE.findall(row, made.end() if made else 0))
        if made:
            makers[made[1]] = n
        for name in inputs[n]:
            users[name].append(n)
    later = {n: users[name] for name, n in makers.items()}
    earlier = {
        n: [makers[name] for name in names if name in makers] for n, names in enumerate(inputs)
    }
    for n in lost:
        links, reached = later if n in later else earlier, [n]
        for row_number in islice(reached, _MOST_STEPS):  # it grows as we go
            if place := places[row_number]:
                rows[n] = _placed(rows[n], place)
                break
            reached += [each for each in links.get(row_number, ()) if each not in reached]
    return rows


def spell_places(ptx: str, locations: dict[str, Location]) -> str:
    """The PTX with NVIDIA's form of `.loc`, in which a caller's comes before its callee's."""
    files = {int(n): _path(name[1:-1]) for n, name in _PTX_FILE.findall(ptx)}
    numbers: dict[str, int] = {}
    written: list[Location] = []

    def spelled(place: Location) -> str:
        number = numbers.setdefault(place.file, len(numbers) + 1)
        return f"{number} {place.line} {place.column}"

    def directives(found: re.Match[str]) -> str:
        nonlocal written
        if found[1] is None:  # a label that only debugging tables use
            return ""
        if int(found[3]) != _NUMBERED or found[2] not in locations:
            written = []
            return f"\t.loc\t{spelled(Location(files[int(found[1])], int(found[2]), 0, None))}\n"
        chain = [locations[found[2]]]
        while caller := chain[0].caller:
            chain.insert(0, locations[caller])
        known = 0
        while known < min(len(written), len(chain) - 1) and written[known] == chain[known]:
            known += 1
        written, lines = chain, []
        for depth in range(known, len(chain)):
            at = f", function_name $L__inlined, inlined_at {spelled(chain[depth - 1])}"
            lines.append(f"\t.loc\t{spelled(chain[depth])}{at if depth else ''}\n")
        return "".join(lines)

    body = _LOC.sub(directives, _PTX_FILE.sub("", ptx))
    table = [
        f"\t.file\t{n} {json.dumps(name, ensure_ascii=False)}\n" for name, n in numbers.items()
    ]
    return "".join([body, *table, _NAMES])


def _decoded(name: str) -> str:
    r"""The IR writes a byte as \C3, and a backslash as \\."""
    escaped = re.sub(r"\\([0-9A-F]{2})|\\\\", lambda m: rf"\x{m[1]}" if m[1] else m[0], name)
    return _path(escaped)


def _path(escaped: str) -> str:
    return os.path.normpath(unescaped(escaped))
